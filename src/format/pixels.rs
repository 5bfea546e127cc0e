//! Conversions from the ways in which files store pixels.

use anyhow::Result;
use fearless_simd::dispatch;
use moxcms::{ColorProfile, DataColorSpace, Layout, TransformOptions};

use super::stream::Data;
use crate::image::{Info, ToSrgb, luma};
use crate::kernel::Widening;
use crate::memory::Buffer;
use crate::sample::{DType, Number, with_type};
use crate::simd;

pub(super) fn map_pixels<const FROM: usize, const TO: usize>(
    data: Data,
    pixels: usize,
    map: impl Fn([u8; FROM]) -> [u8; TO] + Send + 'static,
) -> Data {
    data.mapped(pixels, FROM, TO, move |from, to| {
        dispatch!(simd::level(), _ => {
            for (to, &from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
                *to = map(from);
            }
        });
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
    let colours = info.colour.palette.as_deref().unwrap_or_default();
    // Decoders show an index past the palette's end as black.
    let palette: [[u8; 4]; 256] = std::array::from_fn(|index| *colours.get(index).unwrap_or(&[0, 0, 0, 255]));
    if info.colour.palette_has_alpha() {
        return map_pixels(data, info.bytes(), move |[index]| palette[usize::from(index)]);
    }
    data.mapped(info.bytes(), 1, 3, move |indices, rgb| {
        // Four bytes are copied in one step, and the next pixel overwrites the fourth.
        let Some((&last, others)) = indices.split_last() else { return Ok(()) };
        for (at, &index) in others.iter().enumerate() {
            rgb[3 * at..3 * at + 4].copy_from_slice(&palette[usize::from(index)]);
        }
        rgb[3 * others.len()..].copy_from_slice(&palette[usize::from(last)][..3]);
        Ok(())
    })
}

/// Spreads samples that run from 0 to `white` over 0 to 255.
pub(crate) fn spread(data: Data, info: &Info, white: u8) -> Data {
    rescale(data, info, white, u8::MAX)
}

/// Gives spread samples their stored numbers back.
pub(crate) fn unspread(data: Data, info: &Info) -> Data {
    rescale(data, info, u8::MAX, info.values.spread_from.unwrap_or(u8::MAX))
}

fn rescale(data: Data, info: &Info, from: u8, to: u8) -> Data {
    let [from, to] = [from, to].map(usize::from);
    let scaled: [u8; 256] = std::array::from_fn(|value| ((value.min(from) * to + from / 2) / from) as u8);
    map_pixels(data, info.bytes(), move |[value]| [scaled[usize::from(value)]])
}

/// Gives each pixel of `info` its alpha, which is 0 where its other samples are the bytes of `key`.
pub(super) fn add_keyed_alpha(data: Data, info: &Info, key: &[u8]) -> Data {
    fn keyed<const FROM: usize, const TO: usize>(data: Data, bytes: usize, key: &[u8]) -> Data {
        let key: [u8; FROM] = std::array::from_fn(|at| key[at]);
        map_pixels(data, bytes / TO, move |colour| {
            let mut pixel = [if colour == key { 0 } else { u8::MAX }; TO];
            pixel[..FROM].copy_from_slice(&colour);
            pixel
        })
    }
    match key.len() {
        1 => keyed::<1, 2>(data, info.bytes(), key),
        2 => keyed::<2, 4>(data, info.bytes(), key),
        3 => keyed::<3, 4>(data, info.bytes(), key),
        _ => keyed::<6, 8>(data, info.bytes(), key),
    }
}

pub(crate) fn widen(data: Data, info: &Info, widening: Widening) -> Data {
    let dtype = info.dtype;
    let [from, to] = widening.channels.map(|channels| channels * dtype.size());
    data.mapped(info.bytes() / from, from, to, move |narrow, wide| {
        widening.apply(simd::level(), dtype, narrow, wide);
        Ok(())
    })
}

pub(crate) fn to_srgb(data: Data, info: &Info, conversion: ToSrgb) -> Data {
    let bytes = info.pixel_bytes();
    data.mapped(info.bytes() / bytes, bytes, bytes, move |from, to| conversion.convert(from, to))
}

/// Replaces red, green and blue with their luma. Alpha stays.
pub(crate) fn to_grey(data: Data, info: &Info) -> Data {
    /// The weights of `luma` in 16-bit fixed point, as Pillow rounds it.
    const WEIGHTS: [u32; 3] = [19595, 38470, 7471];
    let of_bytes = |[red, green, blue]: [u8; 3]| {
        let sum = u32::from(red) * WEIGHTS[0] + u32::from(green) * WEIGHTS[1] + u32::from(blue) * WEIGHTS[2];
        ((sum + (1 << 15)) >> 16) as u8
    };
    let (channels, bytes) = (info.channels(), info.pixel_bytes());
    let pixels = info.bytes() / bytes;
    match (info.dtype, channels) {
        (DType::U8, 3) => map_pixels(data, pixels, move |colour| [of_bytes(colour)]),
        (DType::U8, _) => {
            map_pixels(data, pixels, move |[red, green, blue, alpha]| [of_bytes([red, green, blue]), alpha])
        }
        (dtype, _) => {
            let convert = with_type!(dtype, T => to_luma::<T> as fn(&[u8], &mut [u8], usize));
            data.mapped(pixels, bytes, bytes - 2 * dtype.size(), move |colours, greys| {
                convert(colours, greys, channels);
                Ok(())
            })
        }
    }
}

fn to_luma<T: Number>(colours: &[u8], greys: &mut [u8], channels: usize) {
    let (colours, greys) = (bytemuck::cast_slice::<u8, T>(colours), bytemuck::cast_slice_mut::<u8, T>(greys));
    dispatch!(simd::level(), _ => {
        for (grey, colour) in greys.chunks_exact_mut(channels - 2).zip(colours.chunks_exact(channels)) {
            // Any alpha is the last sample of both.
            grey[channels - 3] = colour[channels - 1];
            grey[0] = T::nearest(luma([colour[0], colour[1], colour[2]].map(T::as_f64)));
        }
    });
}

/// What one step of packed grey is worth once it is spread over 0 to 255.
pub(super) fn step(bits: u8) -> u8 {
    255 / ((1 << bits) - 1)
}

/// Samples of 1, 2 or 4 bits, highest bits first, to one byte each. They are multiplied by `step`.
pub(super) fn unpack_bits(packed: &[u8], bits: u8, step: u8, samples: &mut [u8]) {
    fn unpack<const PER_BYTE: usize>(packed: &[u8], step: u8, samples: &mut [u8]) {
        let bits = 8 / PER_BYTE;
        let of = |byte: u8| std::array::from_fn(|nth| (byte << (nth * bits) >> (8 - bits)) * step);
        let (groups, rest) = samples.as_chunks_mut::<PER_BYTE>();
        groups.iter_mut().zip(packed).for_each(|(group, &byte)| *group = of(byte));
        if !rest.is_empty() {
            rest.copy_from_slice(&of(packed[groups.len()])[..rest.len()]);
        }
    }
    match bits {
        1 => unpack::<8>(packed, step, samples),
        2 => unpack::<4>(packed, step, samples),
        _ => unpack::<2>(packed, step, samples),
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
