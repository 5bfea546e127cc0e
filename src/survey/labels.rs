//! Tells a label map from an intensity image. docs/volumes.md states the rules and their limits.
//!
//! Labels are laid out in regions: most samples of a typical value have that same value on both
//! sides. Intensities are not, and show it within a few rows that are not blank.

use anyhow::Result;

use super::evidence::{Evidence, Tally};
use super::peek;
use crate::format::{Data, Header};
use crate::sample::DType;

/// Blended data with no more values than this gets a hint about label mode.
const FEW_VALUES: usize = 32;
/// The evidence is first weighed after this many runs, and again each time they double.
const FIRST_CHECK: usize = 1 << 12;
/// A picture is weighed sooner once it has this many values, since tallying a photo's is slow.
const PHOTO_VALUES: usize = 512;
/// About how much is tallied between two looks at the counts.
const STEP_BYTES: usize = 1 << 10;

const VOLUME_THRESHOLD: f64 = 0.2;
/// Photos cut to a few colours, and pages of text, score up to 0.8.
const PICTURE_THRESHOLD: f64 = 0.9;
/// A photo cut to very few colours has wide regions, but over this share of its runs are specks.
const MOST_SPECKS: f64 = 0.15;
/// For a plane whose values count up from 0 and would look black: not a picture to be viewed.
const NUMBERED_THRESHOLD: f64 = 0.5;

#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    pub is_label_map: bool,
    /// The number of values, where there are few.
    pub few_values: Option<usize>,
}

/// `might_be` is false where only `few_values` is wanted. Gives the data back as `peek` does.
pub(crate) fn judge(data: Data, header: &Header, might_be: bool) -> Result<(Verdict, Option<Data>)> {
    let picture = header.picture();
    let has_alpha = picture.is_some_and(|picture| picture.has_alpha || picture.palette_has_alpha());
    let declared =
        header.dtype == DType::Bool || header.volume().is_some_and(|volume| volume.is_label_intent());
    let complex = header.volume().is_some() && header.channels == 2;
    if declared && might_be || complex {
        return Ok((Verdict { is_label_map: !complex, few_values: None }, Some(data)));
    }
    let might_be = might_be && !has_alpha;
    let mut evidence = Evidence::new(header);
    let (mut runs_weighed, mut ruled_out) = (0, false);
    let mut goes_on = |rows: &[u8]| {
        evidence.add(rows);
        let many = evidence.tallies.len() > FEW_VALUES;
        let due = many && evidence.runs >= FIRST_CHECK.max(2 * runs_weighed);
        let colourful = runs_weighed == 0 && evidence.tallies.len() >= PHOTO_VALUES && !is_volume(header);
        if due || colourful {
            runs_weighed = evidence.runs;
            ruled_out = rules_out(&evidence);
        }
        ruled_out |= evidence.fractions || many && !might_be;
        !ruled_out
    };
    let step = STEP_BYTES.next_multiple_of(header.row_bytes());
    let data = peek(data, header, |rows| rows.chunks(step).all(&mut goes_on))?;
    let few_values =
        Some(evidence.tallies.len()).filter(|&count| !ruled_out && (2..=FEW_VALUES).contains(&count));
    Ok((Verdict { is_label_map: might_be && !ruled_out && convinces(&evidence), few_values }, data))
}

/// Stricter than `convinces`, since the first slices through a region are its thin tips.
fn rules_out(evidence: &Evidence) -> bool {
    evidence.median(Tally::interior_share) < threshold(evidence) / 3.0
}

fn convinces(evidence: &Evidence) -> bool {
    let (values, threshold) = (evidence.tallies.len(), threshold(evidence));
    let binary =
        evidence.numbers().is_some_and(|numbers| numbers.iter().all(|number| [0.0, 1.0].contains(number)));
    let sparse = values <= FEW_VALUES && counts_up(evidence) && evidence.background_share() > 0.9;
    // Thin structures, such as vessels, have few interior samples.
    if binary || is_volume(evidence.header) && (values <= 2 || sparse) {
        return true;
    }
    // Of the two values of a page of text, only the ink tells.
    let lowest = || evidence.tallies.values().map(Tally::interior_share).fold(1.0, f64::min);
    let score = if values == 2 { lowest() } else { evidence.median(Tally::interior_share) };
    let speckled = threshold == PICTURE_THRESHOLD && evidence.median(Tally::speck_share) > MOST_SPECKS;
    // An enlarged or smoothed scan has long runs too, but each value turns up all over it.
    let smooth = values > FEW_VALUES && evidence.neighbours_are_close() && evidence.values_are_scattered();
    values > 1 && score >= threshold && !speckled && !smooth && !evidence.is_gradient(threshold)
}

fn is_volume(header: &Header) -> bool {
    header.volume().is_some() || header.lengths()[0] > 1 || header.picture().is_some() && header.planes() > 1
}

/// Whether the values are small numbers, as classes and instances are given.
fn counts_up(evidence: &Evidence) -> bool {
    let highest =
        (evidence.header.dtype.bounds().1 / 2.0).min((4 * evidence.tallies.len()).max(FEW_VALUES) as f64);
    // 255 is the usual mark for "ignore".
    let fits =
        |number: &f64| (0.0..=highest).contains(number) || *number == 255.0 && evidence.tallies.len() > 2;
    evidence.numbers().is_some_and(|numbers| numbers.iter().all(fits))
}

fn threshold(evidence: &Evidence) -> f64 {
    match is_volume(evidence.header) {
        true => VOLUME_THRESHOLD,
        false if counts_up(evidence) => NUMBERED_THRESHOLD,
        false => PICTURE_THRESHOLD,
    }
}
