//! Predictors store each sample as its difference from the one a pixel to the left, which compresses better.

use std::num::Wrapping;
use std::ops::{Add, Sub};

use anyhow::Result;
use bytemuck::{Pod, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, dispatch, u8x16, u16x8, u32x4, u64x2};

use super::shape::{PageShape, unsupported, whole};
use crate::format::ifd::{Directory, tag};

/// The numbers are those of the tag.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predictor {
    None = 1,
    Horizontal = 2,
    /// A row holds the highest byte of every sample, then the next, and so on, as differences of bytes.
    FloatingPoint = 3,
}

impl Predictor {
    pub(super) fn of(directory: &Directory, shape: &PageShape) -> Result<Self> {
        match whole(directory, tag::PREDICTOR, 1) {
            0 | 1 => Ok(Self::None),
            2 if !shape.is_packed() => Ok(Self::Horizontal),
            3 if !shape.is_packed() => Ok(Self::FloatingPoint),
            other => Err(unsupported(format!("predictor {other} on samples of {} bits", shape.bits))),
        }
    }
}

const VECTOR_BYTES: usize = 16;

/// Turns a `row` of samples of `size` bytes into differences.
pub(super) fn apply_horizontal(row: &mut [u8], size: usize, channels: usize) {
    match size {
        1 => differences::<u8>(row, channels),
        2 => differences::<u16>(row, channels),
        4 => differences::<u32>(row, channels),
        _ => differences::<u64>(row, channels),
    }
}

/// Undoes that for each of `rows`, which have `row_bytes`.
pub(super) fn undo_horizontal(rows: &mut [u8], row_bytes: usize, size: usize, channels: usize) {
    dispatch!(crate::simd::level(), simd => match size {
        1 => running_sums::<_, u8x16<_>>(simd, rows, row_bytes, channels),
        2 => running_sums::<_, u16x8<_>>(simd, rows, row_bytes, channels),
        4 => running_sums::<_, u32x4<_>>(simd, rows, row_bytes, channels),
        _ => running_sums::<_, u64x2<_>>(simd, rows, row_bytes, channels),
    });
}

/// Gives native samples whatever the file's byte order. `spare` is as long as `rows`.
pub(super) fn undo_floating_point(
    rows: &mut [u8],
    row_bytes: usize,
    size: usize,
    channels: usize,
    spare: &mut [u8],
) {
    spare.copy_from_slice(rows);
    undo_horizontal(spare, row_bytes, 1, channels);
    for (planes, row) in spare.chunks_exact(row_bytes).zip(rows.chunks_exact_mut(row_bytes)) {
        match size {
            1 => join_bytes::<1>(planes, row),
            2 => join_bytes::<2>(planes, row),
            4 => join_bytes::<4>(planes, row),
            _ => join_bytes::<8>(planes, row),
        }
    }
}

/// Makes samples of `N` bytes from a plane of each byte, the highest first.
fn join_bytes<const N: usize>(planes: &[u8], row: &mut [u8]) {
    let samples = row.as_chunks_mut::<N>().0;
    let planes: [&[u8]; N] =
        std::array::from_fn(|byte| &planes[(N - 1 - byte) * samples.len()..][..samples.len()]);
    for (nth, sample) in samples.iter_mut().enumerate() {
        *sample = std::array::from_fn(|byte| planes[byte][nth]);
    }
}

/// It goes from right to left, so that each sample is used before it is changed.
fn differences<T: Pod>(row: &mut [u8], channels: usize)
where
    Wrapping<T>: Sub<Output = Wrapping<T>>,
{
    /// Copying so many first shows the compiler that they can go in vectors.
    const RUN: usize = 32;
    let row = cast_slice_mut::<u8, Wrapping<T>>(row);
    let mut end = row.len();
    while end >= channels + RUN {
        end -= RUN;
        let lefts: [_; RUN] = std::array::from_fn(|nth| row[end - channels..][..RUN][nth]);
        row[end..][..RUN].iter_mut().zip(lefts).for_each(|(sample, left)| *sample = *sample - left);
    }
    (channels..end).rev().for_each(|at| row[at] = row[at] - row[at - channels]);
}

/// A vector is summed within itself, by adding it to itself 1, 2, 4 and 8 pixels further on. Only then
/// does it wait for the one before it, whose last pixel it adds throughout.
#[inline(always)]
fn running_sums<S: Simd, V>(simd: S, rows: &mut [u8], row_bytes: usize, channels: usize)
where
    V: SimdBase<S, Element: Pod, ByteVector = u8x16<S>> + Add<Output = V>,
    Wrapping<V::Element>: Add<Output = Wrapping<V::Element>>,
{
    /// A shuffle gives 0 for it.
    const NO_BYTE: u8 = u8::MAX;
    let (lanes, pixel) = (VECTOR_BYTES / size_of::<V::Element>(), channels * size_of::<V::Element>());
    let mut shifts = [u8x16::splat(simd, NO_BYTE); VECTOR_BYTES.ilog2() as usize];
    for (round, shift) in shifts.iter_mut().enumerate() {
        *shift =
            u8x16::from_fn(simd, |byte| byte.checked_sub(pixel << round).map_or(NO_BYTE, |from| from as u8));
    }
    let last_pixel = u8x16::from_fn(simd, |byte| (VECTOR_BYTES.saturating_sub(pixel) + byte % pixel) as u8);
    for row in rows.chunks_exact_mut(row_bytes) {
        let row = cast_slice_mut::<u8, V::Element>(row);
        let in_vectors = if pixel <= VECTOR_BYTES { row.len() / lanes * lanes } else { 0 };
        let mut before = V::splat(simd, bytemuck::Zeroable::zeroed());
        for samples in row[..in_vectors].chunks_exact_mut(lanes) {
            let mut sums = V::from_slice(simd, samples);
            for shift in shifts {
                sums = sums + sums.swizzle_dyn_precise(shift);
            }
            before = sums + before.swizzle_dyn(last_pixel);
            before.store_slice(samples);
        }
        for at in in_vectors.max(channels)..row.len() {
            row[at] = (Wrapping(row[at]) + Wrapping(row[at - channels])).0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_are_those_of_the_definition_and_are_undone() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, channels) in
            [1, 2, 4, 8].into_iter().flat_map(|size| (1..19).map(move |channels| (size, channels)))
        {
            let len = random.usize(1..70) * channels * size;
            let mut row = crate::memory::Buffer::zeroed(len).unwrap();
            random.fill(&mut row);
            let original = row.to_vec();
            let number = |at: usize| {
                original[at * size..][..size].iter().rfold(0, |high, &low| high << 8 | u64::from(low))
            };
            let difference = |at: usize| number(at).wrapping_sub(at.checked_sub(channels).map_or(0, number));
            apply_horizontal(&mut row, size, channels);
            assert!(
                row.chunks(size)
                    .enumerate()
                    .all(|(at, sample)| *sample == difference(at).to_le_bytes()[..size])
            );
            undo_horizontal(&mut row, len, size, channels);
            assert_eq!(*row, original, "{channels} channels of {size} bytes");
        }
    }
}
