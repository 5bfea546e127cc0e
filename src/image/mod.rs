//! What an image is, whatever file it came from: its axes, its position in space, and what its
//! values mean. Formats read and write an [`Info`], and know nothing of each other. No I/O.

mod affine;
mod axes;
mod colour;
mod colour_chunks;
mod convert;
mod info;
mod layout;
mod native;
mod orientation;
mod profile;
mod reorder;
mod space;
mod unit;

pub use affine::Affine;
pub use axes::{Axis, Role};
pub use colour::Colour;
pub use info::{Info, Kind, Meaning};
pub use layout::Layout;
pub use orientation::Orientation;
pub use space::{Frame, Space};
pub use unit::Unit;

pub(crate) use axes::Axes;
pub(crate) use colour::{Metadata, flipped_sides, luma, swaps_sides};
pub(crate) use colour_chunks::ColourChunks;
pub(crate) use native::Native;
pub(crate) use profile::{ColourSpace, ToSrgb};
pub(crate) use reorder::{Reorder, inverse_order};
pub(crate) use space::Resolution;
