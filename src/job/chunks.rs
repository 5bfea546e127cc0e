//! Resizes an array that is never in one place, a chunk at a time.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;

use super::error::Error;
use super::loan::Loan;
use super::opening::{Opener, open_reference};
use super::prepare::{Look, Preparation, Prepared};
use super::report::Remark;
use super::runner::Job;
use super::spec::Spec;
use super::steps::Steps;
use super::view::{View, ViewMut};
use crate::array::run_bands;
use crate::format::{Capabilities, Data, Format, Source};
use crate::image::Info;
use crate::kernel::{Resampler, Samples};
use crate::memory::Buffer;
use crate::plan::{Operator, Window};
use crate::problem::refuse;
use crate::sample::DType;
use crate::survey::{Judgement, Subject, Verdict};
use crate::text::shape_text;

/// What an error calls the input.
const THE_ARRAY: &str = "the chunked array";

/// The plan for an array whose result is made in chunks, in any order and on any machine. Whatever
/// their sizes, they hold the same bits as [`Job::resize_array`] gives.
///
/// ```
/// use ndarray::{Array2, s};
/// use upsamp::job::{Job, Spec, Target, Verdict};
///
/// let x = Array2::from_shape_fn((50, 8), |(y, x)| ((y * x) as f32).sin());
/// let job = Job::new(Spec::to(Target::scale(&[1.5])));
/// let chunks = job.plan_chunks(upsamp::DType::F32, x.shape(), Verdict::NotOne)?;
///
/// // Rows 30 to 40 of the result need these of the input, and no others.
/// let rows = chunks.reach(0, &[30..40])?.remove(0);
/// let mut chunk = Array2::<f32>::zeros((10, 12));
/// chunks.resize(&job, &[30, 0], x.slice(s![rows, ..]), chunk.view_mut())?;
/// assert_eq!(chunk.into_dyn(), job.resize_array::<f32>(x.view(), None)?.array.slice(s![30..40, ..]).into_dyn());
/// # Ok::<(), upsamp::job::Error>(())
/// ```
pub struct Chunks {
    input: Info,
    steps: Steps,
    wants_verdict: bool,
}

impl Job {
    /// Plans the resize of an array of this type and shape, and reads nothing. `verdict` counts where
    /// [`Chunks::wants_verdict`] says so. The setting `limit` does not apply.
    ///
    /// # Errors
    ///
    /// If the settings do not suit the array, or need all of its values, as `range=auto` does.
    pub fn plan_chunks(&self, dtype: DType, shape: &[usize], verdict: Verdict) -> Result<Chunks, Error> {
        self.on_chunks(|| {
            let spec = &Spec { limit: isize::MAX as usize, ..self.spec.clone() };
            if spec.argmax {
                refuse!(Settings: "`argmax` does not work in chunks"; "resize the scores, and take their argmax");
            }
            let reference = open_reference(spec, spec.target.reference())?;
            let mut info = Info::tensor(dtype, shape);
            Opener::new(spec, reference.as_ref()).name_axes(&mut info, spec.layout.as_ref())?;
            let reopen = |_| Ok(Source::of(Format::npy(), info.clone(), Data::stored(|_, _| unreadable())));
            let preparation = Preparation::new(spec, &Capabilities::TENSOR, reopen(1)?, &reopen, reference.as_ref())?;
            let wants_verdict = matches!(preparation.look(), Look::Verdict);
            let verdict = if wants_verdict { verdict } else { Verdict::NotOne };
            let Prepared { steps, input, .. } = preparation.settle(Judgement { verdict, ..Judgement::default() })?;
            Ok(Chunks { input, steps, wants_verdict })
        })
    }

    fn on_chunks<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T, Error> {
        self.attempt_on("resize", || THE_ARRAY.to_owned(), work)
    }
}

fn unreadable() -> Result<()> {
    refuse!("all of it would have to be read, to see that its values fit the new type";
        "give `range=LO,HI`, and for floats `skip_nan` too; or leave out `dtype`, and convert the result")
}

impl Chunks {
    /// The whole result's description.
    pub fn info(&self) -> &Info {
        &self.steps.output
    }

    /// What there is to say about the plan.
    pub fn remarks(&self) -> &[Remark] {
        &self.steps.remarks
    }

    /// Whether the mode depends on the verdict. If so, [`judge`](Self::judge) some of the input, and plan again.
    pub fn wants_verdict(&self) -> bool {
        self.wants_verdict
    }

    /// Whether `part`, some boxes of the input that are joined along any axis, shows a label map.
    ///
    /// # Errors
    ///
    /// If it has another type or number of axes than the input.
    pub fn judge<'a>(&self, job: &Job, part: impl Into<View<'a>>) -> Result<Verdict, Error> {
        let part = part.into();
        job.on_chunks(|| {
            if (part.dtype(), part.shape().len()) != (self.input.dtype, self.input.shape().len()) {
                refuse!(Settings: "the part is not one of {}", self.input.labelled_shape(); "cut it from the input");
            }
            let part = part.arranged(&self.input.axes.stream_order());
            let (planes, lengths, channels) = self.extents(part.shape());
            let subject = Subject { planes, lengths, channels, ..Subject::from(&self.input) };
            let loan = Loan::new(part);
            Ok(Look::Verdict.at(loan.data(true), &subject, Path::new(""))?.0.verdict)
        })
    }

    /// For each range of the result along `axis`, the range of the input that it needs.
    ///
    /// # Errors
    ///
    /// If a range is empty or lies outside the result.
    pub fn reach(&self, axis: usize, outputs: &[Range<usize>]) -> Result<Vec<Range<usize>>, Error> {
        let windows = self.windows(axis, outputs).map_err(|error| Error::new(&error))?;
        Ok(windows.iter().map(|window| window.first_input..window.first_input + window.inputs).collect())
    }

    /// Makes the box of the result that starts at `corner` and has the shape of `output`. `input` is the
    /// box that [`reach`](Self::reach) names along each axis.
    ///
    /// # Errors
    ///
    /// If either array has another shape or type than that, or memory runs out.
    pub fn resize<'a>(
        &self,
        job: &Job,
        corner: &[usize],
        input: impl Into<View<'a>>,
        output: impl Into<ViewMut<'a>>,
    ) -> Result<(), Error> {
        let (input, output) = (input.into(), output.into());
        job.on_chunks(|| {
            let operator = self.windowed(corner, &input, &output)?;
            let order = self.input.axes.stream_order();
            self.run(&operator, &input.arranged(&order), output.arranged(&order))
        })
    }

    /// Which of the operator's three axes this one of the array's is, if any.
    fn operator_axis(&self, axis: usize) -> Option<usize> {
        let order = self.input.axes.stream_order();
        Some(
            2 - order[self.input.axes.spatial_places()]
                .iter()
                .rev()
                .position(|&shown| shown == Some(axis))?,
        )
    }

    /// The planes, the spatial lengths and the channels of a shape in the stream's order.
    fn extents(&self, shape: &[usize]) -> (usize, [usize; 3], usize) {
        let (spatial, mut lengths) = (self.input.axes.spatial_places(), [1; 3]);
        lengths[3 - spatial.len()..].copy_from_slice(&shape[spatial.clone()]);
        (shape[..spatial.start].iter().product(), lengths, shape[spatial.end..].iter().product())
    }

    fn windows(&self, axis: usize, outputs: &[Range<usize>]) -> Result<Vec<Window>> {
        let shape = self.info().shape();
        let fits =
            |range: &Range<usize>| !range.is_empty() && shape.get(axis).is_some_and(|&len| range.end <= len);
        if !outputs.iter().all(fits) {
            refuse!(Settings: "a chunk is empty, or lies outside {}", shape_text(&shape); "cut it from the result's shape");
        }
        match self.operator_axis(axis) {
            Some(own) => Ok(self.steps.operator.windows(own, outputs)?),
            None => Ok(outputs.iter().map(Window::unchanged).collect()),
        }
    }

    /// The operator for one chunk, once the arrays are seen to fit it.
    fn windowed(&self, corner: &[usize], input: &View, output: &ViewMut) -> Result<Operator> {
        let (mut spatial, mut needed) = ([Window::unchanged(&(0..1)); 3], Vec::new());
        for (axis, (&start, &len)) in corner.iter().zip(output.0.shape()).enumerate() {
            let window = self.windows(axis, std::slice::from_ref(&(start..start.saturating_add(len))))?[0];
            self.operator_axis(axis).into_iter().for_each(|own| spatial[own] = window);
            needed.push(window.inputs);
        }
        let ranks = [needed.len(), output.0.shape().len()];
        let types = [self.input.dtype, self.info().dtype];
        if input.shape() != needed
            || ranks != [self.input.shape().len(); 2]
            || [input.dtype(), output.0.dtype] != types
        {
            refuse!(Settings: "the chunk is made from {} of {}, into {}", shape_text(&needed), types[0], types[1];
                "give the box that `reach` names");
        }
        Ok(Operator { window: Some(spatial), ..self.steps.operator })
    }

    /// Both arrays are in the stream's order.
    fn run(&self, operator: &Operator, input: &View, mut output: ViewMut) -> Result<()> {
        let Steps { samples, conversion, geometry, fill, .. } = &self.steps;
        let (planes, _, channels) = self.extents(input.shape());
        let resampler =
            Resampler::new(operator, Samples { planes, channels, ..*samples }, conversion.treatment.clone())?;
        let copied;
        let from = match input.as_bytes().filter(|_| input.dtype() != DType::Bool) {
            Some(bytes) => bytes,
            None => {
                copied = Loan::new(input.clone()).data(false).read_all(input.bytes())?;
                &copied[..]
            }
        };
        let make = |to: &mut [u8]| {
            run_bands(&resampler, from, to)?;
            if geometry.outside() > 0 {
                geometry.fill_outside_of(
                    operator.window,
                    0..resampler.output_rows,
                    to,
                    &fill[..samples.to.size()],
                );
            }
            Ok(())
        };
        if let Some(to) = output.as_bytes() {
            return make(to);
        }
        let mut made = Buffer::zeroed(output.0.bytes())?;
        make(&mut made).map(|()| output.write_at(0, &made))
    }
}

impl std::fmt::Debug for Chunks {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Chunks").field("info", self.info()).finish_non_exhaustive()
    }
}
