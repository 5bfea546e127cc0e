//! Runs the passes of a linear mode over a band, through a few rows that stay in cache.

mod schedule;

use std::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::Level;

use super::across::{Across, Batch, MOST_ROWS};
use super::blocks::Blocks;
use super::interface::{Kernel, Samples, Scratch};
use super::lanes::Real;
use super::permute::ROWS;
use super::rows::{Destination, Room, Rows};
use super::sum::{MOST_TERMS, Pass, SumRows, sum_rows};
use super::treat::Treatment;
use crate::error::Result;
use crate::plan::Table;

/// Some columns of the output, in pixels, and the columns that they read.
struct Strip<F> {
    inputs: Range<usize>,
    outputs: Range<usize>,
    /// None where the width does not change.
    across: Option<Across<F>>,
}

pub(super) struct Blend<F> {
    level: Level,
    samples: Samples,
    treatment: Treatment,
    depth: Table,
    height: Table,
    depth_blocks: Blocks<F>,
    height_blocks: Blocks<F>,
    /// Copies rows.
    unit: Blocks<F>,
    /// As `unit`, but it undoes the scale of whole weights where no pass over the height does.
    last_unit: Blocks<F>,
    strips: Vec<Strip<F>>,
    route: Route,
    /// Where `Route::WidthFirst` skips rows that no output weighs: the others, and the height's table over them.
    sparse_height: Option<(Vec<u32>, Table)>,
    widen: SumRows<F>,
    narrow: SumRows<F>,
    /// Channels between `Treatment::prepare` and `Treatment::finish`.
    channels: usize,
    batch: usize,
    ring_slots: usize,
    wide_stride: usize,
    done_stride: usize,
    transposes: bool,
    /// Whether the width pass takes rows straight from the input.
    reads_input: bool,
    /// Whether the data is too large to be in cache.
    cold_input: bool,
    cold_output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    /// Width, into the ring, then height.
    WidthFirst,
    /// The height does not change.
    WidthOnly,
    /// Height straight from the input, then width.
    HeightFirst,
    /// Into the ring, then height, then width.
    HeightFirstFromRing,
}

/// The scratch rows of one worker.
struct Work<'a, F> {
    staging: Staging<'a, F>,
    /// A batch of rows as wide as the output.
    done: &'a mut [F],
    ring: &'a mut [F],
}

/// The rows on the input's side of the width pass.
struct Staging<'a, F> {
    /// A batch of rows as wide as the input.
    wide: &'a mut [F],
    tiles: &'a mut [F],
    spare: &'a mut [F],
}

impl<F: Real> Blend<F> {
    fn work<'a>(&self, scratch: &'a mut Scratch) -> Result<Work<'a, F>> {
        let (wide, done) = (self.batch * self.wide_stride, self.batch * self.done_stride);
        let ring = match self.route {
            Route::WidthFirst => self.ring_slots * self.done_stride,
            Route::HeightFirstFromRing => self.ring_slots * self.wide_stride,
            Route::WidthOnly | Route::HeightFirst => 0,
        };
        let tiles = if self.transposes { wide + done } else { 0 };
        let len = wide + done + ring + tiles + self.wide_stride;
        let rest: &mut [F] = bytemuck::cast_slice_mut(scratch.rows.set_len(len * size_of::<F>())?);
        let (wide, rest) = rest.split_at_mut(wide);
        let (done, rest) = rest.split_at_mut(done);
        let (ring, rest) = rest.split_at_mut(ring);
        let (tiles, spare) = rest.split_at_mut(tiles);
        Ok(Work { staging: Staging { wide, tiles, spare }, done, ring })
    }

    fn along_height(&self) -> Pass<'_, F> {
        Pass { blocks: &self.height_blocks, inner: 1 }
    }

    /// Loads rows of the data as it is after the depth pass, ready for filtering.
    fn load(&self, input: &Rows, strip: &Strip<F>, rows: Range<usize>, to: &mut [F], spare: &mut [F]) {
        let (len, height) =
            (strip.inputs.len() * self.treatment.input_channels(self.samples.channels), self.height.inputs());
        if !self.treatment.prepares() {
            let pass = Pass { blocks: &self.depth_blocks, inner: height };
            return (self.widen)(
                self.level,
                pass,
                input,
                Destination::scratch(to, self.wide_stride, rows, len),
            );
        }
        let prepare = |source: usize, to: &mut [F]| {
            (self.widen)(
                self.level,
                Pass { blocks: &self.unit, inner: 1 },
                input,
                Destination::scratch(to, 0, source..source + 1, len),
            );
            self.treatment.prepare(self.level, to, len, self.samples.channels);
        };
        for (row, to) in rows.zip(to.chunks_mut(self.wide_stride)) {
            let (slice, y) = (row / height, row % height);
            let first = slice / self.depth.outputs() * self.depth.inputs();
            let source = |index: u32| (first + index as usize) * height + y;
            match self.depth.row(slice % self.depth.outputs()) {
                [only] if only.weight == 1.0 => prepare(source(only.index), to),
                taps => {
                    to.fill(F::default());
                    for tap in taps {
                        prepare(source(tap.index), spare);
                        let weight = F::nearest(tap.weight);
                        to.iter_mut().zip(&*spare).for_each(|(sum, &sample)| *sum += sample * weight);
                    }
                }
            }
        }
    }

    /// The height's table over the rows that enter the ring.
    fn ring_table(&self) -> &Table {
        self.sparse_height.as_ref().map_or(&self.height, |(_, table)| table)
    }

    /// The rows of the data that `rows` of `ring_table` stand for.
    fn sources(&self, rows: Range<usize>) -> ArrayVec<usize, { MOST_ROWS + ROWS }> {
        let Some((used, _)) = &self.sparse_height else { return rows.collect() };
        let (mut base, mut nth) = (rows.start / used.len() * self.height.inputs(), rows.start % used.len());
        let next = |_| {
            if nth == used.len() {
                (base, nth) = (base + self.height.inputs(), 0);
            }
            nth += 1;
            base + used[nth - 1] as usize
        };
        rows.map(next).collect()
    }

    /// Loads the first batch of `rows` and resizes its width.
    fn load_across(
        &self,
        input: &Rows,
        strip: &Strip<F>,
        rows: Range<usize>,
        staging: &mut Staging<F>,
        to: &mut [F],
    ) {
        let Staging { wide, tiles, spare } = staging;
        let Some(across) = &strip.across else {
            return self.load(input, strip, rows.start..rows.end.min(rows.start + self.batch), to, spare);
        };
        let count = rows.len().min(self.batch);
        let sources = self.sources(rows.start..rows.end.min(rows.start + count + ROWS));
        if !self.reads_input {
            let mut done = 0;
            for run in sources[..count].chunk_by(|row, next| row + 1 == *next) {
                self.load(
                    input,
                    strip,
                    run[0]..run[0] + run.len(),
                    &mut wide[done * self.wide_stride..],
                    spare,
                );
                done += run.len();
            }
            return across.run(self.level, self.batch_of(wide, to, count), tiles);
        }
        let (mut from, mut next) = (ArrayVec::<_, MOST_ROWS>::new(), ArrayVec::<_, MOST_ROWS>::new());
        let mut copies = bytemuck::cast_slice_mut(wide).chunks_exact_mut(self.wide_stride * size_of::<F>());
        from.extend(
            sources[..count].iter().map(|&row| input.row_of_at_least(row, across.bytes_read(), &mut copies)),
        );
        if input.cold {
            next.extend(sources.iter().skip(ROWS).map(|&row| input.row(row)));
        }
        across.run_rows(self.level, &from, &next, to, self.done_stride);
    }

    /// Finishes a batch of filtered rows and rounds them into the output.
    fn store(&self, rows: &mut [F], stride: usize, strip: &Strip<F>, to: Destination) {
        if self.treatment.finishes() {
            for row in rows.chunks_mut(stride).take(to.rows.len()) {
                self.treatment.finish(self.level, row, strip.outputs.len() * self.channels, self.samples);
            }
        }
        let bytes = bytemuck::cast_slice(rows);
        (self.narrow)(
            self.level,
            Pass { blocks: &self.last_unit, inner: 1 },
            &Rows::whole(&bytes, to.rows.start, stride * size_of::<F>()),
            to,
        );
    }

    fn width_first(&self, input: &Rows, strip: &Strip<F>, work: &mut Work<F>, mut to: Destination) {
        let table = self.ring_table();
        let (needed, mut pending) = (table.repeated_reach(to.rows.clone()), to.rows.clone());
        let mut loaded = needed.start;
        while !pending.is_empty() {
            let slots =
                &mut work.ring[((loaded - needed.start) & (self.ring_slots - 1)) * self.done_stride..];
            self.load_across(input, strip, loaded..needed.end, &mut work.staging, slots);
            loaded = needed.end.min(loaded + self.batch);
            let served = pending.start..table.first_unserved(pending.clone(), loaded);
            let ready = self.height_blocks.finished(served, pending.end);
            pending.start = ready.end;
            let ring = bytemuck::cast_slice(work.ring);
            let ring = Rows::ring(&ring, needed.start, self.done_stride * size_of::<F>(), self.ring_slots);
            if self.treatment.finishes() || self.height_blocks.span > MOST_TERMS {
                for rows in self.height_blocks.runs(ready, self.batch) {
                    let len = strip.outputs.len() * self.channels;
                    let sums = Destination::scratch(work.done, self.done_stride, rows.clone(), len);
                    sum_rows::<F, F, F>(self.level, self.along_height(), &ring, sums);
                    self.store(work.done, self.done_stride, strip, to.part(rows));
                }
            } else if !ready.is_empty() {
                (self.narrow)(self.level, self.along_height(), &ring, to.part(ready));
            }
        }
    }

    /// A strip's part of the input and of the output.
    fn strip_of<'a, 'b>(
        &self,
        strip: &Strip<F>,
        input: &Rows<'a>,
        rows: Range<usize>,
        output: &'b mut [u8],
    ) -> (Rows<'a>, Destination<'b>) {
        let channels = self.treatment.output_channels(self.samples.channels);
        let stride = output.len() / rows.len();
        let bytes = &mut output[strip.outputs.start * channels * self.samples.to.size()..];
        let to = Destination {
            bytes,
            stride,
            rows,
            len: strip.outputs.len() * channels,
            room: if self.strips.len() == 1 { Room::NextRow } else { Room::Exact },
            cold: self.cold_output,
        };
        let pixel_bytes = self.treatment.input_pixel_bytes(self.samples);
        (input.skipping(strip.inputs.start * pixel_bytes, self.cold_input), to)
    }

    fn width_last(&self, input: &Rows, strip: &Strip<F>, work: &mut Work<F>, mut to: Destination) {
        let len = strip.inputs.len() * self.channels;
        let mut loaded = 0;
        for rows in self.height_blocks.runs(to.rows.clone(), self.batch) {
            if self.route == Route::WidthOnly {
                self.load_across(input, strip, rows.start..to.rows.end, &mut work.staging, work.done);
                self.store(work.done, self.done_stride, strip, to.part(rows));
                continue;
            } else if self.route == Route::HeightFirst {
                let sums = Destination::scratch(work.staging.wide, self.wide_stride, rows.clone(), len);
                (self.widen)(self.level, self.along_height(), input, sums);
            } else {
                self.height_from_ring(input, strip, work, rows.clone(), &mut loaded);
            }
            if let Some(across) = &strip.across {
                across.run(
                    self.level,
                    self.batch_of(work.staging.wide, work.done, rows.len()),
                    work.staging.tiles,
                );
                self.store(work.done, self.done_stride, strip, to.part(rows));
            } else {
                self.store(work.staging.wide, self.wide_stride, strip, to.part(rows));
            }
        }
    }

    /// Makes a batch of `rows` as wide as the input, block by block. The ring has had the input
    /// rows before `loaded`.
    fn height_from_ring(
        &self,
        input: &Rows,
        strip: &Strip<F>,
        work: &mut Work<F>,
        rows: Range<usize>,
        loaded: &mut usize,
    ) {
        let mut start = rows.start;
        while start < rows.end {
            let left = self.height_blocks.left_in_block(start % self.height.outputs());
            let block = start..rows.end.min(start + left);
            start = block.end;
            let needed = self.height.repeated_reach(block.clone());
            *loaded = needed.start.max(*loaded);
            while *loaded < needed.end {
                let slot = *loaded & (self.ring_slots - 1);
                let sources = *loaded..needed.end.min(*loaded + self.ring_slots - slot);
                *loaded = sources.end;
                let slots = &mut work.ring[slot * self.wide_stride..];
                self.load(input, strip, sources, slots, work.staging.spare);
            }
            let ring = bytemuck::cast_slice(work.ring);
            let ring = Rows::ring(&ring, 0, self.wide_stride * size_of::<F>(), self.ring_slots);
            let sums = &mut work.staging.wide[(block.start - rows.start) * self.wide_stride..];
            let sums =
                Destination::scratch(sums, self.wide_stride, block, strip.inputs.len() * self.channels);
            sum_rows::<F, F, F>(self.level, self.along_height(), &ring, sums);
        }
    }

    fn batch_of<'a>(&self, from: &'a [F], to: &'a mut [F], rows: usize) -> Batch<'a, F> {
        Batch { from, from_stride: self.wide_stride, to, to_stride: self.done_stride, rows }
    }
}

impl<F: Real> Kernel for Blend<F> {
    fn tables(&self) -> [&Table; 2] {
        [&self.depth, &self.height]
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        let mut work = self.work(scratch)?;
        for strip in &self.strips {
            let (input, to) = self.strip_of(strip, input, rows.clone(), output);
            match self.route {
                Route::WidthFirst => self.width_first(&input, strip, &mut work, to),
                _ => self.width_last(&input, strip, &mut work, to),
            }
        }
        Ok(())
    }
}
