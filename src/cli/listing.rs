//! Finds a batch's inputs, and names their outputs.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::args::ResizeArgs;
use super::destination::identity;
use super::misuse;
use super::report::Reporter;
use crate::format::{Format, nifti};
use crate::problem::{quoted, refuse};

pub(super) struct Entry {
    pub input: PathBuf,
    /// Its path below the folder that was given, or else its name.
    pub relative: PathBuf,
    pub output: PathBuf,
}

/// The inputs, in the order of their outputs' names, which is the same on every machine.
pub(super) fn entries(args: &ResizeArgs, out_dir: &Path, reporter: &Reporter) -> Result<Vec<Entry>> {
    let listed = args.files_from.as_ref().map(|list| {
        read_list(list, args.null).with_context(|| format!("cannot read the list {}", quoted(list)))
    });
    let mut entries = Vec::new();
    for path in args.paths.iter().chain(&listed.transpose()?.unwrap_or_default()) {
        let found = match path.file_name() {
            _ if path == "-" => {
                misuse!("standard input has no name to give its output"; "leave out --out-dir, and name the output")
            }
            Some(_) if !path.is_dir() => vec![(path.clone(), 1)],
            _ => walk(path, Some(out_dir), reporter),
        };
        for (input, depth) in found {
            let input = nifti::pair_part(&input, 0).unwrap_or(input);
            let relative = last_components(&input, depth);
            entries.push(Entry { output: out_dir.join(output_name(&relative, args)), input, relative });
        }
    }
    entries.sort_by(|a, b| (a.output.as_os_str(), &a.input).cmp(&(b.output.as_os_str(), &b.input)));
    entries.dedup_by(|a, b| (&a.input, &a.output) == (&b.input, &b.output));
    if let Some([a, b]) = entries.windows(2).find(|pair| pair[0].output == pair[1].output) {
        refuse!("{} and {} would both be written to {}", quoted(&a.input), quoted(&b.input), quoted(&a.output);
            "name the folder that holds both, or resize them in separate runs with another --suffix or --out-dir");
    }
    Ok(entries)
}

fn last_components(path: &Path, count: usize) -> PathBuf {
    path.components().skip(path.components().count().saturating_sub(count)).collect()
}

/// The files of known formats below `root`, each with its depth. Hidden names are passed over.
fn walk(root: &Path, passed_over: Option<&Path>, reporter: &Reporter) -> Vec<(PathBuf, usize)> {
    let passed_over = passed_over.and_then(identity);
    let wanted = |entry: &walkdir::DirEntry| {
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0
            || !(hidden
                || entry.file_type().is_dir()
                    && passed_over.is_some()
                    && identity(entry.path()) == passed_over)
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && Format::of(entry.path()).is_some() => {
                files.push((entry.path().to_owned(), entry.depth()))
            }
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                // A link back up the tree, or a broken link to some other file, hides no input.
                if let Some(error) = error
                    .into_io_error()
                    .filter(|_| !hidden && (path.exists() || Format::of(&path).is_some()))
                {
                    reporter.file("read", &path, None, || Err(error.into()));
                }
            }
        }
    }
    files
}

fn output_name(relative: &Path, args: &ResizeArgs) -> OsString {
    let stem = Format::split(relative).map_or_else(|| relative.to_owned(), |(_, stem)| stem);
    let own = String::from_utf8_lossy(&relative.as_os_str().as_encoded_bytes()[stem.as_os_str().len()..]);
    // Only the first picture of an MPO is written, which makes it a plain JPEG.
    let format = args.writing.format.or(own.eq_ignore_ascii_case(".mpo").then_some(Format::Jpeg));
    let mut name = stem.into_os_string();
    name.push(args.suffix.as_deref().unwrap_or_default());
    name.push(format.map_or(&*own, |format| format.ending()));
    name
}

fn read_list(path: &Path, null: bool) -> Result<Vec<PathBuf>> {
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().read_to_end(&mut bytes)?
    } else {
        std::fs::File::open(path)?.read_to_end(&mut bytes)?
    };
    if !null && bytes.contains(&0) {
        refuse!("it holds NUL bytes"; "add --null for a list from 'find -print0', or save the list as UTF-8");
    }
    let names = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .split(|&byte| byte == if null { 0 } else { b'\n' });
    let names = names
        .map(|name| if null { name } else { name.strip_suffix(b"\r").unwrap_or(name) })
        .filter(|name| !name.is_empty());
    #[cfg(unix)]
    let path = |name: &[u8]| <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into();
    #[cfg(not(unix))]
    let path = |name: &[u8]| String::from_utf8_lossy(name).into_owned().into();
    Ok(names.map(path).collect())
}

/// The references in a `--like` folder, by their relative path without its ending.
pub(super) struct Partners {
    folder: PathBuf,
    by_stem: HashMap<PathBuf, Vec<PathBuf>>,
}

fn stem(path: &Path) -> PathBuf {
    Format::split(path).map_or_else(|| path.to_owned(), |(_, stem)| stem)
}

impl Partners {
    pub(super) fn new(folder: &Path, reporter: &Reporter) -> Self {
        let mut by_stem: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        for (path, depth) in walk(folder, None, reporter) {
            if nifti::pair_part(&path, 0).is_none_or(|header| header == path) {
                by_stem.entry(stem(&last_components(&path, depth))).or_default().push(path);
            }
        }
        Self { folder: folder.to_owned(), by_stem }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_stem.values().flatten()
    }

    pub(super) fn of(&self, relative: &Path) -> Result<&Path> {
        let wanted = self.folder.join(stem(relative));
        match self.by_stem.get(&stem(relative)).map_or(&[][..], Vec::as_slice) {
            [only] => Ok(only),
            [] => {
                refuse!("it has no partner {} with any known extension", quoted(&wanted); "give each input a reference of the same relative path and stem")
            }
            [a, b, ..] => {
                refuse!("it has two partners, {} and {}", quoted(a.min(b)), quoted(a.max(b)); "move one of them away")
            }
        }
    }
}
