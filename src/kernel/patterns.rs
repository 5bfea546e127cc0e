//! A table laid out for `permute`: groups of outputs, each with a load and a pattern of bytes and weights.

use std::ops::Range;

use super::columns::VECTORS;
use super::lanes::Real;
use super::windows::{MOST_BYTES, Window, windows};
use crate::error::Result;
use crate::memory::Buffer;
use crate::plan::Table;
use crate::sample::DType;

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

/// What a group permutes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Load {
    One,
    /// Two vectors in a row, which reach twice as far.
    Two,
    /// Half a vector for each half of the outputs.
    Halves,
}

impl Load {
    /// What there is besides `One`, if anything. AVX-512 picks from two vectors in one step. AVX2 moves
    /// whole lanes anywhere in one step, but bytes only within its halves.
    #[inline(always)]
    pub(super) fn special(vector_bytes: usize, lane: Lane) -> Self {
        match (vector_bytes, lane) {
            (MOST_BYTES, _) => Self::Two,
            (32, Lane::Integer(_) | Lane::Pair) => Self::Halves,
            _ => Self::One,
        }
    }

    /// The bytes from each start, and the number of starts.
    #[inline(always)]
    pub(super) const fn shape(self, vector_bytes: usize) -> (usize, usize) {
        match self {
            Self::One => (vector_bytes, 1),
            Self::Two => (2 * vector_bytes, 1),
            Self::Halves => (vector_bytes / 2, 2),
        }
    }
}

pub(super) struct Group {
    /// In bytes. The second is for `Load::Halves`.
    pub from: [u32; 2],
    pub to: u32,
    pub steps: u32,
    pub pattern: u32,
}

pub(super) struct Patterns {
    pub groups: Vec<Group>,
    /// Each pattern is a vector of permute bytes, then a vector of weights for each step.
    pub patterns: Buffer,
    pub lane: Lane,
    pub load: Load,
    pub step_bytes: usize,
    /// Whether each load serves two steps.
    pub shares_loads: bool,
    /// The steps of every group, where they are so few that the loop over them would cost as much.
    pub fixed_steps: Option<usize>,
    /// For integers, a bit for each byte of a vector that is kept; the others are zeroed.
    pub kept_bytes: u64,
    /// How long each input row's slice must be. It is a little more than its samples.
    pub bytes_read: usize,
    /// Whether the groups make whole columns. The last may step back over the one before it.
    pub in_columns: bool,
}

/// One way to cut a row into groups.
#[derive(Clone, Copy)]
struct Cut {
    load: Load,
    /// The steps that each load serves.
    steps: usize,
    /// The samples that its outputs may start at.
    loaded: usize,
    /// Roughly the instructions for two steps.
    cost: usize,
    size: usize,
    lane_size: usize,
    lanes: usize,
}

impl Cut {
    /// The cheapest for each group comes first.
    fn all<F: Real>(lane: Lane, channels: usize, lanes: usize) -> Vec<Self> {
        let ((size, taps_in_lane), bytes) = (lane.shape::<F>(), lanes * size_of::<F>());
        let special = Load::special(bytes, lane);
        let cut = |(load, steps): (Load, usize)| {
            let loaded = (load.shape(bytes).0 / size).saturating_sub((steps * taps_in_lane - 1) * channels);
            let crosses_halves = load == Load::One && special == Load::Halves;
            let cost = 3 + if load == Load::One { 4 } else { 8 } / steps + 5 * usize::from(crosses_halves);
            Self { load, steps, loaded, cost, size, lane_size: size_of::<F>(), lanes }
        };
        let ways = [Load::One, special].into_iter().flat_map(|load| [(load, 2), (load, 1)]);
        let mut cuts: Vec<_> = ways.map(cut).filter(|cut| cut.loaded > 0).collect();
        cuts.sort_by_key(|cut| cut.cost);
        cuts
    }

    /// Each group, and where its second half starts.
    fn groups(self, sources: &[u32]) -> impl Iterator<Item = (Window, usize)> {
        let lanes = if self.load == Load::Halves { self.lanes / 2 } else { self.lanes };
        let mut parts = windows(sources, self.size, self.lane_size, lanes, self.loaded);
        std::iter::from_fn(move || {
            let mut window = parts.next()?;
            let mut second = window.base;
            if lanes < self.lanes
                && window.outputs.len() == lanes
                && let Some(half) = parts.next()
            {
                let len = lanes * self.lane_size;
                window.bytes[len..2 * len].copy_from_slice(&half.bytes[..len]);
                (window.outputs.end, second) = (half.outputs.end, half.base);
            }
            Some((window, second))
        })
    }
}

impl Patterns {
    /// Rows will start at input pixel `inputs.start`. With `column_taps`, it lays out columns if it can.
    pub(super) fn new<F: Real>(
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

        let (cuts, len, column) = (Cut::all::<F>(lane, channels, lanes), sources.len(), VECTORS * lanes);
        let [whole, last] = [len.saturating_sub(1) / column * column, len.saturating_sub(column)];
        let columns = column_taps.filter(|_| len >= column).and_then(|taps| {
            let (steps, sources) = (taps / taps_in_lane, [&sources[..whole], &sources[last..]].concat());
            let fills = |cut: &&Cut| {
                cut.steps == steps.min(2)
                    && cut.groups(&sources).all(|(window, _)| window.outputs.len() == lanes)
            };
            Some((*cuts.iter().find(fills)?, Some(steps), sources, [whole, last]))
        });
        let in_columns = columns.is_some();
        let (cut, fixed_steps, sources, [whole, last]) = columns.unwrap_or_else(|| {
            let cost = |cut: &Cut| cut.groups(&sources[..len.min(32 * lanes)]).count() * cut.cost;
            let cut = cuts.into_iter().min_by_key(cost).expect("a vector holds a pixel");
            let steps = table.span().div_ceil(taps_in_lane);
            (cut, (1..=cut.steps).contains(&steps).then_some(steps), sources, [len; 2])
        });

        let pixels_from = |sample: usize| {
            let rest = outputs.start + sample / channels..outputs.end;
            let pixels =
                rest.flat_map(|output| std::iter::repeat_n((first(output), table.row(output)), channels));
            pixels.skip(sample % channels)
        };
        let mut pixels = pixels_from(0).take(whole).chain(pixels_from(last));
        let (mut groups, mut patterns, mut bytes_read) = (Vec::<Group>::new(), Vec::<F>::new(), 0);
        for (mut window, second) in cut.groups(&sources) {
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
            let from = [window.base * size, second * size];
            let last_step = from[0].max(from[1]) + steps.saturating_sub(1) * taps_in_lane * pixel_bytes;
            bytes_read = bytes_read.max(last_step + cut.load.shape(vector_bytes).0);
            let back = if window.outputs.start < whole { 0 } else { whole - last };
            groups.push(Group {
                from: from.map(|from| from as u32),
                to: (window.outputs.start - back) as u32,
                steps: steps as u32,
                pattern: repeated.unwrap_or(start as u32),
            });
        }
        Ok(Self {
            groups,
            patterns: Buffer::copy_of(bytemuck::cast_slice(&patterns))?,
            lane,
            load: cut.load,
            shares_loads: cut.steps == 2,
            fixed_steps,
            step_bytes: taps_in_lane * pixel_bytes,
            kept_bytes: 0x1111_1111_1111_1111 * kept_in_lane,
            bytes_read,
            in_columns,
        })
    }
}
