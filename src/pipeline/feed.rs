//! Hands each band the input rows that it reads, and forgets the rows that are behind it.
//!
//! Rows are kept in chunks that bands share, so an overlap is neither decoded nor copied twice.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;

use super::lock::lock;
use crate::format::{Data, PIECE_BYTES, ReadAt, piece_rows};
use crate::kernel::{Resampler, Rows, Scratch};
use crate::memory::Buffer;

/// Enough for the input of a small picture.
const MOST_LEFT_OVER: usize = 8;

thread_local! {
    /// Buffers from the last file, which save the next one of a batch from clearing new ones.
    static LEFT_OVER: Cell<Vec<Buffer>> = const { Cell::new(Vec::new()) };
}

/// Sees each piece of the input once, with the number of its first row.
pub(crate) type Watch = Box<dyn Fn(usize, &[u8]) + Send + Sync>;
/// Is asked before each piece of work, and stops the run by failing.
pub(crate) type Check = Arc<dyn Fn() -> Result<()> + Send + Sync>;

struct Shared {
    spare: Mutex<Vec<Buffer>>,
    /// With this, the worker that first needs a chunk reads it, beside the others.
    read_at: Option<ReadAt>,
    check: Option<Check>,
}

impl Shared {
    fn filled(&self, fill: impl FnOnce(&mut Buffer) -> Result<()>) -> Result<Buffer> {
        self.check.iter().try_for_each(|check| check())?;
        let mut buffer = lock(&self.spare).pop().unwrap_or_default();
        fill(&mut buffer)?;
        Ok(buffer)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let spare = std::mem::take(&mut *lock(&self.spare));
        let small = spare.into_iter().filter(|buffer| buffer.capacity() <= 2 * PIECE_BYTES);
        LEFT_OVER.set(small.take(MOST_LEFT_OVER).collect());
    }
}

struct Chunk {
    place: Range<usize>,
    bytes: OnceLock<Buffer>,
    loading: Mutex<()>,
    shared: Arc<Shared>,
}

impl Chunk {
    fn load(&self) -> Result<()> {
        if let Some(read_at) = self.shared.read_at.as_ref().filter(|_| self.bytes.get().is_none()) {
            let buffer = self.shared.filled(|to| read_at(self.place.start, to.set_len(self.place.len())?))?;
            self.bytes.get_or_init(|| buffer);
        }
        Ok(())
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        lock(&self.shared.spare).extend(self.bytes.take());
    }
}

/// The chunks that one band reads.
pub(super) struct BandInput {
    chunks: Vec<Arc<Chunk>>,
    first_row: usize,
    chunk_rows: usize,
}

impl BandInput {
    /// Makes the output `rows` that this input was asked for.
    pub(super) fn resize(
        self,
        resampler: &Resampler,
        rows: Range<usize>,
        output: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        // First those that no other worker is reading, and only then wait for the rest.
        for chunk in &self.chunks {
            chunk.loading.try_lock().map_or(Ok(()), |_loading| chunk.load())?;
        }
        for chunk in &self.chunks {
            let _loading = lock(&chunk.loading);
            chunk.load()?;
        }
        let chunks: Vec<&[u8]> =
            self.chunks.iter().map(|chunk| chunk.bytes.get().map_or(&[][..], |bytes| bytes)).collect();
        let input = Rows::chunked(&chunks, self.first_row, resampler.input_row_bytes, self.chunk_rows);
        Ok(resampler.run(&input, rows, output, scratch)?)
    }
}

pub(super) struct Feed {
    data: Data,
    shared: Arc<Shared>,
    watch: Vec<Watch>,
    chunk_rows: usize,
    chunk_bytes: usize,
    total_bytes: usize,
    /// The chunks just before number `next`.
    held: VecDeque<Arc<Chunk>>,
    next: usize,
}

impl Feed {
    pub(super) fn new(data: Data, resampler: &Resampler, watch: Vec<Watch>, check: Option<Check>) -> Self {
        // A watcher must see skipped rows too, so then the data is read in order.
        let read_at = match &data {
            Data::Stored { read_at, .. } if watch.is_empty() => Some(read_at.clone()),
            _ => None,
        };
        let chunk_rows = piece_rows(resampler.input_row_bytes);
        Self {
            data,
            shared: Arc::new(Shared { spare: LEFT_OVER.take().into(), read_at, check }),
            watch,
            chunk_rows,
            chunk_bytes: chunk_rows * resampler.input_row_bytes,
            total_bytes: resampler.input_rows * resampler.input_row_bytes,
            held: VecDeque::new(),
            next: 0,
        }
    }

    /// Neither end of `rows` may fall from one call to the next.
    pub(super) fn input_of(&mut self, rows: Range<usize>) -> Result<BandInput> {
        let wanted = rows.start / self.chunk_rows..rows.end.div_ceil(self.chunk_rows);
        loop {
            let behind = wanted.start.saturating_sub(self.next - self.held.len());
            self.held.drain(..behind.min(self.held.len()));
            if self.next >= wanted.end {
                let chunks = self.held.iter().cloned().collect();
                return Ok(BandInput {
                    chunks,
                    first_row: wanted.start * self.chunk_rows,
                    chunk_rows: self.chunk_rows,
                });
            }
            let chunk = self.next_chunk()?;
            self.held.push_back(Arc::new(chunk));
            self.next += 1;
        }
    }

    /// Chunk number `next`, which is read at once unless any worker can do that later.
    fn next_chunk(&mut self) -> Result<Chunk> {
        let place = self.next * self.chunk_bytes..self.total_bytes.min((self.next + 1) * self.chunk_bytes);
        let bytes = match self.shared.read_at {
            Some(_) => OnceLock::new(),
            None => {
                let bytes = self.shared.filled(|to| self.data.fill_buffer(to, place.len()))?;
                self.watch.iter().for_each(|watch| watch(self.next * self.chunk_rows, &bytes));
                bytes.into()
            }
        };
        Ok(Chunk { place, bytes, loading: Mutex::default(), shared: self.shared.clone() })
    }

    /// Reads the rows that no band needed, and the end of the file.
    pub(super) fn finish(&mut self) -> Result<()> {
        let end = self.total_bytes.div_ceil(self.chunk_bytes) * self.chunk_rows;
        self.input_of(end..end)?;
        self.data.finish()
    }
}
