//! Finds how to reach another volume's grid. Axes here are i, j and k, in that order.

use anyhow::Result;

use crate::image::{Affine, Space, Unit};
use crate::plan::Grid;
use crate::problem::{problem, refuse};

/// Headers hold f32. Positions this close, in voxels, are the same position.
pub(super) const ROUNDING: f64 = 1e-3;
/// Axes that drift apart by more than this many voxels over their length are not parallel.
const MOST_DRIFT: f64 = 0.02;

/// The reference's axis `n` runs along the input's axis `order[n]`.
pub(super) struct Alignment {
    pub order: [usize; 3],
    pub flipped: [bool; 3],
    /// From the input's axes, once they are reordered and flipped.
    pub grids: Vec<Grid>,
}

impl Alignment {
    /// Each volume is its space and its lengths. None if their axes are not parallel.
    pub(super) fn new(
        (own, lengths): (&Space, [usize; 3]),
        (other, wanted): (&Space, [usize; 3]),
    ) -> Result<Option<Self>> {
        let map = map_between(own, other)?;
        let order = [0, 1, 2].map(|n| map.main_direction(n));
        let drifts = |n: usize| {
            (0..3).any(|axis| axis != order[n] && map.0[axis][n].abs() * wanted[n] as f64 > MOST_DRIFT)
        };
        if (0..3).any(|n| drifts(n) || !order.contains(&n)) {
            return Ok(None);
        }
        let flipped = [0, 1, 2].map(|n| map.0[order[n]][n] < 0.0);
        let grid = |n: usize| {
            let (input, row) = (lengths[order[n]], map.0[order[n]]);
            let offset = if flipped[n] { input as f64 - 1.0 - row[3] } else { row[3] };
            Ok(without_rounding(Grid::fixed(input, wanted[n], row[n].abs(), offset)?)?.within_field_of_view())
        };
        let grids = (0..3).map(grid).collect::<Result<Vec<_>>>()?;
        if grids.iter().any(|grid| grid.inside().is_empty()) {
            return Err(no_overlap());
        }
        Ok(Some(Self { order, flipped, grids }))
    }

    /// Where the output's voxels lie among the input's.
    pub(super) fn map(&self) -> Affine {
        let step = |n: usize| if self.flipped[n] { -self.grids[n].step } else { self.grids[n].step };
        let offset = |n: usize| match self.grids[n] {
            Grid { input, offset, .. } if self.flipped[n] => input as f64 - 1.0 - offset,
            Grid { offset, .. } => offset,
        };
        Affine::along(self.order, [0, 1, 2].map(step), [0, 1, 2].map(offset))
    }
}

/// Where the voxels of the `other` volume lie among our `own`.
pub(super) fn map_between(own: &Space, other: &Space) -> Result<Affine> {
    let map = in_millimetres(own).solve(&in_millimetres(other));
    let Some(map) = map.filter(|map| map.determinant() != 0.0) else {
        refuse!("its affine or the reference's is singular or not finite"; "correct the header, or give the size in voxels with `size`");
    };
    Ok(map)
}

pub(super) fn no_overlap() -> anyhow::Error {
    problem!("its grid and the reference's do not overlap"; "check both affines with 'upsamp info', or match the shape alone with `size`")
}

/// The nearest multiple of 1/16. Simple steps and offsets are such.
pub(super) fn sixteenths(x: f64) -> f64 {
    (x * 16.0).round() / 16.0
}

fn in_millimetres(space: &Space) -> Affine {
    space.affine().scaled(space.unit().and_then(|unit| unit.in_units_of(&Unit::millimetre())).unwrap_or(1.0))
}

/// Restores the simple grid that f32 headers stand for, so that a crop or a flip copies exactly.
fn without_rounding(grid: Grid) -> crate::error::Result<Grid> {
    let Grid { input, output, step, offset, .. } = grid;
    let simple = [
        Grid::centred(input, output, input as f64 / output as f64)?,
        Grid::fixed(input, output, sixteenths(step), sixteenths(offset))?,
    ];
    let matches = |other: &Grid| {
        other.step > 0.0
            && [0, output].iter().all(|&end| (other.position(end) - grid.position(end)).abs() < ROUNDING)
    };
    Ok(simple.into_iter().find(matches).unwrap_or(grid))
}
