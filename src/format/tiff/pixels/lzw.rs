//! LZW: section 13 of TIFF 6.0.
//!
//! Each code adds a string to the table: its own, and the first byte of the next code's. That is a stretch of
//! the output since the last clear code. So the table only has to say where each code's output began, and
//! decoding a code is one copy.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::codec::Codec;
use super::stored::Stored;
use crate::memory;
use crate::problem::damaged;

const CLEAR: usize = 256;
const END: usize = 257;
const FIRST_STRING: usize = 258;
const WIDEST_CODE: usize = 12;
const CODES: usize = 1 << WIDEST_CODE;
/// A copy moves this many bytes at once, and mostly needs no more.
const STEP: usize = 16;
/// Codes are unpacked this many at a time.
const BATCH_CODES: usize = 256;
/// Unpacking reads no further than this.
const BATCH_INPUT: usize = BATCH_CODES * WIDEST_CODE / 8 + size_of::<u64>();
/// A batch stops early at this much output, so that it is still in the cache when it is read.
const BATCH_OUTPUT: usize = 16 << 10;
/// Its last string may start just short of that, and none is as long as the table.
const BATCH_ROOM: usize = BATCH_OUTPUT + CODES + STEP;

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    /// There is more to decode.
    Pause,
    Clear,
    End,
    Invalid,
}

pub(super) struct Lzw {
    /// Each byte value once, and from `FIRST_STRING` on, the output since the last clear code.
    history: Vec<u8>,
    /// Where each code's string starts in `history`. It reaches to the next one's start; all but the strings
    /// of one byte take that byte too.
    starts: Box<[u32; CODES + 2]>,
    /// The string that the next code starts. Those before it can be used.
    next: usize,
    unread: Range<usize>,
    /// The bits of the next stored byte that have been read.
    used_bits: usize,
    stop: Stop,
    /// Early writers put the lowest bit first, and widen their codes one code later.
    is_old_style: bool,
}

impl Lzw {
    pub(super) fn new() -> Self {
        Self {
            history: (0..=u8::MAX).collect(),
            starts: Box::new(std::array::from_fn(|code| code as u32)),
            next: FIRST_STRING,
            unread: 0..0,
            used_bits: 0,
            stop: Stop::End,
            is_old_style: false,
        }
    }

    /// Sets `unread` to the output of some codes of one width.
    #[inline(always)]
    fn decode_batch(&mut self, from: &mut Stored) -> Result<()> {
        if self.stop == Stop::Clear {
            (self.next, self.starts[FIRST_STRING]) = (FIRST_STRING, FIRST_STRING as u32);
        }
        let start = self.starts[self.next] as usize;
        if let Some(more) = (start + BATCH_ROOM).checked_sub(self.history.len()) {
            memory::reserve(&mut self.history, more)?;
            self.history.resize(start + BATCH_ROOM, 0);
        }
        let mut codes = [0; BATCH_CODES];
        let (count, width) = self.unpack(from, &mut codes)?;
        let (taken, end) = self.expand(&codes[..count], start);
        self.stop = match codes[..count].get(taken).map(|&code| usize::from(code)) {
            _ if count == 0 => Stop::End,
            _ if taken == count || end >= start + BATCH_OUTPUT => Stop::Pause,
            Some(CLEAR) => Stop::Clear,
            Some(END) => Stop::End,
            _ => Stop::Invalid,
        };
        let bits = self.used_bits + (taken + usize::from(self.stop == Stop::Clear)) * width;
        from.consume(bits / 8);
        (self.used_bits, self.unread) = (bits % 8, start..end);
        Ok(())
    }

    /// Looks at the next `codes`, as far as they have one width. It gives their number and that width.
    #[inline(always)]
    fn unpack(&self, from: &mut Stored, codes: &mut [u16; BATCH_CODES]) -> Result<(usize, usize)> {
        let reach = self.next - usize::from(self.is_old_style);
        let width = WIDEST_CODE.min(reach.ilog2() as usize + 1);
        let until_wider = if width < WIDEST_CODE { (1 << width) - reach } else { BATCH_CODES };
        let stored = from.peek_at_least(BATCH_INPUT)?;
        let (mut padded, len) = ([0; BATCH_INPUT], stored.len().min(BATCH_INPUT));
        padded[..len].copy_from_slice(&stored[..len]);
        for (nth, four) in codes.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let bit = self.used_bits + 4 * nth * width;
            let word: [u8; 8] = bytemuck::pod_read_unaligned(&padded[bit / 8..][..8]);
            let code = |place: usize| match self.is_old_style {
                true => u64::from_le_bytes(word) >> (bit % 8 + place * width) & ((1 << width) - 1),
                false => u64::from_be_bytes(word) << (bit % 8 + place * width) >> (64 - width),
            };
            *four = [code(0) as u16, code(1) as u16, code(2) as u16, code(3) as u16];
        }
        Ok((until_wider.min(BATCH_CODES).min((8 * len).saturating_sub(self.used_bits) / width), width))
    }

    /// Writes the strings of `codes` from `start` on, up to one that is none. It gives how many it took, and
    /// where they end.
    #[inline(never)]
    fn expand(&mut self, codes: &[u16], start: usize) -> (usize, usize) {
        let (history, starts) = (&mut self.history[..], &mut *self.starts);
        let (mut next, mut end, mut taken) = (self.next.min(CODES + 1), start, codes.len());
        for (nth, &code) in codes.iter().enumerate() {
            let code = usize::from(code) % CODES;
            if code >= next || code == CLEAR || code == END || end >= start + BATCH_OUTPUT {
                taken = nth;
                break;
            }
            let from = starts[code] as usize;
            let len = (starts[code + 1] as usize - from) + usize::from(code >= FIRST_STRING);
            history.copy_within(from..from + STEP, end);
            if len > STEP || from + len > end {
                copy_long(history, from, end, len);
            }
            end += len;
            // A full table stays as it is, and later output is not kept.
            if next <= CODES {
                next += 1;
                starts[next] = end as u32;
            }
        }
        self.next = next;
        (taken, end)
    }
}

/// The newest string ends with the first byte of its own copy.
#[cold]
fn copy_long(history: &mut [u8], from: usize, to: usize, len: usize) {
    history.copy_within(from..from + len, to);
    history[to + len - 1] = history[from + len - 1];
}

impl Codec for Lzw {
    fn start(&mut self, from: &mut Stored) -> Result<()> {
        // The order of the bits shows in the opening clear code.
        self.is_old_style = matches!(*from.peek()?, [0, second, ..] if second & 1 == 1);
        (self.unread, self.used_bits, self.stop) = (0..0, 0, Stop::Clear);
        Ok(())
    }

    fn read(&mut self, from: &mut Stored, to: &mut [u8]) -> Result<usize> {
        while self.unread.is_empty() && self.stop != Stop::End {
            // Many writers leave out the end code, so a bad code counts only where a pixel needs it.
            ensure!(self.stop != Stop::Invalid, damaged("invalid code in LZW stream"));
            fearless_simd::dispatch!(crate::simd::level(), _ => self.decode_batch(from))?;
        }
        let count = to.len().min(self.unread.len());
        to[..count].copy_from_slice(&self.history[self.unread.start..][..count]);
        self.unread.start += count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::format::input::Input;

    /// As the standard describes it. The table is cleared when it has `most` strings, if it ever has.
    fn encode(bytes: &[u8], most: usize, is_old_style: bool) -> Vec<u8> {
        let (mut bits, mut table) = (Vec::new(), HashMap::new());
        let mut write = |code: usize, strings: usize| {
            let width = WIDEST_CODE.min((strings - usize::from(is_old_style)).ilog2() as usize + 1);
            bits.extend((0..width).map(|nth| code >> if is_old_style { nth } else { width - 1 - nth } & 1));
        };
        write(CLEAR, FIRST_STRING);
        let mut code = usize::from(bytes[0]);
        for &byte in &bytes[1..] {
            let strings = FIRST_STRING + table.len();
            if let Some(&longer) = table.get(&(code, byte)) {
                code = longer;
                continue;
            }
            write(code, strings);
            if strings + 1 == most {
                write(CLEAR, strings + 1);
                table.clear();
            } else if strings < CODES {
                table.insert((code, byte), strings);
            }
            code = byte.into();
        }
        write(code, FIRST_STRING + table.len());
        let place = |nth: usize| if is_old_style { nth } else { 7 - nth };
        let byte =
            |bits: &[usize]| bits.iter().enumerate().map(|(nth, &bit)| (bit as u8) << place(nth)).sum();
        bits.chunks(8).map(byte).collect()
    }

    #[test]
    fn strings_come_back_whenever_the_table_is_cleared_and_with_no_end_code() {
        let (mut random, mut lzw) = (fastrand::Rng::with_seed(1), Lzw::new());
        for round in 0..24 {
            let (highest, most) = ([0, 1, 7, 255][round % 4], [CODES - 2, usize::MAX, 700][round % 3]);
            let bytes: Vec<u8> = (0..random.usize(1..300_000)).map(|_| random.u8(..=highest)).collect();
            let input = Input::in_memory(encode(&bytes, most, round >= 12));
            let (mut stored, mut decoded, mut done) = (Stored::new(&input), vec![0; bytes.len()], 0);
            stored.start(0..input.len, false);
            lzw.start(&mut stored).unwrap();
            while done < bytes.len() {
                let count = lzw.read(&mut stored, &mut decoded[done..]).unwrap();
                assert!(count > 0, "round {round} ends at {done}");
                done += count;
            }
            assert!(decoded == bytes, "round {round}");
        }
    }
}
