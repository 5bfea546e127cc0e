//! Memory whose start can be read while other threads are still writing its later parts.

use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use anyhow::Result;

use super::lock::lock;
use crate::memory::{self, Buffer};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Empty,
    Taken,
    Written,
}

/// Each part is written once, and is read only after that.
pub(super) struct GrowingBuffer {
    /// Owns the bytes, which are reached through `start` alone.
    _storage: Buffer,
    /// It never changes. Unlike a bare pointer, it can be shared between threads.
    start: AtomicPtr<u8>,
    len: usize,
    part_len: usize,
    parts: Mutex<Vec<Part>>,
    /// All parts before this one are written.
    first_unwritten: AtomicUsize,
}

#[allow(unsafe_code)]
impl GrowingBuffer {
    pub(super) fn new(len: usize, part_len: usize) -> Result<Self> {
        let (mut storage, mut parts) = (Buffer::zeroed(len)?, memory::with_capacity(len.div_ceil(part_len))?);
        parts.resize(len.div_ceil(part_len), Part::Empty);
        let (start, first_unwritten) = (AtomicPtr::new(storage.as_mut_ptr()), AtomicUsize::new(0));
        Ok(Self { _storage: storage, start, len, part_len, parts: Mutex::new(parts), first_unwritten })
    }

    /// Has `write` fill the part with this number.
    pub(super) fn write(&self, part: usize, write: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        let before = std::mem::replace(&mut lock(&self.parts)[part], Part::Taken);
        assert!(before == Part::Empty, "a part is written once");
        let (start, offset) = (self.start.load(Ordering::Relaxed), part * self.part_len);
        // SAFETY: the part exists, so it lies within the storage. No other call gets it, and `written`
        // stops short of it until it is marked below.
        write(unsafe {
            std::slice::from_raw_parts_mut(start.add(offset), self.part_len.min(self.len - offset))
        })?;
        let mut parts = lock(&self.parts);
        parts[part] = Part::Written;
        let unread = &parts[self.first_unwritten.load(Ordering::Relaxed)..];
        let more = unread.iter().take_while(|&&part| part == Part::Written).count();
        self.first_unwritten.fetch_add(more, Ordering::Release);
        Ok(())
    }

    /// The bytes up to the first part that is not written yet.
    pub(super) fn written(&self) -> &[u8] {
        let len = self.len.min(self.first_unwritten.load(Ordering::Acquire) * self.part_len);
        // SAFETY: these parts lie within the storage, their writes came before the load above, and
        // none is written again.
        unsafe { std::slice::from_raw_parts(self.start.load(Ordering::Relaxed), len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_shows_once_all_before_it_are_written() {
        let buffer = GrowingBuffer::new(5, 2).unwrap();
        let write = |part: usize| {
            let number = |bytes: &mut [u8]| {
                bytes.fill(part as u8 + 1);
                Ok(())
            };
            buffer.write(part, number).unwrap();
            buffer.written().to_vec()
        };
        assert_eq!([2, 0, 1].map(write), [vec![], vec![1, 1], vec![1, 1, 2, 2, 3]]);
    }
}
