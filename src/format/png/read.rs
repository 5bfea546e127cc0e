use anyhow::Result;
use png::{BitDepth, ColorType, Decoder, DecodingError, Limits, Transformations};

use super::{XMP_START, chunks, rows};
use crate::format::input::{DEFLATE_RATIO, read_error};
use crate::format::picture::{Resolution, unpack_bits};
use crate::format::stream::{PIECE_BYTES, swap_bytes};
use crate::format::{Data, Format, Input, Picture, Source};
use crate::memory;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

// The `png` crate aborts where it cannot allocate, so what it will take is probed first.
/// It reads EXIF into a buffer that doubles, and copies that. We keep a copy too.
const EXIF_COPIES: usize = 4;
/// It holds up to 6 rows in a buffer that doubles, and 2 more beside that.
const MOST_HELD_ROWS: usize = 6;

pub(in crate::format) fn open(input: &Input) -> Result<Source> {
    let mut picture = Picture::default();
    let pixels_at = read_chunks(input, &mut picture)?;
    let limits = Limits { bytes: input.len.saturating_mul(4 * DEFLATE_RATIO) };
    let mut decoder = Decoder::new_with_limits(input.buffered(), limits);
    // By default it skips the checksum of the pixels themselves.
    decoder.ignore_checksums(false);
    // It would inflate these without bound.
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let info = decoder.read_header_info().map_err(explain)?;
    let (width, height, indexed) =
        (info.width as usize, info.height as usize, info.color_type == ColorType::Indexed);
    input.require(info.raw_row_length().saturating_mul(height), DEFLATE_RATIO)?;
    decoder.set_transformations(if indexed { Transformations::IDENTITY } else { Transformations::EXPAND });
    let mut reader = decoder.read_info().map_err(explain)?;

    let info = reader.info();
    if let Some(animation) =
        info.animation_control.filter(|animation| animation.num_frames > 1 || info.frame_control.is_none())
    {
        refuse!("it is an animated PNG of {} frames, and upsamp resizes still pictures", animation.num_frames; "split it into frames first, for example with ffmpeg");
    }
    let (colour, depth) = reader.output_color_type();
    let bits = info.bit_depth as u8;
    picture.has_alpha = matches!(colour, ColorType::GrayscaleAlpha | ColorType::Rgba);
    picture.packed_bits = (bits < 8 && !picture.has_alpha).then_some(bits);
    picture.resolution = info.pixel_dims.filter(|dims| dims.xppu.min(dims.yppu) > 0).map(|dims| Resolution {
        density: [dims.xppu.into(), dims.yppu.into()],
        units_per_metre: (dims.unit == png::Unit::Meter).then_some(1.0),
    });
    if indexed {
        let colours = info
            .palette
            .as_deref()
            .filter(|colours| colours.len() >= 3)
            .ok_or_else(|| damaged("it has no palette"))?;
        let alphas = info.trns.as_deref().unwrap_or_default().iter().copied().chain(std::iter::repeat(255));
        picture.palette = Some(
            colours
                .as_chunks()
                .0
                .iter()
                .zip(alphas)
                .take(1 << bits)
                .map(|(&[r, g, b], a)| [r, g, b, a])
                .collect(),
        );
    }
    let (interlaced, dtype) =
        (info.interlaced, if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 });
    let header = picture.into_header(dtype, vec![height, width], colour.samples());

    let row_bytes =
        reader.output_line_size(width as u32).ok_or_else(|| damaged("its rows are impossibly long"))?;
    if let Some(start) = pixels_at.filter(|_| !interlaced && bits >= 8 && colour == reader.info().color_type)
    {
        let data = rows::stream(input, start, height, row_bytes, row_bytes / width, dtype.size())?;
        return Ok(Source { header, data, format: Format::Png, held_whole: false });
    }
    let mut rows_left = height;
    let mut data = Data::stream(move |piece| {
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
        swap_bytes(piece, dtype.size());
        rows_left -= rows;
        Ok(true)
    });
    if indexed && bits < 8 {
        data = data.mapped(height, row_bytes, width, move |packed, indices| {
            packed
                .chunks_exact(row_bytes)
                .zip(indices.chunks_exact_mut(width))
                .for_each(|(from, to)| unpack_bits(from, bits, true, to));
            Ok(())
        });
    }
    Ok(Source { header, data, format: Format::Png, held_whole: interlaced })
}

/// Collects the chunks that are passed on as they are. Some may follow the pixels, whose place it returns.
fn read_chunks(input: &Input, picture: &mut Picture) -> Result<Option<usize>> {
    let mut has_profile = false;
    chunks::for_each_ancillary(input, |name, content| {
        match &name {
            b"gAMA" | b"cHRM" | b"sRGB" | b"cICP" | b"mDCV" | b"cLLI" => {
                picture.colour_chunks.push((name, content))
            }
            b"iCCP" if !has_profile => {
                has_profile = true;
                picture.profile = chunks::inflate_profile(&content)?;
            }
            b"eXIf" => {
                memory::probe(EXIF_COPIES * content.len())?;
                picture.set_exif(&content)
            }
            b"tEXt" | b"zTXt" | b"iTXt" | b"tIME" => match content {
                mut text if text.starts_with(XMP_START) => {
                    text.drain(..XMP_START.len());
                    picture.metadata.xmp = Some(text)
                }
                text => picture.metadata.png_chunks.push((name, text)),
            },
            _ => {}
        }
        Ok(())
    })
}

fn explain(error: DecodingError) -> anyhow::Error {
    match error {
        DecodingError::IoError(error) => read_error(error),
        other => damaged(other),
    }
}
