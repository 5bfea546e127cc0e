//! The kernel for the last axis, where neighbouring outputs have different weights.
//!
//! While a vector of outputs reads about a vector of inputs, a permute lines them up. Otherwise
//! a tile of rows is transposed, which makes each pixel a run of whole vectors; pixels of many
//! channels are such runs already. All three add the same terms in the same order.

use fearless_simd::{Level, dispatch, prelude::*};

use super::cuts::{Cut, Lane};
use super::lanes::{Real, Vector, prefetch, transpose};
use super::patterns::{Patterns, Stretch};
use super::permute::{Quartet, ROWS};
use crate::error::Result;
use crate::memory;
use crate::plan::Table;

/// The most rows in a batch.
pub(super) const MOST_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strategy {
    Permute(Lane),
    Transpose,
    Runs,
}

impl Strategy {
    /// The cheapest for `rows` rows, with a rough count of the cycles that one of them takes. With
    /// `direct`, rows may be left in the input's type instead of being widened.
    pub(super) fn choose<F: Real>(
        table: &Table,
        channels: usize,
        lanes: usize,
        rows: usize,
        direct: Option<Lane>,
    ) -> (Self, f64) {
        /// The cycles that it takes to transpose a vector, and to fetch a tap and multiply a vector by it.
        const TRANSPOSE: f64 = 2.5;
        const TAP: f64 = 1.2;
        const MULTIPLY: f64 = 0.5;
        let (inputs, outputs) = (table.reach(0..table.outputs()).len() as f64, table.outputs() as f64);
        let (taps, vectors) = (table.tap_count() as f64, channels as f64 / lanes as f64);
        let widening = if direct.is_some() { inputs } else { 0.0 };
        if channels >= lanes {
            return (Self::Runs, vectors * (widening + MULTIPLY * taps + outputs));
        }
        let lane = direct.unwrap_or(Lane::Real);
        let cycles = |cut: Cut| {
            let parts = outputs * channels as f64 / cut.lanes_used(channels, inputs.max(1.0) / outputs);
            parts * cut.cycles(table.span().div_ceil(lane.taps()))
        };
        let permute = Cut::all::<F>(lane, channels, lanes).map(cycles).fold(f64::INFINITY, f64::min);
        let tile =
            channels as f64 * (TRANSPOSE * (inputs + outputs) + MULTIPLY * taps) + TAP * (taps + outputs);
        let transpose = vectors * widening + tile / lanes.min(rows) as f64;
        if permute <= transpose { (Self::Permute(lane), permute) } else { (Self::Transpose, transpose) }
    }
}

/// A range of a table's outputs, laid out for one strategy.
pub(super) enum Across<F> {
    Permute(Patterns),
    Transpose(Runs<F>),
    Runs(Runs<F>),
}

/// Rows in scratch memory. Each has room for two vectors and the table's span past its samples.
pub(super) struct Batch<'a, F> {
    pub from: &'a [F],
    pub from_stride: usize,
    pub to: &'a mut [F],
    pub to_stride: usize,
    pub rows: usize,
}

impl<F: Real> Across<F> {
    pub(super) fn new(strategy: Strategy, stretch: &Stretch, lanes: usize) -> Result<Self> {
        Ok(match strategy {
            Strategy::Permute(lane) => Self::Permute(Patterns::new::<F>(stretch, lanes, lane)?),
            Strategy::Transpose => Self::Transpose(Runs::new(stretch, stretch.channels * lanes)?),
            Strategy::Runs => Self::Runs(Runs::new(stretch, stretch.channels)?),
        })
    }

    /// For `Transpose`, `tiles` is as long as `batch.from` and `batch.to` together.
    pub(super) fn run(&self, level: Level, batch: Batch<F>, tiles: &mut [F]) {
        if let Self::Transpose(runs) = self {
            return runs.run_transposed(level, batch, tiles);
        }
        let row = |row: usize| bytemuck::cast_slice(&batch.from[row * batch.from_stride..]);
        let rows: arrayvec::ArrayVec<_, MOST_ROWS> = (0..batch.rows).map(row).collect();
        self.run_rows(level, &rows, &[], batch.to, batch.to_stride);
    }

    /// How long the slices for `run_rows` must be.
    pub(super) fn bytes_read(&self) -> usize {
        if let Self::Permute(patterns) = self { patterns.bytes_read } else { 0 }
    }

    /// Resizes rows that lie anywhere, which `Transpose` cannot. `to` has room for a whole number of
    /// quartets. With each row, the one in its place in `next` is asked for, if there is one.
    pub(super) fn run_rows(&self, level: Level, rows: &[&[u8]], next: &[&[u8]], to: &mut [F], stride: usize) {
        match self {
            Self::Permute(patterns) => {
                for first in (0..rows.len()).step_by(ROWS) {
                    let quartet = Quartet {
                        rows: std::array::from_fn(|row| rows[(first + row).min(rows.len() - 1)]),
                        next: next.get(first..).and_then(<[_]>::first_chunk).copied(),
                    };
                    patterns.run(level, &quartet, &mut to[first * stride..], stride);
                }
            }
            Self::Transpose(runs) | Self::Runs(runs) => {
                for (row, to) in rows.iter().zip(to.chunks_mut(stride)) {
                    runs.run(level, bytemuck::cast_slice(row), !next.is_empty(), to);
                }
            }
        }
    }
}

/// A table over pixels that are each a run of `len` samples, which fill at least a vector.
pub(super) struct Runs<F> {
    len: usize,
    inputs: usize,
    counts: Vec<u32>,
    /// Where each input's run starts, and its weight.
    taps: Vec<(usize, F)>,
}

impl<F: Real> Runs<F> {
    fn new(Stretch { table, inputs, outputs, .. }: &Stretch, len: usize) -> Result<Self> {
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

    fn run(&self, level: Level, from: &[F], is_cold: bool, to: &mut [F]) {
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

    fn run_transposed(&self, level: Level, batch: Batch<F>, tiles: &mut [F]) {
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
