//! The coded bits between two markers.

use anyhow::{Result, ensure};

use crate::format::jpeg::marker::restart_marker;
use crate::problem::damaged;

/// Encoders leave a little padding. More is left only where damage has put the decoder out of step.
const MOST_STRAY_BYTES: usize = 8;

/// Splits off the `nth` restart interval of a scan, which `bytes` start with.
pub(super) fn take_interval<'a>(bytes: &mut &'a [u8], nth: usize) -> Result<&'a [u8]> {
    if nth > 0 {
        let padding = bytes.iter().take_while(|&&byte| byte == 0xff).count();
        let rest = bytes[padding..].strip_prefix(&[restart_marker(nth - 1)]);
        *bytes = rest.ok_or_else(|| damaged("a restart marker is missing or out of order"))?;
    }
    // Data never has a set bit straight after 0xff.
    let is_marker = |&at: &usize| bytes.get(at + 1).is_some_and(|&next| next >= 0x80);
    let end = memchr::memchr_iter(0xff, bytes).find(is_marker).unwrap_or(bytes.len());
    let coded;
    (coded, *bytes) = bytes.split_at(end);
    Ok(coded)
}

pub(super) fn badly_coded() -> anyhow::Error {
    damaged("its pixels are badly coded")
}

/// Past the end it gives zeros, which `finish` notices.
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    /// How many zero bits are stuffed after each 0xff.
    stuffing: i64,
    /// How many bits of the next byte are data.
    next_len: i64,
    /// Its top `len` bits come next.
    word: u64,
    len: i64,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8], stuffing: u8) -> Self {
        Self { bytes, stuffing: stuffing.into(), next_len: 8, word: 0, len: 0 }
    }

    /// The next 32 or more bits, at the top.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> u64 {
        // Mostly the next four bytes have no stuffing.
        if (0..32).contains(&self.len)
            && let Some((four, rest)) = self.bytes.split_first_chunk()
            && (self.next_len == 8) & four.iter().fold(true, |all, &byte| all & (byte != 0xff))
        {
            self.word |= u64::from(u32::from_be_bytes(*four)) << (32 - self.len);
            (self.bytes, self.len) = (rest, self.len + 32);
        }
        while self.len < 32
            && let Some(&byte) = self.bytes.split_off_first()
        {
            self.len += self.next_len;
            self.word |= u64::from(byte).unbounded_shl((64 - self.len) as u32);
            self.next_len = if byte == 0xff { 8 - self.stuffing } else { 8 };
        }
        self.word
    }

    /// Reads up to 32 bits as a number.
    #[inline(always)]
    pub(super) fn take(&mut self, count: u32) -> i64 {
        let number = self.peek().unbounded_shr(64 - count);
        self.word <<= count;
        self.len -= i64::from(count);
        number as i64
    }

    /// Checks that the bits and the samples have run out together.
    pub(super) fn finish(self) -> Result<()> {
        ensure!(self.len >= 0, damaged("its pixels end too early"));
        let stray_bytes = self.bytes.iter().filter(|&&byte| byte != 0 && byte != 0xff).count();
        ensure!(stray_bytes <= MOST_STRAY_BYTES, badly_coded());
        Ok(())
    }
}
