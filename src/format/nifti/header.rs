//! The NIfTI-1 and NIfTI-2 headers, read and written through one table of offsets.
//!
//! The `nifti` crate has no NIfTI-2 and no way to write a header by itself.

use super::codes;
use super::extensions::Extension;
use crate::image::Meaning;
use crate::sample::DType::{self, F32, F64, I16, I32, I64, U8};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Version {
    Analyze,
    #[default]
    One,
    Two,
}

impl Version {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Analyze => "Analyze 7.5",
            Self::One => "NIfTI-1",
            Self::Two => "NIfTI-2",
        }
    }

    pub(super) fn header_len(self) -> usize {
        if self == Self::Two { 540 } else { 348 }
    }

    pub(super) fn magic_at(self) -> usize {
        if self == Self::Two { 4 } else { 344 }
    }
}

/// Fields have the standard's names, and f64 holds every number of both versions.
#[derive(Clone, Default)]
pub(super) struct Header {
    pub version: Version,
    pub big_endian: bool,
    pub dim: [f64; 8],
    pub dim_info: f64,
    pub datatype: f64,
    pub bitpix: f64,
    pub vox_offset: f64,
    pub pixdim: [f64; 8],
    pub xyzt_units: f64,
    pub toffset: f64,
    pub intent_code: f64,
    pub intent_p: [f64; 3],
    /// The slope and the intercept.
    pub scl: [f64; 2],
    /// The maximum and the minimum.
    pub cal: [f64; 2],
    pub slice_start: f64,
    pub slice_end: f64,
    pub slice_code: f64,
    pub slice_duration: f64,
    pub qform_code: f64,
    pub sform_code: f64,
    pub quatern: [f64; 3],
    pub qoffset: [f64; 3],
    pub srow: [[f64; 4]; 3],
    /// `descrip`, `aux_file` and `intent_name`.
    pub texts: [Vec<u8>; 3],
    pub extensions: Vec<Extension>,
    /// Where SPM keeps it in an Analyze header.
    pub spm_origin: [f64; 3],
}

/// The bits of `xyzt_units` that hold the unit of time.
const TIME_UNITS: u32 = 0o70;
/// Each in seconds, with its code.
const SECONDS: [(f64, codes::Unit); 3] =
    [(1.0, codes::Unit::Second), (1e-3, codes::Unit::Millisecond), (1e-6, codes::Unit::Microsecond)];

/// The length of each text, and its offset in each version.
const TEXTS: [(usize, [usize; 2]); 3] = [(80, [148, 240]), (24, [228, 320]), (16, [328, 508])];

impl Header {
    /// Visits each number with its offset and type.
    fn each_number(&mut self, mut visit: impl FnMut(&mut f64, usize, DType)) {
        use std::slice::from_mut as one;
        let column = usize::from(self.version == Version::Two);
        for (numbers, places) in [
            (&mut self.dim[..], [(40, I16), (16, I64)]),
            (one(&mut self.dim_info), [(39, U8), (524, U8)]),
            (one(&mut self.datatype), [(70, I16), (12, I16)]),
            (one(&mut self.bitpix), [(72, I16), (14, I16)]),
            (one(&mut self.vox_offset), [(108, F32), (168, I64)]),
            (&mut self.pixdim, [(76, F32), (104, F64)]),
            (one(&mut self.xyzt_units), [(123, U8), (500, I32)]),
            (one(&mut self.toffset), [(136, F32), (216, F64)]),
            (one(&mut self.intent_code), [(68, I16), (504, I32)]),
            (&mut self.intent_p, [(56, F32), (80, F64)]),
            (&mut self.scl, [(112, F32), (176, F64)]),
            (&mut self.cal, [(124, F32), (192, F64)]),
            (one(&mut self.slice_start), [(74, I16), (224, I64)]),
            (one(&mut self.slice_end), [(120, I16), (232, I64)]),
            (one(&mut self.slice_code), [(122, U8), (496, I32)]),
            (one(&mut self.slice_duration), [(132, F32), (208, F64)]),
            (one(&mut self.qform_code), [(252, I16), (344, I32)]),
            (one(&mut self.sform_code), [(254, I16), (348, I32)]),
            (&mut self.quatern, [(256, F32), (352, F64)]),
            (&mut self.qoffset, [(268, F32), (376, F64)]),
            (self.srow.as_flattened_mut(), [(280, F32), (400, F64)]),
        ] {
            let (start, dtype) = places[column];
            for (index, number) in numbers.iter_mut().enumerate() {
                visit(number, start + index * dtype.size(), dtype);
            }
        }
    }

    /// `bytes` are `version.header_len()` long.
    pub(super) fn parse(bytes: &[u8], version: Version, big_endian: bool) -> Self {
        let read = |at: usize, dtype: DType| {
            let mut number = bytes[at..at + dtype.size()].to_vec();
            if big_endian {
                number.reverse();
            }
            dtype.value(&number)
        };
        let texts = TEXTS.map(|(len, at)| bytes[at[usize::from(version == Version::Two)]..][..len].to_vec());
        let mut header = Self { version, big_endian, texts, ..Self::default() };
        header.each_number(|number, at, dtype| *number = read(at, dtype));
        if version == Version::Analyze { header.into_analyze(read) } else { header }
    }

    /// Analyze used NIfTI's other fields for other things. SPM added a scale and an origin.
    fn into_analyze(self, read: impl Fn(usize, DType) -> f64) -> Self {
        const GLMAX_AT: usize = 140;
        const ORIGINATOR_AT: usize = 253;
        let Self { version, big_endian, dim, datatype, bitpix, vox_offset, mut pixdim, mut scl, cal, .. } =
            self;
        // Without a slope, SPM2 maps the stored range, glmin to glmax, onto cal_min to cal_max.
        let [highest, lowest] = [0, 4].map(|at| read(GLMAX_AT + at, I32));
        let slope = (cal[0] - cal[1]) / (highest - lowest);
        if !scl[0].is_normal() && slope.is_normal() {
            scl = [slope, cal[1] - slope * lowest];
        }
        pixdim[0] = 1.0;
        let spm_origin = [0, 2, 4].map(|at| read(ORIGINATOR_AT + at, I16));
        let [descrip, aux_file, _] = self.texts;
        let texts = [descrip, aux_file, Vec::new()];
        Self {
            version,
            big_endian,
            dim,
            datatype,
            bitpix,
            vox_offset,
            pixdim,
            scl,
            cal,
            texts,
            spm_origin,
            ..Self::default()
        }
    }

    /// For an image that comes from another format: voxels of size 1, and neither form.
    pub(super) fn blank() -> Self {
        Self { pixdim: [1.0; 8], ..Self::default() }
    }

    /// The header and its extensions, up to where the voxels of a single file start.
    pub(super) fn serialise(mut self, is_pair: bool) -> Vec<u8> {
        let (two, len) = (self.version == Version::Two, self.version.header_len());
        let mut bytes = vec![0; len + 4];
        bytes[..4].copy_from_slice(&(len as u32).to_le_bytes());
        let magic =
            [if is_pair { &b"ni"[..] } else { b"n+" }, if two { &b"2\0\r\n\x1a\n"[..] } else { b"1\0" }]
                .concat();
        bytes[self.version.magic_at()..][..magic.len()].copy_from_slice(&magic);
        bytes[len] = u8::from(!self.extensions.is_empty());
        bytes.extend(self.extensions.iter().flat_map(Extension::bytes));
        for (text, (_, at)) in self.texts.iter().zip(TEXTS) {
            bytes[at[usize::from(two)]..][..text.len()].copy_from_slice(text);
        }
        self.vox_offset = if is_pair { 0.0 } else { bytes.len() as f64 };
        self.each_number(|number, at, dtype| {
            bytes[at..at + dtype.size()].copy_from_slice(&dtype.bytes_of(*number))
        });
        bytes
    }

    pub(super) fn rank(&self) -> usize {
        self.dim[0] as usize
    }

    /// Along i, j and k.
    pub(super) fn lengths(&self) -> [usize; 3] {
        [1, 2, 3].map(|axis| if axis <= self.rank() { self.dim[axis] as usize } else { 1 })
    }

    /// The standard says that a slope of 0 means no scaling; nibabel writes NaN for the same.
    pub(super) fn scaling(&self) -> Option<[f64; 2]> {
        let [slope, intercept] = self.scl;
        let scaling = [slope, if intercept.is_finite() { intercept } else { 0.0 }];
        (slope.is_finite() && slope != 0.0 && scaling != [1.0, 0.0]).then_some(scaling)
    }

    pub(super) fn is_label_intent(&self) -> bool {
        [codes::Intent::Label, codes::Intent::NeuroName]
            .iter()
            .any(|&intent| self.intent_code == f64::from(intent as u16))
    }

    pub(super) fn set_meaning(&mut self, values: &Meaning) {
        self.scl = values.scaling.unwrap_or([1.0, 0.0]);
        if values.remapped {
            (self.cal, self.intent_code, self.intent_p, self.texts[2]) = Default::default();
        }
        if values.labels && !self.is_label_intent() {
            self.intent_code = f64::from(codes::Intent::Label as u16);
        }
    }

    /// In seconds, where the fourth axis has a unit of time.
    pub(super) fn time_step(&self) -> Option<f64> {
        let (seconds, _) =
            SECONDS.iter().find(|unit| unit.1 as u32 == self.xyzt_units as u32 & TIME_UNITS)?;
        Some(self.pixdim[4] * seconds).filter(|step| self.rank() > 3 && step.is_normal())
    }

    pub(super) fn set_time_step(&mut self, seconds: f64) {
        self.pixdim[4] = seconds;
        self.xyzt_units = f64::from(self.xyzt_units as u32 & !TIME_UNITS | codes::Unit::Second as u32);
    }
}
