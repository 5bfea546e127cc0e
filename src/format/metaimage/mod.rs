//! MetaImage, ITK's own format. Where its documentation and ITK differ, this follows ITK.

mod header;
mod read;
mod write;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::codec::{About, Codec};
use super::voxels::{detached, position};
use super::{Capabilities, Decoding, Encoding, Format, Input, Pump, Sink, Source};
use crate::image::Info;
use header::Header;

pub(super) struct MetaImage {
    about: About,
    is_detached: bool,
}

pub(super) static ATTACHED: MetaImage = MetaImage::new(&["mha"], &[".mha"], false);
pub(super) static DETACHED: MetaImage = MetaImage::new(&["mhd"], &[".mhd"], true);

impl MetaImage {
    const fn new(keywords: &'static [&str], endings: &'static [&str], is_detached: bool) -> Self {
        let holds = Capabilities { settings: &["compression"], ..Capabilities::VOLUME };
        Self { about: About { name: "MetaImage", keywords, endings, holds }, is_detached }
    }
}

impl Codec for MetaImage {
    fn about(&self) -> &About {
        &self.about
    }

    /// The format has no magic bytes, and a header may start with any key.
    fn sniff(&self, input: &Input, start: &[u8]) -> bool {
        let has_key = |key: &&str| memchr::memmem::find(start, key.as_bytes()).is_some();
        let is_named =
            [&ATTACHED, &DETACHED].into_iter().any(|codec| Format(codec).ending_of(&input.path).is_some());
        start.contains(&b'=') && (is_named || ["ObjectType", "NDims"].iter().any(has_key))
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let (header, end) = Header::read(input)?;
        let payload = match header.data_file() {
            Some(name) => read::payload(&header, detached::open(&input.path, Format(&DETACHED), name)?, 0)?,
            None => read::payload(&header, input.clone(), end)?,
        };
        let (info, reorder) = read::describe(header)?;
        let (data, compressed) = (payload.read(&info)?, payload.coding.is_compressed());
        let codec = if Format(&DETACHED).ending_of(&input.path).is_some() { &DETACHED } else { &ATTACHED };
        Ok(Source { compressed, ..Source::new(codec, info, data) }.reordered(&reorder))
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
        detached::parts(path, |input| Header::read(input).ok()?.0.data_file().map(str::to_owned))
    }
}
