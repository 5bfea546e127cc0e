//! What EXIF says of a picture, and EXIF that stays true after a resize.

use memchr::memmem;

use super::ifd::{Directory, DirectoryReader, Entry, serialise, tag};
use crate::image::{ColourSpace, Info, Resolution, Space, Unit};

/// JPEG, and some WebP writers, put this before the TIFF structure.
pub(super) const PREFIX: &[u8] = b"Exif\0\0";

/// The ways to two tags, through the directories that hold them. The second names the rules of DCF that a
/// camera followed.
const COLOUR_SPACE: [u16; 2] = [tag::EXIF, tag::COLOUR_SPACE];
const RULES: [u16; 3] = [tag::EXIF, tag::INTEROPERABILITY, tag::INTEROPERABILITY_INDEX];
const SRGB: f64 = 1.0;
/// It is not in the standard, but some cameras write it.
const ADOBE_RGB: f64 = 2.0;
const SRGB_RULES: &[u8] = b"R98";
const ADOBE_RGB_RULES: &[u8] = b"R03";

/// Keeps an EXIF block, and takes the orientation from it, and the colour space if nothing else has told.
pub(super) fn set(info: &mut Info, exif: &[u8]) {
    let exif = exif.strip_prefix(PREFIX).unwrap_or(exif);
    let orientation =
        image::metadata::Orientation::from_exif_chunk(exif).map(|orientation| orientation.to_exif());
    info.orientation = orientation.filter(|&orientation| orientation != 1);
    info.metadata.exif = Some(exif.to_vec());
    if info.colour.profile.is_none() && info.colour.chunks.0.is_empty() {
        info.colour.profile = first_directory(exif).as_ref().and_then(named_profile);
    }
}

/// A camera that is set to Adobe RGB embeds no profile, and only says so in its tags.
pub(super) fn named_profile(tags: &Directory) -> Option<Vec<u8>> {
    names_adobe_rgb(tags)
        .then(|| ColourSpace::adobe_rgb().profile(false, "Compatible with Adobe RGB (1998)"))?
}

fn names_adobe_rgb(tags: &Directory) -> bool {
    let follows_its_rules =
        nested(tags, &RULES).is_some_and(|rules| rules.value.starts_with(ADOBE_RGB_RULES));
    // An editor that converts to sRGB may leave the rules as they were.
    let space = nested(tags, &COLOUR_SPACE).and_then(Entry::number);
    space.is_some_and(|space| space == ADOBE_RGB || space != SRGB && follows_its_rules)
}

fn nested<'a>(tags: &'a Directory, way: &[u16]) -> Option<&'a Entry> {
    let child = |parent: &'a Entry, &tag: &u16| parent.children.iter().find(|child| child.tag == tag);
    way[1..].iter().try_fold(tags.get(way[0])?, child)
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

/// Edits in place, because maker notes point into the block. Thumbnails are erased.
pub(super) fn refreshed(exif: &[u8], info: &Info) -> Option<Vec<u8>> {
    let exif = exif.strip_prefix(PREFIX).unwrap_or(exif);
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
    if info.colour.profile.is_none() && names_adobe_rgb(&first) {
        name_srgb(&mut fresh, &reader, &first)?;
    }
    fresh.get_mut(first.next_at..first.next_at + 4)?.fill(0);
    erase_thumbnails(&mut fresh, &reader, first.next);
    erase_previews(&mut fresh);
    Some(fresh)
}

/// For a picture that was converted.
fn name_srgb(exif: &mut [u8], reader: &DirectoryReader, first: &Directory) -> Option<()> {
    let space = nested(first, &COLOUR_SPACE)?;
    let code = reader.encode_like(space, SRGB)?;
    exif[space.at..][..code.len()].copy_from_slice(&code);
    if let Some(rules) = nested(first, &RULES).filter(|rules| rules.value.starts_with(ADOBE_RGB_RULES)) {
        exif[rules.at..][..SRGB_RULES.len()].copy_from_slice(SRGB_RULES);
    }
    Some(())
}

/// Erases the pixels of the directories from `next` on.
fn erase_thumbnails(exif: &mut Vec<u8>, reader: &DirectoryReader, mut next: usize) {
    /// There is one, or seldom two. A damaged chain may have no end.
    const MOST_THUMBNAILS: usize = 8;
    let mut places = Vec::new();
    for _ in 0..MOST_THUMBNAILS {
        let Some(thumbnail) = (next != 0).then(|| reader.directory(next).ok()).flatten() else { break };
        for tags in [[tag::THUMBNAIL, tag::THUMBNAIL_BYTES], [tag::STRIP_OFFSETS, tag::STRIP_BYTES]] {
            let [starts, lens] = tags.map(|tag| thumbnail.get(tag).map(Entry::numbers).unwrap_or_default());
            places.extend(
                starts.iter().zip(lens).map(|(start, len)| [*start, start + len].map(|at| at as usize)),
            );
        }
        next = thumbnail.next;
    }
    places.sort();
    let mut erased_from = exif.len();
    for [start, end] in places.into_iter().rev().filter(|[start, end]| 0 < *start && start < end) {
        if end >= exif.len() {
            exif.truncate(start);
        } else if start < erased_from {
            exif[start..end.min(erased_from)].fill(0);
        }
        erased_from = start.min(exif.len());
    }
}

/// Erases every JPEG inside the block. Maker notes hold previews, each maker's in a way of its own.
fn erase_previews(exif: &mut [u8]) {
    let mut from = 0;
    // Some cameras change the first byte of the marker that starts one.
    while let Some(found) = memmem::find(&exif[from..], b"\xd8\xff") {
        let start = from + found + 1;
        from = start + jpeg_len(&exif[start..]).unwrap_or(0);
        exif[start..from].fill(0);
    }
}

/// The length of the segments and the scans that `bytes` starts with, if it does.
fn jpeg_len(bytes: &[u8]) -> Option<usize> {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: &[u8] = b"\xff\xd9";
    let mut at = 0;
    loop {
        let &[0xff, marker @ 0xc0..=0xfe, high, low] = bytes.get(at..)?.first_chunk()? else { return None };
        if marker == START_OF_SCAN {
            return Some(memmem::find(&bytes[at..], END_OF_IMAGE).map_or(bytes.len(), |len| at + len));
        }
        at += 2 + usize::from(u16::from_be_bytes([high, low]));
    }
}
