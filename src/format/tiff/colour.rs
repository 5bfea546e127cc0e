//! The tags that say how a page's samples become colours, read and written.

use anyhow::Result;

use super::pixels::photometric::{BLACK_IS_ZERO, CMYK, PALETTE, RGB, WHITE_IS_ZERO};
use super::pixels::{Page, PageShape};
use crate::format::ifd::{Directory, Entry, tag};
use crate::format::pixels::{cmyk_to_rgb, spread};
use crate::format::{Data, exif};
use crate::image::{Colour, Info};
use crate::problem::{damaged, refuse};
use crate::sample::{DType, Number, with_type};

/// The values of the tag ExtraSamples.
const UNSPECIFIED: u16 = 0;
const PREMULTIPLIED_ALPHA: u16 = 1;
const STRAIGHT_ALPHA: u16 = 2;

/// Describes the colours of `info`, and returns its samples as `Info` promises them: CMYK as RGB,
/// alpha not premultiplied, and packed grey spread. `pixel_axis` is as `Stack` gives it.
pub(super) fn read(
    info: &mut Info,
    data: Data,
    directory: &Directory,
    page: &Page,
    pixel_axis: Option<char>,
) -> Result<Data> {
    let shape = page.shape;
    check(shape)?;
    let extra = directory.number(tag::EXTRA_SAMPLES).map(|kind| kind as u16);
    let is_pixel = pixel_axis.is_some();
    // tifffile tags any fourth sample as alpha, so one that is named a channel is believed only in an 8-bit picture.
    let may_have_alpha =
        pixel_axis == Some('S') || is_pixel && info.dtype == DType::U8 && info.shape().len() == 3;
    let is_rgb = is_pixel && shape.photometric == RGB;
    let colours = if is_rgb { 3 } else { 1 };
    let names_alpha = extra.map_or(is_rgb, |kind| [PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA].contains(&kind));
    info.colour = Colour {
        has_alpha: may_have_alpha && shape.channels == colours + 1 && names_alpha,
        bands: info.channels() >= 3 && !is_rgb && shape.photometric != CMYK,
        palette: (shape.photometric == PALETTE).then(|| palette(directory, shape.bits)).transpose()?,
        white_is_zero: shape.photometric == WHITE_IS_ZERO,
        profile: directory
            .get(tag::PROFILE)
            .map(|entry| entry.value.clone())
            .or_else(|| exif::named_profile(directory)),
        packed_bits: (matches!(shape.bits, 1 | 2 | 4) && shape.channels == 1).then_some(shape.bits as u8),
        ..Colour::default()
    };
    let (pixels, channels) = (info.bytes() / info.pixel_bytes(), info.channels());
    if shape.photometric == CMYK && is_pixel {
        info.axes.set_channels(3);
        Ok(cmyk_to_rgb(data, pixels, info.colour.profile.take(), false))
    } else if info.colour.has_alpha && extra == Some(PREMULTIPLIED_ALPHA) {
        let bytes = info.pixel_bytes();
        Ok(
            with_type!(shape.dtype, T => data.mapped(pixels, bytes, bytes, move |from, to| unpremultiply::<T>(from, to, channels))),
        )
    } else if let Some(bits) = info.colour.packed_bits.filter(|_| info.colour.palette.is_none()) {
        // A scanner states its resolution or codes a fax. Any other page of one bit is an array of booleans.
        let is_scan = page.is_fax()
            || info.space.as_ref().is_some_and(|space| space.dpi().is_some() && !space.has_voxels());
        if bits == 1 && !is_scan {
            info.dtype = DType::Bool;
            return Ok(data);
        }
        let white = (1 << bits) - 1;
        info.values.spread_from = Some(white);
        Ok(spread(data, info, white))
    } else {
        Ok(data)
    }
}

fn check(PageShape { dtype, channels, bits, photometric, .. }: PageShape) -> Result<()> {
    let is_known = match photometric {
        BLACK_IS_ZERO => true,
        WHITE_IS_ZERO => channels == 1,
        RGB => channels >= 3,
        PALETTE => (dtype, channels) == (DType::U8, 1),
        CMYK => (dtype, channels) == (DType::U8, 4),
        _ => false,
    };
    if !is_known {
        refuse!("upsamp does not read TIFF with {channels} samples of {bits} bits and photometric interpretation {photometric}";
            "save it again as a plain grey or RGB TIFF, for example with 'vips copy'");
    }
    Ok(())
}

/// The tag lists all reds, then all greens, then all blues, in 16 bits.
fn palette(directory: &Directory, bits: usize) -> Result<Vec<[u8; 4]>> {
    let map = directory.get(tag::COLOUR_MAP).map(Entry::numbers).filter(|map| map.len() == 3 << bits);
    let map = map.ok_or_else(|| damaged("its palette is missing or has the wrong length"))?;
    // Some writers put 8-bit values in the 16-bit fields.
    let unit = if map.iter().all(|&value| value < 256.0) { 1.0 } else { 256.0 };
    let colour = |index: usize| {
        std::array::from_fn(|n| map.get(n << bits | index).map_or(255, |value| (value / unit) as u8))
    };
    Ok((0..1 << bits).map(colour).collect())
}

fn unpremultiply<T: Number>(from: &[u8], to: &mut [u8], channels: usize) -> Result<()> {
    let opaque = if T::DTYPE.is_float() { 1.0 } else { T::DTYPE.bounds().1 };
    to.copy_from_slice(from);
    for pixel in bytemuck::cast_slice_mut::<u8, T>(to).chunks_exact_mut(channels) {
        let (colour, alpha) = pixel.split_at_mut(channels - 1);
        let gain = if alpha[0].as_f64() > 0.0 { opaque / alpha[0].as_f64() } else { 0.0 };
        colour.iter_mut().for_each(|value| *value = T::nearest(value.as_f64() * gain));
    }
    Ok(())
}

pub(super) fn is_rgb(info: &Info) -> bool {
    info.channels() >= 3 && !info.colour.bands
}

/// For every page, whose samples have `bits`.
pub(super) fn tags(info: &Info, bits: usize) -> Vec<Entry> {
    let Colour { palette, has_alpha, white_is_zero, .. } = &info.colour;
    let (photometric, colours) = match palette {
        Some(_) => (PALETTE, 1),
        None if is_rgb(info) => (RGB, 3),
        None => (if *white_is_zero { WHITE_IS_ZERO } else { BLACK_IS_ZERO }, 1),
    };
    let mut tags = vec![Entry::shorts(tag::PHOTOMETRIC, &[photometric])];
    if info.channels() > colours {
        let extra = if *has_alpha { STRAIGHT_ALPHA } else { UNSPECIFIED };
        tags.push(Entry::shorts(tag::EXTRA_SAMPLES, &vec![extra; info.channels() - colours]));
    }
    if let Some(palette) = palette {
        // 257 takes 255 to 65,535.
        let part =
            |n: usize| palette.get(n % (1 << bits)).map_or(0, |colour| u16::from(colour[n >> bits]) * 257);
        tags.push(Entry::shorts(tag::COLOUR_MAP, &(0..3 << bits).map(part).collect::<Vec<_>>()));
    }
    tags
}
