//! NIfTI's codes for the type of a voxel.

use anyhow::Result;

use crate::image::Info;
use crate::problem::problem;
use crate::sample::DType;

/// Each with its sample type and channels. Two channels are a complex number, and three or four a colour.
const TYPES: [(u16, DType, usize); 14] = [
    (2, DType::U8, 1),
    (256, DType::I8, 1),
    (512, DType::U16, 1),
    (4, DType::I16, 1),
    (768, DType::U32, 1),
    (8, DType::I32, 1),
    (1280, DType::U64, 1),
    (1024, DType::I64, 1),
    (16, DType::F32, 1),
    (64, DType::F64, 1),
    (32, DType::F32, 2),
    (1792, DType::F64, 2),
    (128, DType::U8, 3),
    (2304, DType::U8, 4),
];

/// The sample type and the channels.
pub(super) fn of_code(code: f64) -> Result<(DType, usize)> {
    let found = TYPES.iter().find(|known| f64::from(known.0) == code);
    found.map(|&(_, dtype, channels)| (dtype, channels)).ok_or_else(|| {
        problem!("upsamp does not read NIfTI datatype {code}"; "convert it to an integer type, float32 or float64 first")
    })
}

pub(super) fn code(info: &Info) -> Result<f64> {
    let (dtype, channels) = (if info.dtype == DType::Bool { DType::U8 } else { info.dtype }, info.channels());
    let found = TYPES.iter().find(|known| (known.1, known.2) == (dtype, channels));
    found.map(|known| f64::from(known.0)).ok_or_else(|| {
        problem!("NIfTI cannot hold {channels} channels of {dtype} in a voxel"; "write .npy or .tif, or keep the input's type")
    })
}
