//! Turns the DICOM files of one folder into one input for each series.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::format::{Format, series_among};

/// A series, with the name that it would have as one file.
pub(super) struct NamedSeries {
    pub name: OsString,
    pub files: Vec<PathBuf>,
}

/// Each is named after `folder`. Several are told apart by their series numbers, and where those
/// repeat or are missing, by counting: anything else in a file may identify the patient.
pub(super) fn series_in(folder: &Path, files: &[PathBuf]) -> Vec<NamedSeries> {
    let (found, folder_name) = (series_among(files), name_of(folder));
    let mut named = Vec::new();
    for same_number in found.chunk_by(|a, b| a.number == b.number) {
        for (count, series) in (1..).zip(same_number) {
            let mut name = folder_name.clone();
            match (series.number, same_number.len()) {
                _ if found.len() == 1 => {}
                (Some(number), 1) => name.push(format!("_{number}")),
                (Some(number), _) => name.push(format!("_{number}_{count}")),
                (None, _) => name.push(format!("_unnumbered_{count}")),
            }
            name.push(Format::dicom().ending());
            named.push(NamedSeries { name, files: series.files.clone() });
        }
    }
    named
}

/// Also where the path ends in `.` or `..`.
fn name_of(folder: &Path) -> OsString {
    let resolved = || Some(folder.canonicalize().ok()?.file_name()?.to_owned());
    folder.file_name().map(OsString::from).or_else(resolved).unwrap_or("series".into())
}
