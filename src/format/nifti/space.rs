//! Where voxels lie in the world. Axes here are i, j and k, in that order.

use anyhow::Result;

use super::fields::Volume;
use crate::plan::Grid;
use crate::problem::refuse;

/// Rows are x, y and z; columns are i, j, k and the origin.
pub(crate) type Affine = [[f64; 4]; 3];

const SPACE_UNITS: u32 = 0o7;
/// Headers hold f32. Positions this close, in voxels, are the same position.
const ROUNDING: f64 = 1e-3;
/// Axes that drift apart by more than this many voxels over their length are not parallel.
const MOST_DRIFT: f64 = 0.02;

/// How to reach another volume's grid: its axis `n` runs along our axis `order[n]`.
pub(crate) struct Alignment {
    pub order: [usize; 3],
    pub flipped: [bool; 3],
    /// From our axes, once they are reordered and flipped.
    pub grids: Vec<Grid>,
}

impl Volume {
    /// A header for data that has no position: voxels of size 1, and neither form.
    pub(crate) fn unplaced(rank: usize, lengths: [usize; 3]) -> Self {
        let mut volume =
            Self { made_up: true, dim: [1.0; 8], pixdim: [1.0; 8], scl: [1.0, 0.0], ..Self::default() };
        volume.dim[..4]
            .copy_from_slice(&[rank, lengths[0], lengths[1], lengths[2]].map(|number| number as f64));
        volume
    }

    pub(crate) fn is_placed(&self) -> bool {
        !self.made_up
    }

    pub(crate) fn lengths(&self) -> [usize; 3] {
        [1, 2, 3].map(|axis| if axis <= self.rank() { self.dim[axis] as usize } else { 1 })
    }

    /// As nibabel reads pixdim: without its sign, and 1 in place of 0.
    pub(crate) fn voxel_size(&self) -> [f64; 3] {
        [1, 2, 3].map(|axis| self.pixdim[axis].abs()).map(|size| if size.is_normal() { size } else { 1.0 })
    }

    /// The name of the unit of length, and its size in millimetres, which an unknown unit is taken for.
    pub(crate) fn unit(&self) -> (&'static str, f64) {
        match self.xyzt_units as u32 & SPACE_UNITS {
            code if code == nifti::Unit::Meter as u32 => ("m", 1e3),
            code if code == nifti::Unit::Micron as u32 => ("um", 1e-3),
            _ => ("mm", 1.0),
        }
    }

    /// The voxel size along an axis in millimetres, where the header leaves no doubt about it.
    pub(crate) fn spacing(&self, axis: usize) -> Result<f64> {
        let (name, field) = (["i", "j", "k"][axis], axis + 1);
        let size = self.pixdim[field].abs();
        if !size.is_normal() {
            refuse!("its header gives the spacing along {name} as {size}"; "correct pixdim[{field}], or give the size in voxels with --size");
        }
        // A tilted gantry lengthens the slice step, by up to about 15%.
        let step = self.affine().iter().map(|row| row[axis] * row[axis]).sum::<f64>().sqrt();
        if !(0.8..1.25).contains(&(step / size)) {
            refuse!("its header gives the spacing along {name} as {size} in pixdim but {step:.4} in the sform";
                "correct one of them, or give the size in voxels with --size");
        }
        Ok(size * self.unit().1)
    }

    /// With its code.
    pub(crate) fn qform(&self) -> Option<(Affine, i32)> {
        let [b, c, d] = self.quatern;
        let squares = b * b + c * c + d * d;
        // The reference library's rule for a half turn, whose real part is lost to rounding.
        let (a, norm) = if 1.0 - squares < 1e-7 { (0.0, squares) } else { ((1.0 - squares).sqrt(), 1.0) };
        let rotation = [
            [a * a + b * b - c * c - d * d, 2.0 * (b * c - a * d), 2.0 * (b * d + a * c)],
            [2.0 * (b * c + a * d), a * a + c * c - b * b - d * d, 2.0 * (c * d - a * b)],
            [2.0 * (b * d - a * c), 2.0 * (c * d + a * b), a * a + d * d - b * b - c * c],
        ];
        let [i, j, k] = self.voxel_size().map(|size| size / norm);
        let k = k * self.qfac();
        let row = |n: usize| [rotation[n][0] * i, rotation[n][1] * j, rotation[n][2] * k, self.qoffset[n]];
        (self.qform_code > 0.0).then(|| ([0, 1, 2].map(row), self.qform_code as i32))
    }

    pub(super) fn qfac(&self) -> f64 {
        if self.pixdim[0] < 0.0 { -1.0 } else { 1.0 }
    }

    pub(crate) fn sform(&self) -> Option<(Affine, i32)> {
        (self.sform_code > 0.0).then_some((self.srow, self.sform_code as i32))
    }

    /// The affine that nibabel uses: the sform, else the qform, else one centred on the volume.
    pub(crate) fn affine(&self) -> Affine {
        let centred = || self.around(self.lengths().map(|length| (length as f64 - 1.0) / 2.0));
        self.sform().or(self.qform()).map_or_else(centred, |(affine, _)| affine)
    }

    /// Analyze's convention: x runs backwards, and `origin` is a voxel.
    fn around(&self, origin: [f64; 3]) -> Affine {
        let mut affine = Affine::default();
        for (axis, size) in self.voxel_size().into_iter().enumerate() {
            affine[axis][axis] = if axis == 0 { -size } else { size };
            affine[axis][3] = -affine[axis][axis] * origin[axis];
        }
        affine
    }

    /// NIfTI has no field for SPM's origin, which counts from 1, so it becomes an sform.
    pub(super) fn set_spm_origin(&mut self, origin: [f64; 3]) {
        let near = origin
            .iter()
            .zip(self.lengths())
            .all(|(&at, length)| at > -(length as f64) && at < 2.0 * length as f64);
        self.pixdim[0] = 1.0;
        if near && origin != [0.0; 3] {
            (self.srow, self.sform_code) =
                (self.around(origin.map(|at| at - 1.0)), f64::from(nifti::XForm::AlignedAnat as u8));
        }
    }

    /// The direction in which each axis mostly runs, such as `RAS`.
    pub(crate) fn orientation(&self) -> String {
        let affine = self.affine();
        let share = |row: usize, axis: usize| {
            affine[row][axis].abs() / affine.iter().map(|row| row[axis] * row[axis]).sum::<f64>().sqrt()
        };
        let mut free = vec![0, 1, 2];
        let mut letter = |axis: usize| {
            free.sort_by(|&a, &b| share(a, axis).total_cmp(&share(b, axis)));
            let row = free.pop().unwrap_or(axis);
            [['L', 'R'], ['P', 'A'], ['I', 'S']][row][usize::from(affine[row][axis] > 0.0)]
        };
        (0..3).map(&mut letter).collect()
    }

    /// Moves both forms onto the output grids: new affine = old affine · [diag(step) | offset].
    pub(crate) fn regrid(&mut self, grids: &[Grid]) {
        let moved = |row: [f64; 4]| {
            let origin = row[3] + (0..3).map(|axis| row[axis] * grids[axis].offset).sum::<f64>();
            [row[0] * grids[0].step, row[1] * grids[1].step, row[2] * grids[2].step, origin]
        };
        if let Some((qform, _)) = self.qform() {
            self.qoffset = qform.map(|row| moved(row)[3]);
        }
        self.srow = self.srow.map(moved);
        let sizes = self.voxel_size();
        for (axis, grid) in grids.iter().enumerate().filter(|(_, grid)| !grid.is_identity()) {
            self.pixdim[axis + 1] = sizes[axis] * grid.step;
            self.dim[axis + 1] = grid.output as f64;
            self.forget_timing_along(axis);
        }
    }

    /// Slice timing describes the acquired slices, which run along k unless the header says otherwise.
    fn forget_timing_along(&mut self, axis: usize) {
        let slice_axis = (self.dim_info as usize >> 4 & 3).checked_sub(1).unwrap_or(2);
        if axis == slice_axis {
            (self.slice_start, self.slice_end, self.slice_code, self.slice_duration) = Default::default();
        }
    }

    /// Takes the other's grid bit for bit, so that tools which compare headers accept the two together.
    pub(crate) fn adopt_space(&mut self, other: &Self, alignment: Option<&Alignment>) {
        if let Some(Alignment { order, flipped, grids }) = alignment {
            (0..3)
                .filter(|&n| flipped[n] || !grids[n].is_identity())
                .for_each(|n| self.forget_timing_along(order[n]));
            // dim_info names three axes, counting from 1, in two bits each.
            let renamed = |shift: usize| {
                order
                    .iter()
                    .position(|&axis| axis + 1 == self.dim_info as usize >> shift & 3)
                    .map_or(0, |n| (n + 1) << shift)
            };
            self.dim_info = (renamed(0) | renamed(2) | renamed(4)) as f64;
        }
        self.dim[1..4].copy_from_slice(&other.lengths().map(|length| length as f64));
        self.pixdim[..4].copy_from_slice(&other.pixdim[..4]);
        self.xyzt_units =
            f64::from(self.xyzt_units as u32 & !SPACE_UNITS | other.xyzt_units as u32 & SPACE_UNITS);
        (self.qform_code, self.quatern, self.qoffset) = (other.qform_code, other.quatern, other.qoffset);
        (self.sform_code, self.srow) = (other.sform_code, other.srow);
    }

    pub(crate) fn align_to(&self, other: &Self) -> Result<Alignment> {
        let in_mm = |volume: &Self| volume.affine().map(|row| row.map(|number| number * volume.unit().1));
        let Some(map) = solve(in_mm(self), in_mm(other)) else {
            refuse!("its affine or the reference's is singular or not finite"; "correct the header, or give the size in voxels with --size");
        };
        let order = [0, 1, 2]
            .map(|n| (0..3).max_by(|&a, &b| map[a][n].abs().total_cmp(&map[b][n].abs())).unwrap_or(n));
        let (lengths, wanted) = (self.lengths(), other.lengths());
        let drifts = |n: usize| {
            (0..3).any(|axis| axis != order[n] && map[axis][n].abs() * wanted[n] as f64 > MOST_DRIFT)
        };
        if (0..3).any(|n| drifts(n) || !order.contains(&n) || map[order[n]][n] == 0.0) {
            refuse!("the reference's grid is rotated or sheared against its own, and upsamp resamples along parallel axes only";
                "use a registration tool, such as mrtransform -template or antsApplyTransforms");
        }
        let flipped = [0, 1, 2].map(|n| map[order[n]][n] < 0.0);
        let grid = |n: usize| {
            let (input, output, row) = (lengths[order[n]], wanted[n], map[order[n]]);
            let offset = if flipped[n] { input as f64 - 1.0 - row[3] } else { row[3] };
            Ok(without_rounding(Grid::fixed(input, output, row[n].abs(), offset)?)?)
        };
        let grids = (0..3).map(grid).collect::<Result<Vec<_>>>()?;
        if grids.iter().any(|grid| grid.inside().is_empty()) {
            refuse!("its grid and the reference's do not overlap"; "check both affines with 'upsamp info', or match the shape alone with --size");
        }
        Ok(Alignment { order, flipped, grids })
    }
}

/// Restores the simple grid that f32 headers stand for, so that a crop or a flip copies exactly.
fn without_rounding(grid: Grid) -> crate::error::Result<Grid> {
    let Grid { input, output, step, offset, .. } = grid;
    let sixteenths = |x: f64| (x * 16.0).round() / 16.0;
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

/// `ours`⁻¹ · `theirs`, by Cramer's rule: where their voxels lie among ours.
fn solve(ours: Affine, theirs: Affine) -> Option<Affine> {
    let determinant = |m: Affine| {
        (0..3)
            .map(|n| {
                m[0][n] * (m[1][(n + 1) % 3] * m[2][(n + 2) % 3] - m[1][(n + 2) % 3] * m[2][(n + 1) % 3])
            })
            .sum::<f64>()
    };
    let entry = |axis: usize, column: usize| {
        let mut replaced = ours;
        for (row, theirs) in replaced.iter_mut().zip(theirs) {
            row[axis] = theirs[column] - if column == 3 { row[3] } else { 0.0 };
        }
        determinant(replaced) / determinant(ours)
    };
    let map = [0, 1, 2].map(|axis| [0, 1, 2, 3].map(|column| entry(axis, column)));
    map.as_flattened().iter().all(|number| number.is_finite()).then_some(map)
}
