//! The size of the output.

use std::path::PathBuf;

use crate::image::Unit;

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
        factors: Vec<f64>,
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
}

impl Target {
    /// [`Scale`](Self::Scale), as PyTorch's `scale_factor`.
    pub fn scale(factors: &[f64]) -> Self {
        Self::Scale { factors: factors.to_vec(), recompute: false }
    }

    /// [`Spacing`](Self::Spacing), in millimetres.
    pub fn spacing(millimetres: &[f64]) -> Self {
        Self::Spacing { sizes: millimetres.to_vec(), unit: None }
    }

    /// How many numbers it gives.
    pub(super) fn numbers(&self) -> usize {
        match self {
            Self::Same | Self::Like(_) => 1,
            Self::Scale { factors: numbers, .. } | Self::Spacing { sizes: numbers, .. } => numbers.len(),
            Self::Size(lengths) => lengths.len(),
            Self::Sides { .. } | Self::Fit { .. } => 2,
        }
    }

    pub(super) fn reference(&self) -> Option<&std::path::Path> {
        if let Self::Like(path) = self { Some(path) } else { None }
    }

    pub(super) fn has_sound_numbers(&self) -> bool {
        let are_sides = |sides: [Option<usize>; 2]| sides != [None; 2] && !sides.contains(&Some(0));
        (1..=3).contains(&self.numbers())
            && match self {
                Self::Same | Self::Like(_) => true,
                Self::Scale { factors, .. } => {
                    factors.iter().all(|&factor| factor > 0.0 && factor.is_finite())
                }
                Self::Spacing { sizes, .. } => sizes.iter().all(|&size| size >= 0.0 && size.is_finite()),
                Self::Size(lengths) => !lengths.contains(&0),
                &Self::Sides { width, height } => are_sides([width, height]),
                &Self::Fit { max_width, max_height } => are_sides([max_width, max_height]),
            }
    }

    /// The height and width that `Sides` and `Fit` make of these.
    pub(super) fn fitted(&self, lengths: [usize; 2]) -> [usize; 2] {
        let (wanted, exact, most) = match *self {
            Self::Sides { width, height } => ([height, width], [height, width], f64::INFINITY),
            Self::Fit { max_width, max_height } => ([max_height, max_width], [None; 2], 1.0),
            _ => return lengths,
        };
        let ratios =
            wanted.iter().zip(lengths).filter_map(|(wanted, length)| Some((*wanted)? as f64 / length as f64));
        let factor = ratios.fold(most, f64::min);
        // The nudge keeps a half that division left just short from rounding down.
        let scaled = |length: usize| ((length as f64 * factor + 1e-9).round() as usize).max(1);
        [0, 1].map(|side| exact[side].unwrap_or(scaled(lengths[side])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_keep_the_proportions_and_a_fit_never_enlarges() {
        assert_eq!(Target::Sides { width: Some(50), height: None }.fitted([120, 160]), [38, 50]);
        assert_eq!(Target::Sides { width: Some(9), height: Some(700) }.fitted([120, 160]), [700, 9]);
        assert_eq!(Target::Fit { max_width: Some(80), max_height: Some(30) }.fitted([120, 160]), [30, 40]);
        assert_eq!(Target::Fit { max_width: Some(999), max_height: None }.fitted([120, 160]), [120, 160]);
    }
}
