//! Predictors store each sample as its difference from the one a pixel to the left, which compresses better.

use std::num::Wrapping;
use std::ops::{Add, Sub};

use anyhow::Result;
use bytemuck::{Pod, cast_slice_mut};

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

/// Calls `function` with a row as wrapping integers of `size` bytes.
macro_rules! on_integers {
    ($function:ident($row:expr, $size:expr, $channels:expr)) => {
        match $size {
            1 => $function::<Wrapping<u8>>(cast_slice_mut($row), $channels),
            2 => $function::<Wrapping<u16>>(cast_slice_mut($row), $channels),
            4 => $function::<Wrapping<u32>>(cast_slice_mut($row), $channels),
            _ => $function::<Wrapping<u64>>(cast_slice_mut($row), $channels),
        }
    };
}

/// Turns a `row` of samples of `size` bytes into differences.
pub(super) fn apply_horizontal(row: &mut [u8], size: usize, channels: usize) {
    on_integers!(differences(row, size, channels));
}

pub(super) fn undo_horizontal(row: &mut [u8], size: usize, channels: usize) {
    on_integers!(running_sums(row, size, channels));
}

/// Gives native samples whatever the file's byte order. `spare` is as long as `row`.
pub(super) fn undo_floating_point(row: &mut [u8], size: usize, channels: usize, spare: &mut [u8]) {
    spare.copy_from_slice(row);
    undo_horizontal(spare, 1, channels);
    for (byte, plane) in spare.chunks_exact(row.len() / size).rev().enumerate() {
        for (sample, &value) in row.chunks_exact_mut(size).zip(plane) {
            sample[byte] = value;
        }
    }
}

fn differences<T: Pod + Sub<Output = T>>(row: &mut [T], channels: usize) {
    for at in (channels..row.len()).rev() {
        row[at] = row[at] - row[at - channels];
    }
}

fn running_sums<T: Pod + Add<Output = T>>(row: &mut [T], channels: usize) {
    match channels {
        1 => running_sums_in_registers::<T, 1>(row),
        3 => running_sums_in_registers::<T, 3>(row),
        4 => running_sums_in_registers::<T, 4>(row),
        _ => (channels..row.len()).for_each(|at| row[at] = row[at] + row[at - channels]),
    }
}

/// This need not wait for each sum to be stored and loaded again.
fn running_sums_in_registers<T: Pod + Add<Output = T>, const CHANNELS: usize>(row: &mut [T]) {
    let mut sums = [T::zeroed(); CHANNELS];
    for pixel in row.as_chunks_mut::<CHANNELS>().0 {
        for (sum, sample) in sums.iter_mut().zip(pixel) {
            *sum = *sum + *sample;
            *sample = *sum;
        }
    }
}
