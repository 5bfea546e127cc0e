//! Opens a JPEG, and collects its metadata.

use anyhow::Result;

use super::decode::DecodePlan;
use super::frame::unread;
use super::marker::{
    APP0, APP1, APP2, APP10, APP13, COM, JFIF_START, PROFILE_START, Segment, XMP_START, read_to_scan,
    segments,
};
use super::{Jpeg, parts};
use crate::format::pixels::cmyk_to_rgb;
use crate::format::{Data, Decoding, Input, Source, exif, xmp};
use crate::image::{Info, Resolution, Space, Unit};
use crate::sample::DType;
use crate::simd;

/// A block of 64 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 512;

pub(super) fn open(input: &Input, Decoding { reduction, alone, .. }: Decoding) -> Result<Source> {
    let head = read_to_scan(input, 0)?;
    let (found, scan_start) = segments(&head)?;
    let plan = DecodePlan::new(input, &found, scan_start, reduction, simd::level())?;
    let ([width, height], components) = (plan.size(), plan.frame.components.len());
    input.require(width * height, MOST_PIXELS_PER_BYTE)?;
    anyhow::ensure!(components != 2, unread("2 channels"));
    let mut info = Info::picture(DType::U8, [height, width], components.min(3));
    describe(&mut info, &found);
    let margins = Some(plan.margins.clone());
    let mut data = parts::stream(plan.into(), alone);
    if components == 4 {
        data = cmyk_to_rgb(data, width * height, info.colour.profile.take(), true);
    }
    Ok(Source { margins, reduces: true, ..Source::new(&Jpeg, info, data) })
}

/// A JPEG inside another file, which says what its channels mean: four are left as they are, not taken for
/// CMYK. Returns its width, height and channels too.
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

/// A gain map is a further picture, and Ultra HDR, ISO 21496-1 and Apple each have a way to announce it.
fn has_gain_map(found: &[Segment]) -> bool {
    let announces = |&(marker, content): &Segment| match marker {
        APP1 => content.starts_with(XMP_START) && xmp::names_gain_map(content),
        APP2 => content.starts_with(b"urn:iso:std:iso:ts:21496:-1"),
        _ => marker == APP10 && content.starts_with(b"AROT"),
    };
    let lists_pictures = |&(marker, content): &Segment| marker == APP2 && content.starts_with(b"MPF\0");
    found.iter().any(lists_pictures) && found.iter().any(announces)
}

fn describe(info: &mut Info, found: &[Segment]) {
    info.colour.profile = profile(found);
    info.colour.has_gain_map = has_gain_map(found);
    for &(marker, content) in found {
        match marker {
            APP0 if content.starts_with(JFIF_START) => info.space = density(&content[JFIF_START.len()..]),
            APP1 if content.starts_with(exif::PREFIX) && info.metadata.exif.is_none() => {
                exif::set(info, content)
            }
            APP1 if content.starts_with(XMP_START) => {
                info.metadata.xmp = Some(content[XMP_START.len()..].to_vec())
            }
            COM | APP13 => info.metadata.jpeg_segments.push((marker, content.to_vec())),
            _ => {}
        }
    }
    // Cameras write no JFIF segment.
    let from_exif = || exif::resolution(&exif::first_directory(info.metadata.exif.as_ref()?)?)?.into_space();
    info.space = info.space.clone().or_else(from_exif);
}

/// JFIF's version, a unit, and the pixels per unit across and down.
fn density(jfif: &[u8]) -> Option<Space> {
    let &[_, _, unit, a, b, c, d] = jfif.first_chunk()?;
    let unit = ["inch", "cm"].get(usize::from(unit).wrapping_sub(1)).copied().map(Unit::named);
    Resolution { density: [[a, b], [c, d]].map(|bytes| f64::from(u16::from_be_bytes(bytes))), unit }
        .into_space()
}
