//! PNG. The `png` crate decodes; rows are filtered and deflated here, band by band.

mod read;
mod write;

pub(super) use {read::open, write::write};

/// How the international text chunk that holds XMP starts when it is not compressed.
const XMP_START: &[u8] = b"XML:com.adobe.xmp\0\0\0\0\0";
