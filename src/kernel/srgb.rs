//! The sRGB transfer function (IEC 61966-2-1) on vectors.
//!
//! Vectors have square roots but no powers. Roots first move the argument away from zero, where
//! a short Chebyshev series then gives the rest of the power to within 1e-7.

use std::f64::consts::PI;

use fearless_simd::prelude::*;

use super::lanes::Real;

const TERMS: usize = 12;

/// A power function on `lowest..=1`.
#[derive(Clone, Debug, PartialEq)]
struct Power {
    lowest: f64,
    coefficients: [f32; TERMS],
}

impl Power {
    fn fit(lowest: f64, exponent: f64) -> Self {
        let coefficients = std::array::from_fn(|order| {
            let term = |node: usize| {
                let angle = PI * (node as f64 + 0.5) / TERMS as f64;
                let x = lowest + (1.0 - lowest) * (angle.cos() + 1.0) / 2.0;
                x.powf(exponent) * (order as f64 * angle).cos()
            };
            ((0..TERMS).map(term).sum::<f64>() * if order == 0 { 1.0 } else { 2.0 } / TERMS as f64) as f32
        });
        Self { lowest, coefficients }
    }

    /// Clenshaw's recurrence.
    #[inline(always)]
    fn of<S: Simd, F: Real>(&self, x: F::Pixels<S>) -> F::Pixels<S> {
        let width = 1.0 - self.lowest;
        let t = x.mul_add(F::nearest(2.0 / width), F::nearest(-(1.0 + self.lowest) / width));
        let zero = F::Pixels::<S>::splat(x.token(), F::default());
        let (mut near, mut far) = (zero, zero);
        for &coefficient in self.coefficients[1..].iter().rev() {
            (near, far) = (near.mul_sub(t + t, far - F::nearest(coefficient.into())), near);
        }
        near.mul_sub(t, far - F::nearest(self.coefficients[0].into()))
    }
}

/// Converts between stored values, from 0 to `white`, and linear light, from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Srgb {
    decoding: Power,
    encoding: Power,
}

impl Srgb {
    pub(crate) fn new() -> Self {
        Self { decoding: Power::fit(0.3, 0.8), encoding: Power::fit(0.236, 5.0 / 3.0) }
    }

    #[inline(always)]
    pub(super) fn decode<S: Simd, F: Real>(&self, stored: F::Pixels<S>, white: f64) -> F::Pixels<S> {
        let base = stored.mul_add(F::nearest(1.0 / (1.055 * white)), F::nearest(0.055 / 1.055));
        let curved = base * base * self.decoding.of::<S, F>(base.sqrt());
        stored.simd_le(F::nearest(0.04045 * white)).select(stored * F::nearest(1.0 / (12.92 * white)), curved)
    }

    #[inline(always)]
    pub(super) fn encode<S: Simd, F: Real>(&self, light: F::Pixels<S>, white: f64) -> F::Pixels<S> {
        let light = light.max(F::default()).min(F::nearest(1.0));
        let curved = self
            .encoding
            .of::<S, F>(light.sqrt().sqrt())
            .mul_sub(F::nearest(1.055 * white), F::nearest(0.055 * white));
        light.simd_le(F::nearest(0.0031308)).select(light * F::nearest(12.92 * white), curved)
    }
}
