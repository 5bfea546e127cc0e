//! Makes a volume of a header, and reads the voxels and the footer.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::footer::Footer;
use super::header::{HEADER_BYTES, Header, LABEL_INTENT, VERSION};
use crate::format::deflate::{GZIP_MAGIC, Gunzip};
use crate::format::input::{DEFLATE_RATIO, read_error};
use crate::format::stream::{PIECE_BYTES, swap_bytes};
use crate::format::voxels::payload::discard;
use crate::format::{Data, Input};
use crate::image::{Axes, Info, Kind, Native, Space};

/// What a writer needs of the input.
pub(super) struct Record {
    pub header: Header,
    /// In gzip it can be reached only through all of the voxels, so it is left until they are read.
    footer: OnceLock<Footer>,
    path: PathBuf,
    voxels_end: usize,
}

impl Record {
    /// It reads the file again if the voxels came from another opening of it.
    pub(super) fn footer(&self) -> Result<&Footer> {
        self.footer.get().map_or_else(|| self.read_footer(&Input::open(&self.path, 0)?), Ok)
    }

    fn read_footer(&self, input: &Input) -> Result<&Footer> {
        let footer = Footer::read(stream_from(input, self.voxels_end)?)?;
        Ok(self.footer.get_or_init(|| footer))
    }
}

fn is_gzipped(input: &Input) -> bool {
    input.bytes(0, GZIP_MAGIC.len()).is_ok_and(|start| start == GZIP_MAGIC)
}

/// The file's bytes, inflated if need be, from `position` on.
fn stream_from(input: &Input, position: usize) -> Result<Box<dyn Read + Send>> {
    let mut file = input.buffered();
    if !is_gzipped(input) {
        file.seek(SeekFrom::Start(position as u64)).map_err(read_error)?;
        return Ok(Box::new(file));
    }
    let mut stream = Gunzip::new(file);
    discard(stream.by_ref().take(position as u64))?;
    Ok(Box::new(stream))
}

/// The format has no magic bytes but its version, and a width whose highest byte is 0.
pub(in crate::format) fn recognises(input: &Input) -> bool {
    let mut start = [0; 5];
    stream_from(input, 0).is_ok_and(|mut stream| stream.read_exact(&mut start).is_ok())
        && matches!(start, [0, _, _, VERSION, 0])
}

/// With whether the file is gzipped.
pub(super) fn open(input: &Input) -> Result<(Info, Data, bool)> {
    let (mut stream, mut bytes, is_gzipped) = (stream_from(input, 0)?, [0; HEADER_BYTES], is_gzipped(input));
    stream.read_exact(&mut bytes).map_err(read_error)?;
    let header = Header::parse(&bytes)?;
    let lengths: Vec<usize> =
        header.lengths.into_iter().chain((header.frames > 1).then_some(header.frames)).collect();
    let mut info = Info::new(Kind::Volume, header.dtype, Axes::volume(&lengths, 1));
    let voxels_end = HEADER_BYTES.saturating_add(info.bytes());
    input.require(voxels_end, if is_gzipped { DEFLATE_RATIO } else { 1 })?;
    let record = Arc::new(Record { header, footer: OnceLock::new(), path: input.path.clone(), voxels_end });
    // A series needs its time step now, and a pipe cannot be opened again.
    if header.frames > 1 || !is_gzipped || !input.path.is_file() {
        let seconds = f64::from(record.read_footer(input)?.repetition_time) / 1e3;
        info.time_step = Some(seconds).filter(|&seconds| header.frames > 1 && seconds.is_normal());
    }
    info.space =
        Some(Space::anatomical(header.geometry.affine(header.lengths)).with_native::<Header>(header));
    info.values.labels = header.intent == LABEL_INTENT;
    info.native = Some(Native::new::<Record>(record.clone()));
    let data = if is_gzipped {
        inflated(stream, record)
    } else {
        Data::in_file(input, HEADER_BYTES, info.bytes(), header.dtype.size())?
    };
    Ok((info, data, is_gzipped))
}

/// The voxels at the start of `stream`. The footer after them goes to `record`.
fn inflated(mut stream: Box<dyn Read + Send>, record: Arc<Record>) -> Data {
    let mut left = record.voxels_end - HEADER_BYTES;
    Data::stream(move |piece| {
        if left == 0 {
            let footer = Footer::read(&mut stream)?;
            record.footer.get_or_init(|| footer);
            return Ok(false);
        }
        stream.read_exact(piece.set_len(left.min(PIECE_BYTES))?).map_err(read_error)?;
        swap_bytes(piece, record.header.dtype.size());
        left -= piece.len();
        Ok(true)
    })
}
