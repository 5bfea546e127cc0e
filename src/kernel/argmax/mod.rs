//! Resizes class scores and keeps only the winner's index, so that the resized scores never exist.
//!
//! The mask is made in *tiles*: some rows of some slices. Each input slice that a tile reads becomes a
//! *layer*: those rows of every class, as floats. `winners` blends rows of layers and compares the
//! classes while they are still in registers. It takes up to two taps along the height and the width,
//! as the linear filter has. The ordinary kernels apply a wider filter as they make the layers.

mod scores;
mod windows;
mod winners;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};

use super::cpu;
use super::interface::{Kernel, Samples, Scratch, convert};
use super::lanes::{MOST_LANES, Real, vector_bytes};
use super::resampler::Resampler;
use super::rows::Rows;
use super::scan::has_non_finite;
use super::treat::Treatment;
use crate::error::Error;
use crate::memory::{self, Buffer};
use crate::plan::{Axis, Method, Operator, Table};
use crate::sample::DType;
pub(crate) use scores::{ClassAxis, Scores};
use scores::{Fetched, Read};
use windows::{Window, windows};
use winners::{Search, Term};

/// A layer has about this much. Smaller ones stay in a nearer cache, and take more reads to fill.
const LAYER_BYTES: usize = 2 << 20;
/// Tiles that follow each other make some rows and layers twice. A tile is this many times as long
/// as that overlap, at least.
const LEAST_OVERLAPS: [usize; 2] = [16, 4];

pub(crate) struct Argmax {
    level: Level,
    scores: Scores,
    /// From a slice of one class to its part of a layer.
    to_layer: Resampler,
    /// The depth's and the height's weights, from layers to the output.
    tables: [Table; 2],
    /// The width's.
    windows: Vec<Window>,
    /// Whether all of those weights are positive.
    may_shortlist: bool,
    layer_width: usize,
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

/// The number of its slice, once it is filled, and its samples.
type Layer = (Option<usize>, Buffer);

/// Memory that one worker reuses from tile to tile.
#[derive(Default)]
pub(crate) struct Workspace {
    /// A ring.
    layers: Vec<Layer>,
    fetched: Fetched,
    shortlists: Buffer,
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
        let [[early_height, late_height], [early_width, late_width]] =
            [height, width].map(|axis| stages(axis, precise));
        let axes = [Axis::identity(1), early_height, early_width];
        let in_plane = Operator { axes, method: Method::Blend, ..*operator };
        let (depth, height, width) =
            (depth.table(precise)?, late_height.table(precise)?, late_width.table(precise)?);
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
            windows: windows(&width, working, vector_bytes(level) / working.size())?,
            may_shortlist: is_positive(&depth) && is_positive(&height) && is_positive(&width),
            layer_width: width.inputs(),
            tables: [depth, height],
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
        let layer = self.scores.classes.saturating_mul(rows.len() * self.to_layer.output_row_bytes);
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
        mut tile: Tile,
        read: Read<E>,
        work: &mut Workspace,
    ) -> Result<(), E> {
        let [depth, height] = &self.tables;
        work.layers.iter_mut().for_each(|(slice, _)| *slice = None);
        memory::reserve(&mut work.layers, depth.span())?;
        work.layers.resize_with(depth.span(), Default::default);
        for slices in with_same_inputs(depth, tile.first_slice..tile.first_slice + tile.parts.len()) {
            for tap in depth.row(slices.start) {
                let place = [tile.plane, tap.index as usize];
                self.fill_layer::<F, E>(place, height.reach(tile.rows.clone()), read, work)?;
            }
            self.find_winners::<F>(&mut tile, slices, work)?;
        }
        Ok(())
    }

    /// The samples from one class to the next, in a layer of this many rows.
    fn stride(&self, rows: usize) -> usize {
        // An odd number of vectors, so that the classes do not all compete for the same sets of a cache.
        (((rows * self.layer_width).div_ceil(MOST_LANES) + 1) | 1) * MOST_LANES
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
        let ([depth, height, width], stride) = (self.input, self.stride(rows.len()));
        let layer: &mut [F] = cast_slice_mut(layer.set_len(self.scores.classes * stride * size_of::<F>())?);
        let needed = self.to_layer.reach(rows.clone());
        let positions = (slice * height + needed.start) * width..(slice * height + needed.end) * width;
        let resize = |class: usize, scores: &[u8]| {
            let input = Rows::whole(&scores, needed.start, self.to_layer.input_row_bytes);
            let output = &mut layer[class * stride..][..rows.len() * self.layer_width];
            self.to_layer.run(&input, rows.clone(), cast_slice_mut(output), &mut work.scratch)?;
            work.has_met_nan = work.has_met_nan || has_nan(output);
            Ok(())
        };
        self.scores.for_each_class(
            read,
            [plane, depth * height * width],
            positions,
            &mut work.fetched,
            resize,
        )
    }

    /// Makes these `slices` of a tile. They read the same layers, which are in the ring.
    fn find_winners<F: Real>(
        &self,
        tile: &mut Tile,
        slices: Range<usize>,
        work: &mut Workspace,
    ) -> Result<(), Error> {
        let ([depth, height], width, classes) = (&self.tables, self.output[2], self.scores.classes);
        let held = height.reach(tile.rows.clone());
        let list_bytes = self.windows.len() * (classes + 1) * size_of::<u32>();
        let mut search = Search::<F> {
            windows: &self.windows,
            classes,
            stride: self.stride(held.len()),
            shortlists: cast_slice_mut(work.shortlists.set_len(list_bytes)?),
            winners: cast_slice_mut(work.winners.set_len((width + MOST_LANES) * size_of::<F>())?),
        };
        // Nothing that this worker did before may show in a result.
        search.winners.fill(F::default());
        search.list_all();
        let mut terms = memory::with_capacity(depth.span() * height.span())?;
        for rows in with_same_inputs(height, tile.rows.clone()) {
            if self.may_shortlist {
                self.find_terms(&work.layers, [slices.start, rows.start], held.start, &mut terms);
                dispatch!(self.level, simd => search.shortlist(simd, &terms));
            }
            for (z, y) in slices.clone().flat_map(|z| rows.clone().map(move |y| (z, y))) {
                self.find_terms(&work.layers, [z, y], held.start, &mut terms);
                dispatch!(self.level, simd => search.decide(simd, &terms));
                let part =
                    &mut tile.parts[z - tile.first_slice][(y - tile.rows.start) * self.output_row_bytes..];
                let (winners, row) =
                    (cast_slice(&search.winners[..width]), &mut part[..self.output_row_bytes]);
                convert(&*self.store, winners, 0..1, row, &mut work.scratch)?;
            }
        }
        Ok(())
    }

    /// The rows that output row `y` of slice `z` weighs, among `layers` that start at `first_row`.
    fn find_terms<'a, F: Real>(
        &self,
        layers: &'a [Layer],
        [z, y]: [usize; 2],
        first_row: usize,
        terms: &mut Vec<Term<'a, F>>,
    ) {
        let [depth, height] = &self.tables;
        terms.clear();
        for slice in depth.row(z) {
            let layer: &[F] = cast_slice(&layers[slice.index as usize % depth.span()].1);
            terms.extend(height.row(y).iter().map(|row| Term {
                rows: &layer[(row.index as usize - first_row) * self.layer_width..],
                weight: F::nearest(slice.weight * row.weight),
            }));
        }
    }
}

/// An axis as two, of which one is the identity: on the way into layers, and on the way out of them.
fn stages(axis: Axis, precise: bool) -> [Axis; 2] {
    match axis.most_taps(precise) {
        ..=2 => [Axis::identity(axis.grid.input), axis],
        _ => [axis, Axis::identity(axis.grid.output)],
    }
}

/// Cuts `outputs` into runs that weigh the same inputs.
fn with_same_inputs(table: &Table, mut outputs: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let inputs = |output: usize| table.row(output).iter().map(|tap| tap.index);
    std::iter::from_fn(move || {
        let start = outputs.next()?;
        outputs.start = outputs.clone().find(|&next| inputs(next).ne(inputs(start))).unwrap_or(outputs.end);
        Some(start..outputs.start)
    })
}

fn is_positive(table: &Table) -> bool {
    (0..table.outputs()).flat_map(|output| table.row(output)).all(|tap| tap.weight > 0.0)
}

fn has_nan<F: Real>(scores: &[F]) -> bool {
    has_non_finite(F::DTYPE, cast_slice(scores)) && scores.iter().any(|score| score.as_f64().is_nan())
}
