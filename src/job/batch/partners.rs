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
        let found =
            [stem.clone()].into_iter().chain(nnunet_partner(&stem)).find_map(|stem| self.by_stem.get(&stem));
        match found.map_or(&[][..], Vec::as_slice) {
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

/// nnU-Net calls a mask `case`, and its images `case_0000`, `case_0001` and so on. A mask's partner
/// is its first image, and an image's is its mask. A case's own name may end in four digits too.
fn nnunet_partner(stem: &Path) -> impl Iterator<Item = PathBuf> {
    let mut image = stem.as_os_str().to_owned();
    image.push("_0000");
    let is_channel = |digits: &str| digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    let mask = stem.to_str().and_then(|stem| stem.rsplit_once('_')).filter(|(_, digits)| is_channel(digits));
    [image.into()].into_iter().chain(mask.map(|(case, _)| case.into()))
}
