//! What it takes to be a format.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::capabilities::Capabilities;
use super::input::Input;
use super::margins::Margins;
use super::pump::{Pump, Sink};
use super::stream::Data;
use crate::image::{Affine, Info, Layout, Reorder};
use crate::problem::problem;

pub(super) struct About {
    /// For messages.
    pub name: &'static str,
    /// For the `format` setting. The first is the main one.
    pub keywords: &'static [&'static str],
    /// In lower case. The first is the one that is written.
    pub endings: &'static [&'static str],
    pub holds: Capabilities,
}

impl About {
    fn unwritable(&self) -> anyhow::Error {
        let instead = if self.holds.for_viewing { ".png" } else { ".nii.gz" };
        problem!(Settings: "upsamp reads {}, and does not write it", self.name; "write {instead}")
    }
}

pub(super) trait Codec: Sync {
    fn about(&self) -> &About;

    /// Whether `input`, whose first bytes are `start`, is of this format.
    fn sniff(&self, input: &Input, start: &[u8]) -> bool;

    /// Reads the header. Samples are decoded only when they are asked for.
    fn open(&self, input: &Input, decoding: Decoding) -> Result<Source>;

    /// Refuses what `Capabilities` cannot express, before any work is done.
    fn check(&self, _: &Info) -> Result<()> {
        Ok(())
    }

    /// Such a format is no choice for an output, and needs no `write`.
    fn is_read_only(&self) -> bool {
        false
    }

    /// `info` is of the format's kind and has passed the checks. `sinks` are those of `files`.
    fn write(&self, _: &Info, _: Encoding, _: &mut [Sink], _: &mut dyn Pump) -> Result<()> {
        Err(self.about().unwritable())
    }

    /// The affines of a file that it has opened, where a header has several.
    fn stated_affines(&self, _: &Info) -> Vec<StatedAffine> {
        Vec::new()
    }

    /// The files that an output at `path` consists of. The first stands for them all.
    fn files(&self, path: &Path) -> Vec<PathBuf> {
        vec![path.to_owned()]
    }

    /// As `files`, for an input: those that exist.
    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        vec![path.to_owned()]
    }
}

/// One of the affines that a header has room for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StatedAffine {
    /// For example `sform`.
    pub name: &'static str,
    /// The header's code for what it is measured against; 0 if it is not set.
    pub code: i32,
    /// The affine, if it is set.
    pub affine: Option<Affine>,
}

/// An opened file.
pub(crate) struct Source {
    pub info: Info,
    pub data: Data,
    /// Where the decoder can save the work for the samples that are cropped away.
    pub margins: Option<Margins>,
    pub format: Format,
    /// The format's version, where that has a name of its own.
    pub version: Option<&'static str>,
    /// Whether the reader holds all of the samples at some point.
    pub held_whole: bool,
    /// Whether the samples are deflated or coded in some other way.
    pub compressed: bool,
    /// Whether that coding has lost detail.
    pub lossy: bool,
    /// Whether it can be opened at a half, a quarter and an eighth of its size.
    pub reduces: bool,
    /// The EXIF orientation that has been applied.
    pub turned: Option<u8>,
    /// Opens the file again without that.
    pub as_stored: Option<Box<dyn Fn() -> Result<Source> + Send>>,
}

impl Source {
    pub(super) fn new(codec: &'static dyn Codec, info: Info, data: Data) -> Self {
        Self::of(Format(codec), info, data)
    }

    pub(crate) fn of(format: Format, info: Info, data: Data) -> Self {
        let lossy = format.holds().always_lossy;
        Self {
            info,
            data,
            margins: None,
            format,
            version: None,
            held_whole: false,
            compressed: true,
            lossy,
            reduces: false,
            turned: None,
            as_stored: None,
        }
    }

    /// Moves the samples. Their description is the caller's to change.
    pub(crate) fn reordered(self, reorder: &Reorder) -> Self {
        let held_whole = self.held_whole || reorder.moves_data();
        Self { data: self.data.reordered(reorder, self.info.dtype), held_whole, ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Decoding<'a> {
    /// 2, 4 or 8 asks for a picture that many times smaller, of a source that `reduces`.
    pub reduction: usize,
    /// Whether no other file is keeping the cores busy. It never changes the samples.
    pub alone: bool,
    /// The user's names for the axes of a stack.
    pub layout: Option<&'a Layout>,
}

impl Default for Decoding<'_> {
    fn default() -> Self {
        Self { reduction: 1, alone: true, layout: None }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Encoding {
    pub quality: Option<u8>,
    pub full_chroma: bool,
    pub compression: Option<u8>,
    /// Whether the input was, which decides for a format that can go either way.
    pub was_compressed: bool,
    /// Whether a format that can go either way is to lose detail, though no `quality` is given.
    pub lossy: bool,
}

/// A file format that upsamp reads. It writes all but DICOM, GIF, BMP and PNM.
#[derive(Clone, Copy)]
pub struct Format(pub(super) &'static dyn Codec);

impl Format {
    /// For example `PNG` or `NIfTI`.
    pub fn name(self) -> &'static str {
        self.0.about().name
    }

    /// The words that [`named`](Self::named) takes for it, the main one first: `jpeg`, `jpg`.
    pub fn keywords(self) -> &'static [&'static str] {
        self.0.about().keywords
    }

    /// The ending of the files that it writes, such as `.nii.gz`.
    pub fn ending(self) -> &'static str {
        self.0.about().endings[0]
    }

    pub(crate) fn is_read_only(self) -> bool {
        self.0.is_read_only()
    }

    /// Refuses a format that is only read.
    pub(crate) fn check_written(self) -> Result<()> {
        if self.is_read_only() { Err(self.0.about().unwritable()) } else { Ok(()) }
    }

    pub(crate) fn holds(self) -> &'static Capabilities {
        &self.0.about().holds
    }

    /// The longest of its endings that `path` has, in any letter case.
    pub(crate) fn ending_of(self, path: &Path) -> Option<&'static str> {
        let name = path.as_os_str().as_encoded_bytes();
        let ends_in = |ending: &&str| {
            name[name.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
        };
        self.0.about().endings.iter().copied().filter(ends_in).max_by_key(|ending| ending.len())
    }

    pub(crate) fn files(self, path: &Path) -> Vec<PathBuf> {
        self.0.files(path)
    }

    pub(crate) fn stated_affines(self, info: &Info) -> Vec<StatedAffine> {
        self.0.stated_affines(info)
    }

    /// Refuses an image of this format's kind that it cannot hold.
    pub(crate) fn check(self, info: &Info) -> Result<()> {
        self.holds().check(self.name(), info)?;
        self.0.check(info)
    }

    pub(crate) fn write(
        self,
        info: &Info,
        encoding: Encoding,
        sinks: &mut [Sink],
        pump: &mut dyn Pump,
    ) -> Result<()> {
        self.0.write(info, encoding, sinks, pump)
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.keywords() == other.keywords()
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.keywords()[0])
    }
}

/// `path` without the extensions that make up `ending`.
pub(super) fn without(path: &Path, ending: &str) -> PathBuf {
    ending.matches('.').fold(path.to_owned(), |stem, _| stem.with_extension(""))
}
