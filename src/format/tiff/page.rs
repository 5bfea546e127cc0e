//! One page of a TIFF, shown to the decoder as a file of its own.

use std::io::{self, Read, Seek, SeekFrom};

use anyhow::Result;

use crate::format::Input;
use crate::format::ifd::{Reader, tag};

/// The real file, with a new start and, past its end, a new directory.
pub(super) struct Overlaid {
    file: Input,
    start: Vec<u8>,
    directory: Vec<u8>,
    position: usize,
}

impl Overlaid {
    /// The page whose directory is `at`, with the given photometric interpretation.
    pub(super) fn page(input: &Input, reader: &Reader, at: usize, photometric: u16) -> Result<Self> {
        let [start, directory] = reader.isolate(at, input.len, tag::PHOTOMETRIC, photometric)?;
        Ok(Self { file: input.clone(), start, directory, position: 0 })
    }
}

impl Read for Overlaid {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let count = if self.position < self.start.len() {
            (&self.start[self.position..]).read(to)?
        } else if self.position < self.file.len {
            self.file.seek(SeekFrom::Start(self.position as u64))?;
            self.file.read(to)?
        } else {
            self.directory.get(self.position - self.file.len..).unwrap_or_default().read(to)?
        };
        self.position += count;
        Ok(count)
    }
}

impl Seek for Overlaid {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(SeekFrom::Start(self.position as u64))?;
        self.position = self.file.seek(to)? as usize;
        Ok(self.position as u64)
    }
}
