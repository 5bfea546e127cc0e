//! `like` where the reference's grid is rotated or sheared against the input's. No I/O.

use std::sync::Arc;

use anyhow::Result;

use super::like::{ROUNDING, map_between, no_overlap, sixteenths};
use super::spec::Spec;
use crate::image::{Affine, Info, Space};
use crate::plan::{Device, Edge, Mode, ObliqueGrid, Sampling, Warp};
use crate::problem::refuse;

/// The kernels' positions are in fixed point, and no output may lie more input voxels away than this.
const FURTHEST: f64 = (1 << 30) as f64;

/// Where the voxels of a reference, with these `lengths` along i, j and k, lie among our `own`.
pub(super) fn oblique_map(
    spec: &Spec,
    own: &Space,
    (other, lengths): (&Space, [usize; 3]),
) -> Result<Affine> {
    if spec.argmax {
        refuse!("{OBLIQUE}, and `argmax` works along parallel axes only";
            "resize the scores without `argmax`, and then that result with `scale=1` and `argmax`");
    } else if !spec.modes.is_empty() {
        refuse!("{OBLIQUE}, so no axis can have a mode of its own"; "give one mode, such as `mode=linear`");
    }
    Ok(Affine(map_between(own, other)?.0.map(|row| without_rounding(row, lengths))))
}

/// Refuses a grid that has nothing to sample.
pub(super) fn checked(grid: ObliqueGrid) -> Result<Arc<ObliqueGrid>> {
    if grid.voxels_inside() == 0 || grid.map.iter().any(|&row| furthest(row, grid.output) > FURTHEST) {
        return Err(no_overlap());
    }
    Ok(Arc::new(grid))
}

/// A bound on the size of what one row of a map gives, over a grid of these `lengths`.
fn furthest(row: [f64; 4], lengths: [usize; 3]) -> f64 {
    row[3].abs() + row.iter().zip(lengths).map(|(step, length)| step.abs() * length as f64).sum::<f64>()
}

/// Restores the simple steps that f32 headers stand for, so that an axis which the rotation or the
/// shear leaves alone is copied exactly.
fn without_rounding(row: [f64; 4], lengths: [usize; 3]) -> [f64; 4] {
    let errors = row.map(|number| number - sixteenths(number));
    if furthest(errors, lengths) < ROUNDING { row.map(sixteenths) } else { row }
}

/// Refuses what exists along parallel axes only. `mode` is `label` for a label map.
pub(super) fn plan(grid: &Arc<ObliqueGrid>, mode: Mode, spec: &Spec) -> Result<Warp> {
    if spec.device == Device::Gpu {
        refuse!(Device: "{OBLIQUE}, which the GPU does not do"; "leave out `device=gpu`");
    } else if spec.edge == Edge::Reflect {
        refuse!("{OBLIQUE}, and `edge=reflect` works along parallel axes only"; "leave it out; `mode=bspline` mirrors the borders by itself");
    }
    match Sampling::of(mode, spec.antialias) {
        Some(sampling) => Ok(Warp::new(grid.clone(), sampling, spec.antialias || mode == Mode::Auto)?),
        None if mode == Mode::Label => {
            refuse!("{OBLIQUE}, and `antialias` widens the vote on labels along parallel axes only"; "leave out `antialias`")
        }
        None => {
            refuse!("{OBLIQUE}, and `mode={mode}` works along parallel axes only";
                "use `mode=auto`, `mode=nearest`, `mode=linear`, `mode=cubic`, `mode=bspline` or `mode=label`")
        }
    }
}

/// How a refusal of something that needs parallel axes starts.
pub(super) const OBLIQUE: &str = "the reference's grid is rotated or sheared against its own";

/// Roughly the memory of a warp's frames, before its mode is settled. Blends hold floats, and two
/// volumes of a series overlap for a moment.
pub(super) fn held_bytes(input: &Info, spec: &Spec) -> usize {
    let is_precise = input.dtype.needs_f64() || spec.dtype.is_some_and(|dtype| dtype.needs_f64());
    input.plane_samples()
        * if is_precise { size_of::<f64>() } else { size_of::<f32>() }
        * input.planes().min(2)
}
