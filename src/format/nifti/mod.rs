//! NIfTI-1, NIfTI-2 and Analyze 7.5: single files and pairs, plain or gzipped.

mod fields;
mod space;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use nifti::NiftiType;

use fields::Version;
pub(crate) use fields::Volume;
pub(crate) use space::Affine;

use super::deflate::{GZIP_MAGIC, Gunzip, write_gzip};
use super::input::{DEFLATE_RATIO, read_error};
use super::stream::{PIECE_BYTES, swap_bytes};
use super::{Data, Encoding, Form, Format, Header, Input, Pump, Sink, Source};
use crate::problem::{damaged, problem, quoted, refuse};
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
const CIFTI_INTENTS: std::ops::Range<f64> = 3000.0..3100.0;

/// The header's length, and whether it is big-endian, from a file's first bytes.
fn header_len(start: &[u8]) -> Option<(usize, bool)> {
    let bytes = *start.first_chunk()?;
    [(u32::from_le_bytes(bytes) as usize, false), (u32::from_be_bytes(bytes) as usize, true)]
        .into_iter()
        .find(|(len, _)| [Version::One, Version::Two].map(Version::header_len).contains(len))
}

pub(super) fn recognises(start: &[u8]) -> bool {
    start.starts_with(&GZIP_MAGIC) || header_len(start).is_some()
}

/// The names of a pair's header and voxels, from either one, in the same letter case.
pub(super) fn pair_names(path: &Path) -> [PathBuf; 2] {
    let stem = Format::split(path).map_or(path.to_owned(), |(_, stem)| stem);
    let ending =
        String::from_utf8_lossy(&path.as_os_str().as_encoded_bytes()[stem.as_os_str().len()..]).into_owned();
    let (own, gzip) = ending.split_at(ending.len().min(4));
    [".hdr", ".img"].map(|part| {
        let mut name = stem.clone().into_os_string();
        name.push(match own {
            _ if own.eq_ignore_ascii_case(part) => own.to_owned(),
            ".HDR" | ".IMG" => part.to_uppercase(),
            _ => part.to_owned(),
        });
        name.push(gzip);
        name.into()
    })
}

/// The existing header (`part` 0) or voxel file (1) of the pair that `path` is half of.
pub(crate) fn pair_part(path: &Path, part: usize) -> Option<PathBuf> {
    let stem = Format::split(path).filter(|(format, _)| format.is_pair())?.1;
    let other_spellings = [["hdr", "hdr.gz", "HDR", "HDR.GZ"], ["img", "img.gz", "IMG", "IMG.GZ"]][part]
        .map(|ending| stem.with_added_extension(ending));
    [pair_names(path)[part].clone()].into_iter().chain(other_spellings).find(|name| name.is_file())
}

/// The header file, if `input` is the voxel file of a pair.
pub(super) fn header_beside(input: &Input) -> Result<Option<Input>> {
    pair_part(&input.path, 0)
        .filter(|header| *header != input.path)
        .map(|header| Input::open(&header))
        .transpose()
}

fn is_gzipped(input: &Input) -> Result<bool> {
    // Raw voxels can start with anything, so the method byte is checked too.
    Ok(input.bytes(0, input.len.min(3))? == [GZIP_MAGIC[0], GZIP_MAGIC[1], 8])
}

fn reader(input: &Input) -> Result<Box<dyn Read + Send>> {
    Ok(if is_gzipped(input)? { Box::new(Gunzip::new(input.buffered())) } else { Box::new(input.buffered()) })
}

/// Up to `len` bytes; memory grows only with what is really there.
fn read_up_to(reader: &mut dyn Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes).map_err(read_error)?;
    Ok(bytes)
}

pub(super) fn open(input: &Input) -> Result<Source> {
    let mut stream = reader(input)?;
    let mut bytes = read_up_to(&mut stream, 4)?;
    let Some((len, big_endian)) = header_len(&bytes) else {
        refuse!("it is a gzip file, but not of a NIfTI volume"; "unpack it with gunzip first");
    };
    bytes.resize(len, 0);
    stream.read_exact(&mut bytes[4..]).map_err(read_error)?;
    let version = if len == Version::Two.header_len() { Version::Two } else { Version::One };
    let (version, single) = match bytes[version.magic_at()..][..4] {
        [b'n', kind @ (b'+' | b'i'), b'1' | b'2', 0] => (version, kind == b'+'),
        _ if version == Version::One => (Version::Analyze, false),
        _ => return Err(damaged("its header lacks NIfTI-2's magic bytes")),
    };
    let mut volume = Volume::parse(&bytes, version, big_endian);
    if !(0.0..=2f64.powi(48)).contains(&volume.vox_offset) {
        return Err(damaged(format!("its voxels are said to start at byte {}", volume.vox_offset)));
    }
    // Some writers leave the offset of a single file at 0.
    let start = (volume.vox_offset as usize).max(if single { len + 4 } else { 0 });
    let between = read_up_to(&mut stream, if single { start - len } else { i32::MAX as usize })?;
    if version != Version::Analyze {
        volume.extensions = parse_extensions(&between, big_endian);
    } else if Format::split(&input.path).is_some_and(|(_, stem)| stem.with_added_extension("mat").is_file()) {
        refuse!("its position in space is in the .mat file beside it, which upsamp does not read"; "convert it to NIfTI first, for example with nibabel");
    }
    let header = describe(volume)?;

    let voxels = match pair_part(&input.path, 1) {
        _ if single => input.clone(),
        Some(path) => Input::open(&path)?,
        None if Format::of(&input.path).is_some_and(Format::is_pair) => {
            refuse!("its voxel file {} is missing", quoted(&pair_names(&input.path)[1]); "put the .img file beside the .hdr file")
        }
        None => {
            refuse!("it is the header of a .hdr/.img pair, and has no voxels of its own"; "name the .hdr file, with the .img file beside it")
        }
    };
    let swap = if big_endian { header.dtype.size() } else { 1 };
    let gzipped = is_gzipped(&voxels)?;
    let data = if gzipped {
        voxels.require(start.saturating_add(header.bytes()), DEFLATE_RATIO)?;
        if !single {
            stream = reader(&voxels)?;
            io::copy(&mut (&mut stream).take(start as u64), &mut io::sink()).map_err(read_error)?;
        }
        inflated(stream, header.bytes(), swap)
    } else {
        Data::in_file(&voxels, start, header.bytes(), swap)?
    };
    let format = [[Format::Hdr, Format::HdrGz], [Format::Nii, Format::NiiGz]][usize::from(single)]
        [usize::from(gzipped)];
    Ok(Source { header, data, format, held_whole: false })
}

fn inflated(mut stream: Box<dyn Read + Send>, mut left: usize, swap: usize) -> Data {
    Data::stream(move |piece| {
        if left == 0 {
            // Reaches the checksum.
            return io::copy(&mut stream, &mut io::sink()).map(|_| false).map_err(read_error);
        }
        stream.read_exact(piece.set_len(left.min(PIECE_BYTES))?).map_err(read_error)?;
        swap_bytes(piece, swap);
        left -= piece.len();
        Ok(true)
    })
}

/// `bytes` start with the four that flag extensions. As the standard says, reading stops at one
/// that does not fit.
fn parse_extensions(bytes: &[u8], big_endian: bool) -> Vec<(i32, Vec<u8>)> {
    let number = if big_endian { i32::from_be_bytes } else { i32::from_le_bytes };
    let mut rest = bytes.get(4..).filter(|_| bytes[0] != 0).unwrap_or_default();
    let mut extensions = Vec::new();
    while let [size, code, ..] = rest.as_chunks().0
        && let Some(content) = rest.get(8..number(*size) as usize)
    {
        extensions.push((number(*code), content.to_vec()));
        rest = &rest[8 + content.len()..];
    }
    extensions
}

fn describe(volume: Volume) -> Result<Header> {
    if CIFTI_INTENTS.contains(&volume.intent_code) {
        refuse!("it is a CIFTI file, which holds a matrix of surface and volume points, not a grid"; "resample it with wb_command -cifti-resample");
    }
    let rank = volume.rank();
    if !(1..=7).contains(&rank) || volume.dim[1..=rank].iter().any(|&length| length < 1.0) {
        return Err(damaged(format!(
            "its header has the impossible dimensions {:?}",
            volume.dim.map(|length| length as i64)
        )));
    }
    let Some(&(_, dtype, channels)) =
        TYPES.iter().find(|(code, ..)| f64::from(*code as u16) == volume.datatype)
    else {
        refuse!("upsamp does not read NIfTI datatype {}", volume.datatype; "convert it to an integer type, float32 or float64 first");
    };
    let batch = (4..=rank).rev().map(|axis| volume.dim[axis] as usize).collect();
    let spatial = volume.lengths().into_iter().rev().collect();
    Ok(Header { dtype, batch, spatial, channels, form: Form::Volume(Box::new(volume)) })
}

pub(super) fn datatype(header: &Header) -> Result<NiftiType> {
    let dtype = if header.dtype == DType::Bool { DType::U8 } else { header.dtype };
    let found = TYPES.iter().find(|known| (known.1, known.2) == (dtype, header.channels));
    found.map(|known| known.0).ok_or_else(|| match header.channels {
        1 => problem!("NIfTI cannot hold {dtype} samples"; "add --dtype f32"),
        channels => problem!("NIfTI cannot hold {channels} channels of {dtype} in a voxel"; "write .npy or .tif, or keep the input's type"),
    })
}

pub(super) fn write(
    header: &Header,
    volume: &Volume,
    format: Format,
    encoding: Encoding,
    sinks: &mut [Sink],
    pump: &mut dyn Pump,
) -> Result<()> {
    let mut volume = volume.clone();
    let lengths: Vec<usize> = header.batch.iter().chain(&header.spatial).rev().copied().collect();
    volume.dim =
        std::array::from_fn(|axis| lengths.get(axis.wrapping_sub(1)).map_or(1.0, |&length| length as f64));
    volume.dim[0] = (header.axes().len() - usize::from(header.channels > 1)) as f64;
    volume.pixdim[0] = volume.qfac();
    (volume.datatype, volume.bitpix) =
        (f64::from(datatype(header)? as u16), (8 * header.pixel_bytes()) as f64);
    if volume.version != Version::Two {
        volume.version = if lengths.iter().any(|&length| length > i16::MAX as usize) {
            Version::Two
        } else {
            Version::One
        };
    }
    let mut prefix = volume.serialise(format.is_pair());
    let mut write = |file: usize, prefix: &[u8], pump: Option<&mut dyn Pump>| match format.is_deflated() {
        true => write_gzip(prefix, pump, encoding, sinks[file]),
        false => {
            sinks[file].write_all(prefix)?;
            pump.map_or(Ok(()), |pump| pump.copy_to(sinks[file]))
        }
    };
    if format.is_pair() {
        write(0, &std::mem::take(&mut prefix), None)?;
    }
    write(usize::from(format.is_pair()), &prefix, Some(pump))
}
