//! Samples that come in slices which are decoded whole, and independently of each other.
//!
//! Workers ask for small pieces, so several want the same slice at once. One of them decodes it. The
//! others do not wait: they decode the slices that come next, and so all cores decode side by side.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::stream::Data;
use crate::memory::Buffer;
use crate::problem::catching_panics;

/// About how much is decoded before it is asked for.
const AHEAD_BYTES: usize = 16 << 20;
/// More would not keep more cores busy.
const MOST_AHEAD: usize = 32;
/// So much is kept even once it has been read, since the first slices are read twice: for the verdict on labels.
const KEPT_BYTES: usize = 2 << 20;

enum Slot {
    Decoding,
    Ready(Arc<Buffer>, Use),
    /// It was decoded ahead, in vain. Whoever needs it tries again, and so gets the error.
    Failed,
}

struct Use {
    unread_bytes: usize,
    /// When it was last read.
    time: u64,
}

#[derive(Default)]
struct Cache {
    slots: BTreeMap<usize, Slot>,
    clock: u64,
}

impl Cache {
    /// A buffer to use again: that of a slice that has been read if `least` are kept, or any if `most` are.
    fn evict(&mut self, least: usize, most: usize) -> Option<Buffer> {
        let uses = self.slots.iter().filter_map(|(&index, slot)| match slot {
            Slot::Ready(_, used) => Some((used.unread_bytes > 0, used.time, index)),
            _ => None,
        });
        let (is_unread, _, index) = uses.min()?;
        if self.slots.len() < if is_unread { most } else { least } {
            return None;
        }
        match self.slots.remove(&index)? {
            Slot::Ready(buffer, _) => Arc::into_inner(buffer),
            _ => None,
        }
    }
}

struct Slices<D> {
    count: usize,
    slice_bytes: usize,
    /// How many slices are decoded beyond the one that is waited for.
    ahead: usize,
    decode: D,
    cache: Mutex<Cache>,
    decoded: Condvar,
}

impl Data {
    /// `count` slices of `slice_bytes` each. `decode` gets a slice's index, and room for its samples.
    pub(crate) fn in_slices(
        count: usize,
        slice_bytes: usize,
        decode: impl Fn(usize, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let ahead = (AHEAD_BYTES / slice_bytes.max(1)).clamp(1, MOST_AHEAD);
        let slices =
            Slices { count, slice_bytes, ahead, decode, cache: Mutex::default(), decoded: Condvar::new() };
        Self::stored(move |position, to| slices.read_at(position, to))
    }
}

impl<D: Fn(usize, &mut [u8]) -> Result<()>> Slices<D> {
    fn read_at(&self, mut position: usize, mut to: &mut [u8]) -> Result<()> {
        while !to.is_empty() {
            let (index, start) = (position / self.slice_bytes, position % self.slice_bytes);
            let piece;
            (piece, to) = to.split_at_mut(to.len().min(self.slice_bytes - start));
            let slice = self.slice(index, piece.len())?;
            piece.copy_from_slice(&slice[start..][..piece.len()]);
            position += piece.len();
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The caller is about to `read` so many of its bytes.
    fn slice(&self, index: usize, read: usize) -> Result<Arc<Buffer>> {
        loop {
            let mut cache = self.lock();
            let Cache { slots, clock } = &mut *cache;
            *clock += 1;
            match slots.get_mut(&index) {
                Some(Slot::Ready(buffer, used)) => {
                    *used = Use { unread_bytes: used.unread_bytes.saturating_sub(read), time: *clock };
                    return Ok(buffer.clone());
                }
                None | Some(Slot::Failed) => return self.decode(index, read, cache),
                Some(Slot::Decoding) => {}
            }
            match (index..self.count).take(1 + self.ahead).find(|next| !slots.contains_key(next)) {
                Some(next) => drop(self.decode(next, 0, cache)),
                None => drop(self.decoded.wait(cache)),
            }
        }
    }

    fn decode(&self, index: usize, read: usize, mut cache: MutexGuard<Cache>) -> Result<Arc<Buffer>> {
        // Room for the slices ahead, and for as many that workers are still reading.
        let mut buffer = cache
            .evict((KEPT_BYTES / self.slice_bytes).min(MOST_AHEAD), 2 * (self.ahead + 1))
            .unwrap_or_default();
        cache.slots.insert(index, Slot::Decoding);
        drop(cache);
        // Others wait for this slot, so not even a panic may leave it as it is.
        let slice = catching_panics(|| (self.decode)(index, buffer.set_len(self.slice_bytes)?));
        let slice = slice.map(|()| Arc::new(buffer));
        let mut cache = self.lock();
        let used = Use { unread_bytes: self.slice_bytes - read, time: cache.clock };
        let slot = slice.as_ref().map_or(Slot::Failed, |slice| Slot::Ready(slice.clone(), used));
        cache.slots.insert(index, slot);
        self.decoded.notify_all();
        slice
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::damaged;

    #[test]
    fn threads_read_any_piece_and_fail_only_in_a_damaged_slice() {
        const SLICE_BYTES: usize = 7;
        const COUNT: usize = 10 * MOST_AHEAD;
        const DAMAGED: usize = 100;
        let byte = |position: usize| (position % 251) as u8;
        let data = Data::in_slices(COUNT, SLICE_BYTES, move |index, to| {
            std::thread::yield_now();
            (index * SLICE_BYTES..).zip(to).for_each(|(position, to)| *to = byte(position));
            if index == DAMAGED { Err(damaged("on purpose")) } else { Ok(()) }
        });
        let Data::Stored { read_at, .. } = data else { unreachable!() };
        let read_in_pieces = |len: usize| {
            for start in (0..=COUNT * SLICE_BYTES - len).step_by(len) {
                let (mut piece, positions) = (vec![0; len], start..start + len);
                let is_sound = positions.clone().all(|position| position / SLICE_BYTES != DAMAGED);
                let found = read_at(start, &mut piece).ok().map(|()| piece);
                assert_eq!(found, is_sound.then(|| positions.map(byte).collect()));
            }
        };
        std::thread::scope(|scope| (3..11).for_each(|len| drop(scope.spawn(move || read_in_pieces(len)))));
    }
}
