//! The decompressors that work on plain bytes. Each is kept from one segment to the next, since
//! setting one up can take longer than a small strip does.

use std::ops::Range;

use anyhow::{Result, ensure};
use zstd::stream::raw::Operation;

use super::stored::{Stored, too_short};
use crate::memory::Buffer;
use crate::problem::damaged;

pub(super) trait Codec: Send {
    /// Begins a segment.
    fn start(&mut self, from: &mut Stored) -> Result<()>;

    /// Decompresses some bytes into `to`, which is not empty. It gives none only at the end.
    fn read(&mut self, from: &mut Stored, to: &mut [u8]) -> Result<usize>;

    /// Whether a segment's end tells if it was sound.
    fn ends_with_check(&self) -> bool {
        false
    }
}

pub(super) struct Uncompressed;

impl Codec for Uncompressed {
    fn start(&mut self, _: &mut Stored) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, from: &mut Stored, to: &mut [u8]) -> Result<usize> {
        from.fill(to).map(|()| to.len())
    }
}

pub(super) struct Deflate {
    decoder: sirocco::inflate::Decoder,
    /// The latest output, which later data refers to.
    history: Buffer,
    unread: Range<usize>,
    is_full: bool,
    is_done: bool,
}

impl Deflate {
    pub(super) fn new() -> Result<Self> {
        // What sirocco advises for streaming.
        const HISTORY_BYTES: usize = 256 << 10;
        let decoder = sirocco::inflate::Decoder::new(sirocco::Format::Zlib);
        Ok(Self {
            decoder,
            history: Buffer::zeroed(HISTORY_BYTES)?,
            unread: 0..0,
            is_full: false,
            is_done: false,
        })
    }
}

impl Codec for Deflate {
    fn start(&mut self, _: &mut Stored) -> Result<()> {
        self.decoder.reset();
        (self.unread, self.is_full, self.is_done) = (0..0, false, false);
        Ok(())
    }

    fn read(&mut self, from: &mut Stored, to: &mut [u8]) -> Result<usize> {
        while self.unread.is_empty() && !self.is_done {
            let dropped = if self.is_full { self.decoder.make_room(&mut self.history) } else { 0 };
            let input = from.peek()?;
            let progress =
                self.decoder.decompress(input, &mut self.history, input.is_empty()).map_err(damaged)?;
            from.consume(progress.consumed);
            let start = self.unread.end - dropped;
            self.unread = start..start + progress.output.len();
            (self.is_full, self.is_done) = (progress.full, progress.done);
        }
        let count = to.len().min(self.unread.len());
        to[..count].copy_from_slice(&self.history[self.unread.start..][..count]);
        self.unread.start += count;
        Ok(count)
    }

    fn ends_with_check(&self) -> bool {
        true
    }
}

pub(super) struct Zstd {
    decoder: zstd::stream::raw::Decoder<'static>,
    is_done: bool,
}

impl Zstd {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { decoder: zstd::stream::raw::Decoder::new()?, is_done: false })
    }
}

impl Codec for Zstd {
    fn start(&mut self, _: &mut Stored) -> Result<()> {
        self.is_done = false;
        Ok(self.decoder.reinit()?)
    }

    fn read(&mut self, from: &mut Stored, to: &mut [u8]) -> Result<usize> {
        // As in libtiff, a segment is one frame.
        while !self.is_done {
            let step = self.decoder.run_on_buffers(from.peek()?, to).map_err(damaged)?;
            from.consume(step.bytes_read);
            self.is_done = step.remaining == 0;
            if step.bytes_written > 0 {
                return Ok(step.bytes_written);
            }
            ensure!(step.bytes_read > 0 || self.is_done, too_short());
        }
        Ok(0)
    }

    fn ends_with_check(&self) -> bool {
        true
    }
}

/// Runs of bytes that are either copied or all the same.
#[derive(Default)]
pub(super) struct PackBits {
    /// What is left of the current run.
    left: usize,
    repeated: Option<u8>,
}

impl Codec for PackBits {
    fn start(&mut self, _: &mut Stored) -> Result<()> {
        self.left = 0;
        Ok(())
    }

    fn read(&mut self, from: &mut Stored, to: &mut [u8]) -> Result<usize> {
        while self.left == 0 {
            let code = from.byte()? as i8;
            if code != i8::MIN {
                self.left = usize::from(code.unsigned_abs()) + 1;
                self.repeated = if code < 0 { Some(from.byte()?) } else { None };
            }
        }
        let count = self.left.min(to.len());
        match self.repeated {
            Some(byte) => to[..count].fill(byte),
            None => from.fill(&mut to[..count])?,
        }
        self.left -= count;
        Ok(count)
    }
}
