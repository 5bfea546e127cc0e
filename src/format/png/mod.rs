//! PNG. The `png` crate reads headers and the rarer kinds of pixels. Rows are filtered here, which
//! lets bands be deflated in parallel, and plain ones be unfiltered many at a time.

mod chunks;
mod filter;
mod read;
mod rows;
mod text;
mod write;

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Decoding, Encoding, Input, Palettes, Pump, Sink, Source};
use crate::image::Info;
use crate::sample::DType;

pub(super) struct Png;

impl Codec for Png {
    fn about(&self) -> &About {
        &About {
            name: "PNG",
            keywords: &["png"],
            endings: &[".png"],
            holds: Capabilities {
                dtypes: &[DType::U8, DType::U16],
                longest_side: i32::MAX as usize,
                palettes: Palettes::WithAlpha,
                packed_bits: true,
                colour_chunks: true,
                settings: &["compression", "keep_metadata"],
                ..Capabilities::PICTURE
            },
        }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(chunks::SIGNATURE)
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        read::open(&Self, input)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, encoding, sinks[0], pump)
    }
}
