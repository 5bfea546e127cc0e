//! The codes of `nifti1.h` that upsamp uses, but for those of the voxels' type.

/// The field `xyzt_units` is the sum of one for space and one for time.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Metre = 1,
    Millimetre = 2,
    Micrometre = 3,
    Second = 8,
    Millisecond = 16,
    Microsecond = 24,
}

/// What the values mean.
#[derive(Clone, Copy)]
pub(super) enum Intent {
    Label = 1002,
    /// Labels from the NeuroNames list.
    NeuroName = 1003,
    Vector = 1007,
}

/// What an affine is measured against.
pub(super) enum XForm {
    Scanner = 1,
    /// Another file.
    Aligned = 2,
}
