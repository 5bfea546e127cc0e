//! Runs a plan on ndarray views.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};
use rayon::prelude::*;

use crate::error::Error;
use crate::kernel::{Kept, Resampler, Rows, Samples, Scratch, Treatment};
use crate::memory;
use crate::plan::{Device, Operator};
use crate::sample::{Float, Sample};

/// A band is at most about this much output, or twice this much input.
const BAND_BYTES: usize = 4 << 20;
/// Less work than this is not worth handing to another thread.
const SMALLEST_BAND_BYTES: usize = 64 << 10;

/// A resize of axes with known lengths, made by [`Resize::plan`](crate::Resize::plan).
///
/// It runs on arrays of any sample type whose last axes have those lengths; the axes before them
/// are a batch. Weights are computed on first use and kept. Work is spread over the current rayon
/// pool, and the result does not depend on its size.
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

    /// Resizes `input` into a new array.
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

    /// Checks `shape`. Returns the result's shape, and how the kernels see such data.
    pub(crate) fn result_of<T: Sample, D: Dimension>(
        &self,
        operator: &Operator,
        shape: D,
    ) -> Result<(D, Samples), Error> {
        let needed = self.rank + usize::from(self.channels_last);
        let first = shape.ndim().checked_sub(needed).ok_or(Error::Rank { needed, found: shape.ndim() })?;
        let with = |lengths: [usize; 3]| {
            let mut changed = shape.clone();
            changed.slice_mut()[first..first + self.rank].copy_from_slice(&lengths[3 - self.rank..]);
            changed
        };
        let (read, written) = operator.lengths();
        require_shape(with(read).slice(), shape.slice())?;
        let planes = shape.slice()[..first].iter().product();
        let channels = shape.slice()[first + self.rank..].iter().product();
        Ok((with(written), Samples { planes, channels, colour: false, from: T::DTYPE, to: T::DTYPE }))
    }

    fn allocate<T: Sample, D: Dimension>(
        &self,
        operator: &Operator,
        input: ArrayView<T, D>,
    ) -> Result<Array<T, D>, Error> {
        let (shape, _) = self.result_of::<T, D>(operator, input.raw_dim())?;
        let mut output = to_be_filled(shape)?;
        self.run(operator, input, output.view_mut())?;
        Ok(output)
    }

    fn run<T: Sample, D: Dimension>(
        &self,
        operator: &Operator,
        input: ArrayView<T, D>,
        mut output: ArrayViewMut<T, D>,
    ) -> Result<(), Error> {
        let (shape, samples) = self.result_of::<T, D>(operator, input.raw_dim())?;
        require_shape(shape.slice(), output.shape())?;
        if output.is_empty() {
            return Ok(());
        }
        let Some(from) = input.as_slice() else {
            let mut contiguous = to_be_filled(input.raw_dim())?;
            contiguous.assign(&input);
            return self.run(operator, contiguous.view(), output);
        };
        let Some(to) = output.as_slice_mut() else {
            output.assign(&self.allocate(operator, input)?);
            return Ok(());
        };
        run_bands(
            &*self.resampler(operator, samples)?,
            bytemuck::cast_slice(from),
            bytemuck::cast_slice_mut(to),
        )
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

pub(crate) fn to_be_filled<T: Sample, D: Dimension>(shape: D) -> Result<Array<T, D>, Error> {
    let too_large = Error::OutOfMemory(usize::MAX);
    let len = shape.size_checked().ok_or(too_large.clone())?;
    Array::from_shape_vec(shape, memory::uncleared(len)?).map_err(|_| too_large)
}

/// Resizes data that is all in memory.
pub(crate) fn run_bands(resampler: &Resampler, input: &[u8], output: &mut [u8]) -> Result<(), Error> {
    let rows = Rows::whole(&input, 0, resampler.input_row_bytes);
    let run =
        |range, output: &mut [u8]| Scratch::lend(|scratch| resampler.run(&rows, range, output, scratch));
    let total = output.len() + input.len() / 2;
    if total < 2 * SMALLEST_BAND_BYTES || rayon::current_num_threads() == 1 || resampler.device == Device::Gpu
    {
        return run(0..resampler.output_rows, output);
    }
    let bytes = (total / (4 * rayon::current_num_threads())).clamp(SMALLEST_BAND_BYTES, BAND_BYTES);
    // Whole tiles of the transposing kernel, unless that would leave threads idle.
    let fair_share = resampler.output_rows.div_ceil(rayon::current_num_threads());
    let band = resampler.rows_for(bytes, 2 * bytes).next_multiple_of(16).min(fair_share);
    let bands = output.par_chunks_mut(band * resampler.output_row_bytes).enumerate();
    bands.try_for_each(|(index, output)| {
        let start = index * band;
        run(start..start + output.len() / resampler.output_row_bytes, output)
    })
}
