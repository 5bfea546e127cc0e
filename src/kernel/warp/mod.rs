//! Samples a volume on a grid that is rotated or sheared against its own.
//!
//! `walk` finds where a run of outputs lies in the frame, and a `Sampler` then makes them. The
//! separable kernels come before and after: they make the frame, and they convert the result. So
//! there is no edge rule here, and blends see only f32 and f64.

#![allow(clippy::needless_range_loop, reason = "these loops unroll only if no adaptor is left as a call")]

mod interpolate;
mod labels;
#[cfg(test)]
mod tests;
mod tiles;
mod walk;

use std::ops::Range;

use fearless_simd::Level;

use super::cpu;
use super::interface::{Samples, Scratch};
use super::resampler::Resampler;
use super::rows::Rows;
use super::treat::{Missing, Treatment};
use crate::error::Result;
use crate::plan::{Method, Operator, Sampling, Warp};
use crate::sample::DType;
use tiles::tiles;
use walk::{Places, SCRATCH_BYTES, Sampler, Walk};

/// A cache line of the frame serves several output slices. A band has this many, and is made a row of
/// each at a time, so that the line is fetched once and not for each.
const BAND_SLICES: usize = 8;
/// A band that neither reads nor writes this much is not worth handing out.
const SMALLEST_BAND_BYTES: usize = 128 << 10;
/// Larger bands would leave the memory for few workers.
const LARGEST_BAND_BYTES: usize = 2 << 20;
/// A small output is cut finer, so that it too keeps a few threads busy.
const FEWEST_BANDS: usize = 16;

pub(crate) struct Warper {
    pub warp: Warp,
    /// Makes the frames from the input.
    pub framer: Resampler,
    pub volumes: usize,
    /// Of one output volume.
    pub volume_rows: usize,
    pub output_row_bytes: usize,
    walk: Walk,
    sampler: Box<dyn Sampler>,
    /// In a frame, and in what the sampler makes.
    pixel_bytes: usize,
    /// Changes the type and the values of what the sampler makes, unless that is the output already.
    finisher: Option<Resampler>,
}

impl Warper {
    pub(crate) fn new(warp: &Warp, samples: Samples, treatment: &Treatment) -> Result<Self> {
        Self::at_level(crate::simd::level(), warp, samples, treatment)
    }

    fn at_level(level: Level, warp: &Warp, samples: Samples, treatment: &Treatment) -> Result<Self> {
        // A scan's fourth channel is no opacity.
        let treatment = Treatment { weigh_by_alpha: false, ..treatment.clone() }.for_types(samples);
        let (framed, [width, height, depth]) = (frame_type(warp, samples), warp.grid.output);
        let sampler = match warp.sampling {
            Sampling::Nearest | Sampling::Vote => labels::sampler(warp, samples)?,
            _ if framed == DType::F64 => {
                interpolate::sampler::<f64>(level, warp, samples.channels, &treatment)
            }
            _ => interpolate::sampler::<f32>(level, warp, samples.channels, &treatment),
        };
        let before = treatment_for_framing(warp, &treatment);
        let rows = Samples { planes: depth * height, from: framed, ..samples };
        let finisher = || {
            Resampler::at_level(
                level,
                &Operator::identity([1, 1, width], Method::Blend),
                rows,
                treatment.clone(),
            )
        };
        Ok(Self {
            warp: warp.clone(),
            framer: Resampler::at_level(level, &warp.framing, Samples { to: framed, ..samples }, before)?,
            volumes: samples.planes,
            volume_rows: depth * height,
            output_row_bytes: width * treatment.output_channels(samples.channels) * samples.to.size(),
            walk: Walk::new(level, warp)?,
            sampler,
            pixel_bytes: samples.channels * framed.size(),
            finisher: treatment.changes_bytes(rows).then(finisher).transpose()?,
        })
    }

    /// How many output rows are best made at once.
    pub(crate) fn band_rows(&self) -> usize {
        let [width, height, _] = self.warp.grid.output;
        let row_bytes = self.output_row_bytes.max(width * self.pixel_bytes);
        let total = self.volumes * self.volume_rows;
        let read_for_each = self.framer.output_rows * self.framer.output_row_bytes / total;
        let fewest = SMALLEST_BAND_BYTES.div_ceil(row_bytes.max(read_for_each));
        (BAND_SLICES * height).min(total / FEWEST_BANDS).min(LARGEST_BAND_BYTES / row_bytes).max(fewest)
    }

    /// Makes these `rows` of one volume. `frame` has at least the slices that `Warp::slices_read` names.
    /// Outputs outside the input are filled in later.
    pub(crate) fn run(
        &self,
        frame: &[u8],
        rows: Range<usize>,
        output: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Some(finisher) = &self.finisher else { return self.sample(frame, rows, output, scratch) };
        let mut sampled = std::mem::take(&mut scratch.unconverted);
        self.sample(frame, rows.clone(), sampled.set_len(rows.len() * finisher.input_row_bytes)?, scratch)?;
        finisher.run(
            &Rows::whole(&&sampled[..], rows.start, finisher.input_row_bytes),
            rows,
            output,
            scratch,
        )?;
        scratch.unconverted = sampled;
        Ok(())
    }

    fn sample(
        &self,
        frame: &[u8],
        rows: Range<usize>,
        output: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let [width, height, _] = self.warp.grid.output;
        let (mut places, row_bytes) = (Places::default(), width * self.pixel_bytes);
        let scratch = scratch.rows.set_len(SCRATCH_BYTES)?;
        for tile in tiles(rows.clone(), height) {
            let occupied = tile.occupied(&self.warp, frame, self.pixel_bytes);
            let in_turn = tile.rows.flat_map(|j| tile.slices.clone().map(move |k| k * height + j));
            for row in in_turn.filter(|row| rows.contains(row)) {
                let output = &mut output[(row - rows.start) * row_bytes..][..row_bytes];
                self.sample_row(frame, (row, &occupied), output, &mut places, scratch)?;
            }
        }
        Ok(())
    }

    /// Samples the columns of `row` that are `occupied` and inside the input. The others get zeros.
    fn sample_row(
        &self,
        frame: &[u8],
        (row, occupied): (usize, &Range<usize>),
        output: &mut [u8],
        places: &mut Places,
        scratch: &mut [u8],
    ) -> Result<()> {
        let (inside, bytes) = (self.warp.grid.inside(row), self.pixel_bytes);
        let columns = inside.start.max(occupied.start)..inside.end.min(occupied.end);
        output[..columns.start * bytes].fill(0);
        output[columns.end * bytes..].fill(0);
        for start in columns.clone().step_by(Places::MOST) {
            let end = columns.end.min(start + Places::MOST);
            self.walk.locate(self.warp.grid.row_start(row), start..end, places);
            self.walk.prefetch(frame, bytes, row, places);
            self.sampler.sample(frame, places, &mut output[start * bytes..end * bytes], scratch)?;
        }
        Ok(())
    }
}

/// The type of a frame's samples: the input's where they are copied, and else that of the sums.
fn frame_type(warp: &Warp, samples: Samples) -> DType {
    match warp.sampling {
        Sampling::Nearest | Sampling::Vote => samples.from,
        _ => cpu::working_type(&warp.framing, samples),
    }
}

/// Leaves values as they are stored, and has a prefilter step around the missing ones.
fn treatment_for_framing(warp: &Warp, treatment: &Treatment) -> Treatment {
    let missing = match treatment.missing {
        _ if warp.framing.method == Method::Pick => return Treatment::default(),
        // Without the voxel itself, the weights of its spline coefficient mean nothing.
        Missing::Skip if warp.sampling == Sampling::Spline => Missing::Keep,
        missing => missing,
    };
    Treatment { missing, nodata: treatment.nodata, ..Treatment::default() }
}
