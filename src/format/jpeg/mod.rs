//! JPEG, as ITU-T T.81 defines it. It is coded here, since the codec is most of the time that a resize takes,
//! and since only the decoder can tell that a file is damaged.
//!
//! A picture (a *frame*) has a *component* for each channel, cut into *blocks* of 8 by 8 samples. The DCT
//! turns a block into 64 coefficients: its mean (*DC*) and 63 others (*AC*). They are divided by a
//! *quantisation table*, and coded with *Huffman tables* in one or more *scans*. An *MCU* is the blocks that
//! a scan holds for one patch of the picture.

mod bitstream;
mod blocks;
mod colour;
mod dct;
mod decode;
mod encode;
mod frame;
mod groups;
mod guesses;
mod huffman;
mod marker;
mod medical;
mod multiscan;
mod pairs;
mod parts;
mod passes;
mod photoshop;
mod plane;
mod progression;
mod read;
mod refinement;
mod scan;
mod sequential;
mod standard;
mod symbols;
mod tables;
#[cfg(test)]
mod tests;
mod write;
mod ycbcr;

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Decoding, Encoding, Input, Pump, Sink, Source};
use crate::image::Info;

pub(super) use medical::decode_medical;
pub(super) use read::open_embedded;

pub(super) struct Jpeg;

impl Codec for Jpeg {
    fn about(&self) -> &About {
        &About {
            name: "JPEG",
            keywords: &["jpeg", "jpg"],
            endings: &[".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"],
            holds: Capabilities {
                // libjpeg reads no more.
                longest_side: 65_500,
                alpha: false,
                always_lossy: true,
                settings: &["quality", "subsampling", "background", "keep_metadata"],
                ..Capabilities::PICTURE
            },
        }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(&[0xff, marker::SOI, 0xff])
    }

    fn open(&self, input: &Input, decoding: Decoding) -> Result<Source> {
        read::open(input, decoding)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, encoding, sinks[0], pump)
    }
}
