//! Resizes the last axis where a vector holds samples of one pixel alone, which thus share their weights.

use fearless_simd::{Level, dispatch, prelude::*};

use super::across::Batch;
use super::lanes::{Real, Vector, prefetch, prefetch_line, transpose};
use super::patterns::Stretch;
use super::permute::{Quartet, ROWS};
use crate::error::Result;
use crate::memory;

/// The lanes of `Real::Short`.
pub(super) const SHORT_LANES: usize = 4;

/// A table over pixels that are each a run of `len` samples.
pub(super) struct Runs<F> {
    len: usize,
    inputs: usize,
    counts: Vec<u32>,
    /// Where each input's run starts, and its weight.
    taps: Vec<(usize, F)>,
}

impl<F: Real> Runs<F> {
    pub(super) fn new(Stretch { table, inputs, outputs, .. }: &Stretch, len: usize) -> Result<Self> {
        let rows = outputs.clone().map(|output| table.row(output));
        let mut counts = memory::with_capacity(outputs.len())?;
        counts.extend(rows.clone().map(|row| row.len() as u32));
        let mut taps = memory::with_capacity(rows.clone().map(<[_]>::len).sum())?;
        for row in rows {
            taps.extend(
                row.iter().map(|tap| ((tap.index as usize - inputs.start) * len, F::nearest(tap.weight))),
            );
        }
        assert!(taps.iter().all(|&(start, _)| start <= (inputs.len() - 1) * len));
        Ok(Self { len, inputs: inputs.len(), counts, taps })
    }

    /// For runs that fill at least a vector.
    pub(super) fn run(&self, level: Level, from: &[F], is_cold: bool, to: &mut [F]) {
        dispatch!(level, simd => self.run_with(simd, from, is_cold, to));
    }

    #[inline(always)]
    fn run_with<S: Simd>(&self, simd: S, from: &[F], is_cold: bool, to: &mut [F]) {
        match self.len / Vector::<F, S>::LEN {
            1 => self.run_vectors::<S, 1>(simd, from, false, to),
            2 => self.run_vectors::<S, 2>(simd, from, false, to),
            3 => self.run_vectors::<S, 3>(simd, from, false, to),
            _ => self.run_vectors::<S, 4>(simd, from, is_cold, to),
        }
    }

    /// Goes along each run `N` vectors at a time. The last of them step back to end with it.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn run_vectors<S: Simd, const N: usize>(&self, simd: S, from: &[F], is_cold: bool, to: &mut [F]) {
        let (lanes, len, mut taps) = (Vector::<F, S>::LEN, self.len, &self.taps[..]);
        let (width, from) = (N * lanes, &from[..self.inputs * len]);
        let last = len.checked_sub(width).expect("a run has that many vectors");
        for (&count, to) in self.counts.iter().zip(to.chunks_exact_mut(len)) {
            let (own, mut at);
            ((own, taps), at) = (taps.split_at(count as usize), 0);
            loop {
                let mut sums = [Vector::<F, S>::splat(simd, F::default()); N];
                for (start, weight) in own {
                    // SAFETY: `new` has checked that each run lies within `from`, and `at` is at most `last`.
                    let samples = unsafe { from.get_unchecked(start + at..start + at + width) };
                    if is_cold {
                        prefetch(samples, super::sum::PREFETCH_BYTES, width);
                    }
                    for (sum, samples) in sums.iter_mut().zip(samples.chunks_exact(lanes)) {
                        *sum = Vector::<F, S>::from_slice(simd, samples).mul_add(*weight, *sum);
                    }
                }
                for (sum, to) in sums.iter().zip(to[at..at + width].chunks_exact_mut(lanes)) {
                    sum.store_slice(to);
                }
                if at == last {
                    break;
                }
                at = last.min(at + width);
            }
        }
    }

    /// How much of a row `run_short` reads.
    pub(super) fn short_samples_read(&self) -> usize {
        (self.inputs - 1) * self.len + SHORT_LANES
    }

    /// For runs that fit in a short vector. Makes `ROWS` rows of `to`, each with room for one more such vector.
    pub(super) fn run_short(&self, level: Level, from: &Quartet, to: &mut [F], stride: usize) {
        dispatch!(level, simd => self.run_short_with(simd, from, to, stride));
    }

    /// A lane too many spills into the next pixel, which is written later.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn run_short_with<S: Simd>(&self, simd: S, from: &Quartet, to: &mut [F], stride: usize) {
        let (len, mut taps, next) = (self.len, &self.taps[..], from.next);
        assert!(stride >= self.counts.len() * len + SHORT_LANES);
        let row = |nth: usize| &bytemuck::cast_slice::<u8, F>(from.rows[nth])[..self.short_samples_read()];
        let (rows, to) = ([row(0), row(1), row(2), row(3)], &mut to[..ROWS * stride]);
        for (output, &count) in self.counts.iter().enumerate() {
            let own;
            (own, taps) = taps.split_at(count as usize);
            if let (Some(next), Some((start, _))) = (next, own.first()) {
                next.iter().for_each(|row| prefetch_line(row, start * size_of::<F>()));
            }
            // SAFETY: `new` has checked where runs start, and the lengths of all rows are checked above.
            unsafe {
                // The compiler unrolls the loop for each count that it knows.
                let sums = match own.len() {
                    2 => sum_short(simd, &own[..2], rows),
                    4 => sum_short(simd, &own[..4], rows),
                    _ => sum_short(simd, own, rows),
                };
                for (row, sum) in sums.iter().enumerate() {
                    let at = row * stride + output * len;
                    sum.store_slice(to.get_unchecked_mut(at..at + SHORT_LANES));
                }
            }
        }
    }

    pub(super) fn run_transposed(&self, level: Level, batch: Batch<F>, tiles: &mut [F]) {
        let lanes = super::lanes::vector_bytes(level) / size_of::<F>();
        let (inputs, outputs) = tiles.split_at_mut(lanes * batch.from_stride);
        let squares = |pixels: usize| (pixels * self.len).div_ceil(lanes * lanes);
        let tiled = Squares { step: lanes * lanes, stride: lanes };
        let in_rows = |stride: usize| Squares { step: lanes, stride };
        transpose_all(level, squares(self.inputs), (batch.from, in_rows(batch.from_stride)), (inputs, tiled));
        self.run(level, inputs, false, outputs);
        transpose_all(
            level,
            squares(self.counts.len()),
            (outputs, tiled),
            (batch.to, in_rows(batch.to_stride)),
        );
    }
}

/// # Safety
///
/// Each row has a short vector at the start of each tap.
#[inline(always)]
#[allow(unsafe_code)]
unsafe fn sum_short<S: Simd, F: Real>(
    simd: S,
    taps: &[(usize, F)],
    rows: [&[F]; ROWS],
) -> [F::Short<S>; ROWS] {
    let mut sums = [F::Short::<S>::splat(simd, F::default()); ROWS];
    for &(start, weight) in taps {
        for (sum, row) in sums.iter_mut().zip(rows) {
            // SAFETY: the caller says so.
            let samples = unsafe { row.get_unchecked(start..start + SHORT_LANES) };
            *sum = F::Short::<S>::from_slice(simd, samples).mul_add(weight, *sum);
        }
    }
    sums
}

/// Squares with a vector on each side: how far apart they lie, and how far apart their rows do.
#[derive(Clone, Copy)]
struct Squares {
    step: usize,
    stride: usize,
}

fn transpose_all<F: Real>(
    level: Level,
    count: usize,
    (from, read): (&[F], Squares),
    (to, written): (&mut [F], Squares),
) {
    dispatch!(level, simd => {let (read, written, from, to) = (read, written, from, &mut *to); for square in 0..count {
        transpose(simd, &from[square * read.step..], read.stride, &mut to[square * written.step..], written.stride);
    }});
}
