use anyhow::Result;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};
use zune_jpeg::{JpegDecoder, JpegScale, ScanlineReadStatus, ScanlineStatus};

use super::restarts::Restarts;
use super::{APP0, APP1, COMMENT, FRAME, IPTC, JFIF_START, Segment, XMP_START, segment_bytes, segments};
use crate::format::ifd::Reader;
use crate::format::picture::{CENTIMETRES_PER_METRE, INCHES_PER_METRE, Resolution, cmyk_to_rgb, exif};
use crate::format::{Data, Decoding, Format, Input, Picture, Source};
use crate::problem::{damaged, refuse};
use crate::sample::DType;

/// A block of 64 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 512;
/// Smaller pictures are decoded in one go, which is a little quicker than row by row.
const STREAMED_PIXELS: usize = 1 << 19;
const ROWS_AT_ONCE: usize = 32;

pub(in crate::format) fn open(input: &Input, Decoding { reduction, alone }: Decoding) -> Result<Source> {
    let mut file = input.bytes(0, input.len)?;
    let (found, scans) = segments(&file)?;
    let mut picture = describe(&found);
    let is_frame =
        |marker: u8| (FRAME..FRAME + 16).contains(&marker) && ![0xc4, 0xc8, 0xcc].contains(&marker);
    let Some(&(kind, &[bits, _, _, _, _, components, ref sampling @ ..])) =
        found.iter().find(|(marker, _)| is_frame(*marker))
    else {
        return Err(damaged("it has no frame header"));
    };
    let unread = match kind - FRAME {
        _ if bits != 8 => Some(format!("{bits}-bit")),
        _ if sampling.iter().skip(1).step_by(3).any(|factors| factors >> 4 == 3) => {
            Some("subsampled by 3".to_owned())
        }
        0..=2 => None,
        // Arithmetic coding reads missing data as zeros, so damage would go unnoticed.
        9.. => Some("arithmetic-coded".to_owned()),
        _ => Some("lossless or hierarchical".to_owned()),
    };
    if let Some(variant) = unread {
        refuse!("it is a JPEG variant that upsamp does not read: {variant}"; "convert it first, for example with jpegtran or ImageMagick");
    }
    // The decoder has to be strict to notice damaged pixels, but it is then strict about stray
    // bytes between segments too. So those go.
    let scan_len = scans.len();
    let clean: Vec<u8> =
        found.iter().flat_map(|(marker, content)| segment_bytes(*marker, &[content])).collect();
    file.splice(2..file.len() - scan_len, clean);

    let (space, channels) = match components {
        1 => (ColorSpace::Luma, 1),
        4 => (ColorSpace::CMYK, 4),
        _ => (ColorSpace::RGB, 3),
    };
    let scale =
        [(4, JpegScale::Quarter), (8, JpegScale::Eighth)].into_iter().find(|scale| scale.0 == reduction);
    let options =
        DecoderOptions::default().set_strict_mode(true).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let options = options.jpeg_set_out_colorspace(space).jpeg_set_scale(scale.map(|scale| scale.1));
    let decoder_of = move |file: Vec<u8>| JpegDecoder::new_with_options(ZCursor::new(file), options);
    let restarts = alone.then(|| Restarts::find(&file)).flatten();
    let mut decoder = decoder_of(match restarts {
        Some(_) => file[..file.len() - scan_len].to_vec(),
        None => std::mem::take(&mut file),
    });
    decoder.decode_headers().map_err(damaged)?;
    let (width, height) = decoder
        .output_dimensions()
        .filter(|size| size.0 * size.1 > 0)
        .ok_or_else(|| damaged("it has no size"))?;
    input.require(width * height, MOST_PIXELS_PER_BYTE)?;
    picture.profile = decoder.icc_profile();

    let (row_bytes, progressive) = (width * channels, kind == FRAME + 2);
    let at_once = scale.is_some() || progressive || width * height < STREAMED_PIXELS;
    let mut data = match restarts {
        Some(restarts) => restarts.stream(file, row_bytes, reduction, move |part, pixels| {
            decoder_of(part).decode_into(pixels).map_err(damaged)
        }),
        None if at_once => {
            Data::at_once(height * row_bytes, move |pixels| decoder.decode_into(pixels).map_err(damaged))
        }
        None => Data::stream(move |piece| {
            let mut session = decoder.scanline_output();
            match session
                .read_scanlines(piece.set_len(ROWS_AT_ONCE * row_bytes)?, row_bytes)
                .map_err(damaged)?
            {
                ScanlineReadStatus::RowsProcessed { rows: rows @ 1.. } => {
                    Ok(piece.set_len(rows * row_bytes).map(|_| true)?)
                }
                ScanlineReadStatus::Complete
                    if session.finish().map_err(damaged)? == ScanlineStatus::Complete =>
                {
                    Ok(false)
                }
                _ => Err(damaged("it ends too early")),
            }
        }),
    };
    if channels == 4 {
        data = cmyk_to_rgb(data, width * height, picture.profile.take(), true);
    }
    let header = picture.into_header(DType::U8, vec![height, width], channels.min(3));
    Ok(Source { header, data, format: Format::Jpeg, held_whole: at_once })
}

fn describe(found: &[Segment]) -> Picture {
    let mut picture = Picture::default();
    for &(marker, content) in found {
        match marker {
            APP0 => {
                if let Some(&[_, _, unit, a, b, c, d, ..]) = content.strip_prefix(JFIF_START) {
                    let density = [[a, b], [c, d]].map(|bytes| f64::from(u16::from_be_bytes(bytes)));
                    let units_per_metre = [INCHES_PER_METRE, CENTIMETRES_PER_METRE]
                        .get(usize::from(unit).wrapping_sub(1))
                        .copied();
                    let says_something =
                        !density.contains(&0.0) && (units_per_metre.is_some() || density[0] != density[1]);
                    picture.resolution = says_something.then_some(Resolution { density, units_per_metre });
                }
            }
            APP1 if content.starts_with(exif::PREFIX) && picture.metadata.exif.is_none() => {
                picture.set_exif(content)
            }
            APP1 if content.starts_with(XMP_START) => {
                picture.metadata.xmp = Some(content[XMP_START.len()..].to_vec())
            }
            COMMENT | IPTC => picture.metadata.jpeg_segments.push((marker, content.to_vec())),
            _ => {}
        }
    }
    // Cameras write no JFIF segment.
    let from_exif = |exif: &Vec<u8>| {
        Resolution::from_tags(&Reader::of_bytes(exif).and_then(|reader| reader.directory(reader.first)).ok()?)
    };
    picture.resolution = picture.resolution.or_else(|| picture.metadata.exif.as_ref().and_then(from_exif));
    picture
}
