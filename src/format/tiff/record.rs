//! What a TIFF's reader hands on to its writer, beside the `Info`.

use super::{imagej, ome};
use crate::format::ifd::{Entry, tag};

/// The dialect of the input's description, with what only that has.
#[derive(Default)]
pub(super) enum Dialect {
    #[default]
    None,
    ImageJ(imagej::Extras),
    Ome(ome::Extras),
    /// tifffile's.
    Shaped {
        names_axes: bool,
    },
}

#[derive(Default)]
pub(super) struct Record {
    pub dialect: Dialect,
    pub has_predictor: bool,
    /// GDAL's XML, which holds a band's name, scale and offset.
    pub gdal_metadata: Option<String>,
}

/// The tags that say who made a picture, where and with what, and not how it is stored. A maker
/// note cannot be moved, since it points into its own file.
pub(super) fn descriptive(entries: Vec<Entry>) -> Vec<Entry> {
    use tag::*;
    const KEPT: [u16; 12] = [
        DOCUMENT_NAME,
        DESCRIPTION,
        MAKE,
        MODEL,
        PAGE_NAME,
        SOFTWARE,
        DATE_TIME,
        ARTIST,
        HOST_COMPUTER,
        COPYRIGHT,
        EXIF,
        GPS,
    ];
    let mut kept: Vec<Entry> = entries.into_iter().filter(|entry| KEPT.contains(&entry.tag)).collect();
    kept.retain_mut(|entry| {
        entry.children.retain(|child| child.tag != MAKER_NOTE);
        entry.tag != EXIF || !entry.children.is_empty()
    });
    kept
}
