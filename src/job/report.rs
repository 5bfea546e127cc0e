//! What a job did to one file.

use super::fill::Fill;
use crate::image::Info;
use crate::plan::Mode;
use crate::survey::Verdict;
use crate::text::{Message, short};

/// A message names no more lost labels than this, and counts the rest.
const LABELS_NAMED: usize = 50;

/// Whether the output was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It was.
    Done,
    /// It would have been, but for `dry_run`.
    Planned,
    /// It was there already, and `skip_existing` left it.
    Skipped,
}

/// What was computed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operation {
    /// A resize.
    Resize {
        /// The mode that was used. It is never `Auto`. Of `Spec::modes`, it is one that blends or votes, if any does.
        mode: Mode,
        /// Whether the filter was widened.
        antialiased: bool,
        /// Whether the input is a label map, where `Mode::Auto` asked.
        verdict: Option<Verdict>,
    },
    /// The backward pass of a resize in this mode.
    Backward(Mode),
    /// Max pooling.
    Pool {
        /// The window along each spatial axis.
        kernel: Vec<usize>,
        /// The step between windows.
        stride: Vec<usize>,
    },
    /// Unpooling.
    Unpool,
    /// Its backward pass.
    UnpoolBackward,
}

/// A label's real value in each channel, as a decimal number. That is exact for every sample type.
pub type Label = Vec<String>;

/// Something about a result that its user may want to know.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Remark {
    /// The picture was turned upright from this EXIF orientation.
    Turned(u8),
    /// The picture was decoded this many times smaller.
    Reduced(usize),
    /// The picture had a gain map for HDR screens, which the output lacks.
    DroppedGainMap,
    /// Positions outside the input were filled.
    Filled {
        /// How many, in each frame.
        count: usize,
        /// With what.
        value: Fill,
    },
    /// The labels that the input has and the output lacks. The list is there whenever they were counted.
    LostLabels(Vec<Label>),
    /// It could not be told whether the input is a label map, so it was blended.
    Undecided,
    /// The input has only this many values, and they were blended.
    FewValues(usize),
    /// A mask of 0 and 1 was blended, and then rounded back to 0 and 1.
    RoundedMask,
    /// The size distorts the picture, and this one, with its numbers swapped, would not.
    SwappedSize([usize; 2]),
    /// A named mode shrank an axis by this factor without antialiasing, which passes over inputs.
    Aliased(f64),
    /// NaN or infinity reached every output that weighs it.
    NanSpread,
    /// The output holds the index of the highest of this many class scores.
    Argmax(usize),
    /// Some scores were NaN or missing, and were passed over.
    NanScores,
    /// The filtering ran on this GPU. A software one can stand in for a card.
    Device(&'static str),
    /// The gradient treats alpha as one more channel.
    StraightAlpha,
    /// The gradient passed its check, with these errors.
    Checked {
        /// Of the identity ⟨Ax, g⟩ = ⟨x, Aᵀg⟩.
        transpose: f64,
        /// Of finite differences.
        differences: f64,
    },
    /// The values at the two ends of a gradient's colour map.
    ColourRange([f64; 2]),
    /// Figures of a gradient.
    Gradient {
        /// Its lowest finite value.
        min: f64,
        /// Its highest.
        max: f64,
        /// The sum of its values.
        sum: f64,
        /// The share of the inputs that get no gradient.
        zero_share: f64,
    },
}

impl Remark {
    /// The remark in words.
    pub fn message(&self) -> Message {
        Message(match self {
            Self::Turned(orientation) => format!("turned upright from EXIF orientation {orientation}"),
            Self::Reduced(factor) => format!("decoded at 1/{factor}"),
            Self::DroppedGainMap => "its HDR gain map was dropped".to_owned(),
            Self::Filled { count, value } => format!("{count} positions outside the input filled with {value}"),
            Self::LostLabels(labels) => lost_labels(labels),
            Self::Undecided => "cannot tell if it is a label map, so it was blended \
                (for labels use `mode=label`; for pixel art and codes, `mode=nearest`)"
                .to_owned(),
            Self::FewValues(count) => format!("its {count} values were blended; if they are labels, use `mode=label`"),
            Self::RoundedMask => "its 0 and 1 were blended and rounded back; \
                for fractions add `dtype=f32`, and for a mask use `mode=label`"
                .to_owned(),
            Self::SwappedSize([height, width]) => format!(
                "a size is height x width, so this one distorts the picture; `size={height}x{width}` keeps its proportions"
            ),
            &Self::Aliased(step) => {
                format!("it shrinks by {} without `antialias`, so fine detail can turn into false patterns", short(step))
            }
            Self::NanSpread => "NaN or infinity spread to its neighbours, as in PyTorch; \
                `skip_nan` leaves it out, and `mode=auto` keeps it in place"
                .to_owned(),
            Self::Argmax(classes) => format!("argmax of {classes} classes"),
            Self::NanScores => "some scores are NaN or missing: those never win, and where all are, class 0 does".to_owned(),
            Self::Device(name) => format!("on {name}"),
            Self::StraightAlpha => {
                "this is the gradient of the plain per-channel operator (`alpha=straight`), not of alpha weighting".to_owned()
            }
            &Self::Checked { transpose, differences } => format!("check passed: {}", check_errors(transpose, differences)),
            &Self::ColourRange([low, high]) => {
                let colours = if low < 0.0 && high > 0.0 { "red to blue" } else { "purple to yellow" };
                format!("colours run from {} to {} ({colours})", short(low), short(high))
            }
            &Self::Gradient { min, max, sum, zero_share } => {
                let [min, max, sum, share] = [min, max, sum, 100.0 * zero_share].map(short);
                format!("min {min}, max {max}, sum {sum}; {share}% of the inputs get no gradient")
            }
        })
    }
}

pub(super) fn check_errors(transpose: f64, differences: f64) -> String {
    format!(
        "the transpose identity is off by {}, and finite differences by {}",
        short(transpose),
        short(differences)
    )
}

fn lost_labels(labels: &[Label]) -> String {
    let name =
        |label: &Label| if let [one] = &label[..] { one.clone() } else { format!("({})", label.join(",")) };
    let names = labels.iter().take(LABELS_NAMED).map(name).collect::<Vec<_>>().join(" ");
    match labels.len() {
        0 => "no label was lost".to_owned(),
        1..=LABELS_NAMED => format!("lost labels: {names}"),
        count => format!("lost labels: {names} and {} more", count - LABELS_NAMED),
    }
}

/// Where the input lies in the output, so that boxes and points can follow: a coordinate `x` becomes
/// `x * scale + offset`. Coordinates start at the outer edge of the first sample, so sample `i` spans
/// `i` to `i + 1`. The lists have the spatial axes of the upright input, in the order of its shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// For each axis, the outputs for one input.
    pub scale: Vec<f64>,
    /// For each axis, where the input starts. It is below 0 for a crop.
    pub offset: Vec<f64>,
}

/// What a job did to one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Whether the output was written.
    pub status: Status,
    /// The input, upright. For a gradient, it is dL/d(output).
    pub input: Info,
    /// The output.
    pub output: Info,
    /// What was computed.
    pub operation: Operation,
    /// For a resize that neither flips, swaps nor rotates the axes.
    pub placement: Option<Placement>,
    /// What else there is to say.
    pub remarks: Vec<Remark>,
}

impl Report {
    pub(super) fn new(input: Info, output: Info, operation: Operation, dry_run: bool) -> Self {
        let status = if dry_run { Status::Planned } else { Status::Done };
        Self { status, input, output, operation, placement: None, remarks: Vec::new() }
    }
}
