//! What happens to a row just before and just after filtering: alpha weighting, linear light,
//! skipped NaNs, flattening, rescaling and clamping.
//!
//! Rows here are scratch rows, which have room for a whole vector past their samples.

use fearless_simd::{Level, dispatch, prelude::*};

use super::Samples;
use super::lanes::Real;
use super::srgb::Srgb;

/// With `skip_nan`, an output whose valid inputs weigh less than this is NaN.
const LEAST_VALID_WEIGHT: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Treatment {
    /// Whether the last of 2 or 4 channels is alpha, which is never put in linear light.
    pub has_alpha: bool,
    pub weigh_by_alpha: bool,
    /// The value of white and of full opacity.
    pub white: f64,
    pub linear_light: Option<Srgb>,
    pub skip_nan: bool,
    /// Drops alpha, and lets this colour show through. Its channels run from 0 to 1.
    pub background: Option<[f64; 3]>,
    /// A gain and a bias, applied to the result.
    pub rescale: Option<[f64; 2]>,
    pub clamp: Option<[f64; 2]>,
    pub stage: Stage,
}

/// A resize in two stages prepares rows in the first and finishes them in the second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Only,
    First,
    Second,
}

impl Treatment {
    fn changes_representation(&self) -> bool {
        self.weigh_by_alpha || self.linear_light.is_some() || self.skip_nan
    }

    pub(super) fn prepares(&self) -> bool {
        self.stage != Stage::Second && self.changes_representation()
    }

    pub(super) fn finishes(&self) -> bool {
        let adjusts = self.background.is_some() || self.rescale.is_some() || self.clamp.is_some();
        self.stage != Stage::First && (self.changes_representation() || adjusts)
    }

    /// With `skip_nan`, each sample is followed by its weight: 1, or 0 for a NaN.
    pub(super) fn working_channels(&self, channels: usize) -> usize {
        if self.skip_nan { 2 * channels } else { channels }
    }

    /// Flattened grey stays grey only on a grey background, so callers give it one.
    pub(crate) fn output_channels(&self, channels: usize) -> usize {
        match self.stage {
            Stage::First => self.working_channels(channels),
            _ => channels - usize::from(self.background.is_some()),
        }
    }

    pub(super) fn input_channels(&self, channels: usize) -> usize {
        if self.stage == Stage::Second { self.working_channels(channels) } else { channels }
    }

    pub(super) fn prepare<F: Real>(&self, level: Level, row: &mut [F], len: usize, channels: usize) {
        if self.weigh_by_alpha || self.linear_light.is_some() {
            dispatch!(level, simd => self.prepare_colour(simd, row, len, channels));
        }
        if self.skip_nan {
            for at in (0..len).rev() {
                let valid = row[at].as_f64().is_finite();
                (row[2 * at], row[2 * at + 1]) = (if valid { row[at] } else { F::default() }, F::from(valid));
            }
        }
    }

    pub(super) fn finish<F: Real>(&self, level: Level, row: &mut [F], mut len: usize, samples: Samples) {
        if self.skip_nan {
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

    #[inline(always)]
    fn finish_values<S: Simd, F: Real>(&self, simd: S, row: &mut [F], len: usize, samples: Samples) {
        let (lanes, channels) = (F::Pixels::<S>::LEN, samples.channels);
        let splat = |value: f64| F::nearest(value);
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
        // Integer stores saturate only values that are not far out of range.
        let [lowest, highest] = match (self.clamp, samples.to.is_float()) {
            (None, true) => [f64::NEG_INFINITY, f64::INFINITY],
            (None, false) => samples.to.bounds().into(),
            (Some(clamp), true) => clamp,
            (Some(clamp), false) => {
                clamp.map(|bound| bound.clamp(samples.to.bounds().0, samples.to.bounds().1))
            }
        }
        .map(splat);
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
