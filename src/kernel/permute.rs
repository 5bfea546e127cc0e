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

/// Weights that are multiples of one over this fit 16 bits, and leave f32 sums of u8 exact.
pub(super) const PAIRED_UNIT: f64 = 16384.0;

/// What a lane holds after the permute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Real,
    /// An 8- or 16-bit integer, for f32 sums.
    Integer(DType),
    /// The u8 samples of two neighbouring taps. Weights must be multiples of 1/`PAIRED_UNIT`.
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
    /// For integers, a bit for each byte of a vector that is kept; the others are zeroed.
    kept_bytes: u64,
    bytes_read: usize,
}

impl<F: Real> Permutes<F> {
    /// Rows will start at input pixel `inputs.start`.
    pub(super) fn new(table: &Table, inputs: Range<usize>, outputs: Range<usize>, channels: usize, lanes: usize, lane: Lane) -> Self {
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
        let mut pixels = outputs.flat_map(|output| std::iter::repeat_n((first(output), table.row(output)), channels));
        for mut window in windows(&sources, size, size_of::<F>(), lanes, (taps_in_lane - 1) * channels) {
            if lane == Lane::Pair {
                window.bytes.iter_mut().skip(2).step_by(4).for_each(|second| *second += pixel_bytes as u8);
            }
            let start = patterns.len();
            patterns.resize(start + lanes, F::default());
            bytemuck::cast_slice_mut(&mut patterns[start..]).copy_from_slice(&window.bytes[..vector_bytes]);
            for (place, (first, taps)) in pixels.by_ref().take(window.outputs.len()).enumerate() {
                let vector = |index: u32| start + (1 + ((index as usize - first) >> (taps_in_lane - 1))) * lanes;
                patterns.resize(taps.last().map_or(0, |tap| vector(tap.index) + lanes).max(patterns.len()), F::default());
                for tap in taps {
                    let at = vector(tap.index) + place;
                    if lane == Lane::Pair {
                        bytemuck::cast_slice_mut(&mut patterns)[2 * at + (tap.index as usize - first) % 2] = (tap.weight * PAIRED_UNIT) as i16;
                    } else {
                        patterns[at] = F::nearest(tap.weight * gain);
                    }
                }
            }
            // Simple ratios repeat a few patterns, which then stay in the first-level cache.
            let (old, new) = patterns.split_at(start);
            let steps = new.len() / lanes - 1;
            let bytes = bytemuck::cast_slice::<F, u8>;
            let same = |group: &&Group| group.steps as usize == steps && bytes(&old[group.pattern as usize..][..new.len()]) == bytes(new);
            let repeated = groups.iter().rev().take(RECENT_PATTERNS).find(same).map(|group| group.pattern);
            if repeated.is_some() {
                patterns.truncate(start);
            }
            let at = window.base * size;
            bytes_read = bytes_read.max(at + steps.saturating_sub(1) * taps_in_lane * pixel_bytes + vector_bytes);
            groups.push(Group { from: at as u32, to: window.outputs.start as u32, steps: steps as u32, pattern: repeated.unwrap_or(start as u32) });
        }
        Self { groups, patterns, lane, step_bytes: taps_in_lane * pixel_bytes, kept_bytes: 0x1111_1111_1111_1111 * kept_in_lane, bytes_read }
    }

    /// How long each input row's slice must be. It is a little more than its samples.
    pub(super) fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    /// Resizes at most `ROWS` rows. Each row of `to` has room for a vector past its samples. The
    /// rows that come next lie `ahead` bytes on.
    pub(super) fn run(&self, level: Level, from: &[&[u8]], ahead: usize, to: &mut [F], stride: usize) {
        // The lane is spelled out in each arm, so that the compiler makes a loop for each.
        match self.lane {
            Lane::Pair if size_of::<F>() == 4 => dispatch!(level, simd => self.run_with(simd, Lane::Pair, from, ahead, to, stride)),
            Lane::Integer(of) if size_of::<F>() == 4 => dispatch!(level, simd => self.run_with(simd, Lane::Integer(of), from, ahead, to, stride)),
            _ => dispatch!(level, simd => self.run_with(simd, Lane::Real, from, ahead, to, stride)),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd>(&self, simd: S, lane: Lane, from: &[&[u8]], ahead: usize, to: &mut [F], stride: usize) {
        let mut to = to.chunks_exact_mut(stride);
        let mut next = || to.next().expect("a batch has room for its rows");
        if let Ok(from) = <[_; ROWS]>::try_from(from) {
            self.run_rows(simd, lane, from, ahead, [next(), next(), next(), next()]);
        } else {
            for from in from {
                self.run_rows(simd, lane, [from], ahead, [next()]);
            }
        }
    }

    #[inline(always)]
    fn run_rows<S: Simd, const N: usize>(&self, simd: S, lane: Lane, from: [&[u8]; N], ahead: usize, mut to: [&mut [F]; N]) {
        let (lanes, width) = (Vector::<F, S>::LEN, S::u8s::LEN);
        let zero = Vector::<F, S>::splat(simd, F::default());
        let kept = S::mask8s::from_bitmask(simd, self.kept_bytes);
        let (step_bytes, patterns) = (self.step_bytes, &self.patterns[..]);
        // Equal lengths let one bounds check serve all rows.
        let (len, stride) = (self.bytes_read, to[0].len());
        let from = from.map(|row| &row[..len]);
        for group in &self.groups {
            let (start, steps, place) = (group.pattern as usize, group.steps as usize, group.to as usize);
            let pattern = &patterns[start..start + (steps + 1) * lanes];
            let bytes = recast::<S, _, S::u8s>(simd, Vector::<F, S>::from_slice(simd, &pattern[..lanes]));
            let (mut sums, mut whole_sums) = ([zero; N], [S::i32s::splat(simd, 0); N]);
            let mut at = group.from;
            from.iter().for_each(|row| prefetch(row, at as usize + ahead));
            for weights in pattern[lanes..].chunks_exact(lanes) {
                let weights = Vector::<F, S>::from_slice(simd, weights);
                // A zero weight only pads the pattern, and must not spread a NaN.
                let used = weights.simd_ne(zero);
                for row in 0..N {
                    let window = S::u8s::from_slice(simd, &from[row][at as usize..at as usize + width]);
                    let whole = kept.select(window.swizzle_dyn(bytes), S::u8s::splat(simd, 0));
                    match lane {
                        Lane::Pair => whole_sums[row] += S::i16s::from_bytes(whole).pairwise_dot_product(recast::<S, _, S::i16s>(simd, weights)),
                        Lane::Integer(_) => {
                            let samples: Vector<F, S> = recast(simd, S::i32s::from_bytes(whole).to_float::<S::f32s>());
                            sums[row] = samples.mul_add(weights, sums[row]);
                        }
                        Lane::Real => {
                            let samples: Vector<F, S> = permute(simd, recast(simd, window), recast(simd, bytes));
                            sums[row] = used.select(samples.mul_add(weights, sums[row]), sums[row]);
                        }
                    }
                }
                at += step_bytes as u32;
            }
            for row in 0..N {
                if lane == Lane::Pair {
                    sums[row] = recast(simd, whole_sums[row].to_float::<S::f32s>() * (1.0 / PAIRED_UNIT) as f32);
                }
                sums[row].store_slice(&mut to[row][..stride][place..place + lanes]);
            }
        }
    }
}
