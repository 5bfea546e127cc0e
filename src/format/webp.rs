//! WebP. Its codecs take whole pictures, which are at most 16,383 pixels a side.

use std::io::Cursor;

use anyhow::{Result, anyhow};
use image::codecs::webp::{WebPDecoder, WebPEncoder};
use image::{ExtendedColorType, ImageDecoder};

use super::{Data, Encoding, Format, Header, Input, Picture, Pump, Sink, Source};
use crate::problem::{damaged, refuse};
use crate::sample::DType;

pub(super) fn open(input: &Input) -> Result<Source> {
    let stated = DType::U32.value(&input.bytes(4, 4)?) as usize;
    let file = input.bytes(0, stated + 8)?;
    let mut decoder = WebPDecoder::new(Cursor::new(&file)).map_err(damaged)?;
    if decoder.has_animation() {
        refuse!("it is an animated WebP, and upsamp resizes still pictures"; "split it into frames first, for example with anim_dump");
    }
    let has_alpha =
        webp::BitstreamFeatures::new(&file).ok_or_else(|| damaged("its header does not decode"))?.has_alpha();
    let mut picture = Picture { has_alpha, ..Picture::default() };
    picture.profile = decoder.icc_profile().map_err(damaged)?;
    picture.metadata.xmp = decoder.xmp_metadata().map_err(damaged)?;
    if let Some(exif) = decoder.exif_metadata().map_err(damaged)? {
        picture.set_exif(&exif);
    }
    let (width, height) = decoder.dimensions();
    anyhow::ensure!(
        (1..=1 << 14).contains(&width) && (1..=1 << 14).contains(&height),
        damaged("its size is impossible")
    );
    let header =
        picture.into_header(DType::U8, vec![height as usize, width as usize], 3 + usize::from(has_alpha));
    drop(decoder);
    // libwebp decodes lossy pictures twice as fast as `image` does.
    let data = Data::at_once(header.bytes(), move |pixels| {
        let decoded = webp::Decoder::new(&file).decode().filter(|decoded| decoded.len() == pixels.len());
        pixels.copy_from_slice(&decoded.ok_or_else(|| damaged("its pixels do not decode"))?);
        Ok(())
    });
    Ok(Source { header, data, format: Format::Webp, held_whole: true })
}

/// The header has three or four channels: WebP has no grey.
pub(super) fn write(
    header: &Header,
    picture: &Picture,
    encoding: Encoding,
    sink: Sink,
    pump: &mut dyn Pump,
) -> Result<()> {
    let [_, height, width] = header.lengths().map(|length| length as u32);
    let pixels = pump.collect(header.bytes())?;
    let mut plain = Vec::new();
    if let Some(quality) = encoding.quality {
        let layout = if picture.has_alpha { webp::PixelLayout::Rgba } else { webp::PixelLayout::Rgb };
        let encoded = webp::Encoder::new(&pixels, layout, width, height).encode_simple(false, quality.into());
        plain.extend_from_slice(&encoded.map_err(|error| anyhow!("the WebP encoder failed: {error:?}"))?);
    } else {
        let colour = if picture.has_alpha { ExtendedColorType::Rgba8 } else { ExtendedColorType::Rgb8 };
        WebPEncoder::new_lossless(&mut plain).encode(&pixels, width, height, colour)?;
    }
    let (profile, exif, xmp) =
        (picture.profile_for(false), picture.exif_to_write(header), picture.xmp_to_write());
    if profile.is_none() && exif.is_none() && xmp.is_none() {
        return Ok(sink.write_all(&plain)?);
    }
    // Metadata needs the extended container, which libwebp has begun already if there is alpha.
    let bitstream = &plain[if plain[12..].starts_with(b"VP8X") { 30 } else { 12 }..];
    let flags =
        [(profile.is_some(), 0x20), (picture.has_alpha, 0x10), (exif.is_some(), 0x08), (xmp.is_some(), 0x04)];
    let flags: u32 = flags.iter().map(|&(present, bit)| u32::from(present) * bit).sum();
    let extended =
        [&flags.to_le_bytes()[..], &(width - 1).to_le_bytes()[..3], &(height - 1).to_le_bytes()[..3]]
            .concat();
    let (before, after) = (
        [chunk(b"VP8X", Some(&extended)), chunk(b"ICCP", profile)],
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
