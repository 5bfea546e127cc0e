//! The bits of a scan, read from the file a window at a time.
//!
//! A byte 0xff starts a marker, so one that is data has a 0 after it. Those zeros are dropped
//! here, which leaves no special case for the code that reads the bits.

use std::io::{BufRead, BufReader, Seek};

use anyhow::Result;

use super::{END, RESTART, SCAN, START};
use crate::format::Input;
use crate::format::input::read_error;
use crate::problem::damaged;

const WINDOW_BYTES: usize = 16 << 10;
type Window = [u8; WINDOW_BYTES + 8];

pub(super) struct Scan {
    file: BufReader<Input>,
    window: Box<Window>,
    len: usize,
    /// In bits.
    position: usize,
    /// The marker that follows the window, if one does.
    marker: Option<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    window: &'a Window,
    position: usize,
    limit: usize,
}

impl Bits<'_> {
    /// Whether `peek` gives bits of the scan, as far as it has any.
    #[inline(always)]
    pub(super) fn is_ready(&self) -> bool {
        // The second bound never binds, but it spares `peek` its own.
        self.position < self.limit.min(8 * WINDOW_BYTES + 1)
    }

    /// The next 57 or more bits, at the top.
    #[inline(always)]
    pub(super) fn peek(&self) -> u64 {
        let bytes = self.window[self.position / 8..].first_chunk().copied();
        u64::from_be_bytes(bytes.unwrap_or_default()) << (self.position % 8)
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, count: u8) {
        self.position += usize::from(count);
    }
}

impl Scan {
    pub(super) fn new(input: &Input, start: usize) -> Result<Self> {
        let mut file = input.buffered();
        file.seek_relative(start as i64)?;
        Ok(Self { file, window: Box::new([0; _]), len: 0, position: 0, marker: None })
    }

    /// Lets `read` take some of the bits before the next marker.
    pub(super) fn take<T>(&mut self, read: impl FnOnce(&mut Bits) -> T) -> Result<T> {
        const PEEKED_BYTES: usize = 8;
        if self.position / 8 + PEEKED_BYTES >= self.len && self.marker.is_none() {
            self.refill()?;
        }
        let limit = if self.marker.is_some() { 8 * self.len + 1 } else { 8 * (self.len - PEEKED_BYTES) };
        let mut bits = Bits { window: &self.window, position: self.position, limit };
        let found = read(&mut bits);
        self.position = bits.position;
        if self.position > 8 * self.len { Err(damaged("its pixels end too early")) } else { Ok(found) }
    }

    fn refill(&mut self) -> Result<()> {
        self.window.copy_within(self.position / 8..self.len, 0);
        (self.len, self.position) = (self.len - self.position / 8, self.position % 8);
        while self.len < WINDOW_BYTES && self.marker.is_none() {
            let read = self.file.fill_buf().map_err(read_error)?;
            let read = &read[..read.len().min(WINDOW_BYTES - self.len)];
            let count = memchr::memchr(0xff, read).map_or(read.len(), |at| at + 1);
            self.window[self.len..][..count].copy_from_slice(&read[..count]);
            let mut last = *read[..count].last().ok_or_else(|| damaged("it ends too early"))?;
            self.file.consume(count);
            self.len += count;
            if last == 0xff {
                while last == 0xff {
                    last = self.byte()?;
                }
                self.marker = (last != 0).then_some(last);
                self.len -= usize::from(last != 0);
            }
        }
        Ok(())
    }

    fn byte(&mut self) -> Result<u8> {
        let mut byte = [0];
        std::io::Read::read_exact(&mut self.file, &mut byte).map_err(read_error)?;
        Ok(byte[0])
    }

    /// Passes the next marker, and any bytes before it: some cameras leave a few.
    fn next_marker(&mut self) -> Result<u8> {
        loop {
            (self.len, self.position) = (0, 0);
            match self.marker.take() {
                Some(marker) => return Ok(marker),
                None => self.refill()?,
            }
        }
    }

    pub(super) fn restart(&mut self) -> Result<()> {
        match self.next_marker()? & !7 {
            RESTART => Ok(()),
            _ => Err(damaged("a restart marker is missing")),
        }
    }

    /// Checks that the picture ends after its last unit.
    pub(super) fn finish(&mut self) -> Result<()> {
        let mut marker = self.next_marker()?;
        if marker & !7 == RESTART && self.refill().map(|()| self.len == 0)? {
            marker = self.next_marker()?;
        }
        while marker != END {
            if marker < 0xc0 || marker & !7 == RESTART || [START, SCAN].contains(&marker) {
                return Err(damaged("it has more pixels than its header says"));
            }
            let len = u16::from_be_bytes([self.byte()?, self.byte()?]);
            Seek::seek_relative(&mut self.file, len.saturating_sub(2).into())?;
            marker = self.next_marker()?;
        }
        Ok(())
    }
}
