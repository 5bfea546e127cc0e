//! File formats. A reader gives a `Source`; a writer pulls bands from a `Pump`.

mod deflate;
mod header;
mod ifd;
mod input;
mod jpeg;
pub(crate) mod nifti;
mod npy;
pub(crate) mod output;
mod picture;
mod png;
mod reorder;
mod stream;
mod tiff;
mod webp;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use header::{Form, Header};
pub(crate) use input::Input;
pub(crate) use picture::{Metadata, Picture, flipped_axes};
pub(crate) use stream::{Data, ReadAt};

use crate::memory::Buffer;
use crate::problem::{quoted, refuse};

#[cfg(target_endian = "big")]
compile_error!("the file formats assume a little-endian CPU");

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Png,
    #[value(alias = "jpg")]
    Jpeg,
    #[value(alias = "tif")]
    Tiff,
    Webp,
    Npy,
    #[value(alias = "nifti")]
    Nii,
    #[value(name = "nii.gz")]
    NiiGz,
    Hdr,
    #[value(name = "hdr.gz")]
    HdrGz,
}

/// The first ending of each format is the one that is written.
const ENDINGS: [(&str, Format); 16] = [
    (".png", Format::Png),
    (".jpg", Format::Jpeg),
    (".jpeg", Format::Jpeg),
    (".jpe", Format::Jpeg),
    (".jfif", Format::Jpeg),
    (".mpo", Format::Jpeg),
    (".tif", Format::Tiff),
    (".tiff", Format::Tiff),
    (".webp", Format::Webp),
    (".npy", Format::Npy),
    (".nii", Format::Nii),
    (".nii.gz", Format::NiiGz),
    (".hdr", Format::Hdr),
    (".img", Format::Hdr),
    (".hdr.gz", Format::HdrGz),
    (".img.gz", Format::HdrGz),
];

impl Format {
    /// The format that a name ends in, in any letter case, and the name without that ending.
    pub(crate) fn split(path: &Path) -> Option<(Self, PathBuf)> {
        let name = path.as_os_str().as_encoded_bytes();
        let ends_in = |ending: &str| {
            name[name.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
        };
        let &(ending, format) = ENDINGS.iter().find(|(ending, _)| ends_in(ending))?;
        Some((format, ending.matches('.').fold(path.to_owned(), |stem, _| stem.with_extension(""))))
    }

    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::split(path).map(|(format, _)| format)
    }

    pub(crate) fn ending(self) -> &'static str {
        ENDINGS.iter().find(|(_, format)| *format == self).map_or("", |(ending, _)| ending)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Png => "PNG",
            Self::Jpeg => "JPEG",
            Self::Tiff => "TIFF",
            Self::Webp => "WebP",
            Self::Npy => "NumPy",
            Self::Nii | Self::NiiGz | Self::Hdr | Self::HdrGz => "NIfTI",
        }
    }

    pub(crate) fn is_picture(self) -> bool {
        matches!(self, Self::Png | Self::Jpeg | Self::Tiff | Self::Webp)
    }

    pub(crate) fn is_nifti(self) -> bool {
        !self.is_picture() && self != Self::Npy
    }

    pub(crate) fn is_pair(self) -> bool {
        matches!(self, Self::Hdr | Self::HdrGz)
    }

    pub(crate) fn is_deflated(self) -> bool {
        matches!(self, Self::Png | Self::Tiff | Self::NiiGz | Self::HdrGz)
    }

    /// The files that an output of this format at `path` consists of.
    pub(crate) fn files(self, path: &Path) -> Vec<PathBuf> {
        match self.is_pair() {
            true => nifti::pair_names(path).into(),
            false => vec![path.to_owned()],
        }
    }
}

/// An opened file. Samples are decoded only when they are read.
pub(crate) struct Source {
    pub header: Header,
    pub data: Data,
    pub format: Format,
    /// Whether the reader holds all of the samples at some point.
    pub held_whole: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    /// 2, 4 or 8 asks for a JPEG that many times smaller.
    pub reduction: usize,
    /// Whether no other file is keeping the cores busy. It never changes the samples.
    pub alone: bool,
}

impl Default for Decoding {
    fn default() -> Self {
        Self { reduction: 1, alone: true }
    }
}

pub(crate) fn open(input: &Input, decoding: Decoding) -> Result<Source> {
    let context = format!("cannot read {}", quoted(&input.path));
    let source = open_by_content(input, decoding).context(context.clone())?;
    Ok(Source { data: source.data.with_context(context), ..source })
}

fn open_by_content(input: &Input, decoding: Decoding) -> Result<Source> {
    if let Some(header_file) = nifti::header_beside(input)? {
        return nifti::open(&header_file);
    }
    let start = input.bytes(0, input.len.min(16))?;
    match image::guess_format(&start) {
        Ok(image::ImageFormat::Png) => png::open(input),
        Ok(image::ImageFormat::Jpeg) => jpeg::open(input, decoding),
        Ok(image::ImageFormat::WebP) => webp::open(input),
        _ if ifd::is_tiff(&start) => tiff::open(input, decoding),
        _ if start.starts_with(npy::MAGIC) => npy::open(input),
        _ if nifti::recognises(&start) => nifti::open(input),
        _ if start.is_empty() => refuse!("the file is empty"; "copy or export it again"),
        Ok(other) => {
            refuse!("{} is not a format that upsamp reads", format!("{other:?}").to_uppercase(); "convert it to PNG or TIFF first")
        }
        Err(_) => {
            refuse!("its content is not PNG, JPEG, TIFF, WebP, NIfTI or .npy"; "convert it to one of those first")
        }
    }
}

/// Consecutive output rows on their way to a file. Bands and their buffers are reused.
#[derive(Default)]
pub(crate) struct Band {
    pub rows: Range<usize>,
    pub samples: Buffer,
    encoded: Buffer,
    spare: Buffer,
    checksum: u32,
    deflater: Option<sirocco::deflate::Encoder>,
}

pub(crate) type Encode<'a> = &'a (dyn Fn(&mut Band) -> Result<()> + Sync);
pub(crate) type Deliver<'a> = &'a mut (dyn FnMut(&Band) -> Result<()> + Send);
pub(crate) type Sink<'a> = &'a mut (dyn Write + Send);

/// Makes the output's samples, once.
pub(crate) trait Pump {
    /// Calls `encode` on each band, on any thread, and then `deliver` on the bands in order. All
    /// bands but the last have the same number of rows, which is a multiple of `granule`.
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()>;

    fn copy_to(&mut self, sink: Sink) -> Result<()> {
        self.pump(1, &|_| Ok(()), &mut |band| Ok(sink.write_all(&band.samples)?))
    }

    /// All `len` bytes, in memory.
    fn collect(&mut self, len: usize) -> Result<Buffer> {
        let mut all = Buffer::zeroed(len)?;
        self.copy_to(&mut &mut all[..])?;
        Ok(all)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Encoding {
    pub quality: Option<u8>,
    pub full_chroma: bool,
    pub compression: Option<u8>,
}

/// Refuses a header that `format` cannot hold, before any work is done.
pub(crate) fn check(format: Format, header: &Header) -> Result<()> {
    match &header.form {
        Form::Picture(picture) if format.is_picture() => picture.check(format, header),
        Form::Volume(_) if format.is_nifti() => nifti::datatype(header).map(drop),
        _ => Ok(()),
    }
}

/// `sinks` are the files that `Format::files` names, and `header` has passed `check`.
pub(crate) fn write(
    format: Format,
    header: &Header,
    encoding: Encoding,
    sinks: &mut [output::Output],
    pump: &mut dyn Pump,
) -> Result<()> {
    match (&header.form, format) {
        (Form::Picture(picture), Format::Png) => png::write(header, picture, encoding, &mut sinks[0], pump),
        (Form::Picture(picture), Format::Jpeg) => jpeg::write(header, picture, encoding, &mut sinks[0], pump),
        (Form::Picture(picture), Format::Webp) => webp::write(header, picture, encoding, &mut sinks[0], pump),
        (Form::Picture(picture), _) => tiff::write(header, picture, encoding, &mut sinks[0], pump),
        (Form::Volume(volume), _) => {
            let mut sinks: Vec<Sink> = sinks.iter_mut().map(|sink| sink as Sink).collect();
            nifti::write(header, volume, format, encoding, &mut sinks, pump)
        }
        (Form::Tensor { .. }, _) => npy::write(header, &mut sinks[0], pump),
    }
}
