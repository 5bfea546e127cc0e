//! The set of labels in some data, to name those that a resize loses.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::runs::{Key, key};
use super::subject::{NEARLY_WHOLE, Subject};
use crate::sample::{DType, with_label_size, with_type};

/// Data with more values than this is not a label map, and counting stops.
const MOST_LABELS: usize = 1 << 20;
/// The sieve remembers this many labels, which is more than most atlases have.
const SIEVE_SLOTS: usize = 1 << 10;
/// Stretches of this many equal labels are passed over whole.
const STRETCH: usize = 32;

pub(crate) struct Census {
    dtype: DType,
    unit: usize,
    scaling: Option<[f64; 2]>,
    labels: Mutex<FxHashSet<Key>>,
}

impl Census {
    pub(crate) fn new(subject: &Subject) -> Self {
        Self {
            dtype: subject.dtype,
            unit: subject.label_bytes(),
            scaling: subject.scaling,
            labels: Mutex::default(),
        }
    }

    pub(crate) fn count(&self, samples: &[u8]) {
        let found = with_label_size!(self.unit, N => sieve::<N>(samples)).unwrap_or_default();
        let mut labels = self.labels.lock().unwrap_or_else(PoisonError::into_inner);
        if labels.len() < MOST_LABELS {
            labels.extend(found);
        }
    }

    /// The labels that `later` lacks, in rising order. Each has one number for each channel.
    pub(crate) fn missing_from(&self, later: &Self) -> Vec<Vec<String>> {
        let (before, after) = (self.sorted(), later.sorted());
        let kept: FxHashSet<_> = after.iter().collect();
        if after.len() >= MOST_LABELS {
            Vec::new()
        } else {
            before.iter().filter(|label| !kept.contains(label)).cloned().collect()
        }
    }

    /// As text, which is the same in every type that holds the value.
    fn sorted(&self) -> Vec<Vec<String>> {
        let labels = self.labels.lock().unwrap_or_else(PoisonError::into_inner);
        let mut labels: Vec<_> = labels.iter().map(|key| key.to_le_bytes()).collect();
        labels.sort_by(|a, b| self.dtype.value(a).total_cmp(&self.dtype.value(b)).then(a.cmp(b)));
        let [slope, intercept] = self.scaling.unwrap_or([1.0, 0.0]);
        let text = |bytes: &[u8]| match self.dtype.value(bytes) * slope + intercept {
            _ if self.scaling.is_none() && !self.dtype.is_float() => {
                with_type!(self.dtype, T => bytemuck::pod_read_unaligned::<T>(bytes).to_string())
            }
            // A scale factor leaves labels only nearly whole. Adding 0 drops the sign of a zero.
            real if (real - real.round()).abs() <= NEARLY_WHOLE => (real.round() + 0.0).to_string(),
            real => (real as f32).to_string(),
        };
        labels.iter().map(|label| label[..self.unit].chunks(self.dtype.size()).map(text).collect()).collect()
    }
}

/// Each label in `samples`, and few of them twice. Unlike a search for runs, it has no branch that
/// the borders between labels would make hard to predict.
fn sieve<const N: usize>(samples: &[u8]) -> Vec<Key> {
    let labels = samples.as_chunks::<N>().0;
    let Some(&first) = labels.first() else { return Vec::new() };
    let (mut found, mut recent) = (vec![key(&first, N, 0)], [first; SIEVE_SLOTS]);
    for stretch in labels.chunks(STRETCH) {
        let is_even = stretch.iter().fold(true, |is_even, label| is_even & (*label == stretch[0]));
        for label in if is_even { &stretch[..1] } else { stretch } {
            let slot = &mut recent[slot_of(label)];
            if slot != label {
                *slot = *label;
                found.push(key(label, N, 0));
            }
        }
    }
    found
}

/// Whole numbers differ in their low bytes, and floats and colours in the others too.
#[inline(always)]
fn slot_of<const N: usize>(label: &[u8; N]) -> usize {
    let pair = |bytes: &[u8]| bytes.iter().rev().fold(0, |pair, &byte| pair << 8 | usize::from(byte));
    label.chunks(2).fold(0, |sum, bytes| sum + pair(bytes)) % SIEVE_SLOTS
}
