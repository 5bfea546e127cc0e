//! Segments in the CCITT's fax codes.

use std::ops::Range;

use anyhow::{Result, ensure};
use hayro_ccitt::{DecodeSettings, EncodingMode};

use super::stored::too_short;
use crate::memory::Buffer;
use crate::problem::damaged;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fax {
    /// Group 3's run lengths, with each row starting on a new byte instead of after an end-of-line code.
    ModifiedHuffman,
    Group3,
    Group3TwoDimensional,
    Group4,
}

/// Rows of one bit for each pixel, set where the code says black.
pub(super) fn decode(fax: Fax, coded: &[u8], width: usize, rows: usize) -> Result<Buffer> {
    // A row takes at least one bit.
    ensure!(rows <= 8 * coded.len(), too_short());
    let settings = DecodeSettings {
        columns: width.try_into().map_err(damaged)?,
        rows: rows.try_into().map_err(damaged)?,
        end_of_block: fax == Fax::Group4,
        end_of_line: false,
        rows_are_byte_aligned: fax == Fax::ModifiedHuffman,
        encoding: match fax {
            Fax::ModifiedHuffman | Fax::Group3 => EncodingMode::Group3_1D,
            Fax::Group3TwoDimensional => EncodingMode::Group3_2D,
            Fax::Group4 => EncodingMode::Group4,
        },
        strict: true,
        cancel: None,
    };
    let mut bits = Buffer::zeroed(rows * width.div_ceil(8))?;
    let mut canvas = Canvas { rows: bits.chunks_exact_mut(width.div_ceil(8)), width };
    hayro_ccitt::decode(coded, &mut canvas, &settings).map_err(damaged)?;
    ensure!(canvas.rows.len() == 0, too_short());
    Ok(bits)
}

/// The rows that are still to be drawn.
struct Canvas<'a> {
    rows: std::slice::ChunksExactMut<'a, u8>,
    width: usize,
}

impl hayro_ccitt::Decoder for Canvas<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.rows.next() else { return };
        for black in changes.chunks(2) {
            set_bits(row, black[0] as usize..black.get(1).map_or(self.width, |&end| end as usize));
        }
    }
}

fn set_bits(row: &mut [u8], mut bits: Range<usize>) {
    while !bits.is_empty() {
        let skipped = bits.start % 8;
        let count = bits.len().min(8 - skipped);
        row[bits.start / 8] |= 0xff << (8 - count) >> skipped;
        bits.start += count;
    }
}
