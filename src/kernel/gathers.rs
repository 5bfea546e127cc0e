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
    /// For each byte of the result, its place in the load.
    pub bytes: [u8; MOST_BYTES],
}

/// `sources` gives the input element of each output lane. An element has `size` bytes, and is
/// repeated to fill a lane of `lane_size`. A group's sources lie within `loaded` elements.
pub(super) fn gathers(
    sources: &[u32],
    size: usize,
    lane_size: usize,
    lanes: usize,
    loaded: usize,
) -> impl Iterator<Item = Gather> {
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
        let outputs = start..start + count;
        start += count;
        let mut bytes = [0; MOST_BYTES];
        for (lane, &source) in bytes.chunks_exact_mut(lane_size).zip(&sources[outputs.clone()]) {
            for (nth, byte) in lane.iter_mut().enumerate() {
                *byte = ((source - low) as usize * size + (nth & (size - 1))) as u8;
            }
        }
        Some(Gather { outputs, base: low as usize, bytes })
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
        let found: Vec<_> = gathers(&[3, 3, 4, 4, 5, 8, 9], 2, 2, 4, 4).collect();
        let places: Vec<_> = found.iter().map(|gather| (gather.outputs.clone(), gather.base)).collect();
        assert_eq!(places, [(0..4, 3), (4..6, 5), (6..7, 9)]);
        assert_eq!(found[1].bytes[..4], [0, 1, 6, 7]);
    }

    #[test]
    fn a_recent_pattern_is_stored_once() {
        let mut store = PatternStore::default();
        let starts = [&[1, 2][..], &[1, 2, 3], &[1, 2]].map(|pattern| store.add(pattern).unwrap());
        assert_eq!(starts, [0, 2, 0]);
        assert_eq!(*store.finish().unwrap(), [1, 2, 1, 2, 3]);
    }
}
