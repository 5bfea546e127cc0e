//! A table laid out for `permute`: groups of outputs, each with a load and a pattern of bytes and weights.

use std::ops::Range;

use super::gathers::{Gather, MOST_BYTES, PatternStore, gathers};
use super::lanes::Real;
use crate::error::Result;
use crate::memory::{self, Buffer};
use crate::plan::{Table, Tap};
use crate::sample::DType;

/// The groups that make a column for `columns`: as many vectors as one store can pack.
pub(super) const VECTORS: usize = 4;
/// Cuts are compared on this many vectors at the start of a row. The rest of it is much the same.
const VECTORS_TRIED: usize = 32;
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

    /// How many bytes up its lane a sample sits. A signed one goes to the top, which keeps its sign;
    /// the weights undo that power of two exactly.
    fn shift(self) -> usize {
        match self {
            Self::Integer(from) if from.bounds().0 < 0.0 => size_of::<i32>() - from.size(),
            _ => 0,
        }
    }

    /// A bit for each byte of a vector that holds part of an integer sample.
    fn kept_bytes(self) -> u64 {
        /// The first byte of each 32-bit lane.
        const EACH_LANE: u64 = 0x1111_1111_1111_1111;
        EACH_LANE
            * match self {
                Self::Real => 0b1111,
                Self::Integer(from) => ((1 << from.size()) - 1) << self.shift(),
                Self::Pair => 0b0101,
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
            let cost = Self::cost(load, steps, load == Load::One && special == Load::Halves);
            Self { load, steps, loaded, cost, size, lane_size: size_of::<F>(), lanes }
        };
        let ways = [Load::One, special].into_iter().flat_map(|load| [(load, 2), (load, 1)]);
        let mut cuts: Vec<_> = ways.map(cut).filter(|cut| cut.loaded > 0).collect();
        cuts.sort_by_key(|cut| cut.cost);
        cuts
    }

    /// Only the order of these estimates matters, and no result depends on them.
    fn cost(load: Load, steps: usize, bytes_cross_halves: bool) -> usize {
        /// The permutes and multiplications, which every cut has.
        const ARITHMETIC: usize = 3;
        /// A load and its bounds check, for each of two steps.
        const LOADS: usize = 2 * 2;
        /// AVX2 has no one instruction for that: it swaps the halves, shuffles both and blends them.
        const CROSSING: usize = 5;
        let loads = if load == Load::One { LOADS } else { 2 * LOADS };
        ARITHMETIC + loads / steps + if bytes_cross_halves { CROSSING } else { 0 }
    }

    /// Each group, and where its second half starts.
    fn groups(self, sources: &[u32]) -> impl Iterator<Item = (Gather, usize)> {
        let lanes = if self.load == Load::Halves { self.lanes / 2 } else { self.lanes };
        let mut parts = gathers(sources, self.size, self.lane_size, lanes, self.loaded);
        std::iter::from_fn(move || {
            let mut gather = parts.next()?;
            let mut second = gather.base;
            if lanes < self.lanes
                && gather.outputs.len() == lanes
                && let Some(half) = parts.next()
            {
                let len = lanes * self.lane_size;
                gather.bytes[len..2 * len].copy_from_slice(&half.bytes[..len]);
                (gather.outputs.end, second) = (half.outputs.end, half.base);
            }
            Some((gather, second))
        })
    }
}

/// The part of a table that one strip of a row uses.
pub(super) struct Stretch<'a> {
    pub table: &'a Table,
    /// Rows start at the first of these pixels.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    pub channels: usize,
}

impl Stretch<'_> {
    #[inline(always)]
    fn first_input(&self, output: usize) -> usize {
        self.table.first(output).clamp(self.inputs.start, self.inputs.end)
    }

    /// The first input sample of each output sample.
    fn sources(&self) -> Result<Vec<u32>> {
        let mut sources = memory::with_capacity(self.outputs.len() * self.channels)?;
        for output in self.outputs.clone() {
            let start = ((self.first_input(output) - self.inputs.start) * self.channels) as u32;
            sources.extend(start..start + self.channels as u32);
        }
        Ok(sources)
    }

    /// The first input pixel and the taps of an output sample.
    #[inline(always)]
    fn taps(&self, sample: u32) -> (usize, &[Tap]) {
        let output = self.outputs.start + (sample / self.channels as u32) as usize;
        (self.first_input(output), self.table.row(output))
    }
}

/// How a row is cut into groups.
struct Layout {
    cut: Cut,
    fixed_steps: Option<usize>,
    /// For the output samples before `whole`, and then for those from `last` on.
    sources: Vec<u32>,
    whole: usize,
    last: usize,
}

impl Layout {
    /// Whole columns of `steps` steps, if some cut fills every lane. The last steps back to end with the row.
    fn in_columns(cuts: &[Cut], sources: &[u32], steps: usize, lanes: usize) -> Option<Self> {
        let column = VECTORS * lanes;
        let last = sources.len().checked_sub(column)?;
        let whole = (sources.len() - 1) / column * column;
        let sources = [&sources[..whole], &sources[last..]].concat();
        let fills = |cut: &&Cut| {
            cut.steps == steps.min(2) && cut.groups(&sources).all(|(gather, _)| gather.outputs.len() == lanes)
        };
        Some(Self { cut: *cuts.iter().find(fills)?, fixed_steps: Some(steps), sources, whole, last })
    }

    /// The cheapest cut, where an output has at most `steps` steps.
    fn cheapest(cuts: &[Cut], sources: Vec<u32>, steps: usize, lanes: usize) -> Self {
        let len = sources.len();
        let cost = |cut: &&Cut| cut.groups(&sources[..len.min(VECTORS_TRIED * lanes)]).count() * cut.cost;
        let cut = *cuts.iter().min_by_key(cost).expect("a vector holds a pixel");
        let fixed_steps = (1..=cut.steps).contains(&steps).then_some(steps);
        Self { cut, fixed_steps, sources, whole: len, last: len }
    }
}

/// Adds the weights of one output sample to lane `place` of a pattern, which grows to hold them.
#[inline(always)]
fn add_weights<F: Real>(
    pattern: &mut Vec<F>,
    (lane, gain): (Lane, f64),
    [place, lanes]: [usize; 2],
    (first, taps): (usize, &[Tap]),
) -> Result<()> {
    let step = |tap: &Tap| (tap.index as usize - first) >> usize::from(lane == Lane::Pair);
    // The permute bytes come before the first step's weights.
    let len = taps.last().map_or(0, |tap| (2 + step(tap)) * lanes);
    if len > pattern.len() {
        memory::reserve(pattern, len - pattern.len())?;
        pattern.resize(len, F::default());
    }
    for tap in taps {
        let at = (1 + step(tap)) * lanes + place;
        if lane == Lane::Pair {
            bytemuck::cast_slice_mut(pattern)[2 * at + (tap.index as usize - first) % 2] = tap.weight as i16;
        } else {
            pattern[at] = F::nearest(tap.weight * gain);
        }
    }
    Ok(())
}

impl Patterns {
    /// With `column_taps`, it lays out columns if it can.
    pub(super) fn new<F: Real>(
        stretch: &Stretch,
        lanes: usize,
        lane: Lane,
        column_taps: Option<usize>,
    ) -> Result<Self> {
        let (size, taps_in_lane) = lane.shape::<F>();
        let (cuts, sources) = (Cut::all::<F>(lane, stretch.channels, lanes), stretch.sources()?);
        let columns =
            column_taps.and_then(|taps| Layout::in_columns(&cuts, &sources, taps / taps_in_lane, lanes));
        let in_columns = columns.is_some();
        let steps = stretch.table.span().div_ceil(taps_in_lane);
        let layout = columns.unwrap_or_else(|| Layout::cheapest(&cuts, sources, steps, lanes));
        let (groups, patterns) = make_groups::<F>(stretch, &layout, lane)?;

        let step_bytes = taps_in_lane * stretch.channels * size;
        let load_bytes = layout.cut.load.shape(lanes * size_of::<F>()).0;
        let last_load = |group: &Group| {
            group.from[0].max(group.from[1]) as usize + (group.steps as usize).saturating_sub(1) * step_bytes
        };
        Ok(Self {
            bytes_read: groups.iter().map(last_load).max().unwrap_or(0) + load_bytes,
            groups,
            patterns,
            lane,
            load: layout.cut.load,
            shares_loads: layout.cut.steps == 2,
            fixed_steps: layout.fixed_steps,
            step_bytes,
            kept_bytes: lane.kept_bytes(),
            in_columns,
        })
    }
}

/// The groups of a row, and their patterns.
fn make_groups<F: Real>(stretch: &Stretch, layout: &Layout, lane: Lane) -> Result<(Vec<Group>, Buffer)> {
    let Cut { size, lanes, .. } = layout.cut;
    let gain = 1.0 / f64::from(1 << (8 * lane.shift()));
    let (mut groups, mut store, mut pattern) = (Vec::new(), PatternStore::default(), Vec::<F>::new());
    for (mut gather, second) in layout.cut.groups(&layout.sources) {
        if lane == Lane::Pair {
            // The upper half of each lane takes the same channel of the next pixel.
            gather.bytes.iter_mut().skip(2).step_by(4).for_each(|byte| *byte += stretch.channels as u8);
        }
        pattern.clear();
        pattern.resize((1 + layout.fixed_steps.unwrap_or(0)) * lanes, F::default());
        bytemuck::cast_slice_mut(&mut pattern[..lanes])
            .copy_from_slice(&gather.bytes[..lanes * size_of::<F>()]);
        let back = if gather.outputs.start < layout.whole { 0 } else { layout.whole - layout.last };
        let to = (gather.outputs.start - back) as u32;
        for place in 0..gather.outputs.len() {
            add_weights(&mut pattern, (lane, gain), [place, lanes], stretch.taps(to + place as u32))?;
        }
        let group = Group {
            from: [gather.base, second].map(|from| (from * size) as u32),
            to,
            steps: (pattern.len() / lanes - 1) as u32,
            pattern: (store.add(bytemuck::cast_slice(&pattern))? / size_of::<F>()) as u32,
        };
        memory::push(&mut groups, group)?;
    }
    Ok((groups, store.finish()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_samples_go_to_the_top_of_their_lanes() {
        let lanes = [DType::U8, DType::I8, DType::U16, DType::I16].map(Lane::Integer);
        assert_eq!(lanes.map(|lane| lane.kept_bytes() & 0b1111), [0b0001, 0b1000, 0b0011, 0b1100]);
    }

    #[test]
    fn the_last_column_steps_back_to_end_with_the_row() {
        let (cuts, doubled): (_, Vec<u32>) =
            (Cut::all::<f32>(Lane::Real, 1, 8), (0..70).map(|x| x / 2).collect());
        let layout = Layout::in_columns(&cuts, &doubled, 2, 8).unwrap();
        assert_eq!((layout.whole, layout.last, layout.sources.len()), (64, 38, 96));
        assert!(Layout::in_columns(&cuts, &doubled[..31], 2, 8).is_none());
    }

    #[test]
    fn a_shrink_that_leaves_lanes_empty_makes_no_columns() {
        let quartered: Vec<u32> = (0..70).map(|x| 4 * x).collect();
        assert!(Layout::in_columns(&Cut::all::<f32>(Lane::Real, 1, 8), &quartered, 2, 8).is_none());
    }
}
