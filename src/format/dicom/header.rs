//! What stands before each attribute's value (PS3.5, 7.1).

use std::io::{self, Read};

use super::tags::{ITEM, Tag};

/// A value representation: the two letters that name a value's type.
pub(super) type Vr = [u8; 2];

pub(super) const UNKNOWN: Vr = *b"UN";
pub(super) const WORDS: Vr = *b"OW";
/// The types whose length has 16 bits. All others have 32, and so will any that are yet to come.
const SHORT_VRS: &str = "AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US";
const LONG_VRS: &str = "OB OD OF OL OV OW SQ SV UC UN UR UT UV";

fn is_among(vr: Vr, list: &str) -> bool {
    list.as_bytes().chunks(3).any(|listed| listed[..2] == vr)
}

pub(super) fn is_vr(letters: [u8; 2]) -> bool {
    is_among(letters, SHORT_VRS) || is_among(letters, LONG_VRS)
}

/// Whether headers state each value's type, and their byte order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coding {
    Implicit,
    Explicit,
    BigEndian,
}

impl Coding {
    /// The bytes of a number, the lowest first.
    pub(super) fn number<const N: usize>(self, reader: &mut impl Read) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        reader.read_exact(&mut bytes)?;
        if self == Self::BigEndian {
            bytes.reverse();
        }
        Ok(bytes)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub tag: Tag,
    pub vr: Vr,
    /// None where the value goes on up to a delimiter.
    pub len: Option<usize>,
}

impl Header {
    pub(super) fn read(reader: &mut impl Read, coding: Coding) -> io::Result<Self> {
        const UNDEFINED_LENGTH: u32 = u32::MAX;
        let short = |reader: &mut _| coding.number(reader).map(u16::from_le_bytes);
        let (tag, mut vr) = (Tag(short(reader)?, short(reader)?), UNKNOWN);
        // Items and their delimiters never state a type.
        if coding != Coding::Implicit && tag.0 != ITEM.0 {
            reader.read_exact(&mut vr)?;
            let len_or_padding = short(reader)?;
            if is_among(vr, SHORT_VRS) {
                return Ok(Self { tag, vr, len: Some(len_or_padding.into()) });
            }
        }
        let len = u32::from_le_bytes(coding.number(reader)?);
        Ok(Self {
            tag,
            vr: if is_vr(vr) { vr } else { UNKNOWN },
            len: (len != UNDEFINED_LENGTH).then_some(len as usize),
        })
    }
}
