//! BMP, which is only read. The `image` crate checks the header, and decodes runs and bit fields. It takes
//! a pixel at a time and holds the whole picture, so plain rows are read here, by any thread.

use std::io::Cursor;

use anyhow::Result;
use fearless_simd::dispatch;
use image::ImageDecoder;
use image::codecs::bmp::BmpDecoder;

use super::codec::{About, Codec};
use super::input::image_error;
use super::pixels::{map_pixels, unpack_bits};
use super::{Capabilities, Data, Decoding, Input, Source};
use crate::image::{Info, Resolution, Unit};
use crate::problem::damaged;
use crate::sample::DType;

/// Where the fields lie in the file.
mod at {
    pub(super) const PIXELS: usize = 10;
    pub(super) const HEADER: usize = 14;
    pub(super) const CORE_BITS: usize = 24;
    pub(super) const HEIGHT: usize = 22;
    pub(super) const BITS: usize = 28;
    pub(super) const COMPRESSION: usize = 30;
    pub(super) const PIXELS_PER_METRE: [usize; 2] = [38, 42];
    pub(super) const COLOURS: usize = 46;
    pub(super) const MASKS: [usize; 4] = [54, 58, 62, 66];
    pub(super) const COLOUR_SPACE: usize = 70;
    pub(super) const PROFILE: usize = 126;
    pub(super) const PROFILE_BYTES: usize = 130;
}

/// A header starts with its size, which tells its version. OS/2's has few fields, and short ones.
const CORE_HEADER: usize = 12;
const HEADER_SIZES: [usize; 8] = [CORE_HEADER, 16, 40, 52, 56, 64, 108, 124];

/// The values of the compression field.
const PLAIN: usize = 0;
const RUNS: [usize; 2] = [1, 2];
const BIT_FIELDS: usize = 3;

/// The masks of red, green, blue and alpha that say the same as plain pixels of 32 bits.
const BGRA: [usize; 4] = [0xff << 16, 0xff << 8, 0xff, 0xff << 24];

pub(super) struct Bmp;

impl Codec for Bmp {
    fn about(&self) -> &About {
        &About { name: "BMP", keywords: &["bmp"], endings: &[".bmp"], holds: Capabilities::PICTURE }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(b"BM") && HEADER_SIZES.contains(&number(start, at::HEADER))
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let decoder = BmpDecoder::new(input.buffered()).map_err(image_error)?;
        let header = Header::read(input)?;
        let info = describe(input, &header, &decoder)?;
        let (held_whole, compressed) = (!header.has_plain_rows(&info), RUNS.contains(&header.compression));
        let [_, height, width] = info.lengths();
        // Runs may skip any number of pixels.
        input.require(if compressed { 0 } else { header.stride(width) * height }, 1)?;
        let data =
            if held_whole { decoded(input, &header, &info) } else { plain_rows(input, &header, &info)? };
        Ok(Source { held_whole, compressed, ..Source::new(&Self, info, data) })
    }
}

/// The 32-bit field at `at`, or 0 for one that this version lacks.
fn number(bytes: &[u8], at: usize) -> usize {
    bytes.get(at..at + 4).map_or(0, |bytes| DType::U32.value(bytes) as usize)
}

struct Header {
    /// From the start of the file, up to the palette.
    bytes: Vec<u8>,
    bits: usize,
    compression: usize,
}

impl Header {
    fn read(input: &Input) -> Result<Self> {
        let size = number(&input.bytes(at::HEADER, 4)?, 0);
        let bytes = input.bytes(0, at::HEADER + size)?;
        let bits = bytes[if size == CORE_HEADER { at::CORE_BITS } else { at::BITS }].into();
        Ok(Self { bits, compression: number(&bytes, at::COMPRESSION), bytes })
    }

    fn number(&self, at: usize) -> usize {
        number(&self.bytes, at)
    }

    fn is_top_down(&self) -> bool {
        self.number(at::HEADER) != CORE_HEADER && (self.number(at::HEIGHT) as i32) < 0
    }

    fn colours(&self) -> usize {
        Some(self.number(at::COLOURS)).filter(|&stated| stated > 0).unwrap_or(1 << self.bits)
    }

    /// Rows are padded to whole words.
    fn stride(&self, width: usize) -> usize {
        (width * self.bits).div_ceil(32) * 4
    }

    fn has_plain_rows(&self, info: &Info) -> bool {
        let is_bgra =
            at::MASKS.iter().zip(BGRA).take(info.channels()).all(|(&at, mask)| self.number(at) == mask);
        self.bits != 16 && (self.compression == PLAIN || self.compression == BIT_FIELDS && is_bgra)
    }
}

fn describe(
    input: &Input,
    header: &Header,
    decoder: &BmpDecoder<impl std::io::BufRead + std::io::Seek>,
) -> Result<Info> {
    const BLACK_AND_WHITE: [[u8; 3]; 2] = [[0; 3], [255; 3]];
    let (width, height) = decoder.dimensions();
    anyhow::ensure!(width > 0 && height > 0, damaged("it has no pixels"));
    let channels = if decoder.get_palette().is_some() { 1 } else { decoder.color_type().channel_count() };
    let mut info = Info::picture(DType::U8, [height as usize, width as usize], channels.into());
    match decoder.get_palette().map(|palette| &palette[..header.colours()]) {
        Some(palette) if header.bits == 1 && palette == BLACK_AND_WHITE => info.colour.packed_bits = Some(1),
        Some(palette) => info.colour.set_palette(palette, None),
        None => {}
    }
    if header.number(at::COLOUR_SPACE) == u32::from_be_bytes(*b"MBED") as usize {
        let start = at::HEADER + header.number(at::PROFILE);
        info.colour.profile = Some(input.bytes(start, header.number(at::PROFILE_BYTES))?);
    }
    let density = at::PIXELS_PER_METRE.map(|at| header.number(at) as f64);
    info.space = Resolution { density, unit: Some(Unit::named("m")) }.into_space();
    Ok(info)
}

fn plain_rows(input: &Input, header: &Header, info: &Info) -> Result<Data> {
    let ([_, height, width], bits, channels) = (info.lengths(), header.bits, info.channels());
    let step = if info.colour.packed_bits.is_some() { u8::MAX } else { 1 };
    let convert = move |stored: &[u8], row: &mut [u8]| match (bits, channels) {
        (8, _) => row.copy_from_slice(&stored[..width]),
        (24, _) => dispatch!(crate::simd::level(), _ => from_bgr::<3, 3>(stored, row)),
        // Without a mask for it, the fourth byte is padding.
        (32, 3) => dispatch!(crate::simd::level(), _ => from_bgr::<4, 3>(stored, row)),
        (32, _) => dispatch!(crate::simd::level(), _ => from_bgr::<4, 4>(stored, row)),
        _ => unpack_bits(stored, bits as u8, step, row),
    };
    let (start, stride) = (header.number(at::PIXELS), header.stride(width));
    Data::in_rows(input, start, height, [stride, info.row_bytes()], !header.is_top_down(), convert)
}

#[inline(always)]
fn from_bgr<const FROM: usize, const TO: usize>(stored: &[u8], row: &mut [u8]) {
    for (pixel, stored) in row.as_chunks_mut::<TO>().0.iter_mut().zip(stored.as_chunks::<FROM>().0) {
        *pixel = std::array::from_fn(|channel| stored[[2, 1, 0, 3][channel]]);
    }
}

/// Through the `image` crate.
fn decoded(input: &Input, header: &Header, info: &Info) -> Data {
    let (input, is_indexed, len) = (input.clone(), info.channels() == 1, info.bytes());
    let palette = is_indexed.then(|| (header.bytes.len(), header.colours()));
    let colours = Data::at_once(if is_indexed { 3 * len } else { len }, move |pixels| {
        let mut file = input.bytes(0, input.len)?;
        // It expands runs to colours. With each index for its own colour, those are the indices.
        if let Some((start, colours)) = palette {
            let entries = file[start..].as_chunks_mut::<4>().0.iter_mut().take(colours);
            entries.zip(0..=u8::MAX).for_each(|(entry, index)| entry.fill(index));
        }
        BmpDecoder::new(Cursor::new(file)).and_then(|decoder| decoder.read_image(pixels)).map_err(image_error)
    });
    if is_indexed { map_pixels(colours, len, |[index, _, _]: [u8; 3]| [index]) } else { colours }
}
