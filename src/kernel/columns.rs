//! Resizes width and height in one pass, where both filters are short.
//!
//! Four vectors' worth of columns go down a tile of rows. The last few input rows stay in registers
//! once their width is resized, so no row is stored between the axes. The terms and their order
//! are those of `permute` followed by `sum`.

use arrayvec::ArrayVec;
use fearless_simd::{Level, dispatch, prelude::*};

use super::gathers::MOST_BYTES;
use super::interface::Samples;
use super::lanes::{Lanes, Real, Vector, prefetch, prefetch_line, recast, vector_bytes};
use super::patterns::{Group, Lane, Load, Patterns, VECTORS};
use super::permute::Stepper;
use super::rows::{Destination, Rows};
use crate::error::Result;
use crate::memory::{self, CACHE_LINE};
use crate::plan::Table;
use crate::sample::DType;

/// More rows of a column than this would not fit the registers.
const MOST_TAPS: usize = 4;
/// The output rows of a tile. The inputs above its first are resized twice, so more would save
/// work, but each row is a stream that the cache has to hold.
const TILE_ROWS: usize = 32;
/// Bytes this far apart compete for a place in the first-level cache.
const CACHE_WAY: usize = 4096;
/// How far ahead each row is asked for. The hardware cannot follow so many.
const PREFETCH_BYTES: usize = 512;

/// An output row.
struct Output<F> {
    first: u32,
    end: u32,
    /// For the `taps` input rows before `end`.
    weights: [F; MOST_TAPS],
}

#[derive(Default)]
struct Tile<'a, F> {
    inputs: ArrayVec<&'a [u8], { TILE_ROWS + MOST_TAPS }>,
    /// How many more inputs each output needs, and its weights.
    outputs: ArrayVec<(usize, &'a [F; MOST_TAPS]), TILE_ROWS>,
}

type RunTile<F> = fn(Level, &Patterns, &Tile<F>, Destination);

pub(super) struct Columns<F> {
    /// 2 or 4, on both axes.
    pub taps: usize,
    inputs: usize,
    outputs: Vec<Output<F>>,
    run_tile: RunTile<F>,
}

impl<F: Real> Columns<F> {
    /// None where a filter is too long, or the type is a rarer one. `gain` multiplies every weight.
    pub(super) fn new(
        level: Level,
        [height, width]: [&Table; 2],
        lane: Lane,
        samples: Samples,
        gain: f64,
    ) -> Result<Option<Self>> {
        let taps = height.span().max(width.span()).next_multiple_of(2).max(2);
        let run_tile = match (lane, samples.to) {
            _ if taps > MOST_TAPS || samples.from != samples.to => return Ok(None),
            (Lane::Real, _) => tile_runner::<F, F>(taps),
            _ if const { size_of::<F>() != 4 } => return Ok(None),
            (Lane::Pair, _) => tile_runner::<F, u8>(taps),
            // Narrower vectors come with too few registers to widen four taps one by one.
            _ if taps > 2 && vector_bytes(level) < MOST_BYTES => return Ok(None),
            (_, DType::U16) => tile_runner::<F, u16>(taps),
            (_, DType::I16) => tile_runner::<F, i16>(taps),
            _ => return Ok(None),
        };
        let mut outputs = memory::with_capacity(height.outputs())?;
        outputs.extend((0..height.outputs()).map(|output| {
            let (reach, mut weights) = (height.reach(output..output + 1), [F::default(); MOST_TAPS]);
            for tap in height.row(output) {
                weights[tap.index as usize + taps - reach.end] = F::nearest(tap.weight * gain);
            }
            Output { first: reach.start as u32, end: reach.end as u32, weights }
        }));
        Ok(Some(Self { taps, inputs: height.inputs(), outputs, run_tile }))
    }

    /// `spare` has room for `taps` or more of the rows that `patterns` reads.
    pub(super) fn run(
        &self,
        level: Level,
        patterns: &Patterns,
        input: &Rows,
        mut to: Destination,
        spare: &mut [u8],
    ) {
        let (mut rows, len) = (to.rows.clone(), patterns.bytes_read);
        let (mut output, mut base) =
            (rows.start % self.outputs.len(), rows.start / self.outputs.len() * self.inputs);
        // Rows that are a whole or half a way apart, to within a line, evict each other.
        let is_crowded = (2 * to.stride + CACHE_LINE) % CACHE_WAY <= 2 * CACHE_LINE;
        let most = if is_crowded { TILE_ROWS / 2 } else { TILE_ROWS };
        while !rows.is_empty() {
            let (mut tile, mut loaded) = (Tile::default(), 0);
            let mut copies = spare.chunks_exact_mut(len);
            while tile.outputs.len() < rows.len().min(most) {
                let Output { first, end, weights } = &self.outputs[output];
                let fresh = loaded.max(base + *first as usize)..base + *end as usize;
                if fresh.len() > tile.inputs.remaining_capacity().min(copies.len()) {
                    break;
                }
                tile.inputs.extend(fresh.clone().map(|row| input.row_of_at_least(row, len, &mut copies)));
                tile.outputs.push((fresh.len(), weights));
                (loaded, output) = (fresh.end, output + 1);
                if output == self.outputs.len() {
                    (output, base) = (0, base + self.inputs);
                }
            }
            let done = rows.start..rows.start + tile.outputs.len();
            rows.start = done.end;
            (self.run_tile)(level, patterns, &tile, to.part(done));
        }
    }
}

fn tile_runner<F: Real, T: Lanes>(taps: usize) -> RunTile<F> {
    if taps == 2 { run_tile::<F, T, 2> } else { run_tile::<F, T, MOST_TAPS> }
}

fn run_tile<F: Real, T: Lanes, const TAPS: usize>(
    level: Level,
    patterns: &Patterns,
    tile: &Tile<F>,
    to: Destination,
) {
    let lane = || match T::DTYPE {
        DType::U8 => Lane::Pair,
        DType::U16 | DType::I16 => Lane::Integer(T::DTYPE),
        _ => Lane::Real,
    };
    dispatch!(level, simd => match patterns.is_special(simd, lane()) {
        true => run_tile_with::<_, F, T, TAPS>(Stepper::new(simd, lane(), true, patterns), patterns, tile, to),
        false => run_tile_with::<_, F, T, TAPS>(Stepper::new(simd, lane(), false, patterns), patterns, tile, to),
    });
}

#[inline(always)]
fn run_tile_with<S: Simd, F: Real, T: Lanes, const TAPS: usize>(
    stepper: Stepper<S>,
    patterns: &Patterns,
    tile: &Tile<F>,
    to: Destination,
) {
    let (samples, stride): (&mut [T], _) = (bytemuck::cast_slice_mut(to.bytes), to.stride / size_of::<T>());
    let zeros = [Vector::<F, S>::splat(stepper.simd, F::default()); VECTORS];
    // This aligns the stack, without which vectors that spill would straddle cache lines.
    std::hint::black_box(&S::u8s::splat(stepper.simd, 0));
    for groups in patterns.groups.as_chunks().0 {
        let column = Column::<S, F, TAPS>::new(stepper, patterns, groups);
        let (mut recent, mut inputs, mut at) = ([zeros; TAPS], tile.inputs.iter(), groups[0].to as usize);
        for &(fresh, weights) in &tile.outputs {
            for row in inputs.by_ref().take(fresh) {
                for tap in 1..TAPS {
                    recent[tap - 1] = recent[tap];
                }
                recent[TAPS - 1] = column.across(stepper, row);
            }
            let mut sums = zeros;
            for (vectors, &weight) in recent.iter().zip(weights) {
                // A row without a weight may hold a NaN.
                if stepper.lane != Lane::Real || weight != F::default() {
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = vector.mul_add(weight, *sum);
                    }
                }
            }
            let row = &mut samples[at..at + VECTORS * Vector::<F, S>::LEN];
            prefetch(row, PREFETCH_BYTES);
            T::store_four::<S, F>(stepper.simd, sums, row);
            at += stride;
        }
    }
}

/// The patterns of a column, in registers as far as they fit.
struct Column<S: Simd, F: Real, const TAPS: usize> {
    from: [[usize; 2]; VECTORS],
    bytes: [S::u8s; VECTORS],
    weights: [[Vector<F, S>; TAPS]; VECTORS],
    step_bytes: usize,
    bytes_read: usize,
}

impl<S: Simd, F: Real, const TAPS: usize> Column<S, F, TAPS> {
    #[inline(always)]
    fn new(
        Stepper { simd, lane, load, .. }: Stepper<S>,
        patterns: &Patterns,
        groups: &[Group; VECTORS],
    ) -> Self {
        let (lanes, steps) = (Vector::<F, S>::LEN, TAPS / lane.shape::<F>().1);
        let mut column = Self {
            from: [[0; 2]; VECTORS],
            bytes: [S::u8s::splat(simd, 0); VECTORS],
            weights: [[Vector::<F, S>::splat(simd, F::default()); TAPS]; VECTORS],
            step_bytes: usize::from(patterns.step_bytes as u8),
            bytes_read: patterns.bytes_read,
        };
        for (nth, group) in groups.iter().enumerate() {
            let pattern: &[F] = &bytemuck::cast_slice(&patterns.patterns)[group.pattern as usize..];
            let (bytes, weights) = pattern[..(1 + steps) * lanes].split_at(lanes);
            column.from[nth] = [group.from[0] as usize, group.from[1] as usize];
            column.bytes[nth] = recast(simd, Vector::<F, S>::from_slice(simd, bytes));
            for step in 0..steps {
                column.weights[nth][step] =
                    Vector::<F, S>::from_slice(simd, &weights[step * lanes..][..lanes]);
                // Checked here, the bounds need no check in each row.
                let (len, starts) = load.shape(S::u8s::LEN);
                for start in &column.starts(nth, step)[..starts] {
                    assert!(start + len <= column.bytes_read);
                }
            }
        }
        column
    }

    /// Each load serves two steps.
    #[inline(always)]
    fn starts(&self, nth: usize, step: usize) -> [usize; 2] {
        let on = step / 2 * 2 * self.step_bytes;
        [self.from[nth][0] + on, self.from[nth][1] + on]
    }

    #[inline(always)]
    fn across(&self, stepper: Stepper<S>, row: &[u8]) -> [Vector<F, S>; VECTORS] {
        let row = &row[..self.bytes_read];
        let mut sums = [Vector::<F, S>::splat(stepper.simd, F::default()); VECTORS];
        for (nth, sum) in sums.iter_mut().enumerate() {
            for step in 0..TAPS / stepper.lane.shape::<F>().1 {
                let (window, bytes) = (stepper.load(row, self.starts(nth, step)), self.bytes[nth]);
                let bytes = bytes + (step % 2 * self.step_bytes) as u8;
                *sum = stepper.add::<F>(window, bytes, self.weights[nth][step], *sum);
            }
            *sum = stepper.total::<F>(*sum);
        }
        let ask = |from: &[usize; 2]| prefetch_line(row, from[0] + PREFETCH_BYTES);
        ask(&self.from[0]);
        if self.from[VECTORS - 1][0] > self.from[0][0] + CACHE_LINE * 3 / 4 {
            self.from[1..].iter().for_each(ask);
        }
        if stepper.load == Load::Two {
            self.from.iter().for_each(|from| prefetch_line(row, from[0] + CACHE_LINE + PREFETCH_BYTES));
        }
        sums
    }
}
