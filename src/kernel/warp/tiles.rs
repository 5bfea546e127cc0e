//! Cuts a band into tiles, and finds the columns of each that can be other than zero.
//!
//! Zeros give zero in every mode, and masks and stripped scans are mostly zeros. Looking through the
//! box that a tile reads takes a small part of the time that sampling it does.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use crate::plan::Warp;

/// Tiles are trimmed by this many columns at a time. Smaller steps would look through more overlap.
const TRIM_COLUMNS: usize = 16;
const TILE_ROWS: usize = 8;

/// A few rows of each slice of a band.
pub(super) struct Tile {
    /// Along j.
    pub rows: Range<usize>,
    pub slices: Range<usize>,
}

/// The tiles that hold these `rows` of a volume. The first and the last slice may have more.
pub(super) fn tiles(rows: Range<usize>, height: usize) -> impl Iterator<Item = Tile> {
    let slices = rows.start / height..rows.end.div_ceil(height);
    let top = slices.start * height;
    let within = if slices.len() == 1 { rows.start - top..rows.end - top } else { 0..height };
    let tile =
        move |first: usize| Tile { rows: first..within.end.min(first + TILE_ROWS), slices: slices.clone() };
    (within.start..within.end).step_by(TILE_ROWS).map(tile)
}

impl Tile {
    /// Its columns, less those at either end that read nothing but zeros.
    pub(super) fn occupied(&self, warp: &Warp, frame: &[u8], pixel_bytes: usize) -> Range<usize> {
        let lengths = warp.frame_lengths();
        let is_blank = |columns: Range<usize>| {
            let voxels = warp.voxels_read([columns, self.rows.clone(), self.slices.clone()]);
            dispatch!(crate::simd::level(), simd => are_zeros(simd, frame, lengths, pixel_bytes, &voxels))
        };
        let (mut start, mut end) = (0, warp.grid.output[0]);
        while start < end && is_blank(start..end.min(start + TRIM_COLUMNS)) {
            start = end.min(start + TRIM_COLUMNS);
        }
        while start + TRIM_COLUMNS < end && is_blank(end - TRIM_COLUMNS..end) {
            end -= TRIM_COLUMNS;
        }
        start..end
    }
}

/// Whether a box of the frame is all zeros. It looks at whole vectors, so what follows a row may say no.
#[inline(always)]
fn are_zeros<S: Simd>(
    simd: S,
    frame: &[u8],
    [width, height, _]: [usize; 3],
    pixel_bytes: usize,
    voxels: &[Range<usize>; 3],
) -> bool {
    let [columns, rows, slices] = voxels.clone();
    let (row_bytes, vectors) = (width * pixel_bytes, (columns.len() * pixel_bytes).div_ceil(S::u8s::LEN));
    for slice in slices {
        let mut bits = S::u8s::splat(simd, 0);
        for vector in 0..vectors {
            let first = slice * height * row_bytes + columns.start * pixel_bytes + vector * S::u8s::LEN;
            for row in rows.clone() {
                let start = first + row * row_bytes;
                let Some(bytes) = frame.get(start..start + S::u8s::LEN) else { return false };
                bits |= S::u8s::from_slice(simd, bytes);
            }
        }
        if bits.simd_ne(0).any_true() {
            return false;
        }
    }
    true
}
