//! Finds a volume's header and voxels, and describes them.

use std::io::{self, Read};
use std::sync::Arc;

use anyhow::Result;

use super::header::{Header, Version};
use super::pair::{self, Packaging};
use super::{datatype, extensions, forms};
use crate::format::deflate::{GZIP_MAGIC, Gunzip};
use crate::format::input::{DEFLATE_RATIO, read_error};
use crate::format::{Data, Input};
use crate::image::{Axes, Info, Kind, Native};
use crate::problem::{damaged, refuse};
use crate::text::quoted;

const CIFTI_INTENTS: std::ops::Range<f64> = 3000.0..3100.0;
/// An offset past this is junk, and could overflow the sums that it goes into.
const FURTHEST_OFFSET: f64 = (1u64 << 48) as f64;

type Stream = Box<dyn Read + Send>;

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

fn starts_like_gzip(input: &Input) -> Result<bool> {
    Ok(input.bytes(0, input.len.min(GZIP_MAGIC.len()))? == GZIP_MAGIC)
}

pub(super) fn open(input: &Input) -> Result<(Info, Data, Packaging, Version)> {
    let beside = pair::header_beside(&input.path).map(|path| Input::open(&path, 0)).transpose()?;
    let input = beside.as_ref().unwrap_or(input);
    let is_gzipped = starts_like_gzip(input)?;
    let mut stream: Stream =
        if is_gzipped { Box::new(Gunzip::new(input.buffered())) } else { Box::new(input.buffered()) };
    let (header, is_pair) = read_header(&mut stream)?;
    let (version, start, big_endian) = (header.version, header.vox_offset as usize, header.big_endian);
    let stem = pair::stem(&input.path);
    if version == Version::Analyze && stem.is_some_and(|stem| stem.with_added_extension("mat").is_file()) {
        refuse!("its position in space is in the .mat file beside it, which upsamp does not read"; "convert it to NIfTI first, for example with nibabel");
    }
    let info = describe(header)?;
    let (end, swap) = (start.saturating_add(info.bytes()), if big_endian { info.dtype.size() } else { 1 });
    let (voxels, is_gzipped) = if is_pair { voxel_file(input, end)? } else { (input.clone(), is_gzipped) };
    let data = if is_gzipped {
        voxels.require(end, DEFLATE_RATIO)?;
        if is_pair {
            stream = Box::new(Gunzip::new(voxels.buffered()));
            skip(stream.by_ref().take(start as u64))?;
        }
        Data::from_reader(stream, info.bytes(), swap)
    } else {
        Data::in_file(&voxels, start, info.bytes(), swap)?
    };
    Ok((info, data, Packaging { is_pair, is_gzipped }, version))
}

fn skip(mut stream: impl Read) -> Result<()> {
    io::copy(&mut stream, &mut io::sink()).map(drop).map_err(read_error)
}

/// The header with its extensions, and whether it is a pair's. A single file's stream is left at its voxels.
fn read_header(stream: &mut Stream) -> Result<(Header, bool)> {
    let mut bytes = Vec::new();
    stream.take(4).read_to_end(&mut bytes).map_err(read_error)?;
    let Some((len, big_endian)) = header_len(&bytes) else {
        refuse!("it is a gzip file, but not of a NIfTI volume"; "unpack it with gunzip first");
    };
    bytes.resize(len, 0);
    stream.read_exact(&mut bytes[4..]).map_err(read_error)?;
    let version = if len == Version::Two.header_len() { Version::Two } else { Version::One };
    let (version, is_pair) = match bytes[version.magic_at()..][..4] {
        [b'n', kind @ (b'+' | b'i'), b'1' | b'2', 0] => (version, kind == b'i'),
        _ if version == Version::One => (Version::Analyze, true),
        _ => return Err(damaged("its header lacks NIfTI-2's magic bytes")),
    };
    let mut header = Header::parse(&bytes, version, big_endian);
    if !(0.0..=FURTHEST_OFFSET).contains(&header.vox_offset) {
        return Err(damaged(format!("its voxels are said to start at byte {}", header.vox_offset)));
    } else if !is_pair {
        // Some writers leave the offset of a single file at 0.
        header.vox_offset = header.vox_offset.max(len as f64 + 4.0);
    }
    let mut between = stream.take(if is_pair { u64::MAX } else { header.vox_offset as u64 - len as u64 });
    if version == Version::Analyze {
        header.adopt_spm_origin();
    } else {
        header.extensions = extensions::read(&mut between, big_endian)?;
    }
    skip(between).map(|()| (header, is_pair))
}

/// A pair's voxels, which end at byte `end`, and whether they are gzipped.
fn voxel_file(header_file: &Input, end: usize) -> Result<(Input, bool)> {
    let path = match pair::find(&header_file.path, pair::VOXELS) {
        Some(path) => path,
        None if pair::stem(&header_file.path).is_some() => {
            refuse!("its voxel file {} is missing", quoted(&pair::names(&header_file.path)[pair::VOXELS]); "put the .img file beside the .hdr file")
        }
        None => {
            refuse!("it is the header of a .hdr/.img pair, and has no voxels of its own"; "name the .hdr file, with the .img file beside it")
        }
    };
    let voxels = Input::open(&path, 0)?;
    // Raw voxels can start with anything, so the name or the size has to agree.
    let is_gzipped = starts_like_gzip(&voxels)? && (pair::has_extension(&path, "gz") || voxels.len < end);
    Ok((voxels, is_gzipped))
}

fn describe(header: Header) -> Result<Info> {
    if CIFTI_INTENTS.contains(&header.intent_code) {
        refuse!("it is a CIFTI file, which holds a matrix of surface and volume points, not a grid"; "resample it with wb_command -cifti-resample");
    }
    let rank = header.rank();
    if !(1..=7).contains(&rank) || header.dim[1..=rank].iter().any(|&length| length < 1.0) {
        let dimensions = header.dim.map(|length| length as i64);
        return Err(damaged(format!("its header has the impossible dimensions {dimensions:?}")));
    }
    let (dtype, channels) = datatype::of_code(header.datatype)?;
    let lengths: Vec<usize> = header.dim[1..=rank].iter().map(|&length| length as usize).collect();
    let mut info = Info::new(Kind::Volume, dtype, Axes::volume(&lengths, channels));
    // The standard says that colours are never scaled.
    info.values.scaling = header.scaling().filter(|_| channels < 3);
    info.values.labels = header.is_label_intent();
    info.time_step = header.time_step();
    let header = Arc::new(header);
    (info.space, info.native) = (Some(forms::space_of(&header)), Some(Native::new::<Header>(header)));
    Ok(info)
}
