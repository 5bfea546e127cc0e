//! An array in memory as a job's output or input.

use std::path::Path;

use anyhow::Result;
use ndarray::{ArrayD, ArrayView, ArrayViewMutD, Dimension};

use super::error::Error;
use super::guard::Inputs;
use super::opening::{Opener, check_limit, open_reference};
use super::prepare::Preparation;
use super::report::{Placement, Remark, Report};
use super::resize::Task;
use super::runner::Job;
use super::spec::Spec;
use super::writing::output_format;
use crate::format::{Capabilities, Data, Format, Pump, Source};
use crate::image::{Axes, Info, Kind, Layout};
use crate::memory::{self, Buffer};
use crate::problem::refuse;
use crate::sample::Sample;
use crate::text::shape_text;

/// A file's samples in memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image<T> {
    /// In real units, and in the shape that Pillow, tifffile or nibabel would give: H×W×C for a
    /// picture, and i×j×k for a volume, whose memory is then in Fortran order.
    pub array: ArrayD<T>,
    /// Its description, which [`Job::save`] takes.
    pub info: Info,
    /// Where the file's samples lie in it, unless their axes were flipped, swapped or rotated.
    pub placement: Option<Placement>,
    /// What there is to say about how it was made.
    pub remarks: Vec<Remark>,
}

impl Info {
    /// Describes an array of your own for [`Job::save`]. Set its [`space`](Self::space) to place it.
    ///
    /// # Errors
    ///
    /// If the layout does not have one letter for each axis.
    pub fn of_array<T: Sample>(shape: &[usize], layout: &Layout) -> Result<Self, Error> {
        let axes = layout.axes(shape).map_err(|error| Error::new(&error))?;
        Ok(Self::new(Kind::Tensor, T::DTYPE, Axes::gathered(&axes)))
    }
}

impl Job {
    /// Reads a file, resized to the target, as samples of type `T`. That takes the place of `dtype`.
    ///
    /// # Errors
    ///
    /// If the settings do not suit the file, it is damaged, or `T` cannot hold its values.
    pub fn load<T: Sample>(&self, path: impl AsRef<Path>) -> Result<Image<T>, Error> {
        let path = path.as_ref();
        self.attempt("load", path, || {
            let spec = &Spec { dtype: Some(T::DTYPE), ..self.spec.clone() };
            let reference = open_reference(spec, spec.target.reference())?;
            let opener = Opener::new(spec, reference.as_ref());
            let input = opener.input(path)?;
            let reopen = |reduction| opener.open(&input, reduction);
            let source = reopen(1)?;
            let holds = Capabilities { kind: source.info.kind, ..Capabilities::TENSOR };
            let prepared =
                Preparation::new(spec, &holds, source, &reopen, reference.as_ref())?.finish(path, None)?;
            let (info, mut remarks) = (prepared.steps.output.clone(), prepared.steps.remarks.clone());
            let placement = prepared.placement.clone();
            check_limit("output", &info, spec.limit)?;
            let mut samples = memory::zeroed::<T>(info.bytes() / size_of::<T>())?;
            let mut bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut samples);
            remarks
                .extend(prepared.run(self, &self.kept, |pipeline| pipeline.copy_to(&mut bytes))?.1.remarks);
            let to_shown = info.axes.reorder_from_shown().inverse();
            let array = ArrayD::from_shape_vec(to_shown.shape, samples)?.permuted_axes(to_shown.order);
            Ok(Image { array, info, placement, remarks })
        })
    }

    /// Writes `array` to a file, resized to the target. `info` comes from [`load`](Self::load) or
    /// [`Info::of_array`], and has the array's shape. The array is copied once.
    ///
    /// ```
    /// use upsamp::image::{Affine, Info, Space};
    /// use upsamp::job::{Job, Spec};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("mask.nii.gz");
    /// let mask = ndarray::Array3::<u8>::ones((4, 5, 6));
    /// let mut info = Info::of_array::<u8>(mask.shape(), &"ijk".parse()?)?;
    /// info.space = Some(Space::anatomical(Affine::IDENTITY));
    ///
    /// let job = Job::new(Spec::default());
    /// job.save(&path, mask.view(), &info)?;
    /// assert_eq!(job.load::<u8>(&path)?.array, mask.into_dyn());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the shapes differ, the format cannot hold the array, or the file may not or cannot be written.
    pub fn save<T: Sample, D: Dimension>(
        &self,
        path: impl AsRef<Path>,
        array: ArrayView<T, D>,
        info: &Info,
    ) -> Result<Report, Error> {
        let (output, reference) = (path.as_ref(), self.spec.target.reference());
        self.attempt("save", output, || {
            let (format, inputs) = (Some(output_format(output, &self.spec)?), &Inputs::new(reference));
            // The output's name stands in for an input's, where a name breaks a tie.
            let task = Task {
                series: None,
                job: self,
                input: output,
                output,
                format,
                reference,
                inputs,
                kept: &self.kept,
                batch: None,
            };
            task.check_outputs()?;
            let source = source_of(array, info)?;
            let never = |_| anyhow::bail!("an array in memory is never opened again");
            task.run_from(source, &never, open_reference(&self.spec, reference)?.as_ref(), None)
        })
    }
}

fn source_of<T: Sample, D: Dimension>(array: ArrayView<T, D>, info: &Info) -> Result<Source> {
    if array.shape() != info.shape() {
        refuse!("the array has the shape {}, and its description {}", shape_text(array.shape()), info.labelled_shape();
            "describe it with Info::of_array");
    }
    let mut info = info.with_dtype(T::DTYPE);
    // The caller may have changed the samples.
    (info.colour.packed_bits, info.values.spread_from) = (None, None);
    info.colour.palette.take_if(|_| T::DTYPE != crate::sample::DType::U8);
    let streamed = array.into_dyn().permuted_axes(info.axes.reorder_from_shown().order);
    let mut samples = Buffer::zeroed(info.bytes())?;
    ArrayViewMutD::from_shape(streamed.shape(), bytemuck::cast_slice_mut(&mut samples))?.assign(&streamed);
    Ok(Source { compressed: false, ..Source::of(Format::npy(), info, Data::in_memory(samples)) })
}
