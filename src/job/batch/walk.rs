//! Sorts the files below a folder into inputs, failures and the rest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::format::{Format, is_foreign, parts_of};
use crate::job::guard::identity;
use crate::job::sidecars;
use crate::problem::problem;

pub(super) struct Found {
    pub path: PathBuf,
    /// Its path below the folder that was given, or else its name.
    pub relative: PathBuf,
}

impl Found {
    /// `path` lies `depth` names below what was given. The two files of a pair are found as the same one.
    pub(super) fn new(path: &Path, depth: usize) -> Self {
        let path = parts_of(path).swap_remove(0);
        let relative = path.components().skip(path.components().count().saturating_sub(depth)).collect();
        Self { path, relative }
    }
}

#[derive(Default)]
pub(super) struct Walk {
    pub found: Vec<Found>,
    /// What may be or hide an input, and cannot be read.
    pub failures: Vec<(PathBuf, anyhow::Error)>,
    /// The number of other files, by their extension.
    pub passed_over: BTreeMap<String, usize>,
}

impl Walk {
    /// Follows links, and leaves out hidden names and the folder `left_out`.
    pub(super) fn add(&mut self, root: &Path, left_out: Option<&Path>) {
        let left_out = left_out.and_then(identity);
        let is_left_out = |entry: &DirEntry| {
            entry.file_type().is_dir() && left_out.is_some() && identity(entry.path()) == left_out
        };
        let mut entries = WalkDir::new(root).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    if entry.depth() > 0 && (is_hidden(entry.path()) || is_left_out(&entry)) {
                        entries.skip_current_dir();
                    }
                }
                Ok(entry) => self.add_file(&entry),
                Err(error) => self.add_error(root, error),
            }
        }
    }

    fn add_file(&mut self, entry: &DirEntry) {
        let (path, is_file) = (entry.path(), entry.file_type().is_file());
        let extension =
            path.extension().map(|extension| format!(".{}", extension.to_string_lossy().to_lowercase()));
        if is_hidden(path) {
            *self.passed_over.entry("hidden".to_owned()).or_default() += 1;
        } else if is_file && Format::of(path).is_some() {
            self.found.push(Found::new(path, entry.depth()));
        } else if is_file && sidecars::has_scan(path) {
            // It goes along with that scan.
        } else if is_file && is_foreign(path) {
            let error = problem!("it is a picture or a scan of a format that upsamp does not read"; "convert it to {} first", Format::names(|_| true));
            self.failures.push((path.to_owned(), error));
        } else {
            *self.passed_over.entry(extension.unwrap_or("without extension".to_owned())).or_default() += 1;
        }
    }

    fn add_error(&mut self, root: &Path, error: walkdir::Error) {
        let path = error.path().unwrap_or(root).to_owned();
        // A link back up the tree, or a broken link to some other file, hides no input.
        let may_hide_input = !is_hidden(&path) && (path.exists() || Format::of(&path).is_some());
        self.failures
            .extend(error.into_io_error().filter(|_| may_hide_input).map(|error| (path, error.into())));
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
