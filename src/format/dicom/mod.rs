//! DICOM, which is read and never written.
//!
//! A file is a list of *attributes*, each named by a *tag*, and ends with the pixels of one or more
//! *frames*. A volume is the frames of one *series*, in the order of their positions. Only attributes
//! about pixels and geometry are ever read, so nothing about the patient can reach an output.

mod attributes;
mod decode;
mod file;
mod frame;
mod geometry;
mod header;
mod layout;
mod parser;
mod series;
mod syntax;
mod tags;
mod values;
mod volume;

use std::path::PathBuf;

use anyhow::Result;

use super::codec::{About, Codec};
use super::{Capabilities, Decoding, Input, Source};
use crate::problem::refuse;
use file::ImageFile;

pub(crate) use file::is_dicom;
pub(crate) use series::series_among;

pub(super) struct Dicom;

impl Codec for Dicom {
    fn about(&self) -> &About {
        &About { name: "DICOM", keywords: &["dicom"], endings: file::ENDINGS, holds: Capabilities::VOLUME }
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        parser::start_of_attributes(start).is_some()
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        let Some(file) = ImageFile::read(input)? else {
            refuse!("it is a DICOM file without pixels, such as a report or a DICOMDIR"; "name a slice, or the folder of a series");
        };
        source_of(vec![file.holding(input)])
    }
}

/// The one series among `files`, unless they hold no DICOM image.
pub(super) fn open_series(files: &[PathBuf]) -> Result<Option<Source>> {
    series::only_series(files)?.map(source_of).transpose()
}

fn source_of(files: Vec<ImageFile>) -> Result<Source> {
    volume::open(files).map(|(info, data)| Source::new(&Dicom, info, data))
}
