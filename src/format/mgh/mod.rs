//! FreeSurfer's MGH: a header, big-endian voxels and a footer. An `.mgz` file is all that in gzip.

mod footer;
mod header;
mod read;
mod write;

use anyhow::Result;

use super::codec::{About, Codec};
use super::voxels::position;
use super::{Capabilities, Decoding, Encoding, Input, Pump, Sink, Source};
use crate::image::Info;
use crate::problem::refuse;
use crate::sample::DType;

pub(super) use read::recognises;

pub(super) struct Mgh {
    about: About,
    is_gzipped: bool,
}

pub(super) static GZIPPED: Mgh = Mgh::new(&["mgz"], &[".mgz", ".mgh.gz"], true);
pub(super) static PLAIN: Mgh = Mgh::new(&["mgh"], &[".mgh"], false);

impl Mgh {
    const fn new(keywords: &'static [&str], endings: &'static [&str], is_gzipped: bool) -> Self {
        let holds = Capabilities {
            dtypes: &[DType::U8, DType::U16, DType::I16, DType::I32, DType::F32],
            settings: if is_gzipped { &["compression"] } else { &[] },
            ..Capabilities::VOLUME
        };
        Self { about: About { name: "MGH", keywords, endings, holds }, is_gzipped }
    }
}

impl Codec for Mgh {
    fn about(&self) -> &About {
        &self.about
    }

    fn sniff(&self, input: &Input, _: &[u8]) -> bool {
        recognises(input)
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let (info, data, compressed) = read::open(input)?;
        Ok(Source { compressed, ..Source::new(if compressed { &GZIPPED } else { &PLAIN }, info, data) })
    }

    fn check(&self, info: &Info) -> Result<()> {
        if info.is_complex() {
            refuse!("MGH cannot hold complex voxels"; "write .nii.gz or .nrrd");
        }
        position::check(info)?;
        write::header_for(info).map(drop)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, self.is_gzipped.then_some(encoding), sinks[0], pump)
    }
}
