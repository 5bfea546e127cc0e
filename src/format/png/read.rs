//! Reads a PNG's header and chunks, and the pixels that `rows` does not take.

use std::io::BufReader;

use anyhow::Result;
use png::{BitDepth, ColorType, Decoder, DecodingError, Limits};

use super::chunks::{self, XMP_START};
use super::rows;
use crate::format::codec::Codec;
use crate::format::input::{DEFLATE_RATIO, read_error};
use crate::format::pixels::{add_keyed_alpha, step, unpack_bits};
use crate::format::stream::{PIECE_BYTES, swap_bytes};
use crate::format::{Data, Input, Source, exif};
use crate::image::{Axes, ColourChunks, Info, Resolution, Unit};
use crate::memory;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

// The `png` crate aborts where it cannot allocate, so what it will take is probed first.
/// It reads EXIF into a buffer that doubles, and copies that. We keep a copy too.
const EXIF_COPIES: usize = 4;
/// It holds up to 6 rows in a buffer that doubles, and 2 more beside that.
const MOST_HELD_ROWS: usize = 6;

type PngReader = png::Reader<BufReader<Input>>;

pub(super) fn open(codec: &'static dyn Codec, input: &Input) -> Result<Source> {
    // The chunks are checked before the `png` crate sees them, so the size is filled in after.
    let mut info = Info::picture(DType::U8, [1, 1], 1);
    let pixels_at = read_chunks(input, &mut info)?;
    let reader = start_reading(input)?;
    describe(&mut info, &reader)?;
    let (header, [_, height, _]) = (reader.info(), info.lengths());
    let (held_whole, key) = (header.interlaced, transparent_colour(header));
    let mut data = match pixels_at.filter(|_| !held_whole && header.bit_depth as u8 >= 8) {
        Some(start) => {
            rows::stream(input, start, height, info.row_bytes(), info.pixel_bytes(), info.dtype.size())?
        }
        None => decoded(reader, &info)?,
    };
    if let Some(key) = key.filter(|key| key.len() == info.pixel_bytes()) {
        info.axes.set_channels(info.channels() + 1);
        (info.colour.has_alpha, info.colour.packed_bits) = (true, None);
        data = add_keyed_alpha(data, &info, &key);
    }
    Ok(Source { held_whole, ..Source::new(codec, info, data) })
}

/// The bytes of the decoded pixel that tRNS makes transparent, in a picture without a palette.
fn transparent_colour(header: &png::Info) -> Option<Vec<u8>> {
    let stated = header.trns.as_deref().filter(|_| header.color_type != ColorType::Indexed)?;
    let mut key = stated.to_vec();
    match header.bit_depth as u8 {
        16 => swap_bytes(&mut key, 2),
        8 => {}
        // The standard has decoders ignore the bits above the depth, which some writers set.
        bits => key.iter_mut().for_each(|grey| *grey = (*grey & ((1 << bits) - 1)) * step(bits)),
    }
    Some(key)
}

fn start_reading(input: &Input) -> Result<PngReader> {
    let limits = Limits { bytes: input.len.saturating_mul(4 * DEFLATE_RATIO) };
    let mut decoder = Decoder::new_with_limits(input.buffered(), limits);
    // By default it skips the checksum of the pixels themselves.
    decoder.ignore_checksums(false);
    // It would inflate these without bound.
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(explain)?;
    input.require(header.raw_row_length().saturating_mul(header.height as usize), DEFLATE_RATIO)?;
    decoder.read_info().map_err(explain)
}

fn describe(info: &mut Info, reader: &PngReader) -> Result<()> {
    let (header, (colour, depth)) = (reader.info(), reader.output_color_type());
    if let Some(animation) = header
        .animation_control
        .filter(|animation| animation.num_frames > 1 || header.frame_control.is_none())
    {
        refuse!("it is an animated PNG of {} frames, and upsamp resizes still pictures", animation.num_frames; "split it into frames first, for example with ffmpeg");
    }
    info.dtype = if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    info.axes = Axes::picture(header.height as usize, header.width as usize, colour.samples());
    info.colour.has_alpha = matches!(colour, ColorType::GrayscaleAlpha | ColorType::Rgba);
    info.colour.packed_bits = Some(header.bit_depth as u8).filter(|&bits| bits < 8);
    info.colour.palette = (colour == ColorType::Indexed).then(|| palette(header)).transpose()?;
    info.space = header.pixel_dims.and_then(|dims| {
        let unit = (dims.unit == png::Unit::Meter).then(|| Unit::named("m"));
        Resolution { density: [dims.xppu.into(), dims.yppu.into()], unit }.into_space()
    });
    Ok(())
}

fn palette(header: &png::Info) -> Result<Vec<[u8; 4]>> {
    let colours = header
        .palette
        .as_deref()
        .filter(|colours| colours.len() >= 3)
        .ok_or_else(|| damaged("it has no palette"))?;
    let alphas = header.trns.as_deref().unwrap_or_default().iter().copied().chain(std::iter::repeat(255));
    let entries = colours
        .as_chunks()
        .0
        .iter()
        .zip(alphas)
        .map(|(&[red, green, blue], alpha)| [red, green, blue, alpha]);
    Ok(entries.take(1 << header.bit_depth as u8).collect())
}

/// Through the `png` crate: interlaced or packed.
fn decoded(mut reader: PngReader, info: &Info) -> Result<Data> {
    let ([_, height, width], sample_size, interlaced) =
        (info.lengths(), info.dtype.size(), reader.info().interlaced);
    let row_bytes =
        reader.output_line_size(width as u32).ok_or_else(|| damaged("its rows are impossibly long"))?;
    let mut rows_left = height;
    let data = Data::stream(move |piece| {
        if rows_left == 0 {
            return reader.finish().map(|()| false).map_err(explain);
        }
        let rows = if interlaced { height } else { PIECE_BYTES.div_ceil(row_bytes).min(rows_left) };
        let piece = piece.set_len(rows * row_bytes)?;
        if rows_left == height {
            memory::probe((2 * height.min(MOST_HELD_ROWS) + 2) * row_bytes)?;
        }
        if interlaced {
            reader.next_frame(piece).map_err(explain)?;
        } else {
            for row in piece.chunks_exact_mut(row_bytes) {
                reader.read_row(row).map_err(explain)?.ok_or_else(|| damaged("it ends too early"))?;
            }
        }
        swap_bytes(piece, sample_size);
        rows_left -= rows;
        Ok(true)
    });
    let Some(bits) = info.colour.packed_bits else { return Ok(data) };
    let step = if info.colour.palette.is_some() { 1 } else { step(bits) };
    Ok(data.mapped(height, row_bytes, width, move |packed, samples| {
        let rows = packed.chunks_exact(row_bytes).zip(samples.chunks_exact_mut(width));
        rows.for_each(|(from, to)| unpack_bits(from, bits, step, to));
        Ok(())
    }))
}

/// Collects the chunks that are passed on as they are. Some may follow the pixels, whose place it returns.
fn read_chunks(input: &Input, info: &mut Info) -> Result<Option<usize>> {
    let (mut has_profile, mut exif_block) = (false, None);
    let pixels_at = chunks::for_each_ancillary(input, |name, content| {
        match &name {
            known if ColourChunks::NAMES.contains(&known) => info.colour.chunks.0.push((name, content)),
            b"iCCP" if !has_profile => {
                has_profile = true;
                info.colour.profile = chunks::inflate_profile(&content)?;
            }
            b"eXIf" => {
                memory::probe(EXIF_COPIES * content.len())?;
                exif_block = Some(content);
            }
            b"tEXt" | b"zTXt" | b"iTXt" | b"tIME" => match content {
                mut text if text.starts_with(XMP_START) => {
                    text.drain(..XMP_START.len());
                    info.metadata.xmp = Some(text)
                }
                text => info.metadata.png_chunks.push((name, text)),
            },
            _ => {}
        }
        Ok(())
    })?;
    // Last, since any chunk outranks what it says of colour.
    exif_block.iter().for_each(|block| exif::set(info, block));
    Ok(pixels_at)
}

fn explain(error: DecodingError) -> anyhow::Error {
    match error {
        DecodingError::IoError(error) => read_error(error),
        other => damaged(other),
    }
}
