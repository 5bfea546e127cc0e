//! Where a page's segments lie, checked against the file before any pixel is read.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::coding::{Coding, Compression};
use super::predictor::Predictor;
use super::shape::{PageShape, is_possible, photometric, whole};
use crate::format::ifd::{Directory, tag};
use crate::format::input::Input;
use crate::format::stream::PIECE_BYTES;
use crate::memory;
use crate::problem::damaged;

/// A larger strip is never decoded whole. This holds a 16-bit camera frame of 8 megapixels.
const LARGEST_HELD_STRIP: usize = 16 << 20;
/// Each plane that is streamed needs a decompressor of its own.
const MOST_STREAMED_PLANES: usize = 16;
/// A tile may reach far past a small page, but no writer's has more samples than 4096 x 4096 RGBA.
const MOST_TILE_SAMPLES: usize = 64 << 20;

/// The tags without which the pixels would come out wrong.
const STORAGE_TAGS: [u16; 25] = [
    tag::WIDTH,
    tag::HEIGHT,
    tag::DEPTH,
    tag::BITS,
    tag::SAMPLES,
    tag::SAMPLE_FORMAT,
    tag::PHOTOMETRIC,
    tag::COLOUR_MAP,
    tag::EXTRA_SAMPLES,
    tag::PLANAR,
    tag::COMPRESSION,
    tag::PREDICTOR,
    tag::FILL_ORDER,
    tag::JPEG_TABLES,
    tag::YCBCR_COEFFICIENTS,
    tag::YCBCR_SUBSAMPLING,
    tag::REFERENCE_BLACK_WHITE,
    tag::ROWS_PER_STRIP,
    tag::STRIP_OFFSETS,
    tag::STRIP_BYTES,
    tag::TILE_WIDTH,
    tag::TILE_HEIGHT,
    tag::TILE_DEPTH,
    tag::TILE_OFFSETS,
    tag::TILE_BYTES,
];

/// The size of a page's segments. Tiles at an edge are stored in full, and a last strip may be shorter.
#[derive(Clone, Copy)]
pub(super) struct SegmentSize {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
}

impl SegmentSize {
    fn of(directory: &Directory, shape: &PageShape) -> Result<Self> {
        if directory.get(tag::TILE_WIDTH).is_none() {
            let rows = Some(whole(directory, tag::ROWS_PER_STRIP, 0)).filter(|&rows| rows > 0);
            let height = rows.unwrap_or(shape.height).min(shape.height);
            return Ok(Self { width: shape.width, height, depth: 1 });
        }
        let [width, height] = [tag::TILE_WIDTH, tag::TILE_HEIGHT].map(|tag| whole(directory, tag, 0));
        let depth = whole(directory, tag::TILE_DEPTH, 1).clamp(1, shape.depth);
        let channels = shape.segment_channels();
        // One tile for a whole page is rounded up, at most to a power of two.
        let fits_page = width / 2 <= shape.width && height / 2 <= shape.height;
        let is_sound = width > 0
            && height > 0
            && is_possible(&[width, height, depth, channels])
            && (fits_page || width * height * channels <= MOST_TILE_SAMPLES);
        ensure!(is_sound, damaged(format!("its tiles of {width}x{height} pixels do not suit its size")));
        Ok(Self { width, height, depth })
    }
}

#[derive(Clone)]
pub(in crate::format::tiff) struct Page {
    pub shape: PageShape,
    pub(super) coding: Arc<Coding>,
    pub(super) segment_size: SegmentSize,
    /// The bytes of each segment in the file, by plane, slice, row and column. An absent one has none.
    places: Arc<Vec<Range<usize>>>,
    /// What `sample` and `following` add to a segment's number, and to its place.
    first_segment: usize,
    shift: usize,
    file_len: usize,
}

impl Page {
    pub(in crate::format::tiff) fn of(
        directory: &Directory,
        input: &Input,
        big_endian: bool,
    ) -> Result<Self> {
        directory.check_intact(&STORAGE_TAGS)?;
        let shape = PageShape::of(directory)?;
        let mut page = Self {
            shape,
            coding: Coding::of(directory, &shape, big_endian)?.into(),
            segment_size: SegmentSize::of(directory, &shape)?,
            places: Arc::default(),
            first_segment: 0,
            shift: 0,
            file_len: input.len,
        };
        page.places = page.find_places(directory)?.into();
        Ok(page)
    }

    /// The page that lies `count` pages further on, where a stack has a directory for its first alone.
    pub(in crate::format::tiff) fn following(&self, count: usize) -> Result<Self> {
        let (start, end) = (self.places[0].start, self.places[self.places.len() - 1].end);
        let is_contiguous = self.places.windows(2).all(|pair| pair[0].end == pair[1].start);
        ensure!(
            !self.is_compressed() && is_contiguous && start < end,
            damaged("it lists fewer pages than its description speaks of")
        );
        let shift = count.saturating_mul(end - start).saturating_add(self.shift);
        ensure!(shift <= self.file_len - end, damaged("it ends before its last slice"));
        Ok(Self { shift, ..self.clone() })
    }

    /// One `plane` of a planar page, as a grey page.
    pub(in crate::format::tiff) fn sample(&self, plane: usize) -> Self {
        assert!(plane < self.shape.planes() && self.shape.segment_channels() == 1);
        let shape =
            PageShape { channels: 1, planar: false, photometric: photometric::BLACK_IS_ZERO, ..self.shape };
        Self {
            shape,
            coding: Arc::new(Coding { ycbcr: None, ..Coding::clone(&self.coding) }),
            first_segment: self.first_segment + plane * self.segments_per_plane(),
            ..self.clone()
        }
    }

    pub(in crate::format::tiff) fn is_compressed(&self) -> bool {
        self.coding.compression != Compression::None
    }

    pub(in crate::format::tiff) fn is_lossy(&self) -> bool {
        self.coding.compression == Compression::Jpeg
    }

    pub(in crate::format::tiff) fn is_fax(&self) -> bool {
        matches!(self.coding.compression, Compression::Fax(_))
    }

    pub(in crate::format::tiff) fn has_predictor(&self) -> bool {
        self.coding.predictor != Predictor::None
    }

    /// The largest piece that is decoded at once.
    pub(in crate::format::tiff) fn held_bytes(&self) -> usize {
        let piece = PIECE_BYTES.max(self.shape.row_bytes());
        let is_in_pieces = match self.coding.compression {
            // These keep a whole segment in a smaller form.
            Compression::Fax(_) | Compression::Jpeg => false,
            _ => self.is_plain() || self.must_stream(),
        };
        if is_in_pieces { piece.min(self.stripe_bytes()) } else { self.stripe_bytes() }
    }

    /// The segments across, down and in depth.
    pub(super) fn grid(&self) -> [usize; 3] {
        let (page, segment) = (self.shape, self.segment_size);
        [
            page.width.div_ceil(segment.width),
            page.height.div_ceil(segment.height),
            page.depth.div_ceil(segment.depth),
        ]
    }

    pub(super) fn segments_per_plane(&self) -> usize {
        self.grid().iter().product()
    }

    pub(super) fn place(&self, segment: usize) -> Range<usize> {
        let place = &self.places[self.first_segment + segment];
        place.start + self.shift..place.end + self.shift
    }

    /// The decompressed bytes of so many `rows` of a segment.
    pub(super) fn coded_bytes(&self, rows: usize) -> usize {
        let width = self.segment_size.width;
        match self.coding.subsampling() {
            Some([across, down]) => rows.div_ceil(down) * width.div_ceil(across) * (across * down + 2),
            None => rows * (width * self.shape.segment_channels() * self.shape.bits).div_ceil(8),
        }
    }

    /// The rows of a segment up to its last one that lies in the page.
    pub(super) fn needed_rows(&self, segment: usize) -> usize {
        let ([across, down, deep], size) = (self.grid(), self.segment_size);
        let (row, slice) =
            (segment / across % down * size.height, segment / across / down % deep * size.depth);
        let slices = size.depth.min(self.shape.depth - slice);
        (slices - 1) * size.height + size.height.min(self.shape.height - row)
    }

    /// The decoded bytes of the largest stripe. With tiles of several slices, that is those whole slices.
    pub(super) fn stripe_bytes(&self) -> usize {
        let SegmentSize { height, depth, .. } = self.segment_size;
        let rows = if depth > 1 { depth * self.shape.height } else { height.min(self.shape.height) };
        rows * self.shape.row_bytes()
    }

    /// Whether a stripe can be decoded a few rows at a time.
    pub(super) fn can_stream(&self) -> bool {
        self.grid()[0] == 1 && self.segment_size.depth == 1 && self.shape.planes() <= MOST_STREAMED_PLANES
    }

    pub(super) fn must_stream(&self) -> bool {
        self.can_stream() && self.stripe_bytes() > LARGEST_HELD_STRIP
    }

    /// Whether the file holds the rows just as they are wanted, but for their byte order.
    pub(super) fn is_plain(&self) -> bool {
        let is_coded = self.is_compressed() || self.coding.reversed_bits || self.coding.ycbcr.is_some();
        let has_whole_rows = self.segment_size.width == self.shape.width && self.segment_size.depth == 1;
        let is_present = |segment| !self.place(segment).is_empty();
        !is_coded
            && has_whole_rows
            && !self.shape.planar
            && !self.shape.is_packed()
            && (0..self.segments_per_plane()).all(is_present)
    }

    fn find_places(&self, directory: &Directory) -> Result<Vec<Range<usize>>> {
        // Some writers list their tiles under the tags for strips.
        let list = |tiles, strips| directory.get(tiles).or(directory.get(strips));
        let count = self.segments_per_plane() * self.shape.planes();
        let too_few = || damaged(format!("it lists fewer than the {count} strips or tiles of its size"));
        let offsets = list(tag::TILE_OFFSETS, tag::STRIP_OFFSETS).map(|entry| entry.iter_numbers());
        let offsets = offsets.filter(|offsets| offsets.len() >= count).ok_or_else(too_few)?;
        let mut lens = list(tag::TILE_BYTES, tag::STRIP_BYTES).map(|entry| entry.iter_numbers());
        let mut offsets = offsets.map(|offset| offset as usize).take(count).peekable();

        let mut places = memory::with_capacity(count)?;
        while let Some(start) = offsets.next() {
            let needed = self.coded_bytes(self.needed_rows(places.len()));
            let stated = lens.as_mut().map(|lens| lens.next().ok_or_else(too_few)).transpose()?;
            let is_only_one = count == 1 && start > 0;
            let covers_directory = (start..start.saturating_add(needed)).contains(&directory.next_at);
            let len = match stated.map(|len| len as usize) {
                // As libtiff does, this forgives a lone strip a length that is plainly wrong.
                Some(_) if is_only_one && !self.is_compressed() && !covers_directory => needed,
                Some(len) if len > 0 || !is_only_one => len,
                _ => {
                    let next = offsets.peek().copied().filter(|&next| next > start);
                    next.unwrap_or(self.file_len).saturating_sub(start).max(1)
                }
            };
            places.push(self.checked_place(start, len, needed)?);
        }
        Ok(places)
    }

    /// The place of a segment of `len` stored bytes, which must decompress to `needed` bytes.
    fn checked_place(&self, start: usize, len: usize, needed: usize) -> Result<Range<usize>> {
        if len == 0 {
            return Ok(0..0);
        }
        let len = if self.is_compressed() { len } else { len.min(needed) };
        ensure!(start > 0, damaged("a strip or tile has no place in the file"));
        ensure!(start.saturating_add(len) <= self.file_len, damaged("it ends before its pixels do"));
        ensure!(
            needed <= len.saturating_mul(self.coding.compression.greatest_ratio()),
            damaged(format!("it promises {needed} bytes, which a strip or tile of {len} cannot hold"))
        );
        Ok(start..start + len)
    }
}
