//! The few attributes that are kept of a file.

use super::tags::*;

/// Those that are stored as text. A backslash separates their values.
pub(super) const TEXTS: &[Tag] = &[
    MEDIA_STORAGE_SOP_CLASS_UID,
    TRANSFER_SYNTAX_UID,
    IMAGE_TYPE,
    SOP_CLASS_UID,
    SOP_INSTANCE_UID,
    SLICE_THICKNESS,
    SPACING_BETWEEN_SLICES,
    IMAGER_PIXEL_SPACING,
    SERIES_INSTANCE_UID,
    SERIES_NUMBER,
    IMAGE_POSITION_PATIENT,
    IMAGE_ORIENTATION_PATIENT,
    PHOTOMETRIC_INTERPRETATION,
    NUMBER_OF_FRAMES,
    PIXEL_SPACING,
    RESCALE_INTERCEPT,
    RESCALE_SLOPE,
    GRID_FRAME_OFFSET_VECTOR,
    DOSE_GRID_SCALING,
];

/// Those that are stored as one 16-bit number.
pub(super) const SHORTS: &[Tag] = &[
    SAMPLES_PER_PIXEL,
    PLANAR_CONFIGURATION,
    ROWS,
    COLUMNS,
    BITS_ALLOCATED,
    BITS_STORED,
    HIGH_BIT,
    PIXEL_REPRESENTATION,
];

/// Those that are stored as one 64-bit float.
pub(super) const DOUBLES: &[Tag] = &[DIFFUSION_B_VALUE];

/// The sequences in which an enhanced file wraps what a plain one states directly. Their attributes
/// count as those of whatever holds them.
pub(super) const WRAPPERS: &[Tag] = &[
    MR_DIFFUSION_SEQUENCE,
    PLANE_POSITION_SEQUENCE,
    PLANE_ORIENTATION_SEQUENCE,
    PIXEL_MEASURES_SEQUENCE,
    PIXEL_VALUE_TRANSFORMATION_SEQUENCE,
];

/// Values as text, however they were stored.
#[derive(Default)]
pub(super) struct Attributes(Vec<(Tag, String)>);

impl Attributes {
    /// An empty value is the same as none.
    pub(super) fn set(&mut self, tag: Tag, value: &str) {
        let value = value.trim_matches([' ', '\0']);
        if !value.is_empty() {
            self.0.retain(|(own, _)| *own != tag);
            self.0.push((tag, value.to_owned()));
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(tag, value)| self.set(*tag, value));
    }

    /// Empty if there is none.
    pub(super) fn text(&self, tag: Tag) -> &str {
        self.0.iter().find(|(own, _)| *own == tag).map_or("", |(_, value)| value)
    }

    pub(super) fn has(&self, tag: Tag) -> bool {
        !self.text(tag).is_empty()
    }

    pub(super) fn lists(&self, tag: Tag, word: &str) -> bool {
        self.text(tag).split('\\').any(|value| value.trim() == word)
    }

    /// None unless all of its values are finite numbers.
    pub(super) fn all_numbers(&self, tag: Tag) -> Option<Vec<f64>> {
        let number = |value: &str| value.trim().parse().ok().filter(|number: &f64| number.is_finite());
        self.text(tag).split('\\').map(number).collect()
    }

    pub(super) fn numbers<const N: usize>(&self, tag: Tag) -> Option<[f64; N]> {
        self.all_numbers(tag)?.try_into().ok()
    }

    pub(super) fn number(&self, tag: Tag) -> Option<f64> {
        self.numbers(tag).map(|[number]| number)
    }

    pub(super) fn count(&self, tag: Tag) -> Option<usize> {
        self.text(tag).parse().ok()
    }
}
