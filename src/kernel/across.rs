//! The kernel for the last axis, where neighbouring outputs have different weights.
//!
//! While a vector of outputs reads about a vector of inputs, a permute lines them up. Otherwise
//! a tile of rows is transposed, which makes each pixel a long run for `weighted_sum`; pixels of
//! many channels are such runs already. All three add the same terms in the same order.

use arrayvec::ArrayVec;
use fearless_simd::{Level, dispatch, prelude::*};

use super::lanes::{MOST_LANES, Real, Vector};
use super::patterns::{Lane, Load, Patterns, Stretch};
use super::rows::Room;
use super::sum::{Sums, weighted_sum};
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
    /// The cheapest for `rows` rows, with a rough count of the cycles that a vector's worth of them
    /// takes. With `direct`, rows may be left in the input's type instead of being widened.
    pub(super) fn choose<F: Real>(
        table: &Table,
        channels: usize,
        lanes: usize,
        rows: usize,
        direct: Option<Lane>,
    ) -> (Self, f64) {
        let (inputs, outputs) = (table.inputs() as f64, table.outputs() as f64);
        let (taps, pixel, width) = (table.tap_count() as f64, channels as f64, lanes as f64);
        let widening = if direct.is_some() { inputs } else { 0.0 };
        if channels >= lanes {
            return (Self::Runs, widening + taps);
        }
        let lane = direct.unwrap_or(Lane::Real);
        let (size, taps_in_lane) = lane.shape::<F>();
        let cycles = |load: Load| {
            let (bytes, starts) = load.shape(lanes * size_of::<F>());
            let (window, part) =
                ((bytes / size) as f64 - (taps_in_lane * channels) as f64, width / starts as f64);
            let used = ((window / (pixel * inputs / outputs)).floor() + 1.0).max(0.0) * pixel;
            // A step is a permute and a multiplication, and half of the load or loads that two steps share.
            let step = if load == Load::Two { 2.0 } else { 1.5 };
            (step * taps / taps_in_lane as f64 + outputs) * if used >= part { 1.0 } else { width / used }
        };
        let permute =
            (Self::Permute(lane), cycles(Load::One).min(cycles(Load::special(lanes * size_of::<F>(), lane))));
        // A transpose takes a round of shuffles for each halving of the lanes, and one more to load and store.
        let shuffles = (width.log2() + 1.0) * (inputs + outputs);
        let transpose =
            (Self::Transpose, widening + (shuffles + 1.5 * taps) * width / width.min(rows as f64));
        if permute.1 <= transpose.1 { permute } else { transpose }
    }
}

/// Rows in scratch memory. Each has room for two vectors and the table's span past its samples.
pub(super) struct Batch<'a, F> {
    pub from: &'a [F],
    pub from_stride: usize,
    pub to: &'a mut [F],
    pub to_stride: usize,
    pub rows: usize,
}

/// A range of a table's outputs, laid out for one strategy.
pub(super) enum Across<F> {
    Permute(Patterns),
    Transpose(Runs<F>),
    Runs(Runs<F>),
}

impl<F: Real> Across<F> {
    pub(super) fn new(
        strategy: Strategy,
        stretch: &Stretch,
        lanes: usize,
        column_taps: Option<usize>,
    ) -> Result<Self> {
        Ok(match strategy {
            Strategy::Permute(lane) => Self::Permute(Patterns::new::<F>(stretch, lanes, lane, column_taps)?),
            Strategy::Transpose => Self::Transpose(Runs::new(stretch, stretch.channels * lanes)?),
            Strategy::Runs => Self::Runs(Runs::new(stretch, stretch.channels)?),
        })
    }

    pub(super) fn patterns(&self) -> Option<&Patterns> {
        if let Self::Permute(patterns) = self { Some(patterns) } else { None }
    }

    /// For `Transpose`, `tiles` is as long as `batch.from` and `batch.to` together.
    pub(super) fn run(&self, level: Level, batch: Batch<F>, tiles: &mut [F]) {
        match self {
            Self::Permute(patterns) => {
                let row = |row: usize| bytemuck::cast_slice(&batch.from[row * batch.from_stride..]);
                let from: ArrayVec<_, MOST_ROWS> = (0..batch.rows).map(row).collect();
                patterns.run(level, &from, 0, batch.to, batch.to_stride);
            }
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

/// A table over pixels that are each a run of `len` samples.
pub(super) struct Runs<F> {
    len: usize,
    inputs: usize,
    counts: Vec<u32>,
    taps: Vec<(u32, F)>,
}

impl<F: Real> Runs<F> {
    fn new(Stretch { table, inputs, outputs, .. }: &Stretch, len: usize) -> Result<Self> {
        let rows = outputs.clone().map(|output| table.row(output));
        let mut counts = memory::with_capacity(outputs.len())?;
        counts.extend(rows.clone().map(|row| row.len() as u32));
        let mut taps = memory::with_capacity(rows.clone().map(<[_]>::len).sum())?;
        taps.extend(rows.flatten().map(|tap| (tap.index - inputs.start as u32, F::nearest(tap.weight))));
        Ok(Self { len, inputs: inputs.len(), counts, taps })
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, from: &[F], to: &mut [F]) {
        let mut taps = &self.taps[..];
        for (output, &count) in self.counts.iter().enumerate() {
            let own;
            (own, taps) = taps.split_at(count as usize);
            let term = |index: usize| {
                let (input, weight) = &own[index];
                (&from[*input as usize * self.len..], 1, std::slice::from_ref(weight))
            };
            let (samples, len) = (&mut to[output * self.len..], self.len);
            let mut sums = Sums {
                samples,
                stride: 0,
                outputs: 0..1,
                len,
                room: Room::Padded,
                add: false,
                input_ahead: 0,
                cold_output: false,
            };
            weighted_sum(simd, 1, own.len(), term, &mut sums);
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
