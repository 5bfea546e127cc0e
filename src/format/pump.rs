//! Samples on their way into a file: a writer pulls them in bands, and encodes those side by side.

use std::io::{Seek, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::Result;

use crate::memory::Buffer;

/// Consecutive output rows. Bands and their buffers are reused.
#[derive(Default)]
pub(crate) struct Band {
    pub rows: Range<usize>,
    pub samples: Buffer,
    pub(super) encoded: Buffer,
    pub(super) spare: Buffer,
    pub(super) checksum: u32,
    pub(super) deflater: Option<sirocco::deflate::Encoder>,
}

impl Band {
    /// Where its bytes start among those of all rows.
    pub(crate) fn position(&self) -> usize {
        self.samples.len() / self.rows.len() * self.rows.start
    }
}

/// A file that is being written.
pub(crate) trait Writable: Write + Seek + Send {
    /// The name that it will have.
    fn path(&self) -> &Path;
}

#[cfg(test)]
impl Writable for std::io::Cursor<Vec<u8>> {
    fn path(&self) -> &Path {
        Path::new("-")
    }
}

pub(crate) type Sink<'a> = &'a mut dyn Writable;
pub(crate) type Encode<'a> = &'a (dyn Fn(&mut Band) -> Result<()> + Sync);
pub(crate) type Deliver<'a> = &'a mut (dyn FnMut(&Band) -> Result<()> + Send);

/// Makes the output's samples, once.
pub(crate) trait Pump {
    /// Calls `encode` on each band, on any thread, and then `deliver` on the bands in order. All
    /// bands but the last have the same number of rows, which is a multiple of `granule`.
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()>;

    fn copy_to(&mut self, sink: &mut (dyn Write + Send)) -> Result<()> {
        self.pump(1, &|_| Ok(()), &mut |band| Ok(sink.write_all(&band.samples)?))
    }

    /// All `len` bytes, in memory.
    fn collect(&mut self, len: usize) -> Result<Buffer> {
        let mut all = Buffer::zeroed(len)?;
        self.copy_to(&mut &mut all[..])?;
        Ok(all)
    }
}
