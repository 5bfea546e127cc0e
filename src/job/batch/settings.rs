//! Which files a batch takes, and what it calls their outputs.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::format::Format;
use crate::problem::refuse;
use crate::text::quoted;

/// Which files a batch takes, and where their outputs go.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Files, and folders whose trees are mirrored.
    pub inputs: Vec<PathBuf>,
    /// A file that lists more inputs, one a line.
    pub files_from: Option<PathBuf>,
    /// Whether the names in that list end in NUL instead.
    pub null: bool,
    /// The folder to write into.
    pub out_dir: PathBuf,
    /// Added to each name, before its extension.
    pub suffix: OsString,
    /// `[k, n]` does the k-th of n equal shares, counting from 1.
    pub shard: Option<[usize; 2]>,
}

impl Batch {
    pub(super) fn validate(&self) -> Result<()> {
        if self.suffix.to_string_lossy().contains(std::path::is_separator) {
            refuse!(Settings: "`suffix` is part of a file's name, and cannot hold a path separator"; "choose the folder with `out_dir`");
        } else if self.shard.is_some_and(|[index, count]| !(1..=count).contains(&index)) {
            refuse!(Settings: "`shard` is out of range"; "give K of N, with K from 1 to N");
        } else if self.out_dir.exists() && !self.out_dir.is_dir() {
            refuse!("`out_dir` {} is not a folder", quoted(&self.out_dir); "name a folder, which is made if it does not exist");
        }
        Ok(())
    }

    /// The inputs that are named, and those that are listed.
    pub(super) fn paths(&self) -> Result<Vec<PathBuf>> {
        let read = |list: &PathBuf| {
            read_list(list, self.null).with_context(|| format!("cannot read the list {}", quoted(list)))
        };
        let paths =
            [self.inputs.clone(), self.files_from.as_ref().map(read).transpose()?.unwrap_or_default()]
                .concat();
        if paths.iter().any(|path| path == "-") {
            refuse!(Settings: "standard input has no name to give its output"; "leave out `out_dir`, and name the output");
        }
        Ok(paths)
    }

    /// The output of the input that lies at `relative` below the folder that was given.
    pub(super) fn output_of(&self, relative: &Path, format: Option<Format>) -> PathBuf {
        let mut stem = Format::stem(relative);
        // Slicer knows a segmentation by all of `.seg.nrrd`, so a suffix goes before that.
        if format.is_none() && relative.as_os_str().as_encoded_bytes().ends_with(b".seg.nrrd") {
            stem.set_extension("");
        }
        let mut name = stem.into_os_string();
        let own = String::from_utf8_lossy(&relative.as_os_str().as_encoded_bytes()[name.len()..]);
        name.push(&self.suffix);
        let read_only = Format::of(relative).filter(|own| own.is_read_only());
        name.push(match format.or(read_only.map(Format::or_written)) {
            Some(format) => format.ending(),
            // Only the first picture of an MPO is written, which makes it a plain JPEG.
            None if own.eq_ignore_ascii_case(".mpo") => ".jpg",
            None => &own,
        });
        self.out_dir.join(name)
    }

    /// This shard's share of `items`, which are in the same order on every machine.
    pub(super) fn share<T>(&self, items: Vec<T>) -> Vec<T> {
        let [index, count] = self.shard.unwrap_or([1, 1]);
        items.into_iter().skip(index - 1).step_by(count).collect()
    }
}

fn read_list(path: &Path, null: bool) -> Result<Vec<PathBuf>> {
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().read_to_end(&mut bytes)?
    } else {
        std::fs::File::open(path)?.read_to_end(&mut bytes)?
    };
    if !null && bytes.contains(&0) {
        refuse!("it holds NUL bytes"; "add `null` for a list from 'find -print0', or save the list as UTF-8");
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let names = bytes.split(|&byte| byte == if null { 0 } else { b'\n' });
    let names = names.map(|name| if null { name } else { name.strip_suffix(b"\r").unwrap_or(name) });
    #[cfg(unix)]
    let path = |name: &[u8]| <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into();
    #[cfg(not(unix))]
    let path = |name: &[u8]| String::from_utf8_lossy(name).into_owned().into();
    Ok(names.filter(|name| !name.is_empty()).map(path).collect())
}
