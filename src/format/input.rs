//! An input file that can be read from anywhere, any number of times.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::memory;
use crate::problem::{damaged, quoted, refuse};

/// Deflate cannot do better than this.
pub(super) const DEFLATE_RATIO: usize = 1032;

#[derive(Clone)]
pub(crate) struct Input {
    pub path: PathBuf,
    pub len: usize,
    content: Arc<Content>,
    position: usize,
}

enum Content {
    File(File),
    Memory(Vec<u8>),
}

impl Input {
    /// Standard input (`-`) and pipes are copied to a nameless temporary file.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let spool = |from: &mut dyn Read| {
            let mut file = tempfile::tempfile()?;
            io::copy(from, &mut file).map(|_| file)
        };
        let open = || -> Result<Self> {
            let mut file = if path == "-" { spool(&mut io::stdin())? } else { File::open(path)? };
            let mut metadata = file.metadata()?;
            if metadata.is_dir() {
                refuse!("it is a folder"; "name a file, or resize a whole folder with --out-dir DIR");
            } else if !metadata.is_file() {
                file = spool(&mut file)?;
                metadata = file.metadata()?;
            }
            Ok(Self {
                path: path.to_owned(),
                len: metadata.len() as usize,
                content: Arc::new(Content::File(file)),
                position: 0,
            })
        };
        open().with_context(|| format!("cannot read {}", quoted(path)))
    }

    /// A file that was stored inside another, such as a JPEG in a TIFF.
    pub(super) fn in_memory(bytes: Vec<u8>) -> Self {
        Self {
            path: PathBuf::new(),
            len: bytes.len(),
            content: Arc::new(Content::Memory(bytes)),
            position: 0,
        }
    }

    fn at(&self, position: usize) -> Self {
        Self { path: PathBuf::new(), content: self.content.clone(), position, len: self.len }
    }

    pub(super) fn buffered(&self) -> BufReader<Self> {
        BufReader::with_capacity(self.len.clamp(1, 64 << 10), self.at(0))
    }

    pub(super) fn read_at(&self, position: usize, to: &mut [u8]) -> Result<()> {
        self.at(position).read_exact(to).map_err(read_error)
    }

    pub(super) fn bytes(&self, position: usize, len: usize) -> Result<Vec<u8>> {
        self.require(position.saturating_add(len), 1)?;
        let mut bytes = memory::zeroed(len)?;
        self.read_at(position, &mut bytes)?;
        Ok(bytes)
    }

    /// Refuses a file that could not hold `bytes` even if they were compressed by `ratio`.
    pub(super) fn require(&self, bytes: usize, ratio: usize) -> Result<()> {
        if bytes / ratio > self.len {
            return Err(damaged(format!(
                "it promises {bytes} bytes, which a file of {} cannot hold",
                self.len
            )));
        }
        Ok(())
    }
}

/// Tells a decoder's complaints from the operating system's.
pub(super) fn read_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        io::ErrorKind::UnexpectedEof => damaged("it ends too early"),
        _ => damaged(error),
    }
}

impl Read for Input {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let count = match &*self.content {
            #[cfg(unix)]
            Content::File(file) => std::os::unix::fs::FileExt::read_at(file, to, self.position as u64)?,
            #[cfg(windows)]
            Content::File(file) => std::os::windows::fs::FileExt::seek_read(file, to, self.position as u64)?,
            Content::Memory(bytes) => bytes.get(self.position..).unwrap_or_default().read(to)?,
        };
        self.position += count;
        Ok(count)
    }
}

impl Seek for Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(by) => (self.len as u64).checked_add_signed(by),
            SeekFrom::Current(by) => (self.position as u64).checked_add_signed(by),
        };
        self.position =
            position.filter(|&at| at <= i64::MAX as u64).ok_or(io::ErrorKind::InvalidInput)? as usize;
        Ok(self.position as u64)
    }
}
