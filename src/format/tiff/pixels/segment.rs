//! Decodes a strip or tile from top to bottom, any number of rows at a time.

use anyhow::{Result, ensure};

use super::codec::{Codec, Deflate, PackBits, Uncompressed, Zstd};
use super::coding::Compression;
use super::lzw::Lzw;
use super::page::Page;
use super::predictor::{self, Predictor};
use super::stored::{Stored, too_short};
use super::{fax, jpeg, ycbcr};
use crate::format::input::Input;
use crate::format::stream::{Data, PIECE_BYTES, swap_bytes};
use crate::memory::Buffer;
use crate::problem::damaged;
use crate::sample::Number;

/// Rows are read in multiples of this, until the last: no block of subsampled YCbCr is higher.
pub(super) const ROW_GRANULE: usize = 4;

/// Where the open segment's decompressed bytes come from.
enum Origin {
    /// The file leaves it out, and every pixel is this one.
    Absent(Vec<u8>),
    Bytes(Box<dyn Codec>),
    Image(Data),
}

/// The decompressed bytes of one segment after another.
struct Decompressor {
    stored: Stored,
    compression: Compression,
    origin: Origin,
}

impl Decompressor {
    fn open(&mut self, page: &Page, segment: usize) -> Result<()> {
        self.stored.start(page.place(segment), page.coding.reversed_bits);
        let (compression, rows) = (page.coding.compression, page.needed_rows(segment));
        if compression != self.compression || !matches!(self.origin, Origin::Bytes(_)) {
            self.origin = match compression {
                Compression::None => Origin::Bytes(Box::new(Uncompressed)),
                Compression::Deflate => Origin::Bytes(Box::new(Deflate::new()?)),
                Compression::Lzw => Origin::Bytes(Box::new(Lzw::new())),
                Compression::Zstd => Origin::Bytes(Box::new(Zstd::new()?)),
                Compression::PackBits => Origin::Bytes(Box::new(PackBits::default())),
                Compression::Jpeg => Origin::Image(jpeg::open(page, &mut self.stored, rows)?),
                Compression::Fax(fax) => {
                    let coded = self.stored.rest_after(&[])?;
                    Origin::Image(Data::in_memory(fax::decode(fax, &coded, page.segment_size.width, rows)?))
                }
            };
            self.compression = compression;
        }
        match &mut self.origin {
            Origin::Bytes(codec) => codec.start(&mut self.stored),
            _ => Ok(()),
        }
    }

    fn fill(&mut self, mut to: &mut [u8]) -> Result<()> {
        match &mut self.origin {
            Origin::Absent(pixel) => repeat(pixel, to),
            Origin::Image(data) => data.fill(to)?,
            Origin::Bytes(codec) => {
                while !to.is_empty() {
                    let count = codec.read(&mut self.stored, to)?;
                    ensure!(count > 0, too_short());
                    to = &mut to[count..];
                }
            }
        }
        Ok(())
    }
}

pub(super) struct SegmentReader {
    decompressor: Decompressor,
    /// The value of the samples that the file leaves out.
    absent: f64,
    spare: Buffer,
}

impl SegmentReader {
    pub(super) fn new(input: &Input, absent: f64) -> Self {
        let origin = Origin::Bytes(Box::new(Uncompressed));
        let decompressor =
            Decompressor { stored: Stored::new(input), compression: Compression::None, origin };
        Self { decompressor, absent, spare: Buffer::default() }
    }

    pub(super) fn open(&mut self, page: &Page, segment: usize) -> Result<()> {
        if !page.place(segment).is_empty() {
            return self.decompressor.open(page, segment);
        }
        let (plane, channels) = (segment / page.segments_per_plane(), page.shape.segment_channels());
        let sample = |channel: usize| {
            let neutral =
                page.coding.ycbcr.as_ref().filter(|_| channel > 0).map(|ycbcr| ycbcr.black[channel]);
            page.shape.dtype.bytes_of(neutral.map_or(self.absent, f64::from))
        };
        self.decompressor.origin = Origin::Absent((plane..plane + channels).flat_map(sample).collect());
        Ok(())
    }

    /// The decoded bytes of one row of a segment.
    pub(super) fn row_bytes(page: &Page) -> usize {
        page.segment_size.width * page.shape.segment_channels() * page.shape.dtype.size()
    }

    /// Decodes the next rows, at the segment's full width.
    pub(super) fn read(&mut self, page: &Page, rows: &mut [u8]) -> Result<()> {
        if matches!(self.decompressor.origin, Origin::Absent(_)) {
            return self.decompressor.fill(rows);
        }
        let row_bytes = Self::row_bytes(page);
        let coded_bytes = page.coded_bytes(rows.len() / row_bytes);
        if let Some(block) = page.coding.subsampling() {
            self.decompressor.fill(self.spare.set_len(coded_bytes)?)?;
            ycbcr::spread_blocks(&self.spare, block, page.segment_size.width, rows);
        } else if page.shape.is_packed() {
            self.decompressor.fill(self.spare.set_len(coded_bytes)?)?;
            for (packed, row) in self.spare.chunks(page.coded_bytes(1)).zip(rows.chunks_mut(row_bytes)) {
                match page.shape.dtype.size() {
                    1 => unpack::<u8>(packed, page.shape.bits, row, |value| value as u8),
                    _ => unpack::<u16>(packed, page.shape.bits, row, |value| value as u16),
                }
            }
        } else {
            self.decompressor.fill(rows)?;
            self.make_native(page, rows)?;
        }
        Ok(())
    }

    /// Undoes the byte order and the predictor.
    fn make_native(&mut self, page: &Page, rows: &mut [u8]) -> Result<()> {
        let (size, channels) = (page.shape.dtype.size(), page.shape.segment_channels());
        let (row_bytes, swapped) = (Self::row_bytes(page), if page.coding.big_endian { size } else { 1 });
        match page.coding.predictor {
            Predictor::None => swap_bytes(rows, swapped),
            Predictor::Horizontal => {
                swap_bytes(rows, swapped);
                predictor::undo_horizontal(rows, row_bytes, size, channels);
            }
            Predictor::FloatingPoint => {
                predictor::undo_floating_point(
                    rows,
                    row_bytes,
                    size,
                    channels,
                    self.spare.set_len(rows.len())?,
                );
            }
        }
        Ok(())
    }

    pub(super) fn skip(&mut self, page: &Page, rows: usize) -> Result<()> {
        (0..rows).try_for_each(|_| self.decompressor.fill(self.spare.set_len(page.coded_bytes(1))?))
    }

    /// Decodes past the needed rows where that shows damage, since a checksum comes last.
    pub(super) fn finish(&mut self, page: &Page) -> Result<()> {
        match &mut self.decompressor.origin {
            Origin::Image(data) => data.finish(),
            Origin::Bytes(codec) if codec.ends_with_check() => {
                // Padding and a writer's surplus are forgiven, but cannot take time without bound.
                const SURPLUS_BYTES: usize = 16 << 20;
                let size = page.segment_size;
                let mut allowed = page.coded_bytes(size.height * size.depth) + SURPLUS_BYTES;
                let spare = self.spare.set_len(PIECE_BYTES)?;
                while let count @ 1.. = codec.read(&mut self.decompressor.stored, spare)? {
                    ensure!(count <= allowed, damaged("a strip or tile holds far more than its pixels"));
                    allowed -= count;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn repeat(pixel: &[u8], to: &mut [u8]) {
    if pixel.iter().all(|&byte| byte == pixel[0]) {
        to.fill(pixel[0]);
    } else {
        to.iter_mut().zip(pixel.iter().cycle()).for_each(|(to, from)| *to = *from);
    }
}

/// Widens samples of up to 16 `bits`. Their highest bit comes first, in either byte order.
fn unpack<T: Number>(packed: &[u8], bits: usize, row: &mut [u8], narrow: impl Fn(u32) -> T) {
    if bits == 1 {
        return unpack_single_bits(packed, row);
    }
    let (mut bytes, mut held, mut count) = (packed.iter(), 0u32, 0);
    for sample in bytemuck::cast_slice_mut::<u8, T>(row) {
        while count < bits {
            held = held << 8 | u32::from(bytes.next().copied().unwrap_or_default());
            count += 8;
        }
        count -= bits;
        *sample = narrow(held >> count & ((1 << bits) - 1));
    }
}

/// Scanned pages are large, so these go a byte at a time.
fn unpack_single_bits(packed: &[u8], row: &mut [u8]) {
    let spread = |byte: u8| -> [u8; 8] { std::array::from_fn(|bit| byte >> (7 - bit) & 1) };
    let (eights, rest) = row.as_chunks_mut::<8>();
    eights.iter_mut().zip(packed).for_each(|(eight, &byte)| *eight = spread(byte));
    if let Some(&last) = packed.get(eights.len()) {
        rest.copy_from_slice(&spread(last)[..rest.len()]);
    }
}
