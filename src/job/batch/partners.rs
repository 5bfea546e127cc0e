//! The references in a `like` folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::walk::Found;
use crate::format::Format;
use crate::problem::refuse;
use crate::text::quoted;

/// By their relative path without its ending.
#[derive(Debug)]
pub(super) struct Partners {
    folder: PathBuf,
    by_stem: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Partners {
    pub(super) fn new(folder: &Path, found: Vec<Found>) -> Self {
        let mut by_stem: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        for Found { path, relative, .. } in found {
            let same = by_stem.entry(Format::stem(&relative)).or_default();
            if let Err(place) = same.binary_search(&path) {
                same.insert(place, path);
            }
        }
        Self { folder: folder.to_owned(), by_stem }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Path> {
        self.by_stem.values().flatten().map(PathBuf::as_path)
    }

    pub(super) fn of(&self, relative: &Path) -> Result<&Path> {
        let stem = Format::stem(relative);
        match self.by_stem.get(&stem).map_or(&[][..], Vec::as_slice) {
            [only] => Ok(only),
            [] => {
                refuse!("it has no partner {} with any known extension", quoted(&self.folder.join(stem)); "give each input a reference of the same relative path and stem")
            }
            [a, b, ..] => {
                refuse!("it has two partners, {} and {}", quoted(a), quoted(b); "move one of them away")
            }
        }
    }
}
