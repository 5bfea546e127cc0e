//! Walks the chunks of a PNG, and checks the ancillary ones before anything believes them.

use std::io::{ErrorKind, Read};

use anyhow::Result;
use sirocco::{Format, inflate};

use crate::format::Input;
use crate::problem::{damaged, refuse};

pub(super) const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// How the international text chunk that holds XMP starts when it is not compressed.
pub(super) const XMP_START: &[u8] = b"XML:com.adobe.xmp\0\0\0\0\0";
const SIGNATURE_BYTES: usize = 8;
/// A chunk's length and name come before its content, and its CRC after.
const HEAD_BYTES: usize = 8;
const CRC_BYTES: usize = 4;

/// Without one of these, the picture has other colours, transparency, orientation or frames.
const SHAPING: [&[u8; 4]; 10] =
    [b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"tRNS", b"eXIf", b"acTL"];

/// As much as a JPEG can hold. Printers' profiles, the largest in use, take a few megabytes.
const MOST_PROFILE_BYTES: usize = 16 << 20;

/// Hands `visit` the name and content of each ancillary chunk whose CRC is right. Some may follow the
/// pixels, whose place it returns.
pub(super) fn for_each_ancillary(
    input: &Input,
    mut visit: impl FnMut([u8; 4], Vec<u8>) -> Result<()>,
) -> Result<Option<usize>> {
    let (mut at, mut pixels_at) = (SIGNATURE_BYTES, None);
    loop {
        let mut head = [[0; 4]; 2];
        input.read_at(at, head.as_flattened_mut())?;
        let (len, name) = (u32::from_be_bytes(head[0]) as usize, head[1]);
        match &name {
            b"IEND" => return Ok(pixels_at),
            b"IDAT" => pixels_at = pixels_at.or(Some(at)),
            b"CgBI" => {
                refuse!("it is an iOS-optimised PNG (CgBI), which is not standard"; "revert it with 'pngcrush -revert-iphone-optimizations'")
            }
            // The decoder checks these itself.
            b"IHDR" | b"PLTE" | b"fdAT" => {}
            _ => {
                if let Some(content) = checked(name, input.bytes(at + HEAD_BYTES, len + CRC_BYTES)?)? {
                    visit(name, content)?;
                }
            }
        }
        at += HEAD_BYTES + len + CRC_BYTES;
    }
}

/// `bytes` without the CRC at their end. None if that is wrong, and the picture is the same without the chunk.
fn checked(name: [u8; 4], mut bytes: Vec<u8>) -> Result<Option<Vec<u8>>> {
    let stated = bytes.split_off(bytes.len() - CRC_BYTES);
    let fits = |name: &[u8; 4]| {
        let mut crc = crc32fast::Hasher::new();
        crc.update(name);
        crc.update(&bytes);
        crc.finalize().to_be_bytes() == *stated
    };
    if fits(&name) {
        return Ok(Some(bytes));
    }
    // The damage may be in the name, and the CRC then tells what that was.
    match SHAPING.into_iter().find(|&shaping| *shaping == name || fits(shaping)) {
        Some(shaping) => Err(damaged(format!("its {} chunk has a wrong checksum", shaping.escape_ascii()))),
        None => Ok(None),
    }
}

/// The ICC profile in an iCCP chunk. None if it was written wrongly, since viewers then ignore it too.
pub(super) fn inflate_profile(content: &[u8]) -> Result<Option<Vec<u8>>> {
    // A title ends with 0, and another 0 stands for deflate.
    let after_title = content.splitn(2, |&byte| byte == 0).nth(1);
    let Some([0, compressed @ ..]) = after_title else { return Ok(None) };
    let (mut profile, inflated) = (Vec::new(), inflate::Reader::new(Format::Zlib, compressed));
    match inflated.take(MOST_PROFILE_BYTES as u64 + 1).read_to_end(&mut profile) {
        Ok(..=MOST_PROFILE_BYTES) => Ok(Some(profile)),
        Ok(_) => {
            refuse!("its colour profile inflates to over {} MiB", MOST_PROFILE_BYTES >> 20; "remove the profile, for example with 'exiftool -icc_profile='")
        }
        Err(error) if error.kind() == ErrorKind::OutOfMemory => Err(error.into()),
        Err(_) => Ok(None),
    }
}
