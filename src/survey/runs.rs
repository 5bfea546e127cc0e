//! Runs of equal values.

use std::ops::Range;

/// A value's bytes, padded with zeros. Pixels wider than this are never taken as one label.
pub(super) type Key = u128;

/// Of the element of `unit` bytes at `index`.
#[inline]
pub(super) fn key(bytes: &[u8], unit: usize, index: usize) -> Key {
    let rest = &bytes[index * unit..];
    match rest.first_chunk() {
        // One wide load is quicker than a loop, wherever it fits.
        Some(&wide) => Key::from_le_bytes(wide) & Key::MAX >> (Key::BITS as usize - 8 * unit),
        None => rest[..unit].iter().rev().fold(0, |key, &byte| key << 8 | Key::from(byte)),
    }
}

/// The runs of equal `unit`-byte elements, as ranges of elements.
pub(super) fn runs(bytes: &[u8], unit: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = bytes.get(start * unit..).filter(|rest| !rest.is_empty())?;
        let same = common_prefix(rest, &rest[unit..]);
        // A division would cost as much as the rest of a short run.
        let len = 1 + if unit.is_power_of_two() { same >> unit.trailing_zeros() } else { same / unit };
        start += len;
        Some(start - len..start)
    })
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut same = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        match u128::from_le_bytes(*a) ^ u128::from_le_bytes(*b) {
            0 => same += 16,
            difference => return same + difference.trailing_zeros() as usize / 8,
        }
    }
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}
