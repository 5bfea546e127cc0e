//! Linear, cubic and B-spline sampling, with an output in each lane.
//!
//! An output that comes out as NaN or infinity has a missing neighbour, and is made again by itself.
//! So clean data pays next to nothing for the rules on missing values.

use fearless_simd::{Level, dispatch, prelude::*};

use super::walk::{ONE, Places, Sampler, neighbouring_rows, run_at, strides};
use crate::error::Result;
use crate::kernel::lanes::{MOST_LANES, Real, Vector};
use crate::kernel::mend::LEAST_WEIGHT_WITH_LOBES;
use crate::kernel::treat::{LEAST_VALID_WEIGHT, Missing, Treatment};
use crate::plan::{Sampling, Warp};

/// The weight of each neighbour along an axis, as a polynomial in the fraction. Highest power first.
type Polynomials<const TAPS: usize> = [[f64; TAPS]; TAPS];

const LINEAR: Polynomials<2> = [[-1.0, 1.0], [1.0, 0.0]];

fn keys(a: f64) -> Polynomials<4> {
    [
        [a, -2.0 * a, a, 0.0],
        [a + 2.0, -a - 3.0, 0.0, 1.0],
        [-a - 2.0, 2.0 * a + 3.0, -a, 0.0],
        [-a, a, 0.0, 0.0],
    ]
}

fn b_spline() -> Polynomials<4> {
    let sixths = [[-1.0, 3.0, -3.0, 1.0], [3.0, -6.0, 0.0, 4.0], [-3.0, 3.0, 3.0, 1.0], [1.0, 0.0, 0.0, 0.0]];
    sixths.map(|polynomial| polynomial.map(|coefficient| coefficient / 6.0))
}

pub(super) fn sampler<F: Real>(
    level: Level,
    warp: &Warp,
    channels: usize,
    treatment: &Treatment,
) -> Box<dyn Sampler> {
    match warp.sampling {
        Sampling::Cubic(a) => Box::new(Interpolator::<F, 4>::new(level, warp, keys(a), channels, treatment)),
        Sampling::Spline => Box::new(Interpolator::<F, 4>::new(level, warp, b_spline(), channels, treatment)),
        _ => Box::new(Interpolator::<F, 2>::new(level, warp, LINEAR, channels, treatment)),
    }
}

struct Interpolator<F, const TAPS: usize> {
    level: Level,
    polynomials: Polynomials<TAPS>,
    /// The same, in the type of the sums.
    rounded: [[F; TAPS]; TAPS],
    /// In samples, so that the first is the number of channels.
    strides: [usize; 3],
    missing: Missing,
    nodata: Option<F>,
    /// The valid weight that a blend needs, if a neighbour is missing.
    least_weight: f64,
}

/// What the loads depend on.
#[derive(Clone, Copy, PartialEq)]
struct Layout<F> {
    channels: usize,
    nodata: Option<F>,
}

impl<F> Layout<F> {
    const USUAL: Self = Self { channels: 1, nodata: None };
}

impl<F: Real, const TAPS: usize> Sampler for Interpolator<F, TAPS> {
    fn sample(&self, frame: &[u8], places: &Places, output: &mut [u8], scratch: &mut [u8]) -> Result<()> {
        let (frame, output): (&[F], &mut [F]) =
            (bytemuck::cast_slice(frame), bytemuck::cast_slice_mut(output));
        let (values, runs) = bytemuck::cast_slice_mut(scratch).split_at_mut(Places::MOST);
        let (channels, values) = (self.strides[0], &mut values[..places.len]);
        if channels == 1 {
            self.sample_channel(frame, places, runs, output);
            return Ok(());
        }
        for channel in 0..channels {
            self.sample_channel(&frame[channel..], places, runs, values);
            for at in 0..values.len() {
                output[at * channels + channel] = values[at];
            }
        }
        Ok(())
    }
}

impl<F: Real, const TAPS: usize> Interpolator<F, TAPS> {
    /// The neighbour just below a position.
    const BELOW: usize = TAPS / 2 - 1;

    fn new(
        level: Level,
        warp: &Warp,
        polynomials: Polynomials<TAPS>,
        channels: usize,
        treatment: &Treatment,
    ) -> Self {
        let least_weight = match treatment.missing {
            Missing::Skip => LEAST_VALID_WEIGHT,
            Missing::Keep if matches!(warp.sampling, Sampling::Cubic(_)) => LEAST_WEIGHT_WITH_LOBES,
            Missing::Keep | Missing::Spread => 0.0,
        };
        let (strides, nodata) =
            (strides(warp).map(|stride| stride * channels), treatment.nodata.map(F::nearest));
        let rounded = polynomials.map(|polynomial| polynomial.map(F::nearest));
        Self { level, polynomials, rounded, strides, missing: treatment.missing, nodata, least_weight }
    }

    /// Makes the `values` of the channel that `frame` starts with. `runs` is scratch memory.
    fn sample_channel(&self, frame: &[F], places: &Places, runs: &mut [F], values: &mut [F]) {
        let layout = Layout { channels: self.strides[0], nodata: self.nodata };
        if layout == Layout::USUAL {
            // Spelled out, so that a run is known to be one load.
            dispatch!(self.level, simd => self.blend_runs(simd, frame, Layout::USUAL, places, runs));
        } else {
            dispatch!(self.level, simd => self.blend_runs(simd, frame, layout, places, runs));
        }
        let are_finite = dispatch!(self.level, simd => self.blend_along_i(simd, runs, places, values));
        if are_finite && self.nodata.is_none() {
            return;
        }
        for at in 0..values.len() {
            if self.is_missing(values[at]) {
                values[at] = self
                    .mended(&frame[places.cells[at] as usize * layout.channels..], places.fractions_of(at));
            }
        }
    }

    /// An output's neighbours along i are a *run*, which is one load. This blends each output's runs
    /// along j and k, and lays the results end to end in `runs`.
    #[inline(always)]
    fn blend_runs<S: Simd>(&self, simd: S, frame: &[F], layout: Layout<F>, places: &Places, runs: &mut [F]) {
        let (lanes, zero) = (Vector::<F, S>::LEN, Vector::<F, S>::splat(simd, F::default()));
        let rows = neighbouring_rows::<F, TAPS>(frame, self.strides);
        for vector in 0..places.len.min(Places::MOST).div_ceil(lanes) * TAPS {
            let (first, skip) = (vector * lanes / TAPS, vector * lanes % TAPS);
            let along_j = self.weights(simd, &places.fractions[1][first..], TAPS);
            let (mut of_slices, mut of_rows) = ([zero; TAPS], [zero; TAPS]);
            for k in 0..TAPS {
                for j in 0..TAPS {
                    of_rows[j] = Self::gather(simd, rows[k][j], layout, &places.cells[first..], skip);
                }
                of_slices[k] = Self::weigh::<S>(of_rows, along_j);
            }
            let along_k = self.weights(simd, &places.fractions[2][first..], TAPS);
            Self::weigh::<S>(of_slices, along_k).store_slice(&mut runs[vector * lanes..][..lanes]);
        }
    }

    /// Makes a value of each run. Returns whether all are finite.
    #[inline(always)]
    fn blend_along_i<S: Simd>(&self, simd: S, runs: &[F], places: &Places, values: &mut [F]) -> bool {
        let (lanes, zero) = (Vector::<F, S>::LEN, Vector::<F, S>::splat(simd, F::default()));
        // It stays 0 unless a NaN or an infinity is multiplied into it.
        let mut poison = zero;
        for vector in 0..values.len().min(Places::MOST).div_ceil(lanes) {
            let (first, mut taps) = (vector * lanes, [zero; TAPS]);
            for nth in 0..TAPS {
                taps[nth] = Vector::<F, S>::from_slice(simd, &runs[first * TAPS + nth * lanes..][..lanes]);
            }
            // Deals the runs out, so that each vector has one neighbour of every output.
            for _ in 0..TAPS.ilog2() {
                let dealt = taps;
                for pair in 0..TAPS / 2 {
                    (taps[pair], taps[pair + TAPS / 2]) = dealt[2 * pair].deinterleave(dealt[2 * pair + 1]);
                }
            }
            let result = Self::weigh::<S>(taps, self.weights(simd, &places.fractions[0][first..], 1));
            poison = result.mul_add(zero, poison);
            match &mut values[first..] {
                rest if rest.len() >= lanes => result.store_slice(&mut rest[..lanes]),
                rest => rest.copy_from_slice(&result.as_slice()[..rest.len()]),
            }
        }
        !poison.is_nan().any_true()
    }

    /// The weights for these fractions, each in `repeats` lanes.
    #[inline(always)]
    fn weights<S: Simd>(&self, simd: S, fractions: &[u32], repeats: usize) -> [Vector<F, S>; TAPS] {
        let parts = Vector::<F, S>::from_fn(
            simd,
            #[inline(always)]
            |lane| F::nearest(f64::from(fractions[lane / repeats] as i32)),
        );
        let fraction = parts * F::nearest(f64::from(ONE).recip());
        let mut weights = [fraction; TAPS];
        for tap in 0..TAPS {
            weights[tap] = Vector::<F, S>::splat(simd, self.rounded[tap][0]);
            for power in 1..TAPS {
                weights[tap] = weights[tap].mul_add(fraction, self.rounded[tap][power]);
            }
        }
        weights
    }

    /// A vector of the runs at `cells`, less `skip` samples where it is shorter than one. `nodata` becomes NaN.
    #[inline(always)]
    fn gather<S: Simd>(simd: S, row: &[F], layout: Layout<F>, cells: &[u32], skip: usize) -> Vector<F, S> {
        let (lanes, mut runs) = (Vector::<F, S>::LEN, [F::default(); MOST_LANES]);
        for output in 0..lanes.div_ceil(TAPS) {
            if let Some(run) = runs[output * TAPS..].first_chunk_mut::<TAPS>() {
                *run = run_at(row, cells[output], layout.channels);
            }
        }
        let samples = Vector::<F, S>::from_slice(simd, &runs[skip..skip + lanes]);
        let Some(nodata) = layout.nodata else { return samples };
        samples.simd_eq(nodata).select(Vector::<F, S>::splat(simd, F::nearest(f64::NAN)), samples)
    }

    /// Adds up differences from one tap, so that a constant stays exactly that constant.
    #[inline(always)]
    fn weigh<S: Simd>(taps: [Vector<F, S>; TAPS], weights: [Vector<F, S>; TAPS]) -> Vector<F, S> {
        let mut sum = taps[Self::BELOW];
        for tap in 0..TAPS {
            if tap != Self::BELOW {
                sum = (taps[tap] - taps[Self::BELOW]).mul_add(weights[tap], sum);
            }
        }
        sum
    }

    #[inline(always)]
    fn is_missing(&self, value: F) -> bool {
        !value.as_f64().is_finite() || Some(value) == self.nodata
    }

    /// One output by the rules of `Missing`. `cube` starts at its first neighbour.
    fn mended(&self, cube: &[F], fractions: [f64; 3]) -> F {
        let to_nearest =
            |axis: usize| (Self::BELOW + usize::from(fractions[axis] >= 0.5)) * self.strides[axis];
        let nearest = cube[(0..3).map(to_nearest).sum::<usize>()];
        if self.missing == Missing::Keep && self.is_missing(nearest) {
            return nearest;
        }
        let (sum, weight) = self.sum_of_valid(cube, fractions);
        let value = match self.missing {
            _ if weight > 0.0 && weight >= self.least_weight => F::nearest(sum / weight),
            Missing::Keep => nearest,
            _ => return self.nodata.unwrap_or(F::nearest(f64::NAN)),
        };
        if Some(value) != self.nodata {
            return value;
        }
        // It would pass for missing, so it takes a small step towards its nearest input.
        let step = (value.as_f64().abs() * f64::from(f32::EPSILON)).max(f32::MIN_POSITIVE.into());
        F::nearest(value.as_f64() + if nearest < value { -step } else { step })
    }

    /// The weighted sum of the neighbours that count, and their weight. One without weight never does.
    fn sum_of_valid(&self, cube: &[F], fractions: [f64; 3]) -> (f64, f64) {
        let evaluate =
            |polynomial: [f64; TAPS], x: f64| polynomial.into_iter().fold(0.0, |sum, next| sum * x + next);
        let weights =
            fractions.map(|fraction| self.polynomials.map(|polynomial| evaluate(polynomial, fraction)));
        let (mut sum, mut valid_weight) = (0.0, 0.0);
        for neighbour in 0..TAPS * TAPS * TAPS {
            let [i, j, k] = [neighbour % TAPS, neighbour / TAPS % TAPS, neighbour / (TAPS * TAPS)];
            let weight = weights[0][i] * weights[1][j] * weights[2][k];
            let value = cube[i * self.strides[0] + j * self.strides[1] + k * self.strides[2]];
            if weight != 0.0 && (self.missing == Missing::Spread || !self.is_missing(value)) {
                sum += weight * value.as_f64();
                valid_weight += weight;
            }
        }
        (sum, valid_weight)
    }
}
