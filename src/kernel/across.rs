//! The kernel for the last axis, where neighbouring outputs have different weights.
//!
//! While a vector of outputs reads about a vector of inputs, a permute lines them up. Otherwise
//! a tile of rows is transposed, which makes each pixel a long run for `weighted_sum`; pixels of
//! many channels are such runs already. All three add the same terms in the same order.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::lanes::{MOST_LANES, Real, Vector, permute};
use super::sum::weighted_sum;
use super::windows::{MOST_BYTES, windows};
use crate::plan::Table;

/// Rows that share each load of weights in the permuting kernel.
const PERMUTED_ROWS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strategy {
    Permute,
    Transpose,
    Runs,
}

impl Strategy {
    /// The cheapest by a rough count of cycles for one row, out of `rows`.
    pub(super) fn choose(table: &Table, channels: usize, lanes: usize, rows: usize) -> Self {
        let (inputs, outputs) = (table.inputs() as f64, table.outputs() as f64);
        let (taps, pixel, width) = (table.tap_count() as f64, channels as f64, lanes as f64);
        let pixels_in_window = (((width - pixel) / (pixel * inputs / outputs)).floor() + 1.0).max(1.0);
        let permute = 1.4 * (taps + outputs) * pixel / (pixels_in_window * pixel).min(width);
        let shuffles = (width.log2() + 1.0) * (inputs + outputs);
        let transpose = (shuffles + 1.5 * taps) * pixel / width.min(rows as f64);
        match channels >= lanes {
            true => Self::Runs,
            false if permute <= transpose => Self::Permute,
            false => Self::Transpose,
        }
    }

    /// How many rows are best handed over at once.
    pub(super) fn batch(self, lanes: usize) -> usize {
        if self == Self::Transpose { lanes } else { PERMUTED_ROWS }
    }
}

/// Rows in scratch memory. Each has room for a vector and the table's span past its samples.
pub(super) struct Batch<'a, F> {
    pub from: &'a [F],
    pub from_stride: usize,
    pub to: &'a mut [F],
    pub to_stride: usize,
    pub rows: usize,
}

/// A range of a table's outputs, laid out for one strategy.
pub(super) enum Across<F> {
    Permute(Permutes<F>),
    Transpose(Runs<F>),
    Runs(Runs<F>),
}

impl<F: Real> Across<F> {
    /// Rows will start at input pixel `inputs.start`.
    pub(super) fn new(
        strategy: Strategy,
        table: &Table,
        inputs: Range<usize>,
        outputs: Range<usize>,
        channels: usize,
        lanes: usize,
    ) -> Self {
        match strategy {
            Strategy::Permute => Self::Permute(Permutes::new(table, inputs, outputs, channels, lanes)),
            Strategy::Transpose => Self::Transpose(Runs::new(table, inputs, outputs, channels * lanes)),
            Strategy::Runs => Self::Runs(Runs::new(table, inputs, outputs, channels)),
        }
    }

    /// For `Transpose`, `tiles` is as long as `batch.from` and `batch.to` together.
    pub(super) fn run(&self, level: Level, batch: Batch<F>, tiles: &mut [F]) {
        match self {
            Self::Permute(permutes) => dispatch!(level, simd => permutes.run(simd, batch)),
            Self::Transpose(runs) => dispatch!(level, simd => runs.run_transposed(simd, batch, tiles)),
            Self::Runs(runs) => {
                for row in 0..batch.rows {
                    let (from, to) =
                        (&batch.from[row * batch.from_stride..], &mut batch.to[row * batch.to_stride..]);
                    dispatch!(level, simd => runs.run(simd, from, to));
                }
            }
        }
    }
}

struct Group {
    from: u32,
    to: u32,
    taps: u32,
    pattern: u32,
}

pub(super) struct Permutes<F> {
    groups: Vec<Group>,
    /// Each pattern is a vector of permute bytes, then a vector of weights for each tap.
    patterns: Vec<F>,
    channels: usize,
}

impl<F: Real> Permutes<F> {
    fn new(
        table: &Table,
        inputs: Range<usize>,
        outputs: Range<usize>,
        channels: usize,
        lanes: usize,
    ) -> Self {
        let first = |output: usize| table.first(output).clamp(inputs.start, inputs.end);
        let mut sources = Vec::with_capacity(outputs.len() * channels);
        for output in outputs.clone() {
            let start = ((first(output) - inputs.start) * channels) as u32;
            sources.extend(start..start + channels as u32);
        }
        let (mut groups, mut patterns) = (Vec::<Group>::new(), Vec::<F>::new());
        for window in windows(&sources, size_of::<F>(), lanes) {
            let start = patterns.len();
            patterns.resize(start + lanes, F::default());
            bytemuck::cast_slice_mut(&mut patterns[start..])
                .copy_from_slice(&window.bytes[..MOST_BYTES.min(lanes * size_of::<F>())]);
            for (lane, sample) in window.outputs.clone().enumerate() {
                let output = outputs.start + sample / channels;
                for tap in table.row(output) {
                    let vector = start + (1 + tap.index as usize - first(output)) * lanes;
                    patterns.resize(patterns.len().max(vector + lanes), F::default());
                    patterns[vector + lane] = F::nearest(tap.weight);
                }
            }
            // Simple ratios repeat a few patterns, which then stay in the first-level cache.
            let (old, new) = patterns.split_at(start);
            let taps = (new.len() / lanes - 1) as u32;
            let bytes = bytemuck::cast_slice::<F, u8>;
            let same = |group: &&Group| {
                group.taps == taps && bytes(&old[group.pattern as usize..][..new.len()]) == bytes(new)
            };
            let repeated = groups.iter().rev().take(12).find(same).map(|group| group.pattern);
            if repeated.is_some() {
                patterns.truncate(start);
            }
            let pattern = repeated.unwrap_or(start as u32);
            groups.push(Group { from: window.base as u32, to: window.outputs.start as u32, taps, pattern });
        }
        Self { groups, patterns, channels }
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, batch: Batch<F>) {
        let mut from = batch.from.chunks_exact(batch.from_stride);
        let mut to = batch.to.chunks_exact_mut(batch.to_stride);
        let mut next = || from.next().zip(to.next()).expect("a batch has room for its rows");
        if batch.rows == PERMUTED_ROWS {
            self.run_rows(simd, [next(), next(), next(), next()]);
        } else {
            for _ in 0..batch.rows {
                self.run_rows(simd, [next()]);
            }
        }
    }

    #[inline(always)]
    fn run_rows<S: Simd, const ROWS: usize>(&self, simd: S, mut rows: [(&[F], &mut [F]); ROWS]) {
        let lanes = Vector::<F, S>::LEN;
        let zero = Vector::<F, S>::splat(simd, F::default());
        for group in &self.groups {
            let pattern = &self.patterns[group.pattern as usize..][..(group.taps as usize + 1) * lanes];
            let bytes = Vector::<F, S>::from_slice(simd, &pattern[..lanes]).to_bytes();
            let mut sums = [zero; ROWS];
            let mut at = group.from as usize;
            for weights in pattern[lanes..].chunks_exact(lanes) {
                let weights = Vector::<F, S>::from_slice(simd, weights);
                // A zero weight only pads the pattern, and must not spread a NaN.
                let used = weights.simd_ne(zero);
                for (sum, (from, _)) in sums.iter_mut().zip(&rows) {
                    let window = Vector::<F, S>::from_slice(simd, &from[at..at + lanes]);
                    *sum = used.select(permute(simd, window, bytes), zero).mul_add(weights, *sum);
                }
                at += self.channels;
            }
            for (sum, (_, to)) in sums.iter().zip(&mut rows) {
                sum.store_slice(&mut to[group.to as usize..group.to as usize + lanes]);
            }
        }
    }
}

/// A table over pixels that are each a run of `len` samples.
pub(super) struct Runs<F> {
    len: usize,
    inputs: usize,
    counts: Vec<u32>,
    taps: Vec<(u32, F)>,
}

impl<F: Real> Runs<F> {
    fn new(table: &Table, inputs: Range<usize>, outputs: Range<usize>, len: usize) -> Self {
        let rows = outputs.map(|output| table.row(output));
        let counts = rows.clone().map(|row| row.len() as u32).collect();
        let taps =
            rows.flatten().map(|tap| (tap.index - inputs.start as u32, F::nearest(tap.weight))).collect();
        Self { len, inputs: inputs.len(), counts, taps }
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, from: &[F], to: &mut [F]) {
        let mut taps = &self.taps[..];
        for (output, &count) in self.counts.iter().enumerate() {
            let own;
            (own, taps) = taps.split_at(count as usize);
            let terms = own.iter().map(|&(input, weight)| (&from[input as usize * self.len..], weight));
            weighted_sum(simd, terms, self.len, false, &mut to[output * self.len..]);
        }
    }

    #[inline(always)]
    fn run_transposed<S: Simd>(&self, simd: S, batch: Batch<F>, tiles: &mut [F]) {
        let lanes = Vector::<F, S>::LEN;
        let (inputs, outputs) = tiles.split_at_mut(lanes * batch.from_stride);
        for at in (0..self.inputs * self.len / lanes).step_by(lanes) {
            transpose(simd, &batch.from[at..], batch.from_stride, &mut inputs[at * lanes..], lanes);
        }
        self.run(simd, inputs, outputs);
        for at in (0..self.counts.len() * self.len / lanes).step_by(lanes) {
            transpose(simd, &outputs[at * lanes..], lanes, &mut batch.to[at..], batch.to_stride);
        }
    }
}

/// Transposes a square with a vector on each side.
#[inline(always)]
fn transpose<S: Simd, F: Real>(simd: S, from: &[F], from_stride: usize, to: &mut [F], to_stride: usize) {
    let lanes = Vector::<F, S>::LEN;
    let mut square = [Vector::<F, S>::splat(simd, F::default()); MOST_LANES];
    for (row, vector) in square[..lanes].iter_mut().enumerate() {
        *vector = Vector::<F, S>::from_slice(simd, &from[row * from_stride..][..lanes]);
    }
    // Each round rotates the bits of an element's (row, column) address by one place.
    for _ in 0..lanes.ilog2() {
        let before = square;
        for row in 0..lanes / 2 {
            (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + lanes / 2]);
        }
    }
    for (row, vector) in square[..lanes].iter().enumerate() {
        vector.store_slice(&mut to[row * to_stride..][..lanes]);
    }
}
