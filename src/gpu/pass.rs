//! Three tables, laid out on the card for one launch of the kernel.

use std::ops::Range;

use super::card::{Card, Launch, Memory};
use super::tile::{Form, LANES, ROWS, THREADS};
use crate::error::Result;
use crate::memory;
use crate::plan::{Table, Tap, rows_read};

/// The input columns of a tile. Halving 256 of them takes a few more on each side.
const MOST_COLUMNS: usize = THREADS + LANES;

pub(super) struct Pass {
    card: &'static Card,
    depth: Table,
    height: Table,
    /// The samples in a row.
    pub input_samples: usize,
    pub output_samples: usize,
    tile_samples: usize,
    form: Form,
    row_taps: Memory,
    columns: Memory,
    column_taps: Memory,
}

impl Pass {
    /// No row of the width table has more than `MOST_COLUMNS` taps.
    pub(super) fn new(
        card: &'static Card,
        tables: [Table; 3],
        channels: usize,
        copies: bool,
    ) -> Result<Self> {
        let [depth_taps, height_taps, width_taps] = tables.each_ref().map(|table| table.most_taps().max(1));
        let [depth, height, width] = tables;
        let (input_samples, output_samples) = (width.inputs() * channels, width.outputs() * channels);
        card.require_room(input_samples.max(2 * width_taps * output_samples))?;
        // Rows are counted in 32 bits too.
        card.require_room((depth.inputs() * height.inputs()).max(depth.outputs() * height.outputs()))?;

        let across = Across { table: &width, channels };
        let (tile_samples, tiles) = across.tiles();
        let runs = tiles.iter().map(Vec::len).max().unwrap_or(0).div_ceil(LANES).max(1);
        let mut columns = memory::zeroed::<u32>(tiles.len() * runs * LANES)?;
        let mut column_taps = memory::zeroed::<u32>(2 * width_taps * output_samples)?;
        for (tile, (own, padded)) in tiles.iter().zip(columns.chunks_mut(runs * LANES)).enumerate() {
            // Padding reads a column that is being read anyway.
            padded.fill(own.last().copied().unwrap_or(0));
            padded[..own.len()].copy_from_slice(own);
            for sample in tile * tile_samples..output_samples.min((tile + 1) * tile_samples) {
                for (tap, (column, weight)) in across.taps(sample).enumerate() {
                    column_taps[2 * tap * output_samples + sample] =
                        own.partition_point(|&c| c < column) as u32;
                    column_taps[(2 * tap + 1) * output_samples + sample] = (weight as f32).to_bits();
                }
            }
        }
        let span = tile_samples.next_power_of_two().max(LANES);
        Ok(Self {
            card,
            input_samples,
            output_samples,
            tile_samples,
            form: Form { depth_taps, height_taps, width_taps, runs, span, copies },
            row_taps: card
                .upload(padded_taps(&depth, depth_taps).chain(padded_taps(&height, height_taps)).collect())?,
            columns: card.upload(columns)?,
            column_taps: card.upload(column_taps)?,
            depth,
            height,
        })
    }

    /// The input rows that the output `rows` read. There is at least one.
    pub(super) fn reach(&self, rows: Range<usize>) -> Range<usize> {
        let reach = rows_read([&self.depth, &self.height], rows);
        if reach.is_empty() { reach.end.max(1) - 1..reach.end.max(1) } else { reach }
    }

    /// The rows of one plane of the input, and of the output.
    pub(super) fn plane_rows(&self) -> [usize; 2] {
        [self.depth.inputs() * self.height.inputs(), self.depth.outputs() * self.height.outputs()]
    }

    /// Makes the output `rows`, after the first `skipped_rows` of `output`. `input` holds the rows
    /// `held`, among them all that have a weight.
    pub(super) fn run(
        &self,
        (input, held): (&Memory, Range<usize>),
        rows: Range<usize>,
        output: &Memory,
        skipped_rows: usize,
    ) -> Result<()> {
        let [plane_inputs, plane_outputs] = self.plane_rows();
        let plane = (rows.start / plane_outputs).min(held.start / plane_inputs);
        let tiles_across = self.output_samples.div_ceil(self.tile_samples);
        self.card.launch(&Launch {
            buffers: [input, &self.row_taps, &self.columns, &self.column_taps, output],
            place: [
                self.depth.inputs(),
                self.height.inputs(),
                self.input_samples,
                self.depth.outputs(),
                self.height.outputs(),
                self.output_samples,
                self.tile_samples,
                tiles_across,
                held.start - plane * plane_inputs,
                held.len(),
                rows.start - plane * plane_outputs,
                rows.len(),
                skipped_rows * self.output_samples,
            ],
            form: self.form,
            cubes: tiles_across * rows.len().div_ceil(ROWS),
        })
    }
}

/// The index and the weight's bits of `count` taps for each output.
fn padded_taps(table: &Table, count: usize) -> impl Iterator<Item = [u32; 2]> {
    (0..table.outputs()).flat_map(move |output| {
        let padding = Tap { index: table.first(output) as u32, weight: 0.0 };
        let taps = table.row(output).iter().copied().chain(std::iter::repeat(padding));
        taps.take(count).map(|tap| [tap.index, (tap.weight as f32).to_bits()])
    })
}

/// The width table, over samples instead of pixels.
struct Across<'a> {
    table: &'a Table,
    channels: usize,
}

impl Across<'_> {
    fn taps(&self, sample: usize) -> impl Iterator<Item = (u32, f64)> {
        let (taps, channel) = (self.table.row(sample / self.channels), sample % self.channels);
        taps.iter().map(move |tap| ((tap.index as usize * self.channels + channel) as u32, tap.weight))
    }

    /// The most samples that a tile can have in a row, and the columns that each such tile reads.
    fn tiles(&self) -> (usize, Vec<Vec<u32>>) {
        let samples = self.table.outputs() * self.channels;
        let mut len = samples.min(THREADS);
        loop {
            let columns_of = |start: usize| {
                let taps = (start..samples.min(start + len)).flat_map(|sample| self.taps(sample));
                let mut columns: Vec<u32> = taps.map(|(column, _)| column).collect();
                columns.sort_unstable();
                columns.dedup();
                columns
            };
            let tiles: Vec<Vec<u32>> = (0..samples).step_by(len).map(columns_of).collect();
            let widest = tiles.iter().map(Vec::len).max().unwrap_or(0);
            if widest <= MOST_COLUMNS {
                return (len, tiles);
            }
            len = (len * MOST_COLUMNS / widest).max(1);
            // Whole runs of threads then store to whole cache lines.
            len -= if len > LANES { len % LANES } else { 0 };
        }
    }
}
