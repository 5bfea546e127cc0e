use std::collections::HashSet;
use std::io::BufReader;

use anyhow::Result;
use tiff::TiffError;
use tiff::decoder::{Decoder, Limits};

use super::page::Overlaid;
use super::stack::Description;
use super::{
    BLACK_IS_ZERO, CMYK, PALETTE, PREMULTIPLIED_ALPHA, RGB, STRAIGHT_ALPHA, WHITE_IS_ZERO, YCBCR, descriptive,
};
use crate::format::ifd::{Directory, Entry, Reader, serialise, tag};
use crate::format::input::read_error;
use crate::format::picture::{Resolution, cmyk_to_rgb, unpack_bits};
use crate::format::{Data, Format, Input, Picture, Source};
use crate::memory::Buffer;
use crate::problem::{damaged, problem, refuse};
use crate::sample::{DType, Number, with_type};

const RESAVE: &str = "save it again as a plain grey or RGB TIFF, for example with 'vips copy'";
/// More than LZW, deflate or fax coding achieves on a picture worth the name.
const BEST_RATIO: usize = 1 << 13;

/// How a page stores its samples.
#[derive(Clone, Copy, PartialEq)]
struct Storage {
    width: usize,
    height: usize,
    channels: usize,
    bits: usize,
    format: u16,
    photometric: u16,
    planar: bool,
}

impl Storage {
    fn of(page: &Directory) -> Result<Self> {
        let number = |tag: u16, default: usize| page.number(tag).map_or(default, |number| number as usize);
        let storage = Self {
            width: number(tag::WIDTH, 0),
            height: number(tag::HEIGHT, 0),
            channels: number(tag::SAMPLES, 1),
            bits: number(tag::BITS, 1),
            format: number(tag::SAMPLE_FORMAT, 1) as u16,
            photometric: number(tag::PHOTOMETRIC, 1) as u16,
            planar: number(tag::PLANAR, 1) == 2,
        };
        anyhow::ensure!(
            storage.width.min(storage.height).min(storage.channels) > 0,
            damaged("a page has no size")
        );
        if number(tag::FILL_ORDER, 1) != 1 {
            refuse!("upsamp does not read TIFF with reversed bit order"; "{RESAVE}");
        }
        Ok(storage)
    }

    fn dtype(&self) -> Result<DType> {
        let dtype = match (self.format, self.bits) {
            (1, 1 | 2 | 4) if self.channels == 1 => Some(DType::U8),
            (1..=3, 8 | 16 | 32 | 64) => {
                use DType::*;
                let types = [[U8, U16, U32, U64], [I8, I16, I32, I64], [Bool, F16, F32, F64]];
                Some(types[usize::from(self.format) - 1][self.bits.ilog2() as usize - 3])
                    .filter(|&dtype| dtype != Bool)
            }
            _ => None,
        };
        let fits = |&dtype: &DType| match self.photometric {
            BLACK_IS_ZERO => true,
            WHITE_IS_ZERO => self.channels == 1 && self.format == 1,
            RGB => self.channels >= 3,
            PALETTE => (dtype, self.channels) == (DType::U8, 1),
            CMYK => (dtype, self.channels) == (DType::U8, 4),
            YCBCR => (dtype, self.channels) == (DType::U8, 3),
            _ => false,
        };
        let Self { channels, bits, format, photometric, .. } = self;
        dtype.filter(fits).ok_or_else(|| {
            problem!("upsamp does not read TIFF with {channels} samples of {bits} bits, sample format {format} and photometric interpretation {photometric}"; "{RESAVE}")
        })
    }
}

pub(in crate::format) fn open(input: &Input) -> Result<Source> {
    let reader = Reader::new(input.len, |at, len| input.bytes(at, len))?;
    let first = reader.directory(reader.first)?;
    let storage = Storage::of(&first)?;
    let dtype = storage.dtype()?;
    let mut pages = list_pages(&reader, storage)?;
    let text = first.get(tag::DESCRIPTION).map(|entry| String::from_utf8_lossy(&entry.value));
    let mut description = text.and_then(|text| Description::parse(&text));
    if let Some(description) = &mut description {
        if let Some(claimed) = description.pages.filter(|&claimed| claimed > pages.len()) {
            refuse!("its description speaks of {claimed} pages, and the file lists {}", pages.len(); "export the whole stack as one BigTIFF file");
        }
        description.arrange(&mut pages);
    }
    let extra = first.number(tag::EXTRA_SAMPLES).map(|kind| kind as u16);
    let mut picture = describe(&first, storage, extra, description)?;
    let (count, frames) = (pages.len(), picture.stack.frames.unwrap_or(1));
    let pixels =
        [storage.width, storage.height].iter().fold(count, |pixels, &length| pixels.saturating_mul(length));
    let uncompressed = first.number(tag::COMPRESSION).is_none_or(|scheme| scheme == 1.0);
    input.require(
        pixels.saturating_mul(storage.channels.saturating_mul(storage.bits)) / 8,
        if uncompressed { 1 } else { BEST_RATIO },
    )?;

    // As plain samples: the decoder would refuse palettes, and drop channels that it cannot name.
    let is_jpeg = first.number(tag::COMPRESSION) == Some(7.0);
    let shown = if storage.photometric == PALETTE || storage.photometric == RGB && !is_jpeg {
        BLACK_IS_ZERO
    } else {
        storage.photometric
    };
    let pages =
        pages.into_iter().map(|at| Overlaid::page(input, &reader, at, shown)).collect::<Result<Vec<_>>>()?;
    let mut rows =
        Rows { decoder: None, storage, dtype, pages: pages.into_iter(), row: 0, chunk: Buffer::default() };
    let mut data = Data::stream(move |piece| rows.decode(piece));
    let mut channels = storage.channels;
    if storage.photometric == CMYK {
        (data, channels) = (cmyk_to_rgb(data, pixels, picture.profile.take(), false), 3);
    } else if storage.photometric == YCBCR {
        data = data.mapped(pixels, 3, 3, ycbcr_to_rgb);
    } else if picture.has_alpha && extra == Some(PREMULTIPLIED_ALPHA) {
        let pixel = channels * dtype.size();
        data = with_type!(dtype, T => data.mapped(pixels, pixel, pixel, move |from, to| unpremultiply::<T>(from, to, channels)));
    }
    // Channels that alternate from page to page leave no depth axis to resize.
    let slices = if picture.stack.channels.is_some() { 1 } else { count / frames };
    let spatial = [slices, storage.height, storage.width][usize::from(slices == 1)..].to_vec();
    let mut header = picture.into_header(dtype, spatial, channels);
    header.batch.extend(Some(count / slices).filter(|&planes| planes > 1));
    Ok(Source {
        header,
        data,
        format: Format::Tiff,
        held_whole: first.number(tag::ROWS_PER_STRIP).is_none_or(|rows| rows as usize >= storage.height),
    })
}

/// The offsets of the pages that are not thumbnails.
fn list_pages(reader: &Reader, storage: Storage) -> Result<Vec<usize>> {
    let (mut pages, mut seen, mut at) = (Vec::new(), HashSet::new(), reader.first);
    while at != 0 {
        anyhow::ensure!(seen.insert(at), damaged("its pages form a loop"));
        let page = reader.directory(at)?;
        let own = std::mem::replace(&mut at, page.next);
        if !pages.is_empty() && page.number(tag::SUBFILE_TYPE).is_some_and(|kind| kind as u32 & 1 == 1) {
            continue;
        }
        if Storage::of(&page)? != storage {
            refuse!("page {} differs from the first in size or type, so its pages are not a stack", seen.len(); "split it with tiffsplit, and resize the parts");
        }
        pages.push(own);
    }
    Ok(pages)
}

fn describe(
    page: &Directory,
    storage: Storage,
    extra: Option<u16>,
    description: Option<Description>,
) -> Result<Picture> {
    let mut picture = Picture::default();
    let colours = if storage.photometric == RGB { 3 } else { 1 };
    let unnamed_alpha = extra.is_none() && storage.photometric == RGB;
    picture.has_alpha = storage.channels == colours + 1
        && (unnamed_alpha || matches!(extra, Some(PREMULTIPLIED_ALPHA | STRAIGHT_ALPHA)));
    picture.bands = storage.photometric == BLACK_IS_ZERO && storage.channels >= 3;
    picture.packed_bits = (storage.bits < 8).then_some(storage.bits as u8);
    picture.profile = page.get(tag::PROFILE).map(|entry| entry.value.clone());
    picture.metadata.xmp = page.get(tag::XMP).map(|entry| entry.value.clone());
    picture.orientation =
        page.number(tag::ORIENTATION).map(|number| number as u8).filter(|number| (2..=8).contains(number));
    if storage.photometric == PALETTE {
        let map = page.get(tag::COLOUR_MAP).map(Entry::numbers).filter(|map| map.len() == 3 << storage.bits);
        let map = map.ok_or_else(|| damaged("its palette is missing or has the wrong length"))?;
        // Some writers put 8-bit values in the 16-bit fields.
        let unit = if map.iter().all(|&value| value < 256.0) { 1.0 } else { 256.0 };
        let colour = |index: usize| {
            std::array::from_fn(|n| {
                map.get(n << storage.bits | index).map_or(255, |value| (value / unit) as u8)
            })
        };
        picture.palette = Some((0..1 << storage.bits).map(colour).collect());
    }
    picture.resolution = Resolution::from_tags(page);
    let mut tags = descriptive(page.entries.clone());
    if let Some(description) = description {
        tags.retain(|entry| entry.tag != tag::DESCRIPTION);
        picture.stack = description.stack;
        if let Some(size) = description.pixel_size {
            picture.resolution = Some(Resolution { density: size.map(f64::recip), units_per_metre: None });
        }
    }
    picture.metadata.exif = (!tags.is_empty()).then(|| serialise(&tags));
    Ok(picture)
}

/// Decodes one row of strips or tiles at a time.
struct Rows {
    decoder: Option<Decoder<BufReader<Overlaid>>>,
    storage: Storage,
    dtype: DType,
    pages: std::vec::IntoIter<Overlaid>,
    row: usize,
    chunk: Buffer,
}

impl Rows {
    fn decode(&mut self, piece: &mut Buffer) -> Result<bool> {
        let Storage { width, height, channels, bits, planar, photometric, .. } = self.storage;
        let decoder = match &mut self.decoder {
            Some(decoder) if self.row < height => decoder,
            slot => {
                let Some(page) = self.pages.next() else { return Ok(false) };
                self.row = 0;
                slot.insert(
                    Decoder::new(BufReader::new(page)).map_err(explain)?.with_limits(Limits::unlimited()),
                )
            }
        };
        let (chunk_width, chunk_height) = decoder.chunk_dimensions();
        let (chunk_width, chunk_height) = (chunk_width.max(1) as usize, chunk_height.max(1) as usize);
        let (across, down) = (width.div_ceil(chunk_width), height.div_ceil(chunk_height));
        let (rows, size) = (chunk_height.min(height - self.row), self.dtype.size());
        let (pixel, planes) = (channels * size, if planar { channels } else { 1 });
        let piece = piece.set_len(rows * width * pixel)?;
        for (plane, column) in (0..planes).flat_map(|plane| (0..across).map(move |column| (plane, column))) {
            let index = ((plane * down + self.row / chunk_height) * across + column) as u32;
            let pixels = chunk_width.min(width - column * chunk_width);
            let len = (pixels * channels / planes * bits).div_ceil(8);
            let stated = decoder.image_chunk_buffer_layout(index).map_err(explain)?.len;
            decoder.read_chunk_bytes(index, self.chunk.set_len(stated.max(rows * len))?).map_err(explain)?;
            for (from, to) in self.chunk.chunks(len).zip(piece.chunks_exact_mut(width * pixel)) {
                let to = &mut to[column * chunk_width * pixel..][..pixels * pixel];
                if bits < 8 {
                    unpack_bits(from, bits as u8, photometric == PALETTE, to);
                } else if planes == 1 {
                    to.copy_from_slice(from);
                } else {
                    with_type!(self.dtype, T => {
                        let to = bytemuck::cast_slice_mut::<u8, T>(to)[plane..].iter_mut().step_by(channels);
                        to.zip(bytemuck::cast_slice(from)).for_each(|(to, from)| *to = *from);
                    });
                }
            }
        }
        self.row += rows;
        Ok(true)
    }
}

fn explain(error: TiffError) -> anyhow::Error {
    match error {
        TiffError::IoError(error) => read_error(error),
        TiffError::UnsupportedError(what) => {
            problem!("upsamp does not read this kind of TIFF ({what})"; "{RESAVE}")
        }
        other => damaged(other),
    }
}

/// JPEG's matrix, which is also TIFF's default.
fn ycbcr_to_rgb(from: &mut [u8], to: &mut [u8]) -> Result<()> {
    for (to, from) in to.as_chunks_mut::<3>().0.iter_mut().zip(from.as_chunks::<3>().0) {
        let (y, blue, red) =
            (f32::from(from[0]) + 0.5, f32::from(from[1]) - 128.0, f32::from(from[2]) - 128.0);
        *to = [y + 1.402 * red, y - 0.344136 * blue - 0.714136 * red, y + 1.772 * blue]
            .map(|value| value as u8);
    }
    Ok(())
}

fn unpremultiply<T: Number>(from: &[u8], to: &mut [u8], channels: usize) -> Result<()> {
    let opaque = if T::DTYPE.is_float() { 1.0 } else { T::DTYPE.bounds().1 };
    to.copy_from_slice(from);
    for pixel in bytemuck::cast_slice_mut::<u8, T>(to).chunks_exact_mut(channels) {
        let (colour, alpha) = pixel.split_at_mut(channels - 1);
        let gain = if alpha[0].as_f64() > 0.0 { opaque / alpha[0].as_f64() } else { 0.0 };
        colour.iter_mut().for_each(|value| *value = T::nearest(value.as_f64() * gain));
    }
    Ok(())
}
