//! Splits a row of outputs into groups that one vector load and one permute can serve.

use std::ops::Range;

use crate::error::Result;
use crate::memory::{self, Buffer};

/// The widest vector, in bytes.
pub(super) const MOST_BYTES: usize = 64;
/// How far back to look for an equal pattern. Simple ratios repeat within this many, for three channels
/// too, and other ratios would only pay for a longer search.
const RECENT_PATTERNS: usize = 12;

/// The outputs that one load and one permute make.
pub(super) struct Gather {
    pub outputs: Range<usize>,
    /// Where the load starts, in elements.
    pub base: usize,
}

/// `sources` gives the input element of each output lane. A gather has at most `lanes` outputs, whose
/// sources lie within `loaded` elements.
pub(super) fn gathers(sources: &[u32], lanes: usize, loaded: usize) -> impl Iterator<Item = Gather> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let first = *sources.get(start)?;
        let (mut low, mut high, mut count) = (first, first, 0);
        for &source in sources[start..].iter().take(lanes) {
            if (high.max(source) - low.min(source)) as usize >= loaded {
                break;
            }
            (low, high, count) = (low.min(source), high.max(source), count + 1);
        }
        start += count;
        Some(Gather { outputs: start - count..start, base: low as usize })
    })
}

/// Patterns end to end. Simple ratios repeat a few, which are stored once and so stay in the first-level cache.
#[derive(Default)]
pub(super) struct PatternStore {
    bytes: Vec<u8>,
    recent: [Range<usize>; RECENT_PATTERNS],
    count: usize,
}

impl PatternStore {
    /// The byte at which `pattern` starts.
    #[inline]
    pub(super) fn add(&mut self, pattern: &[u8]) -> Result<usize> {
        if let Some(same) = self.recent.iter().find(|&old| self.bytes[old.clone()] == *pattern) {
            return Ok(same.start);
        }
        let start = self.bytes.len();
        memory::reserve(&mut self.bytes, pattern.len())?;
        self.bytes.extend_from_slice(pattern);
        self.recent[self.count % RECENT_PATTERNS] = start..self.bytes.len();
        self.count += 1;
        Ok(start)
    }

    pub(super) fn finish(self) -> Result<Buffer> {
        Buffer::copy_of(&self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gather_ends_where_its_lanes_or_its_load_do() {
        let found = gathers(&[3, 3, 4, 4, 5, 8, 9], 4, 4).map(|gather| (gather.outputs, gather.base));
        assert_eq!(found.collect::<Vec<_>>(), [(0..4, 3), (4..6, 5), (6..7, 9)]);
    }

    #[test]
    fn a_recent_pattern_is_stored_once() {
        let mut store = PatternStore::default();
        let starts = [&[1, 2][..], &[1, 2, 3], &[1, 2]].map(|pattern| store.add(pattern).unwrap());
        assert_eq!(starts, [0, 2, 0]);
        assert_eq!(*store.finish().unwrap(), [1, 2, 1, 2, 3]);
    }
}
