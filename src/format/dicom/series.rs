//! Sorts the files of one folder into series.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::file::ImageFile;
use super::tags;
use crate::format::input::Input;
use crate::problem::refuse;
use crate::text::quoted;

/// The SOP classes of secondary captures, without their root. Those with no position are screenshots.
const CAPTURES: [&str; 5] = ["7", "7.1", "7.2", "7.3", "7.4"];
/// Those of a segmentation and a dose grid, which are exported into the folder of their scan.
const OVERLAYS: [&str; 2] = ["66.4", "481.2"];
/// So many series numbers are listed in a message.
const MOST_LISTED: usize = 8;

/// The files of one series, for a batch.
pub(crate) struct Series {
    /// The scanner's number for it, which need not be there or be unique.
    pub number: Option<usize>,
    pub files: Vec<PathBuf>,
}

/// The series among the DICOM `files` of one folder, in an order that is the same on every machine.
///
/// A file that cannot be read may be a slice of any of them. So it is given to each, to fail there.
pub(crate) fn series_among(files: &[PathBuf]) -> Vec<Series> {
    let (mut images, mut unreadable) = (Vec::new(), None);
    for (path, read) in files.iter().zip(read_all(files)) {
        match read {
            Ok(image) => images.extend(image),
            Err(_) => unreadable = unreadable.or(Some(path.clone())),
        }
    }
    let series = |images: Vec<ImageFile>| Series {
        number: number_of(&images[0]),
        files: images.into_iter().map(|image| image.path).chain(unreadable.clone()).collect(),
    };
    match (grouped(images), &unreadable) {
        (groups, Some(path)) if groups.is_empty() => vec![Series { number: None, files: vec![path.clone()] }],
        (groups, _) => groups.into_iter().map(series).collect(),
    }
}

/// The images of the one series among `files`, if there is any.
pub(super) fn only_series(files: &[PathBuf]) -> Result<Option<Vec<ImageFile>>> {
    let images = read_all(files).into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    let mut groups = without(grouped(images), |group| OVERLAYS.contains(&&*group[0].class));
    if groups.len() > 1 {
        let number = |group: &Vec<ImageFile>| {
            number_of(&group[0]).map_or("none".to_owned(), |number| number.to_string())
        };
        let mut numbers: Vec<String> = groups.iter().take(MOST_LISTED).map(number).collect();
        numbers.extend((groups.len() > MOST_LISTED).then(|| "...".to_owned()));
        refuse!("it mixes {} DICOM series, with the series numbers {}", groups.len(), numbers.join(", ");
            "write a volume for each with `out_dir=DIR`, or give each series a folder of its own");
    }
    Ok(groups.pop())
}

fn read_all(files: &[PathBuf]) -> Vec<Result<Option<ImageFile>>> {
    let name = |path: &Path| quoted(path.file_name().unwrap_or_default().as_ref());
    let read = |path: &PathBuf| {
        ImageFile::read(&Input::open(path, 0)?).with_context(|| format!("in {}", name(path)))
    };
    files.par_iter().map(read).collect()
}

fn number_of(image: &ImageFile) -> Option<usize> {
    image.common.count(tags::SERIES_NUMBER)
}

/// Leaves out screenshots, and the view that some scanners add to a series to show where it lies.
fn grouped(images: Vec<ImageFile>) -> Vec<Vec<ImageFile>> {
    let is_screenshot = |image: &ImageFile| {
        CAPTURES.contains(&&*image.class)
            && !image.common.has(tags::IMAGE_POSITION_PATIENT)
            && image.per_frame.is_empty()
    };
    let mut groups: BTreeMap<_, Vec<ImageFile>> = BTreeMap::new();
    for image in without(images, is_screenshot) {
        // Either may have been blanked.
        let key = (number_of(&image), image.common.text(tags::SERIES_INSTANCE_UID).to_owned());
        groups.entry(key).or_default().push(image);
    }
    let is_localizer = |image: &ImageFile| image.common.lists(tags::IMAGE_TYPE, "LOCALIZER");
    groups.into_values().map(|group| without(group, is_localizer)).collect()
}

/// Drops the strays, unless there is nothing else.
fn without<T>(mut items: Vec<T>, is_stray: impl Fn(&T) -> bool) -> Vec<T> {
    if !items.iter().all(&is_stray) {
        items.retain(|item| !is_stray(item));
    }
    items
}
