//! Transfer syntaxes: how a file's attributes and pixels are coded (PS3.5, section 10).

/// What the UIDs of all standard transfer syntaxes start with.
const ROOT: &str = "1.2.840.10008.1.2";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    LittleEndian,
    BigEndian,
    /// Attributes and plain pixels in one deflate stream.
    Deflated,
    Rle,
    /// With the DCT.
    Jpeg,
    /// Lossless JPEG and JPEG-LS.
    PredictiveJpeg,
    Jpeg2000,
    /// Such as video, JPEG XL or a maker's own.
    Unknown,
}

impl Syntax {
    /// The oldest files state none.
    pub(super) fn of(uid: &str) -> Self {
        match uid.strip_prefix(ROOT) {
            None if uid.is_empty() => Self::LittleEndian,
            Some("" | ".1") => Self::LittleEndian,
            Some(".2") => Self::BigEndian,
            Some(".1.99") => Self::Deflated,
            Some(".5") => Self::Rle,
            Some(".4.50" | ".4.51" | ".4.53" | ".4.55") => Self::Jpeg,
            Some(".4.57" | ".4.70" | ".4.80" | ".4.81") => Self::PredictiveJpeg,
            Some(".4.90" | ".4.91" | ".4.201" | ".4.202" | ".4.203") => Self::Jpeg2000,
            _ => Self::Unknown,
        }
    }

    /// Whether the pixels are stored as they are, and not in compressed fragments.
    pub(super) fn is_plain(self) -> bool {
        matches!(self, Self::LittleEndian | Self::BigEndian | Self::Deflated)
    }
}
