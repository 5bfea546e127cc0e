//! Decodes parts of a file on another thread, a little ahead of their use.

use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

use anyhow::Result;

use crate::memory::Buffer;
use crate::problem::{catching_panics, no_thread};

/// The thread is not one of rayon's, since those wait for these very parts. It ends when this is dropped.
pub(super) struct DecodingThread<T = Buffer> {
    decoded: Receiver<Result<T>>,
    spare: Sender<T>,
}

impl<T: Default + Send + 'static> DecodingThread<T> {
    /// It stops at the first of its `parts` that fails. Beside the one at hand, `queued` parts may wait.
    pub(super) fn start<Part>(
        parts: impl Iterator<Item = Part> + Send + 'static,
        queued: usize,
        mut decode: impl FnMut(Part, &mut T) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let ((to_caller, decoded), (spare, spares)) = (sync_channel(queued), channel());
        let work = move || {
            for part in parts {
                let mut decoded: T = spares.try_recv().unwrap_or_default();
                let result = catching_panics(|| decode(part, &mut decoded));
                let has_failed = result.is_err();
                if to_caller.send(result.map(|()| decoded)).is_err() || has_failed {
                    return;
                }
            }
        };
        std::thread::Builder::new().spawn(work).map_err(no_thread)?;
        Ok(Self { decoded, spare })
    }

    /// Exchanges a used buffer for the next part, if there is one.
    pub(super) fn swap(&self, piece: &mut T) -> Result<bool> {
        drop(self.spare.send(std::mem::take(piece)));
        let Ok(part) = self.decoded.recv() else { return Ok(false) };
        *piece = part?;
        Ok(true)
    }
}
