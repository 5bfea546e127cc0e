//! An input file that can be read from anywhere, any number of times, or a folder of such files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::memory;
use crate::problem::{damaged, problem, refuse, system};
use crate::text::{literal, quoted, size_text};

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
    /// The files that together are one image.
    Folder(Vec<PathBuf>),
}

impl Input {
    /// Standard input (`-`) and pipes are copied to a nameless temporary file, unless they are
    /// longer than a file of `limit` bytes of samples can be.
    pub(crate) fn open(path: &Path, limit: usize) -> Result<Self> {
        let open = || -> Result<Self> {
            let is_standard_input = path == "-" || descriptor(path) == Some(0);
            let mut file = if is_standard_input { spool(io::stdin(), limit)? } else { File::open(path)? };
            let mut metadata = file.metadata()?;
            if metadata.is_dir() {
                return Ok(Self::folder(path, files_in(path)?));
            } else if !metadata.is_file() {
                file = spool(file, limit)?;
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

    /// The image that these `files` of the folder at `path` make up.
    pub(crate) fn folder(path: &Path, files: Vec<PathBuf>) -> Self {
        Self { path: path.to_owned(), len: 0, content: Arc::new(Content::Folder(files)), position: 0 }
    }

    /// None unless it is a folder.
    pub(crate) fn files(&self) -> Option<&[PathBuf]> {
        match &*self.content {
            Content::Folder(files) => Some(files),
            _ => None,
        }
    }

    /// A file that a caller holds, or that was stored inside another, such as a JPEG in a TIFF.
    pub(crate) fn in_memory(bytes: Vec<u8>) -> Self {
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

/// The files that lie directly in `folder` and are not hidden, in order.
pub(super) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| !is_hidden(path) && path.is_file());
    files.sort();
    Ok(files)
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The number of the open descriptor that `path` stands for, such as 1 for `/dev/stdout` or a link to it.
pub(super) fn descriptor(path: &Path) -> Option<u32> {
    /// As Linux allows.
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).find_map(|path| {
        let number = path.strip_prefix("/dev/fd").or(path.strip_prefix("/proc/self/fd")).ok()?;
        number.to_str()?.parse().ok()
    })
}

/// A nameless file, to hold a stream.
pub(super) fn spool_file() -> Result<File> {
    tempfile::tempfile().map_err(|error| {
        let attempt = format!("make a temporary file in {}", quoted(&std::env::temp_dir()));
        system(error, &attempt, "set TMPDIR to a folder that exists and can be written to")
    })
}

fn spool(stream: impl Read, limit: usize) -> Result<File> {
    /// For headers and metadata, which the limit does not count.
    const ALLOWANCE: u64 = 1 << 20;
    let (mut file, most) = (spool_file()?, (limit as u64).saturating_add(ALLOWANCE));
    if io::copy(&mut stream.take(most), &mut file)? == most {
        refuse!(OverLimit: "the stream is longer than the limit of {}", size_text(limit); "check what is piped in, or raise `limit`");
    }
    Ok(file)
}

/// Tells a decoder's complaints from the operating system's.
pub(super) fn read_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        io::ErrorKind::UnexpectedEof => damaged("it ends too early"),
        _ => damaged(error),
    }
}

/// As `read_error`, for the `image` crate's decoders.
pub(super) fn image_error(error: image::ImageError) -> anyhow::Error {
    match error {
        image::ImageError::IoError(error) => read_error(error),
        image::ImageError::Unsupported(error) => {
            problem!("upsamp does not read this variant ({})", literal(&error.to_string()); "convert it to PNG first")
        }
        other => damaged(other),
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
            Content::Folder(_) => return Err(io::ErrorKind::IsADirectory.into()),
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
