//! JPEG. Plain files are coded here, since the codec is most of the time that a resize takes.
//! zune-jpeg reads the other kinds.

mod colour;
mod dct;
mod decode;
mod encode;
mod frame;
mod general;
mod groups;
mod huffman;
mod parts;
mod read;
mod scan;
mod standard;
mod symbols;
#[cfg(test)]
mod tests;
mod write;

use anyhow::Result;

pub(super) use {read::open, write::write};

use crate::problem::damaged;

const FRAME: u8 = 0xc0;
const EXTENDED_FRAME: u8 = 0xc1;
const PROGRESSIVE_FRAME: u8 = 0xc2;
const CODES: u8 = 0xc4;
/// The first of eight.
const RESTART: u8 = 0xd0;
const START: u8 = 0xd8;
const END: u8 = 0xd9;
const SCAN: u8 = 0xda;
const STEPS: u8 = 0xdb;
const RESTART_INTERVAL: u8 = 0xdd;
const APP0: u8 = 0xe0;
const APP1: u8 = 0xe1;
const APP2: u8 = 0xe2;
const IPTC: u8 = 0xed;
const ADOBE: u8 = 0xee;
const COMMENT: u8 = 0xfe;

const JFIF_START: &[u8] = b"JFIF\0";
const PROFILE_START: &[u8] = b"ICC_PROFILE\0";
const XMP_START: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

type Segment<'a> = (u8, &'a [u8]);

/// The segments up to and including the first scan's header, and the bytes after those.
fn segments(file: &[u8]) -> Result<(Vec<Segment<'_>>, &[u8])> {
    let (mut rest, mut found) = (file.get(2..).unwrap_or_default(), Vec::new());
    loop {
        match *rest {
            [0xff, marker @ 0xc0..=0xfe, high, low, ..] => {
                let end = 2 + usize::from(u16::from_be_bytes([high, low]));
                found.push((marker, rest.get(4..end).ok_or_else(|| damaged("it ends too early"))?));
                rest = &rest[end..];
                if marker == SCAN {
                    return Ok((found, rest));
                }
            }
            // Padding, and the stray bytes that some cameras leave between segments.
            [_, _, ..] => rest = &rest[1..],
            _ => return Err(damaged("it ends too early")),
        }
    }
}

/// Whether `marker` starts a frame header, of any kind.
fn is_frame(marker: u8) -> bool {
    (FRAME..FRAME + 16).contains(&marker) && ![CODES, 0xc8, 0xcc].contains(&marker)
}

fn segment_bytes(marker: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [&[0xff, marker][..], &(content.len() as u16 + 2).to_be_bytes(), &content].concat()
}
