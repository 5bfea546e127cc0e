//! Brings a header up to date, and writes it with the voxels.

use anyhow::Result;

use super::codes;
use super::datatype;
use super::extensions::Extension;
use super::header::{Header, Version};
use super::pair::Packaging;
use crate::format::deflate::write_gzip;
use crate::format::{Encoding, Pump, Sink};
use crate::image::{Affine, Info, Role};

pub(super) fn write(
    info: &Info,
    Packaging { is_pair, is_gzipped }: Packaging,
    encoding: Encoding,
    sinks: &mut [Sink],
    pump: &mut dyn Pump,
) -> Result<()> {
    let mut prefix = header_for(info)?.serialise(is_pair);
    let mut write = |file: usize, prefix: &[u8], pump: Option<&mut dyn Pump>| {
        if is_gzipped {
            return write_gzip(prefix, pump, encoding, sinks[file]);
        }
        sinks[file].write_all(prefix)?;
        pump.map_or(Ok(()), |pump| pump.copy_to(sinks[file]))
    };
    if is_pair {
        write(0, &std::mem::take(&mut prefix), None)?;
    }
    write(usize::from(is_pair), &prefix, Some(pump))
}

/// The input's header where there was one, with what `info` has changed.
fn header_for(info: &Info) -> Result<Header> {
    let lengths = "ijktuvw".chars().map(|name| info.axes.len_of(name));
    let mut header = match info.native::<Header>() {
        Some((header, moved)) => without_old_grid(header.clone(), moved, &Vec::from_iter(lengths.clone())),
        // Without the intent, ITK takes a fifth axis for one of space.
        None if info.axes.len_of('u') > 1 => {
            Header { intent_code: f64::from(codes::Intent::Vector as u16), ..Header::blank() }
        }
        None => Header::blank(),
    };
    let last_shown = info.axes().into_iter().rfind(|axis| axis.role() != Role::Channel);
    header.dim[0] =
        last_shown.and_then(|axis| "ijktuvw".find(axis.name)).map_or(1.0, |place| place as f64 + 1.0);
    header.dim[1..].iter_mut().zip(lengths).for_each(|(dim, length)| *dim = length as f64);
    if header.version != Version::Two {
        let fits = header.dim.iter().all(|&length| length <= f64::from(i16::MAX));
        header.version = if fits { Version::One } else { Version::Two };
    }
    (header.datatype, header.bitpix) = (datatype::code(info)?, (8 * info.pixel_bytes()) as f64);
    header.set_space(info.space.as_ref());
    header.set_meaning(&info.values);
    if let Some(seconds) = info.time_step.filter(|&seconds| header.time_step() != Some(seconds)) {
        header.set_time_step(seconds);
    }
    Ok(header)
}

/// `moved` takes the new grid, of these `lengths`, to the header's.
fn without_old_grid(mut header: Header, moved: Affine, lengths: &[usize]) -> Header {
    let old_lengths = header.lengths();
    // The new axis that holds the very samples of an old one.
    let same_as = |old: usize| {
        let runs_along =
            |&new: &usize| moved.0[old] == Affine::IDENTITY.0[new] && lengths[new] == old_lengths[old];
        (0..3).find(runs_along)
    };
    // dim_info names the frequency, phase and slice axes in two bits each, counting from 1.
    let named = [0, 2, 4].map(|shift| (header.dim_info as usize >> shift & 3).checked_sub(1));
    let renamed = named.map(|old| (0..3).find(|&new| Some(moved.main_direction(new)) == old));
    header.dim_info = renamed
        .iter()
        .zip([0, 2, 4])
        .map(|(new, shift)| new.map_or(0, |new| (new + 1) << shift))
        .sum::<usize>() as f64;
    // Slice timing describes the acquired slices, which run along k unless the header says otherwise.
    if same_as(named[2].unwrap_or(2)) != Some(renamed[2].unwrap_or(2)) {
        (header.slice_start, header.slice_end, header.slice_code, header.slice_duration) = Default::default();
    }
    if (0..3).any(|axis| same_as(axis) != Some(axis)) {
        header.extensions = header.extensions.into_iter().filter_map(Extension::without_grid).collect();
    }
    header
}
