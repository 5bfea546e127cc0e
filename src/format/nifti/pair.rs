//! The names of a `.hdr`/`.img` pair.

use std::path::{Path, PathBuf};

pub(super) const HEADER: usize = 0;
pub(super) const VOXELS: usize = 1;
const EXTENSIONS: [&str; 2] = ["hdr", "img"];

#[derive(Clone, Copy)]
pub(super) struct Packaging {
    pub is_pair: bool,
    pub is_gzipped: bool,
}

/// Whether `path` has `extension`, in any letter case.
pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn without_gz(path: &Path) -> PathBuf {
    if has_extension(path, "gz") { path.with_extension("") } else { path.to_owned() }
}

/// The name that the two files share, if `path` is named as one of them.
pub(super) fn stem(path: &Path) -> Option<PathBuf> {
    let plain = without_gz(path);
    EXTENSIONS.iter().any(|extension| has_extension(&plain, extension)).then(|| plain.with_extension(""))
}

/// The names of a pair's header and voxels, from either one, in the same letter case.
pub(super) fn names(path: &Path) -> [PathBuf; 2] {
    let plain = without_gz(path);
    let is_upper = plain.extension().is_some_and(|own| own == "HDR" || own == "IMG");
    EXTENSIONS.map(|extension| {
        let name =
            plain.with_extension(if is_upper { extension.to_uppercase() } else { extension.to_owned() });
        match path.extension() {
            _ if has_extension(&plain, extension) => path.to_owned(),
            Some(gz) if plain != path => name.with_added_extension(gz),
            _ => name,
        }
    })
}

/// The existing `HEADER` or `VOXELS` file of the pair that `path` is half of.
pub(super) fn find(path: &Path, part: usize) -> Option<PathBuf> {
    let (stem, plain) = (stem(path)?, EXTENSIONS[part]);
    let gzipped = format!("{plain}.gz");
    let spellings = [plain, &gzipped, &plain.to_uppercase(), &gzipped.to_uppercase()]
        .map(|ending| stem.with_added_extension(ending));
    [names(path)[part].clone()].into_iter().chain(spellings).find(|name| name.is_file())
}

/// The header file, if `path` is the voxel file of a pair.
pub(super) fn header_beside(path: &Path) -> Option<PathBuf> {
    find(path, HEADER).filter(|header| header != path)
}
