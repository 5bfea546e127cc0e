//! Conversions from the ways in which files store pixels.

use anyhow::Result;
use moxcms::{ColorProfile, DataColorSpace, Layout, TransformOptions};

use super::stream::Data;
use crate::image::Info;
use crate::memory::Buffer;

fn map_pixels<const FROM: usize, const TO: usize>(
    data: Data,
    pixels: usize,
    map: impl Fn([u8; FROM]) -> [u8; TO] + Send + 'static,
) -> Data {
    data.mapped(pixels, FROM, TO, move |from, to| {
        to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0).for_each(|(to, &from)| *to = map(from));
        Ok(())
    })
}

/// Converts to sRGB through the profile, or without one by the plain formula that viewers use.
/// JPEG stores ink `inverted`, with 255 for none.
pub(super) fn cmyk_to_rgb(data: Data, pixels: usize, profile: Option<Vec<u8>>, inverted: bool) -> Data {
    let profile = profile.and_then(|bytes| ColorProfile::new_from_slice(&bytes).ok());
    let Some(profile) = profile.filter(|profile| profile.color_space == DataColorSpace::Cmyk) else {
        return map_pixels(data, pixels, move |stored: [u8; 4]| {
            let [c, m, y, k] = stored.map(|value| u32::from(if inverted { value } else { !value }));
            [c, m, y].map(|paper| ((paper * k + 127) / 255) as u8)
        });
    };
    let mut transform = None;
    data.mapped(pixels, 4, 3, move |ink, rgb| {
        let transform = match &mut transform {
            Some(transform) => transform,
            // moxcms calls any four channels RGBA.
            None => transform.insert(profile.create_transform_8bit(
                Layout::Rgba,
                &ColorProfile::new_srgb(),
                Layout::Rgb,
                TransformOptions::default(),
            )?),
        };
        if inverted {
            ink.iter_mut().for_each(|value| *value = !*value);
        }
        Ok(transform.transform(ink, rgb)?)
    })
}

/// Replaces the indices of a picture that has a palette with its colours.
pub(crate) fn expand_palette(data: Data, info: &Info) -> Data {
    let mut palette = info.colour.palette.clone().unwrap_or_default();
    // Decoders show an index past the palette's end as black.
    palette.resize(256, [0, 0, 0, 255]);
    let colour = move |[index]: [u8; 1]| palette[usize::from(index)];
    match info.colour.palette_has_alpha() {
        true => map_pixels(data, info.bytes(), colour),
        false => map_pixels(data, info.bytes(), move |index| {
            let [red, green, blue, _] = colour(index);
            [red, green, blue]
        }),
    }
}

/// Spreads packed samples over 0 to 255.
pub(super) fn spread(data: Data, info: &Info) -> Data {
    let step = info.values.spread_by.unwrap_or(1);
    map_pixels(data, info.bytes(), move |[value]: [u8; 1]| [value * step])
}

/// Gives packed samples their stored numbers back.
pub(crate) fn unspread(data: Data, info: &Info) -> Data {
    let step = info.values.spread_by.unwrap_or(1);
    let stored: [u8; 256] = std::array::from_fn(|value| value as u8 / step);
    map_pixels(data, info.bytes(), move |[value]| [stored[usize::from(value)]])
}

/// Repeats a picture's grey as red, green and blue.
pub(crate) fn repeat_grey(data: Data, info: &Info) -> Data {
    let (size, from) = (info.dtype.size(), info.pixel_bytes());
    data.mapped(info.bytes() / from, from, from + 2 * size, move |grey, colour| {
        for (grey, colour) in grey.chunks_exact(from).zip(colour.chunks_exact_mut(from + 2 * size)) {
            colour[2 * size..].copy_from_slice(grey);
            colour[..size].copy_from_slice(&grey[..size]);
            colour[size..2 * size].copy_from_slice(&grey[..size]);
        }
        Ok(())
    })
}

/// What one step of packed grey is worth once it is spread over 0 to 255.
pub(super) fn step(bits: u8) -> u8 {
    255 / ((1 << bits) - 1)
}

/// Samples of 1, 2 or 4 bits, highest bits first, to one byte each.
pub(super) fn unpack_bits(packed: &[u8], bits: u8, samples: &mut [u8]) {
    for (samples, &byte) in samples.chunks_mut(usize::from(8 / bits)).zip(packed) {
        for (sample, nth) in samples.iter_mut().zip(0..) {
            *sample = byte << (nth * bits) >> (8 - bits);
        }
    }
}

/// The reverse, for rows of `width` samples, each of which starts on a byte.
pub(super) fn pack_rows(rows: &[u8], width: usize, bits: u8, packed: &mut Buffer) -> Result<()> {
    // Spread grey repeats its bits, so the lowest serve for it as they do for indices.
    let (mask, per_byte) = ((1 << bits) - 1, usize::from(8 / bits));
    let groups = rows.chunks_exact(width).flat_map(|row| row.chunks(per_byte));
    for (samples, byte) in groups.zip(packed.set_len(rows.len() / width * width.div_ceil(per_byte))?) {
        *byte =
            samples.iter().zip(1..).fold(0, |byte, (sample, nth)| byte | (sample & mask) << (8 - nth * bits));
    }
    Ok(())
}
