//! File formats. Each is one [`Codec`](codec::Codec), listed in `registry`. It reads a file as an
//! `Info` and its samples as `Data`, and writes an `Info` and the bands of a `Pump`.

mod ahead;
mod bmp;
mod capabilities;
mod codec;
mod deflate;
mod dicom;
mod exif;
mod folder;
mod gif;
mod ifd;
mod input;
mod jpeg;
mod margins;
mod metaimage;
mod mgh;
mod nifti;
mod npy;
mod nrrd;
pub(crate) mod output;
pub(crate) mod pixels;
mod png;
mod pnm;
mod pump;
mod registry;
mod reorder;
mod slices;
mod stream;
mod tiff;
mod voxels;
mod webp;
mod xmp;

pub use codec::{Format, StatedAffine};

pub(crate) use capabilities::{Capabilities, Palettes};
pub(crate) use codec::{Decoding, Encoding, Source};
pub(crate) use dicom::{is_dicom, series_among};
pub(crate) use input::{Input, is_hidden};
pub(crate) use npy::npy_header;
pub(crate) use pump::{Band, Deliver, Encode, Pump, Sink};
pub(crate) use registry::{is_foreign, open, parts_of, parts_of_file};
pub(crate) use reorder::Mover;
pub(crate) use stream::{Data, PIECE_BYTES, ReadAt, piece_rows};

#[cfg(target_endian = "big")]
compile_error!("the file formats assume a little-endian CPU");
