//! Puts the kernels of one resize together, and tells its callers how to cut it into bands.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;

use super::interface::{Kernel, Samples, Scratch, convert};
use super::lanes::MOST_LANES;
use super::mend::Mend;
use super::pick::Pick;
use super::rows::Rows;
use super::treat::Treatment;
use super::vote::Vote;
use super::widen::Widened;
use super::{cpu, device};
use crate::error::Result;
use crate::plan::{Device, Method, Operator, Table, rows_read};

pub(crate) struct Resampler {
    kernel: Box<dyn Kernel>,
    pub device: Device,
    pub input_rows: usize,
    pub input_row_bytes: usize,
    pub output_rows: usize,
    pub output_row_bytes: usize,
    /// How long all of it takes one core, to within a factor of 3 or so.
    pub rough_nanoseconds: usize,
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
        let between = cpu::working_type(operator, samples);
        let [before, after] = treatment.clone().for_types(samples).split();
        Ok(Some([
            Self::new(&first, Samples { to: between, ..samples }, before)?,
            Self::new(&second, Samples { from: between, ..samples }, after)?,
        ]))
    }

    pub(super) fn at_level(
        level: Level,
        operator: &Operator,
        samples: Samples,
        treatment: Treatment,
    ) -> Result<Self> {
        device::check_device(operator, samples)?;
        let mut treatment = treatment.for_types(samples);
        let widening = treatment.widening.take();
        let channels =
            widening.map_or(treatment.output_channels(samples.channels), |wider| wider.channels[1]);
        let (input, output) = operator.lengths();
        // An empty batch never runs, so the lengths of its axes must cost nothing.
        let nothing = Operator::identity([1; 3], Method::Pick);
        let input_row_bytes = input[2] * treatment.input_pixel_bytes(samples);
        let mut kernel =
            kernel(level, if samples.planes == 0 { &nothing } else { operator }, samples, treatment)?;
        if let Some(widening) = widening {
            kernel = Box::new(Widened { kernel, widening, level, dtype: samples.to });
        }
        Ok(Self {
            device: operator.device,
            rough_nanoseconds: rough_nanoseconds(operator, samples),
            input_rows: samples.planes * input[0] * input[1],
            input_row_bytes,
            output_rows: samples.planes * output[0] * output[1],
            output_row_bytes: output[2] * channels * samples.to.size(),
            kernel,
        })
    }

    /// The same resize, with each band given to `around`, which runs it.
    pub(crate) fn wrapped(
        self: Arc<Self>,
        around: impl Fn(&Self, &Rows, Range<usize>, &mut [u8], &mut Scratch) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { kernel: Box::new(Wrapped(self.clone(), around)), ..*self }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn chain(&self) -> Option<&crate::gpu::Chain> {
        self.kernel.chain()
    }

    /// The input rows that the output `rows` read. Neither end falls as `rows` moves on.
    pub(crate) fn reach(&self, rows: Range<usize>) -> Range<usize> {
        rows_read(self.kernel.tables(), rows)
    }

    /// Whether `reach` gives whole slices, as it does where an output slice reads others than its own.
    pub(crate) fn reads_whole_slices(&self) -> bool {
        !self.kernel.tables()[0].is_identity()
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

    /// As `rows_for`, in whole tiles of the transposing kernel, which has a row in each lane.
    pub(crate) fn band_rows(&self, output_bytes: usize, input_bytes: usize) -> usize {
        (self.rows_for(output_bytes, input_bytes) / MOST_LANES).max(1) * MOST_LANES
    }

    /// `output` is exactly the output `rows`, which are not empty.
    pub(crate) fn run(
        &self,
        input: &Rows,
        rows: Range<usize>,
        output: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        self.kernel.run(input, rows, output, scratch)
    }
}

fn rough_nanoseconds(operator: &Operator, samples: Samples) -> usize {
    const ADDITIONS_PER_NANOSECOND: f64 = 40.0;
    const BYTES_PER_NANOSECOND: f64 = 64.0;
    let count = |lengths: [usize; 3]| {
        lengths.iter().chain([&samples.planes, &samples.channels]).map(|&n| n as f64).product::<f64>()
    };
    let (inputs, outputs) = (count(operator.lengths().0), count(operator.lengths().1));
    let additions = if operator.method == Method::Pick { 0.0 } else { outputs * operator.additions() as f64 };
    let bytes = inputs * samples.from.size() as f64 + outputs * samples.to.size() as f64;
    (additions / ADDITIONS_PER_NANOSECOND + bytes / BYTES_PER_NANOSECOND) as usize
}

fn kernel(
    level: Level,
    operator: &Operator,
    samples: Samples,
    treatment: Treatment,
) -> Result<Box<dyn Kernel>> {
    if operator.method == Method::Blend || operator.device == Device::Gpu {
        return filter(level, operator, samples, treatment);
    }
    let pixel_bytes = treatment.input_pixel_bytes(samples);
    let copy: Box<dyn Kernel> = match operator.method {
        Method::Vote => Box::new(Vote::new(level, operator, samples)?),
        _ => Box::new(Pick::new(level, operator.tables(false)?, pixel_bytes)?),
    };
    if !treatment.changes_bytes(samples) {
        return Ok(copy);
    }
    let width = operator.lengths().1[2];
    let conversion = filter(level, &Operator::identity([1, 1, width], Method::Blend), samples, treatment)?;
    Ok(Box::new(Converted { copy, conversion, row_bytes: width * pixel_bytes }))
}

/// The device's filter, followed by `Mend` where missing values need it.
fn filter(
    level: Level,
    operator: &Operator,
    samples: Samples,
    treatment: Treatment,
) -> Result<Box<dyn Kernel>> {
    let copies = operator.is_identity() && !treatment.changes_bytes(samples);
    if treatment.needs_mending(samples) && !copies {
        Ok(Box::new(Mend::new(level, operator, samples, treatment)?))
    } else {
        device::filter(level, operator, samples, treatment)
    }
}

/// A kernel that only copies, and then one that changes the type or the values.
struct Converted {
    copy: Box<dyn Kernel>,
    conversion: Box<dyn Kernel>,
    /// Of the rows between the two.
    row_bytes: usize,
}

impl Kernel for Converted {
    fn tables(&self) -> [&Table; 2] {
        self.copy.tables()
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        let mut copied = std::mem::take(&mut scratch.unconverted);
        self.copy.run(input, rows.clone(), copied.set_len(rows.len() * self.row_bytes)?, scratch)?;
        convert(&*self.conversion, &copied, rows, output, scratch)?;
        scratch.unconverted = copied;
        Ok(())
    }
}

struct Wrapped<F>(Arc<Resampler>, F);

impl<F> Kernel for Wrapped<F>
where
    F: Fn(&Resampler, &Rows, Range<usize>, &mut [u8], &mut Scratch) -> Result<()> + Send + Sync,
{
    fn tables(&self) -> [&Table; 2] {
        self.0.kernel.tables()
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        self.1(&self.0, input, rows, output, scratch)
    }
}
