//! Resizes the last axis by permuting: one load holds an input for each lane of a vector of outputs.
//!
//! The permute moves bytes, so it widens short integers as well. Such rows are read straight from
//! the input, and a load of them spans enough to shrink by up to 4 with every lane in use.
//! Where the weights allow it, two taps of u8 share a lane and one integer multiply.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::lanes::{Real, Vector, permute, prefetch, recast};
use super::windows::windows;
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
    patterns: Vec<F>,
    lane: Lane,
    step_bytes: usize,
    /// Whether each load serves two steps.
    shares_loads: bool,
    /// The steps of every group, where they are so few that the loop over them would cost as much.
    fixed_steps: Option<usize>,
    /// For integers, a bit for each byte of a vector that is kept; the others are zeroed.
    kept_bytes: u64,
    bytes_read: usize,
}

impl<F: Real> Permutes<F> {
    /// Rows will start at input pixel `inputs.start`.
    pub(super) fn new(
        table: &Table,
        inputs: Range<usize>,
        outputs: Range<usize>,
        channels: usize,
        lanes: usize,
        lane: Lane,
    ) -> Self {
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
        let mut pixels =
            outputs.flat_map(|output| std::iter::repeat_n((first(output), table.row(output)), channels));
        let spare = |steps: usize| (steps * taps_in_lane - 1) * channels;
        let count = |steps: usize| {
            windows(&sources[..sources.len().min(32 * lanes)], size, size_of::<F>(), lanes, spare(steps))
                .count()
        };
        // Loads that straddle cache lines cost enough to be worth a few idle lanes.
        let shares_loads = spare(2) < vector_bytes / size && 5 * count(2) <= 7 * count(1);
        let steps = table.span().div_ceil(taps_in_lane);
        let fixed_steps = (steps == 1 || steps == 2 && shares_loads).then_some(steps);
        for mut window in windows(&sources, size, size_of::<F>(), lanes, spare(1 + usize::from(shares_loads)))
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
            bytes_read =
                bytes_read.max(at + steps.saturating_sub(1) * taps_in_lane * pixel_bytes + vector_bytes);
            groups.push(Group {
                from: at as u32,
                to: window.outputs.start as u32,
                steps: steps as u32,
                pattern: repeated.unwrap_or(start as u32),
            });
        }
        Self {
            groups,
            patterns,
            lane,
            shares_loads,
            fixed_steps,
            step_bytes: taps_in_lane * pixel_bytes,
            kept_bytes: 0x1111_1111_1111_1111 * kept_in_lane,
            bytes_read,
        }
    }

    /// How long each input row's slice must be. It is a little more than its samples.
    pub(super) fn bytes_read(&self) -> usize {
        self.bytes_read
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
            match self.fixed_steps {
                Some(1) => self.run_rows(simd, lane, Some(1), from, ahead, to),
                Some(_) => self.run_rows(simd, lane, Some(2), from, ahead, to),
                None => self.run_rows(simd, lane, None, from, ahead, to),
            }
        }
        for from in rest {
            self.run_rows(simd, lane, None, [from], 0, [next()]);
        }
    }

    #[inline(always)]
    fn run_rows<S: Simd, const N: usize>(
        &self,
        simd: S,
        lane: Lane,
        fixed_steps: Option<usize>,
        from: [&[u8]; N],
        ahead: usize,
        to: [&mut [F]; N],
    ) {
        let (lanes, width) = (Vector::<F, S>::LEN, S::u8s::LEN);
        let zero = Vector::<F, S>::splat(simd, F::default());
        let kept = S::mask8s::from_bitmask(simd, self.kept_bytes);
        let (step_bytes, patterns) = (self.step_bytes, &self.patterns[..]);
        let fewest_shared = if fixed_steps.is_some() || self.shares_loads { 2 * lanes } else { usize::MAX };
        // Equal lengths let one bounds check serve all rows.
        let (len, stride) = (self.bytes_read, to[0].len());
        let (from, mut to) = (from.map(|row| &row[..len]), to.map(|row| &mut row[..stride]));
        for group in &self.groups {
            if ahead != 0 {
                from.iter().for_each(|row| prefetch(&row[..1], ahead + group.from as usize));
            }
            let (start, steps, place) =
                (group.pattern as usize, fixed_steps.unwrap_or(group.steps as usize), group.to as usize);
            let pattern = &patterns[start..][..(steps + 1) * lanes];
            let bytes = recast::<S, _, S::u8s>(simd, Vector::<F, S>::from_slice(simd, &pattern[..lanes]));
            let mut sums = [zero; N];
            let (mut at, mut weights) = (group.from as usize, &pattern[lanes..]);

            while weights.len() >= fewest_shared.max(2 * lanes) {
                for (sum, row) in sums.iter_mut().zip(from) {
                    let window = S::u8s::from_slice(simd, &row[at..at + width]);
                    *sum = step::<S, F>(simd, lane, window, bytes, kept, &weights[..lanes], *sum);
                    *sum = step::<S, F>(
                        simd,
                        lane,
                        window,
                        bytes + step_bytes as u8,
                        kept,
                        &weights[lanes..2 * lanes],
                        *sum,
                    );
                }
                (at, weights) = (at + 2 * step_bytes, &weights[2 * lanes..]);
            }
            for weights in weights.chunks_exact(lanes) {
                for (sum, row) in sums.iter_mut().zip(from) {
                    *sum = step::<S, F>(
                        simd,
                        lane,
                        S::u8s::from_slice(simd, &row[at..at + width]),
                        bytes,
                        kept,
                        weights,
                        *sum,
                    );
                }
                at += step_bytes;
            }
            for (mut sum, row) in sums.into_iter().zip(&mut to) {
                if lane == Lane::Pair {
                    sum = recast(simd, recast::<S, _, S::i32s>(simd, sum).to_float::<S::f32s>());
                }
                sum.store_slice(&mut row[place..place + lanes]);
            }
        }
    }
}

/// Adds one weighted permute of `window` to `sum`, whose lanes are i32 for `Lane::Pair`.
#[inline(always)]
fn step<S: Simd, F: Real>(
    simd: S,
    lane: Lane,
    window: S::u8s,
    bytes: S::u8s,
    kept: S::mask8s,
    weights: &[F],
    sum: Vector<F, S>,
) -> Vector<F, S> {
    let weights = Vector::<F, S>::from_slice(simd, weights);
    let whole = kept.select(window.swizzle_dyn(bytes), S::u8s::splat(simd, 0));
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
            let samples: Vector<F, S> = permute(simd, recast(simd, window), recast(simd, bytes));
            // A zero weight only pads the pattern, and must not spread a NaN.
            weights.simd_ne(F::default()).select(samples.mul_add(weights, sum), sum)
        }
    }
}
