//! An array in memory as a job's input or output.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ndarray::ArrayD;

use super::direct::Direct;
use super::error::Error;
use super::guard::Inputs;
use super::loan::Loan;
use super::opening::{Opener, check_limit, open_reference};
use super::pending::{Outline, Pending, Work};
use super::prepare::{Preparation, Prepared, Reopen};
use super::report::{Placement, Remark, Report};
use super::resize::Task;
use super::runner::Job;
use super::spec::Spec;
use super::view::View;
use super::writing::output_format;
use crate::format::{Capabilities, Input, Source};
use crate::image::{Info, inverse_order};
use crate::problem::refuse;
use crate::sample::{DType, Sample};
use crate::text::{quoted, shape_text};

/// What an error calls an input that is in memory.
const AN_ARRAY: &str = "the array";
const SOME_BYTES: &str = "<bytes>";

/// An image's samples in memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image<T> {
    /// In real units, and in the shape that Pillow, tifffile or nibabel would give: H×W×C for a
    /// picture, and i×j×k for a volume, whose memory is then in Fortran order.
    pub array: ArrayD<T>,
    /// Its description, which [`Job::save`] and [`Job::resize_array`] take.
    pub info: Info,
    /// Where the file's samples lie in it, unless their axes were flipped, swapped or rotated.
    pub placement: Option<Placement>,
    /// What there is to say about how it was made.
    pub remarks: Vec<Remark>,
}

impl Job {
    /// Reads a file, resized to the target, as samples of type `T`. That takes the place of `dtype`.
    ///
    /// # Errors
    ///
    /// If the settings do not suit the file, it is damaged, or `T` cannot hold its values.
    pub fn load<T: Sample>(&self, path: impl AsRef<Path>) -> Result<Image<T>, Error> {
        let job = self.with_spec(Spec { dtype: Some(T::DTYPE), ..self.spec.clone() });
        job.allocate(job.plan_file(path)?)
    }

    /// Resizes `array` into samples of type `T`, which takes the place of `dtype`.
    ///
    /// Without `info`, the result is what a `.npy` file of the array would give. With it, the array is
    /// the picture or the volume that `info` describes. It may have any strides, and is not copied whole.
    ///
    /// ```
    /// use ndarray::array;
    /// use upsamp::job::{Job, Spec, Target};
    ///
    /// let mask = array![[0u8, 1], [1, 1]];
    /// let doubled = Job::new(Spec::to(Target::scale(&[2.0]))).resize_array::<u8>(mask.view(), None)?;
    /// assert_eq!(doubled.array.shape(), [4, 4]);
    /// # Ok::<(), upsamp::job::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the settings do not suit the array, `info` has another shape, or `T` cannot hold the values.
    pub fn resize_array<'a, T: Sample>(
        &self,
        array: impl Into<View<'a>>,
        info: Option<&Info>,
    ) -> Result<Image<T>, Error> {
        let job = self.with_spec(Spec { dtype: Some(T::DTYPE), ..self.spec.clone() });
        job.allocate(job.plan_array(array, info)?)
    }

    /// Writes `array` to a file, resized to the target. `info` is as for [`resize_array`](Self::resize_array).
    ///
    /// ```
    /// use upsamp::DType;
    /// use upsamp::image::{Affine, Info, Space};
    /// use upsamp::job::{Job, Spec};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("mask.nii.gz");
    /// let mask = ndarray::Array3::<u8>::ones((4, 5, 6));
    /// let mut info = Info::of_volume(DType::U8, mask.shape())?;
    /// info.space = Some(Space::anatomical(Affine::IDENTITY));
    ///
    /// let job = Job::new(Spec::default());
    /// job.save(&path, mask.view(), Some(&info))?;
    /// assert_eq!(job.load::<u8>(&path)?.array, mask.into_dyn());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the shapes differ, the format cannot hold the array, or the file may not or cannot be written.
    pub fn save<'a>(
        &self,
        path: impl AsRef<Path>,
        array: impl Into<View<'a>>,
        info: Option<&Info>,
    ) -> Result<Report, Error> {
        let (output, array, reference) = (path.as_ref(), array.into(), self.spec.target.reference());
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
            let reference = open_reference(&self.spec, reference)?;
            let info = described(&array, info, &Opener::new(&self.spec, reference.as_ref()))?;
            let loan = Loan::new(array.arranged(&info.axes.stream_order()));
            let reopen = |_| Ok(loan.source(&info, !self.spec.argmax));
            task.run_from(reopen(1)?, &reopen, reference.as_ref(), None)
        })
    }

    /// Plans [`load`](Self::load), in the type that `dtype` or the file implies.
    ///
    /// # Errors
    ///
    /// If the settings do not suit the file, or it cannot be read.
    pub fn plan_file(&self, path: impl AsRef<Path>) -> Result<Pending<'static>, Error> {
        let path = path.as_ref();
        self.attempt("load", path, || self.plan_input(&Input::open(path, self.spec.limit)?))
    }

    /// As [`plan_file`](Self::plan_file), for a file's content.
    ///
    /// # Errors
    ///
    /// If the settings do not suit it, or it is of no known format.
    pub fn plan_bytes(&self, content: Vec<u8>) -> Result<Pending<'static>, Error> {
        let mut input = Input::in_memory(content);
        input.path = SOME_BYTES.into();
        self.attempt("load", &input.path, || self.plan_input(&input))
    }

    /// Plans [`resize_array`](Self::resize_array), in the type that `dtype` or the array implies.
    /// The plans for the last few shapes are kept.
    ///
    /// # Errors
    ///
    /// If the settings do not suit the array, or `info` has another shape.
    pub fn plan_array<'a>(
        &self,
        array: impl Into<View<'a>>,
        info: Option<&Info>,
    ) -> Result<Pending<'a>, Error> {
        let array = array.into();
        self.attempt_on(
            "resize",
            || AN_ARRAY.to_owned(),
            || match if info.is_none() { self.recent.plan(&array)? } else { None } {
                Some(pending) => Ok(pending),
                None => self.plan_anew(&array, info),
            },
        )
    }

    fn plan_input(&self, input: &Input) -> Result<Pending<'static>> {
        let reference = open_reference(&self.spec, self.spec.target.reference())?;
        let opener = Opener::new(&self.spec, reference.as_ref());
        let reopen = |reduction| opener.open(input, reduction);
        let prepared = prepare(&self.spec, &reopen, reference.as_ref(), &input.path)?;
        Ok(Pending {
            outline: outline(&prepared, quoted(&input.path)),
            work: Work::Resize(prepared.into(), None),
        })
    }

    fn plan_anew<'a>(&self, array: &View<'a>, given: Option<&Info>) -> Result<Pending<'a>> {
        let reference = open_reference(&self.spec, self.spec.target.reference())?;
        let info = described(array, given, &Opener::new(&self.spec, reference.as_ref()))?;
        let input = array.arranged(&info.axes.stream_order());
        let loan = Loan::new(input.clone());
        let reopen = |_| Ok(loan.source(&info, !self.spec.argmax));
        let prepared = prepare(&self.spec, &reopen, reference.as_ref(), Path::new(""))?;
        let outline = outline(&prepared, AN_ARRAY.to_owned());
        if !prepared.is_plain() || !Direct::can_read(&prepared, &input) {
            return Ok(Pending { outline, work: Work::Resize(prepared.into(), Some(loan)) });
        }
        let Prepared { steps, input: info, basis, .. } = prepared;
        let direct = Arc::new(Direct::resizing(steps, &info));
        // A reference is a file, which may be another by the next call.
        if let Some(basis) = basis.filter(|_| given.is_none() && reference.is_none()) {
            self.recent.keep(info, basis, direct.clone(), outline.clone());
        }
        Ok(Pending { outline, work: Work::Direct(direct, input) })
    }

    fn allocate<T: Sample>(&self, pending: Pending) -> Result<Image<T>, Error> {
        let (info, order) = (pending.info().clone(), pending.memory_order());
        let placement = pending.placement().cloned();
        let in_memory: Vec<usize> = order.iter().map(|&axis| pending.shape()[axis]).collect();
        let zeros = crate::array::zeros::<T, _>(ndarray::IxDyn(&in_memory));
        let mut array =
            zeros.map_err(|error| Error::new(&error.into()))?.permuted_axes(inverse_order(&order));
        let remarks = self.finish(pending, array.view_mut())?;
        Ok(Image { array, info, placement, remarks })
    }
}

/// An array holds whatever kind the input is of, in real units.
fn prepare(spec: &Spec, reopen: Reopen, reference: Option<&Info>, name: &Path) -> Result<Prepared> {
    let source: Source = reopen(1)?;
    let holds = Capabilities { kind: source.info.kind, ..Capabilities::TENSOR };
    let prepared = Preparation::new(spec, &holds, source, reopen, reference)?.finish(name, None)?;
    check_limit("output", &prepared.steps.output, spec.limit).map(|()| prepared)
}

fn outline(Prepared { steps, placement, .. }: &Prepared, subject: String) -> Arc<Outline> {
    Outline::new(&steps.output, &steps.operation, placement.clone(), &steps.remarks, subject)
}

/// The description that a job goes by, given the caller's.
fn described(array: &View, given: Option<&Info>, opener: &Opener) -> Result<Info> {
    let (dtype, layout) = (array.dtype(), opener.spec.layout.as_ref());
    let mut info = given.map_or_else(|| Info::tensor(dtype, array.shape()), |info| info.with_dtype(dtype));
    if array.shape() != info.shape() {
        refuse!("its shape is {}, and its description's {}", shape_text(array.shape()), info.labelled_shape(); "describe it anew");
    } else if layout.is_some() && info.axes.are_named() {
        refuse!("its axes have names already, {}", info.labelled_shape(); "leave out `layout`");
    }
    opener.name_axes(&mut info, layout)?;
    // The caller may have changed the samples.
    (info.colour.packed_bits, info.values.spread_from) = (None, None);
    info.colour.palette.take_if(|_| dtype != DType::U8);
    check_limit("input", &info, opener.spec.limit).map(|()| info)
}
