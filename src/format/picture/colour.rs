//! Conversions from the ways in which files store pixels.

use moxcms::{ColorProfile, DataColorSpace, Layout, TransformOptions};

use crate::format::Data;

pub(super) fn map_pixels<const FROM: usize, const TO: usize>(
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
pub(crate) fn cmyk_to_rgb(data: Data, pixels: usize, profile: Option<Vec<u8>>, inverted: bool) -> Data {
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

/// What one step of a packed sample is worth: grey is spread over 0 to 255, indices are not.
fn step(bits: u8, indexed: bool) -> u8 {
    if indexed { 1 } else { 255 / ((1 << bits) - 1) }
}

/// Samples of 1, 2 or 4 bits, highest bits first, to one byte each.
pub(crate) fn unpack_bits(packed: &[u8], bits: u8, indexed: bool, samples: &mut [u8]) {
    let step = step(bits, indexed);
    for (samples, &byte) in samples.chunks_mut(usize::from(8 / bits)).zip(packed) {
        for (sample, nth) in samples.iter_mut().zip(0..) {
            *sample = (byte << (nth * bits) >> (8 - bits)) * step;
        }
    }
}

pub(crate) fn pack_bits(samples: &[u8], bits: u8, indexed: bool, packed: &mut [u8]) {
    // Spread grey repeats its bits, so the lowest serve for both kinds.
    let mask = 255 / step(bits, false);
    debug_assert!(samples.iter().all(|sample| (sample & mask) * step(bits, indexed) == *sample));
    for (samples, byte) in samples.chunks(usize::from(8 / bits)).zip(packed) {
        *byte =
            samples.iter().zip(1..).fold(0, |byte, (sample, nth)| byte | (sample & mask) << (8 - nth * bits));
    }
}
