//! Puts finished bands back in order, and bounds how many are under way.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::Result;

use super::lock::lock;
use crate::format::{Band, Deliver};
use crate::problem::catching_panics;

struct State<'a> {
    free: Vec<Band>,
    finished: BTreeMap<usize, Band>,
    next: usize,
    /// Taken by the worker that is writing.
    deliver: Option<Deliver<'a>>,
    error: Option<anyhow::Error>,
}

pub(super) struct Queue<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

impl<'a> Queue<'a> {
    pub(super) fn new(deliver: Deliver<'a>, bands: usize) -> Self {
        let free = (0..bands).map(|_| Band::default()).collect();
        let state = State { free, finished: BTreeMap::new(), next: 0, deliver: Some(deliver), error: None };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Calls `make` until it has no more bands or any worker fails. It returns a band's number.
    pub(super) fn work(&self, make: impl FnMut(&mut Band) -> Result<Option<usize>>) {
        // A panic must not leave the other workers waiting.
        if let Err(error) = catching_panics(|| self.try_work(make)) {
            lock(&self.state).error.get_or_insert(error);
            self.changed.notify_all();
        }
    }

    fn try_work(&self, mut make: impl FnMut(&mut Band) -> Result<Option<usize>>) -> Result<()> {
        loop {
            let waiting = |state: &mut State| state.free.is_empty() && state.error.is_none();
            let mut state =
                self.changed.wait_while(lock(&self.state), waiting).unwrap_or_else(PoisonError::into_inner);
            let Some(mut band) = state.free.pop().filter(|_| state.error.is_none()) else { return Ok(()) };
            drop(state);
            let Some(index) = make(&mut band)? else {
                lock(&self.state).free.push(band);
                self.changed.notify_all();
                return Ok(());
            };
            state = lock(&self.state);
            state.finished.insert(index, band);
            let Some(deliver) = state.deliver.take() else { continue };
            while let (next, State { finished, .. }) = (state.next, &mut *state)
                && let Some(band) = finished.remove(&next)
            {
                drop(state);
                deliver(&band)?;
                state = lock(&self.state);
                state.next += 1;
                state.free.push(band);
                self.changed.notify_one();
            }
            state.deliver = Some(deliver);
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        lock(&self.state).error.take().map_or(Ok(()), Err)
    }
}
