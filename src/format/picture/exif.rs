//! EXIF and XMP that stay true after a resize.

use super::{Picture, Resolution};
use crate::format::Header;
use crate::format::ifd::{Directory, DirectoryReader, Entry, serialise, tag};

/// JPEG, and some WebP writers, put this before the TIFF structure.
pub(crate) const PREFIX: &[u8] = b"Exif\0\0";

impl Picture {
    pub(crate) fn set_exif(&mut self, exif: &[u8]) {
        let exif = exif.strip_prefix(PREFIX).unwrap_or(exif);
        let orientation =
            image::metadata::Orientation::from_exif_chunk(exif).map(|orientation| orientation.to_exif());
        self.orientation = orientation.filter(|&orientation| orientation != 1);
        self.metadata.exif = Some(exif.to_vec());
    }

    /// The EXIF block to write, if any. An orientation that was not applied is always passed on.
    pub(crate) fn exif_to_write(&self, header: &Header) -> Option<Vec<u8>> {
        let orientation = self.orientation.unwrap_or(1);
        let kept = self.metadata.exif.as_ref().and_then(|exif| self.refreshed(exif, header));
        kept.or_else(|| {
            self.orientation.map(|_| serialise(&[Entry::shorts(tag::ORIENTATION, &[orientation.into()])]))
        })
    }

    /// Edits in place, because maker notes point into the block. The thumbnail is erased.
    fn refreshed(&self, exif: &[u8], header: &Header) -> Option<Vec<u8>> {
        let reader = DirectoryReader::of_bytes(exif).ok()?;
        let first = reader.directory(reader.first).ok()?;
        let mut fresh = exif.to_vec();
        let [_, height, width] = header.lengths().map(|length| length as f64);
        let stated = Resolution::from_tags(&first).and_then(|stated| stated.units_per_metre);
        let density = |axis: usize| {
            self.resolution.and_then(|own| Some(own.density[axis] * own.units_per_metre? / stated?))
        };
        let Directory { entries, next, next_at, .. } = first;
        for entry in entries.iter().flat_map(|entry| entry.children.iter().chain([entry])) {
            let value = match entry.tag {
                tag::ORIENTATION => Some(self.orientation.unwrap_or(1).into()),
                tag::WIDTH | tag::EXIF_WIDTH => Some(width),
                tag::HEIGHT | tag::EXIF_HEIGHT => Some(height),
                tag::X_RESOLUTION => density(0),
                tag::Y_RESOLUTION => density(1),
                _ => None,
            };
            if let Some(bytes) = value.and_then(|value| reader.encode_like(entry, value)) {
                fresh[entry.at..][..bytes.len()].copy_from_slice(&bytes);
            }
        }
        fresh.get_mut(next_at..next_at + 4)?.fill(0);
        if let Some(thumbnail) = (next != 0).then(|| reader.directory(next).ok()).flatten() {
            for (start, len) in
                [(tag::THUMBNAIL, tag::THUMBNAIL_BYTES), (tag::STRIP_OFFSETS, tag::STRIP_BYTES)]
            {
                if let (Some(start), Some(len)) = (thumbnail.number(start), thumbnail.number(len)) {
                    let (start, end) =
                        ((start as usize).min(fresh.len()), ((start + len) as usize).min(fresh.len()));
                    fresh[start..end.max(start)].fill(0);
                }
            }
        }
        Some(fresh)
    }

    /// XMP repeats the orientation, as an attribute or as an element.
    pub(crate) fn xmp_to_write(&self) -> Option<Vec<u8>> {
        const KEY: &[u8] = b"tiff:Orientation";
        let mut xmp = self.metadata.xmp.clone()?;
        for start in 0..xmp.len() {
            if xmp[start..].starts_with(KEY)
                && let Some(digit) =
                    xmp[start + KEY.len()..].iter_mut().take(3).find(|byte| byte.is_ascii_digit())
            {
                *digit = b'0' + self.orientation.unwrap_or(1);
            }
        }
        Some(xmp)
    }
}
