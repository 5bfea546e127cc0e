//! How a picture's values become colours, and what else comes with a picture.

use std::borrow::Cow;

use super::colour_chunks::ColourChunks;
use super::profile::{ColourSpace, suits};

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
    pub(crate) chunks: ColourChunks,
    /// Whether the file has a second picture that brightens this one on an HDR screen. It is never read.
    pub(crate) has_gain_map: bool,
    /// Whether its channels were a tensor's, whose type does not tell which value is white.
    pub(crate) from_tensor: bool,
}

impl Colour {
    /// Whether any pixel can be transparent, through an alpha channel or through the palette.
    pub fn is_transparent(&self) -> bool {
        self.has_alpha || self.palette_has_alpha()
    }

    pub(crate) fn palette_has_alpha(&self) -> bool {
        self.palette.iter().flatten().any(|colour| colour[3] != 255)
    }

    /// Sets a palette that any byte can index. One that shows each index as that grey is none at all.
    pub(crate) fn set_palette(&mut self, colours: &[[u8; 3]], transparent: Option<u8>) {
        let mut palette: Vec<[u8; 4]> =
            colours.iter().map(|&[red, green, blue]| [red, green, blue, 255]).collect();
        palette.resize(256, [0, 0, 0, 255]);
        transparent.into_iter().for_each(|index| palette[usize::from(index)][3] = 0);
        let is_grey = colours.iter().zip(0..=u8::MAX).all(|(colour, index)| *colour == [index; 3]);
        self.palette = (!is_grey || transparent.is_some()).then_some(palette);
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

    /// The file's own profile, unless it is for another number of colours than are written.
    pub(crate) fn embedded_profile(&self, grey: bool) -> Option<&[u8]> {
        self.profile.as_deref().filter(|profile| suits(profile, grey))
    }

    /// The profile that says what the values mean, however the file says it. Without one they are sRGB.
    pub(crate) fn profile_for(&self, grey: bool) -> Option<Cow<'_, [u8]>> {
        let stated = match (self.chunks.coded_space(), self.embedded_profile(grey)) {
            (Some(space), _) => space.profile(grey, "From a PNG's cICP"),
            (None, Some(profile)) => return Some(profile.into()),
            (None, None) if self.chunks.0.is_empty() => None,
            (None, None) => self.chunks.measured_space(grey).profile(grey, "From a PNG's gamma"),
        };
        stated.map(Cow::from)
    }

    /// For a picture that turns `grey`, or turns from grey to RGB: its greys keep their tones.
    pub(super) fn recast_profile(&mut self, grey: bool) {
        let tones = self.embedded_profile(!grey).and_then(ColourSpace::of_tones);
        self.profile = tones.and_then(|space| space.profile(grey, "The tones of another profile"));
    }
}

/// A colour's grey, as in ITU-R BT.601 and Pillow. A colour that is grey already stays exactly as it is.
#[inline(always)]
pub(crate) fn luma([red, green, blue]: [f64; 3]) -> f64 {
    green + 0.299 * (red - green) + 0.114 * (blue - green)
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

/// For an EXIF orientation: whether the upright picture's rows are the stored columns.
pub(crate) fn swaps_sides(orientation: u8) -> bool {
    orientation >= 5
}

/// For an EXIF orientation: whether the upright picture's height, and its width, run against the
/// stored order.
pub(crate) fn flipped_sides(orientation: u8) -> [bool; 2] {
    [matches!(orientation, 3 | 4 | 7 | 8), matches!(orientation, 2 | 3 | 6 | 7)]
}
