//! Writes a WebP, lossy or lossless.

use anyhow::Result;
use image::ExtendedColorType;
use image::codecs::webp::WebPEncoder;

use super::libwebp::encode_lossy;
use crate::format::{Encoding, Pump, Sink, exif, xmp};
use crate::image::Info;

/// That of libwebp, and of libvips.
const DEFAULT_QUALITY: u8 = 75;

/// The picture has three or four channels: WebP has no grey.
pub(super) fn write(info: &Info, encoding: Encoding, sink: Sink, pump: &mut dyn Pump) -> Result<()> {
    let [_, height, width] = info.lengths().map(|length| length as u32);
    let pixels = pump.collect(info.bytes())?;
    let mut plain = Vec::new();
    if let Some(quality) = encoding.quality.or(encoding.lossy.then_some(DEFAULT_QUALITY)) {
        plain = encode_lossy(&pixels, [width as usize, height as usize], info.colour.has_alpha, quality)?;
    } else {
        let colour = if info.colour.has_alpha { ExtendedColorType::Rgba8 } else { ExtendedColorType::Rgb8 };
        WebPEncoder::new_lossless(&mut plain).encode(&pixels, width, height, colour)?;
    }
    let (profile, exif, xmp) = (info.colour.profile_for(false), exif::to_write(info), xmp::to_write(info));
    if profile.is_none() && exif.is_none() && xmp.is_none() {
        return Ok(sink.write_all(&plain)?);
    }
    // Metadata needs the extended container, which libwebp has begun already if there is alpha.
    let bitstream = &plain[if plain[12..].starts_with(b"VP8X") { 30 } else { 12 }..];
    let flags = [
        (profile.is_some(), 0x20),
        (info.colour.has_alpha, 0x10),
        (exif.is_some(), 0x08),
        (xmp.is_some(), 0x04),
    ];
    let flags: u32 = flags.iter().map(|&(present, bit)| u32::from(present) * bit).sum();
    let extended =
        [&flags.to_le_bytes()[..], &(width - 1).to_le_bytes()[..3], &(height - 1).to_le_bytes()[..3]]
            .concat();
    let (before, after) = (
        [chunk(b"VP8X", Some(&extended)), chunk(b"ICCP", profile.as_deref())],
        [chunk(b"EXIF", exif.as_deref()), chunk(b"XMP ", xmp.as_deref())],
    );
    Ok(sink.write_all(&chunk(
        b"RIFF",
        Some(&[b"WEBP", &before.concat()[..], bitstream, &after.concat()].concat()),
    ))?)
}

fn chunk(name: &[u8; 4], content: Option<&[u8]>) -> Vec<u8> {
    content.map_or(Vec::new(), |content| {
        [name, &(content.len() as u32).to_le_bytes(), content, &[0][..content.len() % 2]].concat()
    })
}
