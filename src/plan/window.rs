//! A box of a resize's output, and the box of the input that it needs.
//!
//! Its tables are rows of the whole resize's, and every choice that can change a rounding is made
//! for the whole. So windows that are made apart join into the whole result, bit for bit.

use std::ops::Range;

use super::{Method, Operator};
use crate::error::Result;

/// A vote on a label looks this far around the nearest input.
pub(crate) const VOTE_RADIUS: usize = 2;

/// One axis of the two boxes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub first_input: usize,
    pub inputs: usize,
    pub first_output: usize,
    pub outputs: usize,
}

impl Window {
    /// Of an axis that is not resized.
    pub(crate) fn unchanged(range: &Range<usize>) -> Self {
        Self {
            first_input: range.start,
            inputs: range.len(),
            first_output: range.start,
            outputs: range.len(),
        }
    }
}

impl Operator {
    /// The windows of `axis` that make each of `outputs`, none of which is empty. Each reads at least one input.
    pub(crate) fn windows(&self, axis: usize, outputs: &[Range<usize>]) -> Result<Vec<Window>> {
        let own = self.axes[axis];
        let tables = [own.table(true)?, own.table(false)?, own.nearest().table(false)?];
        let margin = if self.method == Method::Vote && !self.shrinks() { VOTE_RADIUS } else { 0 };
        let window = |outputs: &Range<usize>| {
            let reaches = tables.iter().map(|table| table.reach(outputs.clone()));
            let (start, end) =
                reaches.fold((usize::MAX, 0), |all, one| (all.0.min(one.start), all.1.max(one.end)));
            let first_input = start.saturating_sub(margin).min(own.grid.input - 1);
            let inputs = (end + margin).clamp(first_input + 1, own.grid.input) - first_input;
            Window { first_input, inputs, first_output: outputs.start, outputs: outputs.len() }
        };
        Ok(outputs.iter().map(window).collect())
    }
}
