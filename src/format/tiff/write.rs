//! Chooses a dialect, and gives each page its tags.

use anyhow::{Context, Result};

use super::pixels::{self, Layout};
use super::record::{Dialect, Record, descriptive};
use super::stack::{SERIES, UNNAMED, page_axes, pages_along};
use super::{colour, geo, imagej, ome, shaped};
use crate::format::ifd::{BYTE, Entry, UNDEFINED, tag};
use crate::format::{Encoding, Pump, Sink, exif, xmp};
use crate::image::{Affine, Axis, Info, Resolution, Space, Unit};

const DEFAULT_COMPRESSION: u8 = 1;

/// The values of the tag ResolutionUnit.
const NO_UNIT: u16 = 1;
const INCH: u16 = 2;
const CENTIMETRE: u16 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    None,
    ImageJ,
    Ome,
    Shaped { names_axes: bool },
}

pub(super) fn write(
    info: &Info,
    must_be_ome: bool,
    encoding: Encoding,
    sink: Sink,
    pump: &mut dyn Pump,
) -> Result<()> {
    let (foreign, native) = (Record::default(), info.native::<Record>());
    let (record, moved) = native.unwrap_or((&foreign, Affine::IDENTITY));
    let choice = if must_be_ome { Choice::Ome } else { choose(info, &record.dialect) };
    let [depth, height, width] = info.lengths();
    let layout = Layout {
        width,
        height,
        channels: info.channels(),
        dtype: info.dtype,
        // Packed samples from another format were spread for good, and OME has no such types.
        packed_bits: info.colour.packed_bits.filter(|_| native.is_some() && choice != Choice::Ome),
        pages: info.planes() * depth,
        predictor: choice != Choice::ImageJ && (record.has_predictor || colour::is_rgb(info)),
    };
    let mut every_page = colour::tags(info, layout.packed_bits.map_or(8, usize::from));
    every_page.extend(resolution_tags(info, choice).into_iter().flatten());
    every_page
        .extend(info.orientation.map(|orientation| Entry::shorts(tag::ORIENTATION, &[orientation.into()])));
    let (description, of_file) =
        (description_tags(info, choice, &record.dialect, moved)?, file_tags(info, record));
    // tifffile describes each series on its own first page.
    let described_every =
        layout.pages / if matches!(choice, Choice::Shaped { .. }) { pages_along(info, SERIES) } else { 1 };
    let tags = |page: usize| {
        let description = if page.is_multiple_of(described_every) { &description[..] } else { &[] };
        [&every_page[..], description, if page == 0 { &of_file } else { &[] }].concat()
    };
    let place = info.axes.reorder_from_shown().of_pages(height * width * info.channels());
    let place = place.context("a picture's rows and columns are its last axes")?;
    let level = encoding.compression.or(encoding.was_compressed.then_some(DEFAULT_COMPRESSION));
    pixels::write(sink, layout, &place, level.filter(|&level| level > 0), &tags, pump)
}

/// The input's dialect where it can describe the output. Otherwise ImageJ's, which most programs
/// read, or tifffile's, which holds any axes. A picture or a plain stack needs none.
fn choose(info: &Info, input: &Dialect) -> Choice {
    let axes = page_axes(info);
    let is_plain = matches!(axes[..], [] | [Axis { name: 'D' | UNNAMED, len: 2.. }])
        && !info.axes().last().is_some_and(|axis| axis.name == 'C' && axis.len == 1);
    let is_calibrated = info.space.as_ref().is_some_and(Space::has_voxels);
    let has_names = axes.iter().any(|axis| ![UNNAMED, SERIES].contains(&axis.name));
    match input {
        Dialect::Ome(_) if ome::holds(info) => Choice::Ome,
        &Dialect::Shaped { names_axes } if names_axes || !is_plain || is_calibrated => {
            Choice::Shaped { names_axes: names_axes || has_names }
        }
        Dialect::ImageJ(_) if imagej::holds(info) => Choice::ImageJ,
        _ if is_plain && !is_calibrated => Choice::None,
        _ if imagej::holds(info) => Choice::ImageJ,
        _ => Choice::Shaped { names_axes: has_names },
    }
}

fn description_tags(info: &Info, choice: Choice, input: &Dialect, moved: Affine) -> Result<Vec<Entry>> {
    let text = match (choice, input) {
        (Choice::None, _) => return Ok(Vec::new()),
        (Choice::ImageJ, Dialect::ImageJ(extras)) => return Ok(imagej::tags(info, Some(extras), moved)),
        (Choice::ImageJ, _) => return Ok(imagej::tags(info, None, moved)),
        (Choice::Ome, Dialect::Ome(extras)) => ome::describe(info, Some(extras))?,
        (Choice::Ome, _) => ome::describe(info, None)?,
        (Choice::Shaped { names_axes }, _) => shaped::describe(info, names_axes),
    };
    Ok(vec![Entry::text(tag::DESCRIPTION, &text)])
}

/// Where the description names the unit, these tags are in that one.
fn resolution_tags(info: &Info, choice: Choice) -> Option<[Entry; 3]> {
    let space = info.space.as_ref()?;
    let resolution: Resolution = space.resolution()?;
    let (code, [across, down]) = match resolution.unit.as_ref().map(Unit::name) {
        Some(_) if space.has_voxels() && choice != Choice::Ome => (NO_UNIT, resolution.density),
        Some("inch") => (INCH, resolution.density),
        _ => resolution
            .per(&Unit::named("cm"))
            .map_or((NO_UNIT, resolution.density), |density| (CENTIMETRE, density)),
    };
    let tags = [
        Entry::rational(tag::X_RESOLUTION, across),
        Entry::rational(tag::Y_RESOLUTION, down),
        Entry::shorts(tag::RESOLUTION_UNIT, &[code]),
    ];
    (across.max(down) < f64::from(u32::MAX)).then_some(tags)
}

/// Those that only the first page has.
fn file_tags(info: &Info, record: &Record) -> Vec<Entry> {
    let is_grey = info.channels() < 3 && info.colour.palette.is_none();
    let mut tags = geo::tags(info, record.gdal_metadata.as_deref());
    tags.extend(
        info.colour.profile_for(is_grey).map(|profile| Entry::new(tag::PROFILE, UNDEFINED, &profile)),
    );
    tags.extend(xmp::to_write(info).map(|xmp| Entry::new(tag::XMP, BYTE, &xmp)));
    let kept = exif::to_write(info).and_then(|exif| exif::first_directory(&exif));
    tags.extend(kept.map_or(Vec::new(), |directory| descriptive(directory.entries)));
    tags
}
