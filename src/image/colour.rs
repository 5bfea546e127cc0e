//! How a picture's values become colours, and what else comes with a picture.

/// How a picture's values become colours.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Colour {
    /// Whether the last channel is alpha. It is never premultiplied.
    pub has_alpha: bool,
    /// Whether three or more channels are measurements of their own, not red, green and blue.
    pub bands: bool,
    /// RGBA for each index. With a palette, the samples are indices.
    pub palette: Option<Vec<[u8; 4]>>,
    /// Whether the lowest grey value is shown as white.
    pub white_is_zero: bool,
    /// The ICC profile.
    pub profile: Option<Vec<u8>>,
    /// The file's depth where it is 1, 2 or 4. Grey is still handed over spread over 0 to 255.
    pub(crate) packed_bits: Option<u8>,
    /// PNG's own colour chunks, with their names.
    pub(crate) chunks: Vec<([u8; 4], Vec<u8>)>,
}

impl Colour {
    /// Whether any pixel can be transparent, through an alpha channel or through the palette.
    pub fn is_transparent(&self) -> bool {
        self.has_alpha || self.palette_has_alpha()
    }

    pub(crate) fn palette_has_alpha(&self) -> bool {
        self.palette.iter().flatten().any(|colour| colour[3] != 255)
    }

    /// Makes sure that a sample can have this value, which new entries of a palette show as black.
    pub(crate) fn make_room_for(&mut self, value: u8) {
        match &mut self.palette {
            Some(palette) if usize::from(value) < palette.len() => return,
            Some(palette) => palette.resize(usize::from(value) + 1, [0, 0, 0, 255]),
            None if value == 0 => return,
            None => {}
        }
        self.packed_bits = None;
    }

    /// The profile, unless it is for another number of colours than are written.
    pub(crate) fn profile_for(&self, grey: bool) -> Option<&[u8]> {
        // Bytes 16 to 19 of a profile name its colour space.
        let space = if grey { b"GRAY" } else { b"RGB " };
        self.profile.as_deref().filter(|profile| profile.get(16..20) == Some(space))
    }
}

/// What stays only on request, since it can tell who took a picture and where.
#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata {
    pub exif: Option<Vec<u8>>,
    pub xmp: Option<Vec<u8>>,
    /// PNG's text and time chunks, which only PNG can take.
    pub png_chunks: Vec<([u8; 4], Vec<u8>)>,
    /// JPEG's comments and IPTC segments, with their markers, which only JPEG can take.
    pub jpeg_segments: Vec<(u8, Vec<u8>)>,
}

/// For an EXIF orientation: whether the upright picture's height, and its width, run against the
/// stored order.
pub(crate) fn flipped_sides(orientation: u8) -> [bool; 2] {
    [matches!(orientation, 3 | 4 | 7 | 8), matches!(orientation, 2 | 3 | 6 | 7)]
}
