//! Slices in, slices out. No I/O.
//!
//! Data is `[planes, depth, height, width, channels]`, seen as a sequence of rows. A `Resampler`
//! makes any range of output rows from the input rows that it asks for, and gives the same bytes
//! however the ranges are cut.

mod across;
mod blend;
mod blocks;
mod columns;
mod kept;
mod lanes;
#[cfg(feature = "gpu")]
mod offload;
mod patterns;
mod permute;
mod pick;
#[cfg(feature = "cli")]
pub(crate) mod pool;
mod rows;
mod srgb;
mod sum;
#[cfg(test)]
mod tests;
mod treat;
mod vote;
mod windows;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::Level;

pub(crate) use kept::Kept;
pub(crate) use rows::Rows;
#[cfg(feature = "cli")]
pub(crate) use srgb::Srgb;
use treat::Stage;
pub(crate) use treat::Treatment;

use crate::error::{Error, Result};
use crate::memory::Buffer;
use crate::plan::{Device, Method, Operator, Table, rows_read};
use crate::sample::DType;
use {blend::Blend, pick::Pick, vote::Vote};

/// What a resize needs to know about its data, beyond the resized axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Samples {
    /// The product of the axes before the resized ones.
    pub planes: usize,
    /// The product of the axes after them.
    pub channels: usize,
    /// Whether the channels make one colour, and so one label.
    pub colour: bool,
    pub from: DType,
    pub to: DType,
}

/// Memory that one worker reuses from band to band.
#[derive(Default)]
pub(crate) struct Scratch {
    rows: Buffer,
    unconverted: Buffer,
}

impl Scratch {
    /// Runs `work` with this thread's own, which saves small jobs from clearing a new one each time.
    pub(crate) fn lend<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        const MOST_KEPT_BYTES: usize = 2 << 20;
        thread_local!(static KEPT: Cell<Scratch> = Cell::default());
        let mut scratch = KEPT.try_with(Cell::take).unwrap_or_default();
        let result = work(&mut scratch);
        if scratch.rows.len() + scratch.unconverted.len() <= MOST_KEPT_BYTES {
            KEPT.try_with(|kept| kept.set(scratch)).unwrap_or_default();
        }
        result
    }
}

trait Kernel: Send + Sync {
    /// The depth and height tables.
    fn tables(&self) -> [&Table; 2];
    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()>;
}

pub(crate) struct Resampler {
    kernel: Box<dyn Kernel>,
    /// Follows a kernel that only copies, where the type or the values must change too.
    conversion: Option<Box<Resampler>>,
    pub device: Device,
    #[cfg(feature = "gpu")]
    pub chain: Option<std::sync::Arc<crate::gpu::Chain>>,
    pub input_rows: usize,
    pub input_row_bytes: usize,
    pub output_rows: usize,
    pub output_row_bytes: usize,
}

impl Resampler {
    pub(crate) fn new(operator: &Operator, samples: Samples, treatment: Treatment) -> Result<Self> {
        Self::at_level(crate::simd::level(), operator, samples, treatment)
    }

    /// The same resize as two, with the slowest axis left to the second. Where that axis shrinks a
    /// lot, the rows between the two take far less memory than the input rows of one output do.
    pub(crate) fn in_two_stages(
        operator: &Operator,
        samples: Samples,
        treatment: &Treatment,
    ) -> Result<Option<[Self; 2]>> {
        let Some([first, second]) = operator.split() else { return Ok(None) };
        let between = if operator.device == Device::Cpu && needs_f64(operator, samples) {
            DType::F64
        } else {
            DType::F32
        };
        let stage = |stage: Stage| Treatment { stage, ..treatment.clone() };
        let first = Self::new(&first, Samples { to: between, ..samples }, stage(Stage::First))?;
        Ok(Some([first, Self::new(&second, Samples { from: between, ..samples }, stage(Stage::Second))?]))
    }

    fn at_level(level: Level, operator: &Operator, samples: Samples, treatment: Treatment) -> Result<Self> {
        let (input, output) = operator.lengths();
        let pixel_bytes = treatment.input_channels(samples.channels) * samples.from.size();
        let output_row_bytes = output[2] * treatment.output_channels(samples.channels) * samples.to.size();
        let unchanged = operator.axes.iter().all(|axis| axis.grid.is_identity());
        // Values are known to fit, so integers of one size have the same bytes in either type.
        let same_bytes = samples.from == samples.to
            || samples.from.size() == samples.to.size() && !samples.from.is_float() && !samples.to.is_float();
        let converts = !same_bytes || treatment.prepares() || treatment.finishes();
        let mut conversion = None;
        #[cfg(feature = "gpu")]
        let mut chain = None;
        check_device(operator, samples)?;
        let kernel: Box<dyn Kernel> = match operator.device {
            #[cfg(feature = "gpu")]
            Device::Gpu => {
                let offload = offload::Offload::new(operator, samples, &treatment)?;
                chain = Some(offload.chain.clone());
                Box::new(offload)
            }
            _ if operator.method == Method::Blend && (converts || !unchanged) => {
                match needs_f64(operator, samples) {
                    true => Box::new(Blend::<f64>::new(level, operator.tables(true)?, samples, treatment)?),
                    false => Box::new(Blend::<f32>::new(level, operator.tables(false)?, samples, treatment)?),
                }
            }
            _ => {
                if converts {
                    let identity = Operator::identity([1, 1, output[2]], Method::Blend);
                    conversion = Some(Box::new(Self::at_level(level, &identity, samples, treatment)?));
                }
                if operator.method == Method::Vote {
                    let [depth, height, width] = operator.axes.map(|axis| axis.nearest_table());
                    let nearest = Pick::new(level, [depth?, height?, width?], pixel_bytes)?;
                    Box::new(Vote::new(nearest, operator.tables(true)?, samples)?)
                } else {
                    Box::new(Pick::new(level, operator.tables(false)?, pixel_bytes)?)
                }
            }
        };
        Ok(Self {
            device: operator.device,
            #[cfg(feature = "gpu")]
            chain,
            kernel,
            conversion,
            input_rows: samples.planes * input[0] * input[1],
            input_row_bytes: input[2] * pixel_bytes,
            output_rows: samples.planes * output[0] * output[1],
            output_row_bytes,
        })
    }

    /// The input rows that the output `rows` read. Neither end falls as `rows` moves on.
    pub(crate) fn reach(&self, rows: Range<usize>) -> Range<usize> {
        rows_read(self.kernel.tables(), rows)
    }

    /// About how much input a band of this many rows reads.
    pub(crate) fn window_bytes(&self, rows: usize) -> usize {
        let start = self.output_rows / 2;
        self.reach(start..self.output_rows.min(start + rows)).len() * self.input_row_bytes
    }

    /// How many output rows it takes to write `output_bytes` or to read `input_bytes`.
    pub(crate) fn rows_for(&self, output_bytes: usize, input_bytes: usize) -> usize {
        let read_for_each = (self.input_rows * self.input_row_bytes).div_ceil(self.output_rows);
        (output_bytes / self.output_row_bytes).min(input_bytes / read_for_each).max(1)
    }

    /// `output` is exactly the output `rows`, which are not empty.
    pub(crate) fn run(
        &self,
        input: &Rows,
        rows: Range<usize>,
        output: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Some(conversion) = &self.conversion else {
            return self.kernel.run(input, rows, output, scratch);
        };
        let mut copied = std::mem::take(&mut scratch.unconverted);
        self.kernel.run(
            input,
            rows.clone(),
            copied.set_len(rows.len() * conversion.input_row_bytes)?,
            scratch,
        )?;
        conversion.run(
            &Rows::whole(&&copied[..], rows.start, conversion.input_row_bytes),
            rows,
            output,
            scratch,
        )?;
        scratch.unconverted = copied;
        Ok(())
    }
}

/// Fails where the device is missing, or cannot do this. Nothing falls back to the CPU.
pub(crate) fn check_device(operator: &Operator, samples: Samples) -> Result<()> {
    match operator.device {
        Device::Cpu => Ok(()),
        Device::Gpu if operator.method == Method::Vote => Err(Error::NotOnGpu("label mode")),
        Device::Gpu if samples.from.needs_f64() || samples.to.needs_f64() => {
            Err(Error::NotOnGpu("f64, nor 32- or 64-bit integers, which are computed in f64"))
        }
        Device::Gpu => device_name(Device::Gpu).map(drop),
    }
}

/// Opens the device.
pub(crate) fn device_name(device: Device) -> Result<&'static str> {
    match device {
        Device::Cpu => Ok("the CPU"),
        #[cfg(feature = "gpu")]
        Device::Gpu => Ok(&crate::gpu::Card::get()?.name),
        #[cfg(not(feature = "gpu"))]
        Device::Gpu => Err(Error::BuiltWithoutGpu),
    }
}

/// Each f32 addition may be off by 2⁻²⁴ of the largest value. Past these counts that could add up
/// to half a step of an integer type, or to 1e-5 of a float's range.
fn needs_f64(operator: &Operator, samples: Samples) -> bool {
    let safe_additions = if samples.to.size() == 1 { 1 << 15 } else { 1 << 7 };
    samples.from.needs_f64() || samples.to.needs_f64() || operator.additions() > safe_additions
}
