//! Sorts the files below a folder into inputs, failures and the rest.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::series::{NamedSeries, series_in};
use crate::format::output::folder_of;
use crate::format::{Format, is_dicom, is_foreign, is_hidden, parts_of_file};
use crate::job::guard::identity;
use crate::job::sidecars;
use crate::problem::problem;

pub(super) struct Found {
    pub path: PathBuf,
    /// The files of a DICOM series. `path` is then their folder.
    pub series: Option<Vec<PathBuf>>,
    /// Its path below the folder that was given, or else its name. DICOM gets its usual ending here.
    pub relative: PathBuf,
}

impl Found {
    /// `path` lies `depth` names below what was given. The two files of a pair are found as the same one.
    fn new(path: &Path, depth: usize) -> Self {
        let path = parts_of_file(path).swap_remove(0);
        Self { relative: last_names(&path, depth), path, series: None }
    }

    /// A file that was given by its name. A DICOM file is then a volume by itself.
    pub(super) fn named(path: &Path) -> Self {
        let mut found = Self::new(path, 1);
        if holds_dicom(path) {
            found.relative = Format::stem(&found.relative);
            found.relative.as_mut_os_string().push(Format::dicom().ending());
        }
        found
    }
}

fn last_names(path: &Path, count: usize) -> PathBuf {
    path.components().skip(path.components().count().saturating_sub(count)).collect()
}

/// DICOM files have any name, even that of half a NIfTI pair. Files of the other formats are not opened.
fn holds_dicom(path: &Path) -> bool {
    let may_be_dicom =
        |format: Format| format == Format::dicom() || parts_of_file(path).len() < format.files(path).len();
    Format::of(path).is_none_or(may_be_dicom) && is_dicom(path)
}

#[derive(Default)]
pub(super) struct Walk {
    pub found: Vec<Found>,
    /// What may be or hide an input, and cannot be read.
    pub failures: Vec<(PathBuf, anyhow::Error)>,
    /// The number of other files, by their extension.
    pub passed_over: BTreeMap<String, usize>,
    /// The other files that are not counted yet, since a header may still turn out to name one.
    others: HashSet<PathBuf>,
    /// The DICOM files that are not sorted into series yet, by their folder and its depth.
    dicom: BTreeMap<(PathBuf, usize), Vec<PathBuf>>,
}

impl Walk {
    /// Follows links, and leaves out hidden names and the folder `left_out`.
    pub(super) fn add(&mut self, root: &Path, left_out: Option<&Path>) {
        let left_out = left_out.and_then(identity);
        let is_left_out = |entry: &DirEntry| {
            entry.file_type().is_dir() && left_out.is_some() && identity(entry.path()) == left_out
        };
        let (found_before, mut entries) =
            (self.found.len(), WalkDir::new(root).follow_links(true).into_iter());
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
        for ((folder, depth), files) in std::mem::take(&mut self.dicom) {
            self.add_series(&folder, depth, files);
        }
        self.count_others(found_before);
    }

    /// A detached header's data file goes along with it, and is not passed over.
    fn count_others(&mut self, found_before: usize) {
        let mut others = std::mem::take(&mut self.others);
        if !others.is_empty() {
            let files = self.found[found_before..].iter().filter(|found| found.series.is_none());
            files.flat_map(|found| parts_of_file(&found.path)).for_each(|part| _ = others.remove(&part));
        }
        for path in others {
            let extension =
                path.extension().map(|extension| format!(".{}", extension.to_string_lossy().to_lowercase()));
            *self.passed_over.entry(extension.unwrap_or("without extension".to_owned())).or_default() += 1;
        }
    }

    /// A series takes the place of its folder, which lies `depth` names below what was given.
    fn add_series(&mut self, folder: &Path, depth: usize, mut files: Vec<PathBuf>) {
        files.sort();
        let mut unused = files.len();
        for NamedSeries { name, files } in series_in(folder, &files) {
            unused = unused.saturating_sub(files.len());
            let relative = last_names(folder, depth).with_file_name(name);
            self.found.push(Found { path: folder.to_owned(), series: Some(files), relative });
        }
        if unused > 0 {
            *self.passed_over.entry("other DICOM".to_owned()).or_default() += unused;
        }
    }

    fn add_file(&mut self, entry: &DirEntry) {
        let (path, is_file) = (entry.path(), entry.file_type().is_file());
        if is_hidden(path) {
            *self.passed_over.entry("hidden".to_owned()).or_default() += 1;
        } else if is_file && holds_dicom(path) {
            let folder = (folder_of(path).to_owned(), entry.depth().saturating_sub(1));
            self.dicom.entry(folder).or_default().push(path.to_owned());
        } else if is_file && Format::of(path).is_some() {
            self.found.push(Found::new(path, entry.depth()));
        } else if is_file && sidecars::has_scan(path) {
            // It goes along with that scan.
        } else if is_file && is_foreign(path) {
            let error = problem!("it is a picture or a scan of a format that upsamp does not read"; "convert it to {} first", Format::names(|_| true));
            self.failures.push((path.to_owned(), error));
        } else {
            self.others.insert(path.to_owned());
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
