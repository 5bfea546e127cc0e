//! Writing that loses nothing: an output appears whole under its name, or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempPath;

use crate::problem::quoted;

/// The temporary files that exist. It is locked while one is made or renamed.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every temporary file. No other can be made or renamed while the guard lives.
pub(crate) fn abandon_all() -> impl Sized {
    // This very thread may hold the lock, if an allocation failed under it. So it waits only a while.
    let paths = (0..1000)
        .find_map(|_| UNFINISHED.try_lock().map_err(|_| std::thread::sleep(Duration::from_millis(5))).ok());
    paths.iter().flat_map(|paths| paths.iter()).for_each(|path| drop(fs::remove_file(path)));
    paths
}

/// How the temporary files for `path` start. The name is hashed, since it may be as long as names get.
pub(crate) fn temporary_prefix(path: &Path) -> String {
    format!(".upsamp-{:08x}-", crc32fast::hash(path.file_name().unwrap_or_default().as_encoded_bytes()))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

/// Standard output, a pipe or a device: something to write into, not to replace.
pub(crate) fn is_stream(path: &Path) -> bool {
    path == "-" || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Something to write a file into, in any order.
pub(crate) trait Seekable: Write + Seek + Send {}

impl<T: Write + Seek + Send> Seekable for T {}

pub(crate) struct Output {
    path: PathBuf,
    file: BufWriter<File>,
    /// The temporary name and the final one. A stream is held back in a nameless file instead.
    rename: Option<(TempPath, PathBuf)>,
}

impl Output {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let create = || -> io::Result<_> {
            if is_stream(path) {
                return Ok((tempfile::tempfile()?, None));
            }
            // A symbolic link is written through, not replaced.
            let target = if path.is_symlink() { fs::canonicalize(path)? } else { path.to_owned() };
            let mut known = unfinished();
            // Opened by hand, so that it gets the umask's permissions.
            let made = tempfile::Builder::new()
                .prefix(&temporary_prefix(path))
                .make_in(folder_of(&target), |name| File::create_new(name))?;
            known.push(made.path().to_owned());
            let (file, temporary) = made.into_parts();
            Ok((file, Some((temporary, target))))
        };
        let (file, rename) = create().with_context(|| format!("cannot write {}", quoted(path)))?;
        Ok(Self { path: path.to_owned(), file: BufWriter::new(file), rename })
    }

    /// Gives the outputs their names. The first goes last, so that it vouches for the others.
    pub(crate) fn commit_all(mut outputs: Vec<Self>, replace: bool) -> Result<()> {
        outputs.iter_mut().try_for_each(Write::flush)?;
        let context = |output: &Self| format!("cannot write {}", quoted(&output.path));
        for output in outputs.iter_mut().filter(|output| output.rename.is_none()) {
            output.copy_to_stream().with_context(|| context(output))?;
        }
        let mut known = unfinished();
        for output in outputs.iter_mut().rev() {
            if let Some((temporary, target)) = output.rename.take() {
                known.retain(|path| *path != *temporary);
                let renamed =
                    if replace { temporary.persist(target) } else { temporary.persist_noclobber(target) };
                renamed.map_err(|failure| failure.error).with_context(|| context(output))?;
            }
        }
        Ok(())
    }

    fn copy_to_stream(&mut self) -> io::Result<()> {
        let file = self.file.get_mut();
        file.rewind()?;
        let mut stream: Box<dyn Write> = if self.path == *"-" {
            Box::new(io::stdout().lock())
        } else {
            Box::new(File::create(&self.path)?)
        };
        io::copy(file, &mut stream)?;
        stream.flush()
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", quoted(&self.path)))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| self.named(error))
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to).map_err(|error| self.named(error))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((temporary, _)) = self.rename.take() {
            let mut known = unfinished();
            known.retain(|path| *path != *temporary);
            drop(temporary);
        }
    }
}
