//! PNG. The `png` crate reads headers and the rarer kinds of pixels. Rows are filtered here, which
//! lets bands be deflated in parallel, and plain ones be unfiltered many at a time.

mod chunks;
mod filter;
mod read;
mod rows;
mod write;

pub(super) use {read::open, write::write};

/// How the international text chunk that holds XMP starts when it is not compressed.
const XMP_START: &[u8] = b"XML:com.adobe.xmp\0\0\0\0\0";
