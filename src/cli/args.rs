//! The flags. Rare ones stay out of `-h`, so that it fits one screen.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, value_parser};

use super::choices::{List, list, value, word};
use crate::image::{Layout, Orientation};
use crate::job::{Alpha, Channels, Fill, Format, ModeName, Range, Subsampling, Target, parse};
use crate::{Coords, DType, Device, Edge, Factor};

const EXAMPLES: &str = "\
Examples:
  upsamp resize in.png out.png --scale 2
  upsamp resize photo.jpg small.jpg --max-width 800
  upsamp resize t1.nii.gz t1_1mm.nii.gz --spacing 1
  upsamp resize mask.nii.gz back.nii.gz --like t1.nii.gz
  upsamp resize x.npy y.npy --size 224x224 --mode bicubic --antialias
  upsamp resize photos --out-dir small --size 224 --cover --skip-existing
  upsamp resize train --out-dir 224 --short-side 256 --canvas 224 --channels rgb
  upsamp grad 1x3x32x32 grad.npy --scale 2 --mode bilinear

Exit status: 0 done, 1 a file failed, 2 usage.";

/// Resize pictures, medical volumes and tensors with PyTorch's operators
#[derive(Parser)]
#[command(name = "upsamp", version, after_long_help = EXAMPLES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Resize pictures, medical volumes or .npy tensors
    #[command(after_long_help = EXAMPLES)]
    #[command(
        override_usage = "upsamp resize IN OUT TARGET [OPTIONS]\n       upsamp resize IN... --out-dir DIR TARGET [OPTIONS]"
    )]
    Resize(ResizeArgs),
    /// Write the backward pass of a resize or an unpool
    #[command(override_usage = "upsamp grad IN OUT TARGET [OPTIONS]")]
    Grad(GradArgs),
    /// Max-pool a tensor, and record where each maximum was
    Pool(PoolArgs),
    /// Put pooled values back where their mask says
    #[command(override_usage = "upsamp unpool IN OUT --mask MASK (--scale S | --size SIZE) [OPTIONS]")]
    Unpool(UnpoolArgs),
    /// Show a file's format, shape, type and geometry
    Info(InfoArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

impl Command {
    pub(super) fn writing(&self) -> Option<&Writing> {
        match self {
            Self::Resize(args) => Some(&args.writing),
            Self::Grad(args) => Some(&args.writing),
            Self::Pool(PoolArgs { files, .. }) | Self::Unpool(UnpoolArgs { files, .. }) => {
                Some(&files.writing)
            }
            _ => None,
        }
    }

    /// The mode as the user named it.
    pub(super) fn typed_mode(&self) -> String {
        let modes = self.target().into_iter().flat_map(|target| &target.mode);
        modes.map(ToString::to_string).collect::<Vec<_>>().join(",")
    }

    pub(super) fn target(&self) -> Option<&TargetArgs> {
        match self {
            Self::Resize(ResizeArgs { target, .. }) | Self::Grad(GradArgs { target, .. }) => Some(target),
            _ => None,
        }
    }
}

#[derive(Args)]
pub(super) struct Writing {
    /// Replace an existing output
    #[arg(long, short)]
    pub force: bool,
    /// The output's format, where its name does not tell
    #[arg(long, ignore_case = true, value_parser = word::<Format>(), hide_short_help = true)]
    pub format: Option<Format>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024), hide_short_help = true)]
    pub threads: Option<u16>,
    /// Print errors only
    #[arg(long, short, hide_short_help = true)]
    pub quiet: bool,
    /// Print one JSON record for each file on standard output
    #[arg(long, hide_short_help = true)]
    pub json: bool,
    /// Say what would be written, and write nothing
    #[arg(long, hide_short_help = true)]
    pub dry_run: bool,
    /// Refuse an input or output that is larger than this, uncompressed
    #[arg(long, value_name = "SIZE", default_value = "32GiB", value_parser = value(parse::bytes), hide_short_help = true)]
    pub limit: usize,
}

#[derive(Args)]
pub(super) struct Reading {
    /// The axes of a .npy file or a TIFF stack: nchw, hwc, dhw, zcyx, ijk, ckji, ...
    #[arg(long, hide_short_help = true)]
    pub layout: Option<Layout>,
    /// Leave a picture's rows as they are stored, and pass its EXIF orientation on
    #[arg(long, hide_short_help = true)]
    pub no_auto_orient: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true))]
pub(super) struct TargetArgs {
    /// Multiply each side: 2, 1/3, 50%, or 2x0.5 for each axis
    #[arg(long, value_name = "S", group = "target", allow_negative_numbers = true, value_parser = list(parse::scales))]
    pub scale: Option<List<Factor>>,
    /// HxW; DxHxW for a stack; IxJxK for a volume
    #[arg(long, group = "target", value_parser = list(parse::lengths))]
    pub size: Option<List<usize>>,
    /// This width, keeping the aspect ratio
    #[arg(long, value_name = "W", group = "target", value_parser = value(parse::length))]
    pub width: Option<usize>,
    /// This height, keeping the aspect ratio; with --width, both as given
    #[arg(long, value_name = "H", group = "target", value_parser = value(parse::length), hide_short_help = true)]
    pub height: Option<usize>,
    /// Shrink to fit this width; never enlarge
    #[arg(long, value_name = "W", group = "target", value_parser = value(parse::length))]
    pub max_width: Option<usize>,
    /// Shrink to fit this height; never enlarge
    #[arg(long, value_name = "H", group = "target", value_parser = value(parse::length), hide_short_help = true)]
    pub max_height: Option<usize>,
    /// This shorter side, keeping the aspect ratio, as torchvision's Resize(N)
    #[arg(long, value_name = "N", group = "target", value_parser = value(parse::length), hide_short_help = true)]
    pub short_side: Option<usize>,
    /// This longer side, keeping the aspect ratio; it may enlarge
    #[arg(long, value_name = "N", group = "target", value_parser = value(parse::length), hide_short_help = true)]
    pub long_side: Option<usize>,
    /// Voxel size, in mm or as 0.5um; 0 keeps an axis
    #[arg(long, value_name = "MM", group = "target", value_parser = value(parse::spacing))]
    pub spacing: Option<Target>,
    /// The shape of REF, and for a volume its grid in space
    #[arg(long, value_name = "REF", group = "target")]
    pub like: Option<PathBuf>,
    /// First flip and permute a volume's axes into this orientation, such as RAS or LPS
    #[arg(long, value_name = "LETTERS", group = "target", hide_short_help = true)]
    pub orient: Option<Orientation>,
    /// After the resize, crop or pad each axis about its centre to this size
    #[arg(long, value_name = "SIZE", group = "target", value_parser = list(parse::lengths), hide_short_help = true)]
    pub canvas: Option<List<usize>>,
    /// With --size: keep proportions, and crop what sticks out
    #[arg(long, hide_short_help = true)]
    pub cover: bool,
    /// With --scale: step by the ratio of the lengths, as PyTorch's recompute_scale_factor
    #[arg(long, hide_short_help = true)]
    pub recompute_scale: bool,
    /// auto, nearest, linear, cubic, lanczos, label, ...
    #[arg(long, default_value = "auto", ignore_case = true, value_delimiter = ',', action = clap::ArgAction::Set, value_parser = word::<ModeName>(), hide_possible_values = true, hide_default_value = true, long_help = MODES)]
    pub mode: Vec<ModeName>,
    /// Widen a linear or cubic filter when shrinking
    #[arg(long)]
    pub antialias: bool,
    /// How the two grids line up [default: half-pixel]
    #[arg(long, value_parser = word::<Coords>(), hide_short_help = true)]
    pub coords: Option<Coords>,
    /// The same as --coords align-corners
    #[arg(long, hide_short_help = true)]
    pub align_corners: bool,
    /// What a filter finds past the borders
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = word::<Edge>(), hide_short_help = true)]
    pub edge: Edge,
    /// Where to filter
    #[arg(long, default_value = "cpu", ignore_case = true, value_parser = word::<Device>(), hide_short_help = true)]
    pub device: Device,
}

const MODES: &str = "\
How an output sample is made. Named modes give PyTorch's numbers.
  auto           the default: label for a label map, cubic for a picture to be
                 looked at, and linear for measurements; both antialiased
  nearest        PyTorch's, which rounds positions down
  nearest-exact  the nearest sample
  linear         also bilinear and trilinear, which insist on 2 or 3 axes
  cubic          also bicubic and tricubic
  lanczos        three lobes, always antialiased
  area           PyTorch's: the plain mean of the samples touched
  box            samples weigh as much as they overlap, as in OpenCV's INTER_AREA
  bspline        SciPy's cubic spline
  label          the value with the most linear weight; invents no values
A list gives each resized axis its own, in the order of the target's numbers:
cubic,cubic,nearest or label,label,nearest for thick slices.";

#[derive(Args)]
pub(super) struct ResizeArgs {
    /// IN and OUT; with --out-dir, files and folders
    #[arg(value_name = "PATH", required_unless_present = "files_from")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Write into this folder, mirroring input folders
    #[arg(long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    #[command(flatten)]
    pub writing: Writing,
    #[command(flatten)]
    pub reading: Reading,

    /// Read more inputs from this list, one a line; - is standard input
    #[arg(long, value_name = "LIST", requires = "out_dir", help_heading = "Batches", hide_short_help = true)]
    pub files_from: Option<PathBuf>,
    /// The list's names end in NUL, as from find -print0
    #[arg(long, short = '0', requires = "files_from", help_heading = "Batches", hide_short_help = true)]
    pub null: bool,
    /// Add this to each name, before its extension
    #[arg(
        long,
        value_name = "TEXT",
        requires = "out_dir",
        allow_hyphen_values = true,
        help_heading = "Batches",
        hide_short_help = true
    )]
    pub suffix: Option<OsString>,
    /// Pass over outputs that are done, to resume a stopped run; with --force, redo the others
    #[arg(long, help_heading = "Batches", hide_short_help = true)]
    pub skip_existing: bool,
    /// Do the K-th of N equal shares of the inputs; K runs from 1 to N
    #[arg(long, value_name = "K/N", requires = "out_dir", value_parser = value(parse::shard), help_heading = "Batches", hide_short_help = true)]
    pub shard: Option<[usize; 2]>,

    /// Resize class scores (the channels, or a volume's fourth axis), and write the index of the highest
    #[arg(long, help_heading = "Values", hide_short_help = true)]
    pub argmax: bool,
    /// The output's sample type [default: the input's]
    #[arg(long, ignore_case = true, value_parser = word::<DType>(), help_heading = "Values", hide_short_help = true)]
    pub dtype: Option<DType>,
    /// Map LO,HI (or auto: the input's own range) onto an integer type's whole range, or a float's 0 to 1
    #[arg(long, value_name = "LO,HI", allow_hyphen_values = true, value_parser = value(parse::range), help_heading = "Values", hide_short_help = true)]
    pub range: Option<Range>,
    /// Bound the result, against overshoot
    #[arg(long, value_name = "LO,HI", allow_hyphen_values = true, value_parser = value(parse::interval), help_heading = "Values", hide_short_help = true)]
    pub clamp: Option<[f64; 2]>,
    /// Fill missing values from their valid neighbours, where those weigh enough
    #[arg(long, help_heading = "Values", hide_short_help = true)]
    pub skip_nan: bool,
    /// The value that marks missing samples, as NaN does: they are neither blended nor filled
    #[arg(
        long,
        value_name = "VALUE",
        allow_hyphen_values = true,
        help_heading = "Values",
        hide_short_help = true
    )]
    pub nodata: Option<f64>,
    /// With --like or --canvas: the number or colour outside the input [default: the missing value, or 0]
    #[arg(
        long,
        value_name = "VALUE",
        value_parser = value(parse::fill),
        allow_hyphen_values = true,
        help_heading = "Values",
        hide_short_help = true
    )]
    pub fill: Option<Fill>,
    /// Also write the three middle slices, before and after, as a PNG
    #[arg(
        long,
        value_name = "FILE.png",
        conflicts_with = "out_dir",
        help_heading = "Values",
        hide_short_help = true
    )]
    pub preview: Option<PathBuf>,

    /// Give every picture these channels; alpha that is dropped is flattened on --background
    #[arg(long, ignore_case = true, value_parser = word::<Channels>(), help_heading = "Pictures", hide_short_help = true)]
    pub channels: Option<Channels>,
    /// Convert the colours to sRGB, through the picture's profile
    #[arg(long, help_heading = "Pictures", hide_short_help = true)]
    pub srgb: bool,
    /// How colour and alpha are filtered [default: weighted]
    #[arg(long, value_parser = word::<Alpha>(), help_heading = "Pictures", hide_short_help = true)]
    pub alpha: Option<Alpha>,
    /// What shows through alpha in a JPEG: white (the default), black, #RRGGBB or R,G,B
    #[arg(long, value_name = "COLOUR", value_parser = value(parse::colour), help_heading = "Pictures", hide_short_help = true)]
    pub background: Option<[f64; 3]>,
    /// Filter in linear light, taking values for sRGB
    #[arg(long, help_heading = "Pictures", hide_short_help = true)]
    pub linear_light: bool,
    /// Keep EXIF (with any GPS position), XMP and text
    #[arg(long, help_heading = "Pictures", hide_short_help = true)]
    pub keep_metadata: bool,
    /// From 1 to 100, for JPEG [default: 90]; it makes WebP lossy
    #[arg(long, value_name = "Q", value_parser = value_parser!(u8).range(1..=100), help_heading = "Pictures", hide_short_help = true)]
    pub quality: Option<u8>,
    /// Write a lossless WebP, even from a lossy input
    #[arg(long, help_heading = "Pictures", hide_short_help = true)]
    pub lossless: bool,
    /// JPEG's chroma resolution [default: 420]
    #[arg(long, value_parser = word::<Subsampling>(), help_heading = "Pictures", hide_short_help = true)]
    pub subsampling: Option<Subsampling>,
    /// From 0 (none) to 9 (smallest), for PNG, TIFF and gzip [default: 1, or 0 for a TIFF whose input is uncompressed]
    #[arg(long, value_name = "LEVEL", value_parser = value_parser!(u8).range(0..=9), hide_short_help = true)]
    pub compression: Option<u8>,
}

#[derive(Args)]
pub(super) struct GradArgs {
    /// The forward input, or only its shape: 1x3x32x32
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// .npy, .nii or .tif for numbers; .png for a picture
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub target: TargetArgs,
    /// dL/d(output) [default: all ones]
    #[arg(long, value_name = "G")]
    pub grad_output: Option<PathBuf>,
    /// Test the gradient on seeded data
    #[arg(long)]
    pub check: bool,
    /// Take the backward pass of unpool with this mask
    #[arg(long, hide_short_help = true, conflicts_with_all = [
        "width", "height", "max_width", "max_height", "short_side", "long_side", "spacing", "like", "orient", "canvas", "cover", "recompute_scale", "mode", "antialias", "coords", "align_corners", "edge",
    ])]
    pub mask: Option<PathBuf>,
    /// As for unpool
    #[arg(long, value_name = "AXES", requires = "mask", num_args = 0..=1, require_equals = true, default_missing_value = "", value_parser = value(parse::axis_letters), hide_short_help = true)]
    pub pad_out: Option<String>,
    #[command(flatten)]
    pub writing: Writing,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub(super) struct PoolFiles {
    /// A tensor or a picture
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// Where the values go
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    /// The .npy of each maximum's flat index within its plane
    #[arg(long)]
    pub mask: PathBuf,
    #[command(flatten)]
    pub writing: Writing,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub(super) struct PoolArgs {
    #[command(flatten)]
    pub files: PoolFiles,
    /// The window: 2, or 2x3 for each axis
    #[arg(long, value_name = "K", value_parser = list(parse::lengths))]
    pub kernel: List<usize>,
    /// The step between windows [default: K]
    #[arg(long, value_name = "S", value_parser = list(parse::lengths))]
    pub stride: Option<List<usize>>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub(super) struct UnpoolArgs {
    #[command(flatten)]
    pub files: PoolFiles,
    /// Multiply each side by a whole number
    #[arg(long, value_name = "S", group = "target", value_parser = list(parse::scales))]
    pub scale: Option<List<Factor>>,
    /// The output's lengths: HxW or DxHxW
    #[arg(long, group = "target", value_parser = list(parse::lengths))]
    pub size: Option<List<usize>>,
    /// With a scale of 2: one less on d, h, w or all
    #[arg(long, value_name = "AXES", num_args = 0..=1, require_equals = true, default_missing_value = "", value_parser = value(parse::axis_letters))]
    pub pad_out: Option<String>,
}

#[derive(Args)]
pub(super) struct InfoArgs {
    /// Pictures, volumes or tensors
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Print one JSON record for each file
    #[arg(long)]
    pub json: bool,
    /// The axes of a .npy file or a TIFF stack: nhwc, zcyx
    #[arg(long)]
    pub layout: Option<Layout>,
}
