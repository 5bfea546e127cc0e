//! From the positions of slices to a volume's affine (PS3.3, C.7.6.2). Lengths are in millimetres.
//!
//! DICOM's x runs to the patient's left, y to the back and z to the head (LPS).

use std::array::from_fn;

use anyhow::{Result, ensure};

use crate::image::Affine;
use crate::problem::{damaged, refuse};
use crate::text::short;

pub(super) type Vector = [f64; 3];

/// Directions are written with few digits. This turns the far side of a 500 mm slice by 0.25 mm.
const SAME_DIRECTION: f64 = 5e-4;
/// Slices that are closer than this are at one position.
const SAME_POSITION: f64 = 1e-3;
/// A slice may lie this share of a step from where an even grid has it.
const MOST_JITTER: f64 = 0.01;
/// Or this far, since some scanners round positions to a tenth of a millimetre.
const ROUNDING: f64 = 0.051;
/// But never by more than this share of a step.
const MOST_ROUNDING: f64 = 0.1;

fn dot(a: Vector, b: Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: Vector, times: f64, b: Vector) -> Vector {
    from_fn(|n| a[n] + times * b[n])
}

fn scaled(a: Vector, times: f64) -> Vector {
    a.map(|part| part * times)
}

fn length(a: Vector) -> f64 {
    dot(a, a).sqrt()
}

/// Where a slice lies.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    /// The centre of its first pixel.
    origin: Vector,
    /// The directions of a row and of a column, of length 1.
    across: Vector,
    down: Vector,
}

impl Plane {
    pub(super) fn new(origin: Vector, directions: [f64; 6]) -> Result<Self> {
        let [across, down] = [0, 3].map(|start| from_fn(|n| directions[start + n]));
        let [across, down] = [across, down].map(|direction| scaled(direction, length(direction).recip()));
        ensure!(dot(across, down).abs() < 0.5, damaged("its rows and columns do not span a plane"));
        Ok(Self { origin, across, down })
    }

    pub(super) fn normal(&self) -> Vector {
        let (a, b) = (self.across, self.down);
        let cross = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
        scaled(cross, length(cross).recip())
    }

    pub(super) fn moved(self, along_normal: f64) -> Self {
        Self { origin: plus(self.origin, along_normal, self.normal()), ..self }
    }

    /// How far it lies from `other`, along that one's normal.
    pub(super) fn height_above(&self, other: &Self) -> f64 {
        dot(plus(self.origin, -1.0, other.origin), other.normal())
    }

    pub(super) fn is_level_with(&self, other: &Self) -> bool {
        self.height_above(other).abs() < SAME_POSITION
    }

    pub(super) fn is_parallel_to(&self, other: &Self) -> bool {
        let pairs = [(self.across, other.across), (self.down, other.down)];
        pairs.iter().all(|&(own, other)| length(plus(own, -1.0, other)) < SAME_DIRECTION)
    }
}

/// From voxel indices to RAS. The `planes` are parallel, sorted, and at different heights.
///
/// A step from slice to slice need not follow the normal: a tilted gantry shears the grid.
pub(super) fn affine(planes: &[Plane], [width, height]: [f64; 2], thickness: f64) -> Result<Affine> {
    let (first, last) = (planes[0], planes[planes.len() - 1]);
    let step = match planes.len() - 1 {
        0 => scaled(first.normal(), thickness),
        steps => scaled(plus(last.origin, -1.0, first.origin), (steps as f64).recip()),
    };
    check_even(planes, step)?;
    let columns = [scaled(first.across, width), scaled(first.down, height), step, first.origin];
    ensure!(
        columns.iter().all(|&column| length(column) < f32::MAX.into()),
        damaged("its position is out of range")
    );
    // Adding zero turns -0 into 0.
    Ok(Affine(from_fn(|row| columns.map(|column| [-1.0, -1.0, 1.0][row] * column[row] + 0.0))))
}

fn slack(step: f64) -> f64 {
    (MOST_JITTER * step).max(ROUNDING.min(MOST_ROUNDING * step))
}

fn check_even(planes: &[Plane], step: Vector) -> Result<()> {
    let miss =
        |(nth, plane): (usize, &Plane)| plus(plane.origin, -1.0, plus(planes[0].origin, nth as f64, step));
    let (misses, allowed) = (planes.iter().enumerate().map(miss), slack(length(step)));
    if misses.clone().all(|miss| length(miss) <= allowed) {
        return Ok(());
    } else if misses.clone().all(|miss| dot(miss, planes[0].normal()).abs() <= allowed) {
        refuse!("its slices are shifted sideways against each other, and form no grid"; "convert it with dcm2niix first");
    }
    let gaps: Vec<f64> = planes.array_windows().map(|[a, b]| b.height_above(a)).collect();
    let mut sorted = gaps.clone();
    sorted.sort_by(f64::total_cmp);
    let (least, usual, most) = (sorted[0], sorted[(sorted.len() - 1) / 2], sorted[sorted.len() - 1]);
    let steps_in = |gap: f64| (gap / usual).round();
    let is_whole_steps =
        |&gap: &f64| steps_in(gap) >= 1.0 && (gap / steps_in(gap) - usual).abs() <= 2.0 * slack(usual);
    match gaps.iter().position(|&gap| steps_in(gap) > 1.0).filter(|_| gaps.iter().all(is_whole_steps)) {
        Some(before) => refuse!(
            "slices are missing: they lie {} mm apart, but {} mm after slice {} of {}", short(usual), short(gaps[before]), before + 1, planes.len();
            "copy or export the whole series again"),
        None => refuse!("its slices are unevenly spaced, from {} to {} mm apart", short(least), short(most);
            "put each evenly spaced part in a folder of its own, or convert it with dcm2niix first"),
    }
}
