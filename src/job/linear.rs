//! A gain and a bias: the map from one scale of values to another.

use crate::image::Info;
use crate::sample::DType;

/// From black to white: an integer type's whole range, or a float's 0 to 1.
pub(super) fn span(dtype: DType) -> [f64; 2] {
    if dtype.is_float() { [0.0, 1.0] } else { dtype.bounds().into() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Linear {
    pub gain: f64,
    pub bias: f64,
}

impl Linear {
    pub(super) const IDENTITY: Self = Self { gain: 1.0, bias: 0.0 };

    /// From the input's stored values to real ones.
    pub(super) fn to_real(input: &Info) -> Self {
        input.values.scaling.map_or(Self::IDENTITY, |[gain, bias]| Self { gain, bias })
    }

    /// Maps an interval onto the `span` of `dtype`.
    pub(super) fn onto(dtype: DType, [low, high]: [f64; 2]) -> Self {
        let [lowest, highest] = span(dtype);
        let gain = if high > low { (highest - lowest) / (high - low) } else { 0.0 };
        Self { gain, bias: lowest - Self { gain, bias: 0.0 }.of(low) }
    }

    /// Without a gain, even infinity gives the bias.
    pub(super) fn of(self, value: f64) -> f64 {
        if self.gain == 0.0 { self.bias } else { value * self.gain + self.bias }
    }

    pub(super) fn of_interval(self, interval: [f64; 2]) -> [f64; 2] {
        let [a, b] = interval.map(|end| self.of(end));
        [a.min(b), a.max(b)]
    }

    pub(super) fn then(self, next: Self) -> Self {
        Self { gain: self.gain * next.gain, bias: next.of(self.bias) }
    }

    pub(super) fn inverse(self) -> Self {
        Self { gain: self.gain.recip(), bias: -self.bias / self.gain }
    }
}
