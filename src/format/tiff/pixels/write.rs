//! Writes the pages' strips, then their directories, and last the file's start.
//!
//! By then the size is known, so the choice of BigTIFF is never a guess.

use std::io::SeekFrom;
use std::ops::Range;

use anyhow::Result;
use simd_adler32::Adler32;
use sirocco::deflate::compress_bound;

use super::coding::{DEFLATE, UNCOMPRESSED};
use super::predictor::{Predictor, apply_horizontal};
use super::shape::{INTERLEAVED, sample_format};
use crate::format::deflate::{ZLIB_START, deflate, zlib_end};
use crate::format::ifd::{Entry, directory_bytes, file_start, tag};
use crate::format::pixels::pack_rows;
use crate::format::{Band, Encoding, Pump, Sink};
use crate::memory;
use crate::sample::DType;

const STRIP_BYTES: usize = 256 << 10;
/// The strips start after room for BigTIFF's start, which is the longer kind.
const FIRST_STRIP_AT: usize = 16;

#[derive(Clone, Copy)]
pub(in crate::format::tiff) struct Layout {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub dtype: DType,
    /// The depth of a lone channel of bytes in the file, where it is 1, 2 or 4.
    pub packed_bits: Option<u8>,
    pub pages: usize,
    /// Whether integers are deflated as differences. That shrinks photos and scans but not masks,
    /// and ImageJ misreads it: it undoes a predictor only after LZW.
    pub predictor: bool,
}

/// Consecutive rows within one strip.
struct Fragment {
    /// In the pump's order.
    page: usize,
    rows: Range<usize>,
    /// Their samples in the band that holds them.
    bytes: Range<usize>,
}

impl Layout {
    fn bits(&self) -> usize {
        self.packed_bits.map_or(8 * self.dtype.size(), usize::from)
    }

    /// In the file.
    fn row_bytes(&self) -> usize {
        (self.width * self.channels * self.bits()).div_ceil(8)
    }

    /// Leaves the band's samples as the file has them, but for their compression.
    fn pack(&self, band: &mut Band) -> Result<()> {
        if let Some(bits) = self.packed_bits {
            pack_rows(&band.samples, self.width, bits, &mut band.spare)?;
            std::mem::swap(&mut band.samples, &mut band.spare);
        }
        Ok(())
    }

    fn strip_rows(&self) -> usize {
        (STRIP_BYTES / self.row_bytes()).clamp(1, self.height)
    }

    fn strips_per_page(&self) -> usize {
        self.height.div_ceil(self.strip_rows())
    }

    /// Cuts a band, whose rows are counted through all pages, where strips of `strip_rows` end.
    fn fragments(self, band: Range<usize>, strip_rows: usize) -> impl Iterator<Item = Fragment> {
        let mut next = band.start;
        std::iter::from_fn(move || {
            let (page, row) = (next / self.height, next % self.height);
            let count = (strip_rows - row % strip_rows).min(self.height - row).min(band.end - next);
            let bytes =
                (next - band.start) * self.row_bytes()..(next + count - band.start) * self.row_bytes();
            next += count;
            (count > 0).then_some(Fragment { page, rows: row..row + count, bytes })
        })
    }

    /// The tags that say how a page with these `strips` is stored.
    fn storage_tags(&self, strips: &[Range<usize>], is_compressed: bool) -> Vec<Entry> {
        let format = match self.dtype {
            dtype if dtype.is_float() => sample_format::FLOAT,
            dtype if dtype.bounds().0 < 0.0 => sample_format::SIGNED,
            _ => sample_format::UNSIGNED,
        };
        let (starts, lens): (Vec<_>, Vec<_>) = strips.iter().map(|strip| (strip.start, strip.len())).unzip();
        let mut tags = vec![
            Entry::longs(tag::WIDTH, &[self.width]),
            Entry::longs(tag::HEIGHT, &[self.height]),
            Entry::shorts(tag::SAMPLES, &[self.channels as u16]),
            Entry::shorts(tag::BITS, &vec![self.bits() as u16; self.channels]),
            Entry::shorts(tag::SAMPLE_FORMAT, &vec![format; self.channels]),
            Entry::shorts(tag::PLANAR, &[INTERLEAVED]),
            Entry::shorts(tag::COMPRESSION, &[if is_compressed { DEFLATE } else { UNCOMPRESSED }]),
            Entry::longs(tag::ROWS_PER_STRIP, &[self.strip_rows()]),
            Entry::longs(tag::STRIP_OFFSETS, &starts),
            Entry::longs(tag::STRIP_BYTES, &lens),
        ];
        tags.extend(self.predictor.then(|| Entry::shorts(tag::PREDICTOR, &[Predictor::Horizontal as u16])));
        tags
    }
}

/// The pump's page `n` becomes page `place(n)` of the file, and `tags` gives what a page of the file
/// means. `compression` is a level of deflate. Without it, the pages lie end to end in the file's order.
pub(in crate::format::tiff) fn write(
    sink: Sink,
    layout: Layout,
    place: &dyn Fn(usize) -> usize,
    compression: Option<u8>,
    tags: &dyn Fn(usize) -> Vec<Entry>,
    pump: &mut dyn Pump,
) -> Result<()> {
    // Differences of floats as integers gain little, and libtiff before 4.4 has none of 64 bits.
    let suits_predictor =
        compression.is_some() && !layout.dtype.is_float() && (8..=32).contains(&layout.bits());
    let layout = Layout { predictor: layout.predictor && suits_predictor, ..layout };
    let mut places = memory::with_capacity(layout.pages)?;
    places.extend((0..layout.pages).map(place));
    let strips = match compression {
        None => write_plain(sink, layout, &places, pump)?,
        Some(_) => {
            write_deflated(sink, layout, &places, Encoding { compression, ..Encoding::default() }, pump)?
        }
    };
    let pages = || {
        let strips = strips.chunks(layout.strips_per_page()).enumerate();
        strips.map(|(page, strips)| [layout.storage_tags(strips, compression.is_some()), tags(page)].concat())
    };
    let first = strips.iter().map(|strip| strip.end).fold(FIRST_STRIP_AT, usize::max).next_multiple_of(2);
    // BigTIFF's directories are longer, so they cover the first attempt.
    let mut word = size_of::<u32>();
    if first > u32::MAX as usize || write_directories(sink, pages(), first, word)? > u32::MAX as usize {
        word = size_of::<u64>();
        write_directories(sink, pages(), first, word)?;
    }
    sink.rewind()?;
    Ok(sink.write_all(&file_start(word, first))?)
}

/// Gives the place of every strip, in the file's order of pages.
fn write_plain(
    sink: Sink,
    layout: Layout,
    places: &[usize],
    pump: &mut dyn Pump,
) -> Result<Vec<Range<usize>>> {
    let offset = |page: usize, row: usize| FIRST_STRIP_AT + (page * layout.height + row) * layout.row_bytes();
    let mut position = 0;
    pump.pump(1, &|band| layout.pack(band), &mut |band| {
        for Fragment { page, rows, bytes } in layout.fragments(band.rows.clone(), layout.height) {
            let start = offset(places[page], rows.start);
            if start != position {
                sink.seek(SeekFrom::Start(start as u64))?;
            }
            position = start + bytes.len();
            sink.write_all(&band.samples[bytes])?;
        }
        Ok(())
    })?;
    let mut strips = memory::with_capacity(layout.pages * layout.strips_per_page())?;
    let whole_strips = layout.fragments(0..layout.pages * layout.height, layout.strip_rows());
    strips.extend(
        whole_strips.map(|Fragment { page, rows, .. }| offset(page, rows.start)..offset(page, rows.end)),
    );
    Ok(strips)
}

/// As `write_plain`. Bands need not end where strips do, since deflated fragments join as they are.
fn write_deflated(
    sink: Sink,
    layout: Layout,
    places: &[usize],
    encoding: Encoding,
    pump: &mut dyn Pump,
) -> Result<Vec<Range<usize>>> {
    let (strip_rows, count) = (layout.strip_rows(), layout.pages * layout.strips_per_page());
    let mut strips = memory::with_capacity(count)?;
    strips.resize(count, 0..0);
    let mut position = sink.seek(SeekFrom::Start(FIRST_STRIP_AT as u64))? as usize;
    let mut checksum = Adler32::new();
    pump.pump(1, &|band| deflate_band(band, layout, encoding), &mut |band| {
        let mut encoded = &band.encoded[..];
        for Fragment { page, rows, bytes } in layout.fragments(band.rows.clone(), strip_rows) {
            let strip = &mut strips[places[page] * layout.strips_per_page() + rows.start / strip_rows];
            if rows.start.is_multiple_of(strip_rows) {
                (*strip, checksum) = (position..position, Adler32::new());
            }
            let mut append = |bytes: &[u8]| sink.write_all(bytes).map(|()| strip.end += bytes.len());
            if rows.start.is_multiple_of(strip_rows) {
                append(&ZLIB_START)?;
            }
            append(take_fragment(&mut encoded))?;
            checksum.write(&band.samples[bytes]);
            if rows.end.is_multiple_of(strip_rows) || rows.end == layout.height {
                append(&zlib_end(checksum.finish()))?;
            }
            position = strip.end;
        }
        Ok(())
    })?;
    Ok(strips)
}

/// Leaves each of the band's fragments in `encoded`, deflated and after its length.
fn deflate_band(band: &mut Band, layout: Layout, encoding: Encoding) -> Result<()> {
    /// More than a fragment's length and its closing flush take.
    const OVERHEAD_BYTES: usize = 32;
    layout.pack(band)?;
    if layout.predictor {
        for row in band.samples.chunks_exact_mut(layout.row_bytes()) {
            apply_horizontal(row, layout.dtype.size(), layout.channels);
        }
    }
    let fragments = || layout.fragments(band.rows.clone(), layout.strip_rows());
    let bound = |fragment: Fragment| compress_bound(sirocco::Format::Deflate, fragment.bytes.len());
    let room = band.encoded.set_len(fragments().map(|fragment| bound(fragment) + OVERHEAD_BYTES).sum())?;
    let mut len = 0;
    for fragment in fragments() {
        deflate(&band.samples[fragment.bytes], &mut band.spare, &mut band.deflater, encoding)?;
        for part in [&band.spare.len().to_ne_bytes(), &band.spare[..]] {
            room[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        }
    }
    Ok(())
}

/// Takes the next fragment from what `deflate_band` left.
fn take_fragment<'a>(encoded: &mut &'a [u8]) -> &'a [u8] {
    let (len, rest) = encoded.split_at(size_of::<usize>());
    let fragment;
    (fragment, *encoded) = rest.split_at(bytemuck::pod_read_unaligned(len));
    fragment
}

/// Writes a chain of directories from `at` on, with offsets of `word` bytes, and gives its end.
fn write_directories(
    sink: Sink,
    mut pages: impl ExactSizeIterator<Item = Vec<Entry>>,
    mut at: usize,
    word: usize,
) -> Result<usize> {
    sink.seek(SeekFrom::Start(at as u64))?;
    while let Some(entries) = pages.next() {
        let bytes = directory_bytes(&entries, at, word, pages.len() > 0);
        sink.write_all(&bytes)?;
        at += bytes.len();
    }
    Ok(at)
}
