//! Segments in the fax codes of ITU-T T.4 and T.6, whose names for positions (a0, a1, b1) are used here.
//!
//! Only the code tables are the `fax` crate's. Its decoders lack two of the four schemes, and
//! make up the rows that a damaged file lacks.

use std::convert::Infallible;
use std::ops::Range;

use anyhow::{Result, ensure};
use fax::BitReader;
use fax::maps::{Mode, black, mode, white};

use super::stored::too_short;
use crate::memory::{self, Buffer};
use crate::problem::damaged;

/// An end-of-line code is this many zeros or more, and a one. No other code has so many.
const END_OF_LINE_ZEROS: u8 = 11;
/// A run's length is a sum of codes, of which only the last is below this.
const SHORTEST_MAKE_UP: u16 = 64;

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
    let mut bits = Bits { bytes: coded, position: 0 };
    let has_line_ends = matches!(fax, Fax::Group3 | Fax::Group3TwoDimensional) && bits.is_at_line_end();
    // A change takes at least one bit too. Some writers code runs of no length, which add two.
    let most_changes = (2 * width).min(8 * coded.len()) + 4;
    let (mut above, mut row) = (Row::new(width, most_changes)?, Row::new(width, most_changes)?);
    let mut pixels = Buffer::zeroed(rows * width.div_ceil(8))?;
    for packed in pixels.chunks_exact_mut(width.div_ceil(8)) {
        if has_line_ends {
            bits.pass_line_end()?;
        } else if fax == Fax::ModifiedHuffman {
            bits.position = bits.position.next_multiple_of(8);
        }
        row.changes.clear();
        let is_relative = fax == Fax::Group4 || (fax == Fax::Group3TwoDimensional && !bits.take_bit()?);
        let end = if is_relative { row.read_relative(&mut bits, &above) } else { row.read_runs(&mut bits) };
        ensure!(end == Some(width), damaged("a row of its fax code is broken"));
        ensure!(!bits.is_overrun(), too_short());
        row.draw(packed);
        std::mem::swap(&mut above, &mut row);
    }
    Ok(pixels)
}

/// Highest bit first, and zeros past the end, where no code is complete.
struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl BitReader for Bits<'_> {
    type Error = Infallible;

    fn peek(&self, count: u8) -> Option<u16> {
        let byte = |nth: usize| self.bytes.get(self.position / 8 + nth).copied().unwrap_or_default();
        let next = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]) << (self.position % 8);
        Some(next.unbounded_shr(32 - u32::from(count)) as u16)
    }

    fn consume(&mut self, count: u8) -> Result<(), Infallible> {
        self.position += usize::from(count);
        Ok(())
    }

    fn bits_to_byte_boundary(&self) -> u8 {
        (self.position.wrapping_neg() % 8) as u8
    }
}

impl Bits<'_> {
    fn is_overrun(&self) -> bool {
        self.position > 8 * self.bytes.len()
    }

    fn take_bit(&mut self) -> Result<bool> {
        let is_set = self.peek(1) == Some(1);
        self.position += 1;
        ensure!(!self.is_overrun(), too_short());
        Ok(is_set)
    }

    fn is_at_line_end(&self) -> bool {
        self.peek(END_OF_LINE_ZEROS) == Some(0)
    }

    /// Passes the next end-of-line code, and any filling before it.
    fn pass_line_end(&mut self) -> Result<()> {
        while !self.is_at_line_end() {
            self.take_bit()?;
        }
        while !self.take_bit()? {}
        Ok(())
    }
}

/// Its methods give None where the code is broken.
struct Row {
    width: usize,
    /// Where the colour changes: to black, back to white, and so on.
    changes: Vec<usize>,
}

impl Row {
    fn new(width: usize, most_changes: usize) -> Result<Self> {
        Ok(Self { width, changes: memory::with_capacity(most_changes)? })
    }

    fn change(&self, nth: usize) -> usize {
        self.changes.get(nth).copied().unwrap_or(self.width)
    }

    fn push(&mut self, change: usize) -> Option<usize> {
        (self.changes.len() < self.changes.capacity()).then(|| self.changes.push(change))?;
        Some(change)
    }

    /// Reads a run of the current colour that starts at `end`, and gives where it ends.
    fn read_run(&mut self, bits: &mut Bits, mut end: usize) -> Option<usize> {
        let is_white = self.changes.len().is_multiple_of(2);
        loop {
            let part = if is_white { white::decode(bits) } else { black::decode(bits) }?;
            end += usize::from(part);
            if part < SHORTEST_MAKE_UP {
                return self.push(end);
            }
        }
    }

    /// Reads a row of run lengths, and gives where it ends.
    fn read_runs(&mut self, bits: &mut Bits) -> Option<usize> {
        let mut a0 = 0;
        while a0 < self.width {
            a0 = self.read_run(bits, a0)?;
        }
        Some(a0)
    }

    /// Reads a row that is coded by how it differs from the one `above`, and gives where it ends.
    fn read_relative(&mut self, bits: &mut Bits, above: &Self) -> Option<usize> {
        // The row is known up to a0. The change `b1` above is the first past a0 to the other colour.
        let (mut a0, mut b1) = (0, 0);
        while a0 < self.width {
            while !self.changes.is_empty() && above.change(b1) <= a0 {
                b1 += 2;
            }
            match mode::decode(bits)? {
                Mode::Pass => (a0, b1) = (above.change(b1 + 1), b1 + 2),
                Mode::Horizontal => a0 = self.read_run(bits, a0).and_then(|a1| self.read_run(bits, a1))?,
                Mode::Vertical(by) => {
                    a0 = self.push(above.change(b1).checked_add_signed(by.into()).filter(|&a1| a1 >= a0)?)?;
                    b1 = if by < 0 && b1 > 0 { b1 - 1 } else { b1 + 1 };
                }
                Mode::Extension | Mode::EOF => return None,
            }
        }
        Some(a0)
    }

    fn draw(&self, packed: &mut [u8]) {
        for nth in (0..self.changes.len()).step_by(2) {
            set_bits(packed, self.change(nth)..self.change(nth + 1));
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
