//! WebP. Its codecs take whole pictures, which are at most 16,383 pixels a side.

use anyhow::{Result, anyhow};
use image::ExtendedColorType;
use image::codecs::webp::WebPEncoder;

use super::codec::{About, Codec};
use super::{Capabilities, Data, Decoding, Encoding, Input, Pump, Sink, Source, exif};
use crate::image::Info;
use crate::memory;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

pub(super) struct Webp;

impl Codec for Webp {
    fn about(&self) -> &About {
        &About {
            name: "WebP",
            keywords: &["webp"],
            endings: &[".webp"],
            holds: Capabilities {
                longest_side: 16_383,
                grey: false,
                written_whole: true,
                settings: &["quality", "keep_metadata"],
                ..Capabilities::PICTURE
            },
        }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP")
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        open(input)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write(info, encoding, sinks[0], pump)
    }
}

fn open(input: &Input) -> Result<Source> {
    let stated = DType::U32.value(&input.bytes(4, 4)?) as usize;
    let file = input.bytes(0, stated + 8)?;
    let features =
        webp::BitstreamFeatures::new(&file).ok_or_else(|| damaged("its header does not decode"))?;
    if features.has_animation() {
        refuse!("it is an animated WebP, and upsamp resizes still pictures"; "split it into frames first, for example with anim_dump");
    }
    let (width, height) = (features.width(), features.height());
    anyhow::ensure!(
        (1..=1 << 14).contains(&width) && (1..=1 << 14).contains(&height),
        damaged("its size is impossible")
    );
    let mut info =
        Info::picture(DType::U8, [height as usize, width as usize], 3 + usize::from(features.has_alpha()));
    info.colour.profile = read_chunk(input, &file, b"ICCP")?;
    info.metadata.xmp = read_chunk(input, &file, b"XMP ")?;
    if let Some(block) = read_chunk(input, &file, b"EXIF")? {
        exif::set(&mut info, &block);
    }
    // libwebp decodes lossy pictures twice as fast as `image` does.
    let data = Data::at_once(info.bytes(), move |pixels| {
        let decoded = webp::Decoder::new(&file).decode().filter(|decoded| decoded.len() == pixels.len());
        let Some(decoded) = decoded else {
            // libwebp does not say whether it ran out of memory. It takes its result, and up to 4 bytes a pixel.
            memory::probe(pixels.len() + 4 * (width * height) as usize)?;
            return Err(damaged("its pixels do not decode"));
        };
        pixels.copy_from_slice(&decoded);
        Ok(())
    });
    Ok(Source { held_whole: true, ..Source::new(&Webp, info, data) })
}

/// The content of the first chunk with this name. `file` is what `input` holds.
fn read_chunk(input: &Input, file: &[u8], wanted: &[u8; 4]) -> Result<Option<Vec<u8>>> {
    // After "RIFF", a length and "WEBP", each chunk has a name and a length, and is padded to an even size.
    let mut at = 12;
    while let Some(head) = file.get(at..at + 8) {
        let (name, len) = (&head[..4], DType::U32.value(&head[4..]) as usize);
        if name == wanted {
            return input.bytes(at + 8, len).map(Some);
        }
        at += 8 + len.next_multiple_of(2);
    }
    Ok(None)
}

/// The picture has three or four channels: WebP has no grey.
fn write(info: &Info, encoding: Encoding, sink: Sink, pump: &mut dyn Pump) -> Result<()> {
    let [_, height, width] = info.lengths().map(|length| length as u32);
    let pixels = pump.collect(info.bytes())?;
    let mut plain = Vec::new();
    if let Some(quality) = encoding.quality {
        let layout = if info.colour.has_alpha { webp::PixelLayout::Rgba } else { webp::PixelLayout::Rgb };
        let encoded = webp::Encoder::new(&pixels, layout, width, height).encode_simple(false, quality.into());
        plain.extend_from_slice(&encoded.map_err(|error| anyhow!("the WebP encoder failed: {error:?}"))?);
    } else {
        let colour = if info.colour.has_alpha { ExtendedColorType::Rgba8 } else { ExtendedColorType::Rgb8 };
        WebPEncoder::new_lossless(&mut plain).encode(&pixels, width, height, colour)?;
    }
    let (profile, exif, xmp) =
        (info.colour.profile_for(false), exif::to_write(info), exif::xmp_to_write(info));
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
