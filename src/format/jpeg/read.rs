//! Opens a JPEG, and collects its metadata.

use anyhow::Result;

use super::decode::DecodePlan;
use super::frame::unread;
use super::marker::{
    APP0, APP1, APP2, APP13, COM, JFIF_START, PROFILE_START, Segment, XMP_START, read_to_scan, segments,
};
use crate::format::ifd::DirectoryReader;
use super::parts;
use crate::format::picture::{CENTIMETRES_PER_METRE, INCHES_PER_METRE, Resolution, cmyk_to_rgb, exif};
use crate::format::{Data, Decoding, Format, Input, Picture, Source};
use crate::sample::DType;
use crate::simd;

/// A block of 64 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 512;

pub(in crate::format) fn open(input: &Input, Decoding { reduction, alone }: Decoding) -> Result<Source> {
    let head = read_to_scan(input, 0)?;
    let (found, scan_start) = segments(&head)?;
    let mut picture = describe(&found);
    let plan = DecodePlan::new(input, &found, scan_start, reduction, simd::level())?;
    let ([width, height], components) = (plan.size(), plan.frame.components.len());
    input.require(width * height, MOST_PIXELS_PER_BYTE)?;
    anyhow::ensure!(components != 2, unread("2 channels"));
    let mut data = parts::stream(plan.into(), alone);
    if components == 4 {
        data = cmyk_to_rgb(data, width * height, picture.profile.take(), true);
    }
    let header = picture.into_header(DType::U8, vec![height, width], if components == 1 { 1 } else { 3 });
    Ok(Source { header, data, format: Format::Jpeg, held_whole: false })
}

/// A JPEG inside another file, which says what its channels mean: four are left as they are, not taken for
/// CMYK. Returns its width, height and channels too.
#[expect(dead_code, reason = "for TIFF's strips and tiles")]
pub(in crate::format) fn open_embedded(input: &Input) -> Result<([usize; 3], Data)> {
    let head = read_to_scan(input, 0)?;
    let (found, scan_start) = segments(&head)?;
    let plan = DecodePlan::new(input, &found, scan_start, 1, simd::level())?;
    let ([width, height], channels) = (plan.size(), plan.frame.components.len());
    Ok(([width, height, channels], parts::stream(plan.into(), false)))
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
            COM | APP13 => picture.metadata.jpeg_segments.push((marker, content.to_vec())),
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
