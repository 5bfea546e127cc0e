//! Gives pixels more channels: grey three times over, or an alpha that is opaque. It comes after the
//! filter, which then has fewer channels to do.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::interface::{Kernel, Scratch};
use super::rows::Rows;
use crate::error::Result;
use crate::plan::Table;
use crate::sample::DType;

/// From grey to RGB, from grey with alpha to RGBA, or from grey or RGB to RGBA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Widening {
    /// The channels before and after.
    pub channels: [usize; 2],
    /// The stored value of a new alpha.
    pub opaque: f64,
}

impl Widening {
    /// `from` and `to` are as many pixels of `dtype`.
    pub(crate) fn apply(self, level: Level, dtype: DType, from: &[u8], to: &mut [u8]) {
        let opaque = dtype.bytes_of(self.opaque);
        match dtype.size() {
            1 => self.apply_sized::<1>(level, &opaque, from, to),
            2 => self.apply_sized::<2>(level, &opaque, from, to),
            4 => self.apply_sized::<4>(level, &opaque, from, to),
            _ => self.apply_sized::<8>(level, &opaque, from, to),
        }
    }

    fn apply_sized<const SIZE: usize>(self, level: Level, opaque: &[u8], from: &[u8], to: &mut [u8]) {
        let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
        let opaque = opaque.as_chunks().0[0];
        dispatch!(level, _ => match self.channels {
            [1, 3] => map(from, to, |[grey]| [grey; 3]),
            [1, _] => map(from, to, |[grey]| [grey, grey, grey, opaque]),
            [2, _] => map(from, to, |[grey, alpha]| [grey, grey, grey, alpha]),
            _ => map(from, to, |[red, green, blue]| [red, green, blue, opaque]),
        });
    }
}

#[inline(always)]
fn map<T: Copy, const FROM: usize, const TO: usize>(
    from: &[T],
    to: &mut [T],
    pixel: impl Fn([T; FROM]) -> [T; TO],
) {
    for (to, &from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        *to = pixel(from);
    }
}

/// A kernel whose output is widened.
pub(super) struct Widened {
    pub kernel: Box<dyn Kernel>,
    pub widening: Widening,
    pub level: Level,
    pub dtype: DType,
}

impl Kernel for Widened {
    fn tables(&self) -> [&Table; 2] {
        self.kernel.tables()
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        const BLOCK_BYTES: usize = 8 << 10;
        let [narrow, wide] = self.widening.channels.map(|channels| channels * self.dtype.size());
        let (pixels, block_pixels) = (output.len() / wide, BLOCK_BYTES / narrow);
        self.kernel.run(input, rows, &mut output[..pixels * narrow], scratch)?;
        // From the end on, so that a block overwrites only the narrow pixels that are done.
        let mut block = [0; BLOCK_BYTES];
        for start in (0..pixels).step_by(block_pixels).rev() {
            let count = block_pixels.min(pixels - start);
            let block = &mut block[..count * narrow];
            block.copy_from_slice(&output[start * narrow..][..block.len()]);
            self.widening.apply(self.level, self.dtype, block, &mut output[start * wide..][..count * wide]);
        }
        Ok(())
    }
}
