//! In a batch, a file that cannot be told follows the clear files of its kind in its folder.
//!
//! The folder is read from the disk, and not from the batch's list, so that every shard and every
//! part of a list comes to the same verdict.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::opening::Opener;
use crate::format::output::folder_of;
use crate::format::{Format, Source};
use crate::problem::catching_panics;
use crate::sample::DType;
use crate::survey::{Subject, Verdict, judge};

/// So many clear files are asked. One of them may dissent, since a verdict is sometimes wrong.
const WITNESSES: usize = 8;
/// No more files than this are opened to find them.
const MOST_OPENED: usize = 256;

/// What the files of one data set share.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Sort {
    format: &'static str,
    dtype: DType,
    channels: usize,
    has_palette: bool,
}

impl Sort {
    fn of(source: &Source) -> Self {
        let Source { info, format, .. } = source;
        Self {
            format: format.name(),
            dtype: info.dtype,
            channels: info.channels(),
            has_palette: info.colour.palette.is_some(),
        }
    }
}

type Verdicts = HashMap<(PathBuf, Sort), Arc<OnceLock<Verdict>>>;

pub(super) struct Neighbours {
    /// That of the batch's outputs, which may lie beside the inputs and are no witnesses.
    suffix: OsString,
    verdicts: Mutex<Verdicts>,
}

impl Neighbours {
    pub(super) fn new(suffix: &OsStr) -> Self {
        Self { suffix: suffix.to_owned(), verdicts: Mutex::default() }
    }

    /// The verdict of the files that lie beside `path` and are like `source`, if they agree.
    pub(super) fn verdict(&self, path: &Path, source: &Source, opener: &Opener) -> Verdict {
        let (folder, sort) = (folder_of(path), Sort::of(source));
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        let verdict = verdicts.entry((folder.to_owned(), sort.clone())).or_default().clone();
        drop(verdicts);
        *verdict.get_or_init(|| {
            let verdicts =
                self.candidates(folder, &sort).filter_map(|path| clear_verdict(&path, &sort, opener));
            agreed(&verdicts.take(WITNESSES).collect::<Vec<_>>())
        })
    }

    /// In an order that is fixed, and spreads over the folder.
    fn candidates(&self, folder: &Path, sort: &Sort) -> impl Iterator<Item = PathBuf> {
        let suffix = self.suffix.as_encoded_bytes();
        let is_wanted = |name: &PathBuf| {
            let stem = Format::stem(name).into_os_string().into_encoded_bytes();
            let is_output = !suffix.is_empty() && stem.ends_with(suffix);
            !is_output
                && !stem.starts_with(b".")
                && Format::of(name).is_some_and(|format| format.name() == sort.format)
        };
        let names =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name().into());
        let mut names: Vec<PathBuf> = names.filter(is_wanted).collect();
        names.sort_by_cached_key(|name| (crc32fast::hash(name.as_os_str().as_encoded_bytes()), name.clone()));
        names.into_iter().map(|name| folder.join(name)).filter(|path| path.is_file()).take(MOST_OPENED)
    }
}

/// A file that cannot be read says nothing here, and fails when its own turn comes.
fn clear_verdict(path: &Path, sort: &Sort, opener: &Opener) -> Option<Verdict> {
    let source =
        catching_panics(|| opener.open_path(path)).ok().filter(|source| Sort::of(source) == *sort)?;
    let (judgement, _) = catching_panics(|| judge(source.data, &Subject::from(&source.info), path)).ok()?;
    Some(judgement.verdict).filter(|&verdict| verdict != Verdict::CannotTell)
}

fn agreed(clear: &[Verdict]) -> Verdict {
    let needed = clear.len().clamp(1, WITNESSES - 1);
    let wins = |verdict: &Verdict| clear.iter().filter(|other| *other == verdict).count() >= needed;
    [Verdict::LabelMap, Verdict::NotOne].into_iter().find(wins).unwrap_or(Verdict::CannotTell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn witnesses_must_agree_but_for_one_in_eight() {
        let of = |maps: usize, others: usize| {
            agreed(&[vec![Verdict::LabelMap; maps], vec![Verdict::NotOne; others]].concat())
        };
        assert_eq!([of(1, 0), of(7, 1), of(0, 3)], [Verdict::LabelMap, Verdict::LabelMap, Verdict::NotOne]);
        assert_eq!([of(0, 0), of(6, 2), of(2, 1)], [Verdict::CannotTell; 3]);
    }
}
