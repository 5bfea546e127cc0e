//! WebP. Its codecs take whole pictures, which are at most 16,383 pixels a side.

mod decode;
mod libwebp;
mod read;
mod reduce;
mod write;

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Decoding, Encoding, Input, Pump, Sink, Source};
use crate::image::Info;

pub(super) struct Webp;

impl Codec for Webp {
    fn about(&self) -> &About {
        &About {
            name: "WebP",
            keywords: &["webp"],
            endings: &[".webp"],
            holds: Capabilities {
                longest_side: 16_383,
                grey: false,
                written_whole: true,
                settings: &["quality", "lossless", "keep_metadata"],
                ..Capabilities::PICTURE
            },
        }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP")
    }

    fn open(&self, input: &Input, decoding: Decoding) -> Result<Source> {
        read::open(input, decoding)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, encoding, sinks[0], pump)
    }
}
