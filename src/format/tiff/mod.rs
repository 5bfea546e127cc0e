//! TIFF. `pixels` knows how samples are stored; the other files know what they mean.
//!
//! | file | job |
//! |---|---|
//! | `pages` | finds the pages that belong to the image |
//! | `imagej`, `ome`, `shaped` | the three dialects in which a stack describes its axes |
//! | `stack` | what those have in common, and the order of the samples |
//! | `colour`, `geo` | the tags of colour, and of a map |
//! | `read`, `write` | put the parts together |

mod colour;
mod geo;
mod imagej;
mod ome;
mod pages;
mod pixels;
mod read;
mod record;
mod shaped;
mod stack;
mod write;

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Decoding, Encoding, Input, Palettes, Pump, Sink, Source, ifd};
use crate::image::{Info, Kind};
use crate::problem::refuse;
use crate::sample::DType::{self, *};

pub(super) struct Tiff {
    about: About,
    /// Whether the description is OME's whatever the input's was.
    is_ome: bool,
}

pub(super) static PLAIN: Tiff = Tiff {
    about: about(
        &["tiff", "tif"],
        &[".tif", ".tiff"],
        &[U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64],
    ),
    is_ome: false,
};
pub(super) static OME: Tiff = Tiff {
    about: about(&["ome.tif"], &[".ome.tif", ".ome.tiff"], &[U8, I8, U16, I16, U32, I32, F32, F64]),
    is_ome: true,
};

const fn about(keywords: &'static [&str], endings: &'static [&str], dtypes: &'static [DType]) -> About {
    let holds = Capabilities {
        kind: Kind::Picture,
        dtypes,
        longest_side: u32::MAX as usize,
        palettes: Palettes::Opaque,
        packed_bits: true,
        settings: &["compression", "keep_metadata", "layout"],
        ..Capabilities::TENSOR
    };
    About { name: "TIFF", keywords, endings, holds }
}

impl Codec for Tiff {
    fn about(&self) -> &About {
        &self.about
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        ifd::is_tiff(start)
    }

    fn open(&self, input: &Input, decoding: Decoding) -> Result<Source> {
        read::open(&PLAIN, input, decoding)
    }

    fn check(&self, info: &Info) -> Result<()> {
        if info.channels() > u16::MAX.into() {
            refuse!("TIFF cannot hold {} samples in a pixel", info.channels(); "write .npy");
        } else if self.is_ome && !ome::holds(info) {
            refuse!("OME-TIFF cannot hold the axes of {}", info.labelled_shape(); "name them with `layout`, or write .tif");
        }
        Ok(())
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, self.is_ome, encoding, sinks[0], pump)
    }
}
