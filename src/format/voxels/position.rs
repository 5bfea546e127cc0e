//! Positions as ITK has them: x runs to the body's left, y to its back and z to its head (LPS).

use std::array::from_fn;

use anyhow::Result;

use crate::image::{Affine, Frame, Info, Space, Unit};
use crate::problem::refuse;

/// The signs that take coordinates from LPS to RAS, and back.
pub(in crate::format) const LPS: [f64; 3] = [-1.0, -1.0, 1.0];

pub(in crate::format) fn flipped(affine: Affine, signs: [f64; 3]) -> Affine {
    Affine::diagonal(signs, [0.0; 3]) * affine
}

/// The affine of a header that has a step for each spatial axis, in up to three coordinates.
/// An axis that it lacks gets a step of 1, at right angles to the others.
pub(in crate::format) fn from_steps(steps: &[Vec<f64>], origin: &[f64]) -> Affine {
    let padded = |vector: &[f64]| from_fn(|row| vector.get(row).copied().unwrap_or(0.0));
    let normal = |a: [f64; 3], b: [f64; 3]| -> [f64; 3] {
        let cross: [f64; 3] = from_fn(|n| a[(n + 1) % 3] * b[(n + 2) % 3] - a[(n + 2) % 3] * b[(n + 1) % 3]);
        cross.map(|part| part / cross.iter().map(|part| part * part).sum::<f64>().sqrt())
    };
    let (i, is_flat) = (padded(&steps[0]), steps[0].len() < 3);
    let [x, y, z] = from_fn(|n| Affine::IDENTITY.column(n));
    let j = match steps.get(1) {
        Some(step) => padded(step),
        None if i[1..] == [0.0; 2] => y,
        None => normal(i, x),
    };
    let k = steps.get(2).map_or_else(|| if is_flat { z } else { normal(i, j) }, |step| padded(step));
    let origin: [f64; 3] = padded(origin);
    Affine(from_fn(|row| [i[row], j[row], k[row], origin[row]]))
}

pub(in crate::format) fn is_sound(affine: &Affine) -> bool {
    affine.0.as_flattened().iter().all(|number| number.is_finite()) && affine.determinant().is_normal()
}

/// The affine of `info` in RAS, in `unit`. A volume without a position is put where ITK would put it.
pub(in crate::format) fn in_ras(info: &Info, unit: &Unit) -> Affine {
    let Some(space) = measured(info) else { return flipped(Affine::IDENTITY, LPS) };
    let factor = space.unit().and_then(|own| own.in_units_of(unit)).unwrap_or(1.0);
    if space.frame() == Frame::Anatomical {
        return space.affine().scaled(factor);
    }
    flipped(
        Affine::diagonal(space.voxel_size().map(|size| size.map_or(1.0, |size| size * factor)), [0.0; 3]),
        LPS,
    )
}

pub(in crate::format) fn measured(info: &Info) -> Option<&Space> {
    info.space.as_ref().filter(|space| space.is_measured())
}

/// How many coordinates a header needs for `rank` spatial axes. ITK wants as many axes as coordinates,
/// so a slice that lies outside the plane z = 0 is written as a volume.
pub(in crate::format) fn coordinates(affine: &Affine, rank: usize) -> usize {
    let is_unused = |row: &[f64; 4]| row[..rank].iter().chain(&row[3..]).all(|&number| number == 0.0);
    if affine.0[rank..].iter().all(is_unused) { rank } else { 3 }
}

/// Refuses a position that no reader would accept.
pub(in crate::format) fn check(info: &Info) -> Result<()> {
    if !is_sound(&in_ras(info, &Unit::millimetre())) {
        refuse!("its affine is singular or not finite"; "correct the header, or write .nii.gz");
    }
    Ok(())
}
