//! Between a header's two forms, qform and sform, and a `Space`. Axes here are i, j and k.

use std::array::from_fn;
use std::sync::Arc;

use super::codes::{self, XForm};
use super::header::Header;
use crate::image::{Affine, Frame, Space, Unit};

/// The bits of `xyzt_units` that hold the unit of length.
const SPACE_UNITS: u32 = 0o7;
/// Each with its code. A header without one is taken to be in millimetres.
const UNITS: [(&str, codes::Unit); 3] =
    [("m", codes::Unit::Metre), ("mm", codes::Unit::Millimetre), ("um", codes::Unit::Micrometre)];

pub(super) fn space_of(header: &Arc<Header>) -> Space {
    let code = header.xyzt_units as u32 & SPACE_UNITS;
    let unit = UNITS.iter().find(|unit| unit.1 as u32 == code).map_or("mm", |unit| unit.0);
    Space::placed(Frame::Anatomical, header.affine(), Some(Unit::named(unit)))
        .with_voxel_size(from_fn(|axis| Some(header.pixdim[axis + 1])))
        .with_native::<Header>(header.clone())
}

impl Header {
    /// As nibabel reads pixdim: without its sign, and 1 in place of 0.
    fn voxel_size(&self) -> [f64; 3] {
        [1, 2, 3].map(|axis| self.pixdim[axis].abs()).map(|size| if size.is_normal() { size } else { 1.0 })
    }

    /// -1 where k runs against a right-handed frame.
    fn qfac(&self) -> f64 {
        if self.pixdim[0] < 0.0 { -1.0 } else { 1.0 }
    }

    pub(super) fn qform(&self) -> Option<Affine> {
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
        (self.qform_code > 0.0).then(|| Affine(from_fn(row)))
    }

    pub(super) fn sform(&self) -> Option<Affine> {
        (self.sform_code > 0.0).then_some(Affine(self.srow))
    }

    /// The one that nibabel uses: the sform, else the qform, else one centred on the volume.
    fn affine(&self) -> Affine {
        let centred = || self.around(self.lengths().map(|length| (length as f64 - 1.0) / 2.0));
        self.sform().or(self.qform()).unwrap_or_else(centred)
    }

    /// Sets the qform's numbers but for the voxel size. The columns of `affine` are at right angles.
    fn set_quaternion(&mut self, affine: Affine) {
        self.pixdim[0] = affine.determinant().signum();
        let lengths = [affine.step(0), affine.step(1), affine.step(2) * self.pixdim[0]];
        let Affine(r) = affine * Affine::diagonal(lengths.map(f64::recip), [0.0; 3]);
        // Row n is the quaternion (a, b, c, d) times four times its part n. The largest is the most exact.
        let multiples = [
            [1.0 + r[0][0] + r[1][1] + r[2][2], r[2][1] - r[1][2], r[0][2] - r[2][0], r[1][0] - r[0][1]],
            [r[2][1] - r[1][2], 1.0 + r[0][0] - r[1][1] - r[2][2], r[0][1] + r[1][0], r[0][2] + r[2][0]],
            [r[0][2] - r[2][0], r[0][1] + r[1][0], 1.0 - r[0][0] + r[1][1] - r[2][2], r[1][2] + r[2][1]],
            [r[1][0] - r[0][1], r[0][2] + r[2][0], r[1][2] + r[2][1], 1.0 - r[0][0] - r[1][1] + r[2][2]],
        ];
        let largest =
            multiples[(0..4).max_by(|&m, &n| multiples[m][m].total_cmp(&multiples[n][n])).unwrap_or(0)];
        // The header leaves out a, which is therefore not negative.
        let norm = largest.iter().map(|part| part * part).sum::<f64>().sqrt().copysign(largest[0]);
        (self.quatern, self.qoffset) = (from_fn(|n| largest[n + 1] / norm), affine.column(3));
    }

    /// Analyze's convention: x runs backwards, and `origin` is a voxel.
    fn around(&self, origin: [f64; 3]) -> Affine {
        let [i, j, k] = self.voxel_size();
        let steps = [-i, j, k];
        Affine::diagonal(steps, from_fn(|axis| -steps[axis] * origin[axis]))
    }

    /// NIfTI has no field for SPM's origin, which counts from 1, so it becomes an sform. As nibabel
    /// does, an origin far outside the volume is taken for junk.
    pub(super) fn adopt_spm_origin(&mut self) {
        let is_near = |(&at, length): (&f64, usize)| at > -(length as f64) && at < 2.0 * length as f64;
        if self.spm_origin != [0.0; 3] && self.spm_origin.iter().zip(self.lengths()).all(is_near) {
            self.set_sform(self.around(self.spm_origin.map(|at| at - 1.0)));
        }
    }

    fn set_sform(&mut self, affine: Affine) {
        (self.srow, self.sform_code) = (affine.0, f64::from(XForm::Aligned as u8));
    }

    /// Sets the forms, the voxel size and its unit.
    pub(super) fn set_space(&mut self, space: Option<&Space>) {
        let placed = match space.filter(|space| space.is_measured()) {
            Some(space) => space
                .native::<Self>()
                .map_or_else(|| Self::of_space(space), |(header, moved)| header.moved(moved)),
            None => Self::blank(),
        };
        self.pixdim[..4].copy_from_slice(&placed.pixdim[..4]);
        self.pixdim[0] = self.qfac();
        self.xyzt_units =
            f64::from(self.xyzt_units as u32 & !SPACE_UNITS | placed.xyzt_units as u32 & SPACE_UNITS);
        (self.qform_code, self.quatern, self.qoffset) = (placed.qform_code, placed.quatern, placed.qoffset);
        (self.sform_code, self.srow) = (placed.sform_code, placed.srow);
    }

    /// Each form is moved by itself, since the two may differ on purpose. Forms that have not moved
    /// stay bit for bit, so that tools which compare headers accept a scan and its mask together.
    fn moved(&self, map: Affine) -> Self {
        let mut moved = self.clone();
        if map == Affine::IDENTITY {
            return moved;
        }
        let (sizes, order) = (self.voxel_size(), [0, 1, 2].map(|axis| map.main_direction(axis)));
        for axis in (0..3).filter(|&axis| map.column(axis) != Affine::IDENTITY.column(axis)) {
            moved.pixdim[axis + 1] = sizes[order[axis]] * map.step(axis);
        }
        let is_turned = (0..3).any(|axis| order[axis] != axis || map.0[axis][axis] < 0.0);
        moved.srow = (Affine(self.srow) * map).0;
        match self.qform() {
            Some(qform) if is_turned => moved.set_quaternion(qform * map),
            Some(qform) => moved.qoffset = (qform * map).column(3),
            // Without a form, readers would take the turned volume to lie as the old one did.
            None if is_turned && self.sform().is_none() => moved.set_sform(self.affine() * map),
            None => {}
        }
        moved
    }

    /// For a space from another format, in the nearest unit that NIfTI has.
    fn of_space(space: &Space) -> Self {
        let mut header = Self::blank();
        let mut factor = 1.0;
        if let Some(metres) = space.unit().and_then(Unit::metres) {
            let (name, code) = UNITS[[1.0, 1e-3].iter().filter(|&&unit| metres < unit).count()];
            factor = metres / Unit::named(name).metres().unwrap_or(metres);
            header.xyzt_units = f64::from(code as u8);
        }
        for (axis, size) in space.voxel_size().into_iter().enumerate() {
            header.pixdim[axis + 1] = size.map_or(1.0, |size| size * factor);
        }
        if space.frame() == Frame::Anatomical {
            let (affine, code) = (space.affine().scaled(factor), f64::from(XForm::Scanner as u8));
            (header.srow, header.sform_code) = (affine.0, code);
            if affine.has_right_angles() {
                header.pixdim[1..4].copy_from_slice(&[0, 1, 2].map(|axis| affine.step(axis)));
                header.set_quaternion(affine);
                header.qform_code = code;
            }
        }
        header
    }
}
