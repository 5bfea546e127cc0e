//! Samples on their way out of a file: native byte order, memory order, no padding.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

use super::input::{Input, read_error};
use crate::memory::Buffer;
use crate::problem::{catching_panics, damaged};

/// About how much a decoder hands over at once: enough to spread the cost of that, and little enough to stay in cache.
pub(crate) const PIECE_BYTES: usize = 128 << 10;

/// The rows of a piece. The pipeline takes as many at once, so such a piece is handed over without a copy.
pub(crate) fn piece_rows(row_bytes: usize) -> usize {
    1 << (PIECE_BYTES / row_bytes).max(1).ilog2()
}

type Decode = Box<dyn FnMut(&mut Buffer) -> Result<bool> + Send>;
pub(crate) type ReadAt = Arc<dyn Fn(usize, &mut [u8]) -> Result<()> + Send + Sync>;

pub(crate) enum Data {
    /// Decoded in order, piece by piece.
    Stream { decode: Decode, piece: Buffer, used: usize },
    /// Any thread can read any part.
    Stored { read_at: ReadAt, position: usize },
}

impl Default for Data {
    /// No samples.
    fn default() -> Self {
        Self::stream(|_| Ok(false))
    }
}

impl Data {
    /// `decode` sets its buffer, which may hold anything, to the next piece. After the last, it checks
    /// the rest of the file and returns false.
    pub(crate) fn stream(decode: impl FnMut(&mut Buffer) -> Result<bool> + Send + 'static) -> Self {
        Self::Stream { decode: Box::new(decode), piece: Buffer::default(), used: 0 }
    }

    /// For decoders that give all `len` bytes or nothing.
    pub(super) fn at_once(len: usize, decode: impl FnOnce(&mut [u8]) -> Result<()> + Send + 'static) -> Self {
        let mut decode = Some(decode);
        Self::stream(move |piece| {
            decode.take().map_or(Ok(false), |decode| decode(piece.set_len(len)?).map(|()| true))
        })
    }

    pub(crate) fn stored(read_at: impl Fn(usize, &mut [u8]) -> Result<()> + Send + Sync + 'static) -> Self {
        Self::Stored { read_at: Arc::new(read_at), position: 0 }
    }

    pub(crate) fn in_memory(bytes: Buffer) -> Self {
        Self::stored(move |position, to| {
            to.copy_from_slice(&bytes[position..][..to.len()]);
            Ok(())
        })
    }

    /// Raw samples from `start` on. `swap` is their size if their bytes must be reversed, else 1.
    pub(super) fn in_file(input: &Input, start: usize, len: usize, swap: usize) -> Result<Self> {
        input.require(start.saturating_add(len), 1)?;
        let input = input.clone();
        Ok(Self::stored(move |position, to| {
            input.read_at(start + position, to).map(|()| swap_bytes(to, swap))
        }))
    }

    /// As `in_file`, for `count` rows that `convert` takes from their stored length to their own. They may be
    /// stored `upside_down`.
    pub(super) fn in_rows(
        input: &Input,
        start: usize,
        count: usize,
        [stride, row_bytes]: [usize; 2],
        upside_down: bool,
        convert: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Result<Self> {
        input.require(start.saturating_add(count.saturating_mul(stride)), 1)?;
        let input = input.clone();
        Ok(Self::stored(move |mut position, mut to| {
            while !to.is_empty() {
                let (first, skipped) = (position / row_bytes, position % row_bytes);
                let rows = (skipped + to.len()).div_ceil(row_bytes).min(PIECE_BYTES.div_ceil(stride));
                let lowest = if upside_down { count - first - rows } else { first };
                let block = Input::bytes(&input, start + lowest * stride, rows * stride)?;
                for nth in 0..rows {
                    let stored = &block[stride * if upside_down { rows - 1 - nth } else { nth }..][..stride];
                    let within = position % row_bytes;
                    let part;
                    (part, to) = to.split_at_mut(to.len().min(row_bytes - within));
                    position += part.len();
                    if part.len() == row_bytes {
                        convert(stored, part);
                    } else {
                        let mut row = Buffer::zeroed(row_bytes)?;
                        convert(stored, &mut row);
                        part.copy_from_slice(&row[within..][..part.len()]);
                    }
                }
            }
            Ok(())
        }))
    }

    /// As `in_file`, for samples that can only be read in order, such as inflated ones.
    pub(super) fn from_reader(mut reader: impl Read + Send + 'static, mut len: usize, swap: usize) -> Self {
        Self::stream(move |piece| {
            if len == 0 {
                // Reaches any checksum.
                return io::copy(&mut reader, &mut io::sink()).map(|_| false).map_err(read_error);
            }
            reader.read_exact(piece.set_len(len.min(PIECE_BYTES))?).map_err(read_error)?;
            swap_bytes(piece, swap);
            len -= piece.len();
            Ok(true)
        })
    }

    /// The same samples from their start, if any thread can read them.
    pub(crate) fn reopened(&self) -> Option<Self> {
        let Self::Stored { read_at, .. } = self else { return None };
        Some(Self::Stored { read_at: read_at.clone(), position: 0 })
    }

    pub(super) fn with_context(self, context: String) -> Self {
        match self {
            Self::Stream { mut decode, .. } => {
                Self::stream(move |piece| decode(piece).with_context(|| context.clone()))
            }
            Self::Stored { read_at, .. } => {
                Self::stored(move |at, to| read_at(at, to).with_context(|| context.clone()))
            }
        }
    }

    /// Has `change` applied to the bytes as they are read.
    pub(super) fn changed(self, change: fn(&mut [u8])) -> Self {
        match self {
            Self::Stream { mut decode, .. } => {
                Self::stream(move |piece| decode(piece).inspect(|_| change(piece)))
            }
            Self::Stored { read_at, .. } => Self::stored(move |at, to| read_at(at, to).map(|()| change(to))),
        }
    }

    /// Reads the next bytes.
    pub(crate) fn fill(&mut self, mut to: &mut [u8]) -> Result<()> {
        match self {
            Self::Stored { read_at, position } => {
                *position += to.len();
                read_at(*position - to.len(), to)
            }
            Self::Stream { decode, piece, used } => {
                while !to.is_empty() {
                    if *used == piece.len() {
                        next_piece(decode, piece, used)?;
                    }
                    let count = to.len().min(piece.len() - *used);
                    let now;
                    (now, to) = to.split_at_mut(count);
                    now.copy_from_slice(&piece[*used..][..count]);
                    *used += count;
                }
                Ok(())
            }
        }
    }

    /// Sets `buffer` to the next `len` bytes. A piece of just that length is exchanged for it, not copied.
    pub(crate) fn fill_buffer(&mut self, buffer: &mut Buffer, len: usize) -> Result<()> {
        if let Self::Stream { decode, piece, used } = self
            && *used == piece.len()
            && len > 0
        {
            next_piece(decode, piece, used)?;
            if piece.len() == len {
                std::mem::swap(piece, buffer);
                *used = piece.len();
                return Ok(());
            }
        }
        self.fill(buffer.set_len(len)?)
    }

    /// As `fill`, for much at once. The threads are not rayon's, since those may be waiting for these very bytes.
    pub(super) fn fill_on_threads(&mut self, to: &mut [u8]) -> Result<()> {
        /// The size of a huge page, so that no two threads wait for the same one.
        const PART_BYTES: usize = 2 << 20;
        let parts = to.len() / PART_BYTES;
        let (Self::Stored { read_at, position }, 2..) = (&mut *self, parts) else { return self.fill(to) };
        let start = std::mem::replace(position, *position + to.len());
        let unread = Mutex::new(to.chunks_mut(PART_BYTES).zip((start..).step_by(PART_BYTES)));
        let next = || unread.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work =
            || catching_panics(|| std::iter::from_fn(next).try_for_each(|(part, at)| read_at(at, part)));
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..rayon::current_num_threads().min(parts)).filter_map(spawn).collect();
            helpers.into_iter().flat_map(|helper| helper.join()).fold(work(), Result::and)
        })
    }

    /// Decodes what is left, so that damage anywhere in the file is noticed.
    pub(crate) fn finish(&mut self) -> Result<()> {
        if let Self::Stream { decode, piece, .. } = self {
            while decode(piece)? {}
        }
        Ok(())
    }

    pub(crate) fn read_all(mut self, len: usize) -> Result<Buffer> {
        let mut all = Buffer::zeroed(len)?;
        self.fill(&mut all)?;
        self.finish().map(|()| all)
    }

    /// A way to read any part of the `len` bytes. Those that can only be decoded in order are held whole for it.
    pub(crate) fn into_read_at(self, len: usize) -> Result<ReadAt> {
        match self {
            Self::Stored { read_at, .. } => Ok(read_at),
            stream => Self::in_memory(stream.read_all(len)?).into_read_at(len),
        }
    }

    /// Puts `read`, which was just read from the start, back in front.
    pub(crate) fn unread(self, read: Vec<Buffer>) -> Self {
        match self {
            Self::Stored { read_at, .. } => Self::Stored { read_at, position: 0 },
            Self::Stream { mut decode, mut piece, used } => {
                piece.drop_front(used);
                let mut waiting = read.into_iter().chain([piece]);
                Self::stream(move |piece| match waiting.next() {
                    Some(next) => {
                        *piece = next;
                        Ok(true)
                    }
                    None => decode(piece),
                })
            }
        }
    }

    /// Turns each of `count` units of `from` bytes into one of `to` bytes, many at a time.
    pub(crate) fn mapped(
        mut self,
        mut count: usize,
        from: usize,
        to: usize,
        mut map: impl FnMut(&mut [u8], &mut [u8]) -> Result<()> + Send + 'static,
    ) -> Self {
        let mut unmapped = Buffer::default();
        Self::stream(move |piece| {
            let now = count.min(PIECE_BYTES.div_ceil(to));
            if now == 0 {
                return self.finish().map(|()| false);
            }
            count -= now;
            self.fill(unmapped.set_len(now * from)?)?;
            map(&mut unmapped, piece.set_len(now * to)?).map(|()| true)
        })
    }
}

fn next_piece(decode: &mut Decode, piece: &mut Buffer, used: &mut usize) -> Result<()> {
    *used = 0;
    if decode(piece)? { Ok(()) } else { Err(damaged("it has fewer samples than its header says")) }
}

/// Reverses the bytes of each sample of `size` bytes.
pub(super) fn swap_bytes(bytes: &mut [u8], size: usize) {
    macro_rules! each {
        ($type:ty) => {
            bytes
                .as_chunks_mut()
                .0
                .iter_mut()
                .for_each(|sample| *sample = <$type>::from_be_bytes(*sample).to_le_bytes())
        };
    }
    match size {
        2 => each!(u16),
        4 => each!(u32),
        8 => each!(u64),
        _ => {}
    }
}
