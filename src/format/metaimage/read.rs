//! Makes a volume of a header, and finds its voxels.

use anyhow::Result;

use super::header::{BIG_ENDIAN, DIRECTIONS, Header, ORIGIN, SPACING};
use crate::format::Input;
use crate::format::deflate::GZIP_MAGIC;
use crate::format::voxels::order::volume_of;
use crate::format::voxels::payload::{Coding, Payload, Skip};
use crate::format::voxels::position::{LPS, flipped, from_steps, is_sound};
use crate::format::voxels::text::{invalid, number, numbers};
use crate::image::{Axis, Frame, Info, Kind, Native, Reorder, Space};
use crate::problem::{damaged, refuse};
use crate::sample::DType;

/// What a writer needs of the input.
pub(super) struct Record {
    pub header: Header,
    /// Fastest first.
    pub axes: Vec<Axis>,
    /// The spacing and the origin of each axis after the third.
    pub others: Vec<(Axis, [f64; 2])>,
}

/// The voxels in `file`, whose own header ends at `end`.
pub(super) fn payload(header: &Header, file: Input, end: usize) -> Result<Payload> {
    let (start, skip) = match header.text("HeaderSize").unwrap_or("0") {
        "-1" => (end, Skip::AllOthers),
        size => (end.max(number("HeaderSize", size)?), Skip::Bytes(0)),
    };
    let (coding, skip) = if header.flag(&["BinaryData"]) == Some(false) {
        (Coding::Text, skip)
    } else if header.flag(&["CompressedData"]) == Some(true) {
        let is_gzip = file.bytes(start, GZIP_MAGIC.len())? == GZIP_MAGIC;
        (if is_gzip { Coding::Gzip } else { Coding::Zlib }, Skip::Bytes(0))
    } else {
        (Coding::Raw, skip)
    };
    Ok(Payload { file, start, coding, skip, big_endian: header.flag(BIG_ENDIAN).unwrap_or(false) })
}

/// The volume, and how the file's samples must move to be its samples.
pub(super) fn describe(header: Header) -> Result<(Info, Reorder)> {
    let dtype = header.dtype()?;
    let (channels, dimensions) = axes(&header, dtype)?;
    let rank = dimensions.len();
    let spacing = header.numbers(SPACING, rank)?.unwrap_or_else(|| vec![1.0; rank]);
    let origin = header.numbers(ORIGIN, rank)?.unwrap_or_else(|| vec![0.0; rank]);
    let others = (3..rank).map(|n| (dimensions[n], [spacing[n], origin[n]])).collect();
    let axes: Vec<Axis> = channels.into_iter().chain(dimensions).collect();
    let (volume, reorder) = volume_of(&axes);
    let mut info = Info::new(Kind::Volume, dtype, volume);
    info.space = Some(space(&header, &spacing, &origin)?);
    info.time_step = spacing.get(3).copied().filter(|step| step.is_normal());
    info.native = Some(Native::new::<Record>(Record { header, axes, others }));
    Ok((info, reorder))
}

/// The axis of a voxel's channels, if it has several, and those of `DimSize`.
fn axes(header: &Header, dtype: DType) -> Result<(Option<Axis>, Vec<Axis>)> {
    let count = header.text("ElementNumberOfChannels").unwrap_or("1");
    let channels = match (number("ElementNumberOfChannels", count)?, dtype) {
        (0, _) => return Err(invalid("ElementNumberOfChannels", count)),
        (1, _) => None,
        (len @ (3 | 4), DType::U8) => Some(Axis::new('C', len)),
        (len, _) => Some(Axis::new('u', len)),
    };
    let names = if channels.is_some_and(|axis| axis.name == 'u') { "ijktvw" } else { "ijktuvw" };
    let (rank, sizes) = (number::<usize>("NDims", header.required("NDims")?)?, header.required("DimSize")?);
    if rank > names.len() {
        refuse!("it has {rank} dimensions, which is more than a volume has"; "save it with fewer first");
    }
    let lengths: Vec<usize> = numbers("DimSize", sizes, rank)?;
    if lengths.is_empty() || lengths.contains(&0) {
        return Err(invalid("DimSize", sizes));
    }
    Ok((channels, names.chars().zip(lengths).map(|(name, len)| Axis::new(name, len)).collect()))
}

/// Each row of the matrix is the direction of one axis, in LPS. `AnatomicalOrientation` only repeats that.
fn space(header: &Header, spacing: &[f64], origin: &[f64]) -> Result<Space> {
    let (rank, spatial) = (spacing.len(), spacing.len().min(3));
    let matrix = header.numbers(DIRECTIONS, rank * rank)?;
    let part = |axis: usize, row: usize| {
        matrix.as_ref().map_or(f64::from(u8::from(axis == row)), |matrix| matrix[axis * rank + row])
    };
    if (0..3).any(|a| (3..rank).any(|b| part(a, b) != 0.0 || part(b, a) != 0.0)) {
        refuse!("one of its axes runs through both space and time"; "save it with time as its fourth axis");
    }
    let step = |axis: usize| (0..spatial).map(|row| part(axis, row) * spacing[axis]).collect();
    let affine = flipped(from_steps(&(0..spatial).map(step).collect::<Vec<_>>(), origin), LPS);
    if !is_sound(&affine) {
        return Err(damaged("its spacing, its directions or its origin are singular or not finite"));
    }
    Ok(Space::placed(Frame::Anatomical, affine, Some(header.unit())))
}
