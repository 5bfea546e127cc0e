//! How a frame's samples are stored (PS3.3, C.7.6.3).

use anyhow::Result;

use super::attributes::Attributes;
use super::tags;
use crate::problem::{damaged, refuse};

/// Each sample is some of the bits of a *word*.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    /// 1, 2 or 4.
    pub word_bytes: usize,
    pub bits: u32,
    /// The bits of a word that lie below its sample.
    pub low_bits: u32,
    pub is_signed: bool,
    /// Whether plain pixels hold one channel after another.
    pub is_planar: bool,
    /// Whether the channels are luma and chroma, which JPEG 2000's own transforms do not count as.
    pub is_ycbcr: bool,
}

impl Layout {
    pub(super) fn of(attributes: &Attributes) -> Result<Self> {
        let count = |tag| attributes.count(tag);
        let needed = |tag| {
            count(tag)
                .filter(|&count| count > 0)
                .ok_or_else(|| damaged("it does not state the size of its pixels"))
        };
        let (word_bits, channels) =
            (needed(tags::BITS_ALLOCATED)?, count(tags::SAMPLES_PER_PIXEL).unwrap_or(1));
        let colours = attributes.text(tags::PHOTOMETRIC_INTERPRETATION);
        let is_ycbcr = matches!(colours, "YBR_FULL" | "YBR_FULL_422");
        match (channels, word_bits, colours) {
            (1, _, "PALETTE COLOR") => {
                refuse!("its pixels are indices into a palette"; "convert it with gdcmconv --apply-lut first")
            }
            (1, 8 | 16 | 32, _) | (3, 8 | 16, "RGB" | "YBR_RCT" | "YBR_ICT") => {}
            (3, 8, _) if is_ycbcr => {}
            (1, _, _) => {
                refuse!("its samples have {word_bits} bits, and upsamp reads 8, 16 and 32"; "convert it to NIfTI first, a segmentation with dcmqi")
            }
            _ => {
                refuse!("its {channels} channels are not RGB or full-range YCbCr"; "convert it to NIfTI or TIFF first")
            }
        }
        let bits =
            count(tags::BITS_STORED).filter(|bits| (1..=word_bits).contains(bits)).unwrap_or(word_bits);
        let end = count(tags::HIGH_BIT).map(|high| high + 1).filter(|end| (bits..=word_bits).contains(end));
        Ok(Self {
            width: needed(tags::COLUMNS)?,
            height: needed(tags::ROWS)?,
            channels,
            word_bytes: word_bits / 8,
            bits: bits as u32,
            low_bits: end.map_or(0, |end| end - bits) as u32,
            is_signed: count(tags::PIXEL_REPRESENTATION) == Some(1),
            is_planar: channels > 1 && count(tags::PLANAR_CONFIGURATION) == Some(1),
            is_ycbcr: channels > 1 && is_ycbcr,
        })
    }

    pub(super) fn size(&self) -> [usize; 3] {
        [self.width, self.height, self.channels]
    }

    pub(super) fn samples(&self) -> usize {
        self.size().iter().product()
    }

    pub(super) fn frame_bytes(&self) -> usize {
        self.samples() * self.word_bytes
    }

    /// The lowest and the highest sample that it can hold.
    pub(super) fn bounds(&self) -> [f64; 2] {
        let count = f64::from(self.bits).exp2();
        if self.is_signed { [-count / 2.0, count / 2.0 - 1.0] } else { [0.0, count - 1.0] }
    }
}
