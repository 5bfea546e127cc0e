//! Finds where a run of outputs lies in the frame.
//!
//! A position is that of its row plus that of its column, each a whole number of voxels and a
//! fraction in fixed point. Their sum is exact, so it is the same in every mode, band and CPU, and is
//! as precise at the far end of a volume as at its start.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use crate::error::Result;
use crate::kernel::lanes::{MOST_LANES, prefetch_line};
use crate::memory;
use crate::plan::{Sampling, Warp};

/// Two fractions add up within 32 bits, and one fits a signed integer, which converts fastest.
const FRACTION_BITS: u32 = 31;
/// A whole voxel.
pub(super) const ONE: u32 = 1 << FRACTION_BITS;

/// Where consecutive outputs lie. Past `len`, a last vector's worth are harmless.
pub(super) struct Places {
    pub len: usize,
    /// The index in the frame of each output's first neighbour.
    pub cells: [u32; Self::MOST],
    /// Along i, j and k, how far each lies past the voxel below it, in parts of `ONE`.
    pub fractions: [[u32; Self::MOST]; 3],
}

impl Places {
    /// Enough for a usual row, and little beside the voxels in the first-level cache.
    pub(super) const MOST: usize = 16 * MOST_LANES;

    /// As numbers from 0 to 1.
    #[inline(always)]
    pub(super) fn fractions_of(&self, output: usize) -> [f64; 3] {
        let fraction = |axis: usize| f64::from(self.fractions[axis][output]) / f64::from(ONE);
        [fraction(0), fraction(1), fraction(2)]
    }
}

impl Default for Places {
    fn default() -> Self {
        Self { len: 0, cells: [0; Self::MOST], fractions: [[0; Self::MOST]; 3] }
    }
}

/// Room in f64 for each output and four of its neighbours.
pub(super) const SCRATCH_BYTES: usize = Places::MOST * size_of::<[f64; 5]>();

/// Makes outputs from their neighbours in a frame.
pub(super) trait Sampler: Send + Sync {
    /// `output` has a pixel for each of the `places`, and `scratch` has `SCRATCH_BYTES`.
    fn sample(&self, frame: &[u8], places: &Places, output: &mut [u8], scratch: &mut [u8]) -> Result<()>;
}

/// How many voxels apart neighbours are in the frame, along i, j and k.
pub(super) fn strides(warp: &Warp) -> [usize; 3] {
    let [width, height, _] = warp.frame_lengths();
    [1, width, width * height]
}

/// The frame, moved on to each row of a cell's neighbours, by k and j. `strides` are in samples. All
/// are equally long, so that one check of an index serves for all.
#[inline(always)]
pub(super) fn neighbouring_rows<T, const TAPS: usize>(
    frame: &[T],
    [_, row, slice]: [usize; 3],
) -> [[&[T]; TAPS]; TAPS] {
    let (len, mut rows) = (frame.len() - (TAPS - 1) * (slice + row), [[frame; TAPS]; TAPS]);
    for k in 0..TAPS {
        for j in 0..TAPS {
            rows[k][j] = &frame[k * slice + j * row..][..len];
        }
    }
    rows
}

/// The first channel of `TAPS` voxels from `cell` on. Where `channels` is known to be 1, they are one load.
#[inline(always)]
pub(super) fn run_at<T: Copy, const TAPS: usize>(row: &[T], cell: u32, channels: usize) -> [T; TAPS] {
    let start = cell as usize * channels;
    let samples = &row[start..start + (TAPS - 1) * channels + 1];
    if let (1, Some(&run)) = (channels, samples.first_chunk()) {
        return run;
    }
    let mut run = [samples[0]; TAPS];
    for tap in 1..TAPS {
        run[tap] = samples[tap * channels];
    }
    run
}

pub(super) struct Walk {
    level: Level,
    strides: [u32; 3],
    /// From a position in the input to one in the frame whose whole part is the first neighbour.
    shift: [f64; 3],
    /// From a cell to the voxels that are asked for early, in two slices.
    ahead: [u32; 2],
    /// For each column, how far it is from the start of its row, as in `Places`.
    cells: Vec<u32>,
    fractions: [Vec<u32>; 3],
}

impl Walk {
    pub(super) fn new(level: Level, warp: &Warp) -> Result<Self> {
        let to_first =
            if warp.sampling == Sampling::Nearest { 0.5 } else { 1.0 - warp.sampling.radius() as f64 };
        let (strides, columns) =
            (strides(warp).map(|stride| stride as u32), warp.grid.output[0] + MOST_LANES);
        let table = || memory::zeroed::<u32>(columns);
        let (mut cells, mut fractions) = (table()?, [table()?, table()?, table()?]);
        for column in 0..columns {
            let distance = warp.grid.map.map(|[step, ..]| column as f64 * step);
            (cells[column], [fractions[0][column], fractions[1][column], fractions[2][column]]) =
                in_fixed_point(distance, strides);
        }
        let (shift, ahead) = (warp.frame_start().map(|start| to_first - start), ahead(warp, strides));
        Ok(Self { level, strides, shift, ahead, cells, fractions })
    }

    /// For at most `Places::MOST` columns inside the input, of the row that starts at `row_start`.
    pub(super) fn locate(&self, row_start: [f64; 3], columns: Range<usize>, places: &mut Places) {
        let ([i, j, k], [di, dj, dk]) = (row_start, self.shift);
        let start = in_fixed_point([i + di, j + dj, k + dk], self.strides);
        let (len, padded) = (columns.len(), columns.len().next_multiple_of(MOST_LANES));
        dispatch!(self.level, simd => self.add(simd, start, columns.start..columns.start + padded, places));
        let last = places.cells[len - 1];
        places.cells[len..padded].fill(last);
        places.len = len;
    }

    /// Asks for the voxels that a later row will read. Rows cross the frame at a slant, which a CPU
    /// cannot foresee: without this, sampling takes twice as long.
    pub(super) fn prefetch(&self, frame: &[u8], pixel_bytes: usize, row: usize, places: &Places) {
        /// About this many outputs share a cache line. Rows take turns in which of them asks.
        const SHARING: usize = 4;
        let mut at = row % SHARING;
        while at < places.len.min(Places::MOST) {
            for ahead in self.ahead {
                prefetch_line(frame, places.cells[at].wrapping_add(ahead) as usize * pixel_bytes);
            }
            at += SHARING;
        }
    }

    #[inline(always)]
    fn add<S: Simd>(
        &self,
        simd: S,
        (cell, fractions): (u32, [u32; 3]),
        columns: Range<usize>,
        places: &mut Places,
    ) {
        let (lanes, zero) = (S::u32s::LEN, S::u32s::splat(simd, 0));
        let [i, j, k] = &self.fractions;
        let (cells, along) =
            (&self.cells[columns.clone()], [&i[columns.clone()], &j[columns.clone()], &k[columns]]);
        for vector in 0..cells.len().min(Places::MOST) / lanes {
            let first = vector * lanes;
            let mut cell = S::u32s::from_slice(simd, &cells[first..first + lanes]) + cell;
            for axis in 0..3 {
                let sum = S::u32s::from_slice(simd, &along[axis][first..first + lanes]) + fractions[axis];
                let ones_where_it_carries = zero - (sum >> FRACTION_BITS);
                cell += ones_where_it_carries & self.strides[axis];
                (sum & (ONE - 1)).store_slice(&mut places.fractions[axis][first..first + lanes]);
            }
            cell.store_slice(&mut places.cells[first..first + lanes]);
        }
    }
}

/// From an output's cell to the two middle slices of the neighbours of an output a few rows on.
fn ahead(warp: &Warp, strides: [u32; 3]) -> [u32; 2] {
    /// Measured: 1 to 4 are about as good.
    const ROWS_AHEAD: f64 = 2.0;
    let to_middle = warp.sampling.radius() as f64 - 0.5;
    let [i, j, k] = warp.grid.map.map(|[_, along_j, ..]| ROWS_AHEAD * along_j + to_middle);
    [k, k + 1.0].map(|k| in_fixed_point([i, j, k], strides).0)
}

/// A cell and three fractions. A row may start far outside the frame, so cells wrap around; the sum
/// of two is right wherever it lies inside.
fn in_fixed_point(position: [f64; 3], strides: [u32; 3]) -> (u32, [u32; 3]) {
    let (mut cell, mut fractions) = (0u32, [0; 3]);
    for axis in 0..3 {
        let parts = (position[axis] * f64::from(ONE)) as i64;
        cell = cell.wrapping_add(((parts >> FRACTION_BITS) as u32).wrapping_mul(strides[axis]));
        fractions[axis] = parts as u32 % ONE;
    }
    (cell, fractions)
}
