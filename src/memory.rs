//! Allocations whose size comes from the data: they fail with an error instead of aborting.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::threads::for_each_part;

/// From this size on, glibc always takes fresh pages from the kernel, which are zeros already.
const FRESH_BYTES: usize = 32 << 20;

fn out_of_memory<T>(len: usize) -> Error {
    Error::OutOfMemory(len.saturating_mul(size_of::<T>()))
}

/// `len` zeros, whose pages cost nothing until they are touched.
pub(crate) fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let mut zeros = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory::<T>(len))?;
    advise_huge_pages::<T>(&raw mut *zeros);
    Ok(zeros)
}

/// Room for a result.
///
/// Clearing all of it first would take as long as a simple resize does. A part that is cleared just
/// before it is filled costs little, since that also brings it into the cache.
pub(crate) struct Unfilled<T> {
    /// Either `len` zeros, or empty with room for as many.
    samples: Vec<T>,
    len: usize,
}

impl<T: Pod + Send> Unfilled<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let samples = if len >= FRESH_BYTES / size_of::<T>() { zeroed(len)? } else { with_capacity(len)? };
        Ok(Self { samples, len })
    }

    /// Has `fill` write the samples, `part_len` at a time. It gets the number of each part.
    #[allow(unsafe_code)]
    pub(crate) fn fill(
        self,
        part_len: usize,
        in_parallel: bool,
        fill: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let Self { mut samples, len } = self;
        if !samples.is_empty() {
            return for_each_part(&mut samples, part_len, in_parallel, fill).map(|()| samples);
        }
        for_each_part(&mut samples.spare_capacity_mut()[..len], part_len, in_parallel, |index, part| {
            part.fill(MaybeUninit::zeroed());
            // SAFETY: the part has just been cleared, and zero bytes are a `T`.
            fill(index, unsafe { part.assume_init_mut() })
        })?;
        // SAFETY: no part failed, so all were cleared, and together they are the first `len` samples.
        unsafe { samples.set_len(len) };
        Ok(samples)
    }
}

pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut empty = Vec::new();
    empty.try_reserve_exact(len).map_err(|_| out_of_memory::<T>(len))?;
    advise_huge_pages(empty.spare_capacity_mut());
    Ok(empty)
}

/// As `Vec::reserve`.
#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    items.try_reserve(more).map_err(|_| out_of_memory::<T>(more.max(items.len())))
}

/// As `Vec::push`.
#[inline]
pub(crate) fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    reserve(items, 1).map(|()| items.push(item))
}

/// Fails unless this much can be allocated at the moment. It goes before a library that would abort.
pub(crate) fn probe(bytes: usize) -> Result<()> {
    // The compiler may take an allocation that nobody sees to have succeeded, and leave it out.
    with_capacity::<u8>(bytes).map(|trial| drop(std::hint::black_box(trial)))
}

#[cfg(target_os = "linux")]
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Faulting in a large result 4 KiB at a time takes longer than computing it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn advise_huge_pages<T>(memory: *mut [T]) {
    let bytes = memory.len() * size_of::<T>();
    if bytes >= 2 * HUGE_PAGE {
        let skip = memory.addr().wrapping_neg() % HUGE_PAGE;
        let len = (bytes - skip) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: this advice never changes what memory holds.
        unsafe { libc::madvise(memory.wrapping_byte_add(skip).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn advise_huge_pages<T>(_: *mut [T]) {}

pub(crate) const CACHE_LINE: usize = 64;

/// Reusable bytes that start on a cache line, so they can be viewed as any sample type.
#[derive(Default)]
pub(crate) struct Buffer {
    storage: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        let storage = zeroed::<u8>(len.saturating_add(CACHE_LINE))?;
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Ok(Self { storage, start, len })
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::zeroed(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }

    /// Sets the length. The contents stay as they were, unless the storage has to grow.
    pub(crate) fn set_len(&mut self, len: usize) -> Result<&mut [u8]> {
        if self.storage.is_empty() || len > self.storage.len() - self.start {
            *self = Self::zeroed(len)?;
        }
        self.len = len;
        Ok(self)
    }

    /// The length that it was allocated for.
    #[cfg(feature = "files")]
    pub(crate) fn capacity(&self) -> usize {
        self.storage.len().saturating_sub(CACHE_LINE)
    }

    /// Removes the first `count` bytes.
    pub(crate) fn drop_front(&mut self, count: usize) {
        self.copy_within(count.., 0);
        self.len -= count;
    }
}

/// Buffers that threads borrow in turn, so that each piece of work need not clear new ones.
#[cfg(feature = "files")]
#[derive(Default)]
pub(crate) struct Spares(std::sync::Mutex<Vec<Buffer>>);

#[cfg(feature = "files")]
impl Spares {
    /// `work` gets `len` bytes, which hold whatever was left in them.
    pub(crate) fn lend<T, E: From<Error>>(
        &self,
        len: usize,
        work: impl FnOnce(&mut [u8]) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let spares = || self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let mut buffer = spares().pop().unwrap_or_default();
        let result = work(buffer.set_len(len)?);
        spares().push(buffer);
        result
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_fails_for_more_than_there_is_address_space() {
        assert_eq!(probe(1 << 20), Ok(()));
        assert_eq!(probe(isize::MAX as usize), Err(Error::OutOfMemory(isize::MAX as usize)));
    }

    #[test]
    fn each_part_comes_cleared_and_is_filled_once() {
        let number = |index: usize, part: &mut [usize]| {
            part.iter_mut().for_each(|sample| *sample += index + 1);
            Ok(())
        };
        for in_parallel in [false, true] {
            assert_eq!(Unfilled::new(5).unwrap().fill(2, in_parallel, number), Ok(vec![1, 1, 2, 2, 3]));
        }
    }
}
