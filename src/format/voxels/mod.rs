//! What NRRD, MetaImage and MGH share. Each is a header in front of a plain array of voxels, or beside it.

pub(super) mod detached;
pub(super) mod order;
pub(super) mod payload;
pub(super) mod position;
pub(super) mod pumps;
pub(super) mod text;
