//! Per-axis weight tables.
//!
//! Every tap indexes a real input sample and has a weight other than zero. Kernels therefore
//! need no border case, a NaN reaches only the outputs that weigh it, and the backward pass is
//! the transpose of the same table.

use std::ops::Range;

use super::Window;
use crate::error::Result;
use crate::memory;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tap {
    pub index: u32,
    pub weight: f64,
}

/// A banded matrix with one row for each output. A row's taps are in rising order.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    inputs: usize,
    row_ends: Vec<usize>,
    taps: Vec<Tap>,
    /// For each output: the lowest input that it or a later output needs, and one past the
    /// highest that it or an earlier one needs. Both rise, so a stream can follow them.
    reach: Vec<[u32; 2]>,
    span: usize,
    is_identity: bool,
    /// The table that this was cut from, and the input of that one with which this starts.
    cut_from: Option<(Box<Table>, usize)>,
}

impl Table {
    /// `fill` appends the taps of one output, at most `most_taps` of them.
    pub(super) fn build(
        inputs: usize,
        outputs: usize,
        most_taps: usize,
        mut fill: impl FnMut(usize, &mut Vec<Tap>),
    ) -> Result<Self> {
        let mut taps = memory::with_capacity(outputs.saturating_mul(most_taps))?;
        let mut row_ends = memory::with_capacity(outputs + 1)?;
        row_ends.push(0);
        for output in 0..outputs {
            fill(output, &mut taps);
            row_ends.push(taps.len());
        }
        Self::from_rows(inputs, row_ends, taps)
    }

    fn from_rows(inputs: usize, row_ends: Vec<usize>, taps: Vec<Tap>) -> Result<Self> {
        let mut reach = memory::zeroed::<[u32; 2]>(row_ends.len() - 1)?;
        let row = |output: usize| &taps[row_ends[output]..row_ends[output + 1]];
        let (mut start, mut end) = (inputs as u32, 0);
        for (output, bounds) in reach.iter_mut().enumerate() {
            end = row(output).last().map_or(end, |tap| end.max(tap.index + 1));
            bounds[1] = end;
        }
        for (output, bounds) in reach.iter_mut().enumerate().rev() {
            start = row(output).first().map_or(start, |tap| start.min(tap.index));
            bounds[0] = start.min(bounds[1]);
        }
        let span = reach.iter().map(|[start, end]| (end - start) as usize).max().unwrap_or(0);
        let copies = |output: usize| row(output) == [Tap { index: output as u32, weight: 1.0 }];
        let is_identity = inputs == reach.len() && (0..inputs).all(copies);
        Ok(Self { inputs, row_ends, taps, reach, span, is_identity, cut_from: None })
    }

    /// The rows of a window, over its inputs.
    pub(super) fn cut(self, window: Window) -> Result<Self> {
        let renumbered = |tap: &Tap| Tap { index: tap.index - window.first_input as u32, ..*tap };
        let part = Self::build(window.inputs, window.outputs, self.span, |output, taps| {
            taps.extend(self.row(window.first_output + output).iter().map(renumbered))
        })?;
        let is_identity = part.is_identity && self.is_identity;
        Ok(Self { is_identity, cut_from: Some((Box::new(self), window.first_input)), ..part })
    }

    /// The table that this was cut from, or itself. Whatever can change a result is decided on that.
    pub(crate) fn whole(&self) -> &Self {
        self.cut_from.as_ref().map_or(self, |(whole, _)| whole)
    }

    /// Those of its inputs that lie in the reach of the whole table.
    pub(crate) fn reach_of_whole(&self) -> Range<usize> {
        let (whole, first) = (self.whole(), self.cut_from.as_ref().map_or(0, |&(_, first)| first));
        let (reach, own) =
            (whole.reach(0..whole.outputs()), |input: usize| input.saturating_sub(first).min(self.inputs));
        own(reach.start)..own(reach.end)
    }

    pub(crate) fn transposed(&self) -> Result<Self> {
        // Slot `i + 1` first holds where row `i` starts, and moves on as the row is filled.
        let mut row_ends = memory::zeroed::<usize>(self.inputs + 2)?;
        for tap in &self.taps {
            row_ends[tap.index as usize + 2] += 1;
        }
        for input in 2..row_ends.len() {
            row_ends[input] += row_ends[input - 1];
        }
        let mut taps = memory::with_capacity(self.taps.len())?;
        taps.resize(self.taps.len(), Tap::default());
        for output in 0..self.outputs() {
            for tap in self.row(output) {
                let next = &mut row_ends[tap.index as usize + 1];
                taps[*next] = Tap { index: output as u32, weight: tap.weight };
                *next += 1;
            }
        }
        row_ends.pop();
        Self::from_rows(self.outputs(), row_ends, taps)
    }

    /// A table that names every input within `radius` of each output's first. Its weights mean nothing.
    pub(crate) fn widened(&self, radius: usize) -> Result<Self> {
        Self::build(self.inputs, self.outputs(), self.inputs.min(2 * radius + 1), |output, taps| {
            let centre = self.first(output);
            let around = centre.saturating_sub(radius)..self.inputs.min(centre + radius + 1);
            taps.extend(around.map(|index| Tap { index: index as u32, weight: 1.0 }));
        })
    }

    /// The inputs that some output weighs, and the same table over them alone. None if that is all or none.
    pub(crate) fn without_unused_inputs(&self) -> Result<Option<(Vec<u32>, Self)>> {
        if self.used_inputs() == self.inputs || self.taps.is_empty() {
            return Ok(None);
        }
        let mut used = memory::with_capacity(self.inputs.min(self.taps.len()))?;
        for tap in &self.taps {
            // Nearly always, an input that is new is the highest so far.
            if used.last().is_none_or(|&last| last < tap.index) {
                used.push(tap.index);
            } else if let Err(place) = used.binary_search(&tap.index) {
                used.insert(place, tap.index);
            }
        }
        let renumbered =
            |tap: &Tap| Tap { index: used.partition_point(|&input| input < tap.index) as u32, ..*tap };
        let table = Self::build(
            used.len(),
            self.outputs(),
            self.taps.len().div_ceil(self.outputs()),
            |output, taps| taps.extend(self.row(output).iter().map(renumbered)),
        )?;
        Ok(Some((used, table)))
    }

    /// About how many inputs have a weight: those from an output's first to its last are taken to.
    pub(crate) fn used_inputs(&self) -> usize {
        let mut counted = 0;
        let fresh =
            |&[start, end]: &[u32; 2]| (end - start.max(std::mem::replace(&mut counted, end))) as usize;
        self.reach.iter().map(fresh).sum()
    }

    /// Whether each output is a copy of one input.
    pub(crate) fn only_copies(&self) -> bool {
        (0..self.outputs()).all(|output| matches!(self.row(output), [Tap { weight: 1.0, .. }]))
    }

    /// Two tables that make this one: partial sums of at most `most` taps, and then their totals.
    #[cfg(feature = "gpu")]
    pub(crate) fn factored(&self, most: usize) -> Result<[Self; 2]> {
        let parts = |output: usize| self.row(output).chunks(most);
        let count = (0..self.outputs()).map(|output| parts(output).len()).sum();
        let mut all_parts = (0..self.outputs()).flat_map(parts);
        let sums = Self::build(self.inputs, count, most, |_, taps| {
            taps.extend(all_parts.next().unwrap_or_default())
        })?;
        let mut indices = (0..).map(|index| Tap { index, weight: 1.0 });
        let totals = Self::build(count, self.outputs(), self.most_taps().div_ceil(most), |output, taps| {
            taps.extend(indices.by_ref().take(parts(output).len()))
        })?;
        Ok([sums, totals])
    }

    /// The taps of the longest row.
    #[cfg(feature = "gpu")]
    pub(crate) fn most_taps(&self) -> usize {
        self.row_ends.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0)
    }

    /// Multiplies the weights by `unit` and rounds them to whole numbers. Each row keeps its sum.
    pub(crate) fn make_whole(&mut self, unit: f64) {
        self.is_identity = false;
        for row in self.row_ends.windows(2) {
            let (mut sum, mut rounded_sum) = (0.0, 0.0);
            for tap in &mut self.taps[row[0]..row[1]] {
                sum += tap.weight;
                tap.weight = super::whole::round(sum * unit) - rounded_sum;
                rounded_sum += tap.weight;
            }
        }
    }

    pub(crate) fn largest_weight(&self) -> f64 {
        self.taps.iter().fold(0.0, |largest, tap| tap.weight.abs().max(largest))
    }

    pub(crate) fn inputs(&self) -> usize {
        self.inputs
    }

    pub(crate) fn outputs(&self) -> usize {
        self.reach.len()
    }

    pub(crate) fn tap_count(&self) -> usize {
        self.taps.len()
    }

    #[inline]
    pub(crate) fn row(&self, output: usize) -> &[Tap] {
        &self.taps[self.row_ends[output]..self.row_ends[output + 1]]
    }

    /// The lowest input of an output; for an output with no taps, one nearby.
    #[inline]
    pub(crate) fn first(&self, output: usize) -> usize {
        let nearby = || self.reach[output][0].min(self.inputs as u32 - 1);
        self.row(output).first().map_or_else(nearby, |tap| tap.index) as usize
    }

    /// A range that holds every input of `outputs`, which is not empty.
    #[inline]
    pub(crate) fn reach(&self, outputs: Range<usize>) -> Range<usize> {
        self.reach[outputs.start][0] as usize..self.reach[outputs.end - 1][1] as usize
    }

    /// As `reach`, on the axis repeated end to end, as the rows of many planes are.
    #[inline]
    pub(crate) fn repeated_reach(&self, outputs: Range<usize>) -> Range<usize> {
        let bound = |output: usize, side: usize| {
            let (repeat, output) = (output / self.outputs(), output % self.outputs());
            repeat * self.inputs + self.reach[output][side] as usize
        };
        bound(outputs.start, 0)..bound(outputs.end - 1, 1)
    }

    /// On the repeated axis, the first of `outputs` that needs an input from `available` on.
    pub(crate) fn first_unserved(&self, outputs: Range<usize>, available: usize) -> usize {
        let (repeat, within) = (available / self.inputs, (available % self.inputs) as u32);
        let skipped = outputs.start.saturating_sub(repeat * self.outputs()).min(self.outputs());
        let served = self.reach[skipped..].iter().take_while(|[_, end]| *end <= within).count();
        (repeat * self.outputs() + skipped + served).clamp(outputs.start, outputs.end)
    }

    /// The widest reach of one output.
    pub(crate) fn span(&self) -> usize {
        self.span
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.is_identity
    }
}

/// The input rows that the output `rows` read, in data of many planes. Where the depth changes they
/// are whole slices. Neither end falls as `rows` moves on.
pub(crate) fn rows_read([depth, height]: [&Table; 2], rows: Range<usize>) -> Range<usize> {
    if depth.is_identity() {
        return height.repeated_reach(rows);
    }
    let slices = depth.repeated_reach(rows.start / height.outputs()..rows.end.div_ceil(height.outputs()));
    slices.start * height.inputs()..slices.end * height.inputs()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table<const INPUTS: usize>(matrix: &[[f64; INPUTS]]) -> Table {
        let fill = |output: usize, taps: &mut Vec<Tap>| {
            let all = (0..).zip(matrix[output]).map(|(index, weight)| Tap { index, weight });
            taps.extend(all.filter(|tap| tap.weight != 0.0));
        };
        Table::build(INPUTS, matrix.len(), INPUTS, fill).unwrap()
    }

    fn doubling() -> Table {
        table(&[[1.0, 0.0], [0.75, 0.25], [0.25, 0.75], [0.0, 1.0]])
    }

    #[test]
    fn the_transpose_swaps_rows_and_columns() {
        let (found, expected) =
            (doubling().transposed().unwrap(), table(&[[1.0, 0.75, 0.25, 0.0], [0.0, 0.25, 0.75, 1.0]]));
        assert_eq!((found.inputs, found.row_ends, found.taps), (4, expected.row_ends, expected.taps));
    }

    #[test]
    fn the_reach_never_falls_even_where_taps_do_or_there_are_none() {
        let table = table(&[[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0; 3], [0.0, 0.0, 1.0]]);
        assert_eq!(table.reach, [[0, 2], [0, 2], [2, 2], [2, 3]]);
        assert_eq!((table.span(), table.first(2)), (2, 2));
    }

    #[test]
    fn a_repeated_axis_counts_on_through_the_planes() {
        assert_eq!(doubling().repeated_reach(3..5), 1..3);
        assert_eq!([1, 2, 3].map(|available| doubling().first_unserved(0..8, available)), [1, 4, 5]);
    }

    #[test]
    fn rows_are_read_in_whole_slices_only_where_the_depth_changes() {
        let unchanged = table(&[[1.0, 0.0], [0.0, 1.0]]);
        assert_eq!(rows_read([&unchanged, &doubling()], 4..5), 2..3);
        assert_eq!(rows_read([&doubling(), &doubling()], 4..5), 0..4);
    }

    #[test]
    fn unused_inputs_are_dropped_and_the_others_renumbered() {
        let skipping = table(&[[0.0, 0.5, 0.5, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0]]);
        let (used, dense) = skipping.without_unused_inputs().unwrap().unwrap();
        assert_eq!((used, dense.taps), (vec![1, 2, 4], table(&[[0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]).taps));
        assert!(doubling().without_unused_inputs().unwrap().is_none());
    }

    #[test]
    fn whole_weights_keep_their_sum() {
        let mut thirds = table(&[[1.0 / 3.0; 3]]);
        thirds.make_whole(16.0);
        assert_eq!(thirds.row(0).iter().map(|tap| tap.weight).collect::<Vec<_>>(), [5.0, 6.0, 5.0]);
    }
}
