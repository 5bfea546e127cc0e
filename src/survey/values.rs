//! The range and sum of samples.

use anyhow::Result;

use super::peek::peek;
use super::subject::Subject;
use crate::format::Data;
use crate::memory::Buffer;
use crate::sample::{DType, Number, with_type};

#[derive(Clone, Copy)]
pub(crate) struct Values {
    /// Of the finite samples.
    pub lowest: f64,
    pub highest: f64,
    pub sum: f64,
    pub zeros: usize,
    pub non_finite: usize,
    pub fractions: bool,
}

impl Default for Values {
    fn default() -> Self {
        Self {
            lowest: f64::INFINITY,
            highest: f64::NEG_INFINITY,
            sum: 0.0,
            zeros: 0,
            non_finite: 0,
            fractions: false,
        }
    }
}

impl Values {
    /// Of all stored samples but those that hold the missing value. Gives the data back as it was, unless it has to be opened again.
    pub(crate) fn survey(data: Data, subject: &Subject) -> Result<(Self, Option<Data>)> {
        let mut values = Self::default();
        let data = peek(data, subject, |rows| {
            let is_kept = |sample: &&[u8]| Some(subject.dtype.value(sample)) != subject.nodata;
            let kept = subject
                .nodata
                .map(|_| rows.chunks(subject.dtype.size()).filter(is_kept).collect::<Vec<_>>().concat());
            let kept = kept.map(|kept| Buffer::copy_of(&kept)).transpose()?;
            values = values.and(Self::of(subject.dtype, kept.as_deref().unwrap_or(rows)));
            Ok(true)
        })?;
        Ok((values, data))
    }

    pub(crate) fn of(dtype: DType, samples: &[u8]) -> Self {
        fearless_simd::dispatch!(crate::simd::level(), _ => with_type!(dtype, T => Self::of_type::<T>(bytemuck::cast_slice(samples))))
    }

    #[inline(always)]
    fn of_type<T: Number>(samples: &[T]) -> Self {
        // One running figure for each lane, so that the compiler is free to use vectors.
        const LANES: usize = 16;
        let (mut lowest, mut highest, mut sum) =
            ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES], [0.0; LANES]);
        let (mut zeros, mut non_finite, mut fractions) = (0, 0, false);
        for block in samples.chunks(LANES * 256) {
            for group in block.chunks(LANES) {
                for (lane, sample) in group.iter().enumerate() {
                    let value = sample.as_f64();
                    lowest[lane] =
                        if value.is_finite() & (value < lowest[lane]) { value } else { lowest[lane] };
                    highest[lane] =
                        if value.is_finite() & (value > highest[lane]) { value } else { highest[lane] };
                    sum[lane] += value;
                }
            }
            for value in block.iter().map(|sample| sample.as_f64()) {
                zeros += usize::from(value == 0.0);
                non_finite += usize::from(!value.is_finite());
                fractions |= (value.trunc() - value).abs() > 0.0;
            }
        }
        let (lowest, highest) = (
            lowest.into_iter().fold(f64::INFINITY, f64::min),
            highest.into_iter().fold(f64::NEG_INFINITY, f64::max),
        );
        Self { lowest, highest, sum: sum.iter().sum(), zeros, non_finite, fractions }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            sum: self.sum + other.sum,
            zeros: self.zeros + other.zeros,
            non_finite: self.non_finite + other.non_finite,
            fractions: self.fractions || other.fractions,
        }
    }
}
