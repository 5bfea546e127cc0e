//! The resamplers that were made last. Making one takes about as long as running it on a small picture.

use std::sync::{Arc, Mutex, PoisonError};

use super::interface::Samples;
use super::resampler::Resampler;
use super::treat::Treatment;
use crate::error::Result;
use crate::plan::Operator;

/// Forward and backward for two shapes, or a folder's landscape and portrait pictures of two sizes.
const MOST_KEPT: usize = 4;

type Request = (Operator, Samples, Treatment);

#[derive(Default)]
pub(crate) struct Kept(Mutex<Vec<(Request, Arc<Resampler>)>>);

impl Kept {
    pub(crate) fn get(
        &self,
        operator: &Operator,
        samples: Samples,
        treatment: &Treatment,
    ) -> Result<Arc<Resampler>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_wanted = |(old, old_samples, old_treatment): &Request| {
            (old, *old_samples, old_treatment) == (operator, samples, treatment)
        };
        if let Some((_, resampler)) = kept.iter().find(|(request, _)| is_wanted(request)) {
            return Ok(resampler.clone());
        }
        kept.truncate(MOST_KEPT - 1);
        let resampler = Arc::new(Resampler::new(operator, samples, treatment.clone())?);
        kept.insert(0, ((*operator, samples, treatment.clone()), resampler.clone()));
        Ok(resampler)
    }
}
