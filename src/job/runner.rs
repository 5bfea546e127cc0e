//! What all of a job's calls share: its settings, its progress and its cancelling.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;

use super::error::Error;
use super::recent::Recent;
use super::spec::Spec;
use crate::cancel::Canceller;
use crate::kernel::Kept;
use crate::pipeline::Pipeline;
use crate::problem::{ErrorKind, catching_panics};
use crate::text::quoted;

/// How far one output has come, in bytes of its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Those that have been made.
    pub done: usize,
    /// All of them.
    pub total: usize,
}

/// Settings that are ready to be applied to any number of files, from any number of threads.
///
/// Outputs appear whole or not at all, and an input is never replaced. The path `-` is standard
/// input or output.
pub struct Job {
    pub(super) spec: Spec,
    pub(super) canceller: Canceller,
    pub(super) kept: Arc<Kept>,
    pub(super) recent: Arc<Recent>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl Job {
    /// The settings are checked by each call.
    pub fn new(spec: Spec) -> Self {
        let spec = spec.with_leading_mode();
        let (canceller, kept, recent, progress) = Default::default();
        Self { spec, canceller, kept, recent, progress }
    }

    /// Has `report` called as an output is made, from any of the job's threads.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// The same job, to those who watch or cancel it, with other settings.
    pub(super) fn with_spec(&self, spec: Spec) -> Self {
        Self {
            canceller: self.canceller(),
            kept: self.kept.clone(),
            progress: self.progress.clone(),
            ..Self::new(spec)
        }
    }

    /// Something that stops this job from another thread.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Refuses settings that are wrong whatever the file.
    pub(super) fn validate(&self) -> Result<()> {
        self.spec.validate_modes()?;
        self.spec.validate_argmax()?;
        self.spec.validate()
    }

    /// Runs one call's `work`. An error that does not name the file gets `verb` and `path` in front.
    pub(super) fn attempt<T>(
        &self,
        verb: &str,
        path: &Path,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T, Error> {
        self.attempt_on(verb, || quoted(path), work)
    }

    /// As `attempt`, for a `subject` that need not be a file.
    pub(super) fn attempt_on<T>(
        &self,
        verb: &str,
        subject: impl Fn() -> String,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T, Error> {
        let result = catching_panics(|| {
            self.canceller.check()?;
            self.validate()?;
            work()
        });
        result.map_err(|error| match Error::new(&error) {
            typed if typed.kind() == ErrorKind::Settings || error.to_string().contains(&subject()) => typed,
            _ => Error::new(&error.context(format!("cannot {verb} {}", subject()))),
        })
    }

    /// Has a pipeline that makes `total` bytes report its progress, and stop when cancelled.
    pub(super) fn supervise<'a>(&'a self, pipeline: &mut Pipeline<'a>, total: usize) {
        pipeline.check = Some(self.cancel_check());
        if let Some(report) = &self.progress {
            let done = AtomicUsize::new(0);
            pipeline.after(move |_, band| {
                report(Progress { done: done.fetch_add(band.len(), Relaxed) + band.len(), total });
            });
        }
    }

    pub(super) fn cancel_check(&self) -> Arc<dyn Fn() -> Result<()> + Send + Sync> {
        let canceller = self.canceller();
        Arc::new(move || canceller.check())
    }
}

/// A clone shares the plans that have been made, and is cancelled apart from the original.
impl Clone for Job {
    fn clone(&self) -> Self {
        Self {
            spec: self.spec.clone(),
            canceller: Canceller::default(),
            kept: self.kept.clone(),
            recent: self.recent.clone(),
            progress: self.progress.clone(),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Job").field("spec", &self.spec).finish_non_exhaustive()
    }
}
