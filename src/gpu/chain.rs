//! A resize as launches of the kernel: nearly always one, for data on the card or in slabs.

use std::ops::Range;

use super::card::{Card, Memory};
use super::pass::Pass;
use crate::error::Result;
use crate::plan::{Axis, Method, Operator, Table};

/// A longer sum is done as a tree, which bounds its rounding error and spreads it over threads.
const MOST_TAPS: usize = 64;
/// Fusing depth with height multiplies their taps. Past this, a trip through memory is cheaper.
const MOST_FUSED_TAPS: usize = 16;
/// The samples of a slab, unless one output row needs more.
const SLAB_SAMPLES: usize = 8 << 20;

/// Gives these rows of the input.
pub(crate) type Upload<'a> = &'a mut dyn FnMut(Range<usize>) -> Result<Memory>;

pub(crate) struct Chain {
    pub card: &'static Card,
    passes: Vec<Pass>,
    pub(super) slab_samples: usize,
}

impl Chain {
    pub(crate) fn new(operator: &Operator, channels: usize) -> Result<Self> {
        let card = Card::get()?;
        let passes = stages(operator.tables(false)?)?.into_iter();
        let passes = passes.map(|tables| Pass::new(card, tables, channels, operator.method == Method::Pick));
        Ok(Self { card, passes: passes.collect::<Result<_>>()?, slab_samples: SLAB_SAMPLES })
    }

    /// Resizes whole planes that are on the card.
    pub(crate) fn run_resident(&self, input: &Memory, planes: usize) -> Result<Memory> {
        self.passes.iter().try_fold(input.clone(), |input, pass| {
            let [held, rows] = pass.plane_rows().map(|rows| 0..planes * rows);
            let output = self.card.allocate(rows.len() * pass.output_samples)?;
            pass.run((&input, held), rows, &output, 0).map(|()| output)
        })
    }

    /// How many output rows make a slab.
    pub(crate) fn slab_rows(&self) -> usize {
        self.passes.last().map_or(1, |pass| (self.slab_samples / pass.output_samples).max(1))
    }

    /// Makes the output `rows`, and asks for the input a slab at a time.
    pub(crate) fn run_slab(&self, rows: Range<usize>, upload: Upload) -> Result<Memory> {
        self.make(&self.passes, rows, upload)
    }

    fn make(&self, passes: &[Pass], rows: Range<usize>, upload: Upload) -> Result<Memory> {
        let Some((pass, earlier)) = passes.split_last() else { return upload(rows) };
        let output = self.card.allocate(rows.len() * pass.output_samples)?;
        let mut start = rows.start;
        while start < rows.end {
            let most_rows = (self.slab_samples / pass.input_samples).max(pass.reach(start..start + 1).len());
            let fitting = (start + 1..=rows.end).take_while(|&end| pass.reach(start..end).len() <= most_rows);
            let piece = start..fitting.last().unwrap_or(start + 1);
            let held = pass.reach(piece.clone());
            let input = self.make(earlier, held.clone(), upload)?;
            pass.run((&input, held), piece.clone(), &output, start - rows.start)?;
            if piece.end < rows.end {
                // Else slabs would pile up on the card faster than it works through them.
                self.card.wait()?;
            }
            start = piece.end;
        }
        Ok(output)
    }
}

/// The tables of each launch.
fn stages(tables: [Table; 3]) -> Result<Vec<[Table; 3]>> {
    let identity = |length: usize| Axis::identity(length).table(false);
    let (mut rest, mut stages) = (tables, Vec::new());
    loop {
        let is_last = rest.iter().all(|table| table.most_taps() <= MOST_TAPS);
        let next = |axis: usize| match rest[axis].most_taps() > MOST_TAPS {
            true => rest[axis].factored(MOST_TAPS),
            false => Ok([rest[axis].clone(), identity(rest[axis].outputs())?]),
        };
        let [[depth, later_depth], [height, later_height], [width, later_width]] =
            [next(0)?, next(1)?, next(2)?];
        if depth.is_identity()
            || height.is_identity()
            || depth.most_taps() * height.most_taps() <= MOST_FUSED_TAPS
        {
            stages.push([depth, height, width]);
        } else {
            // The other two axes are then resized on the fewer slices.
            let shrinks = depth.outputs() < depth.inputs();
            let plane = [&height, &width].map(if shrinks { Table::inputs } else { Table::outputs });
            let slices = identity(depth.inputs().min(depth.outputs()))?;
            let mut pair = [[slices, height, width], [depth, identity(plane[0])?, identity(plane[1])?]];
            pair.rotate_left(usize::from(shrinks));
            stages.extend(pair);
        }
        if is_last {
            return Ok(stages);
        }
        rest = [later_depth, later_height, later_width];
    }
}
