//! Runs a plan on ndarray views.

mod bands;
mod copy;
mod strided;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};

use crate::error::Error;
use crate::kernel::{Kept, Resampler, Samples, Treatment};
use crate::memory;
use crate::plan::Operator;
use crate::sample::{DType, Float, Sample};
use bands::collect_bands;
pub(crate) use bands::run_bands;
#[cfg(feature = "files")]
pub(crate) use copy::copy;
pub(crate) use strided::Views;

/// A resize of axes with known lengths, made by [`Resize::plan`](crate::Resize::plan).
///
/// It runs on arrays of any sample type whose last axes have those lengths; the axes before them
/// are a batch. Weights are computed on first use and kept. Work is spread over the current rayon
/// pool, and the result does not depend on its size.
///
/// Views may have any strides, such as Fortran order or channels-last memory. They give the same
/// bits, and are not copied as a whole.
pub struct Plan {
    pub(crate) operator: Operator,
    rank: usize,
    channels_last: bool,
    resamplers: Kept,
}

impl Plan {
    pub(crate) fn new(operator: Operator, rank: usize, channels_last: bool) -> Self {
        Self { operator, rank, channels_last, resamplers: Kept::default() }
    }

    /// The lengths of the resized axes in the output.
    pub fn output_lengths(&self) -> Vec<usize> {
        self.operator.lengths().1[3 - self.rank..].to_vec()
    }

    /// Resizes `input` into a new array in standard (C) order.
    ///
    /// # Errors
    ///
    /// If the shape does not fit the plan, or memory runs out.
    pub fn forward<T: Sample, D: Dimension>(&self, input: ArrayView<T, D>) -> Result<Array<T, D>, Error> {
        self.allocate(&self.operator, input)
    }

    /// Resizes `input` into the caller's array.
    ///
    /// ```
    /// use ndarray::{Array3, array};
    /// use upsamp::{Mode, Resize};
    ///
    /// let plan = Resize::scale(&[1.0, 2.0]).mode(Mode::Nearest).channels_last(true).plan(&[1, 2])?;
    /// let mut output = Array3::zeros((1, 4, 3));
    /// plan.forward_into(array![[[255u8, 0, 0], [0, 0, 255]]].view(), output.view_mut())?;
    /// assert_eq!(output, array![[[255, 0, 0], [255, 0, 0], [0, 0, 255], [0, 0, 255]]]);
    /// # Ok::<(), upsamp::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If either shape does not fit the plan, or memory runs out.
    pub fn forward_into<T: Sample, D: Dimension>(
        &self,
        input: ArrayView<T, D>,
        output: ArrayViewMut<T, D>,
    ) -> Result<(), Error> {
        self.run(&self.operator, input, output)
    }

    /// Turns the gradient with respect to the output into that with respect to the input.
    ///
    /// # Errors
    ///
    /// If the shape is not the forward output's, the mode is `Label`, or memory runs out.
    pub fn backward<T: Float, D: Dimension>(
        &self,
        grad_output: ArrayView<T, D>,
    ) -> Result<Array<T, D>, Error> {
        self.allocate(&self.operator.transposed()?, grad_output)
    }

    /// As [`backward`](Self::backward), but overwrites the caller's array.
    ///
    /// # Errors
    ///
    /// If either shape does not fit the plan, the mode is `Label`, or memory runs out.
    pub fn backward_into<T: Float, D: Dimension>(
        &self,
        grad_output: ArrayView<T, D>,
        grad_input: ArrayViewMut<T, D>,
    ) -> Result<(), Error> {
        self.run(&self.operator.transposed()?, grad_output, grad_input)
    }

    fn resized_axes(&self, found: usize) -> Result<Range<usize>, Error> {
        let needed = self.rank + usize::from(self.channels_last);
        let first = found.checked_sub(needed).ok_or(Error::Rank { needed, found })?;
        Ok(first..first + self.rank)
    }

    /// Checks `shape`. Returns the result's shape, and how the kernels see such data.
    pub(crate) fn result_of<T: Sample, D: Dimension>(
        &self,
        operator: &Operator,
        shape: D,
    ) -> Result<(D, Samples), Error> {
        let resized = self.resized_axes(shape.ndim())?;
        let with = |lengths: [usize; 3]| {
            let mut changed = shape.clone();
            changed.slice_mut()[resized.clone()].copy_from_slice(&lengths[3 - self.rank..]);
            changed
        };
        let (read, written) = operator.lengths();
        require_shape(with(read).slice(), shape.slice())?;
        let planes = shape.slice()[..resized.start].iter().product();
        let channels = shape.slice()[resized.end..].iter().product();
        Ok((with(written), Samples { planes, channels, colour: false, from: T::DTYPE, to: T::DTYPE }))
    }

    fn allocate<T: Sample, D: Dimension>(
        &self,
        operator: &Operator,
        input: ArrayView<T, D>,
    ) -> Result<Array<T, D>, Error> {
        let (shape, samples) = self.result_of::<T, D>(operator, input.raw_dim())?;
        if let Some(from) = input.as_slice().filter(|from| !from.is_empty()) {
            return new_array(shape, |len| {
                // The tables come second: for an output that cannot be had, they might be huge themselves.
                let room = memory::Unfilled::new(len)?;
                collect_bands(&*self.resampler(operator, samples)?, bytemuck::cast_slice(from), room)
            });
        }
        let mut output = zeros(shape)?;
        self.run(operator, input, output.view_mut())?;
        Ok(output)
    }

    fn run<T: Sample, D: Dimension>(
        &self,
        operator: &Operator,
        input: ArrayView<T, D>,
        output: ArrayViewMut<T, D>,
    ) -> Result<(), Error> {
        self.run_as(T::DTYPE, operator, input, output)
    }

    /// The samples are of `dtype`, and `T` is any type of its size.
    pub(crate) fn run_as<T: Sample, D: Dimension>(
        &self,
        dtype: DType,
        operator: &Operator,
        input: ArrayView<T, D>,
        mut output: ArrayViewMut<T, D>,
    ) -> Result<(), Error> {
        let (shape, samples) = self.result_of::<T, D>(operator, input.raw_dim())?;
        let samples = Samples { from: dtype, to: dtype, ..samples };
        require_shape(shape.slice(), output.shape())?;
        if output.is_empty() {
            return Ok(());
        }
        if let (Some(from), Some(to)) = (input.as_slice(), output.as_slice_mut()) {
            let resampler = self.resampler(operator, samples)?;
            return run_bands(&resampler, bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
        }
        let views = Views::new(
            input.view().into_dyn(),
            output.view_mut().into_dyn(),
            self.resized_axes(shape.ndim())?,
        );
        let (planes, channels) = views.planes_and_channels();
        views.resize(&*self.resampler(operator, Samples { planes, channels, ..samples })?)
    }

    pub(crate) fn resampler(&self, operator: &Operator, samples: Samples) -> Result<Arc<Resampler>, Error> {
        self.resamplers.get(operator, samples, &Treatment::default())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Plan").field("operator", &self.operator).finish_non_exhaustive()
    }
}

fn require_shape(expected: &[usize], found: &[usize]) -> Result<(), Error> {
    match expected == found {
        true => Ok(()),
        false => Err(Error::Shape { expected: expected.to_vec(), found: found.to_vec() }),
    }
}

/// An array of the samples that `make` gives, when it is told their number.
fn new_array<T, D: Dimension>(
    shape: D,
    make: impl FnOnce(usize) -> Result<Vec<T>, Error>,
) -> Result<Array<T, D>, Error> {
    let too_large = Error::OutOfMemory(usize::MAX);
    let len = shape.size_checked().ok_or(too_large.clone())?;
    Array::from_shape_vec(shape, make(len)?).map_err(|_| too_large)
}

pub(crate) fn zeros<T: Sample, D: Dimension>(shape: D) -> Result<Array<T, D>, Error> {
    new_array(shape, memory::zeroed)
}
