//! What the picture formats share.

mod colour;
pub(super) mod exif;

use anyhow::Result;

pub(super) use colour::{cmyk_to_rgb, pack_bits, unpack_bits};

use super::ifd::{Directory, tag};
use super::{Data, Form, Format, Header};
use crate::problem::refuse;
use crate::sample::DType;

#[derive(Clone, Default)]
pub(crate) struct Picture {
    /// Whether the last channel is alpha. It is never premultiplied.
    pub has_alpha: bool,
    /// Whether three or more channels are TIFF bands of their own, not red, green and blue.
    pub bands: bool,
    /// RGBA for each index. With a palette, the samples are indices.
    pub palette: Option<Vec<[u8; 4]>>,
    /// The file's depth where it is 1, 2 or 4. Grey is still handed over spread over 0 to 255.
    pub packed_bits: Option<u8>,
    pub profile: Option<Vec<u8>>,
    /// PNG's own colour chunks, with their names.
    pub colour_chunks: Vec<([u8; 4], Vec<u8>)>,
    pub resolution: Option<Resolution>,
    /// EXIF's, from 2 to 8, where the rows as stored are not upright.
    pub orientation: Option<u8>,
    pub metadata: Metadata,
    pub stack: Stack,
}

/// What stays only on request.
#[derive(Clone, Default)]
pub(crate) struct Metadata {
    pub exif: Option<Vec<u8>>,
    pub xmp: Option<Vec<u8>>,
    /// PNG's text and time chunks, which only PNG can take.
    pub png_chunks: Vec<([u8; 4], Vec<u8>)>,
    /// JPEG's comments and IPTC segments, with their markers, which only JPEG can take.
    pub jpeg_segments: Vec<(u8, Vec<u8>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Resolution {
    /// Pixels per unit, across and down.
    pub density: [f64; 2],
    /// Without a unit, only the ratio of the two means something.
    pub units_per_metre: Option<f64>,
}

impl Resolution {
    pub(super) fn from_tags(tags: &Directory) -> Option<Self> {
        let density = [tags.number(tag::X_RESOLUTION)?, tags.number(tag::Y_RESOLUTION)?];
        let units_per_metre = match tags.number(tag::RESOLUTION_UNIT) {
            Some(1.0) => None,
            Some(3.0) => Some(CENTIMETRES_PER_METRE),
            _ => Some(INCHES_PER_METRE),
        };
        density.iter().all(|n| n.is_normal()).then_some(Self { density, units_per_metre })
    }

    /// For formats that store whole numbers up to `most`: `factor` times the density, or without
    /// a factor two numbers in the same ratio.
    pub(super) fn whole_density(&self, factor: Option<f64>, most: u32) -> [u32; 2] {
        let [across, down] = self.density;
        let factor = factor.unwrap_or(if across == down { 1.0 } else { 1e4 } / across.max(down));
        self.density.map(|density| ((density * factor).round() as u32).clamp(1, most))
    }
}

pub(super) const INCHES_PER_METRE: f64 = 1.0 / 0.0254;
pub(super) const CENTIMETRES_PER_METRE: f64 = 100.0;

/// What microscopes say about the pages of a TIFF. Channels vary fastest, then depth, then time.
#[derive(Clone, Default)]
pub(crate) struct Stack {
    pub channels: Option<usize>,
    pub frames: Option<usize>,
    pub spacing: Option<f64>,
    pub unit: Option<String>,
    /// ImageJ's other settings, as `key=value`.
    pub settings: Vec<String>,
}

impl Picture {
    pub(crate) fn into_header(self, dtype: DType, spatial: Vec<usize>, channels: usize) -> Header {
        Header { dtype, batch: Vec::new(), spatial, channels, form: Form::Picture(Box::new(self)) }
    }

    pub(crate) fn palette_has_alpha(&self) -> bool {
        self.palette.iter().flatten().any(|colour| colour[3] != 255)
    }

    /// The profile, unless it is for another number of colours than are written.
    pub(super) fn profile_for(&self, grey: bool) -> Option<&[u8]> {
        self.profile
            .as_deref()
            .filter(|profile| profile.get(16..20) == Some(if grey { b"GRAY" } else { b"RGB " }))
    }

    /// Keeps the physical size, given the input samples per output sample along each axis.
    pub(crate) fn rescale(&mut self, [depth, height, width]: [f64; 3]) {
        if let Some(Resolution { density, units_per_metre }) = &mut self.resolution {
            // A bare 1:1 is what writers put when they know nothing.
            if units_per_metre.is_some() || self.stack.unit.is_some() || density[0] != density[1] {
                *density = [density[0] / width, density[1] / height];
            }
        }
        if self.stack.unit.is_some() || self.stack.spacing.is_some() {
            self.stack.spacing = Some(self.stack.spacing.unwrap_or(1.0) * depth);
        }
    }

    pub(super) fn check(&self, format: Format, header: &Header) -> Result<()> {
        let (name, [depth, height, width]) = (format.name(), header.lengths());
        let (types, longest): (&[DType], usize) = match format {
            Format::Png => (&[DType::U8, DType::U16], i32::MAX as usize),
            Format::Jpeg => (&[DType::U8], 65_500),
            Format::Webp => (&[DType::U8], 16_383),
            _ if header.bytes() == 0 => refuse!("TIFF cannot hold an empty batch"; "write .npy"),
            _ => return Ok(()),
        };
        if header.planes() * depth != 1 {
            refuse!("{name} holds one picture, and the result is {}", header.labelled_shape(); "write .tif, .npy or .nii.gz");
        }
        if self.bands || header.channels > 4 || header.channels.is_multiple_of(2) != self.has_alpha {
            refuse!("{name} cannot hold these {} channels", header.channels; "write .tif or .npy");
        }
        if !types.contains(&header.dtype) {
            refuse!("{name} cannot hold {} samples", header.dtype; "add --dtype u8 (with --range LO,HI or --range auto if the values need scaling), or write .tif or .npy");
        }
        if height.max(width) > longest {
            refuse!("{name} cannot hold a side over {longest}, and the result is {height}x{width}"; "write .png or .tif");
        }
        Ok(())
    }
}

/// Which of the upright picture's axes (1 is height, 2 is width) run against the stored rows.
pub(crate) fn flipped_axes(orientation: u8) -> &'static [usize] {
    match orientation {
        2 | 6 => &[2],
        3 | 7 => &[1, 2],
        4 | 8 => &[1],
        _ => &[],
    }
}

impl Header {
    /// Turns a picture upright. Returns the orientation that was applied, too.
    pub(crate) fn upright(&mut self, data: Data) -> (Data, Option<u8>) {
        let (shape, unit) =
            ([self.planes() * self.lengths()[0], self.lengths()[1], self.lengths()[2]], self.pixel_bytes());
        let Form::Picture(picture) = &mut self.form else { return (data, None) };
        let Some(orientation) = picture.orientation.take() else { return (data, None) };
        let turned = orientation >= 5;
        if turned {
            let rank = self.spatial.len();
            self.spatial.swap(rank - 2, rank - 1);
            picture.resolution.iter_mut().for_each(|resolution| resolution.density.reverse());
        }
        (
            data.reordered(
                &shape,
                if turned { &[0, 2, 1] } else { &[0, 1, 2] },
                flipped_axes(orientation),
                unit,
            ),
            Some(orientation),
        )
    }

    /// Replaces a palette's indices with its colours.
    pub(crate) fn without_palette(&mut self, data: Data) -> Data {
        let pixels = self.bytes();
        let Form::Picture(picture) = &mut self.form else { return data };
        let has_alpha = picture.palette_has_alpha();
        let Some(mut palette) = picture.palette.take() else { return data };
        (picture.has_alpha, picture.packed_bits) = (has_alpha, None);
        self.channels = 3 + usize::from(has_alpha);
        // Decoders show an index past the palette's end as black.
        palette.resize(256, [0, 0, 0, 255]);
        match has_alpha {
            true => colour::map_pixels(data, pixels, move |[index]| palette[usize::from(index)]),
            false => colour::map_pixels(data, pixels, move |[index]| {
                std::array::from_fn::<_, 3, _>(|n| palette[usize::from(index)][n])
            }),
        }
    }

    /// Repeats grey as red, green and blue.
    pub(crate) fn repeat_grey(&mut self, data: Data) -> Data {
        let (size, from) = (self.dtype.size(), self.pixel_bytes());
        let pixels = self.bytes() / from;
        self.channels += 2;
        data.mapped(pixels, from, from + 2 * size, move |grey, colour| {
            for (grey, colour) in grey.chunks_exact(from).zip(colour.chunks_exact_mut(from + 2 * size)) {
                colour[2 * size..].copy_from_slice(grey);
                colour[..size].copy_from_slice(&grey[..size]);
                colour[size..2 * size].copy_from_slice(&grey[..size]);
            }
            Ok(())
        })
    }
}
