//! Max pooling with indices, and its inverse, on planes of `[depth, height, width, channels]`.
//!
//! An index is flat within its plane and ignores channels, as PyTorch's `return_indices` is.

use std::ops::Range;

use fearless_simd::dispatch;

use crate::error::Result;
use crate::memory;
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

    fn window(&self, output: usize) -> Range<usize> {
        output * self.stride..(output * self.stride).saturating_add(self.kernel).min(self.input)
    }
}

/// A pooling of any number of planes. Rows are counted through all of them.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    pub axes: [PoolAxis; 3],
    pub channels: usize,
}

impl Pool {
    /// The input rows that some output `rows` lie over. Where windows have depth, `rows` are whole slices.
    pub(crate) fn reach(&self, rows: Range<usize>) -> Range<usize> {
        let [depth, height, _] = self.axes;
        let ((first_plane, top), (last_plane, bottom)) =
            (self.windows(rows.start), self.windows(rows.end - 1));
        let row = |plane: usize, z: usize, y: usize| (plane * depth.input + z) * height.input + y;
        row(first_plane, top[0].start, top[1].start)..row(last_plane, bottom[0].end - 1, bottom[1].end)
    }

    /// An output row's plane, and its windows in depth and height.
    fn windows(&self, row: usize) -> (usize, [Range<usize>; 2]) {
        let [depth, height, _] = self.axes;
        let (slice, y) = (row / height.output(), row % height.output());
        (slice / depth.output(), [depth.window(slice % depth.output()), height.window(y)])
    }

    /// Makes the output `rows` from the `input` that they reach. The first maximum wins; a NaN beats any number.
    pub(crate) fn run<T: Number>(
        &self,
        input: &[T],
        rows: Range<usize>,
        values: &mut [T],
        indices: &mut [i64],
    ) -> Result<()> {
        let Self { axes: [depth, height, width], channels } = *self;
        let (first_row, len) = (self.reach(rows.clone()).start, width.output() * channels);
        let (mut rivals, mut lefts) = (memory::zeroed::<T>(len)?, memory::with_capacity(len)?);
        lefts.extend(
            (0..width.output()).flat_map(|x| std::iter::repeat_n((x * width.stride) as i64, channels)),
        );
        for ((values, indices), row) in values.chunks_mut(len).zip(indices.chunks_mut(len)).zip(rows) {
            let (plane, [slices, lines]) = self.windows(row);
            let sources = slices.flat_map(|z| lines.clone().map(move |y| z * height.input + y));
            for (nth, source) in sources.enumerate() {
                let start =
                    (plane * depth.input * height.input + source - first_row) * width.input * channels;
                let taps =
                    width.window(0).map(|x| (x, &input[start..][x * channels..width.input * channels]));
                for (x, samples) in taps {
                    let rivals = every_nth(samples, width.stride, channels, &mut rivals);
                    let index = (source * width.input + x) as i64;
                    contest(rivals, index, &lefts, nth + x == 0, values, indices);
                }
            }
        }
        Ok(())
    }
}

/// Every pixel at this `stride`, as far as `samples` and `room` go. Each window of a row gets one.
fn every_nth<'a, T: Copy>(samples: &'a [T], stride: usize, channels: usize, room: &'a mut [T]) -> &'a [T] {
    let step = stride.saturating_mul(channels);
    let len = room.len().min(samples.len().div_ceil(step) * channels);
    match (stride, channels) {
        (1, _) => return &samples[..len],
        // The compiler makes vector shuffles of the usual stride.
        (2, 1) => {
            room.iter_mut().zip(samples.as_chunks::<2>().0).for_each(|(to, pair)| *to = pair[0]);
            room[len - 1] = samples[2 * (len - 1)];
        }
        (_, 1) => room.iter_mut().zip(samples.iter().step_by(step)).for_each(|(to, &sample)| *to = sample),
        _ => {
            let pixels = room.chunks_exact_mut(channels).zip(samples.chunks(step));
            pixels.for_each(|(to, pixel)| to.copy_from_slice(&pixel[..channels]));
        }
    }
    &room[..len]
}

/// Lets each of `rivals` take its window's lead. Its index is `index` and its window's `lefts`.
fn contest<T: Number>(
    rivals: &[T],
    index: i64,
    lefts: &[i64],
    is_first: bool,
    values: &mut [T],
    indices: &mut [i64],
) {
    dispatch!(crate::simd::level(), _ => {
        for ((most, place), (&value, left)) in values.iter_mut().zip(indices).zip(rivals.iter().zip(lefts)) {
            let wins = is_first | (value > *most) | value.partial_cmp(&value).is_none();
            *most = std::hint::select_unpredictable(wins, value, *most);
            *place = std::hint::select_unpredictable(wins, index + left, *place);
        }
    });
}

/// Calls `visit` with each pooled sample, and with where it lies in the unpooled plane.
#[inline(always)]
fn with_places<S>(
    samples: impl Iterator<Item = S>,
    indices: &[i64],
    channels: usize,
    mut visit: impl FnMut(S, usize),
) {
    let mut channel = 0;
    for (sample, &index) in samples.zip(indices) {
        visit(sample, index as usize * channels + channel);
        channel = if channel + 1 == channels { 0 } else { channel + 1 };
    }
}

/// Writes each value at its index into zeros, in order, so that the later of two wins.
pub(crate) fn unpool<T: Number>(values: &[T], indices: &[i64], channels: usize, plane: &mut [T]) {
    bytemuck::fill_zeroes(plane);
    with_places(values.iter(), indices, channels, |&value, place| plane[place] = value);
}

pub(crate) fn unpool_backward<T: Number>(plane: &[T], indices: &[i64], channels: usize, values: &mut [T]) {
    with_places(values.iter_mut(), indices, channels, |value, place| *value = plane[place]);
}
