//! The size of the output.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::Error;
use crate::image::{Info, Unit};
use crate::plan::Factor;
use crate::problem::problem;

/// The size of the output. Lists are in the order in which NumPy shows the shape: `HxW` for
/// pictures, `DxHxW` for tensors and stacks, `IxJxK` for volumes. One number stands for every axis.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// The input's own size.
    #[default]
    Same,
    /// Multiplies the lengths and rounds them down.
    Scale {
        /// The factors.
        factors: Vec<Factor>,
        /// Whether to step by the ratio of the lengths, as PyTorch's `recompute_scale_factor` does.
        recompute: bool,
    },
    /// These lengths.
    Size(Vec<usize>),
    /// This width or height, with the other in proportion; or both as given.
    Sides {
        /// The width.
        width: Option<usize>,
        /// The height.
        height: Option<usize>,
    },
    /// The largest size in true proportions that fits. It never enlarges.
    Fit {
        /// The greatest width.
        max_width: Option<usize>,
        /// The greatest height.
        max_height: Option<usize>,
    },
    /// This length for the shorter of height and width. The other is in proportion and rounded down, as
    /// in torchvision's `Resize`.
    ShortSide(usize),
    /// This length for the longer of height and width. The other is in proportion and rounded, half to even.
    LongSide(usize),
    /// Samples of exactly this size, centred on the old field of view.
    Spacing {
        /// The sizes; 0 keeps an axis.
        sizes: Vec<f64>,
        /// Their unit; by default millimetres.
        unit: Option<Unit>,
    },
    /// The spatial shape of this file; between volumes, its grid in space. In a batch it may be a
    /// folder, which holds a reference for each input.
    Like(PathBuf),
    /// As `Like`, for an image in memory. [`Target::like_image`] makes it.
    LikeImage(Reference),
}

/// The description of an image that an output is to be like. It equals only its own clones.
#[derive(Clone, Debug)]
pub struct Reference(pub(super) Arc<Info>);

impl PartialEq for Reference {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Target {
    /// [`Scale`](Self::Scale), as PyTorch's `scale_factor`.
    pub fn scale(factors: &[f64]) -> Self {
        Self::Scale { factors: factors.iter().map(|&factor| factor.into()).collect(), recompute: false }
    }

    /// [`Spacing`](Self::Spacing), in millimetres.
    pub fn spacing(millimetres: &[f64]) -> Self {
        Self::Spacing { sizes: millimetres.to_vec(), unit: None }
    }

    /// The spatial shape of the image that `info` describes; between volumes, its grid in space.
    pub fn like_image(info: Info) -> Self {
        Self::LikeImage(Reference(Arc::new(info)))
    }

    pub(super) fn has_reference(&self) -> bool {
        matches!(self, Self::Like(_) | Self::LikeImage(_))
    }

    /// How many numbers it gives.
    pub(super) fn numbers(&self) -> usize {
        match self {
            Self::Same | Self::Like(_) | Self::LikeImage(_) => 1,
            Self::Scale { factors, .. } => factors.len(),
            Self::Spacing { sizes, .. } => sizes.len(),
            Self::Size(lengths) => lengths.len(),
            Self::Sides { .. } | Self::Fit { .. } | Self::ShortSide(_) | Self::LongSide(_) => 2,
        }
    }

    pub(super) fn reference(&self) -> Option<&std::path::Path> {
        if let Self::Like(path) = self { Some(path) } else { None }
    }

    pub(super) fn has_sound_numbers(&self) -> bool {
        let are_sides = |sides: [Option<usize>; 2]| sides != [None; 2] && !sides.contains(&Some(0));
        (1..=3).contains(&self.numbers())
            && match self {
                Self::Same | Self::Like(_) | Self::LikeImage(_) => true,
                Self::Scale { factors, .. } => factors.iter().all(|factor| factor.is_sound()),
                Self::Spacing { sizes, .. } => sizes.iter().all(|&size| size >= 0.0 && size.is_finite()),
                Self::Size(lengths) => !lengths.contains(&0),
                &Self::ShortSide(length) | &Self::LongSide(length) => length > 0,
                &Self::Sides { width, height } => are_sides([width, height]),
                &Self::Fit { max_width, max_height } => are_sides([max_width, max_height]),
            }
    }

    /// The height and width that this makes of these, if it speaks of sides.
    pub(super) fn fitted(&self, lengths: [usize; 2]) -> Option<[usize; 2]> {
        let [short, long] = [lengths[0].min(lengths[1]), lengths[0].max(lengths[1])].map(|side| side as f64);
        // The last two follow the arithmetic of torchvision and of YOLO's letterbox, ties included.
        let sides = match *self {
            Self::Sides { width: Some(width), height: Some(height) } => [height, width],
            Self::Sides { width, height } => within(lengths, [height, width], f64::INFINITY),
            Self::Fit { max_width, max_height } => within(lengths, [max_height, max_width], 1.0),
            Self::ShortSide(wanted) => lengths.map(|side| (wanted as f64 * side as f64 / short) as usize),
            Self::LongSide(wanted) => {
                lengths.map(|side| (side as f64 * (wanted as f64 / long)).round_ties_even() as usize)
            }
            _ => return None,
        };
        Some(sides.map(|side| side.max(1)))
    }
}

/// `lengths` in true proportions, as large as `bounds` and a factor of `most` allow.
fn within(lengths: [usize; 2], bounds: [Option<usize>; 2], most: f64) -> [usize; 2] {
    let ratios =
        bounds.iter().zip(lengths).filter_map(|(bound, length)| Some((*bound)? as f64 / length as f64));
    let factor = ratios.fold(most, f64::min);
    // The nudge keeps a half that division left just short from rounding down.
    lengths.map(|length| (length as f64 * factor + 1e-9).round() as usize)
}

/// The settings that name a target, one field for each flag, for an interface whose users give them apart.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Targets {
    pub scale: Option<Vec<Factor>>,
    pub recompute_scale: bool,
    pub size: Option<Vec<usize>>,
    pub width: Option<usize>,
    pub height: Option<usize>,
    pub max_width: Option<usize>,
    pub max_height: Option<usize>,
    pub short_side: Option<usize>,
    pub long_side: Option<usize>,
    /// A [`Target::Spacing`].
    pub spacing: Option<Target>,
    pub like: Option<PathBuf>,
}

impl TryFrom<Targets> for Target {
    type Error = Error;

    /// The one target that is given, or `Same`.
    fn try_from(given: Targets) -> Result<Self, Error> {
        let Targets { width, height, max_width, max_height, recompute_scale: recompute, .. } = given;
        if recompute && given.scale.is_none() {
            return Err(Error::new(
                &problem!(Settings: "`recompute_scale` applies to `scale` alone"; "leave it out"),
            ));
        }
        let targets = [
            ("scale", given.scale.map(|factors| Self::Scale { factors, recompute })),
            ("size", given.size.map(Self::Size)),
            (
                if width.is_some() { "width" } else { "height" },
                width.or(height).map(|_| Self::Sides { width, height }),
            ),
            (
                if max_width.is_some() { "max_width" } else { "max_height" },
                max_width.or(max_height).map(|_| Self::Fit { max_width, max_height }),
            ),
            ("short_side", given.short_side.map(Self::ShortSide)),
            ("long_side", given.long_side.map(Self::LongSide)),
            ("spacing", given.spacing),
            ("like", given.like.map(Self::Like)),
        ];
        let mut given = targets.into_iter().filter_map(|(name, target)| Some((name, target?)));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => Err(Error::new(
                &problem!(Settings: "`{first}` and `{second}` are two targets"; "give one of them"),
            )),
            (only, _) => Ok(only.map(|(_, target)| target).unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_keep_the_proportions_and_a_fit_never_enlarges() {
        let fitted = |target: Target| target.fitted([120, 160]).unwrap();
        assert_eq!(fitted(Target::Sides { width: Some(50), height: None }), [38, 50]);
        assert_eq!(fitted(Target::Sides { width: Some(9), height: Some(700) }), [700, 9]);
        assert_eq!(fitted(Target::Fit { max_width: Some(80), max_height: Some(30) }), [30, 40]);
        assert_eq!(fitted(Target::Fit { max_width: Some(999), max_height: None }), [120, 160]);
    }

    #[test]
    fn a_short_side_rounds_the_other_down_and_a_long_side_rounds_it_to_even() {
        assert_eq!(Target::ShortSide(256).fitted([500, 334]), Some([383, 256]));
        assert_eq!(Target::ShortSide(256).fitted([333, 499]), Some([256, 383]));
        let boxed = |height| Target::LongSide(640).fitted([height, 1280]).unwrap()[0];
        assert_eq!([853, 855, 1].map(boxed), [426, 428, 1]);
    }
}
