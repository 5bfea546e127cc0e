//! The data file of a detached header.
//!
//! A header may come from anyone. If it could name any file, a resize would copy that file into its output.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use crate::format::output::folder_of;
use crate::format::{Format, Input};
use crate::problem::refuse;
use crate::text::quoted;

/// Opens the data file that the header at `header`, of this `format`, calls `name`.
pub(in crate::format) fn open(header: &Path, format: Format, name: &str) -> Result<Input> {
    // Only a header's ending leads `Codec::parts` to its data file, which keeps that from being replaced.
    if Format::of(header).is_none_or(|named| named.name() != format.name()) {
        refuse!("it is a header whose voxels are in another file"; "give it as a file that ends in {}, beside its data file", format.ending());
    }
    Input::open(&locate(header, name)?, 0)
}

fn locate(header: &Path, name: &str) -> Result<PathBuf> {
    const ONE_FILE: &str = "save it as one file first, for example with SimpleITK";
    const MOVE_IT: &str = "put the data file itself beside the header, and give its name alone there";
    let (path, shown) = (header.with_file_name("").join(name), quoted(Path::new(name)));
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        refuse!("its data file {shown} is not named from the header's folder down"; "{MOVE_IT}");
    } else if path.is_file() {
        let real =
            |path: &Path| fs::canonicalize(path).with_context(|| format!("cannot find {}", quoted(path)));
        if real(&path)?.starts_with(real(folder_of(header))?) {
            return Ok(path);
        }
        refuse!("a link leads its data file {shown} out of the header's folder"; "{MOVE_IT}");
    } else if name.split_ascii_whitespace().next() == Some("LIST") {
        refuse!("its voxels are in a LIST of files, which upsamp does not read"; "{ONE_FILE}");
    } else if name.contains('%') {
        refuse!("its voxels are in the numbered files {shown}, which upsamp does not read"; "{ONE_FILE}");
    }
    refuse!("its data file {shown} is missing"; "put it beside the header")
}

/// The header, and then its data file if it has one. `name_in` reads that file's name.
pub(in crate::format) fn parts(header: &Path, name_in: impl Fn(&Input) -> Option<String>) -> Vec<PathBuf> {
    // Reading a pipe would use it up.
    let input = header.is_file().then(|| Input::open(header, 0).ok()).flatten();
    let data = input.and_then(|input| locate(header, &name_in(&input)?).ok());
    [header.to_owned()].into_iter().chain(data).collect()
}

/// The files of an output at `path`.
pub(in crate::format) fn files(path: &Path, is_detached: bool) -> Vec<PathBuf> {
    [path.to_owned()].into_iter().chain(is_detached.then(|| path.with_extension("raw"))).collect()
}

/// How a header names the data file at `path`, which lies beside it.
pub(in crate::format) fn name_of(path: &Path) -> Result<String> {
    // A header has no way to escape a line break, and other readers take % for a pattern of many files.
    let is_plain = |name: &&str| !name.contains(|c: char| c.is_control() || c == '%');
    let Some(name) = path.file_name().and_then(|name| name.to_str()).filter(is_plain) else {
        refuse!("a header cannot name the data file {}", quoted(path); "choose a name of plain text without %, or write .nrrd or .mha");
    };
    // Readers skip blanks and separators in front of a name, and LIST is a keyword.
    let is_misread = name.starts_with([' ', '=', ':']) || name.starts_with("LIST");
    Ok(if is_misread { format!("./{name}") } else { name.to_owned() })
}
