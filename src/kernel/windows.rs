//! Splits a row of outputs into groups that one vector load and one permute can serve.

use std::ops::Range;

/// The widest vector, in bytes.
pub(super) const MOST_BYTES: usize = 64;

pub(super) struct Window {
    pub outputs: Range<usize>,
    /// Where the load starts, in elements.
    pub base: usize,
    /// For each byte of the result, its place in the load.
    pub bytes: [u8; MOST_BYTES],
}

/// `sources` gives the input element of each output lane. An element has `size` bytes, and is
/// repeated to fill a lane of `lane_size`. A group's sources lie within `loaded` elements.
pub(super) fn windows(
    sources: &[u32],
    size: usize,
    lane_size: usize,
    lanes: usize,
    loaded: usize,
) -> impl Iterator<Item = Window> {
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
        Some(Window { outputs, base: low as usize, bytes })
    })
}
