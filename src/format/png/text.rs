//! The text chunks that hold EXIF or XMP, as ImageMagick, GIMP and Exiv2 write them.

use std::io::Read;

use sirocco::{Format, inflate};

use super::chunks::XMP_START;
use crate::format::{exif, xmp};
use crate::image::Info;

/// Far more than any metadata takes.
const MOST_INFLATED_BYTES: u64 = 16 << 20;

type Chunk = ([u8; 4], Vec<u8>);

/// The chunks of metadata to write. EXIF and XMP that came as text get their own chunks, where they
/// are brought up to date and lose their thumbnails.
pub(super) fn metadata_chunks(info: &Info) -> Vec<Chunk> {
    let (mut exif_block, mut xmp_packet, mut others) = (None, None, Vec::new());
    for chunk @ (_, content) in &info.metadata.png_chunks {
        match content.split(|&byte| byte == 0).next().unwrap_or_default() {
            b"Raw profile type exif" | b"Raw profile type APP1" => {
                exif_block = exif_block.or(raw_profile(chunk))
            }
            b"Raw profile type xmp" => xmp_packet = xmp_packet.or(raw_profile(chunk)),
            b"XML:com.adobe.xmp" => xmp_packet = xmp_packet.or(text(chunk)),
            // Photoshop's resources, with a thumbnail. Their IPTC comes in a chunk of its own too.
            b"Raw profile type 8bim" => {}
            _ => others.push(chunk.clone()),
        }
    }
    let from_text = exif_block.filter(|_| info.metadata.exif.is_none());
    let exif = from_text.and_then(|block| exif::refreshed(&block, info)).or_else(|| exif::to_write(info));
    let xmp = xmp::to_write(info).or_else(|| xmp::refreshed(&xmp_packet?, info));
    let (exif, xmp) =
        (exif.map(|exif| (*b"eXIf", exif)), xmp.map(|xmp| (*b"iTXt", [XMP_START, &xmp].concat())));
    exif.into_iter().chain(xmp).chain(others).collect()
}

/// What follows the keyword, inflated.
fn text((name, content): &Chunk) -> Option<Vec<u8>> {
    let after_zeros = |bytes, count| <[u8]>::splitn(bytes, count + 1, |&byte| byte == 0).nth(count);
    let (is_compressed, stored) = match (name, after_zeros(content, 1)?) {
        (b"zTXt", [_method, stored @ ..]) => (true, stored),
        // A language and a translated keyword come first.
        (b"iTXt", [flag, _method, rest @ ..]) => (*flag != 0, after_zeros(rest, 2)?),
        (_, stored) => (false, stored),
    };
    if !is_compressed {
        return Some(stored.to_vec());
    }
    let mut text = Vec::new();
    inflate::Reader::new(Format::Zlib, stored).take(MOST_INFLATED_BYTES).read_to_end(&mut text).ok()?;
    Some(text)
}

/// The text is a name, a length, and lines of hexadecimal digits.
fn raw_profile(chunk: &Chunk) -> Option<Vec<u8>> {
    let text = String::from_utf8(text(chunk)?).ok()?;
    let digits: String = text.split_ascii_whitespace().skip(2).collect();
    (0..digits.len() / 2).map(|at| u8::from_str_radix(digits.get(2 * at..2 * at + 2)?, 16).ok()).collect()
}
