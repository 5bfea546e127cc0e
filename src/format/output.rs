//! Writing that loses nothing: an output appears whole under its name, or not at all.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::input::{descriptor, spool_file};
use super::pump::Writable;
use crate::cancel::Canceller;
use crate::text::quoted;

/// A thumbnail is then one write.
const BUFFER_BYTES: usize = 32 << 10;

/// How the temporary files for `path` start. The name is hashed, since it may be as long as names get.
pub(crate) fn temporary_prefix(path: &Path) -> String {
    format!(".upsamp-{:08x}-", crc32fast::hash(path.file_name().unwrap_or_default().as_encoded_bytes()))
}

/// Removes a temporary file, unless the run that made it is still alive and holds its lock.
pub(crate) fn remove_if_abandoned(path: &Path) {
    if let Ok(file) = OpenOptions::new().write(true).open(path)
        && file.try_lock().is_ok()
    {
        drop(fs::remove_file(path));
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

pub(crate) fn is_standard_output(path: &Path) -> bool {
    path == "-" || descriptor(path) == Some(1)
}

/// An open descriptor, a pipe or a device: something to write into, not to replace.
pub(crate) fn is_stream(path: &Path) -> bool {
    path == "-"
        || descriptor(path).is_some()
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The file that writing to `path` replaces. A symbolic link is written through.
pub(crate) fn target_of(path: &Path) -> io::Result<PathBuf> {
    if path.is_symlink() { fs::canonicalize(path) } else { Ok(path.to_owned()) }
}

pub(crate) struct Output {
    path: PathBuf,
    file: BufWriter<File>,
    /// The temporary name and the final one. A stream is held back in a nameless file instead.
    rename: Option<(TempPath, PathBuf)>,
    canceller: Canceller,
}

impl Output {
    pub(crate) fn create(path: &Path, canceller: &Canceller) -> Result<Self> {
        let create = || -> Result<_> {
            // One look settles the usual case, which counts in a batch of small files.
            let is_new = path != "-" && path.symlink_metadata().is_err();
            if !is_new && is_stream(path) {
                return Ok((spool_file()?, None));
            }
            let target = if is_new { path.to_owned() } else { target_of(path)? };
            let replaced = if is_new { None } else { fs::metadata(&target).ok() };
            let mut known = canceller.temporary_files();
            canceller.check()?;
            let made = tempfile::Builder::new()
                .prefix(&temporary_prefix(path))
                .make_in(folder_of(&target), |name| create_locked(name, replaced.as_ref()))?;
            known.push(made.path().to_owned());
            let (file, temporary) = made.into_parts();
            Ok((file, Some((temporary, target))))
        };
        let (file, rename) = create().with_context(|| format!("cannot write {}", quoted(path)))?;
        Ok(Self {
            path: path.to_owned(),
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            rename,
            canceller: canceller.clone(),
        })
    }

    /// Gives the outputs their names. The first goes last, so that it vouches for the others.
    pub(crate) fn commit_all(mut outputs: Vec<Self>, replace: bool, canceller: &Canceller) -> Result<()> {
        outputs.iter_mut().try_for_each(Write::flush)?;
        let context = |output: &Self| format!("cannot write {}", quoted(&output.path));
        for output in outputs.iter_mut().filter(|output| output.rename.is_none()) {
            canceller.check()?;
            output.copy_to_stream().with_context(|| context(output))?;
        }
        let mut known = canceller.temporary_files();
        canceller.check()?;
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
        let mut stream: Box<dyn Write> = if is_standard_output(&self.path) {
            Box::new(io::stdout().lock())
        } else {
            // A descriptor may lead to a log, whose start must stay.
            Box::new(OpenOptions::new().append(true).open(&self.path)?)
        };
        io::copy(file, &mut stream)?;
        stream.flush()
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", quoted(&self.path)))
    }
}

/// A new file with the umask's permissions, or those of the file that it will replace. Its lock
/// tells other runs that it is in use; where the file system has no locks, they leave it alone anyway.
fn create_locked(name: &Path, replaced: Option<&Metadata>) -> io::Result<File> {
    let file = match replaced {
        Some(replaced) => create_like(name, replaced)?,
        None => File::create_new(name)?,
    };
    // Another run may have removed it before the lock was taken. This error asks for a new name.
    if file.lock().is_ok() && !name.exists() { Err(io::ErrorKind::AlreadyExists.into()) } else { Ok(file) }
}

#[cfg(unix)]
fn create_like(name: &Path, replaced: &Metadata) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
    const GROUP_BITS: u32 = 0o070;
    // Private from the start, since a reader who opened it early could go on reading.
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(name)?;
    let (owner, group) = (Some(replaced.uid()), Some(replaced.gid()));
    let keeps_group = fchown(&file, owner, group).or_else(|_| fchown(&file, None, group)).is_ok();
    // Another group must not inherit what the old one was allowed.
    let mode = replaced.mode() & 0o777 & if keeps_group { !0 } else { !GROUP_BITS };
    // Some file systems have no permissions to set.
    drop(file.set_permissions(fs::Permissions::from_mode(mode)));
    Ok(file)
}

#[cfg(not(unix))]
fn create_like(name: &Path, _: &Metadata) -> io::Result<File> {
    File::create_new(name)
}

impl Writable for Output {
    fn path(&self) -> &Path {
        &self.path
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
            let mut known = self.canceller.temporary_files();
            known.retain(|path| *path != *temporary);
            drop(temporary);
        }
    }
}
