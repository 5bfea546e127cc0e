//! Runs the passes of a linear mode over a band, through a few rows that stay in cache.
//!
//! Depth always comes first, as rows are loaded: it then works on rows of the input's size, and
//! no resized slice has to be kept. The order of the other two follows from the tables alone,
//! never from the layout or the CPU, so that those cannot change a result.

use std::ops::Range;

use fearless_simd::Level;

use super::across::{Across, Batch, Strategy};
use super::lanes::{MOST_LANES, Real, vector_bytes};
use super::permute::{self, Lane, PAIRED_UNIT};
use super::rows::{Destination, Rows};
use super::sum::{MOST_TERMS, Pass, SumRows, sum_rows};
use super::treat::Treatment;
use super::windows::MOST_BYTES;
use super::{Kernel, Samples, Scratch};
use crate::error::Result;
use crate::plan::{Axis, Table};
use crate::sample::{DType, with_type};

/// Wider rows are cut into strips of about this many samples, which pass through the cache together.
const STRIP_SAMPLES: usize = 4096;
/// Strips that move down the rows together, so that the input is still read in long runs.
const STRIPS_ABREAST: usize = 16;
/// Each rounded weight can move a u8 result by 1/128. With this many, it stays within a half.
const MOST_PAIRED_TAPS: usize = 48;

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
    unit: Table,
    strips: Vec<Strip<F>>,
    route: Route,
    widen: SumRows,
    narrow: SumRows,
    /// Channels between `Treatment::prepare` and `Treatment::finish`.
    channels: usize,
    batch: usize,
    ring_slots: usize,
    wide_stride: usize,
    done_stride: usize,
    transposes: bool,
    /// Whether a permuting kernel takes rows straight from the input.
    reads_input: bool,
    /// Undoes the scale of whole weights, in the pass that follows them.
    gain: f64,
}

#[derive(Clone, Copy, PartialEq)]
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
    pub(super) fn new(
        level: Level,
        tables: [Table; 3],
        samples: Samples,
        treatment: Treatment,
    ) -> Result<Self> {
        let [depth, height, mut width] = tables;
        let channels = treatment.working_channels(samples.channels);
        let lanes = vector_bytes(level) / size_of::<F>();
        let plain = depth.is_identity() && !treatment.prepares();
        let pairs = (samples.from, samples.to) == (DType::U8, DType::U8)
            && !treatment.finishes()
            && width.span() <= MOST_PAIRED_TAPS;
        let direct = Lane::reading::<F>(samples.from)
            .filter(|_| plain)
            .map(|lane| if pairs && width.largest_weight() < 1.9 { Lane::Pair } else { lane });
        let route = if height.is_identity() {
            Route::WidthOnly
        } else if !width.is_identity() && width_first_is_cheaper::<F>(&height, &width, direct) {
            Route::WidthFirst
        } else if plain {
            Route::HeightFirst
        } else {
            Route::HeightFirstFromRing
        };
        let rows = if route == Route::WidthFirst { height.inputs() } else { height.outputs() };
        let direct = direct.filter(|_| route != Route::HeightFirst);
        if direct == Some(Lane::Pair) {
            // For every strategy, so that they all give the same result.
            width.make_whole(PAIRED_UNIT);
        }
        let rows = samples.planes * depth.outputs() * rows;
        let strategy =
            (!width.is_identity()).then(|| Strategy::choose::<F>(&width, channels, lanes, rows, direct).0);
        let strips = cut_strips(&width, strategy, channels, lanes);
        let batch = strategy.map_or(1, |strategy| strategy.batch(lanes));
        // An odd number of cache lines keeps the rows of a batch out of each other's cache sets.
        let stride = |pixels: Option<usize>| {
            (((pixels.unwrap_or(0) * channels).div_ceil(MOST_LANES) + 1) | 1) * MOST_LANES
        };
        let overread = if matches!(strategy, Some(Strategy::Permute(_))) { width.span() } else { 0 };
        Ok(Self {
            level,
            samples,
            treatment,
            unit: Axis::identity(1).table(false)?,
            route,
            widen: with_type!(samples.from, In => sum_rows::<F, In, F>),
            narrow: with_type!(samples.to, Out => sum_rows::<F, F, Out>),
            channels,
            batch,
            ring_slots: (height.span() + if route == Route::WidthFirst { batch } else { 0 })
                .next_power_of_two(),
            wide_stride: stride(strips.iter().map(|strip| strip.inputs.len() + overread).max()),
            done_stride: stride(strips.iter().map(|strip| strip.outputs.len()).max()),
            reads_input: direct.is_some(),
            gain: if direct == Some(Lane::Pair) { 1.0 / PAIRED_UNIT } else { 1.0 },
            transposes: strategy == Some(Strategy::Transpose),
            strips,
            depth,
            height,
        })
    }

    fn work<'a>(&self, scratch: &'a mut Scratch) -> Result<Work<'a, F>> {
        let (wide, done) = (self.batch * self.wide_stride, self.batch * self.done_stride);
        let ring = match self.route {
            Route::WidthFirst => self.strips.len().min(STRIPS_ABREAST) * self.ring_slots * self.done_stride,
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

    fn along_height(&self) -> Pass<'_> {
        Pass { table: &self.height, inner: 1, gain: self.gain }
    }

    fn copying(&self, gain: f64) -> Pass<'_> {
        Pass { table: &self.unit, inner: 1, gain }
    }

    /// Loads rows of the data as it is after the depth pass, ready for filtering.
    fn load(&self, input: &Rows, strip: &Strip<F>, rows: Range<usize>, to: &mut [F], spare: &mut [F]) {
        let (len, height) =
            (strip.inputs.len() * self.treatment.input_channels(self.samples.channels), self.height.inputs());
        if !self.treatment.prepares() {
            let pass = Pass { table: &self.depth, inner: height, gain: 1.0 };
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
                self.copying(1.0),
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

    /// Loads a batch of rows and resizes their width.
    fn load_across(
        &self,
        input: &Rows,
        strip: &Strip<F>,
        rows: Range<usize>,
        staging: &mut Staging<F>,
        to: &mut [F],
    ) {
        let Staging { wide, tiles, spare } = staging;
        let Some(across) = &strip.across else { return self.load(input, strip, rows, to, spare) };
        let Some(permutes) = across.permutes().filter(|_| self.reads_input) else {
            self.load(input, strip, rows.clone(), wide, spare);
            return across.run(self.level, self.batch_of(wide, to, rows.len()), tiles);
        };
        let mut from = [&[][..]; permute::ROWS];
        let copies = bytemuck::cast_slice_mut(wide).chunks_exact_mut(self.wide_stride * size_of::<F>());
        for ((from, row), copy) in from.iter_mut().zip(rows.clone()).zip(copies) {
            *from = input.row(row);
            // The last rows of a buffer have no room for the kernel to read past them.
            if from.len() < permutes.bytes_read() {
                copy[..from.len()].copy_from_slice(from);
                *from = copy;
            }
        }
        permutes.run(self.level, &from[..rows.len()], to, self.done_stride);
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
            self.copying(if self.route == Route::WidthOnly { self.gain } else { 1.0 }),
            &Rows::whole(&bytes, to.rows.start, stride * size_of::<F>()),
            to,
        );
    }

    fn width_first(
        &self,
        input: &Rows,
        strips: &[Strip<F>],
        rows: Range<usize>,
        output: &mut [u8],
        work: &mut Work<F>,
    ) {
        let (needed, stride) = (self.height.repeated_reach(rows.clone()), output.len() / rows.len());
        let (mut loaded, mut pending) = (needed.start, rows.clone());
        while !pending.is_empty() {
            let batch = loaded..(loaded + self.batch).min(needed.end);
            let slot = (loaded - needed.start) & (self.ring_slots - 1);
            loaded = batch.end;
            let ready = pending.start..self.height.first_unserved(pending.clone(), loaded);
            pending.start = ready.end;
            for (strip, ring) in strips.iter().zip(work.ring.chunks_mut(self.ring_slots * self.done_stride)) {
                let (input, mut to) = self.columns(strip, input, rows.clone(), output, stride);
                self.load_across(
                    &input,
                    strip,
                    batch.clone(),
                    &mut work.staging,
                    &mut ring[slot * self.done_stride..],
                );
                let ring = bytemuck::cast_slice(ring);
                let ring =
                    Rows::ring(&ring, needed.start, self.done_stride * size_of::<F>(), self.ring_slots);
                if self.treatment.finishes() || self.height.span() > MOST_TERMS {
                    for rows in batches(ready.clone(), self.batch) {
                        let sums = Destination::scratch(
                            work.done,
                            self.done_stride,
                            rows.clone(),
                            strip.outputs.len() * self.channels,
                        );
                        sum_rows::<F, F, F>(self.level, self.along_height(), &ring, sums);
                        self.store(work.done, self.done_stride, strip, to.part(rows));
                    }
                } else if !ready.is_empty() {
                    (self.narrow)(self.level, self.along_height(), &ring, to.part(ready.clone()));
                }
            }
        }
    }

    /// A strip's part of the input and of the output.
    fn columns<'a, 'b>(
        &self,
        strip: &Strip<F>,
        input: &Rows<'a>,
        rows: Range<usize>,
        output: &'b mut [u8],
        stride: usize,
    ) -> (Rows<'a>, Destination<'b>) {
        let channels = self.treatment.output_channels(self.samples.channels);
        let bytes = &mut output[strip.outputs.start * channels * self.samples.to.size()..];
        let to = Destination {
            bytes,
            stride,
            rows,
            len: strip.outputs.len() * channels,
            spill: self.strips.len() == 1,
        };
        let pixel_bytes = self.treatment.input_channels(self.samples.channels) * self.samples.from.size();
        (input.skipping(strip.inputs.start * pixel_bytes), to)
    }

    fn width_last(&self, input: &Rows, strip: &Strip<F>, work: &mut Work<F>, mut to: Destination) {
        let len = strip.inputs.len() * self.channels;
        let mut loaded = 0;
        for rows in batches(to.rows.clone(), self.batch) {
            if self.route == Route::WidthOnly {
                self.load_across(input, strip, rows.clone(), &mut work.staging, work.done);
                self.store(work.done, self.done_stride, strip, to.part(rows));
                continue;
            } else if self.route == Route::HeightFirst {
                let sums = Destination::scratch(work.staging.wide, self.wide_stride, rows.clone(), len);
                (self.widen)(self.level, self.along_height(), input, sums);
            } else {
                for (row, sum) in rows.clone().zip(work.staging.wide.chunks_mut(self.wide_stride)) {
                    let needed = self.height.repeated_reach(row..row + 1);
                    for source in loaded.max(needed.start)..needed.end {
                        let slot = &mut work.ring[(source & (self.ring_slots - 1)) * self.wide_stride..];
                        self.load(input, strip, source..source + 1, slot, work.staging.spare);
                    }
                    loaded = needed.end;
                    let ring = bytemuck::cast_slice(work.ring);
                    let ring = Rows::ring(&ring, 0, self.wide_stride * size_of::<F>(), self.ring_slots);
                    sum_rows::<F, F, F>(
                        self.level,
                        self.along_height(),
                        &ring,
                        Destination::scratch(sum, 0, row..row + 1, len),
                    );
                }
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
        let stride = output.len() / rows.len();
        if self.route == Route::WidthFirst {
            self.strips
                .chunks(STRIPS_ABREAST)
                .for_each(|strips| self.width_first(input, strips, rows.clone(), output, &mut work));
        } else {
            for strip in &self.strips {
                let (input, to) = self.columns(strip, input, rows.clone(), output, stride);
                self.width_last(&input, strip, &mut work, to);
            }
        }
        Ok(())
    }
}

fn batches(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..(start + len).min(range.end))
}

fn cut_strips<F: Real>(
    width: &Table,
    strategy: Option<Strategy>,
    channels: usize,
    lanes: usize,
) -> Vec<Strip<F>> {
    let count = (width.inputs().max(width.outputs()) * channels).div_ceil(STRIP_SAMPLES);
    // Whole blocks of vectors where pixels are small; enough pixels to outweigh the overlap.
    let pixels =
        width.outputs().div_ceil(count).next_multiple_of((64 / channels).next_power_of_two().max(16));
    let strip = |outputs: Range<usize>| {
        let inputs = width.reach(outputs.clone());
        let across = strategy
            .map(|strategy| Across::new(strategy, width, inputs.clone(), outputs.clone(), channels, lanes));
        Strip { inputs, outputs, across }
    };
    batches(0..width.outputs(), pixels).map(strip).collect()
}

/// Compares rough counts of cycles for one channel on the widest vectors, whatever the real ones.
fn width_first_is_cheaper<F: Real>(height: &Table, width: &Table, direct: Option<Lane>) -> bool {
    let [rows_in, rows_out, row_taps] =
        [height.inputs(), height.outputs(), height.tap_count()].map(|n| n as f64);
    let [wide, done] = [width.inputs(), width.outputs()].map(|n| n as f64);
    let across = |direct| Strategy::choose::<F>(width, 1, MOST_BYTES / size_of::<F>(), usize::MAX, direct).1;
    let load = if direct.is_some_and(|lane| lane != Lane::Real) { 1.5 } else { 1.0 };
    rows_in * across(direct) + row_taps * done < load * row_taps * wide + rows_out * (across(None) + done)
}
