//! Uncompressed pages end to end, then their directories: every offset is known in advance.

use anyhow::Result;

use super::{BLACK_IS_ZERO, PALETTE, RGB, STRAIGHT_ALPHA, descriptive, stack};
use crate::format::ifd::{ASCII, BYTE, Entry, Reader, UNDEFINED, directory_bytes, file_start, tag};
use crate::format::picture::INCHES_PER_METRE;
use crate::format::{Header, Picture, Pump, Sink};

const STRIP_BYTES: usize = 256 << 10;

pub(in crate::format) fn write(
    header: &Header,
    picture: &Picture,
    sink: Sink,
    pump: &mut dyn Pump,
) -> Result<()> {
    let [depth, height, _] = header.lengths();
    let (pages, page_bytes) = (header.planes() * depth, height * header.row_bytes());
    let strip_rows = (STRIP_BYTES / header.row_bytes()).clamp(1, height);
    let (shared, first_only) = (page_tags(header, picture, strip_rows), file_tags(header, picture, pages));
    let directory = |page: usize, at: usize, word: usize| {
        let strips = (0..page_bytes).step_by(strip_rows * header.row_bytes());
        let (starts, lens): (Vec<_>, Vec<_>) = strips
            .map(|start| {
                (
                    2 * word + page * page_bytes + start,
                    (page_bytes - start).min(strip_rows * header.row_bytes()),
                )
            })
            .unzip();
        let own = [Entry::longs(tag::STRIP_OFFSETS, &starts), Entry::longs(tag::STRIP_BYTES, &lens)];
        directory_bytes(
            &[&own[..], &shared, if page == 0 { &first_only } else { &[] }].concat(),
            at,
            word,
            page + 1 < pages,
        )
    };
    let word = if header.bytes() + 16 + pages * directory(0, 0, 4).len() > u32::MAX as usize { 8 } else { 4 };
    let mut at = (2 * word + header.bytes()).next_multiple_of(2);
    sink.write_all(&file_start(word, at))?;
    pump.copy_to(sink)?;
    sink.write_all(&[0][..header.bytes() % 2])?;
    for page in 0..pages {
        let bytes = directory(page, at, word);
        sink.write_all(&bytes)?;
        at += bytes.len();
    }
    Ok(())
}

fn page_tags(header: &Header, picture: &Picture, strip_rows: usize) -> Vec<Entry> {
    let [_, height, width] = header.lengths();
    let (dtype, channels) = (header.dtype, header.channels);
    let colours = if channels >= 3 && !picture.bands { 3 } else { 1 };
    let photometric = match picture.palette {
        Some(_) => PALETTE,
        None if colours == 3 => RGB,
        None => BLACK_IS_ZERO,
    };
    let sample_format = if dtype.is_float() { 3 } else { 1 + u16::from(dtype.bounds().0 < 0.0) };
    let mut tags = vec![
        Entry::longs(tag::WIDTH, &[width]),
        Entry::longs(tag::HEIGHT, &[height]),
        Entry::longs(tag::ROWS_PER_STRIP, &[strip_rows]),
        Entry::shorts(tag::BITS, &vec![8 * dtype.size() as u16; channels]),
        Entry::shorts(tag::SAMPLE_FORMAT, &vec![sample_format; channels]),
        Entry::shorts(tag::SAMPLES, &[channels as u16]),
        Entry::shorts(tag::COMPRESSION, &[1]),
        Entry::shorts(tag::PHOTOMETRIC, &[photometric]),
        Entry::shorts(tag::PLANAR, &[1]),
    ];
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
        && let Ok(directory) = Reader::of_bytes(&exif).and_then(|reader| reader.directory(reader.first))
    {
        tags.extend(descriptive(directory.entries));
    }
    tags
}
