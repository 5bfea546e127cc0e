//! A table laid out for `permute`: groups of outputs, each with a load and a pattern of bytes and weights.

use std::ops::Range;

use super::cuts::{Cut, Lane, Load};
use super::gathers::{Gather, PatternStore};
use super::lanes::Real;
use crate::error::Result;
use crate::memory::{self, Buffer};
use crate::plan::Table;

/// Cuts are compared on this many samples at the start of a row. The rest of it is much the same.
const SAMPLES_TRIED: usize = 256;
/// Weights scaled by this and rounded fit 16 bits, and leave f32 sums of u8 exact.
pub(super) const PAIRED_UNIT: f64 = 16384.0;

/// The outputs that one vector makes. The second of each pair is for `Load::Halves`.
pub(super) struct Group {
    /// In bytes.
    pub from: [u32; 2],
    pub to: [u32; 2],
    pub steps: u32,
    /// In vectors.
    pub pattern: u32,
}

pub(super) struct Patterns {
    pub groups: Vec<Group>,
    /// Each pattern is a vector of permute bytes, then a vector of weights for each step.
    pub patterns: Buffer,
    pub lane: Lane,
    pub load: Load,
    pub step_bytes: usize,
    pub steps_per_load: usize,
    /// The steps of every group, where they are so few that a loop over them would cost as much.
    pub fixed_steps: Option<usize>,
    /// Whether some first half is not full, so that halves are stored one by one.
    pub has_gaps: bool,
    /// How long each input row's slice must be. It is a little more than its samples.
    pub bytes_read: usize,
    /// The same for an output row.
    pub samples_written: usize,
    /// The lanes of the vectors that it is for, and the bytes of each.
    pub shape: (usize, usize),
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
}

/// The weights of a stretch as lanes hold them: for each output pixel, one for each step.
struct Weights<F> {
    all: Vec<F>,
    ends: Vec<usize>,
}

impl<F: Real> Weights<F> {
    fn new(stretch: &Stretch, lane: Lane) -> Result<Self> {
        let (mut all, mut ends) = (Vec::new(), memory::with_capacity(stretch.outputs.len() + 1)?);
        let gain = 1.0 / f64::from(1 << (8 * lane.shift()));
        ends.push(0);
        for output in stretch.outputs.clone() {
            let (first, taps, start) = (stretch.first_input(output), stretch.table.row(output), all.len());
            let steps = taps.last().map_or(0, |tap| ((tap.index as usize - first) >> (lane.taps() - 1)) + 1);
            memory::reserve(&mut all, steps)?;
            all.resize(start + steps, no_weight(lane));
            for tap in taps {
                let place = tap.index as usize - first;
                match lane {
                    Lane::Pair => bytemuck::cast_slice_mut(&mut all[start..])[place] = tap.weight as i16,
                    _ => all[start + place] = F::nearest(tap.weight * gain),
                }
            }
            ends.push(all.len());
        }
        Ok(Self { all, ends })
    }

    #[inline(always)]
    fn of(&self, pixel: usize) -> &[F] {
        &self.all[self.ends[pixel]..self.ends[pixel + 1]]
    }
}

/// What pads a pattern. Adding −0 changes no sum, not even a −0.
fn no_weight<F: Real>(lane: Lane) -> F {
    if lane == Lane::Pair { F::default() } else { F::nearest(-0.0) }
}

/// Makes the pattern of one group after another.
struct Weaver<'a, F> {
    lane: Lane,
    lanes: usize,
    channels: usize,
    least_steps: usize,
    sources: &'a [u32],
    weights: Weights<F>,
    /// The permute bytes of a lane whose sample starts the window.
    first_bytes: u64,
    /// The next output sample.
    pixel: usize,
    channel: usize,
    pattern: Vec<F>,
}

impl<F: Real> Weaver<'_, F> {
    /// The pattern of the next group, which has these parts.
    fn pattern(&mut self, parts: &[Gather], part_lanes: usize) -> Result<&[F]> {
        self.pattern.clear();
        self.make_room(self.least_steps)?;
        for (nth, part) in parts.iter().enumerate() {
            for (place, &source) in (nth * part_lanes..).zip(&self.sources[part.outputs.clone()]) {
                self.add_lane(place, source as usize - part.base)?;
            }
        }
        Ok(&self.pattern)
    }

    #[inline(always)]
    fn make_room(&mut self, steps: usize) -> Result<()> {
        let (len, old) = ((1 + steps) * self.lanes, self.pattern.len());
        if len > old {
            memory::reserve(&mut self.pattern, len - old)?;
            self.pattern.resize(len, no_weight(self.lane));
        }
        Ok(())
    }

    /// Gives lane `place` to the next output sample, whose first input is `offset` samples into the window.
    #[inline(always)]
    fn add_lane(&mut self, place: usize, offset: usize) -> Result<()> {
        const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
        self.make_room(self.weights.of(self.pixel).len())?;
        let bytes = self.first_bytes + (offset * self.lane.sample_bytes::<F>()) as u64 * EACH_BYTE;
        self.pattern[place] = bytemuck::pod_read_unaligned(&bytes.to_le_bytes()[..size_of::<F>()]);
        for (step, &weight) in self.weights.of(self.pixel).iter().enumerate() {
            self.pattern[(1 + step) * self.lanes + place] = weight;
        }
        self.channel += 1;
        if self.channel == self.channels {
            (self.pixel, self.channel) = (self.pixel + 1, 0);
        }
        Ok(())
    }
}

/// A sample is repeated to fill its lane. The upper half of a pair takes the same channel of the next pixel.
fn first_bytes<F: Real>(lane: Lane, channels: usize) -> u64 {
    let byte =
        |nth: usize| if lane == Lane::Pair && nth == 2 { channels } else { nth % lane.sample_bytes::<F>() };
    u64::from_le_bytes(std::array::from_fn(|nth| byte(nth) as u8))
}

impl Patterns {
    pub(super) fn new<F: Real>(stretch: &Stretch, lanes: usize, lane: Lane) -> Result<Self> {
        let (channels, sources) = (stretch.channels, &stretch.sources()?);
        let steps = stretch.table.span().div_ceil(lane.taps());
        let cycles = |cut: Cut| {
            cut.gathers(&sources[..sources.len().min(SAMPLES_TRIED)]).count() as f64 * cut.cycles(steps)
        };
        let cuts = Cut::all::<F>(lane, channels, lanes).map(|cut| (cut, cycles(cut)));
        let (cut, _) = cuts.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a vector holds a pixel");
        let fixed_steps = matches!(steps, 1 | 2 | 4).then_some(steps);
        let weaver = Weaver::<F> {
            lane,
            lanes,
            channels,
            least_steps: fixed_steps.unwrap_or(0),
            sources,
            weights: Weights::new(stretch, lane)?,
            first_bytes: first_bytes::<F>(lane, channels),
            pixel: 0,
            channel: 0,
            pattern: Vec::new(),
        };
        let (groups, patterns) = make_groups(weaver, cut)?;

        let step_bytes = lane.taps() * channels * lane.sample_bytes::<F>();
        let last_load = |group: &Group| {
            group.from[0].max(group.from[1]) as usize + (group.steps as usize).saturating_sub(1) * step_bytes
        };
        let window_bytes = cut.load.window_bytes(lanes * size_of::<F>());
        Ok(Self {
            bytes_read: groups.iter().map(last_load).max().unwrap_or(0) + window_bytes,
            samples_written: sources.len() + lanes,
            shape: (lanes, size_of::<F>()),
            has_gaps: groups.iter().any(|group| (group.to[1] - group.to[0]) as usize != cut.lanes),
            groups,
            patterns,
            lane,
            load: cut.load,
            steps_per_load: cut.steps_per_load,
            fixed_steps,
            step_bytes,
        })
    }
}

/// The groups of a row, and their patterns.
fn make_groups<F: Real>(mut weaver: Weaver<F>, cut: Cut) -> Result<(Vec<Group>, Buffer)> {
    let (lanes, sample_bytes) = (weaver.lanes, weaver.lane.sample_bytes::<F>());
    let (mut groups, mut store) = (Vec::new(), PatternStore::default());
    let mut gathers = cut.gathers(weaver.sources);
    while let Some(first) = gathers.next() {
        let second = if cut.load == Load::Halves { gathers.next() } else { None };
        let end = first.outputs.start + cut.lanes;
        let second = second.unwrap_or(Gather { outputs: end..end, base: first.base });
        let parts = [first, second];
        let pattern = weaver.pattern(&parts[..if parts[1].outputs.is_empty() { 1 } else { 2 }], cut.lanes)?;
        let group = Group {
            from: parts.each_ref().map(|part| (part.base * sample_bytes) as u32),
            to: parts.each_ref().map(|part| part.outputs.start as u32),
            steps: (pattern.len() / lanes - 1) as u32,
            pattern: (store.add(bytemuck::cast_slice(pattern))? / (lanes * size_of::<F>())) as u32,
        };
        memory::push(&mut groups, group)?;
    }
    Ok((groups, store.finish()?))
}
