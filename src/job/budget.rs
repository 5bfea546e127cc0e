//! Keeps the files of a batch that are under way within a bound on memory.

use std::sync::{Condvar, Mutex, PoisonError};

const BUDGET_BYTES: usize = 1 << 30;
/// What a streamed file is taken to need.
const STREAM_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Budget {
    used: Mutex<usize>,
    freed: Condvar,
}

pub(super) struct Reservation<'a>(&'a Budget, usize);

impl Budget {
    /// Waits until there is room for a file of which `held` bytes cannot be streamed. One that needs
    /// more than the whole budget runs alone.
    pub(super) fn reserve(&self, held: usize) -> Reservation<'_> {
        let bytes = held.saturating_add(STREAM_BYTES).min(BUDGET_BYTES);
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let used = self.freed.wait_while(used, |used| *used + bytes > BUDGET_BYTES);
        *used.unwrap_or_else(PoisonError::into_inner) += bytes;
        Reservation(self, bytes)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.0.used.lock().unwrap_or_else(PoisonError::into_inner) -= self.1;
        self.0.freed.notify_all();
    }
}
