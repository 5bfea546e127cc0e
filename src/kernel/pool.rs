//! Max pooling with indices, and its inverse, on one plane of `[depth, height, width, channels]`.
//!
//! An index is flat within its plane and ignores channels, as PyTorch's `return_indices` is.

use crate::sample::Number;

#[derive(Clone, Copy)]
pub(crate) struct PoolAxis {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
}

impl PoolAxis {
    /// The length in ceil mode, where the last window may overhang but must start inside.
    pub(crate) fn output(&self) -> usize {
        let windows = self
            .input
            .saturating_add(self.stride)
            .saturating_add(self.stride - 1)
            .saturating_sub(self.kernel)
            / self.stride;
        windows.min(self.input.div_ceil(self.stride))
    }

    fn window(&self, output: usize) -> std::ops::Range<usize> {
        output * self.stride..(output * self.stride).saturating_add(self.kernel).min(self.input)
    }
}

/// Pools the output rows from `first_row` on. The first maximum wins; a NaN beats any number.
pub(crate) fn pool<T: Number>(
    plane: &[T],
    axes: [PoolAxis; 3],
    channels: usize,
    first_row: usize,
    values: &mut [T],
    indices: &mut [i64],
) {
    let [depth, height, width] = axes;
    let len = width.output() * channels;
    for ((values, indices), row) in values.chunks_mut(len).zip(indices.chunks_mut(len)).zip(first_row..) {
        let rows = depth
            .window(row / height.output())
            .flat_map(|z| height.window(row % height.output()).map(move |y| z * height.input + y));
        for (nth, source) in rows.enumerate() {
            for (output, (values, indices)) in
                values.chunks_exact_mut(channels).zip(indices.chunks_exact_mut(channels)).enumerate()
            {
                for (step, x) in width.window(output).enumerate() {
                    let index = source * width.input + x;
                    for ((most, place), &value) in
                        values.iter_mut().zip(&mut *indices).zip(&plane[index * channels..])
                    {
                        let wins = (nth + step == 0) | (value > *most) | value.partial_cmp(&value).is_none();
                        (*most, *place) = if wins { (value, index as i64) } else { (*most, *place) };
                    }
                }
            }
        }
    }
}

/// Where each pooled sample lies in the unpooled plane.
fn places(indices: &[i64], channels: usize) -> impl Iterator<Item = usize> {
    indices
        .iter()
        .zip((0..channels).cycle())
        .map(move |(&index, channel)| index as usize * channels + channel)
}

/// Writes each value at its index, in order, so that the later of two wins.
pub(crate) fn unpool<T: Copy>(values: &[T], indices: &[i64], channels: usize, plane: &mut [T]) {
    places(indices, channels).zip(values).for_each(|(place, &value)| plane[place] = value);
}

pub(crate) fn unpool_backward<T: Copy>(plane: &[T], indices: &[i64], channels: usize, values: &mut [T]) {
    places(indices, channels).zip(values).for_each(|(place, value)| *value = plane[place]);
}
