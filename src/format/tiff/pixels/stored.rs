//! A segment's bytes as the file holds them, read a window at a time.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::format::input::Input;
use crate::memory::{self, Buffer};
use crate::problem::damaged;

/// Most segments fit, and so take one read.
const WINDOW_BYTES: usize = 256 << 10;

pub(super) fn too_short() -> anyhow::Error {
    damaged("a strip or tile ends before its last pixel")
}

pub(super) struct Stored {
    input: Input,
    unread: Range<usize>,
    reversed_bits: bool,
    window: Buffer,
    used: usize,
}

impl Stored {
    pub(super) fn new(input: &Input) -> Self {
        Self { input: input.clone(), unread: 0..0, reversed_bits: false, window: Buffer::default(), used: 0 }
    }

    pub(super) fn start(&mut self, place: Range<usize>, reversed_bits: bool) {
        (self.unread, self.reversed_bits, self.used) = (place, reversed_bits, self.window.len());
    }

    /// The next bytes. There are none only at the end.
    pub(super) fn peek(&mut self) -> Result<&[u8]> {
        self.peek_at_least(1)
    }

    /// As `peek`. There are fewer than `count` only if no more are left.
    pub(super) fn peek_at_least(&mut self, count: usize) -> Result<&[u8]> {
        let left = self.window.len() - self.used;
        if left < count && !self.unread.is_empty() {
            self.unread.start -= left;
            let window = self.window.set_len(self.unread.len().min(WINDOW_BYTES))?;
            self.input.read_at(self.unread.start, window)?;
            if self.reversed_bits {
                window.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
            }
            self.unread.start += window.len();
            self.used = 0;
        }
        Ok(&self.window[self.used..])
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.used += count;
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        let byte = *self.peek()?.first().ok_or_else(too_short)?;
        self.consume(1);
        Ok(byte)
    }

    pub(super) fn fill(&mut self, mut to: &mut [u8]) -> Result<()> {
        while !to.is_empty() {
            let count = std::io::Read::read(&mut self.peek()?, to)?;
            ensure!(count > 0, too_short());
            self.consume(count);
            to = &mut to[count..];
        }
        Ok(())
    }

    /// `prefix`, and then all bytes that are left.
    pub(super) fn rest_after(&mut self, prefix: &[u8]) -> Result<Vec<u8>> {
        let mut all = memory::zeroed(prefix.len() + self.window.len() - self.used + self.unread.len())?;
        all[..prefix.len()].copy_from_slice(prefix);
        self.fill(&mut all[prefix.len()..]).map(|()| all)
    }
}
