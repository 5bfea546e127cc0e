//! The grid that gives an axis a wanted voxel size. No I/O.

use anyhow::Result;

use crate::image::{Axis, Space, Unit};
use crate::plan::{Coords, Grid};
use crate::problem::refuse;
use crate::text::{literal, short};

/// A spacing without a unit that changes a voxel by more than this was meant in another unit.
const MOST_LIKELY_CHANGE: f64 = 100.0;
/// No scan is this long, so a larger step comes from a wrong header or a wrong unit.
const MOST_VOXELS_IN_A_STEP: f64 = 1e7;

/// As many samples as best fill the old field of view: centred on it, or from the first sample's centre on.
pub(super) fn spaced_grid(length: usize, step: f64, coords: Option<Coords>) -> Result<Grid> {
    let output = ((length as f64 / step).round_ties_even() as usize).max(1);
    Ok(if coords == Some(Coords::Asymmetric) {
        Grid::fixed(length, output, step, 0.0)
    } else {
        Grid::centred(length, output, step)
    }?)
}

/// The step that gives samples of the `wanted` size along `axis`; 0 keeps it.
pub(super) fn step_for(space: Option<&Space>, axis: Axis, wanted: f64, unit: Option<&Unit>) -> Result<f64> {
    let Some((space, own_unit)) =
        space.filter(|space| space.is_measured()).and_then(|space| Some((space, space.unit()?)))
    else {
        refuse!("`spacing` needs a voxel size, as NIfTI and calibrated TIFF files have, and this has none"; "use `scale` or `size`");
    };
    if wanted == 0.0 {
        return Ok(1.0);
    }
    let (size, own_name) = (voxel_size(space, axis)?, literal(own_unit.name()));
    let factor = match unit {
        Some(unit) => unit.in_units_of(own_unit),
        None => Unit::millimetre().in_units_of(own_unit).or(Some(1.0)),
    };
    let Some(step) = factor.map(|factor| wanted * factor / size) else {
        refuse!("its voxel size is in {own_name}, which the unit of `spacing` cannot be turned into"; "give the spacing in {own_name}, as a number alone");
    };
    if unit.is_none() && factor != Some(1.0) && step.max(step.recip()) > MOST_LIKELY_CHANGE {
        refuse!("a spacing without a unit is in millimetres, and its voxels are {} {own_name}", short(size);
            "name the unit: `spacing={wanted}{own_name}` or `spacing={wanted}mm`");
    }
    if step > MOST_VOXELS_IN_A_STEP {
        refuse!("its voxels of {} {own_name} are vanishingly small beside `spacing`", short(size); "check the spacing and the header, or give the size in voxels with `size`");
    }
    // The header's f32 must not turn 0.7 mm to 0.7 mm into a resampling.
    Ok(if (step - 1.0).abs() < 2.0 * f64::from(f32::EPSILON) { 1.0 } else { step })
}

/// The size of a voxel along `axis`, where the file leaves no doubt about it.
fn voxel_size(space: &Space, axis: Axis) -> Result<f64> {
    let (name, column) = (axis.name, axis.column().unwrap_or(0));
    let Some(size) = space.voxel_size()[column] else {
        refuse!("it does not state its spacing along {name}"; "correct the file, keep that axis with a spacing of 0, or give the size in voxels with `size`");
    };
    // A tilted gantry lengthens the slice step, by up to about 15%.
    let step = space.affine().step(column);
    if !(0.8..1.25).contains(&(step / size)) {
        refuse!("its header gives the spacing along {name} as {size}, but its affine steps by {step:.4}";
            "correct one of them, or give the size in voxels with `size`");
    }
    Ok(size)
}
