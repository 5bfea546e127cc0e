//! Streams a WebP's rows as libwebp decodes them, so that resizing and encoding go on beside it.

use std::ops::Range;

use anyhow::Result;

use super::libwebp::{Decoder, Form, Header};
use super::reduce::Reducer;
use crate::format::ahead::DecodingThread;
use crate::format::stream::piece_rows;
use crate::format::{Data, Decoding};
use crate::memory::Buffer;

/// A thread is worth starting for this many pixels.
const THREAD_PIXELS: usize = 1 << 18;
/// About as many as libwebp gives at once of a photo.
const QUEUED_PIECES: usize = 16;

/// Only a lossy picture without alpha can be reduced.
pub(super) fn stream(file: Vec<u8>, header: Header, Decoding { reduction, alone, .. }: Decoding) -> Data {
    let has_threads =
        alone && header.width * header.height >= THREAD_PIXELS && rayon::current_num_threads() > 1;
    let [width, height] = [header.width, header.height].map(|length| length.div_ceil(reduction));
    let row_bytes = width * header.channels();
    let piece_rows = piece_rows(row_bytes);
    let mut pieces = (0..height).step_by(piece_rows).map(move |top| top..height.min(top + piece_rows));
    let mut reader = RowReader {
        file,
        header,
        reduction,
        row_bytes,
        two_threads: has_threads,
        decoder: None,
        reducer: None,
    };
    if !has_threads {
        return Data::stream(move |piece| {
            pieces.next().map_or(Ok(false), |rows| reader.read(rows, piece).map(|()| true))
        });
    }
    // libwebp gives many rows at once. On a thread of its own it need not wait until they are used.
    let (mut unstarted, mut thread) = (Some((pieces, reader)), None);
    Data::stream(move |piece| {
        if let Some((pieces, mut reader)) = unstarted.take() {
            thread = Some(DecodingThread::start(pieces, QUEUED_PIECES, move |rows, piece| {
                reader.read(rows, piece)
            })?);
        }
        thread.as_ref().map_or(Ok(false), |thread| thread.swap(piece))
    })
}

struct RowReader {
    file: Vec<u8>,
    header: Header,
    reduction: usize,
    row_bytes: usize,
    two_threads: bool,
    /// They start only when pixels are wanted, since a file is often opened for its header alone.
    decoder: Option<Decoder>,
    reducer: Option<Reducer>,
}

impl RowReader {
    fn read(&mut self, rows: Range<usize>, piece: &mut Buffer) -> Result<()> {
        let Self { header, reduction, row_bytes, two_threads, .. } = *self;
        let form = if reduction > 1 { Form::Yuv } else { Form::Pixels };
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            None => {
                self.decoder.insert(Decoder::new(std::mem::take(&mut self.file), header, form, two_threads)?)
            }
        };
        let (planes, to) = (decoder.decode_to(rows.end * reduction)?, piece.set_len(rows.len() * row_bytes)?);
        if reduction == 1 {
            to.copy_from_slice(&planes[0][rows.start * row_bytes..rows.end * row_bytes]);
            return Ok(());
        }
        let reducer = self.reducer.get_or_insert_with(|| Reducer::new(header.planes(form), reduction));
        for (number, row) in rows.zip(to.chunks_exact_mut(row_bytes)) {
            reducer.make_row(planes, number, row.as_chunks_mut().0);
        }
        Ok(())
    }
}
