//! A scale that may be an exact fraction.

/// What a length is multiplied by.
///
/// A plain number is used as PyTorch uses it, so 0.29 of 100 samples is 28: their product falls just
/// short of 29. A [`fraction`](Self::fraction) of whole numbers is exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    numerator: f64,
    denominator: f64,
}

impl Factor {
    /// So many outputs for every so many inputs.
    pub fn fraction(numerator: f64, denominator: f64) -> Self {
        Self { numerator, denominator }
    }

    /// The nearest plain number.
    pub fn value(self) -> f64 {
        self.numerator / self.denominator
    }

    pub(crate) fn is_sound(self) -> bool {
        self.numerator > 0.0 && self.value() > 0.0 && self.value().is_finite()
    }

    /// The scaled length, rounded down.
    pub(super) fn of(self, length: usize) -> usize {
        (length as f64 * self.numerator / self.denominator).floor() as usize
    }

    /// How many inputs lie between two outputs.
    pub(super) fn step(self) -> f64 {
        self.denominator / self.numerator
    }
}

impl From<f64> for Factor {
    fn from(value: f64) -> Self {
        Self::fraction(value, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fraction_is_exact_where_its_number_falls_short() {
        assert_eq!([Factor::from(1.0 / 49.0), Factor::fraction(1.0, 49.0)].map(|it| it.of(98)), [1, 2]);
        assert_eq!([Factor::from(0.29), Factor::fraction(29.0, 100.0)].map(|it| it.of(100)), [28, 29]);
        assert_eq!(Factor::fraction(1.0, 49.0).step(), 49.0);
    }
}
