//! What a survey needs to know about the samples that it looks at.

use super::runs::Key;
use crate::image::{Info, Kind};
use crate::sample::DType;

/// How far from a whole number a label may be after scaling.
pub(super) const NEARLY_WHOLE: f64 = 0.05;

/// Samples are laid out as `[planes, depth, height, width, channels]`.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub dtype: DType,
    pub planes: usize,
    /// Depth, height and width.
    pub lengths: [usize; 3],
    pub channels: usize,
    /// Whether the channels of a pixel make one value. A tensor's are independent.
    pub is_colour: bool,
    /// Whether the last channel is alpha.
    pub has_alpha: bool,
    /// The RGBA colours that the samples index.
    pub palette: Option<&'a [[u8; 4]]>,
    /// Whether a stored 0 is meant to be seen as white, as in a fax.
    pub zero_is_white: bool,
    /// The slope and intercept that turn stored values into real ones.
    pub scaling: Option<[f64; 2]>,
    /// The stored value that marks a missing sample, as NaN does.
    pub nodata: Option<f64>,
    /// Whether the file itself says that it holds labels.
    pub declares_labels: bool,
    pub is_complex: bool,
    /// Whether it is a volume or a stack of pages, as opposed to pictures.
    pub is_volume: bool,
}

impl Subject<'_> {
    pub(super) fn pixel_bytes(&self) -> usize {
        self.channels * self.dtype.size()
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.lengths[2] * self.pixel_bytes()
    }

    pub(super) fn bytes(&self) -> usize {
        self.planes * self.lengths[0] * self.lengths[1] * self.row_bytes()
    }

    /// The bytes of one label: a whole pixel where that is one colour, else a sample.
    pub(super) fn label_bytes(&self) -> usize {
        if self.is_colour && self.channels <= 4 && self.pixel_bytes() <= size_of::<Key>() {
            self.pixel_bytes()
        } else {
            self.dtype.size()
        }
    }

    pub(super) fn real(&self, stored: f64) -> f64 {
        self.scaling.map_or(stored, |[slope, intercept]| stored * slope + intercept)
    }

    pub(super) fn is_missing(&self, stored: f64) -> bool {
        // A float mark is often declared with more digits than the samples hold.
        let mark = |nodata: f64| if self.dtype == DType::F32 { f64::from(nodata as f32) } else { nodata };
        stored.is_nan() || self.nodata.map(mark) == Some(stored)
    }

    /// A mask that was saved with a scale factor is whole only to within half a stored step, or to
    /// within the precision of that factor, which is an f32.
    pub(super) fn is_whole(&self, stored: f64) -> bool {
        let value = self.real(stored);
        let Some([slope, _]) = self.scaling else {
            return value == value as i64 as f64;
        };
        let precision = 4.0 * f64::from(f32::EPSILON) * value.abs();
        (value - value.round()).abs() <= (0.51 * slope.abs()).max(precision).min(NEARLY_WHOLE)
    }
}

impl<'a> From<&'a Info> for Subject<'a> {
    fn from(info: &'a Info) -> Self {
        let is_stack = info.lengths()[0] > 1 || info.kind == Kind::Picture && info.planes() > 1;
        Self {
            dtype: info.dtype,
            planes: info.planes(),
            lengths: info.lengths(),
            channels: info.channels(),
            is_colour: info.is_colour(),
            has_alpha: info.colour.has_alpha,
            palette: info.colour.palette.as_deref(),
            zero_is_white: info.colour.white_is_zero,
            scaling: info.values.scaling,
            nodata: info.values.missing,
            declares_labels: info.values.labels,
            is_complex: info.is_complex(),
            is_volume: info.kind == Kind::Volume || is_stack,
        }
    }
}
