//! Opens a WebP, and collects its metadata.

use anyhow::Result;

use super::Webp;
use crate::format::{Data, Input, Source, exif};
use crate::image::Info;
use crate::memory;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

pub(super) fn open(input: &Input) -> Result<Source> {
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
    let lossy = matches!(features.format(), Some(webp::BitstreamFormat::Lossy));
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
    Ok(Source { held_whole: true, lossy, ..Source::new(&Webp, info, data) })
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
