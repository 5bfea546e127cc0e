//! The directions of a scan's axes in the body.

use std::fmt;
use std::str::FromStr;

use super::affine::Affine;

/// For x, y and z: the letters of the negative and the positive direction.
const LETTERS: [[char; 2]; 3] = [['L', 'R'], ['P', 'A'], ['I', 'S']];

/// The direction towards which each of i, j and k runs, as nibabel names it: `RAS` is right,
/// anterior and superior.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation([(usize, bool); 3]);

impl Orientation {
    /// The nearest one. The axis that is least oblique chooses first, as in nibabel.
    pub(super) fn of(affine: Affine) -> Self {
        let share = |(axis, row): (usize, usize)| affine.0[row][axis].abs() / affine.step(axis);
        let mut pairs: Vec<(usize, usize)> = (0..9).map(|pair| (pair / 3, pair % 3)).collect();
        pairs.sort_by(|&a, &b| share(b).total_cmp(&share(a)));
        let mut directions = [(0, true); 3];
        while let Some(&(axis, row)) = pairs.first() {
            directions[axis] = (row, affine.0[row][axis] > 0.0);
            pairs.retain(|other| other.0 != axis && other.1 != row);
        }
        Self(directions)
    }

    /// For each axis of `wanted`: the axis of this one that runs along it, and whether against it.
    pub(crate) fn turn_to(self, wanted: Self) -> ([usize; 3], [bool; 3]) {
        let order = wanted.0.map(|(row, _)| self.0.iter().position(|own| own.0 == row).unwrap_or(row));
        (order, [0, 1, 2].map(|n| self.0[order[n]].1 != wanted.0[n].1))
    }
}

impl FromStr for Orientation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let direction = |letter: char| {
            let place = LETTERS.as_flattened().iter().position(|own| own.eq_ignore_ascii_case(&letter))?;
            Some((place / 2, place % 2 == 1))
        };
        match text.chars().map(direction).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[i, j, k]) if i.0 != j.0 && j.0 != k.0 && k.0 != i.0 => Ok(Self([i, j, k])),
            _ => Err("give one of R and L, one of A and P and one of S and I, such as RAS or LPS"),
        }
    }
}

impl fmt::Display for Orientation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|&(row, is_positive)| LETTERS[row][usize::from(is_positive)].fmt(f))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_affine_has_the_orientation_that_nibabel_names() {
        let sagittal =
            Orientation::of(Affine([[0.1, 0.0, -3.0, 0.0], [1.0, 0.2, 0.3, 0.0], [0.2, -1.0, 0.0, 0.0]]));
        assert_eq!(sagittal.to_string(), "AIL");
        assert_eq!(sagittal.turn_to("ras".parse().unwrap()), ([2, 0, 1], [true, false, true]));
        assert!(["RA", "RLS", "RASI", "XYZ"].iter().all(|text| text.parse::<Orientation>().is_err()));
    }
}
