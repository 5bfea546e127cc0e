//! Resizes views with any strides, without a copy of the whole array.
//!
//! The kernels read `[planes, resized axes, channels]`, and the result does not depend on which of
//! the other axes count as planes and which as channels. So the axes are first put in the order of
//! memory, as far as that allows, which makes channels-last data contiguous. Whatever is still not
//! contiguous passes through a buffer, a band at a time. The resized axes always keep their order,
//! since the order of the passes changes the rounding.

use std::cmp::Reverse;
use std::ops::Range;

use ndarray::{ArrayViewD, ArrayViewMutD, Axis, Slice};
use rayon::prelude::*;

use super::bands::{Bands, CACHED_BAND_BYTES, run_band, run_bands};
use super::copy::{copy, fastest_axis};
use crate::error::Result;
use crate::kernel::Resampler;
use crate::memory::{self, Buffer, CACHE_LINE};
use crate::sample::Sample;

/// A pair of views whose axes are in the kernels' order.
pub(crate) struct Views<'a, T> {
    input: ArrayViewD<'a, T>,
    output: ArrayViewMutD<'a, T>,
    resized: Range<usize>,
}

/// Some whole rows of the output, and a part of the input that holds all that they read.
struct Band<'a, T> {
    input: ArrayViewD<'a, T>,
    output: ArrayViewMutD<'a, T>,
    first_input_row: usize,
    first_output_row: usize,
}

/// The order of axes that is nearest to that of memory, and the number of axes before the resized ones.
fn kernel_order(shape: &[usize], strides: &[isize], resized: Range<usize>) -> (Vec<usize>, usize) {
    let step = |axis: usize| strides[axis].unsigned_abs();
    let closest = resized.clone().filter(|&axis| shape[axis] > 1).map(step).min().unwrap_or(0);
    let mut others: Vec<usize> = (0..shape.len()).filter(|axis| !resized.contains(axis)).collect();
    others.sort_by_key(|&axis| Reverse(step(axis)));
    let (channels, planes): (Vec<_>, Vec<_>) =
        others.iter().partition(|&&axis| (1..closest).contains(&step(axis)));
    let count = planes.len();
    (planes.into_iter().chain(resized).chain(channels).collect(), count)
}

impl<'a, T: Sample> Views<'a, T> {
    /// The larger view settles the order, so that it is the smaller one that is copied, if either is.
    pub(crate) fn new(input: ArrayViewD<'a, T>, output: ArrayViewMutD<'a, T>, resized: Range<usize>) -> Self {
        let (order, planes) = match input.len() >= output.len() {
            true => kernel_order(input.shape(), input.strides(), resized.clone()),
            false => kernel_order(output.shape(), output.strides(), resized.clone()),
        };
        // With one more axis in front, there is always one to cut bands along.
        Self {
            input: input.permuted_axes(&order[..]).insert_axis(Axis(0)),
            output: output.permuted_axes(&order[..]).insert_axis(Axis(0)),
            resized: 1 + planes..1 + planes + resized.len(),
        }
    }

    pub(crate) fn planes_and_channels(&self) -> (usize, usize) {
        let shape = self.input.shape();
        (shape[..self.resized.start].iter().product(), shape[self.resized.end..].iter().product())
    }

    pub(crate) fn resize(mut self, resampler: &Resampler) -> Result<()> {
        if let (Some(input), Some(output)) = (self.input.as_slice(), self.output.as_slice_mut()) {
            return run_bands(resampler, bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output));
        }
        let wanted = Bands::new(resampler, CACHED_BAND_BYTES);
        let cut = self.cut(resampler, wanted.rows);
        let whole = Band { input: self.input, output: self.output, first_input_row: 0, first_output_row: 0 };
        let mut bands = Vec::new();
        cut.split(whole, 0, &mut bands)?;
        if wanted.in_parallel {
            bands
                .into_par_iter()
                .try_for_each_init(Default::default, |buffers, band| band.run(resampler, buffers))
        } else {
            let mut buffers = Default::default();
            bands.into_iter().try_for_each(|band| band.run(resampler, &mut buffers))
        }
    }

    /// Bands of about `rows` output rows.
    fn cut<'r>(&self, resampler: &'r Resampler, rows: usize) -> Cut<'r> {
        let (width, shape) = (self.resized.end - 1, self.output.shape());
        let rows = rows.min(resampler.rows_for(usize::MAX, MOST_COPIED_BYTES).max(LEAST_ROWS));
        let innermost = if resampler.reads_whole_slices() { self.resized.start } else { width - 1 };
        let fastest = [fastest_axis(&self.input.view()), fastest_axis(&self.output.view())];
        let rows_in_step = |axis: usize| shape[axis + 1..width].iter().product::<usize>();
        let suits = |&axis: &usize| rows_in_step(axis) <= rows || fastest.contains(&axis);
        let axis = (0..innermost).find(suits).unwrap_or(innermost);
        // Along an axis that is the fastest in memory, fewer steps would use only part of each cache line.
        let share = shape[axis].div_ceil(BANDS_AT_LEAST);
        let least = if fastest.contains(&axis) { (CACHE_LINE / size_of::<T>()).min(share) } else { 1 };
        Cut { resampler, axis, steps: (rows / rows_in_step(axis)).max(least), width }
    }
}

/// A band reads at most about this much, which a third-level cache holds, unless that leaves it so few
/// rows that it would mostly copy what its neighbours do too.
const MOST_COPIED_BYTES: usize = 2 << 20;
const LEAST_ROWS: usize = 8;
/// Whole cache lines are not worth fewer bands than this.
const BANDS_AT_LEAST: usize = 4;

/// Bands are `steps` long along `axis`, and one step along the axes before it.
struct Cut<'a> {
    resampler: &'a Resampler,
    axis: usize,
    steps: usize,
    /// The axis along a row.
    width: usize,
}

impl Cut<'_> {
    /// Appends the bands of `whole`, which has been cut along the axes before `axis`.
    fn split<'a, T>(&self, whole: Band<'a, T>, axis: usize, bands: &mut Vec<Band<'a, T>>) -> Result<()> {
        let rows_in_step = |shape: &[usize]| shape[axis + 1..self.width].iter().product::<usize>();
        let (input_rows, output_rows) =
            (rows_in_step(whole.input.shape()), rows_in_step(whole.output.shape()));
        let (mut rest, mut first_output_row) = (whole.output, whole.first_output_row);
        for step in 0.. {
            let steps = rest.len_of(Axis(axis)).min(if axis == self.axis { self.steps } else { 1 });
            if steps == 0 {
                break;
            }
            let output;
            (output, rest) = rest.split_at(Axis(axis), steps);
            let rows = first_output_row..first_output_row + steps * output_rows;
            let read = if axis == self.axis {
                let reach = self.resampler.reach(rows.clone());
                (reach.start - whole.first_input_row) / input_rows
                    ..(reach.end - whole.first_input_row).div_ceil(input_rows)
            } else {
                step..step + 1
            };
            let first_input_row = whole.first_input_row + read.start * input_rows;
            let input = whole.input.clone().slice_axis_move(Axis(axis), Slice::from(read));
            let band = Band { input, output, first_input_row, first_output_row };
            if axis == self.axis {
                memory::push(bands, band)?
            } else {
                self.split(band, axis + 1, bands)?
            }
            first_output_row = rows.end;
        }
        Ok(())
    }
}

impl<T: Sample> Band<'_, T> {
    fn run(mut self, resampler: &Resampler, [read, written]: &mut [Buffer; 2]) -> Result<()> {
        let input = match self.input.as_slice() {
            Some(samples) => bytemuck::cast_slice(samples),
            None => {
                copy(self.input.view(), contiguous(read, self.input.shape())?);
                &read[..]
            }
        };
        let run = |output: &mut [u8]| {
            run_band(resampler, (self.first_input_row, input), self.first_output_row, output)
        };
        if let Some(samples) = self.output.as_slice_mut() {
            return run(bytemuck::cast_slice_mut(samples));
        }
        run(written.set_len(self.output.len() * size_of::<T>())?)?;
        copy(contiguous(written, self.output.shape())?.view(), self.output);
        Ok(())
    }
}

/// `buffer` as an array of this shape.
fn contiguous<'a, T: Sample>(buffer: &'a mut Buffer, shape: &[usize]) -> Result<ArrayViewMutD<'a, T>> {
    let bytes = buffer.set_len(shape.iter().product::<usize>().saturating_mul(size_of::<T>()))?;
    Ok(ArrayViewMutD::from_shape(shape, bytemuck::cast_slice_mut(bytes)).expect("the buffer has that length"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_inside_the_resized_ones_become_channels() {
        let order = |strides: [isize; 4]| kernel_order(&[2, 3, 4, 5], &strides, 2..4);
        assert_eq!(order([60, 20, 5, 1]), (vec![0, 1, 2, 3], 2));
        assert_eq!(order([60, 1, 15, 3]), (vec![0, 2, 3, 1], 1));
        assert_eq!(order([1, 2, 6, 24]), (vec![2, 3, 1, 0], 0));
        assert_eq!(order([0, -20, 5, 1]), (vec![1, 0, 2, 3], 2));
    }
}
