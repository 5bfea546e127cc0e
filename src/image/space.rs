//! Where an image's samples lie, and how large they are.

use std::any::Any;
use std::sync::Arc;

use super::affine::Affine;
use super::native::Native;
use super::orientation::Orientation;
use super::unit::Unit;

/// What the positions of a [`Space`] are measured against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frame {
    /// A body: x runs to its right, y to its front and z to its head (RAS).
    Anatomical,
    /// A map's projection.
    Map,
    /// Nothing: only the size of a sample is known, as for a microscope's stack.
    Calibrated,
    /// Paper: the size is a picture's resolution, which may be a program's default.
    Print,
}

/// The position and size of an image's samples.
#[derive(Clone, Debug)]
pub struct Space {
    frame: Frame,
    affine: Affine,
    /// A file may state these apart from its affine, and a tilted gantry makes the two differ.
    voxel_size: [Option<f64>; 3],
    unit: Option<Unit>,
    /// The position in the file's own terms, such as NIfTI's two forms.
    native: Option<Native>,
}

/// A pixel size as picture formats state it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolution {
    /// Pixels per unit, across and down.
    pub density: [f64; 2],
    /// Without a unit, only the ratio of the two means something.
    pub unit: Option<Unit>,
}

impl Space {
    /// A scan's position, as nibabel gives it: from voxel indices to RAS, in millimetres.
    pub fn anatomical(affine: Affine) -> Self {
        Self::placed(Frame::Anatomical, affine, Some(Unit::millimetre()))
    }

    /// Samples of a known size, in the order of [`voxel_size`](Self::voxel_size), with no position.
    pub fn calibrated(voxel_size: [Option<f64>; 3], unit: Unit) -> Self {
        Self::sized(Frame::Calibrated, voxel_size, Some(unit))
    }

    pub(crate) fn placed(frame: Frame, affine: Affine, unit: Option<Unit>) -> Self {
        Self { frame, affine, voxel_size: [None; 3], unit, native: None }
            .with_voxel_size([0, 1, 2].map(|n| Some(affine.step(n))))
    }

    pub(crate) fn sized(frame: Frame, voxel_size: [Option<f64>; 3], unit: Option<Unit>) -> Self {
        let space = Self::placed(frame, Affine::IDENTITY, unit).with_voxel_size(voxel_size);
        Self { affine: Affine::diagonal(space.voxel_size.map(|size| size.unwrap_or(1.0)), [0.0; 3]), ..space }
    }

    /// Sizes that are 0 or not finite count as unknown.
    pub(crate) fn with_voxel_size(self, sizes: [Option<f64>; 3]) -> Self {
        Self { voxel_size: sizes.map(|size| size.map(f64::abs).filter(|size| size.is_normal())), ..self }
    }

    pub(crate) fn with_native<T: Any + Send + Sync>(self, record: impl Into<Arc<T>>) -> Self {
        Self { native: Some(Native::new(record)), ..self }
    }

    /// What positions are measured against.
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// From indices to the position of a sample's centre.
    pub fn affine(&self) -> Affine {
        self.affine
    }

    /// The size of a sample along i, j and k, or W, H and D, where the file states it.
    pub fn voxel_size(&self) -> [Option<f64>; 3] {
        self.voxel_size
    }

    /// The unit of positions and sizes. Without one, only the ratios of the sizes mean something.
    pub fn unit(&self) -> Option<&Unit> {
        self.unit.as_ref()
    }

    /// The direction in which each axis of a scan mostly runs.
    pub fn orientation(&self) -> Option<Orientation> {
        (self.frame == Frame::Anatomical).then(|| Orientation::of(self.affine))
    }

    pub(crate) fn native<T: Any>(&self) -> Option<(&T, Affine)> {
        self.native.as_ref()?.get()
    }

    /// Whether the size of a sample was measured. 72 and 96 dots per inch are what programs write
    /// when they know nothing.
    pub(crate) fn is_measured(&self) -> bool {
        let is_default = |dpi: f64| [1.0, 72.0, 96.0].contains(&dpi.round());
        self.frame != Frame::Print || self.dpi().is_some_and(|dpi| !dpi.into_iter().all(is_default))
    }

    /// Whether it is a scan's or a stack's, and not a map's or a print's.
    pub(crate) fn has_voxels(&self) -> bool {
        matches!(self.frame, Frame::Anatomical | Frame::Calibrated)
    }

    /// The dots per inch, across and down.
    pub fn dpi(&self) -> Option<[f64; 2]> {
        self.resolution()?.per(&Unit::named("inch"))
    }

    /// None for a map, whose pixels have no size on paper.
    pub(crate) fn resolution(&self) -> Option<Resolution> {
        let density = [self.voxel_size[0]?.recip(), self.voxel_size[1]?.recip()];
        (self.frame != Frame::Map).then(|| Resolution { density, unit: self.unit.clone() })
    }

    /// Moves on to a grid whose samples lie at `map` among the present ones.
    pub(super) fn regrid(&mut self, map: Affine) {
        self.affine = self.affine * map;
        self.voxel_size = [0, 1, 2].map(|n| Some(self.voxel_size[map.main_direction(n)]? * map.step(n)));
        self.native.iter_mut().for_each(|native| native.regrid(map));
    }
}

impl Resolution {
    /// None where it says nothing. A bare 1:1 is what writers put when they know nothing.
    pub(crate) fn into_space(self) -> Option<Space> {
        let [across, down] = self.density;
        let says_something =
            across.is_normal() && down.is_normal() && (self.unit.is_some() || across != down);
        let size = [Some(across.recip()), Some(down.recip()), None];
        says_something.then(|| Space::sized(Frame::Print, size, self.unit))
    }

    /// The density in another unit.
    pub(crate) fn per(&self, unit: &Unit) -> Option<[f64; 2]> {
        let factor = unit.in_units_of(self.unit.as_ref()?)?;
        Some(self.density.map(|density| density * factor))
    }

    /// For formats that store whole numbers up to `most`. Gives the density per `unit` and true if
    /// that fits, and otherwise two numbers in the same ratio and false.
    pub(crate) fn whole_numbers(&self, unit: &Unit, most: u32) -> ([u32; 2], bool) {
        // Four digits of the ratio fit in JPEG's 16 bits.
        const RATIO_SCALE: f64 = 1e4;
        let fits = |density: &[f64; 2]| density.iter().all(|n| (1.0..=f64::from(most)).contains(&n.round()));
        let physical = self.per(unit).filter(fits);
        let [across, down] = self.density;
        let factor = if across == down { 1.0 } else { RATIO_SCALE } / across.max(down);
        let density = physical.unwrap_or([across * factor, down * factor]);
        (density.map(|density| (density.round() as u32).max(1)), physical.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_their_axes_onto_another_grid() {
        let mut space = Space::calibrated([Some(0.25), Some(0.5), None], Unit::named("um"));
        space.regrid(Affine::along([1, 0, 2], [-2.0, 1.0, 0.5], [9.0, 0.0, 0.0]));
        assert_eq!(space.voxel_size(), [Some(1.0), Some(0.25), None]);
        assert_eq!(space.affine().column(3), [0.0, 4.5, 0.0]);
    }

    #[test]
    fn a_density_that_does_not_fit_keeps_its_ratio() {
        let microscope = Resolution { density: [4.0, 2.0], unit: Some(Unit::named("um")) };
        assert_eq!(microscope.whole_numbers(&Unit::named("m"), u32::MAX), ([4_000_000, 2_000_000], true));
        assert_eq!(microscope.whole_numbers(&Unit::named("inch"), 65_535), ([10_000, 5_000], false));
    }
}
