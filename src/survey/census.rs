//! The set of labels in some data, to name those that a resize loses.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::runs::{Key, key, runs};
use super::subject::{NEARLY_WHOLE, Subject};
use crate::sample::{DType, with_type};

/// Data with more values than this is not a label map, and counting stops.
const MOST_LABELS: usize = 1 << 20;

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
        let mut found = FxHashSet::default();
        found.extend(runs(samples, self.unit).map(|run| key(samples, self.unit, run.start)));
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
