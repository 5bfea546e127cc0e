//! Chooses the kernel for the last axis, where neighbouring outputs have different weights.
//!
//! While a vector of outputs reads about a vector of inputs, a permute lines them up. Otherwise
//! a tile of rows is transposed, which makes each pixel a run of whole vectors; pixels of many
//! channels are such runs already, and a colour pixel nearly fills a short vector. All of these add
//! the same terms in the same order.

use fearless_simd::Level;

use super::cuts::{Cut, Lane};
use super::lanes::Real;
use super::patterns::{Patterns, Stretch};
use super::permute::{Quartet, ROWS};
use super::runs::{Runs, SHORT_LANES};
use crate::error::Result;
use crate::plan::Table;

/// The most rows in a batch.
pub(super) const MOST_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strategy {
    Permute(Lane),
    Transpose,
    Runs,
    ShortRuns,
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
        /// The same for a tap of a short run, and to store such a run.
        const SHORT_TAP: f64 = 0.6;
        const SHORT_PIXEL: f64 = 1.2;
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
        let widening = if lane == Lane::Real { 0.0 } else { vectors * inputs };
        let short = if channels <= SHORT_LANES {
            widening + SHORT_TAP * taps + SHORT_PIXEL * outputs
        } else {
            f64::INFINITY
        };
        let all = [(Self::Permute(lane), permute), (Self::Transpose, transpose), (Self::ShortRuns, short)];
        all.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or(all[0])
    }
}

/// A range of a table's outputs, laid out for one strategy.
pub(super) enum Across<F> {
    Permute(Patterns),
    Transpose(Runs<F>),
    Runs(Runs<F>),
    ShortRuns(Runs<F>),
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
            Strategy::ShortRuns => Self::ShortRuns(Runs::new(stretch, stretch.channels)?),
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
        match self {
            Self::Permute(patterns) => patterns.bytes_read,
            Self::ShortRuns(runs) => runs.short_samples_read() * size_of::<F>(),
            Self::Transpose(_) | Self::Runs(_) => 0,
        }
    }

    /// Resizes rows that lie anywhere, which `Transpose` cannot. `to` has room for a whole number of
    /// quartets. With each row, the one in its place in `next` is asked for, if there is one.
    pub(super) fn run_rows(&self, level: Level, rows: &[&[u8]], next: &[&[u8]], to: &mut [F], stride: usize) {
        let mut in_quartets = |run: &dyn Fn(&Quartet, &mut [F])| {
            for first in (0..rows.len()).step_by(ROWS) {
                let quartet = Quartet {
                    rows: std::array::from_fn(|row| rows[(first + row).min(rows.len() - 1)]),
                    next: next.get(first..).and_then(<[_]>::first_chunk).copied(),
                };
                run(&quartet, &mut to[first * stride..]);
            }
        };
        match self {
            Self::Permute(patterns) => in_quartets(&|rows, to| patterns.run(level, rows, to, stride)),
            Self::ShortRuns(runs) => in_quartets(&|rows, to| runs.run_short(level, rows, to, stride)),
            Self::Transpose(runs) | Self::Runs(runs) => {
                for (row, to) in rows.iter().zip(to.chunks_mut(stride)) {
                    runs.run(level, bytemuck::cast_slice(row), !next.is_empty(), to);
                }
            }
        }
    }
}
