//! Decides whether an output may be written.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sidecars;
use crate::format::output::{folder_of, is_stream, target_of};
use crate::format::parts_of;
use crate::problem::refuse;
use crate::text::quoted;

#[cfg(unix)]
type FileId = (u64, u64);
#[cfg(not(unix))]
type FileId = PathBuf;

/// The same for every name and link of one file.
#[cfg(unix)]
pub(super) fn identity(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    let found = fs::metadata(if path == "-" { Path::new("/dev/stdin") } else { path }).ok()?;
    Some((found.dev(), found.ino()))
}

#[cfg(not(unix))]
pub(super) fn identity(path: &Path) -> Option<FileId> {
    fs::canonicalize(path).ok()
}

/// A name in a folder, whether or not a file has it. It is the same however the folder is reached.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Place(Result<FileId, PathBuf>, OsString);

impl Place {
    pub(super) fn of(path: &Path) -> Self {
        let folder = folder_of(path);
        Self(
            identity(folder).ok_or_else(|| folder.to_owned()),
            path.file_name().unwrap_or_default().to_owned(),
        )
    }

    /// Where an output at `path` ends up, after any link.
    pub(super) fn written_by(path: &Path) -> Self {
        Self::of(target_of(path).as_deref().unwrap_or(path))
    }
}

/// The files that a run reads, which it must never replace.
pub(super) struct Inputs(HashSet<FileId>);

impl Inputs {
    pub(super) fn new<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Self {
        let files = paths.into_iter().flat_map(|path| {
            parts_of(path.as_ref()).into_iter().chain(sidecars::beside(path.as_ref())).collect::<Vec<_>>()
        });
        Self(files.filter_map(|file| identity(&file)).collect())
    }

    /// Refuses outputs that would lose data. With `replace`, files that are not inputs may go.
    pub(super) fn check(&self, outputs: &[PathBuf], replace: bool) -> Result<()> {
        for (index, path) in outputs.iter().enumerate() {
            if outputs[..index].iter().any(|other| Place::written_by(other) == Place::written_by(path)) {
                refuse!(Exists: "{} would be written twice", quoted(path); "give each output a name of its own");
            } else if fs::symlink_metadata(path).is_err() || is_stream(path) {
                continue;
            } else if identity(path).is_some_and(|file| self.0.contains(&file)) {
                refuse!(Exists: "the output {} is also an input", quoted(path); "write to another name or folder; not even `force` replaces an input");
            } else if path.is_dir() {
                refuse!(Exists: "the output {} is a folder", quoted(path); "name a file, or write into the folder with `out_dir`");
            } else if !replace {
                refuse!(Exists: "{} exists already", quoted(path);
                    "to resize several files, use `out_dir=DIR` (and `skip_existing` to resume); to replace this one, add `force`");
            }
        }
        Ok(())
    }
}
