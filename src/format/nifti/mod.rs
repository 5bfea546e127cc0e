//! NIfTI-1, NIfTI-2 and Analyze 7.5: single files and pairs, plain or gzipped.

mod codes;
mod datatype;
mod extensions;
mod forms;
mod header;
mod pair;
mod read;
mod write;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Decoding, Encoding, Input, Pump, Sink, Source, StatedAffine, mgh};
use crate::image::Info;

pub(super) struct Nifti {
    about: About,
    packaging: pair::Packaging,
}

pub(super) static PLAIN: Nifti = Nifti::new(&["nii", "nifti"], &[".nii"], false, false);
pub(super) static GZIPPED: Nifti = Nifti::new(&["nii.gz"], &[".nii.gz"], false, true);
pub(super) static PAIR: Nifti = Nifti::new(&["hdr"], &[".hdr", ".img"], true, false);
pub(super) static GZIPPED_PAIR: Nifti = Nifti::new(&["hdr.gz"], &[".hdr.gz", ".img.gz"], true, true);

impl Nifti {
    const fn new(
        keywords: &'static [&str],
        endings: &'static [&str],
        is_pair: bool,
        is_gzipped: bool,
    ) -> Self {
        let settings: &[&str] = if is_gzipped { &["compression"] } else { &[] };
        let holds = Capabilities { scaling: true, settings, ..Capabilities::VOLUME };
        Self {
            about: About { name: "NIfTI", keywords, endings, holds },
            packaging: pair::Packaging { is_pair, is_gzipped },
        }
    }
}

impl Codec for Nifti {
    fn about(&self) -> &About {
        &self.about
    }

    fn sniff(&self, input: &Input, start: &[u8]) -> bool {
        // An .mgz file is gzip too.
        read::recognises(start) && !mgh::recognises(input) || pair::header_beside(&input.path).is_some()
    }

    /// Any of the four opens them all, since only the header tells which one a file is.
    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let (info, data, packaging, version) = read::open(input)?;
        let codec = [[&PLAIN, &GZIPPED], [&PAIR, &GZIPPED_PAIR]][usize::from(packaging.is_pair)]
            [usize::from(packaging.is_gzipped)];
        Ok(Source {
            version: Some(version.name()),
            compressed: packaging.is_gzipped,
            ..Source::new(codec, info, data)
        })
    }

    fn check(&self, info: &Info) -> Result<()> {
        datatype::code(info).map(drop)
    }

    fn write(&self, info: &Info, encoding: Encoding, sinks: &mut [Sink], pump: &mut dyn Pump) -> Result<()> {
        write::write(info, self.packaging, encoding, sinks, pump)
    }

    fn stated_affines(&self, info: &Info) -> Vec<StatedAffine> {
        let Some((header, _)) = info.native::<header::Header>() else { return Vec::new() };
        let forms =
            [("qform", header.qform_code, header.qform()), ("sform", header.sform_code, header.sform())];
        forms.map(|(name, code, affine)| StatedAffine { name, code: code.max(0.0) as i32, affine }).into()
    }

    fn files(&self, path: &Path) -> Vec<PathBuf> {
        if self.packaging.is_pair { pair::names(path).into() } else { vec![path.to_owned()] }
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        let found: Vec<PathBuf> =
            [pair::HEADER, pair::VOXELS].iter().flat_map(|&part| pair::find(path, part)).collect();
        if found.is_empty() { vec![path.to_owned()] } else { found }
    }
}
