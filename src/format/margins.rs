//! Lets a decoder leave out the part of a picture that a crop throws away.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// How many columns and rows, on each side of a picture as it is stored, nobody will look at. The decoder
/// still hands them over, but may leave anything in them.
///
/// A job knows this only once the file is open, so it shares this with a decoder that has yet to start.
#[derive(Clone, Default)]
pub(crate) struct Margins(Arc<OnceLock<[usize; 2]>>);

impl Margins {
    pub(crate) fn set(&self, columns: usize, rows: usize) {
        self.0.get_or_init(|| [columns, rows]);
    }

    /// The columns and the rows that are left of this width and height.
    pub(super) fn within(&self, size: [usize; 2]) -> [Range<usize>; 2] {
        let margins = self.0.get().copied().unwrap_or_default();
        [0, 1].map(|axis| margins[axis]..size[axis] - margins[axis])
    }
}
