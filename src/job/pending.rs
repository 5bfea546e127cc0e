//! A job that is planned, and waits for an array to put its result in.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;

use super::direct::Direct;
use super::error::Error;
use super::grad::Backward;
use super::loan::Loan;
use super::prepare::Prepared;
use super::report::{Operation, Placement, Remark};
use super::runner::Job;
use super::view::{View, ViewMut};
use crate::format::Pump;
use crate::image::Info;
use crate::pipeline::Pipeline;
use crate::problem::refuse;
use crate::text::shape_text;

/// A result that is described but not yet made, so that its caller can allocate it. [`Job::finish`] makes it.
pub struct Pending<'a> {
    pub(super) outline: Arc<Outline>,
    pub(super) work: Work<'a>,
}

/// What is known of a result before it is made.
pub(super) struct Outline {
    info: Info,
    operation: Operation,
    placement: Option<Placement>,
    remarks: Vec<Remark>,
    shape: Vec<usize>,
    /// As `Axes::stream_order` gives it.
    stream_order: Vec<Option<usize>>,
    /// What an error calls the input.
    subject: String,
}

pub(super) enum Work<'a> {
    /// With the input in the stream's order.
    Direct(Arc<Direct>, View<'a>),
    Resize(Box<Prepared>, Option<Loan<'a>>),
    Backward(Box<Backward>, Option<Loan<'a>>),
}

impl Outline {
    pub(super) fn new(
        info: &Info,
        operation: &Operation,
        placement: Option<Placement>,
        remarks: &[Remark],
        subject: String,
    ) -> Arc<Self> {
        let (shape, stream_order) = (info.shape(), info.axes.stream_order());
        let (info, operation, remarks) = (info.clone(), operation.clone(), remarks.to_vec());
        Arc::new(Self { info, operation, placement, remarks, shape, stream_order, subject })
    }
}

impl Pending<'_> {
    /// The result's description.
    pub fn info(&self) -> &Info {
        &self.outline.info
    }

    /// What will be computed.
    pub fn operation(&self) -> &Operation {
        &self.outline.operation
    }

    /// Where the input's samples will lie in it, unless their axes are flipped, swapped or rotated.
    pub fn placement(&self) -> Option<&Placement> {
        self.outline.placement.as_ref()
    }

    /// The result's shape.
    pub fn shape(&self) -> &[usize] {
        &self.outline.shape
    }

    /// The result's axes, slowest first, in the order of memory that is written fastest. That is C order,
    /// but Fortran order for a volume, and channels stay on the side of the pixels where the input has them.
    pub fn memory_order(&self) -> Vec<usize> {
        let Outline { info, stream_order, .. } = &*self.outline;
        match &self.work {
            Work::Direct(_, input) if !input.0.is_contiguous() => {
                let sides = sides_in_memory(input, info.axes.spatial_places());
                let mut places: Vec<usize> = (0..stream_order.len()).collect();
                places.sort_by_key(|&place| sides[place]);
                places.into_iter().filter_map(|place| stream_order[place]).collect()
            }
            _ => stream_order.iter().flatten().copied().collect(),
        }
    }
}

/// For each axis, whether it lies before, among or after the `spatial` ones in memory. Where those
/// are not in their own order there, every axis keeps its side.
fn sides_in_memory(view: &View, spatial: std::ops::Range<usize>) -> Vec<std::cmp::Ordering> {
    use std::cmp::Ordering::{Equal, Greater, Less};
    let step = |axis: usize| {
        Some(view.0.strides()[axis].unsigned_abs()).filter(|&step| step > 0 && view.shape()[axis] > 1)
    };
    let steps = || spatial.clone().filter_map(step);
    let closest = steps().min().filter(|_| steps().is_sorted_by(|outer, inner| outer > inner));
    let side = |axis: usize| match step(axis).zip(closest) {
        _ if spatial.contains(&axis) => Equal,
        Some((step, closest)) if step < closest => Greater,
        Some(_) => Less,
        None => axis.cmp(&spatial.start),
    };
    (0..view.shape().len()).map(side).collect()
}

impl fmt::Debug for Pending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pending").field("info", self.info()).finish_non_exhaustive()
    }
}

impl Job {
    /// Makes a result that this job, or a clone of it, has planned. `output` may have any strides.
    /// Returns what there is to say about it.
    ///
    /// # Errors
    ///
    /// If `output` has another shape or type than the result, or a file turns out to be damaged.
    /// `output` may then be partly written.
    pub fn finish<'a>(&self, pending: Pending, output: impl Into<ViewMut<'a>>) -> Result<Vec<Remark>, Error> {
        let (Pending { outline, work }, output) = (pending, output.into());
        self.attempt_on("resize", || outline.subject.clone(), || {
            let (dtype, shape) = (output.0.dtype, output.0.shape());
            if (dtype, shape) != (outline.info.dtype, &outline.shape) {
                refuse!(Settings: "the result is {} of {}, and `out` is {} of {dtype}", shape_text(&outline.shape), outline.info.dtype, shape_text(shape);
                    "give an array of the result's shape and type");
            }
            let observed = self.run(work, output.arranged(&outline.stream_order))?;
            Ok(outline.remarks.iter().cloned().chain(observed).collect())
        })
    }

    fn run(&self, work: Work, output: ViewMut) -> Result<Vec<Remark>> {
        match work {
            Work::Direct(..) if output.0.bytes() == 0 => Ok(Vec::new()),
            Work::Direct(direct, input) => Ok(Vec::from_iter(direct.run(self, &input, output)?)),
            Work::Resize(prepared, _loan) => {
                Ok(prepared.run(self, &self.kept, |pipeline| drain(pipeline, output))?.1.remarks)
            }
            Work::Backward(backward, _loan) => {
                drain(&mut backward.pipeline(self)?, output).map(|()| Vec::new())
            }
        }
    }
}

/// Copies the bands into `output`, whose axes are in the stream's order.
fn drain(pipeline: &mut Pipeline, mut output: ViewMut) -> Result<()> {
    if let Some(bytes) = output.as_bytes() {
        return pipeline.fill(bytes);
    }
    pipeline.pump(1, &|_| Ok(()), &mut |band| {
        output.write_at(band.position(), &band.samples);
        Ok(())
    })
}
