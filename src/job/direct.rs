//! Runs a resize that is nothing but its kernel straight from one array into another.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;

use super::prepare::Prepared;
use super::report::Remark;
use super::runner::Job;
use super::steps::Steps;
use super::view::{View, ViewMut, with_word};
use crate::array::{Views, run_bands};
use crate::image::{Info, Kind};
use crate::kernel::{Resampler, Rows, Samples, Treatment, has_non_finite};
use crate::memory::Buffer;
use crate::plan::Operator;
use crate::sample::DType;

/// Less than this, read and written, is done before anybody could cancel it.
const BRIEF_BYTES: usize = 1 << 20;

pub(super) struct Direct {
    operator: Operator,
    samples: Samples,
    treatment: Treatment,
    /// The places of the spatial axes in the stream, if the other axes may change sides around them.
    spatial: Option<Range<usize>>,
    /// The steps, if they have positions outside the input to fill.
    padded: Option<Steps>,
    may_spread: bool,
}

impl Direct {
    /// For steps that `Prepared::is_plain`.
    pub(super) fn resizing(steps: Steps, input: &Info) -> Self {
        let treatment = steps.conversion.treatment.clone();
        let direct = Self::new(steps.operator, steps.samples, treatment, input, &steps.output);
        let (may_spread, is_padded) = (steps.may_spread(), steps.geometry.outside() > 0);
        Self {
            spatial: direct.spatial.filter(|_| !is_padded),
            padded: is_padded.then_some(steps),
            may_spread,
            ..direct
        }
    }

    pub(super) fn new(
        operator: Operator,
        samples: Samples,
        treatment: Treatment,
        input: &Info,
        output: &Info,
    ) -> Self {
        let spatial = movable_around(input, output);
        Self { operator, samples, treatment, spatial, padded: None, may_spread: false }
    }

    /// Whether it can read this input, whose axes are in the stream's order.
    pub(super) fn reads(&self, input: &View) -> bool {
        is_readable(input, self.spatial.is_some())
    }

    /// As `reads`, before `prepared` is given up for it.
    pub(super) fn can_read(Prepared { steps, input: info, .. }: &Prepared, input: &View) -> bool {
        is_readable(input, steps.geometry.outside() == 0 && movable_around(info, &steps.output).is_some())
    }

    /// Both arrays are in the stream's order, and are not empty.
    pub(super) fn run(self: &Arc<Self>, job: &Job, input: &View, output: ViewMut) -> Result<Option<Remark>> {
        let is_brief = input.bytes() + output.0.bytes() < BRIEF_BYTES;
        let has_spread = self.may_spread.then(Arc::default);
        let resampler = |samples: Samples| -> Result<Arc<Resampler>> {
            let plain = job.kept.get(&self.operator, samples, &self.treatment)?;
            let needs_watching = !is_brief || self.may_spread || self.padded.is_some();
            Ok(if needs_watching { Arc::new(self.watched(plain, job, has_spread.clone())) } else { plain })
        };
        let result = self.resize(input, output, resampler);
        // That comes first, since it is why the bands stopped.
        job.canceller.check().and(result)?;
        Ok(has_spread.filter(|found| found.load(Relaxed)).map(|_| Remark::NanSpread))
    }

    fn resize(
        &self,
        input: &View,
        mut output: ViewMut,
        resampler: impl Fn(Samples) -> Result<Arc<Resampler>>,
    ) -> Result<()> {
        if let (Some(from), Some(to)) = (input.as_bytes(), output.as_bytes()) {
            run_bands(&*resampler(self.samples)?, from, to)?;
        } else if let Some(spatial) = self.spatial.clone() {
            with_word!(input.dtype(), T => {
                let views = Views::new(input.typed::<T>(), output.typed::<T>(), spatial);
                let (planes, channels) = views.planes_and_channels();
                views.resize(&*resampler(Samples { planes, channels, colour: false, ..self.samples })?)?;
            });
        } else {
            let mut whole = Buffer::zeroed(output.0.bytes())?;
            run_bands(&*resampler(self.samples)?, input.as_bytes().expect("`reads` was asked"), &mut whole)?;
            output.write_at(0, &whole);
        }
        Ok(())
    }

    /// Does what a pipeline does around each band.
    fn watched(
        self: &Arc<Self>,
        plain: Arc<Resampler>,
        job: &Job,
        has_spread: Option<Arc<AtomicBool>>,
    ) -> Resampler {
        let (direct, canceller) = (self.clone(), job.canceller());
        plain.wrapped(move |plain, input, rows, output, scratch| {
            if canceller.is_cancelled() {
                return Err(crate::Error::Conflict("the job was cancelled"));
            }
            plain.run(input, rows.clone(), output, scratch)?;
            if let Some(found) = has_spread.as_ref().filter(|_| direct.spreads(plain, input, &rows, output)) {
                found.store(true, Relaxed);
            }
            direct
                .padded
                .iter()
                .for_each(|steps| steps.geometry.fill_outside(rows.clone(), output, &steps.fill));
            Ok(())
        })
    }

    /// Whether a band has NaN or infinity. That of an enlargement is cleared sooner by its input.
    fn spreads(&self, resampler: &Resampler, input: &Rows, rows: &Range<usize>, output: &[u8]) -> bool {
        let read = resampler.reach(rows.clone());
        let is_cleared = read.len() * resampler.input_row_bytes < output.len()
            && !input.pieces(read).any(|piece| has_non_finite(self.samples.from, piece));
        !is_cleared && has_non_finite(self.samples.to, output)
    }
}

/// The places of the spatial axes, if the kernels may take any of the others for planes or for channels.
fn movable_around(input: &Info, output: &Info) -> Option<Range<usize>> {
    let has_lone_samples = input.kind == Kind::Tensor || input.channels() == 1;
    let is_alike = input.axes.inner() == output.axes.inner() && input.dtype.size() == output.dtype.size();
    (has_lone_samples && is_alike).then(|| input.axes.spatial_places())
}

fn is_readable(input: &View, takes_any_strides: bool) -> bool {
    // The kernels take a boolean for 0 or 1, and a caller's may be any byte.
    input.dtype() != DType::Bool && (takes_any_strides || input.0.is_contiguous())
}
