use anyhow::Result;

use super::decode::Plain;
use super::frame::Frame;
use super::{
    APP0, APP1, APP2, COMMENT, FRAME, IPTC, JFIF_START, PROFILE_START, Segment, XMP_START, general, is_frame,
    parts, segments,
};
use crate::format::ifd::DirectoryReader;
use crate::format::picture::{CENTIMETRES_PER_METRE, INCHES_PER_METRE, Resolution, cmyk_to_rgb, exif};
use crate::format::{Decoding, Format, Input, Picture, Source};
use crate::problem::{damaged, refuse};
use crate::sample::DType;
use crate::simd;

/// A block of 64 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 512;

pub(in crate::format) fn open(input: &Input, Decoding { reduction, alone }: Decoding) -> Result<Source> {
    let head = head(input)?;
    let (found, scans) = segments(&head)?;
    let mut picture = describe(&found);
    let Some(&(kind, &[bits, height_high, height_low, width_high, width_low, components, ref sampling @ ..])) =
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
    let scan_at = head.len() - scans.len();
    let size = [[width_high, width_low], [height_high, height_low]];
    let [width, height] = size.map(|bytes| usize::from(u16::from_be_bytes(bytes)).div_ceil(reduction));
    if width * height == 0 {
        return Err(damaged("it has no size"));
    }
    input.require(width * height, MOST_PIXELS_PER_BYTE)?;
    let (mut data, held_whole) = match Frame::parse(&found) {
        Some(frame) => {
            let plain =
                Plain { frame: frame.into(), input: input.clone(), scan_at, reduction, level: simd::level() };
            (parts::stream(plain, alone), false)
        }
        None => general::open(&found, input.bytes(scan_at, input.len - scan_at)?, components, reduction)?,
    };
    if components == 4 {
        data = cmyk_to_rgb(data, width * height, picture.profile.take(), true);
    }
    let header = picture.into_header(DType::U8, vec![height, width], if components == 1 { 1 } else { 3 });
    Ok(Source { header, data, format: Format::Jpeg, held_whole })
}

/// The start of the file, up to its first scan or further.
fn head(input: &Input) -> Result<Vec<u8>> {
    let mut head = input.bytes(0, input.len.min(4 << 10))?;
    while head.len() < input.len && segments(&head).is_err() {
        head = input.bytes(0, input.len.min(4 * head.len()))?;
    }
    Ok(head)
}

/// The colour profile, unless one of its numbered parts is missing.
fn profile(found: &[Segment]) -> Option<Vec<u8>> {
    let parts = found.iter().filter(|(marker, _)| *marker == APP2);
    let mut parts: Vec<_> = parts
        .filter_map(|(_, content)| content.strip_prefix(PROFILE_START)?.split_first_chunk::<2>())
        .collect();
    parts.sort();
    let count = u8::try_from(parts.len()).ok().filter(|&count| count > 0)?;
    let is_whole = parts.iter().zip(1..=count).all(|(part, number)| *part.0 == [number, count]);
    is_whole.then(|| parts.iter().map(|part| part.1).collect::<Vec<_>>().concat())
}

fn describe(found: &[Segment]) -> Picture {
    let mut picture = Picture { profile: profile(found), ..Picture::default() };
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
        Resolution::from_tags(
            &DirectoryReader::of_bytes(exif).and_then(|reader| reader.directory(reader.first)).ok()?,
        )
    };
    picture.resolution = picture.resolution.or_else(|| picture.metadata.exif.as_ref().and_then(from_exif));
    picture
}
