//! Searches samples for missing values, about as fast as they can be loaded.
//!
//! The loops have no early exit, so that the compiler makes vector code of them. They are functions of
//! their own because it does not do that for a loop over a closure's captured variables.

use fearless_simd::dispatch;

use super::lanes::padded;
use crate::sample::{DType, Number, with_type};

/// Whether any of these samples is NaN or infinite. They need not be aligned.
pub(crate) fn has_non_finite(dtype: DType, samples: &[u8]) -> bool {
    // The exponent bits of all the floats in a word.
    let exponents: u64 = match dtype {
        DType::F16 => 0x7c00_7c00_7c00_7c00,
        DType::F32 => 0x7f80_0000_7f80_0000,
        DType::F64 => 0x7ff0_0000_0000_0000,
        _ => return false,
    };
    let (words, rest) = samples.as_chunks::<8>();
    dispatch!(crate::simd::level(), _simd => has_full_exponent(words, exponents))
        || !rest.is_empty() && has_full_exponent(&[padded(rest)], exponents)
}

/// NaN and infinity have an exponent of all ones, so adding one to it carries into the sign.
#[inline(always)]
fn has_full_exponent(words: &[[u8; 8]], exponents: u64) -> bool {
    let (ones, signs) = (exponents & !(exponents << 1), (exponents << 1) & !exponents);
    let mut carries = 0;
    for word in words {
        carries |= (u64::from_ne_bytes(*word) & exponents) + ones;
    }
    carries & signs != 0
}

/// Whether any of these samples equals `value`, which their type can hold.
pub(super) fn contains(dtype: DType, samples: &[u8], value: f64) -> bool {
    with_type!(dtype, T => dispatch!(crate::simd::level(), _simd => contains_as::<T>(samples, value)))
}

#[inline(always)]
fn contains_as<T: Number>(samples: &[u8], value: f64) -> bool {
    let (wanted, mut found) = (T::nearest(value), false);
    for &sample in bytemuck::cast_slice::<u8, T>(samples) {
        // Filters see 64-bit integers as f64, in which neighbours may be equal.
        found |= if size_of::<T>() == 8 { sample.as_f64() == value } else { sample == wanted };
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_non_finite_sample_is_found_at_every_place_and_large_ones_are_not() {
        for dtype in [DType::F16, DType::F32, DType::F64] {
            let (lowest, highest) = dtype.bounds();
            let clean: Vec<u8> =
                [lowest, highest, 0.0].iter().cycle().take(71).flat_map(|&v| dtype.bytes_of(v)).collect();
            assert!(!has_non_finite(dtype, &clean));
            for (at, odd) in (0..71).zip([f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().cycle()) {
                let mut samples = clean.clone();
                samples[at * dtype.size()..][..dtype.size()].copy_from_slice(&dtype.bytes_of(odd));
                assert!(has_non_finite(dtype, &samples), "{odd} at {at} in {dtype}");
            }
        }
        assert!(!has_non_finite(DType::U32, &[0xff; 8]));
    }
}
