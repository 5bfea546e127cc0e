//! Sums the weights of the labels in one vote, in time that does not grow with their number.

use std::cmp::Ordering;
use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::memory;
use crate::sample::{DType, Number, with_type};

/// Sums of weights that differ by less than this are tied. It is far above the rounding error of a
/// sum, and far below the weight of a tap.
pub(super) const TIE: f64 = 1e-9;
/// Searching this many labels one by one takes about as long as hashing one.
const MOST_SEARCHED: usize = 16;

struct Entry<const N: usize> {
    /// The label, with any zero positive.
    key: [u8; N],
    /// As it was first seen.
    label: [u8; N],
    weight: f64,
}

pub(super) struct Tally<const N: usize> {
    dtype: DType,
    entries: Vec<Entry<N>>,
    /// Where the entries past `MOST_SEARCHED` are.
    places: HashMap<[u8; N], usize>,
}

impl<const N: usize> Tally<N> {
    pub(super) fn new(dtype: DType) -> Self {
        Self { dtype, entries: Vec::new(), places: HashMap::new() }
    }

    /// Starts a vote in which `favourite` wins ties.
    pub(super) fn start(&mut self, favourite: [u8; N]) -> Result<()> {
        self.entries.clear();
        self.places.clear();
        self.add(favourite, 0.0)
    }

    #[inline(always)]
    pub(super) fn add(&mut self, label: [u8; N], weight: f64) -> Result<()> {
        let mut key = label;
        unsign_zeros(self.dtype, &mut key);
        let searched = self.entries.iter().take(MOST_SEARCHED).position(|entry| entry.key == key);
        match searched.or_else(|| self.places.get(&key).copied()) {
            Some(place) => self.entries[place].weight += weight,
            None => self.insert(Entry { key, label, weight })?,
        }
        Ok(())
    }

    #[inline(always)]
    fn insert(&mut self, entry: Entry<N>) -> Result<()> {
        if self.entries.len() >= MOST_SEARCHED {
            self.places.try_reserve(1).map_err(|_| Error::OutOfMemory(size_of_val(&self.entries[..])))?;
            self.places.insert(entry.key, self.entries.len());
        }
        memory::push(&mut self.entries, entry)
    }

    /// The label with the most weight. Of those that tie, the favourite wins, else the lowest.
    pub(super) fn winner(&self) -> [u8; N] {
        let most = self.entries.iter().fold(0.0, |most, entry| entry.weight.max(most));
        let favourite = &self.entries[0];
        if favourite.weight >= most - TIE {
            return favourite.label;
        }
        let tied = self.entries.iter().filter(|entry| entry.weight >= most - TIE);
        tied.min_by(|a, b| order(self.dtype, &a.label, &b.label)).unwrap_or(favourite).label
    }
}

/// Compares labels by value, channel by channel.
fn order(dtype: DType, a: &[u8], b: &[u8]) -> Ordering {
    with_type!(dtype, T => {
        let read = bytemuck::pod_read_unaligned::<T>;
        a.chunks_exact(size_of::<T>()).map(read).partial_cmp(b.chunks_exact(size_of::<T>()).map(read))
    })
    .unwrap_or(Ordering::Equal)
}

/// Floats have two zeros, which are one label. After this, equal labels have equal bytes.
#[inline(always)]
pub(super) fn unsign_zeros(dtype: DType, samples: &mut [u8]) {
    #[inline(always)]
    fn unsign<T: Number>(samples: &mut [u8]) {
        for bytes in samples.chunks_exact_mut(size_of::<T>()) {
            let value: T = bytemuck::pod_read_unaligned(bytes);
            bytes.copy_from_slice(bytemuck::bytes_of(&if value == T::zeroed() {
                T::zeroed()
            } else {
                value
            }));
        }
    }
    match dtype {
        DType::F16 => unsign::<half::f16>(samples),
        DType::F32 => unsign::<f32>(samples),
        DType::F64 => unsign::<f64>(samples),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn winner(favourite: f32, ballots: impl IntoIterator<Item = (f32, f64)>) -> f32 {
        let mut tally = Tally::new(DType::F32);
        tally.start(favourite.to_ne_bytes()).unwrap();
        ballots.into_iter().for_each(|(label, weight)| tally.add(label.to_ne_bytes(), weight).unwrap());
        f32::from_ne_bytes(tally.winner())
    }

    #[test]
    fn both_zeros_are_one_label() {
        assert_eq!(winner(5.0, [(5.0, 0.4), (0.0, 0.3), (-0.0, 0.3)]), 0.0);
    }

    #[test]
    fn the_weights_of_a_late_label_add_up_among_many() {
        let many = (0..1000).map(|label| (label as f32, 1.0));
        assert_eq!(winner(3.0, many.clone()), 3.0);
        assert_eq!(winner(3.0, many.chain([(900.0, 0.5), (700.0, 0.5)])), 700.0);
    }
}
