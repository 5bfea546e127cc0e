//! Decides whether an output may be written, and writes it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::args::{Writing, spelling};
use super::misuse;
use crate::format::output::{Output, is_stream};
use crate::format::{self, Encoding, Format, Header, Pump, nifti};
use crate::problem::{quoted, refuse};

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

/// The files that a run reads, which it must never replace.
pub(super) struct Inputs(HashSet<FileId>);

impl Inputs {
    pub(super) fn new<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Self {
        let files = |path: P| {
            [0, 1]
                .map(|part| nifti::pair_part(path.as_ref(), part))
                .into_iter()
                .flatten()
                .chain([path.as_ref().to_owned()])
        };
        Self(paths.into_iter().flat_map(files).filter_map(|file| identity(&file)).collect())
    }

    /// Refuses outputs that would lose data.
    pub(super) fn check(&self, outputs: &[PathBuf], force: bool) -> Result<()> {
        let place = |path: &PathBuf| {
            (identity(format::output::folder_of(path)), path.file_name().map(ToOwned::to_owned))
        };
        for (index, path) in outputs.iter().enumerate() {
            let same = |other: &PathBuf| {
                place(other) == place(path)
                    || identity(other).is_some_and(|other| Some(other) == identity(path))
            };
            if outputs[..index].iter().any(same) {
                refuse!("{} would be written twice", quoted(path); "give each output a name of its own");
            } else if fs::symlink_metadata(path).is_err() || is_stream(path) {
                continue;
            } else if identity(path).is_some_and(|file| self.0.contains(&file)) {
                refuse!("the output {} is also an input", quoted(path); "write to another name or folder; not even --force replaces an input");
            } else if path.is_dir() {
                refuse!("the output {} is a folder", quoted(path); "name a file, or write into the folder with --out-dir");
            } else if !force {
                refuse!("{} exists already", quoted(path); "to resize several files, use --out-dir DIR (and --skip-existing to resume); to replace this one, add --force");
            }
        }
        Ok(())
    }
}

/// The format of a single output, where its name or `--format` tells.
pub(super) fn named_format(path: &Path, writing: &Writing) -> Result<Format> {
    if path == "-" && writing.json {
        misuse!("--json and the output both need standard output"; "write the output to a file");
    }
    match (Format::of(path), writing.format) {
        (Some(named), Some(flag)) if named != flag => {
            misuse!("the name {} does not match --format {}", quoted(path), spelling(flag); "change the extension, or leave out --format")
        }
        (None, Some(flag)) if flag.is_pair() => {
            misuse!("a pair is two files, named after {}", quoted(path); "end the name in {}", flag.ending())
        }
        (Some(format), _) | (_, Some(format)) => Ok(format),
        _ if path.is_dir() => {
            misuse!("the output {} is a folder", quoted(path); "name a file, or write into the folder with --out-dir")
        }
        _ => {
            misuse!("the name {} does not tell the output's format", quoted(path); "end it in .png, .jpg, .tif, .webp, .npy, .nii or .nii.gz, or add --format")
        }
    }
}

pub(super) fn check_limit(what: &str, header: &Header, limit: usize) -> Result<()> {
    // An empty batch still needs weights for its other axes.
    let bytes =
        header.bytes().max(header.spatial.iter().max().map_or(0, |longest| longest * header.dtype.size()));
    if bytes > limit {
        let size = |bytes: usize| indicatif::HumanBytes(bytes as u64);
        refuse!("the {what}, {}, would take {}, which is over the limit of {}", header.labelled_shape(), size(bytes), size(limit);
            "check the numbers, or raise --limit");
    }
    Ok(())
}

/// Writes to temporary files, which `Output::commit_all` then names.
pub(super) fn write(
    path: &Path,
    format: Format,
    header: &Header,
    encoding: Encoding,
    pump: &mut dyn Pump,
) -> Result<Vec<Output>> {
    let mut outputs =
        format.files(path).iter().map(|file| Output::create(file)).collect::<Result<Vec<_>>>()?;
    format::write(format, header, encoding, &mut outputs, pump)?;
    Ok(outputs)
}

pub(super) fn make_folder_for(path: &Path) -> Result<()> {
    let folder = format::output::folder_of(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", quoted(folder)))
}
