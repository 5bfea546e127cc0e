//! The NIfTI-1 and NIfTI-2 headers, read and written through one table of offsets.
//!
//! The `nifti` crate has no NIfTI-2 and no way to write a header by itself.

use crate::sample::DType::{self, F32, F64, I16, I32, I64, U8};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Version {
    Analyze,
    #[default]
    One,
    Two,
}

impl Version {
    pub(super) fn header_len(self) -> usize {
        if self == Self::Two { 540 } else { 348 }
    }

    pub(super) fn magic_at(self) -> usize {
        if self == Self::Two { 4 } else { 344 }
    }
}

/// A header. Fields have the standard's names, and f64 holds every number of both versions.
#[derive(Clone, Default)]
pub(crate) struct Volume {
    pub(super) version: Version,
    /// Made up for a tensor or a picture, and not read from a file.
    pub(super) made_up: bool,
    pub(super) dim: [f64; 8],
    pub(super) dim_info: f64,
    pub(super) datatype: f64,
    pub(super) bitpix: f64,
    pub(super) vox_offset: f64,
    pub(super) pixdim: [f64; 8],
    pub(super) xyzt_units: f64,
    pub(super) toffset: f64,
    pub(super) intent_code: f64,
    pub(super) intent_p: [f64; 3],
    /// The slope and the intercept.
    pub(super) scl: [f64; 2],
    /// The maximum and the minimum.
    pub(super) cal: [f64; 2],
    pub(super) slice_start: f64,
    pub(super) slice_end: f64,
    pub(super) slice_code: f64,
    pub(super) slice_duration: f64,
    pub(super) qform_code: f64,
    pub(super) sform_code: f64,
    pub(super) quatern: [f64; 3],
    pub(super) qoffset: [f64; 3],
    pub(super) srow: [[f64; 4]; 3],
    /// `descrip`, `aux_file` and `intent_name`.
    pub(super) texts: [Vec<u8>; 3],
    /// Each with its code.
    pub(super) extensions: Vec<(i32, Vec<u8>)>,
}

/// The length of each text, and its offset in each version.
const TEXTS: [(usize, [usize; 2]); 3] = [(80, [148, 240]), (24, [228, 320]), (16, [328, 508])];

impl Volume {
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
        let mut volume = Self { version, texts, ..Self::default() };
        volume.each_number(|number, at, dtype| *number = read(at, dtype));
        if version == Version::Analyze {
            // Analyze used the other fields for other things. SPM added a scale and an origin.
            let Self {
                dim,
                datatype,
                bitpix,
                vox_offset,
                pixdim,
                scl,
                cal,
                texts: [descrip, aux_file, _],
                ..
            } = volume;
            volume = Self {
                version,
                dim,
                datatype,
                bitpix,
                vox_offset,
                pixdim,
                scl,
                cal,
                texts: [descrip, aux_file, Vec::new()],
                ..Self::default()
            };
            volume.set_spm_origin([253, 255, 257].map(|at| read(at, I16)));
        }
        volume
    }

    /// The header and its extensions, up to where the voxels of a single file start.
    pub(super) fn serialise(mut self, pair: bool) -> Vec<u8> {
        let two = self.version == Version::Two;
        let len = self.version.header_len();
        let mut bytes = vec![0; len + 4];
        bytes[..4].copy_from_slice(&(len as u32).to_le_bytes());
        let magic = [
            b'n',
            if pair { b'i' } else { b'+' },
            if two { b'2' } else { b'1' },
            0,
            b'\r',
            b'\n',
            0x1a,
            b'\n',
        ];
        let magic = &magic[..if two { 8 } else { 4 }];
        bytes[self.version.magic_at()..][..magic.len()].copy_from_slice(magic);
        bytes[len] = u8::from(!self.extensions.is_empty());
        for (code, content) in &self.extensions {
            let size = (content.len() + 8).next_multiple_of(16);
            let end = bytes.len() + size;
            bytes.extend([&(size as u32).to_le_bytes()[..], &code.to_le_bytes(), content].concat());
            bytes.resize(end, 0);
        }
        for (text, (_, at)) in self.texts.iter().zip(TEXTS) {
            bytes[at[usize::from(two)]..][..text.len()].copy_from_slice(text);
        }
        self.vox_offset = if pair { 0.0 } else { bytes.len() as f64 };
        self.each_number(|number, at, dtype| {
            bytes[at..at + dtype.size()].copy_from_slice(&dtype.bytes_of(*number))
        });
        bytes
    }

    pub(crate) fn version_name(&self) -> &'static str {
        match self.version {
            Version::Analyze => "Analyze 7.5",
            Version::One => "NIfTI-1",
            Version::Two => "NIfTI-2",
        }
    }

    pub(crate) fn rank(&self) -> usize {
        self.dim[0] as usize
    }

    /// The standard says that a slope of 0 means no scaling; nibabel writes NaN for the same.
    pub(crate) fn scaling(&self) -> Option<[f64; 2]> {
        let [slope, intercept] = self.scl;
        let scaling = [slope, if intercept.is_finite() { intercept } else { 0.0 }];
        (slope.is_finite() && slope != 0.0 && scaling != [1.0, 0.0]).then_some(scaling)
    }

    pub(crate) fn clear_scaling(&mut self) {
        self.scl = [1.0, 0.0];
    }

    /// For values that no longer mean what the input's did.
    pub(crate) fn clear_meaning(&mut self) {
        self.clear_scaling();
        (self.cal, self.intent_code, self.intent_p, self.texts[2]) = Default::default();
    }

    pub(crate) fn is_label_intent(&self) -> bool {
        [nifti::Intent::Label, nifti::Intent::Neuroname]
            .iter()
            .any(|&intent| self.intent_code == f64::from(intent as u16))
    }
}
