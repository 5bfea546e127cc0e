//! Between a header's two forms, qform and sform, and a `Space`. Axes here are i, j and k.

use std::array::from_fn;
use std::sync::Arc;

use nifti::XForm;

use super::header::Header;
use crate::image::{Affine, Frame, Space, Unit};

/// The bits of `xyzt_units` that hold the unit of length.
const SPACE_UNITS: u32 = 0o7;
/// Each with its code. A header without one is taken to be in millimetres.
const UNITS: [(&str, nifti::Unit); 3] =
    [("m", nifti::Unit::Meter), ("mm", nifti::Unit::Mm), ("um", nifti::Unit::Micron)];

/// With the affine that nibabel uses: the sform, else the qform, else one centred on the volume.
pub(super) fn space_of(header: &Arc<Header>) -> Space {
    let centred = || header.around(header.lengths().map(|length| (length as f64 - 1.0) / 2.0));
    let affine = header.sform().or(header.qform()).unwrap_or_else(centred);
    let code = header.xyzt_units as u32 & SPACE_UNITS;
    let unit = UNITS.iter().find(|unit| unit.1 as u32 == code).map_or("mm", |unit| unit.0);
    Space::placed(Frame::Anatomical, affine, Some(Unit::named(unit)))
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
        (self.srow, self.sform_code) = (affine.0, f64::from(XForm::AlignedAnat as u8));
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
        if let Some(qform) = self.qform() {
            moved.qoffset = (qform * map).column(3);
        }
        moved.srow = (Affine(self.srow) * map).0;
        for (axis, size) in
            self.voxel_size().into_iter().enumerate().filter(|&(axis, _)| map.step(axis) != 1.0)
        {
            moved.pixdim[axis + 1] = size * map.step(axis);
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
            header.set_sform(space.affine().scaled(factor));
        }
        header
    }
}
