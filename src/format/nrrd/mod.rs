//! NRRD, as <https://teem.sourceforge.net/nrrd/format.html> defines it, with 3D Slicer's segmentations.

mod header;
mod read;
mod segments;
mod write;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::codec::{About, Codec};
use super::voxels::payload::{Payload, after_lines};
use super::voxels::{detached, position};
use super::{Capabilities, Decoding, Encoding, Format, Input, Pump, Sink, Source};
use crate::image::Info;
use header::Header;

pub(super) struct Nrrd {
    about: About,
    is_detached: bool,
}

pub(super) static ATTACHED: Nrrd = Nrrd::new(&["nrrd"], &[".nrrd"], false);
pub(super) static DETACHED: Nrrd = Nrrd::new(&["nhdr"], &[".nhdr"], true);

impl Nrrd {
    const fn new(keywords: &'static [&str], endings: &'static [&str], is_detached: bool) -> Self {
        let holds = Capabilities { settings: &["compression"], ..Capabilities::VOLUME };
        Self { about: About { name: "NRRD", keywords, endings, holds }, is_detached }
    }
}

impl Codec for Nrrd {
    fn about(&self) -> &About {
        &self.about
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(b"NRRD00")
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let (header, end) = Header::read(input)?;
        let (file, start) = match header.field("data file") {
            Some(name) => (detached::open(&input.path, Format(&DETACHED), name)?, 0),
            None => (input.clone(), end),
        };
        let start = after_lines(&file, start, header.line_skip()?)?;
        let (coding, skip, big_endian) = (header.coding()?, header.byte_skip()?, header.is_big_endian()?);
        let (info, reorder) = read::describe(header, &input.path)?;
        let data = Payload { file, start, coding, skip, big_endian }.read(&info)?;
        let codec = if Format(&DETACHED).ending_of(&input.path).is_some() { &DETACHED } else { &ATTACHED };
        Ok(Source { compressed: coding.is_compressed(), ..Source::new(codec, info, data) }
            .reordered(&reorder))
    }

    fn check(&self, info: &Info) -> Result<()> {
        position::check(info)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, encoding, sinks, pump)
    }

    fn files(&self, path: &Path) -> Vec<PathBuf> {
        detached::files(path, self.is_detached)
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        detached::parts(path, |input| Header::read(input).ok()?.0.field("data file").map(str::to_owned))
    }
}
