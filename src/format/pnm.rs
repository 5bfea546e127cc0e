//! Netpbm's PBM, PGM, PPM and PAM, which are only read. The `image` crate reads the header. It would hold the
//! whole picture and scale every value, so the samples are read here.

use std::io::Seek;

use anyhow::Result;
use image::ImageDecoder;
use image::codecs::pnm::{PnmDecoder, PnmSubtype, SampleEncoding};

use super::codec::{About, Codec};
use super::input::image_error;
use super::pixels::{map_pixels, spread, unpack_bits};
use super::{Capabilities, Data, Decoding, Input, Source};
use crate::image::Info;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

pub(super) struct Pnm;

impl Codec for Pnm {
    fn about(&self) -> &About {
        &About {
            name: "PNM",
            keywords: &["pnm"],
            endings: &[".pnm", ".pbm", ".pgm", ".ppm", ".pam"],
            holds: Capabilities::PICTURE,
        }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        is_pnm(start)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let decoder = PnmDecoder::new(input.buffered()).map_err(image_error)?;
        let ((width, height), channels) = (decoder.dimensions(), decoder.color_type().channel_count());
        anyhow::ensure!(width > 0 && height > 0, damaged("it has no pixels"));
        let (mut reader, header) = decoder.into_inner();
        let (start, white) = (reader.stream_position()? as usize, header.maximal_sample());
        let dtype = if white > u8::MAX.into() { DType::U16 } else { DType::U8 };
        let mut info = Info::picture(dtype, [height as usize, width as usize], channels.into());
        let subtype = header.subtype();
        let (is_bitmap, is_text) =
            (matches!(subtype, PnmSubtype::Bitmap(_)), subtype.sample_encoding() == SampleEncoding::Ascii);
        info.colour.packed_bits = is_bitmap.then_some(1);
        let data = match (is_text, is_bitmap) {
            (true, _) => text(input, start, &info)?,
            (false, true) => bits(input, start, &info)?,
            (false, false) => {
                check_single(input, start.saturating_add(info.bytes()))?;
                Data::in_file(input, start, info.bytes(), dtype.size())?
            }
        };
        // A bitmap's 1 is black.
        let data = if is_bitmap { data.changed(invert) } else { up_to_white(data, &mut info, white) };
        Ok(Source { held_whole: is_text, compressed: false, ..Source::new(&Self, info, data) })
    }
}

fn is_pnm(start: &[u8]) -> bool {
    matches!(start, [b'P', b'1'..=b'7', next, ..] if next.is_ascii_whitespace() || *next == b'#')
}

/// A stream of video is one file after another.
fn check_single(input: &Input, end: usize) -> Result<()> {
    if input.bytes(end, 3).is_ok_and(|next| is_pnm(&next)) {
        refuse!("it holds several pictures, and upsamp resizes still ones"; "split it first, for example with pamsplit");
    }
    Ok(())
}

fn invert(samples: &mut [u8]) {
    samples.iter_mut().for_each(|sample| *sample = if *sample == 0 { u8::MAX } else { 0 });
}

fn bits(input: &Input, start: usize, info: &Info) -> Result<Data> {
    let [_, height, width] = info.lengths();
    let stride = width.div_ceil(8);
    check_single(input, start + height * stride)?;
    Data::in_rows(input, start, height, [stride, width], false, |stored, row| unpack_bits(stored, 1, 1, row))
}

/// Decimal numbers, between white space and comments. A bitmap's digits need nothing between them.
fn text(input: &Input, start: usize, info: &Info) -> Result<Data> {
    let (size, longest_number) =
        (info.dtype.size(), if info.colour.packed_bits.is_some() { 1 } else { usize::MAX });
    input.require(start.saturating_add(info.bytes() / size), 1)?;
    let input = input.clone();
    Ok(Data::at_once(info.bytes(), move |samples| {
        let text = input.bytes(start, input.len - start)?;
        let lines = text.split(|byte| b"\r\n".contains(byte));
        let uncommented = lines.filter_map(|line| line.split(|&byte| byte == b'#').next());
        let words = uncommented.flat_map(|line| line.split(u8::is_ascii_whitespace));
        let mut numbers = words.flat_map(|word| word.chunks(longest_number));
        for sample in samples.chunks_exact_mut(size) {
            let digits = numbers.next().ok_or_else(|| damaged("it ends too early"))?;
            let value = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<u16>().ok());
            let value = value.filter(|&value| size == 2 || value <= u8::MAX.into());
            let value = value.ok_or_else(|| damaged("a sample is not a number of its depth"))?;
            sample.iter_mut().zip(value.to_le_bytes()).for_each(|(to, byte)| *to = byte);
        }
        Ok(())
    }))
}

/// Scales the samples so that the file's `white` is the highest value of their type. Grey of over 8 bits is
/// a measurement, such as a depth or a sensor's count, and keeps its numbers.
fn up_to_white(data: Data, info: &mut Info, white: u32) -> Data {
    match (u8::try_from(white), info.channels()) {
        (Ok(u8::MAX), _) | (Err(_), 1) => data,
        (Ok(white), channels) => {
            info.values.spread_from = (channels == 1).then_some(white);
            spread(data, info, white)
        }
        _ if white == u32::from(u16::MAX) => data,
        _ => map_pixels(data, info.bytes() / 2, move |stored| {
            let value = u32::from(u16::from_le_bytes(stored)).min(white);
            (((value * u32::from(u16::MAX) + white / 2) / white) as u16).to_le_bytes()
        }),
    }
}
