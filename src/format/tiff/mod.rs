//! TIFF. `pixels` decodes and encodes pages; their meaning is worked out here.

mod pixels;
mod read;
mod stack;
mod write;

pub(super) use {read::open, write::write};

use super::ifd::{Entry, tag};
use pixels::photometric::{BLACK_IS_ZERO, CMYK, PALETTE, RGB, WHITE_IS_ZERO};

const PREMULTIPLIED_ALPHA: u16 = 1;
const STRAIGHT_ALPHA: u16 = 2;

/// The tags that say who made a picture, where and with what, and not how it is stored. A maker
/// note cannot be moved, since it points into its own file.
fn descriptive(entries: Vec<Entry>) -> Vec<Entry> {
    const KEPT: [u16; 12] =
        [269, tag::DESCRIPTION, 271, 272, 285, 305, 306, 315, 316, 33432, tag::EXIF, tag::GPS];
    let mut kept: Vec<Entry> = entries.into_iter().filter(|entry| KEPT.contains(&entry.tag)).collect();
    kept.retain_mut(|entry| {
        entry.children.retain(|child| child.tag != tag::MAKER_NOTE);
        entry.tag != tag::EXIF || !entry.children.is_empty()
    });
    kept
}
