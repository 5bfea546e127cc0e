//! The header: seven integers, a flag, fifteen floats, and padding.

use std::array::from_fn;

use anyhow::Result;

use crate::image::Affine;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

pub(super) const HEADER_BYTES: usize = 284;
const FLAG_AT: usize = 28;
const GEOMETRY_AT: usize = 30;

/// The low byte of the first integer. FreeSurfer keeps an intent in the two bytes above it.
pub(super) const VERSION: u8 = 1;
pub(super) const LABEL_INTENT: u16 = 1;

/// The codes of FreeSurfer's mri.h. Booleans are written as the first.
const TYPES: [(DType, i32); 5] =
    [(DType::U8, 0), (DType::I32, 1), (DType::F32, 3), (DType::I16, 4), (DType::U16, 10)];

/// The size of a voxel, the directions of i, j and k, and the position of the centre, all in RAS.
#[derive(Clone, Copy)]
pub(super) struct Geometry([[f32; 3]; 5]);

impl Geometry {
    /// What FreeSurfer assumes where the flag is not set: coronal slices of 1 mm.
    const CORONAL: Self = Self([[1.0; 3], [-1.0, 0.0, 0.0], [0.0, 0.0, -1.0], [0.0, 1.0, 0.0], [0.0; 3]]);

    /// From the centre's index, which is half of each length: half a voxel past the middle.
    fn centre(lengths: [usize; 3], sign: f64) -> Affine {
        Affine::diagonal([1.0; 3], lengths.map(|len| sign * len as f64 / 2.0))
    }

    pub(super) fn new(affine: Affine, lengths: [usize; 3]) -> Self {
        let [i, j, k] = from_fn(|axis| affine.column(axis).map(|part| part / affine.step(axis)));
        let centre = (affine * Self::centre(lengths, 1.0)).column(3);
        Self([from_fn(|axis| affine.step(axis)), i, j, k, centre].map(|parts| parts.map(|part| part as f32)))
    }

    pub(super) fn affine(&self, lengths: [usize; 3]) -> Affine {
        let [size, i, j, k, centre] = self.0.map(|parts| parts.map(f64::from));
        let from_centre =
            Affine(from_fn(|row| [i[row] * size[0], j[row] * size[1], k[row] * size[2], centre[row]]));
        from_centre * Self::centre(lengths, -1.0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub intent: u16,
    pub lengths: [usize; 3],
    pub frames: usize,
    pub dtype: DType,
    pub degrees_of_freedom: i32,
    pub geometry: Geometry,
}

impl Header {
    pub(super) fn parse(bytes: &[u8; HEADER_BYTES]) -> Result<Self> {
        let word = |at: usize| from_fn(|byte| bytes[at + byte]);
        let [version, i, j, k, frames, code, degrees_of_freedom] =
            from_fn(|n| i32::from_be_bytes(word(4 * n)));
        if [i, j, k, frames].iter().any(|&len| len < 1) {
            return Err(damaged(format!("its header has the impossible dimensions {:?}", [i, j, k, frames])));
        }
        let Some(&(dtype, _)) = TYPES.iter().find(|known| known.1 == code) else {
            refuse!("upsamp does not read MGH's type {code}"; "convert it with mri_convert -odt float first");
        };
        let stated =
            Geometry(from_fn(|n| from_fn(|part| f32::from_be_bytes(word(GEOMETRY_AT + 12 * n + 4 * part)))));
        let has_geometry = i16::from_be_bytes([bytes[FLAG_AT], bytes[FLAG_AT + 1]]) > 0;
        Ok(Self {
            intent: (version >> 8) as u16,
            lengths: [i, j, k].map(|len| len as usize),
            frames: frames as usize,
            dtype,
            degrees_of_freedom,
            geometry: if has_geometry { stated } else { Geometry::CORONAL },
        })
    }

    pub(super) fn serialise(&self) -> Vec<u8> {
        let version = i32::from(self.intent) << 8 | i32::from(VERSION);
        let code = TYPES.iter().find(|known| known.0 == self.dtype).unwrap_or(&TYPES[0]).1;
        let [i, j, k] = self.lengths.map(|len| len as i32);
        let integers = [version, i, j, k, self.frames as i32, code, self.degrees_of_freedom];
        let mut bytes = integers.map(i32::to_be_bytes).concat();
        bytes.extend(1i16.to_be_bytes());
        bytes.extend(self.geometry.0.as_flattened().iter().flat_map(|number| number.to_be_bytes()));
        bytes.resize(HEADER_BYTES, 0);
        bytes
    }
}
