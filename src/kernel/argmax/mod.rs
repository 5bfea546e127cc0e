//! Resizes class scores and keeps only the winner's index, so that the resized scores never exist.
//!
//! The mask is made in *tiles*: some rows of some slices. For each input slice that a tile reads, the
//! ordinary kernels make a *layer*: those rows of every class, resized along the width. An output row
//! is then a weighted sum of rows of layers, which `winners` compares while it is still in registers.

mod scores;
mod winners;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};

use super::cpu;
use super::interface::{Kernel, Samples, Scratch, convert};
use super::lanes::{MOST_LANES, Real};
use super::resampler::Resampler;
use super::rows::Rows;
use super::treat::Treatment;
use crate::error::Error;
use crate::memory::{self, Buffer};
use crate::plan::{Axis, Method, Operator, Table};
use crate::sample::DType;
pub(crate) use scores::{ClassAxis, Scores};
use scores::{Fetched, Read};
use winners::{Classes, Term};

/// A layer has about this much. Smaller ones stay in a nearer cache, and take more reads to fill.
const LAYER_BYTES: usize = 2 << 20;
/// Tiles that follow each other make some rows and layers twice. A tile is this many times as long
/// as that overlap, at least.
const LEAST_OVERLAPS: [usize; 2] = [16, 4];
/// The most taps along the height that are left to the sum: the linear filter's. With more, a pass of
/// their own is cheaper than multiplying them with the depth's.
const MOST_SUMMED_ROWS: usize = 2;

pub(crate) struct Argmax {
    level: Level,
    scores: Scores,
    /// From a slice of one class to its part of a layer.
    to_layer: Resampler,
    /// The depth's and the height's weights, from layers to the output.
    tables: [Table; 2],
    /// The type of layers, and of winners until they are stored.
    working: DType,
    store: Box<dyn Kernel>,
    input: [usize; 3],
    output: [usize; 3],
    output_row_bytes: usize,
}

/// A part of the mask that is made by itself.
pub(crate) struct Tile<'a> {
    plane: usize,
    first_slice: usize,
    rows: Range<usize>,
    /// Those rows, for each slice.
    parts: Vec<&'a mut [u8]>,
}

/// Memory that one worker reuses from tile to tile.
#[derive(Default)]
pub(crate) struct Workspace {
    /// A ring. Each has the number of its slice, once it is filled.
    layers: Vec<(Option<usize>, Buffer)>,
    fetched: Fetched,
    winners: Buffer,
    scratch: Scratch,
    pub has_met_nan: bool,
}

impl Argmax {
    /// `operator` is a forward one that does not vote. `to` is the mask's type.
    pub(crate) fn new(operator: &Operator, scores: Scores, to: DType) -> Result<Self, Error> {
        let (level, (input, output)) = (crate::simd::level(), operator.lengths());
        // Winners are counted in the working type too.
        let counter = if scores.classes >> f32::MANTISSA_DIGITS == 0 { DType::F32 } else { DType::F64 };
        let samples = Samples { planes: 1, channels: 1, colour: false, from: scores.dtype, to: counter };
        let working = cpu::working_type(operator, samples);
        let ([depth, height, width], precise) = (operator.axes, working == DType::F64);
        let [early, late] = match height.most_taps(precise) <= MOST_SUMMED_ROWS {
            true => [Axis::identity(input[1]), height],
            false => [height, Axis::identity(output[1])],
        };
        let in_plane =
            Operator { axes: [Axis::identity(1), early, width], method: Method::Blend, ..*operator };
        let treatment = Treatment {
            rescale: scores.is_reversed.then_some([-1.0, 0.0]),
            nodata: scores.missing,
            nodata_output: scores.missing.map(|_| f64::NAN),
            ..Treatment::default()
        };
        let stored = Samples { from: working, to, ..samples };
        Ok(Self {
            level,
            scores,
            to_layer: Resampler::new(&in_plane, Samples { to: working, ..samples }, treatment)?,
            tables: [depth.table(precise)?, late.table(precise)?],
            working,
            store: cpu::converter(level, output[2], stored, Treatment::default())?,
            input,
            output,
            output_row_bytes: output[2] * to.size(),
        })
    }

    /// Cuts up `mask`, which is `[planes, depth, height, width]`.
    pub(crate) fn tiles<'a>(&self, mask: &'a mut [u8]) -> Result<Vec<Tile<'a>>, Error> {
        let ([depth, height, _], [slices, rows]) = (self.output, self.tile_lengths());
        let mut tiles =
            memory::with_capacity(self.scores.planes * depth.div_ceil(slices) * height.div_ceil(rows))?;
        for (number, slice) in mask.chunks_mut(height * self.output_row_bytes).enumerate() {
            let (plane, z) = (number / depth, number % depth);
            if z % slices == 0 {
                for start in (0..height).step_by(rows) {
                    let (rows, parts) = (start..height.min(start + rows), memory::with_capacity(slices)?);
                    tiles.push(Tile { plane, first_slice: z, rows, parts });
                }
            }
            let parts = slice.chunks_mut(rows * self.output_row_bytes);
            tiles.iter_mut().rev().zip(parts.rev()).for_each(|(tile, part)| tile.parts.push(part));
        }
        Ok(tiles)
    }

    /// The slices and the rows of a tile. They are about equal parts of the output's.
    fn tile_lengths(&self) -> [usize; 2] {
        let fitting_rows = LAYER_BYTES / (self.scores.classes * self.to_layer.output_row_bytes);
        let outputs = |axis: usize, wanted: usize| {
            let table = &self.tables[axis];
            let inputs = wanted.max(LEAST_OVERLAPS[axis] * (table.span() - 1)).max(1);
            table.outputs().div_ceil(table.inputs().div_ceil(inputs))
        };
        [outputs(0, 1), outputs(1, fitting_rows)]
    }

    /// About the size of a `Workspace`.
    pub(crate) fn workspace_bytes(&self) -> usize {
        let rows = self.tables[1].reach(0..self.tile_lengths()[1]);
        let layer = (self.scores.classes + 1).saturating_mul(rows.len() * self.to_layer.output_row_bytes);
        let fetched = self.to_layer.reach(rows).len() * self.input[2] * self.scores.fetched_bytes();
        layer.saturating_mul(self.tables[0].span()).saturating_add(fetched)
    }

    pub(crate) fn run<E: From<Error>>(
        &self,
        tile: Tile,
        read: Read<E>,
        work: &mut Workspace,
    ) -> Result<(), E> {
        match self.working {
            DType::F64 => self.run_in::<f64, E>(tile, read, work),
            _ => self.run_in::<f32, E>(tile, read, work),
        }
    }

    fn run_in<F: Real, E: From<Error>>(
        &self,
        tile: Tile,
        read: Read<E>,
        work: &mut Workspace,
    ) -> Result<(), E> {
        let [depth, height] = &self.tables;
        work.layers.iter_mut().for_each(|(slice, _)| *slice = None);
        memory::reserve(&mut work.layers, depth.span())?;
        work.layers.resize_with(depth.span(), Default::default);
        for (z, part) in (tile.first_slice..).zip(tile.parts) {
            for tap in depth.row(z) {
                self.fill_layer::<F, E>(
                    [tile.plane, tap.index as usize],
                    height.reach(tile.rows.clone()),
                    read,
                    work,
                )?;
            }
            self.find_winners::<F>(z, tile.rows.clone(), part, work)?;
        }
        Ok(())
    }

    /// How the classes lie in a layer of this many rows.
    fn classes(&self, rows: usize) -> Classes {
        // An odd number of vectors apart, so that they do not all compete for the same sets of a cache.
        let vectors = ((rows * self.output[2]).div_ceil(MOST_LANES) + 1) | 1;
        Classes { count: self.scores.classes, stride: vectors * MOST_LANES }
    }

    /// Makes the layer of these `rows` of a slice, unless the ring has it.
    fn fill_layer<F: Real, E: From<Error>>(
        &self,
        [plane, slice]: [usize; 2],
        rows: Range<usize>,
        read: Read<E>,
        work: &mut Workspace,
    ) -> Result<(), E> {
        let (held, layer) = &mut work.layers[slice % self.tables[0].span()];
        if held.replace(slice) == Some(slice) {
            return Ok(());
        }
        let ([depth, height, width], classes) = (self.input, self.classes(rows.len()));
        let layer: &mut [F] =
            cast_slice_mut(layer.set_len((classes.count + 1) * classes.stride * size_of::<F>())?);
        let (needed, len) = (self.to_layer.reach(rows.clone()), rows.len() * self.output[2]);
        let positions = (slice * height + needed.start) * width..(slice * height + needed.end) * width;
        let resize = |class: usize, scores: &[u8]| {
            let input = Rows::whole(&scores, needed.start, self.to_layer.input_row_bytes);
            let output = cast_slice_mut(&mut layer[class * classes.stride..][..len]);
            self.to_layer.run(&input, rows.clone(), output, &mut work.scratch)
        };
        self.scores.for_each_class(
            read,
            [plane, depth * height * width],
            positions,
            &mut work.fetched,
            resize,
        )?;
        work.has_met_nan |= dispatch!(self.level, simd => classes.mark_winners(simd, layer, len));
        Ok(())
    }

    /// Makes these `rows` of slice `z`, whose layers are in the ring.
    fn find_winners<F: Real>(
        &self,
        z: usize,
        rows: Range<usize>,
        output: &mut [u8],
        work: &mut Workspace,
    ) -> Result<(), Error> {
        let ([depth, height], width) = (&self.tables, self.output[2]);
        let (held, len) = (height.reach(rows.clone()), rows.len() * width);
        let classes = self.classes(held.len());
        let winners: &mut [F] = cast_slice_mut(work.winners.set_len((len + MOST_LANES) * size_of::<F>())?);
        let mut terms = memory::with_capacity(depth.span() * height.span())?;
        for (nth, y) in rows.clone().enumerate() {
            terms.clear();
            for slice in depth.row(z) {
                let layer: &[F] = cast_slice(&work.layers[slice.index as usize % depth.span()].1);
                terms.extend(height.row(y).iter().map(|row| Term {
                    rows: &layer[(row.index as usize - held.start) * width..],
                    weight: F::nearest(slice.weight * row.weight),
                }));
            }
            let row = &mut winners[nth * width..];
            dispatch!(self.level, simd => classes.winners_of_sum(simd, &terms, row, width));
        }
        convert(&*self.store, cast_slice(&winners[..len]), rows, output, &mut work.scratch)
    }
}
