//! The tags that say what a written page means.

use anyhow::Result;

use super::pixels::{self, Layout};
use super::{BLACK_IS_ZERO, PALETTE, RGB, STRAIGHT_ALPHA, descriptive, stack};
use crate::format::ifd::{ASCII, BYTE, DirectoryReader, Entry, UNDEFINED, tag};
use crate::format::output::Seekable;
use crate::format::picture::INCHES_PER_METRE;
use crate::format::{Encoding, Header, Picture, Pump};

pub(in crate::format) fn write(
    header: &Header,
    picture: &Picture,
    encoding: Encoding,
    sink: &mut dyn Seekable,
    pump: &mut dyn Pump,
) -> Result<()> {
    let [depth, height, width] = header.lengths();
    let (channels, dtype, pages) = (header.channels, header.dtype, header.planes() * depth);
    let layout = Layout { width, height, channels, dtype, pages, predictor: false };
    let (shared, first_only) = (page_tags(header, picture), file_tags(header, picture, pages));
    let tags = |page: usize| [&shared[..], if page == 0 { &first_only } else { &[] }].concat();
    let compression = encoding.compression.filter(|&level| level > 0);
    pixels::write(sink, layout, &|page| page, compression, &tags, pump)
}

fn page_tags(header: &Header, picture: &Picture) -> Vec<Entry> {
    let channels = header.channels;
    let colours = if channels >= 3 && !picture.bands { 3 } else { 1 };
    let photometric = match picture.palette {
        Some(_) => PALETTE,
        None if colours == 3 => RGB,
        None => BLACK_IS_ZERO,
    };
    let mut tags = vec![Entry::shorts(tag::PHOTOMETRIC, &[photometric])];
    if channels > colours {
        tags.push(Entry::shorts(
            tag::EXTRA_SAMPLES,
            &vec![if picture.has_alpha { STRAIGHT_ALPHA } else { 0 }; channels - colours],
        ));
    }
    if let Some(palette) = &picture.palette {
        let map: Vec<u16> = (0..3 * 256)
            .map(|n| palette.get(n % 256).map_or(0, |colour| u16::from(colour[n / 256]) * 257))
            .collect();
        tags.push(Entry::shorts(tag::COLOUR_MAP, &map));
    }
    if let Some(resolution) = picture.resolution {
        let (unit, factor) = match resolution.units_per_metre {
            None => (1, 1.0),
            Some(INCHES_PER_METRE) => (2, 1.0),
            Some(units) => (3, units / 100.0),
        };
        let [across, down] = resolution.density.map(|density| density * factor);
        tags.extend([
            Entry::rational(tag::X_RESOLUTION, across),
            Entry::rational(tag::Y_RESOLUTION, down),
            Entry::shorts(tag::RESOLUTION_UNIT, &[unit]),
        ]);
    }
    tags.extend(
        picture.orientation.map(|orientation| Entry::shorts(tag::ORIENTATION, &[orientation.into()])),
    );
    tags
}

fn file_tags(header: &Header, picture: &Picture, pages: usize) -> Vec<Entry> {
    let grey = header.channels < 3 && picture.palette.is_none();
    let mut tags = Vec::from_iter(
        stack::describe(&picture.stack, pages)
            .map(|text| Entry::new(tag::DESCRIPTION, ASCII, text.as_bytes())),
    );
    tags.extend(picture.profile_for(grey).map(|profile| Entry::new(tag::PROFILE, UNDEFINED, profile)));
    tags.extend(picture.xmp_to_write().map(|xmp| Entry::new(tag::XMP, BYTE, &xmp)));
    if let Some(exif) = picture.exif_to_write(header)
        && let Ok(directory) =
            DirectoryReader::of_bytes(&exif).and_then(|reader| reader.directory(reader.first))
    {
        tags.extend(descriptive(directory.entries));
    }
    tags
}
