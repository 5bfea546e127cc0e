//! Shares out the bands, each with the input that it reads.
//!
//! One worker at a time decodes. It goes on for as long as the others take what it has read, so
//! where decoding is the slowest part it never pauses, and never moves to another core.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::Result;

use super::feed::{BandInput, Feed};
use super::lock::lock;
use crate::problem::catching_panics;

/// How many bands may wait with their input read: one to take, and one so that decoding need not pause.
const MOST_READY: usize = 2;

struct State {
    /// Taken by the worker that is decoding. After a failure it stays away.
    feed: Option<Feed>,
    unread: Range<usize>,
    ready: VecDeque<(usize, BandInput)>,
}

pub(super) struct Dispatcher {
    state: Mutex<State>,
    changed: Condvar,
    most_ready: usize,
}

impl Dispatcher {
    pub(super) fn new(feed: Feed, bands: usize, workers: usize) -> Self {
        let state = State { feed: Some(feed), unread: 0..bands, ready: VecDeque::new() };
        Self { state: Mutex::new(state), changed: Condvar::new(), most_ready: workers.min(MOST_READY) }
    }

    /// The next band's number and input. `reach` gives the input rows of a band.
    pub(super) fn next(&self, reach: impl Fn(usize) -> Range<usize>) -> Result<Option<(usize, BandInput)>> {
        let mut state = lock(&self.state);
        loop {
            let wanted = !state.unread.is_empty() && state.ready.len() < self.most_ready;
            if let Some(mut feed) = state.feed.take_if(|_| wanted) {
                let band = state.unread.start;
                drop(state);
                let input = catching_panics(|| feed.input_of(reach(band)));
                state = lock(&self.state);
                state.unread.start = if input.is_ok() { band + 1 } else { state.unread.end };
                match state.unread.is_empty() {
                    true => self.changed.notify_all(),
                    false => self.changed.notify_one(),
                }
                state.ready.push_back((band, input?));
                state.feed = Some(feed);
            } else if !state.ready.is_empty() || state.unread.is_empty() {
                return Ok(state.ready.pop_front());
            } else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// As `Feed::finish`.
    pub(super) fn finish(self) -> Result<()> {
        lock(&self.state).feed.as_mut().map_or(Ok(()), Feed::finish)
    }
}
