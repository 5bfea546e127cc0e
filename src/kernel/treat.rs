//! What happens to a row just before and just after filtering: alpha weighting, linear light,
//! missing values, flattening, rescaling and clamping.
//!
//! Rows here are scratch rows, which have room for a whole vector past their samples.

use fearless_simd::{Level, dispatch, prelude::*};

use super::interface::Samples;
use super::lanes::Real;
use super::srgb::Srgb;
use super::widen::Widening;
use crate::sample::DType;

/// Under `Missing::Skip`, an output whose valid inputs weigh less than this is missing.
pub(super) const LEAST_VALID_WEIGHT: f64 = 0.1;

/// What becomes of an output that weighs a missing input: a NaN, an infinity or the nodata value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Missing {
    /// It is missing too, as in PyTorch's arithmetic.
    #[default]
    Spread,
    /// It is blended from the valid inputs, unless they weigh next to nothing. So holes shrink.
    Skip,
    /// It is missing if its nearest input is, and else blended from the valid inputs. So holes stay.
    Keep,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Treatment {
    /// Whether the last of 2 or 4 channels is alpha, which is never put in linear light.
    pub has_alpha: bool,
    pub weigh_by_alpha: bool,
    /// The value of white and of full opacity.
    pub white: f64,
    pub linear_light: Option<Srgb>,
    pub missing: Missing,
    /// A stored input value that is missing, beside NaN and infinity.
    pub nodata: Option<f64>,
    /// The stored output value for `nodata`, and in integer types for NaN and infinity too. It is
    /// neither rescaled nor clamped, and no valid output has it. The default is `nodata` if the
    /// output's type can hold that, and else NaN, which is 0 in an integer type.
    pub nodata_output: Option<f64>,
    /// Drops alpha, and lets this colour show through. Its channels run from 0 to 1.
    pub background: Option<[f64; 3]>,
    /// A gain and a bias, applied to the result.
    pub rescale: Option<[f64; 2]>,
    pub clamp: Option<[f64; 2]>,
    /// It comes last. A `Resampler` does it, and its kernels never see it.
    pub widening: Option<Widening>,
    /// Set by the kernels alone.
    pub stage: Stage,
    /// Set by the kernels alone. Each sample becomes three: its value, its weight and 0, or for a
    /// missing one 0, 0 and NaN. Unlike weights, which may cancel, that NaN always shows in a sum.
    pub marks_missing: bool,
}

/// A resize in stages prepares rows in the first and finishes them in the last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Only,
    First,
    Middle,
    Last,
}

impl Stage {
    fn is_first(self) -> bool {
        matches!(self, Self::Only | Self::First)
    }

    fn is_last(self) -> bool {
        matches!(self, Self::Only | Self::Last)
    }
}

/// `value` as `dtype` stores it, if that is still the same number. Floats may round it.
fn stored(value: f64, dtype: DType) -> Option<f64> {
    let stored = dtype.value(&dtype.bytes_of(value));
    let fits = if dtype.is_float() { stored.is_finite() == value.is_finite() } else { stored == value };
    fits.then_some(stored)
}

impl Treatment {
    /// With the nodata values as these types store them.
    pub(super) fn for_types(self, samples: Samples) -> Self {
        let nodata =
            self.nodata.filter(|value| value.is_finite()).and_then(|value| stored(value, samples.from));
        let nodata_output = self.nodata_output.or(nodata).and_then(|value| stored(value, samples.to));
        Self { nodata, nodata_output, ..self }
    }

    /// The same as two stages, with floats between them.
    pub(super) fn split(&self) -> [Self; 2] {
        let first = Self {
            stage: if self.stage.is_first() { Stage::First } else { Stage::Middle },
            nodata_output: self.has_nodata().then(|| self.nodata.unwrap_or(f64::NAN)),
            clamp: None,
            widening: None,
            ..self.clone()
        };
        let stage = if self.stage.is_last() { Stage::Last } else { Stage::Middle };
        [first, Self { stage, ..self.clone() }]
    }

    pub(super) fn ignoring_missing(&self) -> Self {
        Self { missing: Missing::Spread, nodata: None, nodata_output: None, ..self.clone() }
    }

    fn has_nodata(&self) -> bool {
        self.nodata.is_some() || self.nodata_output.is_some()
    }

    /// Whether missing values take more than a filter can do to a row.
    pub(super) fn needs_mending(&self, samples: Samples) -> bool {
        self.has_nodata() || self.missing == Missing::Keep && samples.from.is_float()
    }

    /// Whether each sample is followed by its weight: 1, or 0 for a NaN or an infinity.
    fn carries_weights(&self) -> bool {
        self.missing == Missing::Skip && !self.has_nodata()
    }

    fn changes_colour(&self) -> bool {
        self.weigh_by_alpha || self.linear_light.is_some()
    }

    /// Whether a sample that is merely copied may come out as other bytes.
    pub(super) fn changes_bytes(&self, Samples { from, to, .. }: Samples) -> bool {
        // Values are known to fit, so integers of one size have the same bytes in either type.
        let same_type = from == to || from.size() == to.size() && !from.is_float() && !to.is_float();
        !same_type || self.prepares() || self.finishes() || self.nodata != self.nodata_output
    }

    pub(super) fn prepares(&self) -> bool {
        self.marks_missing || self.stage.is_first() && (self.changes_colour() || self.carries_weights())
    }

    pub(super) fn finishes(&self) -> bool {
        let adjusts = self.background.is_some() || self.rescale.is_some() || self.clamp.is_some();
        self.stage.is_last() && (self.changes_colour() || self.carries_weights() || adjusts)
    }

    /// The channels between `prepare` and `finish`.
    pub(super) fn working_channels(&self, channels: usize) -> usize {
        channels * if self.marks_missing { 3 } else { 1 + usize::from(self.carries_weights()) }
    }

    /// Flattened grey stays grey only on a grey background, so callers give it one.
    pub(crate) fn output_channels(&self, channels: usize) -> usize {
        match self.stage.is_last() {
            true => channels - usize::from(self.background.is_some()),
            false => self.working_channels(channels),
        }
    }

    pub(super) fn input_channels(&self, channels: usize) -> usize {
        if self.stage.is_first() || self.marks_missing { channels } else { self.working_channels(channels) }
    }

    pub(super) fn input_pixel_bytes(&self, samples: Samples) -> usize {
        self.input_channels(samples.channels) * samples.from.size()
    }

    pub(super) fn prepare<F: Real>(&self, level: Level, row: &mut [F], len: usize, channels: usize) {
        if let Some(nodata) = self.nodata.map(F::nearest) {
            let nan = F::nearest(f64::NAN);
            row[..len].iter_mut().for_each(|sample| *sample = if *sample == nodata { nan } else { *sample });
        }
        if self.stage.is_first() && self.changes_colour() {
            dispatch!(level, simd => self.prepare_colour(simd, row, len, channels));
        }
        if self.marks_missing {
            self.mark_missing(row, len, channels);
        } else if self.carries_weights() {
            for at in (0..len).rev() {
                let valid = row[at].as_f64().is_finite();
                (row[2 * at], row[2 * at + 1]) = (if valid { row[at] } else { F::default() }, F::from(valid));
            }
        }
    }

    /// Spreads `len` samples out as `marks_missing` says. A colour that is weighed by alpha has that weight.
    fn mark_missing<F: Real>(&self, row: &mut [F], len: usize, channels: usize) {
        let (zero, one, nan) = (F::default(), F::from(true), F::nearest(f64::NAN));
        let mut alpha = one;
        for at in (0..len).rev() {
            let (value, mut weight) = (row[at], alpha);
            if self.weigh_by_alpha && at % channels == channels - 1 {
                (alpha, weight) = (value, one);
            }
            let is_valid = value.as_f64().is_finite() & weight.as_f64().is_finite();
            row[3 * at..][..3].copy_from_slice(&if is_valid {
                [value, weight, zero]
            } else {
                [zero, zero, nan]
            });
        }
    }

    pub(super) fn finish<F: Real>(&self, level: Level, row: &mut [F], mut len: usize, samples: Samples) {
        if self.carries_weights() {
            len /= 2;
            for at in 0..len {
                let enough = row[2 * at + 1].as_f64() >= LEAST_VALID_WEIGHT;
                row[at] = if enough { row[2 * at] / row[2 * at + 1] } else { F::nearest(f64::NAN) };
            }
        }
        dispatch!(level, simd => self.finish_values(simd, row, len, samples));
        match (self.background, samples.channels) {
            (None, _) => {}
            (Some(_), 2) => drop_alpha::<F, 2>(&mut row[..len]),
            (Some(_), _) => drop_alpha::<F, 4>(&mut row[..len]),
        }
    }

    /// The lanes that hold colour.
    #[inline(always)]
    fn colour_lanes<S: Simd, F: Real>(
        &self,
        simd: S,
        channels: usize,
    ) -> <F::Pixels<S> as SimdBase<S>>::Mask {
        let alpha = |lane: usize| F::from(self.has_alpha && lane % channels == channels - 1);
        F::Pixels::<S>::from_fn(simd, alpha).simd_eq(F::default())
    }

    #[inline(always)]
    fn prepare_colour<S: Simd, F: Real>(&self, simd: S, row: &mut [F], len: usize, channels: usize) {
        let lanes = F::Pixels::<S>::LEN;
        let colour = self.colour_lanes::<S, F>(simd, channels);
        for samples in row[..len.next_multiple_of(lanes)].chunks_exact_mut(lanes) {
            let mut pixels = F::Pixels::<S>::from_slice(simd, samples);
            if let Some(srgb) = &self.linear_light {
                pixels = colour.select(srgb.decode::<S, F>(pixels, self.white), pixels);
            }
            if self.weigh_by_alpha {
                pixels = colour.select(pixels * spread_alpha(simd, pixels, channels), pixels);
            }
            pixels.store_slice(samples);
        }
    }

    /// What results are clamped to. Integer stores saturate only values that are not far out of range.
    fn bounds(&self, to: DType) -> [f64; 2] {
        let clamp = self.clamp.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        let (lowest, highest) = to.bounds();
        if to.is_float() { clamp } else { clamp.map(|bound| bound.clamp(lowest, highest)) }
    }

    #[inline(always)]
    fn finish_values<S: Simd, F: Real>(&self, simd: S, row: &mut [F], len: usize, samples: Samples) {
        let (lanes, channels) = (F::Pixels::<S>::LEN, samples.channels);
        let splat = F::nearest;
        let zero = F::Pixels::<S>::splat(simd, F::default());
        let colour = self.colour_lanes::<S, F>(simd, channels);
        let [gain, bias] = self.rescale.unwrap_or([1.0, 0.0]);
        // Colour goes where the stored alpha will be 0.
        let no_alpha = splat(if samples.to.is_float() { 0.0 } else { 0.5 / gain });
        let background = self.background.unwrap_or_default();
        let mut background =
            F::Pixels::<S>::from_fn(simd, |lane| splat(background[lane % channels % 3] * self.white));
        if let Some(srgb) = &self.linear_light {
            background = srgb.decode::<S, F>(background, self.white);
        }
        let [lowest, highest] = self.bounds(samples.to).map(splat);
        for values in row[..len.next_multiple_of(lanes)].chunks_exact_mut(lanes) {
            let mut pixels = F::Pixels::<S>::from_slice(simd, values);
            if self.weigh_by_alpha {
                let alpha = spread_alpha(simd, pixels, channels);
                pixels = colour.select(alpha.simd_le(no_alpha).select(zero, pixels / alpha), pixels);
            }
            if self.background.is_some() {
                let opacity = (spread_alpha(simd, pixels, channels) * splat(1.0 / self.white))
                    .max(zero)
                    .min(splat(1.0));
                pixels = (pixels - background).mul_add(opacity, background);
            }
            if let Some(srgb) = &self.linear_light {
                pixels = colour.select(srgb.encode::<S, F>(pixels, self.white), pixels);
            }
            pixels = pixels.mul_add(splat(gain), splat(bias));
            let clamped = pixels.max(lowest).min(highest);
            pixels
                .is_nan()
                .select(if samples.to.is_float() { pixels } else { zero }, clamped)
                .store_slice(values);
        }
    }
}

/// Puts each pixel's alpha in all of its lanes.
#[inline(always)]
fn spread_alpha<S: Simd, V: SimdFloat<S>>(simd: S, pixels: V, channels: usize) -> V {
    match channels {
        2 => V::from_fn(
            simd,
            #[inline(always)]
            |lane| pixels[lane | 1],
        ),
        _ => V::from_fn(
            simd,
            #[inline(always)]
            |lane| pixels[lane | 3],
        ),
    }
}

fn drop_alpha<F: Copy, const CHANNELS: usize>(row: &mut [F]) {
    for pixel in 0..row.len() / CHANNELS {
        row.copy_within(pixel * CHANNELS..(pixel + 1) * CHANNELS, pixel * (CHANNELS - 1));
    }
}
