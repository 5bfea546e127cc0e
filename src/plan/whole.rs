//! Rounding for the loops that fill tables.
//!
//! Plain x86-64 has no instruction for it, and the calls that stand in took a third of a plan's time.

/// 1.5 × 2⁵²: floats near it, on either side, are whole numbers 1 apart.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The nearest whole number, ties to even, for a magnitude below 2⁵¹.
#[inline(always)]
pub(super) fn round(x: f64) -> f64 {
    (x + ROUNDER) - ROUNDER
}

#[inline(always)]
pub(super) fn floor(x: f64) -> i64 {
    let towards_zero = x as i64;
    towards_zero.saturating_sub(i64::from(towards_zero as f64 > x))
}

#[inline(always)]
pub(super) fn ceil(x: f64) -> i64 {
    floor(-x).saturating_neg()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_standard_library() {
        for x in [0.0, 1e-20, 0.5, 0.75, 1.0, 1.5, 2.5, 4e9 + 0.25].into_iter().flat_map(|x: f64| [x, -x]) {
            assert_eq!(
                (round(x), floor(x), ceil(x)),
                (x.round_ties_even(), x.floor() as i64, x.ceil() as i64)
            );
        }
    }
}
