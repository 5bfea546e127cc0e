//! A grid that is rotated or sheared against the input's, so that no axis can be resized by itself.
//!
//! Axes here are i, j and k: the fastest comes first, as in an affine.

use std::ops::Range;

use super::grid::Grid;
use crate::error::Result;
use crate::memory;

/// Where an output's voxels lie among the input's, and which of them lie inside it.
pub(crate) struct ObliqueGrid {
    pub input: [usize; 3],
    pub output: [usize; 3],
    /// For each input axis: one step along each output axis, and then the first output's position.
    pub map: [[f64; 4]; 3],
    /// Where the input starts and ends along each of its axes.
    pub(super) edges: [[f64; 2]; 3],
    /// For each output row, the columns that lie inside. The input is convex, so they are one run.
    spans: Vec<Range<u32>>,
}

impl ObliqueGrid {
    pub(crate) fn new(input: [usize; 3], output: [usize; 3], map: [[f64; 4]; 3]) -> Result<Self> {
        let mut grid = Self { input, output, map, edges: [[0.0; 2]; 3], spans: Vec::new() };
        grid.edges = [0, 1, 2].map(|axis| grid.edges_along(axis));
        let rows = output[1] * output[2];
        let mut spans = memory::with_capacity(rows)?;
        spans.extend((0..rows).map(|row| grid.clip(row)));
        Ok(Self { spans, ..grid })
    }

    /// The same outputs, cropped or padded as these identities are. What pads them lies outside.
    pub(crate) fn on_canvas(&self, canvas: [Grid; 3]) -> Result<Self> {
        let (output, shifts) = (canvas.map(|grid| grid.output), canvas.map(|grid| grid.shift()));
        let mut map = self.map;
        for row in &mut map {
            row[3] += (0..3).map(|axis| row[axis] * shifts[axis] as f64).sum::<f64>();
        }
        let column = |old: u32| (i64::from(old) - shifts[0]).clamp(0, output[0] as i64) as u32;
        let old = |axis: usize, new: usize| {
            canvas[axis].inside().contains(&new).then_some((new as i64 + shifts[axis]) as usize)
        };
        let span = |row: usize| {
            let span = &self.spans[old(2, row / output[1])? * self.output[1] + old(1, row % output[1])?];
            Some(column(span.start)..column(span.end)).filter(|span| !span.is_empty())
        };
        let mut spans = memory::with_capacity(output[1] * output[2])?;
        spans.extend((0..output[1] * output[2]).map(|row| span(row).unwrap_or_default()));
        Ok(Self { output, map, spans, ..*self })
    }

    /// The position of the first voxel of an output row.
    pub(crate) fn row_start(&self, row: usize) -> [f64; 3] {
        let (j, k) = ((row % self.output[1]) as f64, (row / self.output[1]) as f64);
        let along = |axis: usize| self.map[axis][3] + j * self.map[axis][1] + k * self.map[axis][2];
        [along(0), along(1), along(2)]
    }

    /// The columns of an output row that are made from the input. Rows count on through a series.
    pub(crate) fn inside(&self, row: usize) -> Range<usize> {
        let span = &self.spans[row % self.spans.len()];
        span.start as usize..span.end as usize
    }

    pub(crate) fn voxels_inside(&self) -> usize {
        self.spans.iter().map(|span| span.len()).sum()
    }

    /// The box of all outputs.
    pub(super) fn whole(&self) -> [Range<usize>; 3] {
        self.output.map(|length| 0..length)
    }

    /// The lowest and the highest position along an input axis, of a box of `outputs`.
    pub(super) fn extent(&self, axis: usize, outputs: &[Range<usize>; 3]) -> [f64; 2] {
        let mut extent = [self.map[axis][3]; 2];
        for (range, step) in outputs.iter().zip(self.map[axis]) {
            let ends = [range.start, range.end - 1].map(|index| index as f64 * step);
            extent = [extent[0] + ends[0].min(ends[1]), extent[1] + ends[0].max(ends[1])];
        }
        extent
    }

    /// How many input voxels along `axis` an output voxel stands for. A rotation alone leaves it at 1.
    pub(crate) fn shrink(&self, axis: usize) -> f64 {
        self.map[axis][..3].iter().map(|step| step * step).sum::<f64>().sqrt()
    }

    /// Where the input starts and ends along `axis`: half a voxel past its outer centres. As in
    /// `Grid::within_field_of_view`, a side on which the whole output ends less than half a voxel
    /// further out loses nothing.
    fn edges_along(&self, axis: usize) -> [f64; 2] {
        /// In input voxels. Headers round positions by about this much.
        const SLACK: f64 = 1e-4;
        let (start, end) = (-0.5, self.input[axis] as f64 - 0.5);
        let [lowest, highest] = self.extent(axis, &self.whole());
        let half_voxel = self.map[axis][..3].iter().map(|step| step.abs()).sum::<f64>() / 2.0;
        let overlaps = lowest < end && highest >= start;
        let margin = |overhang: f64| if overlaps && overhang + half_voxel < 0.5 - SLACK { 0.5 } else { 0.0 };
        [start - margin(start - lowest), end + margin(highest - end)]
    }

    /// The columns of a row whose positions reach each axis's first edge, and stay short of its second.
    fn clip(&self, row: usize) -> Range<u32> {
        let (mut first, mut end) = (0f64, self.output[0] as f64);
        for (axis, position) in self.row_start(row).into_iter().enumerate() {
            let ([low, high], step) = (self.edges[axis], self.map[axis][0]);
            let column_at = |edge: f64| (edge - position) / step;
            if step > 0.0 {
                (first, end) = (first.max(column_at(low).ceil()), end.min(column_at(high).ceil()));
            } else if step < 0.0 {
                (first, end) =
                    (first.max(column_at(high).floor() + 1.0), end.min(column_at(low).floor() + 1.0));
            } else if !(low..high).contains(&position) {
                return 0..0;
            }
        }
        if first < end { first as u32..end as u32 } else { 0..0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One row of `outputs`, through an input row of 4.
    fn inside(outputs: usize, step: f64, first: f64) -> Range<usize> {
        let map = [[step, 0.0, 0.0, first], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        ObliqueGrid::new([4, 1, 1], [outputs, 1, 1], map).unwrap().inside(0)
    }

    #[test]
    fn the_input_has_its_first_edge_and_not_its_last_in_either_direction() {
        assert_eq!([inside(9, 1.0, -2.5), inside(9, -1.0, 5.5)], [2..6, 3..7]);
    }

    #[test]
    fn an_output_that_ends_just_past_the_input_keeps_its_edges() {
        assert_eq!(inside(22, 0.2, -0.6), 0..22);
        assert!(inside(1, 0.2, -0.6).is_empty());
    }
}
