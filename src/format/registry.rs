//! The list of formats, and how a name or a file's content picks one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::codec::{Codec, Decoding, Format, Source, without};
use super::dicom::{self, is_dicom};
use super::folder::{self, Numbered};
use super::input::{Input, files_in};
use super::{bmp, gif, jpeg, metaimage, mgh, nifti, npy, nrrd, png, pnm, tiff, webp};
use crate::image::Kind;
use crate::problem::refuse;
use crate::text::{one_of, quoted};

/// In the order in which they get to sniff. DICOM is first, since its preamble can be another format's header.
/// NIfTI is next, since a pair's voxels can start with anything.
static CODECS: &[&dyn Codec] = &[
    &dicom::Dicom,
    &nifti::PLAIN,
    &nifti::GZIPPED,
    &nifti::PAIR,
    &nifti::GZIPPED_PAIR,
    &png::Png,
    &jpeg::Jpeg,
    &tiff::PLAIN,
    &tiff::OME,
    &webp::Webp,
    &gif::Gif,
    &bmp::Bmp,
    &pnm::Pnm,
    &npy::Npy,
    &nrrd::ATTACHED,
    &nrrd::DETACHED,
    &metaimage::ATTACHED,
    &metaimage::DETACHED,
    &mgh::GZIPPED,
    &mgh::PLAIN,
];

/// The extensions of pictures and scans that upsamp does not read. A batch names them as failures.
const FOREIGN: &str = "heic heif hif avif jxl dib ico tga pcx pfm qoi exr dds psd psb xcf \
    jp2 j2k jpf jpx jxr apng dng cr2 cr3 crw nef nrw arw orf rw2 raf pef srw \
    mnc mif gipl brik par vtk \
    czi lif lsm nd2 oib oir ims svs ndpi scn mrxs vsi mrc dm3 dm4 fits fit";

/// Enough for the magic bytes of every format. DICOM's come last, at 128.
const SNIFFED_BYTES: usize = 132;

impl Format {
    /// Every format that can be written.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::readable().filter(|format| !format.is_read_only())
    }

    fn readable() -> impl Iterator<Item = Self> {
        CODECS.iter().map(|&codec| Self(codec))
    }

    /// The format with this keyword, such as `png` or `nii.gz`, in any letter case.
    pub fn named(keyword: &str) -> Option<Self> {
        Self::all().find(|format| format.keywords().iter().any(|own| own.eq_ignore_ascii_case(keyword)))
    }

    /// The format that a name ends in, in any letter case.
    pub fn of(path: &Path) -> Option<Self> {
        Self::with_ending(path).map(|(format, _)| format)
    }

    /// `path` without the ending of its format.
    pub(crate) fn stem(path: &Path) -> PathBuf {
        without(path, Self::with_ending(path).map_or("", |(_, ending)| ending))
    }

    fn with_ending(path: &Path) -> Option<(Self, &'static str)> {
        let matches = Self::readable().filter_map(|format| Some((format, format.ending_of(path)?)));
        matches.max_by_key(|(_, ending)| ending.len())
    }

    /// The names of the formats that are `wanted`, as `PNG, JPEG or TIFF`.
    pub(crate) fn names(wanted: impl Fn(Self) -> bool) -> String {
        let mut names: Vec<&str> =
            Self::readable().filter(|&format| wanted(format)).map(Self::name).collect();
        names.dedup();
        one_of(&names)
    }

    pub(crate) fn png() -> Self {
        Self(&png::Png)
    }

    pub(crate) fn dicom() -> Self {
        Self(&dicom::Dicom)
    }

    /// What an image of this format is written as, unless the user chooses.
    pub(crate) fn or_written(self) -> Self {
        match self.holds().kind {
            _ if !self.is_read_only() => self,
            Kind::Picture => Self::png(),
            _ => Self(&nifti::GZIPPED),
        }
    }

    pub(crate) fn npy() -> Self {
        Self(&npy::Npy)
    }
}

/// The files that the input at `path` consists of. The first stands for them all.
pub(crate) fn parts_of(path: &Path) -> Vec<PathBuf> {
    if let Ok(mut files) = files_in(path) {
        files.retain(|file| numbered_picture(file).is_some() || is_dicom(file));
        return if files.is_empty() { vec![path.to_owned()] } else { files };
    }
    parts_of_file(path)
}

/// As `parts_of`, for what is known not to be a folder.
pub(crate) fn parts_of_file(path: &Path) -> Vec<PathBuf> {
    Format::of(path).map_or_else(|| vec![path.to_owned()], |format| format.0.parts(path))
}

/// Whether a file is a picture or a scan of a format that upsamp does not read.
pub(crate) fn is_foreign(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    FOREIGN.split(' ').any(|foreign| foreign == extension)
}

fn start_of(input: &Input) -> Result<Vec<u8>> {
    input.bytes(0, input.len.min(SNIFFED_BYTES))
}

/// Opens a file as the format of its content, and a folder as one volume or stack.
pub(crate) fn open(input: &Input, decoding: Decoding) -> Result<Source> {
    let context = format!("cannot read {}", quoted(&input.path));
    let source = match input.files() {
        Some(files) => open_folder(files, decoding),
        None => codec_for(input).and_then(|codec| codec.open(input, decoding)),
    };
    let source = source.context(context.clone())?;
    Ok(Source { data: source.data.with_context(context), ..source })
}

fn open_folder(files: &[PathBuf], decoding: Decoding) -> Result<Source> {
    if let Some(series) = dicom::open_series(files)? {
        return Ok(series);
    }
    let pictures: Vec<Numbered> = files.iter().filter_map(|file| numbered_picture(file)).collect();
    if pictures.is_empty() {
        refuse!("it is a folder, with no DICOM slices or numbered pictures directly in it";
            "name a file or a series' own folder, or resize all that is below it with `out_dir=DIR`");
    } else if decoding.layout.is_some() {
        refuse!("the axes of a folder of pictures need no `layout`"; "leave it out");
    }
    folder::open(pictures, |path| {
        open(&Input::open(path, 0)?, Decoding { alone: false, ..Decoding::default() })
    })
}

fn numbered_picture(path: &Path) -> Option<Numbered> {
    Format::of(path).filter(|format| format.holds().kind == Kind::Picture)?;
    Numbered::new(path, &Format::stem(path))
}

fn codec_for(input: &Input) -> Result<&'static dyn Codec> {
    let start = start_of(input)?;
    if let Some(&codec) = CODECS.iter().find(|codec| codec.sniff(input, &start)) {
        return Ok(codec);
    } else if start.is_empty() {
        refuse!(Damaged: "the file is empty"; "copy or export it again");
    } else if let Ok(other) = image::guess_format(&start) {
        refuse!("{} is not a format that upsamp reads", format!("{other:?}").to_uppercase(); "convert it to PNG or TIFF first");
    }
    refuse!("its content is not {}", Format::names(|_| true); "convert it to one of those first")
}
