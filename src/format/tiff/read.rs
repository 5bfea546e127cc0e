//! Puts a TIFF's pages, description and tags together.

use anyhow::Result;

use super::pages::{self, Listed};
use super::pixels::Options;
use super::record::{Dialect, Record, descriptive};
use super::stack::Stack;
use super::{colour, geo, imagej, ome, shaped};
use crate::format::codec::Codec;
use crate::format::ifd::{Directory, DirectoryReader, serialise, tag};
use crate::format::{Decoding, Input, Source, exif};
use crate::image::{Info, Kind, Metadata, Native, Resolution, Role};

pub(super) fn open(codec: &'static dyn Codec, input: &Input, decoding: Decoding) -> Result<Source> {
    let reader = DirectoryReader::new(input.len, |at, len| input.bytes(at, len))?;
    let (first, listed) = pages::list(input, &reader)?;
    first.check_intact(&[tag::X_RESOLUTION, tag::Y_RESOLUTION, tag::PROFILE, tag::IMAGEJ_METADATA])?;
    first.check_intact(&geo::needed_tags())?;
    let (mut stack, dialect) = described(&first, &listed, reader.big_endian)?;
    decoding.layout.map_or(Ok(()), |layout| stack.rename(layout))?;
    stack.settle_planes();

    let (page, pixel_axis) = (stack.pages[0].clone(), stack.pixel_axis());
    let mut info = Info::new(Kind::Picture, page.shape.dtype, stack.axes());
    info.space = geo::space(&first)
        .or(stack.space.take())
        .or_else(|| exif::resolution(&first).and_then(Resolution::into_space));
    info.time_step = stack.time_step;
    let channels =
        info.axes().into_iter().find(|axis| axis.role() == Role::Channel).map_or(1, |axis| axis.len);
    info.channel_names = Some(std::mem::take(&mut stack.channel_names))
        .filter(|names| names.len() == channels)
        .unwrap_or_default();
    (info.values.calibration, info.values.missing) = (stack.calibration, geo::nodata(&first, info.dtype));
    info.orientation =
        first.number(tag::ORIENTATION).map(|number| number as u8).filter(|number| (2..=8).contains(number));
    info.metadata = metadata(&first, &dialect);
    let record = Record {
        dialect,
        has_predictor: page.has_predictor(),
        gdal_metadata: first.text(tag::GDAL_METADATA),
    };
    info.native = Some(Native::new::<Record>(record));

    let held_whole = !stack.streams() || page.held_bytes() >= info.bytes();
    let data = stack.read(input, Options { alone: decoding.alone, absent: info.values.missing })?;
    let data = colour::read(&mut info, data, &first, &page, pixel_axis)?;
    Ok(Source {
        held_whole,
        compressed: page.is_compressed(),
        lossy: page.is_lossy(),
        ..Source::new(codec, info, data)
    })
}

/// The stack as the first page's description has it, in whichever dialect.
fn described(first: &Directory, listed: &[Listed], big_endian: bool) -> Result<(Stack, Dialect)> {
    let (text, resolution) = (listed[0].description.as_deref().unwrap_or_default(), exif::resolution(first));
    if text.starts_with(imagej::START) {
        let extras = imagej::Extras::parse(text, first, big_endian);
        return Ok((extras.stack(listed, resolution)?, Dialect::ImageJ(extras)));
    } else if let Some((stack, extras)) = ome::parse(text, listed)? {
        return Ok((stack, Dialect::Ome(extras)));
    }
    let undescribed = || Stack::undescribed(listed.iter().map(|one| one.page.clone()).collect());
    Ok(match shaped::Description::parse(text) {
        Some(shaped) => (
            shaped.stack(listed, resolution)?.unwrap_or_else(undescribed),
            Dialect::Shaped { names_axes: shaped.names_axes() },
        ),
        None => (undescribed(), Dialect::None),
    })
}

/// A description in a dialect is no free text, and would be wrong for the output.
fn metadata(directory: &Directory, dialect: &Dialect) -> Metadata {
    let mut tags = descriptive(directory.entries.clone());
    tags.retain(|entry| entry.tag != tag::DESCRIPTION || matches!(dialect, Dialect::None));
    let xmp = directory.get(tag::XMP).map(|entry| entry.value.clone());
    Metadata { exif: (!tags.is_empty()).then(|| serialise(&tags)), xmp, ..Metadata::default() }
}
