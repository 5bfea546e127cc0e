//! The user's names for the axes of a tensor or a stack.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;

use super::axes::Axis;
use crate::problem::refuse;
use crate::text::shape_text;

/// One letter for each axis, slowest first, such as `nchw`, `zcyx` or `ckji`.
///
/// The spatial axes are `w`, `hw` or `dhw`, which may be spelled `zyx`; or NIfTI's `i`, `j` and `k`
/// in any order. The others are `n` (batch), `t` (time), `c` (channels) and `s` (a pixel's colours).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout(String);

impl FromStr for Layout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = |letter: char| match letter.to_ascii_uppercase() {
            'Z' => 'D',
            'Y' => 'H',
            'X' => 'W',
            letter @ 'I'..='K' => letter.to_ascii_lowercase(),
            letter => letter,
        };
        let names: String = text.chars().map(name).collect();
        let spatial: String = names.chars().filter(|&name| !"NTCS".contains(name)).collect();
        let is_nifti =
            spatial.len() >= 2 && spatial.chars().all(|name| "ijk"[..spatial.len().min(3)].contains(name));
        let repeats = names.chars().any(|name| names.matches(name).count() > 1);
        if repeats || !(is_nifti || ["W", "HW", "DHW"].contains(&spatial.as_str())) {
            return Err("name each axis once, as in nchw, hwc, dhw, ncdhw, zcyx, tczyx, ijk or ckji");
        }
        Ok(Self(names))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.to_lowercase())
    }
}

impl Layout {
    /// `names` are as an `Axis` has them.
    pub(crate) fn of(names: &str) -> Self {
        Self(names.to_owned())
    }

    pub(crate) fn rank(&self) -> usize {
        self.0.len()
    }

    /// Names the axes of `shape`.
    pub(crate) fn axes(&self, shape: &[usize]) -> Result<Vec<Axis>> {
        let text = shape_text(shape);
        if self.rank() != shape.len() {
            refuse!("`layout={self}` names {} axes, but its shape {text} has {}", self.rank(), shape.len();
                "give one letter for each axis");
        }
        let axes: Vec<Axis> = self.0.chars().zip(shape).map(|(name, &len)| Axis::new(name, len)).collect();
        if axes.iter().enumerate().any(|(place, axis)| axis.len == 0 && (place, axis.name) != (0, 'N')) {
            refuse!("its shape {text} has an empty axis"; "only the batch axis N may be empty");
        }
        Ok(axes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_names_each_axis_once_with_space_in_a_known_order() {
        for (text, names) in
            [("nchw", "NCHW"), ("ZCYX", "DCHW"), ("ckji", "Ckji"), ("ji", "ji"), ("nwc", "NWC")]
        {
            assert_eq!(text.parse(), Ok(Layout::of(names)));
        }
        for text in ["", "nc", "wh", "xyz", "dw", "cchw", "zdhw", "ik", "ihw", "é"] {
            assert!(text.parse::<Layout>().is_err(), "{text}");
        }
    }
}
