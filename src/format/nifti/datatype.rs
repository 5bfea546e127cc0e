//! NIfTI's codes for the type of a voxel.

use anyhow::Result;
use nifti::NiftiType;

use crate::image::Info;
use crate::problem::problem;
use crate::sample::DType;

/// Each with its sample type and channels.
const TYPES: [(NiftiType, DType, usize); 14] = [
    (NiftiType::Uint8, DType::U8, 1),
    (NiftiType::Int8, DType::I8, 1),
    (NiftiType::Uint16, DType::U16, 1),
    (NiftiType::Int16, DType::I16, 1),
    (NiftiType::Uint32, DType::U32, 1),
    (NiftiType::Int32, DType::I32, 1),
    (NiftiType::Uint64, DType::U64, 1),
    (NiftiType::Int64, DType::I64, 1),
    (NiftiType::Float32, DType::F32, 1),
    (NiftiType::Float64, DType::F64, 1),
    (NiftiType::Complex64, DType::F32, 2),
    (NiftiType::Complex128, DType::F64, 2),
    (NiftiType::Rgb24, DType::U8, 3),
    (NiftiType::Rgba32, DType::U8, 4),
];

/// The sample type and the channels.
pub(super) fn of_code(code: f64) -> Result<(DType, usize)> {
    let found = TYPES.iter().find(|known| f64::from(known.0 as u16) == code);
    found.map(|&(_, dtype, channels)| (dtype, channels)).ok_or_else(|| {
        problem!("upsamp does not read NIfTI datatype {code}"; "convert it to an integer type, float32 or float64 first")
    })
}

pub(super) fn code(info: &Info) -> Result<f64> {
    let (dtype, channels) = (if info.dtype == DType::Bool { DType::U8 } else { info.dtype }, info.channels());
    let found = TYPES.iter().find(|known| (known.1, known.2) == (dtype, channels));
    found.map(|known| f64::from(known.0 as u16)).ok_or_else(|| {
        problem!("NIfTI cannot hold {channels} channels of {dtype} in a voxel"; "write .npy or .tif, or keep the input's type")
    })
}
