//! Opens a WebP, and collects its metadata.

use anyhow::Result;

use super::libwebp::Header;
use super::{Webp, decode};
use crate::format::{Decoding, Input, Source, exif};
use crate::image::Info;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

pub(super) fn open(input: &Input, decoding: Decoding) -> Result<Source> {
    let stated = DType::U32.value(&input.bytes(4, 4)?) as usize;
    let file = input.bytes(0, stated + 8)?;
    let header = Header::of(&file)?;
    if header.is_animated {
        refuse!("it is an animated WebP, and upsamp resizes still pictures"; "split it into frames first, for example with anim_dump");
    }
    let size = [header.height, header.width];
    anyhow::ensure!(
        size.iter().all(|length| (1..=1 << 14).contains(length)),
        damaged("its size is impossible")
    );
    let mut info =
        Info::picture(DType::U8, size.map(|length| length.div_ceil(decoding.reduction)), header.channels());
    info.colour.profile = read_chunk(input, &file, b"ICCP")?;
    info.metadata.xmp = read_chunk(input, &file, b"XMP ")?;
    if let Some(block) = read_chunk(input, &file, b"EXIF")? {
        exif::set(&mut info, &block);
    }
    let source = Source::new(&Webp, info, decode::stream(file, header, decoding));
    // A mean of transparent and opaque pixels would need weights.
    Ok(Source {
        held_whole: true,
        lossy: header.is_lossy,
        reduces: header.is_lossy && !header.has_alpha,
        ..source
    })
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
