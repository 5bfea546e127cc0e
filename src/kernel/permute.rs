//! Resizes the last axis by permuting: one load holds an input for each lane of a vector of outputs.
//!
//! The permute moves bytes, so it widens short integers as well. Such rows are read straight from
//! the input, and a load of them spans enough to shrink by up to 4 with every lane in use.
//! Where the weights allow it, two taps of u8 share a lane and one integer multiply.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::columns::VECTORS;
use super::lanes::{Real, Vector, permute, prefetch_line, recast};
use super::windows::{MOST_BYTES, windows};
use crate::error::Result;
use crate::memory::{Buffer, CACHE_LINE};
use crate::plan::Table;
use crate::sample::DType;

/// Rows that share each load of weights.
pub(super) const ROWS: usize = 4;
/// How far back to look for an equal pattern.
const RECENT_PATTERNS: usize = 12;

/// Weights scaled by this and rounded fit 16 bits, and leave f32 sums of u8 exact.
pub(super) const PAIRED_UNIT: f64 = 16384.0;

/// What a lane holds after the permute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Real,
    /// An 8- or 16-bit integer, for f32 sums.
    Integer(DType),
    /// The u8 samples of two neighbouring taps. Weights must be whole numbers.
    Pair,
}

impl Lane {
    /// How rows of this type can be permuted into vectors of `F`, if at all.
    pub(super) fn reading<F: Real>(from: DType) -> Option<Self> {
        match from.size() {
            _ if from == F::DTYPE => Some(Self::Real),
            1 | 2 if F::DTYPE == DType::F32 && !from.is_float() => Some(Self::Integer(from)),
            _ => None,
        }
    }

    /// The bytes of a sample, and the taps that a lane holds.
    pub(super) fn shape<F: Real>(self) -> (usize, usize) {
        match self {
            Self::Real => (size_of::<F>(), 1),
            Self::Integer(from) => (from.size(), 1),
            Self::Pair => (1, 2),
        }
    }
}

/// Only the widest vectors have a permute that picks from two of them in one step.
pub(super) const fn most_vectors(vector_bytes: usize) -> usize {
    if vector_bytes == MOST_BYTES { 2 } else { 1 }
}

struct Group {
    /// In bytes.
    from: u32,
    to: u32,
    steps: u32,
    pattern: u32,
}

pub(super) struct Permutes<F> {
    groups: Vec<Group>,
    /// Each pattern is a vector of permute bytes, then a vector of weights for each step.
    patterns: Buffer,
    real: PhantomData<F>,
    lane: Lane,
    step_bytes: usize,
    /// In each load.
    vectors: usize,
    /// Whether each load serves two steps.
    shares_loads: bool,
    /// The steps of every group, where they are so few that the loop over them would cost as much.
    fixed_steps: Option<usize>,
    /// For integers, a bit for each byte of a vector that is kept; the others are zeroed.
    kept_bytes: u64,
    bytes_read: usize,
    /// Whether the groups make whole columns. The last may step back over the one before it.
    pub in_columns: bool,
}

impl<F: Real> Permutes<F> {
    /// Rows will start at input pixel `inputs.start`. With `column_taps`, it lays out columns if it can.
    pub(super) fn new(
        table: &Table,
        inputs: Range<usize>,
        outputs: Range<usize>,
        channels: usize,
        lanes: usize,
        lane: Lane,
        column_taps: Option<usize>,
    ) -> Result<Self> {
        let first = |output: usize| table.first(output).clamp(inputs.start, inputs.end);
        let mut sources = Vec::with_capacity(outputs.len() * channels);
        for output in outputs.clone() {
            let start = ((first(output) - inputs.start) * channels) as u32;
            sources.extend(start..start + channels as u32);
        }
        let (size, taps_in_lane) = lane.shape::<F>();
        let (vector_bytes, pixel_bytes) = (lanes * size_of::<F>(), channels * size);
        // A signed sample goes to the top of its lane. The weights undo that power of two exactly.
        let shift = if matches!(lane, Lane::Integer(from) if from.bounds().0 < 0.0) { 4 - size } else { 0 };
        let gain = 1.0 / f64::from(1 << (8 * shift));
        let kept_in_lane = if lane == Lane::Pair { 0b0101 } else { ((1 << size) - 1) << shift & 0b1111 };

        let (mut groups, mut patterns, mut bytes_read) = (Vec::<Group>::new(), Vec::<F>::new(), 0);
        // The samples that a group may start at, if it loads so many vectors for so many steps.
        let loaded = |vectors: usize, steps: usize| {
            (vectors * vector_bytes / size).saturating_sub((steps.min(2) * taps_in_lane - 1) * channels)
        };
        let count = |sources: &[u32], loaded: usize| match loaded {
            0 => usize::MAX / 16,
            _ => windows(sources, size, size_of::<F>(), lanes, loaded).count(),
        };
        let most_vectors = most_vectors(vector_bytes);

        let (len, column) = (sources.len(), VECTORS * lanes);
        let [whole, last] = [len.saturating_sub(1) / column * column, len.saturating_sub(column)];
        let columns = column_taps.filter(|_| len >= column).and_then(|taps| {
            let (steps, sources) = (taps / taps_in_lane, [&sources[..whole], &sources[last..]].concat());
            let fills = |&vectors: &usize| count(&sources, loaded(vectors, steps)) == sources.len() / lanes;
            Some(((1..=most_vectors).find(fills)?, steps, sources))
        });
        let in_columns = columns.is_some();
        let (vectors, shares_loads, fixed_steps, [whole, last]) = match columns {
            Some((vectors, steps, stepped_back)) => {
                sources = stepped_back;
                (vectors, steps > 1, Some(steps), [whole, last])
            }
            None => {
                // Loads that straddle cache lines cost enough to be worth a few idle lanes.
                let cost = |&(vectors, steps): &(usize, usize)| {
                    count(&sources[..len.min(32 * lanes)], loaded(vectors, steps)) * (3 + 4 * vectors / steps)
                };
                let ways = [(1, 2), (1, 1), (most_vectors, 2)];
                let (vectors, shared) = ways.into_iter().min_by_key(cost).unwrap_or(ways[0]);
                let steps = table.span().div_ceil(taps_in_lane);
                (vectors, shared == 2, (1..=shared).contains(&steps).then_some(steps), [len; 2])
            }
        };
        let pixels_from = |sample: usize| {
            let rest = outputs.start + sample / channels..outputs.end;
            let pixels =
                rest.flat_map(|output| std::iter::repeat_n((first(output), table.row(output)), channels));
            pixels.skip(sample % channels)
        };
        let mut pixels = pixels_from(0).take(whole).chain(pixels_from(last));
        for mut window in
            windows(&sources, size, size_of::<F>(), lanes, loaded(vectors, 1 + usize::from(shares_loads)))
        {
            if lane == Lane::Pair {
                window.bytes.iter_mut().skip(2).step_by(4).for_each(|second| *second += pixel_bytes as u8);
            }
            let start = patterns.len();
            patterns.resize(start + (1 + fixed_steps.unwrap_or(0)) * lanes, F::default());
            bytemuck::cast_slice_mut(&mut patterns[start..start + lanes])
                .copy_from_slice(&window.bytes[..vector_bytes]);
            for (place, (first, taps)) in pixels.by_ref().take(window.outputs.len()).enumerate() {
                let vector =
                    |index: u32| start + (1 + ((index as usize - first) >> (taps_in_lane - 1))) * lanes;
                patterns.resize(
                    taps.last().map_or(0, |tap| vector(tap.index) + lanes).max(patterns.len()),
                    F::default(),
                );
                for tap in taps {
                    let at = vector(tap.index) + place;
                    if lane == Lane::Pair {
                        bytemuck::cast_slice_mut(&mut patterns)[2 * at + (tap.index as usize - first) % 2] =
                            tap.weight as i16;
                    } else {
                        patterns[at] = F::nearest(tap.weight * gain);
                    }
                }
            }
            // Simple ratios repeat a few patterns, which then stay in the first-level cache.
            let (old, new) = patterns.split_at(start);
            let steps = new.len() / lanes - 1;
            let bytes = bytemuck::cast_slice::<F, u8>;
            let same = |group: &&Group| {
                group.steps as usize == steps
                    && bytes(&old[group.pattern as usize..][..new.len()]) == bytes(new)
            };
            let repeated = groups.iter().rev().take(RECENT_PATTERNS).find(same).map(|group| group.pattern);
            if repeated.is_some() {
                patterns.truncate(start);
            }
            let at = window.base * size;
            bytes_read = bytes_read
                .max(at + steps.saturating_sub(1) * taps_in_lane * pixel_bytes + vectors * vector_bytes);
            groups.push(Group {
                from: at as u32,
                to: (window.outputs.start - if window.outputs.start < whole { 0 } else { whole - last })
                    as u32,
                steps: steps as u32,
                pattern: repeated.unwrap_or(start as u32),
            });
        }
        Ok(Self {
            groups,
            patterns: Buffer::copy_of(bytemuck::cast_slice(&patterns))?,
            real: PhantomData,
            lane,
            shares_loads,
            fixed_steps,
            step_bytes: taps_in_lane * pixel_bytes,
            kept_bytes: 0x1111_1111_1111_1111 * kept_in_lane,
            bytes_read,
            in_columns,
            vectors,
        })
    }

    /// How long each input row's slice must be. It is a little more than its samples.
    pub(super) fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    #[inline(always)]
    pub(super) fn loads_two<S: Simd>(&self, _: S) -> bool {
        most_vectors(S::u8s::LEN) == 2 && self.vectors == 2
    }

    pub(super) fn columns(&self) -> usize {
        self.groups.len() / VECTORS
    }

    #[inline(always)]
    pub(super) fn column<S: Simd, const TAPS: usize>(
        &self,
        simd: S,
        lane: Lane,
        two: bool,
        index: usize,
    ) -> Column<S, F, TAPS> {
        let (groups, lanes) = (&self.groups[index * VECTORS..][..VECTORS], Vector::<F, S>::LEN);
        let (patterns, steps) = (bytemuck::cast_slice::<_, F>(&self.patterns), TAPS / lane.shape::<F>().1);
        let mut column = Column {
            to: groups[0].to as usize,
            from: [0; VECTORS],
            bytes: [S::u8s::splat(simd, 0); VECTORS],
            weights: [[Vector::<F, S>::splat(simd, F::default()); TAPS]; VECTORS],
            kept: S::mask8s::from_bitmask(simd, self.kept_bytes),
            step_bytes: usize::from(self.step_bytes as u8),
            bytes_read: self.bytes_read,
        };
        for (nth, group) in groups.iter().enumerate() {
            let (bytes, weights) = patterns[group.pattern as usize..][..(1 + steps) * lanes].split_at(lanes);
            column.from[nth] = group.from as usize;
            column.bytes[nth] = recast(simd, Vector::<F, S>::from_slice(simd, bytes));
            for step in 0..steps {
                column.weights[nth][step] =
                    Vector::<F, S>::from_slice(simd, &weights[step * lanes..][..lanes]);
                // Checked here, the bounds need no check in each row.
                assert!(column.start(nth, step) + (1 + usize::from(two)) * S::u8s::LEN <= self.bytes_read);
            }
        }
        column
    }

    /// Each row of `to` has room for a vector past its samples. Unless `ahead` is 0, the input
    /// that many bytes on is asked for meanwhile.
    pub(super) fn run(&self, level: Level, from: &[&[u8]], ahead: usize, to: &mut [F], stride: usize) {
        // The lane is spelled out in each arm, so that the compiler makes a loop for each.
        match self.lane {
            Lane::Pair if size_of::<F>() == 4 => {
                dispatch!(level, simd => self.run_with(simd, Lane::Pair, from, ahead, to, stride))
            }
            Lane::Integer(of) if size_of::<F>() == 4 => {
                dispatch!(level, simd => self.run_with(simd, Lane::Integer(of), from, ahead, to, stride))
            }
            _ => dispatch!(level, simd => self.run_with(simd, Lane::Real, from, ahead, to, stride)),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd>(
        &self,
        simd: S,
        lane: Lane,
        from: &[&[u8]],
        ahead: usize,
        mut to: &mut [F],
        stride: usize,
    ) {
        let mut next = || to.split_off_mut(..stride).expect("a batch has room for its rows");
        let (fours, rest) = from.as_chunks::<ROWS>();
        for &from in fours {
            let to = [next(), next(), next(), next()];
            match (self.loads_two(simd), self.fixed_steps) {
                (true, _) => self.run_rows(simd, lane, true, None, from, ahead, to),
                (_, Some(1)) => self.run_rows(simd, lane, false, Some(1), from, ahead, to),
                (_, Some(_)) => self.run_rows(simd, lane, false, Some(2), from, ahead, to),
                (_, None) => self.run_rows(simd, lane, false, None, from, ahead, to),
            }
        }
        for from in rest {
            self.run_rows(simd, lane, self.loads_two(simd), None, [from], 0, [next()]);
        }
    }

    #[inline(always)]
    fn run_rows<S: Simd, const N: usize>(
        &self,
        simd: S,
        lane: Lane,
        two: bool,
        fixed_steps: Option<usize>,
        from: [&[u8]; N],
        ahead: usize,
        to: [&mut [F]; N],
    ) {
        let lanes = Vector::<F, S>::LEN;
        let zero = Vector::<F, S>::splat(simd, F::default());
        let kept = S::mask8s::from_bitmask(simd, self.kept_bytes);
        let (step_bytes, patterns) = (self.step_bytes, bytemuck::cast_slice::<_, F>(&self.patterns));
        let fewest_shared = if fixed_steps.is_some() || self.shares_loads { 2 * lanes } else { usize::MAX };
        // Equal lengths let one bounds check serve all rows.
        let (len, stride) = (self.bytes_read, to[0].len());
        let (from, mut to) = (from.map(|row| &row[..len]), to.map(|row| &mut row[..stride]));
        for group in &self.groups {
            if ahead != 0 {
                from.iter().for_each(|row| prefetch_line(row, ahead + group.from as usize));
            }
            let (start, steps, place) =
                (group.pattern as usize, fixed_steps.unwrap_or(group.steps as usize), group.to as usize);
            let pattern = &patterns[start..][..(steps + 1) * lanes];
            let bytes = recast::<S, _, S::u8s>(simd, Vector::<F, S>::from_slice(simd, &pattern[..lanes]));
            let mut sums = [zero; N];
            let (mut at, mut weights) = (group.from as usize, &pattern[lanes..]);

            while weights.len() >= fewest_shared.max(2 * lanes) {
                let (first, second) =
                    (F::load::<S, F>(simd, weights), F::load::<S, F>(simd, &weights[lanes..]));
                for (sum, row) in sums.iter_mut().zip(from) {
                    let window = load(simd, row, at, two);
                    *sum = step::<S, F>(simd, lane, window, bytes, kept, first, *sum);
                    *sum = step::<S, F>(simd, lane, window, bytes + step_bytes as u8, kept, second, *sum);
                }
                (at, weights) = (at + 2 * step_bytes, &weights[2 * lanes..]);
            }
            for weights in weights.chunks_exact(lanes) {
                for (sum, row) in sums.iter_mut().zip(from) {
                    let window = load(simd, row, at, two);
                    *sum =
                        step::<S, F>(simd, lane, window, bytes, kept, F::load::<S, F>(simd, weights), *sum);
                }
                at += step_bytes;
            }
            for (sum, row) in sums.into_iter().zip(&mut to) {
                total::<S, F>(simd, lane, sum).store_slice(&mut row[place..place + lanes]);
            }
        }
    }
}

/// The patterns of four neighbouring vectors, for as many rows as there are.
pub(super) struct Column<S: Simd, F: Real, const TAPS: usize> {
    /// Its first sample in an output row.
    pub to: usize,
    from: [usize; VECTORS],
    bytes: [S::u8s; VECTORS],
    weights: [[Vector<F, S>; TAPS]; VECTORS],
    kept: S::mask8s,
    step_bytes: usize,
    bytes_read: usize,
}

impl<S: Simd, F: Real, const TAPS: usize> Column<S, F, TAPS> {
    /// Each load serves two steps.
    #[inline(always)]
    fn start(&self, nth: usize, step: usize) -> usize {
        self.from[nth] + step / 2 * 2 * self.step_bytes
    }

    #[inline(always)]
    pub(super) fn across(&self, simd: S, lane: Lane, two: bool, row: &[u8]) -> [Vector<F, S>; VECTORS] {
        let (row, mut sums) = (&row[..self.bytes_read], [Vector::<F, S>::splat(simd, F::default()); VECTORS]);
        for (nth, sum) in sums.iter_mut().enumerate() {
            for index in 0..TAPS / lane.shape::<F>().1 {
                let window = load(simd, row, self.start(nth, index), two);
                let bytes = self.bytes[nth] + (index % 2 * self.step_bytes) as u8;
                *sum = step::<S, F>(simd, lane, window, bytes, self.kept, self.weights[nth][index], *sum);
            }
            *sum = total::<S, F>(simd, lane, *sum);
        }
        sums
    }

    /// Asks for as much of `row` as this column reads, `ahead` bytes on.
    #[inline(always)]
    pub(super) fn prefetch(&self, row: &[u8], ahead: usize) {
        let line = |from: &usize| prefetch_line(row, from + ahead);
        line(&self.from[0]);
        if self.from[VECTORS - 1] > self.from[0] + CACHE_LINE * 3 / 4 {
            self.from[1..].iter().for_each(line);
        }
    }
}

/// One vector, or two.
type Window<S> = (<S as Simd>::u8s, Option<<S as Simd>::u8s>);

#[inline(always)]
fn load<S: Simd>(simd: S, row: &[u8], at: usize, two: bool) -> Window<S> {
    let (first, second) = row[at..at + (1 + usize::from(two)) * S::u8s::LEN].split_at(S::u8s::LEN);
    (S::u8s::from_slice(simd, first), if two { Some(S::u8s::from_slice(simd, second)) } else { None })
}

/// What `step` has summed.
#[inline(always)]
fn total<S: Simd, F: Real>(simd: S, lane: Lane, sum: Vector<F, S>) -> Vector<F, S> {
    match lane {
        Lane::Pair => recast(simd, recast::<S, _, S::i32s>(simd, sum).to_float::<S::f32s>()),
        _ => sum,
    }
}

/// Adds one weighted permute of `window` to `sum`, whose lanes are i32 for `Lane::Pair`.
#[inline(always)]
fn step<S: Simd, F: Real>(
    simd: S,
    lane: Lane,
    window: Window<S>,
    bytes: S::u8s,
    kept: S::mask8s,
    weights: Vector<F, S>,
    sum: Vector<F, S>,
) -> Vector<F, S> {
    let moved = match window {
        (first, Some(second)) => first.concat_swizzle_dyn(second, bytes),
        (only, None) if lane == Lane::Real => {
            recast(simd, permute::<S, Vector<F, S>>(simd, recast(simd, only), recast(simd, bytes)))
        }
        (only, None) => only.swizzle_dyn(bytes),
    };
    let whole = kept.select(moved, S::u8s::splat(simd, 0));
    match lane {
        Lane::Pair => {
            let products =
                S::i16s::from_bytes(whole).pairwise_dot_product(recast::<S, _, S::i16s>(simd, weights));
            recast(simd, recast::<S, _, S::i32s>(simd, sum) + products)
        }
        Lane::Integer(_) => {
            recast::<S, _, Vector<F, S>>(simd, S::i32s::from_bytes(whole).to_float::<S::f32s>())
                .mul_add(weights, sum)
        }
        Lane::Real => {
            let samples: Vector<F, S> = recast(simd, moved);
            // A zero weight only pads the pattern, and must not spread a NaN.
            weights.simd_ne(F::default()).select(samples.mul_add(weights, sum), sum)
        }
    }
}
