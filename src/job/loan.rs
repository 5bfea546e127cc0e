//! Lets the readers of a job, which may outlive any borrow, read a caller's array.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::{Context, Result};

use super::view::View;
use crate::format::{Data, Format, Source};
use crate::image::Info;
use crate::memory::{Buffer, CACHE_LINE};
use crate::sample::DType;

/// A read of about this much is usual, and uses whole cache lines unless one spans more of the stream.
const USUAL_READ_BYTES: usize = 128 << 10;
/// A slab is at most this share of its axis.
const SLABS_AT_LEAST: usize = 4;
/// The one that is being read, and the one before it for a worker that lags.
const SLABS_KEPT: usize = 2;

/// The array can be read until this is dropped. Its axes are in the stream's order.
pub(super) struct Loan<'a>(Arc<RwLock<Option<View<'static>>>>, PhantomData<View<'a>>);

impl<'a> Loan<'a> {
    #[allow(unsafe_code)]
    pub(super) fn new(view: View<'a>) -> Self {
        // SAFETY: readers reach it only through the lock, and `drop` takes it away from them.
        let view = unsafe { std::mem::transmute::<View<'a>, View<'static>>(view) };
        Self(Arc::new(RwLock::new(Some(view))), PhantomData)
    }

    /// As a `.npy` file would be opened. `in_order` promises that reads mostly follow each other.
    pub(super) fn source(&self, info: &Info, in_order: bool) -> Source {
        Source { compressed: false, ..Source::of(Format::npy(), info.clone(), self.data(in_order)) }
    }

    pub(super) fn data(&self, in_order: bool) -> Data {
        let lent = self.0.clone();
        let slab_bytes = lent.read().ok().and_then(|view| slab_bytes(view.as_ref()?)).filter(|_| in_order);
        let slabs = slab_bytes.map(|bytes| Slabs { bytes, kept: Mutex::default() });
        Data::stored(move |position, to| {
            let view = lent.read().unwrap_or_else(PoisonError::into_inner);
            let view = view.as_ref().context("the array is no longer lent")?;
            match &slabs {
                Some(slabs) => slabs.read_at(view, position, to)?,
                None => view.read_at(position, to),
            }
            if view.dtype() == DType::Bool {
                to.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            Ok(())
        })
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Where a slow axis of the stream is the fastest in memory, as in Fortran order, an ordinary read
/// would use one sample of each cache line. A slab spans enough steps of that axis to use them all.
fn slab_bytes(view: &View) -> Option<usize> {
    let (shape, strides, size) = (view.shape(), view.0.strides(), view.dtype().size());
    let fastest = (0..shape.len())
        .filter(|&axis| shape[axis] > 1 && strides[axis] != 0)
        .min_by_key(|&axis| strides[axis].unsigned_abs())?;
    let steps = (CACHE_LINE / size).min(shape[fastest] / SLABS_AT_LEAST);
    let bytes = steps * shape[fastest + 1..].iter().product::<usize>() * size;
    (steps > 1 && bytes > USUAL_READ_BYTES).then_some(bytes)
}

/// The last few slabs that were read, in the stream's order, with their positions.
struct Slabs {
    bytes: usize,
    kept: Mutex<Vec<(usize, Arc<Buffer>)>>,
}

impl Slabs {
    fn read_at(&self, view: &View, mut position: usize, mut to: &mut [u8]) -> Result<()> {
        while !to.is_empty() {
            let within = position % self.bytes;
            let slab = self.starting_at(view, position - within)?;
            let count = to.len().min(self.bytes - within);
            to[..count].copy_from_slice(&slab[within..][..count]);
            (position, to) = (position + count, &mut to[count..]);
        }
        Ok(())
    }

    fn starting_at(&self, view: &View, start: usize) -> Result<Arc<Buffer>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, slab)) = kept.iter().find(|(position, _)| *position == start) {
            return Ok(slab.clone());
        }
        let oldest = (kept.len() == SLABS_KEPT).then(|| kept.remove(0).1);
        let mut slab = oldest.and_then(Arc::into_inner).unwrap_or_default();
        view.read_at(start, slab.set_len(self.bytes.min(view.bytes() - start))?);
        let slab = Arc::new(slab);
        kept.push((start, slab.clone()));
        Ok(slab)
    }
}
