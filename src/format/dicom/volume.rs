//! Stacks the frames of one series, unless they are not one volume.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::file::ImageFile;
use super::frame::{Frame, frames_of, in_file};
use super::geometry::{self, Plane};
use super::tags;
use super::values::{self, UNSCALED};
use crate::format::stream::Data;
use crate::image::{Axes, Info, Kind, Space, Unit};
use crate::memory;
use crate::problem::refuse;
use crate::text::quoted;

/// Pixel sizes are written with few digits, and those within this share of each other are the same.
const SAME_SIZE: f64 = 1e-4;

/// There is at least one file.
pub(super) fn open(files: Vec<ImageFile>) -> Result<(Info, Data)> {
    let mut frames = all_frames(files)?;
    check_alike(&frames)?;
    let space = sort_and_place(&mut frames)?;
    let (dtype, scaling) =
        values::sample_type(&Vec::from_iter(frames.iter().map(|frame| (frame.layout, frame.rescale))));
    if scaling.is_some() {
        frames.iter_mut().for_each(|frame| frame.rescale = UNSCALED);
    }
    let layout = frames[0].layout;
    let mut info = Info::new(
        Kind::Volume,
        dtype,
        Axes::volume(&[layout.width, layout.height, frames.len()], layout.channels),
    );
    (info.space, info.values.scaling) = (space, scaling);
    let data = Data::in_slices(frames.len(), layout.samples() * dtype.size(), move |index, to| {
        frames[index].decode(dtype, to).map_err(in_file(&frames[index].file))
    });
    Ok((info, data))
}

fn all_frames(files: Vec<ImageFile>) -> Result<Vec<Frame>> {
    let of_file = |file: Arc<ImageFile>| frames_of(&file).map_err(in_file(&file));
    let mut frames = Vec::new();
    for more in files.into_par_iter().map(Arc::new).map(of_file).collect::<Vec<_>>() {
        let more = more?;
        memory::reserve(&mut frames, more.len())?;
        frames.extend(more);
    }
    Ok(frames)
}

fn check_alike(frames: &[Frame]) -> Result<()> {
    let first = &frames[0];
    let any = |differs: &dyn Fn(&Frame) -> bool| frames.iter().any(differs);
    let pixel_size = |frame: &Frame| frame.pixel_size.unwrap_or([1.0; 2]);
    let is_stretched =
        |frame: &Frame| (0..2).any(|n| (pixel_size(frame)[n] / pixel_size(first)[n] - 1.0).abs() > SAME_SIZE);
    let difference = if any(&|frame| frame.b_value.unwrap_or(0.0) != first.b_value.unwrap_or(0.0)) {
        refuse!("it is a diffusion scan, with several b-values"; "convert it with dcm2niix first, which also writes the .bval and .bvec");
    } else if any(&|frame| frame.layout.size() != first.layout.size()) {
        "their number of rows, columns or channels"
    } else if any(&is_stretched) {
        "their pixel spacing"
    } else if any(&|frame| {
        frame.plane.zip(first.plane).is_some_and(|(own, first)| !own.is_parallel_to(&first))
    }) {
        "their orientation, as a localizer's do"
    } else {
        return Ok(());
    };
    refuse!("its slices differ in {difference}"; "put each stack in a folder of its own, or convert it with dcm2niix first")
}

/// Sorts the frames along their normal. Neither names nor instance numbers can be trusted for that.
fn sort_and_place(frames: &mut [Frame]) -> Result<Option<Space>> {
    let planes_of = |frames: &[Frame]| frames.iter().map(|frame| frame.plane).collect::<Option<Vec<Plane>>>();
    let Frame { pixel_size, thickness, .. } = frames[0];
    let Some(&[reference, ..]) = planes_of(frames).as_deref() else {
        if frames.len() > 1 {
            refuse!("its {} images do not all state a position, so they are a time series or separate pictures", frames.len();
                "name one file, or convert it with dcm2niix first");
        }
        // Such as a radiograph.
        let sized = |[width, height]: [f64; 2]| {
            Space::calibrated([Some(width), Some(height), thickness], Unit::millimetre())
        };
        return Ok(pixel_size.map(sized));
    };
    let height = |frame: &Frame| frame.plane.map_or(0.0, |plane| plane.height_above(&reference));
    frames.sort_by(|a, b| height(a).total_cmp(&height(b)));
    check_one_at_each_position(frames)?;
    let Some(pixel_size) = pixel_size else {
        refuse!(Damaged: "it states a position, but no pixel spacing"; "export it again, with its geometry");
    };
    let affine =
        geometry::affine(&planes_of(frames).unwrap_or_default(), pixel_size, thickness.unwrap_or(1.0))?;
    Ok(Some(Space::anatomical(affine)))
}

fn check_one_at_each_position(frames: &[Frame]) -> Result<()> {
    let are_level = |a: &Frame, b: &Frame| a.plane.zip(b.plane).is_some_and(|(a, b)| a.is_level_with(&b));
    let positions: Vec<&[Frame]> = frames.chunk_by(are_level).collect();
    let Some(shared @ [first, second, ..]) = positions.iter().copied().find(|frames| frames.len() > 1) else {
        return Ok(());
    };
    let is_copy = |other: &&Frame| {
        let [own, others] = [first, other].map(|frame| frame.file.common.text(tags::SOP_INSTANCE_UID));
        !Arc::ptr_eq(&first.file, &other.file) && !own.is_empty() && own == others
    };
    let (copy, is_one_file) = (shared.iter().find(is_copy), Arc::ptr_eq(&first.file, &second.file));
    // A time series that was stopped early still repeats most of its positions.
    let are_most_repeated = 2 * positions.iter().filter(|frames| frames.len() > 1).count() > positions.len();
    if copy.is_none() && (are_most_repeated || is_one_file) {
        refuse!("it has {} images at one position, so it is a time series, a diffusion scan or several echoes", shared.len();
            "convert it with dcm2niix first");
    }
    let [first, second] = [first, copy.unwrap_or(second)]
        .map(|frame| quoted(frame.file.path.file_name().unwrap_or_default().as_ref()));
    refuse!("{first} and {second} are duplicates: two slices at one position";
        "move the duplicates away, or convert it with dcm2niix if they are different scans")
}
