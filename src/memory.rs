//! Allocations whose size comes from the data: they fail with an error instead of aborting.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::error::{Error, Result};

thread_local! {
    static FAILURE_IS_HANDLED: Cell<bool> = const { Cell::new(false) };
}

/// Whether the allocation under way on this thread has a caller that reports its failure.
pub(crate) fn failure_is_handled() -> bool {
    FAILURE_IS_HANDLED.get()
}

fn attempt<T, V>(len: usize, allocate: impl FnOnce() -> Option<V>) -> Result<V> {
    FAILURE_IS_HANDLED.set(true);
    let allocated = allocate();
    FAILURE_IS_HANDLED.set(false);
    allocated.ok_or(Error::OutOfMemory(len.saturating_mul(size_of::<T>())))
}

/// `len` zeros, whose pages cost nothing until they are touched.
pub(crate) fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let mut zeros = attempt::<T, _>(len, || bytemuck::allocation::try_zeroed_vec(len).ok())?;
    advise_huge_pages::<T>(&raw mut *zeros);
    Ok(zeros)
}

/// `len` samples of any value, for memory that will all be written. Clearing it first would take as
/// long as a simple resize does.
#[allow(unsafe_code)]
pub(crate) fn uncleared<T: Pod>(len: usize) -> Result<Vec<T>> {
    if cfg!(not(any(target_arch = "x86_64", target_arch = "aarch64"))) {
        return zeroed(len);
    }
    let mut samples = with_capacity::<T>(len)?;
    advise_huge_pages(samples.spare_capacity_mut());
    // SAFETY: the compiler must assume that this assembly has filled the memory, and any bits are a `T`.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {} */", in(reg) samples.as_mut_ptr(), options(nostack, preserves_flags));
        samples.set_len(len);
    }
    if cfg!(debug_assertions) {
        // Tests then notice a sample that is never written.
        bytemuck::cast_slice_mut::<T, u8>(&mut samples).fill(0xa5);
    }
    Ok(samples)
}

pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut empty = Vec::new();
    attempt::<T, _>(len, || empty.try_reserve_exact(len).ok())?;
    Ok(empty)
}

/// Checks that `bytes` can be had, for a library that is about to allocate them by itself.
#[cfg(feature = "cli")]
pub(crate) fn probe(bytes: usize) -> Result<()> {
    // The compiler removes an allocation that nothing looks at.
    with_capacity::<u8>(bytes).map(|room| drop(std::hint::black_box(room)))
}

/// Faulting in a large result 4 KiB at a time takes longer than computing it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn advise_huge_pages<T>(memory: *mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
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

    /// Removes the first `count` bytes.
    pub(crate) fn drop_front(&mut self, count: usize) {
        self.copy_within(count.., 0);
        self.len -= count;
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
