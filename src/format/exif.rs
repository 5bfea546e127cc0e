//! EXIF and XMP that stay true after a resize.

use super::ifd::{Directory, DirectoryReader, Entry, serialise, tag};
use crate::image::{Info, Resolution, Space, Unit};

/// JPEG, and some WebP writers, put this before the TIFF structure.
pub(super) const PREFIX: &[u8] = b"Exif\0\0";

/// Keeps an EXIF block, and takes the orientation from it.
pub(super) fn set(info: &mut Info, exif: &[u8]) {
    let exif = exif.strip_prefix(PREFIX).unwrap_or(exif);
    let orientation =
        image::metadata::Orientation::from_exif_chunk(exif).map(|orientation| orientation.to_exif());
    info.orientation = orientation.filter(|&orientation| orientation != 1);
    info.metadata.exif = Some(exif.to_vec());
}

pub(super) fn first_directory(exif: &[u8]) -> Option<Directory> {
    DirectoryReader::of_bytes(exif).and_then(|reader| reader.directory(reader.first)).ok()
}

/// The resolution in the tags of a TIFF page or an EXIF block.
pub(super) fn resolution(tags: &Directory) -> Option<Resolution> {
    let density = [tags.number(tag::X_RESOLUTION)?, tags.number(tag::Y_RESOLUTION)?];
    let unit = match tags.number(tag::RESOLUTION_UNIT) {
        Some(1.0) => None,
        Some(3.0) => Some("cm"),
        // tifffile's additions.
        Some(4.0) => Some("mm"),
        Some(5.0) => Some("um"),
        _ => Some("inch"),
    };
    Some(Resolution { density, unit: unit.map(Unit::named) })
}

/// The EXIF block to write, if any. An orientation that was not applied is always passed on.
pub(super) fn to_write(info: &Info) -> Option<Vec<u8>> {
    let orientation_alone =
        |orientation: u8| serialise(&[Entry::shorts(tag::ORIENTATION, &[orientation.into()])]);
    let kept = info.metadata.exif.as_ref().and_then(|exif| refreshed(exif, info));
    kept.or_else(|| info.orientation.map(orientation_alone))
}

/// Edits in place, because maker notes point into the block. The thumbnail is erased.
fn refreshed(exif: &[u8], info: &Info) -> Option<Vec<u8>> {
    let reader = DirectoryReader::of_bytes(exif).ok()?;
    let first = reader.directory(reader.first).ok()?;
    let mut fresh = exif.to_vec();
    let [_, height, width] = info.lengths().map(|length| length as f64);
    let own = info.space.as_ref().and_then(Space::resolution);
    let density = resolution(&first).and_then(|stated| own?.per(&stated.unit?));
    for entry in first.entries.iter().flat_map(|entry| entry.children.iter().chain([entry])) {
        let value = match entry.tag {
            tag::ORIENTATION => Some(info.orientation.unwrap_or(1).into()),
            tag::WIDTH | tag::EXIF_WIDTH => Some(width),
            tag::HEIGHT | tag::EXIF_HEIGHT => Some(height),
            tag::X_RESOLUTION => density.map(|density| density[0]),
            tag::Y_RESOLUTION => density.map(|density| density[1]),
            _ => None,
        };
        if let Some(bytes) = value.and_then(|value| reader.encode_like(entry, value)) {
            fresh[entry.at..][..bytes.len()].copy_from_slice(&bytes);
        }
    }
    fresh.get_mut(first.next_at..first.next_at + 4)?.fill(0);
    if let Some(thumbnail) = (first.next != 0).then(|| reader.directory(first.next).ok()).flatten() {
        erase_pixels(&mut fresh, &thumbnail);
    }
    Some(fresh)
}

fn erase_pixels(exif: &mut [u8], thumbnail: &Directory) {
    for (start, len) in [(tag::THUMBNAIL, tag::THUMBNAIL_BYTES), (tag::STRIP_OFFSETS, tag::STRIP_BYTES)] {
        if let (Some(start), Some(len)) = (thumbnail.number(start), thumbnail.number(len)) {
            let [start, end] = [start, start + len].map(|at| (at as usize).min(exif.len()));
            exif[start..end.max(start)].fill(0);
        }
    }
}

/// XMP repeats the orientation, as an attribute or as an element.
pub(super) fn xmp_to_write(info: &Info) -> Option<Vec<u8>> {
    const KEY: &[u8] = b"tiff:Orientation";
    let mut xmp = info.metadata.xmp.clone()?;
    for start in 0..xmp.len() {
        if xmp[start..].starts_with(KEY)
            && let Some(digit) =
                xmp[start + KEY.len()..].iter_mut().take(3).find(|byte| byte.is_ascii_digit())
        {
            *digit = b'0' + info.orientation.unwrap_or(1);
        }
    }
    Some(xmp)
}
