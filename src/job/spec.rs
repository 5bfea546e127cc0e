//! A job's settings, and which of them go together.

use std::path::PathBuf;

use anyhow::Result;

use super::fill::Fill;
use super::target::Target;
use crate::format::{Encoding, Format};
use crate::image::{Info, Kind, Layout, Orientation};
use crate::plan::{Coords, Device, Edge, Method, Mode};
use crate::problem::refuse;
use crate::sample::DType;
use crate::text::{one_of, quoted};

const DEFAULT_LIMIT: usize = 32 << 30;

/// The values that are mapped onto an integer type's whole range, or onto a float's 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    /// From the input's lowest to its highest.
    Auto,
    /// From the first of these to the second.
    Between([f64; 2]),
}

/// How colour and alpha are filtered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alpha {
    /// Colour is weighed by alpha, so that hidden pixels leave no fringe.
    Weighted,
    /// Alpha is one more channel.
    Straight,
}

/// The resolution of a JPEG's chroma.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subsampling {
    /// 4:2:0.
    Half,
    /// 4:4:4.
    Full,
}

/// The channels that a picture is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// One of brightness.
    Grey,
    /// Red, green and blue.
    Rgb,
    /// Those, and alpha.
    Rgba,
}

/// A job's settings. Each has the name and the meaning of one of the command's flags, and one that
/// cannot apply to a file is an error. A call ignores those that its command does not have. Start from [`Spec::to`] or `Spec::default()`, since later
/// versions may add fields.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The size of the output.
    pub target: Target,
    /// With a size: keep the proportions, and crop what sticks out.
    pub cover: bool,
    /// Flip and permute a volume's axes into this orientation first. Sizes then name the new axes.
    pub orient: Option<Orientation>,
    /// After the resize, crop or pad each axis about its centre to these lengths.
    pub canvas: Option<Vec<usize>>,
    /// How an output sample is made. `Auto` is `Label` for a label map, antialiased `Cubic` for a
    /// picture to be looked at, and antialiased `Linear` for measurements.
    pub mode: Mode,
    /// A mode for each resized axis, in the order of the target's numbers. Unless it is empty, it
    /// takes the place of `mode`. `Label` goes only with the nearest modes, and `Auto` with none.
    pub modes: Vec<Mode>,
    /// Take the input for class scores, and write the index of the highest after the resize. The
    /// classes are the channels, or a volume's fourth axis. The lowest wins a tie, and NaN never wins.
    pub argmax: bool,
    /// The number of axes that must be resized, as the names `bilinear` and `tricubic` insist.
    pub mode_axes: Option<usize>,
    /// Widen the filter on the axes that shrink.
    pub antialias: bool,
    /// How the two grids line up; by default, half-pixel.
    pub coords: Option<Coords>,
    /// What the filter finds past the borders.
    pub edge: Edge,
    /// Where to filter.
    pub device: Device,

    /// The axes of a tensor or a TIFF stack.
    pub layout: Option<Layout>,
    /// Leave a picture's rows as they are stored, and pass its EXIF orientation on.
    pub no_auto_orient: bool,
    /// The most bytes that an input, an output or the weights may take uncompressed: 32 GiB.
    pub limit: usize,

    /// The output's sample type; by default, the input's.
    pub dtype: Option<DType>,
    /// The values to map onto an integer type's whole range, or onto a float's 0 to 1.
    pub range: Option<Range>,
    /// Bounds for the result, in real units.
    pub clamp: Option<[f64; 2]>,
    /// Leave missing values out, and blend the valid ones into their place.
    pub skip_nan: bool,
    /// A real value that marks a missing sample.
    pub nodata: Option<f64>,
    /// What stands in the positions outside the input; by default the missing value, or 0.
    pub fill: Option<Fill>,

    /// A picture's channels; by default, its own.
    pub channels: Option<Channels>,
    /// Convert a picture's colours to sRGB, through its profile.
    pub srgb: bool,
    /// How colour and alpha are filtered; by default, weighted.
    pub alpha: Option<Alpha>,
    /// Red, green and blue from 0 to 1, which show through where alpha is dropped; by default, white.
    pub background: Option<[f64; 3]>,
    /// Filter in linear light, taking values for sRGB.
    pub linear_light: bool,
    /// Keep EXIF (with any GPS position), XMP and text.
    pub keep_metadata: bool,

    /// The output's format, where its name does not tell.
    pub format: Option<Format>,
    /// From 1 to 100, for JPEG; it makes WebP lossy.
    pub quality: Option<u8>,
    /// Write a lossless WebP, even from a lossy input.
    pub lossless: bool,
    /// The resolution of a JPEG's chroma.
    pub subsampling: Option<Subsampling>,
    /// From 0 (none) to 9 (smallest), for the formats that deflate.
    pub compression: Option<u8>,
    /// Also write the three middle slices, before and after, to this PNG.
    pub preview: Option<PathBuf>,
    /// Replace an existing output.
    pub force: bool,
    /// Leave an output that is whole, fits these settings and is not older than its input.
    pub skip_existing: bool,
    /// Plan the job, and write nothing.
    pub dry_run: bool,
}

impl Default for Spec {
    fn default() -> Self {
        Self::to(Target::Same)
    }
}

impl Spec {
    /// This target, and the default of every other setting.
    pub fn to(target: Target) -> Self {
        Self {
            target,
            cover: false,
            orient: None,
            canvas: None,
            mode: Mode::Auto,
            modes: Vec::new(),
            argmax: false,
            mode_axes: None,
            antialias: false,
            coords: None,
            edge: Edge::Auto,
            device: Device::Cpu,
            layout: None,
            no_auto_orient: false,
            limit: DEFAULT_LIMIT,
            dtype: None,
            range: None,
            clamp: None,
            skip_nan: false,
            nodata: None,
            fill: None,
            channels: None,
            srgb: false,
            alpha: None,
            background: None,
            linear_light: false,
            keep_metadata: false,
            format: None,
            quality: None,
            lossless: false,
            subsampling: None,
            compression: None,
            preview: None,
            force: false,
            skip_existing: false,
            dry_run: false,
        }
    }

    /// Refuses settings that are wrong whatever the file, and opens the device.
    pub(super) fn validate(&self) -> Result<()> {
        self.validate_numbers()?;
        let has_size =
            matches!(self.target, Target::Size(_) | Target::Sides { width: Some(_), height: Some(_) });
        if self.cover && !has_size {
            refuse!(Settings: "`cover` crops to a size, and none is given"; "add `size=HxW`, or leave out `cover`");
        } else if self.coords.is_some() && self.cover {
            refuse!(Settings: "`cover` centres the output itself"; "leave out `coords` and `align_corners`");
        } else if self.coords == Some(Coords::AlignCorners) && matches!(self.target, Target::Spacing { .. }) {
            refuse!(Settings: "an exact `spacing` cannot meet both corners"; "use `coords=asymmetric` to keep the first voxel in place");
        } else if self.fill.is_some() && self.canvas.is_none() && !self.target.has_reference() {
            refuse!(Settings: "`fill` applies to `like` and `canvas`"; "leave it out");
        } else if self.antialias && !self.mode.accepts_antialias() {
            refuse!(Settings: "`antialias` does not apply to `mode={}`", self.mode; "leave it out, or choose linear, cubic or lanczos");
        } else if self.lossless && self.quality.is_some() {
            refuse!(Settings: "`quality` makes WebP lossy, and `lossless` asks for the opposite"; "leave out one of them");
        } else if self.skip_nan && self.mode.method() != Method::Blend {
            refuse!(Settings: "`skip_nan` rescales weights, and the nearest and label modes have none"; "leave it out");
        } else if let Some(preview) =
            self.preview.as_ref().filter(|path| Format::of(path) != Some(Format::png()))
        {
            refuse!(Settings: "the preview is a PNG, and {} is not named as one", quoted(preview); "end the name in .png");
        }
        Ok(self.device.name().map(drop)?)
    }

    fn validate_numbers(&self) -> Result<()> {
        let is_span = |range: Range| !matches!(range, Range::Between([low, high]) if !(low < high && (high - low).is_normal()));
        let rules = [
            (self.target.has_sound_numbers(), "the target", "one to three finite numbers above 0"),
            (
                self.canvas.as_ref().is_none_or(|size| Target::Size(size.clone()).has_sound_numbers()),
                "`canvas`",
                "one to three lengths",
            ),
            (self.fill.is_none_or(Fill::is_sound), "`fill`", "red, green and blue from 0 to 1"),
            (self.range.is_none_or(is_span), "`range`", "two finite numbers, the lower first"),
            (self.clamp.is_none_or(|[low, high]| low <= high), "`clamp`", "two numbers, the lower first"),
            (
                self.quality.is_none_or(|quality| (1..=100).contains(&quality)),
                "`quality`",
                "a number from 1 to 100",
            ),
            (self.compression.is_none_or(|level| level <= 9), "`compression`", "a number from 0 to 9"),
        ];
        match rules.into_iter().find(|(holds, ..)| !holds) {
            Some((_, setting, wanted)) => refuse!(Settings: "{setting} is out of range"; "give {wanted}"),
            None => Ok(()),
        }
    }

    /// Refuses settings that mean nothing to this output format.
    pub(super) fn check_output(&self, format: Format) -> Result<()> {
        let given = [
            ("quality", self.quality.is_some()),
            ("subsampling", self.subsampling.is_some()),
            ("lossless", self.lossless),
            ("background", self.background.is_some() && !self.drops_alpha()),
            ("compression", self.compression.is_some()),
            ("keep_metadata", self.keep_metadata),
        ];
        let applies = |format: Format, setting| format.holds().settings.contains(&setting);
        match given.into_iter().find(|&(setting, is_given)| is_given && !applies(format, setting)) {
            Some((setting, _)) => {
                let endings: Vec<&str> =
                    Format::all().filter(|&other| applies(other, setting)).map(Format::ending).collect();
                refuse!("`{setting}` applies to {} outputs, not to {}", one_of(&endings), format.ending();
                    "leave it out, or choose another format")
            }
            None if self.channels == Some(Channels::Rgba) && !format.holds().alpha => {
                refuse!("{} cannot hold the alpha of `channels=rgba`", format.name(); "use `channels=rgb`, or write .png")
            }
            None => Ok(()),
        }
    }

    /// Refuses settings that mean nothing to this input.
    pub(super) fn check_input(&self, input: &Info) -> Result<()> {
        let is_picture = input.kind == Kind::Picture;
        let given =
            [("alpha", self.alpha.is_some()), ("channels", self.channels.is_some()), ("srgb", self.srgb)];
        if let Some((setting, _)) = given.into_iter().find(|&(_, is_given)| is_given && !is_picture) {
            refuse!("`{setting}` applies to pictures"; "leave it out");
        } else if self.linear_light && !(is_picture && matches!(input.dtype, DType::U8 | DType::U16)) {
            refuse!("`linear_light` applies to 8- and 16-bit pictures"; "leave it out");
        }
        self.check_channels(input)
    }

    /// Whether the settings, or the `reference`, speak of three axes.
    pub(super) fn names_three_axes(&self, reference: Option<&Info>) -> bool {
        self.target.numbers() == 3
            || self.canvas.as_ref().is_some_and(|size| size.len() == 3)
            || self.mode_axes == Some(3)
            || self.modes.len() == 3
            || reference.is_some_and(|reference| reference.spatial().len() == 3)
    }

    pub(super) fn encoding(&self, was_compressed: bool) -> Encoding {
        let full_chroma = self.subsampling == Some(Subsampling::Full);
        Encoding {
            quality: self.quality,
            full_chroma,
            compression: self.compression,
            was_compressed,
            lossy: false,
        }
    }
}
