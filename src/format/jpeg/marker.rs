//! Markers (T.81, table B.1), and the segments that they start. A marker is 0xff and one of these bytes.

use anyhow::Result;

use crate::format::Input;
use crate::problem::damaged;

/// Start of frame: baseline. The next 15 markers, but for `DHT`, `JPG` and `DAC`, start other kinds of frame.
pub(super) const SOF0: u8 = 0xc0;
/// Start of frame: extended sequential, which is baseline with more or wider tables.
pub(super) const SOF1: u8 = 0xc1;
/// Start of frame: progressive.
pub(super) const SOF2: u8 = 0xc2;
/// Define Huffman tables.
pub(super) const DHT: u8 = 0xc4;
/// Reserved.
const JPG: u8 = 0xc8;
/// Start of frame: the first of the arithmetic-coded kinds.
pub(super) const SOF9: u8 = 0xc9;
/// Define arithmetic conditioning.
const DAC: u8 = 0xcc;
const SOF15: u8 = 0xcf;
/// The restart markers, which a scan uses in turn.
pub(super) const RST0: u8 = 0xd0;
pub(super) const RST7: u8 = 0xd7;
/// Start of image.
pub(super) const SOI: u8 = 0xd8;
/// End of image.
pub(super) const EOI: u8 = 0xd9;
/// Start of scan.
pub(super) const SOS: u8 = 0xda;
/// Define quantisation tables.
pub(super) const DQT: u8 = 0xdb;
/// Define restart interval.
pub(super) const DRI: u8 = 0xdd;
/// JFIF.
pub(super) const APP0: u8 = 0xe0;
/// EXIF or XMP.
pub(super) const APP1: u8 = 0xe1;
/// A part of an ICC profile, or the index of further pictures.
pub(super) const APP2: u8 = 0xe2;
/// Apple's curve for a gain map.
pub(super) const APP10: u8 = 0xea;
/// IPTC.
pub(super) const APP13: u8 = 0xed;
/// Adobe's colour transform.
pub(super) const APP14: u8 = 0xee;
/// Comment.
pub(super) const COM: u8 = 0xfe;

pub(super) const JFIF_START: &[u8] = b"JFIF\0";
pub(super) const PROFILE_START: &[u8] = b"ICC_PROFILE\0";
pub(super) const XMP_START: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

/// A marker, and what follows its length.
pub(super) type Segment<'a> = (u8, &'a [u8]);

pub(super) fn is_sof(marker: u8) -> bool {
    (SOF0..=SOF15).contains(&marker) && ![DHT, JPG, DAC].contains(&marker)
}

/// The restart marker that comes after `count` others.
pub(super) fn restart_marker(count: usize) -> u8 {
    RST0 + (count % 8) as u8
}

/// The file from `start` on, up to the end of the next SOS segment or further.
pub(super) fn read_to_scan(input: &Input, start: usize) -> Result<Vec<u8>> {
    /// Enough unless there is much metadata.
    const FIRST_TRY_BYTES: usize = 4 << 10;
    let most = input.len.saturating_sub(start);
    let mut bytes = input.bytes(start, most.min(FIRST_TRY_BYTES))?;
    while bytes.len() < most && segments(&bytes).is_err() {
        bytes = input.bytes(start, most.min(4 * bytes.len()))?;
    }
    Ok(bytes)
}

/// The segments up to and including the first SOS, and the number of bytes up to the end of that.
pub(super) fn segments(bytes: &[u8]) -> Result<(Vec<Segment<'_>>, usize)> {
    let (mut rest, mut found) = (bytes, Vec::new());
    loop {
        match *rest {
            [0xff, RST0..=SOI, ..] => rest = &rest[2..],
            [0xff, EOI, ..] | [] => return Err(damaged("it ends too early")),
            [0xff, marker @ SOF0..=COM, high, low, ..] => {
                // The length counts its own two bytes.
                let end = 2 + usize::from(u16::from_be_bytes([high, low])).max(2);
                found.push((marker, rest.get(4..end).ok_or_else(|| damaged("it ends too early"))?));
                rest = &rest[end..];
                if marker == SOS {
                    return Ok((found, bytes.len() - rest.len()));
                }
            }
            // Padding, and the stray bytes that some cameras leave between segments.
            [_, ..] => rest = &rest[1..],
        }
    }
}

pub(super) fn segment_bytes(marker: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [&[0xff, marker][..], &(content.len() as u16 + 2).to_be_bytes(), &content].concat()
}

/// The high and the low four bits, which often are two fields.
#[inline(always)]
pub(super) fn nibbles(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15]
}
