//! Stopping a job from another thread.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::problem::refuse;

/// Stops the [`Job`](crate::job::Job) that it came from. Its clones stop the same job.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<State>);

#[derive(Debug, Default)]
struct State {
    cancelled: AtomicBool,
    temporary_files: Mutex<Vec<PathBuf>>,
}

impl Canceller {
    /// Makes the job's calls, running or later, fail with [`Cancelled`](crate::job::ErrorKind::Cancelled).
    ///
    /// By the time it returns, the job's temporary files are gone and no further output will appear.
    /// So a process may exit at once.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, SeqCst);
        for path in self.temporary_files().drain(..) {
            drop(std::fs::remove_file(path));
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(SeqCst)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            refuse!(Cancelled: "it was cancelled"; "run it again");
        }
        Ok(())
    }

    /// Whoever makes or renames one holds this lock, and calls `check` under it.
    pub(crate) fn temporary_files(&self) -> MutexGuard<'_, Vec<PathBuf>> {
        self.0.temporary_files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
