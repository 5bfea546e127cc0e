//! Whether a file's name, or its folder's, says that it is a label map.

use std::ffi::OsString;
use std::path::Path;

/// These count only as whole words: `gt` is also in `length`, and `seg` in `segway`.
const WORDS: [&str; 25] = [
    "anno",
    "annos",
    "aparc",
    "atlas",
    "atlases",
    "groundtruth",
    "gt",
    "gtcoarse",
    "gtfine",
    "gts",
    "inst",
    "landcover",
    "landuse",
    "lbl",
    "lulc",
    "msk",
    "parcellation",
    "roi",
    "rois",
    "segm",
    "segmap",
    "segmented",
    "segs",
    "semantic",
    "truth",
];
/// These may run on, as in `labelstr` and `annotations`.
const BEGINNINGS: [&str; 6] = ["annot", "instance", "label", "panoptic", "segmentation", "trimap"];
/// These may end a longer word, as in `brainmask` and `aseg`.
const ENDINGS: [&str; 3] = ["mask", "masks", "seg"];
/// These undo the word that follows, as in `no_mask` and `unmask`.
const NEGATIONS: [&str; 5] = ["no", "non", "not", "un", "without"];

pub(super) fn suggests_labels(path: &Path) -> bool {
    if path == Path::new("-") {
        return false;
    }
    let names = [path.file_name().map(OsString::from), folder_name(path)];
    names.iter().flatten().any(|name| speaks_of_labels(&name.to_string_lossy()))
}

fn folder_name(path: &Path) -> Option<OsString> {
    let folder = path.parent()?;
    match folder.file_name() {
        Some(name) => Some(name.into()),
        // The current folder and `..` have a name that the path does not spell.
        None => Path::new(".").join(folder).canonicalize().ok()?.file_name().map(OsString::from),
    }
}

fn speaks_of_labels(name: &str) -> bool {
    let words = words(name);
    let is_negated = |at: usize| at > 0 && NEGATIONS.contains(&words[at - 1].as_str());
    words.iter().enumerate().any(|(at, word)| is_label_word(word) && !is_negated(at))
}

fn is_label_word(word: &str) -> bool {
    let ends_in = |ending: &&str| word.strip_suffix(ending).is_some_and(|start| !NEGATIONS.contains(&start));
    WORDS.contains(&word)
        || BEGINNINGS.iter().any(|start| word.starts_with(start))
        || ENDINGS.iter().any(ends_in)
}

/// In lower case. A word ends at anything but a letter, and where `camelCase` or `OTMask` starts another.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for letters in name.split(|letter: char| !letter.is_alphabetic()) {
        let letters: Vec<char> = letters.chars().collect();
        // A lone `s` makes a plural of capitals, as in `ROIs`.
        let goes_on_in_lower_case = |at: usize| {
            letters.get(at + 1).is_some_and(|next| next.is_lowercase()) && letters[at + 1..] != ['s']
        };
        let starts_word = |at: usize| {
            letters[at].is_uppercase() && (letters[at - 1].is_lowercase() || goes_on_in_lower_case(at))
        };
        let mut start = 0;
        for end in (1..=letters.len()).filter(|&at| at == letters.len() || starts_word(at)) {
            words.push(letters[start..end].iter().collect::<String>().to_lowercase());
            start = end;
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_signs_digits_and_capitals() {
        assert_eq!(words("07_gtFine-OTMask2ROIs.png"), ["gt", "fine", "ot", "mask", "rois", "png"]);
    }

    #[test]
    fn the_names_of_data_sets_count_in_any_case() {
        let names =
            ["gtFine_labelIds", "SegmentationClass", "labelsTr", "masks", "aparc+aseg", "brainmask", "01gt"];
        for name in names {
            for spelling in [name.to_owned(), name.to_lowercase(), name.to_uppercase()] {
                assert!(speaks_of_labels(&spelling), "{spelling}");
            }
        }
    }

    #[test]
    fn parts_of_other_words_do_not_count() {
        for name in
            ["length", "segway", "unlabelled", "UnLabelled", "no_mask", "unmask", "masked", "install", ""]
        {
            assert!(!speaks_of_labels(name), "{name}");
        }
    }

    #[test]
    fn only_the_file_and_its_own_folder_count() {
        assert!(suggests_labels(Path::new("data/masks/1.png")));
        assert!(suggests_labels(Path::new("data/1_mask.png")));
        assert!(!suggests_labels(Path::new("segmentation/images/1.png")));
    }
}
