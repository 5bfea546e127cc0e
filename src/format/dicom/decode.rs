//! From a frame as it is stored to its words: little-endian, pixel by pixel, and RGB if in colour.

use std::ops::Range;

use anyhow::{Result, ensure};
use jpeg2k::{DecodeParameters, Image};

use super::layout::Layout;
use super::syntax::Syntax;
use crate::format::input::Input;
use crate::format::jpeg;
use crate::format::stream::swap_bytes;
use crate::memory::{self, Buffer};
use crate::problem::damaged;

/// PS3.5, G.5: the number of segments, and room for the offsets of 15.
const RLE_HEADER_BYTES: usize = 64;
/// JPEG 2000's markers SOC and SIZ.
const CODESTREAM_START: &[u8] = b"\xff\x4f\xff\x51";
/// Adobe's segment, which says that a JPEG's channels are red, green and blue already.
const JPEG_IS_RGB: &[u8] = b"\xff\xee\x00\x0eAdobe\x00\x64\0\0\0\0\0";

pub(super) fn words(
    content: &Input,
    pieces: &[Range<usize>],
    syntax: Syntax,
    layout: &Layout,
) -> Result<Buffer> {
    let mut stored = join(content, pieces)?;
    let mut words = match syntax {
        Syntax::Jpeg if layout.bits <= 8 => return from_jpeg(&stored, layout),
        Syntax::Rle => from_rle(&stored, layout)?,
        Syntax::Jpeg | Syntax::PredictiveJpeg => {
            let samples = jpeg::decode_medical(&stored, layout.size())?;
            pack(layout, |at| samples[at].into())?
        }
        Syntax::Jpeg2000 => from_jpeg_2000(&stored, layout)?,
        _ => {
            swap_bytes(&mut stored, if syntax == Syntax::BigEndian { layout.word_bytes } else { 1 });
            if layout.is_planar { interleave(&stored, layout)? } else { stored }
        }
    };
    if layout.is_ycbcr {
        words.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = to_rgb(*pixel));
    }
    Ok(words)
}

fn join(content: &Input, pieces: &[Range<usize>]) -> Result<Buffer> {
    let (mut joined, mut at) = (Buffer::zeroed(pieces.iter().map(Range::len).sum())?, 0);
    for piece in pieces {
        content.read_at(piece.start, &mut joined[at..][..piece.len()])?;
        at += piece.len();
    }
    Ok(joined)
}

/// Words that hold the low bytes of each `sample`.
fn pack(layout: &Layout, sample: impl Fn(usize) -> u32) -> Result<Buffer> {
    fn fill<const N: usize>(words: &mut [u8], sample: impl Fn(usize) -> u32) {
        for (at, word) in words.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            word.copy_from_slice(&sample(at).to_le_bytes()[..N]);
        }
    }
    let mut words = Buffer::zeroed(layout.frame_bytes())?;
    match layout.word_bytes {
        1 => fill::<1>(&mut words, sample),
        2 => fill::<2>(&mut words, sample),
        _ => fill::<4>(&mut words, sample),
    }
    Ok(words)
}

fn interleave(planes: &[u8], layout: &Layout) -> Result<Buffer> {
    let (mut words, size) = (Buffer::zeroed(planes.len())?, layout.word_bytes);
    for (channel, plane) in planes.chunks(planes.len() / layout.channels).enumerate() {
        let places = words.chunks_mut(size).skip(channel).step_by(layout.channels);
        places.zip(plane.chunks(size)).for_each(|(place, word)| place.copy_from_slice(word));
    }
    Ok(words)
}

/// PS3.3, C.7.6.3.1.2, which has JFIF's weights.
fn to_rgb(pixel: [u8; 3]) -> [u8; 3] {
    let (luma, blue, red) = (f32::from(pixel[0]), f32::from(pixel[1]) - 128.0, f32::from(pixel[2]) - 128.0);
    [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue]
        .map(|value| value.round() as u8)
}

/// PS3.5, annex G: each byte of a pixel has a segment of its own, a word's highest byte first.
fn from_rle(stored: &[u8], layout: &Layout) -> Result<Buffer> {
    let (word_bytes, pixel_bytes) = (layout.word_bytes, layout.word_bytes * layout.channels);
    let broken = || damaged("its run-length code is broken");
    let header = stored.get(..RLE_HEADER_BYTES).ok_or_else(broken)?.as_chunks().0;
    let numbers: Vec<usize> = header.iter().map(|&bytes| u32::from_le_bytes(bytes) as usize).collect();
    ensure!(numbers[0] == pixel_bytes, broken());
    let bounds = [&numbers[1..=pixel_bytes], &[stored.len()]].concat();
    let mut words = Buffer::zeroed(layout.frame_bytes())?;
    for (nth, &[start, end]) in bounds.array_windows().enumerate() {
        let first = nth / word_bytes * word_bytes + (word_bytes - 1 - nth % word_bytes);
        let places = words[first..].iter_mut().step_by(pixel_bytes);
        stored.get(start..end).and_then(|segment| unpack_runs(segment, places)).ok_or_else(broken)?;
    }
    Ok(words)
}

/// PackBits. None if it ends before `places` do.
fn unpack_runs<'a>(mut segment: &[u8], mut places: impl ExactSizeIterator<Item = &'a mut u8>) -> Option<()> {
    while places.len() > 0 {
        match *segment.split_off_first()? as i8 {
            i8::MIN => {}
            more @ 0.. => {
                let bytes = segment.split_off(..=more as usize)?;
                bytes.iter().zip(&mut places).for_each(|(&byte, place)| *place = byte);
            }
            more => {
                let byte = *segment.split_off_first()?;
                places.by_ref().take(1 + usize::from(more.unsigned_abs())).for_each(|place| *place = byte);
            }
        }
    }
    Some(())
}

fn wrong_size() -> anyhow::Error {
    damaged("its compressed pixels do not have the size of the slice")
}

fn from_jpeg(stored: &[u8], layout: &Layout) -> Result<Buffer> {
    let (start, rest) = stored.split_at_checked(2).ok_or_else(wrong_size)?;
    // A JFIF segment means YCbCr, whatever the attributes say.
    let is_rgb = layout.channels == 3 && !layout.is_ycbcr && !rest.starts_with(b"\xff\xe0");
    let mut file = memory::with_capacity(stored.len() + JPEG_IS_RGB.len())?;
    [start, if is_rgb { JPEG_IS_RGB } else { &[] }, rest]
        .iter()
        .for_each(|part| file.extend_from_slice(part));
    let (size, data) = jpeg::open_embedded(&Input::in_memory(file))?;
    ensure!(size == layout.size(), wrong_size());
    let samples = data.read_all(layout.samples())?;
    pack(layout, |at| samples[at].into())
}

fn from_jpeg_2000(stored: &[u8], layout: &Layout) -> Result<Buffer> {
    // Some writers wrap the codestream in a JP2 file, whose boxes DICOM says to ignore.
    let codestream = &stored[memchr::memmem::find(stored, CODESTREAM_START).ok_or_else(wrong_size)?..];
    // OpenJPEG allocates whatever the codestream asks for, so that is checked first.
    ensure!(size_of_codestream(codestream) == Some(layout.size()), wrong_size());
    let image = Image::from_bytes_with(codestream, DecodeParameters::new().strict(true))
        .map_err(|_| damaged("its JPEG 2000 cannot be decoded"))?;
    let planes: Vec<&[i32]> = image.components().iter().map(|component| component.data()).collect();
    let is_whole = planes.len() == layout.channels
        && planes.iter().all(|plane| plane.len() == layout.width * layout.height);
    ensure!(is_whole, wrong_size());
    match planes[..] {
        [grey] => pack(layout, |at| grey[at] as u32),
        _ => pack(layout, |at| planes[at % 3][at / 3] as u32),
    }
}

/// The width, height and channels in the SIZ segment (T.800, A.5.1).
fn size_of_codestream(codestream: &[u8]) -> Option<[usize; 3]> {
    let number = |at: usize| Some(u32::from_be_bytes(*codestream.get(at..)?.first_chunk()?) as usize);
    let [right, bottom, left, top] = [8, 12, 16, 20].map(number);
    let channels = u16::from_be_bytes(*codestream.get(40..)?.first_chunk()?);
    Some([right?.checked_sub(left?)?, bottom?.checked_sub(top?)?, channels.into()])
}
