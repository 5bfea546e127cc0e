//! Tells a label map by its samples. docs/labels.md states the rule and its limits.
//!
//! Labels lie in regions with hard borders, and intensities do not. But so do drawings, text and
//! codes, which is why there is a third verdict. Taking intensities for labels is the worse error,
//! so whatever is in doubt gets that one. The figures in the comments are from real files.

use super::evidence::{Evidence, FEW_VALUES};
use super::tally::Tally;
use crate::sample::DType;

/// Whether some data is a label map, whose values must never be blended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// It is one.
    LabelMap,
    /// It is not.
    #[default]
    NotOne,
    /// It may be a mask, or a drawing with hard edges.
    CannotTell,
}

/// So few classes may well lie in order, as tissues do.
const HANDFUL: usize = 8;
/// Land cover codes go up to this, and a picture with nothing brighter is too dark to be viewed.
const HIGHEST_CODE: usize = 100;
/// Pixel art of up to this many pixels is shaded pixel by pixel, as a photo is.
const SPRITE_PIXELS: usize = 64 * 64;

/// Nearly all masks have under 0.05 of their borders soft, and depth maps and drawings over 0.15.
const SOFT: f64 = 0.12;
/// Many unrelated colours seldom lie between each other in every channel: such masks score up to 0.04.
const SOFT_IN_COLOUR: f64 = 0.06;
/// Small regions of plain numbers make soft borders by chance: up to 0.24 in a coarse atlas.
const SOFT_BY_CHANCE: f64 = 0.25;
/// One of any three unrelated numbers lies between the other two. Scans score more.
const SOFT_AS_NOISE: f64 = 1.0 / 3.0;

/// Scans and photos are up to 0.1 flat or continued.
const PATCHY: f64 = 0.2;
/// Runs of about 4 pixels.
const FLAT: f64 = 0.5;
/// Runs of about 8 pixels. Most pixel art stays below it.
const VERY_FLAT: f64 = 0.75;

/// In a photo that is cut to a few colours, more of the borders than this follow a speck.
const GRAINY: f64 = 0.3;
/// In a dithered one, 0.74 or more do, against 0.5 in a mask of lines one pixel wide.
const DITHERED: f64 = 0.7;
/// A value turns up all over a picture if its bounding box takes this much of it.
const ALL_OVER: f64 = 0.5;
/// Under a third of a thin vessel's samples are lone, and over half of those of photon counts.
const LONE: f64 = 0.4;
/// Street scenes have about 0.75 of their borders straight, and codes and enlarged pixel art 0.86 or more.
const BLOCKY: f64 = 0.85;
/// This much of a ruled line runs along one axis alone. Its ends and crossings are the rest.
const RULED: f64 = 0.85;
/// Thin structures leave this much to the background.
const NEARLY_EMPTY: f64 = 0.9;
/// The brightness of paper, and of the light greys that charts are drawn on.
const LIGHT: f64 = 0.8;

/// The colours of a mask are 0.37 or more of white apart at a border, and those of a posterised photo 0.15 to 0.3.
const SMALL_STEP: f64 = 1.0 / 3.0;
/// Unrelated neighbours differ by 1.13 standard deviations on average.
const CLOSE: f64 = 0.85;
/// The bounding boxes of regions cover the whole up to 3 times over, and those of contours 8 or more.
const MOST_OVERLAP: f64 = 6.0;

pub(super) fn verdict(evidence: &Evidence) -> Verdict {
    let values = evidence.tallies.len();
    let has_a_one = || evidence.numbers().is_some_and(|mut numbers| numbers.any(|number| number == 1.0));
    if evidence.has_fractions {
        Verdict::NotOne
    } else if evidence.is_binary() && has_a_one() {
        Verdict::LabelMap
    } else if values > 2 && has_intensities(evidence) {
        Verdict::NotOne
    } else if values > 1 && has_regions(evidence) && !is_smooth(evidence) {
        Verdict::LabelMap
    } else {
        Verdict::CannotTell
    }
}

/// Whether the start of some data of many values settles that it is no label map. It asks for more
/// than `verdict` does, since the first rows and slices through a region are its thin tips.
pub(super) fn is_ruled_out(evidence: &Evidence) -> bool {
    if evidence.subject.is_volume {
        let is_rough = |figure: f64| figure < PATCHY / 2.0;
        is_rough(evidence.flat()) && (evidence.soft() > SOFT_AS_NOISE || is_rough(evidence.continued()))
    } else {
        evidence.soft() > SOFT_BY_CHANCE || evidence.flat() < PATCHY && has_intensities(evidence)
    }
}

fn has_intensities(evidence: &Evidence) -> bool {
    let is_few = evidence.tallies.len() <= FEW_VALUES;
    // Related classes of land cover have close codes and lie side by side, so they can pass for smooth.
    if evidence.is_gradient() || is_smooth(evidence) && !(is_few && evidence.is_plain()) {
        true
    } else if is_volume_of_numbers(evidence) {
        !is_few && (evidence.soft() > SOFT_BY_CHANCE || !has_patches(evidence))
    } else {
        let is_sprite = is_few && evidence.subject.lengths.iter().product::<usize>() <= SPRITE_PIXELS;
        !is_sprite && is_shaded(evidence)
    }
}

/// Whether a picture has soft borders, or is rough for the most part.
fn is_shaded(evidence: &Evidence) -> bool {
    let values = evidence.tallies.len();
    let most_soft = match evidence.is_plain() {
        true if values <= FEW_VALUES => SOFT_BY_CHANCE,
        false if values > HANDFUL || is_grainy(evidence) => SOFT_IN_COLOUR,
        _ => SOFT,
    };
    let is_rough = || evidence.specks() > DITHERED || evidence.flat().min(evidence.continued()) < PATCHY;
    evidence.soft() > most_soft || evidence.emptiness() < NEARLY_EMPTY && is_rough()
}

/// An enlarged scan or a depth map has long runs too, but they are contours: each value is close to
/// its neighbours, and turns up far and wide.
fn is_smooth(evidence: &Evidence) -> bool {
    evidence.contrast() < CLOSE && evidence.spread() * evidence.tallies.len() as f64 > MOST_OVERLAP
}

/// Whether there are many specks, and a typical value spans most of the picture.
fn is_grainy(evidence: &Evidence) -> bool {
    evidence.specks() > GRAINY && evidence.spread() > ALL_OVER
}

fn has_regions(evidence: &Evidence) -> bool {
    if !is_volume_of_numbers(evidence) {
        return evidence.soft() <= SOFT && evidence.lone() < LONE && is_flat_picture(evidence);
    }
    match evidence.tallies.len() {
        // Pages of text are stacked too.
        2 => !is_on_paper(evidence),
        values => {
            let is_hard = values <= HANDFUL || evidence.soft() <= SOFT_BY_CHANCE;
            is_hard && evidence.lone() < LONE && has_patches(evidence)
        }
    }
}

fn is_volume_of_numbers(evidence: &Evidence) -> bool {
    evidence.subject.is_volume && evidence.is_plain()
}

/// Whether a typical value goes on along the row, or from row to row.
fn has_patches(evidence: &Evidence) -> bool {
    evidence.flat() >= PATCHY || evidence.continued() >= PATCHY
}

/// The more it could be a picture to be viewed, the wider its regions have to be.
fn is_flat_picture(evidence: &Evidence) -> bool {
    let is_picture_type = matches!(evidence.subject.dtype, DType::U8 | DType::U16);
    if is_numbered(evidence) || evidence.is_plain() && !is_picture_type && !is_on_paper(evidence) {
        return evidence.flat() >= PATCHY;
    }
    let is_blocky = evidence.straight() > BLOCKY;
    // Boxes on black, and wide boxes of grey, are common masks.
    let may_be_blocky = evidence.is_plain() || evidence.ground() == [0.0; 3];
    let least_flat =
        if evidence.is_plain() && evidence.tallies.len() > 2 && !is_blocky { FLAT } else { VERY_FLAT };
    evidence.flat() >= least_flat
        && (may_be_blocky || !is_blocky)
        && !is_grainy(evidence)
        && !looks_drawn(evidence)
        && !is_posterised(evidence)
}

/// A soft photo that is cut to a few colours has wide regions too, but each is much like the next.
/// Masks that spell numbers in their colours have small steps as well, and lie on black.
fn is_posterised(evidence: &Evidence) -> bool {
    let has_small_steps = evidence.colour_step().is_some_and(|step| step < SMALL_STEP);
    evidence.tallies.len() > 3 && has_small_steps && evidence.ground() != [0.0; 3]
}

/// Whether the values are small numbers, as classes and instances are given.
fn is_numbered(evidence: &Evidence) -> bool {
    let values = evidence.tallies.len();
    // Instances may be numbered with gaps. Past half of the type's range, they would be seen.
    let highest = (evidence.subject.dtype.bounds().1 / 2.0).min((4 * values).max(HIGHEST_CODE) as f64);
    // These are the usual marks for "ignore", but two values with 255 are ink and paper.
    let is_ignore = |number: f64| number == -1.0 || number == 255.0 && values > 2;
    let fits = |number: f64| (0.0..=highest).contains(&number) || is_ignore(number);
    evidence.numbers().is_some_and(|mut numbers| numbers.all(fits))
}

/// Whether it has the marks of an icon, a page or a chart.
fn looks_drawn(evidence: &Evidence) -> bool {
    let width = evidence.subject.lengths[2];
    let has_ruled_lines = evidence.tallies.iter().any(|tally| tally.samples >= width / 2 && is_ruled(tally));
    !evidence.is_opaque() || is_on_paper(evidence) || has_ruled_lines
}

fn is_on_paper(evidence: &Evidence) -> bool {
    // Numbers past white are not brightnesses.
    evidence.ground().iter().all(|channel| (LIGHT..=1.0).contains(channel))
}

/// Whether a value makes thin lines along rows and columns. The slivers in a mask are ragged.
fn is_ruled(tally: &Tally) -> bool {
    let in_line = tally.flat + tally.continued - 2 * tally.thick;
    tally.share(in_line) > RULED
}
