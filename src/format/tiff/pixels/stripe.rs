//! Puts segments together into whole rows, with their channels interleaved.

use std::ops::Range;

use anyhow::Result;

use super::page::Page;
use super::segment::{ROW_GRANULE, SegmentReader};
use crate::format::input::Input;
use crate::format::stream::PIECE_BYTES;
use crate::memory::Buffer;
use crate::sample::with_type;

/// The fewest segments that make up consecutive rows of a page, or a stretch of those from left to right.
#[derive(Clone)]
pub(super) struct Stripe {
    /// Those of the first plane.
    segments: Range<usize>,
    slices: usize,
    /// In each slice.
    pub rows: usize,
    /// The pixels of each row.
    pub columns: Range<usize>,
}

impl Stripe {
    /// The stripe with this `number`, if the page has so many.
    pub(super) fn of(page: &Page, number: usize) -> Option<Self> {
        let ([across, down, _], depth) = (page.grid(), page.segment_size.depth);
        // Tiles of several slices give the first slice only when all of them have been decoded.
        let count = if depth > 1 { across * down } else { across };
        let segments = number * count..(number + 1) * count;
        let columns = 0..page.shape.width;
        if segments.start >= page.segments_per_plane() {
            None
        } else if depth > 1 {
            Some(Self {
                segments,
                slices: depth.min(page.shape.depth - number * depth),
                rows: page.shape.height,
                columns,
            })
        } else {
            Some(Self { rows: page.needed_rows(segments.start), segments, slices: 1, columns })
        }
    }

    /// Cuts a whole stripe into stretches of at least `least_bytes`, as far as its tiles allow.
    pub(super) fn stretches(self, page: &Page, least_bytes: usize) -> impl Iterator<Item = Self> + use<> {
        let (size, count) = (page.segment_size, self.segments.len());
        let tile_bytes = size.width * self.rows * page.shape.pixel_bytes();
        let tiles = if size.depth > 1 { count } else { least_bytes.div_ceil(tile_bytes).min(count) };
        (0..count).step_by(tiles).map(move |first| {
            let end = count.min(first + tiles);
            Self {
                segments: self.segments.start + first..self.segments.start + end,
                columns: first * size.width..self.columns.end.min(end * size.width),
                ..self
            }
        })
    }

    pub(super) fn row_bytes(&self, page: &Page) -> usize {
        self.columns.len() * page.shape.pixel_bytes()
    }

    pub(super) fn bytes(&self, page: &Page) -> usize {
        self.slices * self.rows * self.row_bytes(page)
    }
}

/// How many rows of `row_bytes` to decode at once, so that they stay in the cache.
pub(super) fn rows_at_once(row_bytes: usize) -> usize {
    (PIECE_BYTES / row_bytes).max(1).next_multiple_of(ROW_GRANULE)
}

/// Decodes segments into their places in a page's rows.
struct Placer {
    reader: SegmentReader,
    decoded: Buffer,
}

impl Placer {
    /// Fills the open segment's share of the `rows` of a `stripe`: its `plane`, from the pixel `left` on.
    fn place(
        &mut self,
        page: &Page,
        stripe: &Stripe,
        [plane, left]: [usize; 2],
        rows: &mut [u8],
    ) -> Result<()> {
        let (shape, from_bytes) = (page.shape, SegmentReader::row_bytes(page));
        let to_bytes = stripe.row_bytes(page);
        let width = page.segment_size.width.min(stripe.columns.len() - left);
        for rows in rows.chunks_mut(rows_at_once(from_bytes) * to_bytes) {
            if !shape.planar && page.segment_size.width == stripe.columns.len() {
                self.reader.read(page, rows)?;
                continue;
            }
            let decoded = self.decoded.set_len(rows.len() / to_bytes * from_bytes)?;
            self.reader.read(page, decoded)?;
            for (from, row) in decoded.chunks_exact(from_bytes).zip(rows.chunks_exact_mut(to_bytes)) {
                let to = &mut row[left * shape.pixel_bytes()..][..width * shape.pixel_bytes()];
                if shape.planar {
                    with_type!(shape.dtype, T => set_channel::<T>(from, to, plane, shape.channels));
                } else {
                    to.copy_from_slice(&from[..to.len()]);
                }
            }
        }
        Ok(())
    }
}

fn set_channel<T: bytemuck::Pod>(samples: &[u8], pixels: &mut [u8], channel: usize, channels: usize) {
    let pixels = bytemuck::cast_slice_mut::<u8, T>(pixels).chunks_exact_mut(channels);
    pixels.zip(bytemuck::cast_slice(samples)).for_each(|(pixel, &sample)| pixel[channel] = sample);
}

/// One thread's means to decode stripes: whole, or a few rows at a time.
pub(super) struct StripeReader {
    input: Input,
    absent: f64,
    /// One for each plane that is open at once.
    placers: Vec<Placer>,
}

impl StripeReader {
    pub(super) fn new(input: &Input, absent: f64) -> Self {
        Self { input: input.clone(), absent, placers: Vec::new() }
    }

    fn placers(&mut self, count: usize) -> &mut [Placer] {
        while self.placers.len() < count {
            let reader = SegmentReader::new(&self.input, self.absent);
            self.placers.push(Placer { reader, decoded: Buffer::default() });
        }
        &mut self.placers[..count]
    }

    pub(super) fn read_whole(&mut self, page: &Page, stripe: &Stripe, to: &mut [u8]) -> Result<()> {
        let (placer, size) = (&mut self.placers(1)[0], page.segment_size);
        let (across, row_bytes) = (page.grid()[0], stripe.row_bytes(page));
        for plane in 0..page.shape.planes() {
            for (nth, segment) in stripe.segments.clone().enumerate() {
                let (top, left) = (nth / across * size.height, nth % across * size.width);
                let rows = size.height.min(stripe.rows - top);
                placer.reader.open(page, plane * page.segments_per_plane() + segment)?;
                for (number, slice) in to.chunks_exact_mut(stripe.rows * row_bytes).enumerate() {
                    if number > 0 {
                        placer.reader.skip(page, size.height - rows)?;
                    }
                    placer.place(
                        page,
                        stripe,
                        [plane, left],
                        &mut slice[top * row_bytes..][..rows * row_bytes],
                    )?;
                }
                placer.reader.finish(page)?;
            }
        }
        convert_colours(page, to);
        Ok(())
    }

    /// Decodes some `rows` of a stripe, of a page that can stream. They must follow the last call's.
    pub(super) fn read_rows(
        &mut self,
        page: &Page,
        stripe: &Stripe,
        rows: Range<usize>,
        to: &mut [u8],
    ) -> Result<()> {
        for (plane, placer) in self.placers(page.shape.planes()).iter_mut().enumerate() {
            if rows.start == 0 {
                placer.reader.open(page, plane * page.segments_per_plane() + stripe.segments.start)?;
            }
            placer.place(page, stripe, [plane, 0], to)?;
            if rows.end == stripe.rows {
                placer.reader.finish(page)?;
            }
        }
        convert_colours(page, to);
        Ok(())
    }
}

fn convert_colours(page: &Page, pixels: &mut [u8]) {
    if let Some(ycbcr) = &page.coding.ycbcr {
        ycbcr.convert_to_rgb(pixels);
    }
}
