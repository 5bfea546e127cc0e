//! Rows addressed by their number in the whole data, wherever they are kept.
//!
//! A row's slice runs on to the end of its buffer, so that a kernel can finish a short row with
//! a whole vector.

use std::ops::Range;
use std::slice::ChunksExactMut;

/// Rows in one buffer, in a ring, or in the chunks of a stream.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    chunks: &'a [&'a [u8]],
    first: usize,
    chunk_shift: u32,
    slot_mask: usize,
    pub(super) stride: usize,
    skip: usize,
    /// Whether they are too many to be in cache, so that it pays to ask for them early.
    pub(super) cold: bool,
}

impl<'a> Rows<'a> {
    /// Rows from number `first` on, `stride` bytes apart.
    pub(crate) fn whole(bytes: &'a &'a [u8], first: usize, stride: usize) -> Self {
        let chunks = std::slice::from_ref(bytes);
        Self {
            chunks,
            first,
            chunk_shift: usize::BITS - 1,
            slot_mask: usize::MAX,
            stride,
            skip: 0,
            cold: false,
        }
    }

    /// `slots` is a power of two, and row `first` is in slot 0.
    pub(super) fn ring(bytes: &'a &'a [u8], first: usize, stride: usize, slots: usize) -> Self {
        Self { slot_mask: slots - 1, ..Self::whole(bytes, first, stride) }
    }

    /// `chunk_rows` is a power of two, and row `first` starts the first chunk.
    pub(crate) fn chunked(chunks: &'a [&'a [u8]], first: usize, stride: usize, chunk_rows: usize) -> Self {
        Self {
            chunks,
            first,
            chunk_shift: chunk_rows.ilog2(),
            slot_mask: chunk_rows - 1,
            stride,
            skip: 0,
            cold: false,
        }
    }

    /// The same rows, less their first `bytes`.
    pub(super) fn skipping(self, bytes: usize, cold: bool) -> Self {
        Self { skip: bytes, cold, ..self }
    }

    #[inline(always)]
    pub(crate) fn row(&self, number: usize) -> &'a [u8] {
        let row = number - self.first;
        &self.chunks[row >> self.chunk_shift][(row & self.slot_mask) * self.stride + self.skip..]
    }

    /// The bytes of `rows`, in as few slices as they lie in. Not for a ring.
    pub(crate) fn pieces(&self, mut rows: Range<usize>) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let piece = self.row(rows.clone().next()?);
            let count = rows.len().min(piece.len() / self.stride);
            rows.start += count;
            Some(&piece[..count * self.stride])
        })
    }

    /// The last rows of a buffer have no room for a kernel to read past them, so those go into one of `copies`.
    #[inline(always)]
    pub(super) fn row_of_at_least(
        &self,
        number: usize,
        len: usize,
        copies: &mut ChunksExactMut<'a, u8>,
    ) -> &'a [u8] {
        let row = self.row(number);
        if row.len() >= len {
            return row;
        }
        let copy = copies.next().expect("there is room for a copy");
        copy[..row.len()].copy_from_slice(row);
        copy
    }
}

/// What follows the samples of a row that is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    /// Space for a whole last vector, as in scratch memory.
    Padded,
    /// The next row, which is written later.
    NextRow,
    /// Samples that must stay as they are.
    Exact,
}

/// Where the rows with the given numbers are written, `stride` bytes apart.
pub(super) struct Destination<'a> {
    pub bytes: &'a mut [u8],
    pub stride: usize,
    pub rows: Range<usize>,
    /// The samples to write in each row.
    pub len: usize,
    pub room: Room,
    /// As for `Rows`.
    pub cold: bool,
}

impl<'a> Destination<'a> {
    pub(super) fn scratch<F: bytemuck::Pod>(
        buffer: &'a mut [F],
        stride: usize,
        rows: Range<usize>,
        len: usize,
    ) -> Self {
        Self {
            bytes: bytemuck::cast_slice_mut(buffer),
            stride: stride * size_of::<F>(),
            rows,
            len,
            room: Room::Padded,
            cold: false,
        }
    }

    /// Some of the same rows.
    pub(super) fn part(&mut self, rows: Range<usize>) -> Destination<'_> {
        let bytes = &mut self.bytes[(rows.start - self.rows.start) * self.stride..];
        Destination { bytes, rows, ..*self }
    }
}
