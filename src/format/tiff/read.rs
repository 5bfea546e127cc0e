use std::collections::HashSet;

use anyhow::Result;

use super::pixels::{self, Options, Page, PageShape};
use super::stack::Description;
use super::{
    BLACK_IS_ZERO, CMYK, PALETTE, PREMULTIPLIED_ALPHA, RGB, STRAIGHT_ALPHA, WHITE_IS_ZERO, descriptive,
};
use crate::format::ifd::{Directory, DirectoryReader, Entry, serialise, tag};
use crate::format::picture::{Resolution, cmyk_to_rgb};
use crate::format::{Decoding, Format, Input, Picture, Source};
use crate::problem::{damaged, refuse};
use crate::sample::{DType, Number, with_type};

const RESAVE: &str = "save it again as a plain grey or RGB TIFF, for example with 'vips copy'";

fn check_meaning(shape: PageShape) -> Result<()> {
    let PageShape { dtype, channels, bits, photometric, .. } = shape;
    let is_known = match photometric {
        BLACK_IS_ZERO => true,
        WHITE_IS_ZERO => channels == 1 && dtype.bounds().0 == 0.0,
        RGB => channels >= 3,
        PALETTE => (dtype, channels) == (DType::U8, 1),
        CMYK => (dtype, channels) == (DType::U8, 4),
        _ => false,
    };
    if !is_known {
        refuse!("upsamp does not read TIFF with {channels} samples of {bits} bits and photometric interpretation {photometric}"; "{RESAVE}");
    }
    Ok(())
}

pub(in crate::format) fn open(input: &Input, decoding: Decoding) -> Result<Source> {
    let reader = DirectoryReader::new(input.len, |at, len| input.bytes(at, len))?;
    let first = reader.directory(reader.first)?;
    first.check_intact(&[tag::DESCRIPTION, tag::X_RESOLUTION, tag::Y_RESOLUTION, tag::PROFILE])?;
    let page = Page::of(&first, input, reader.big_endian)?;
    let (storage, dtype) = (page.shape, page.shape.dtype);
    check_meaning(storage)?;
    let mut pages = list_pages(&reader, input, storage)?;
    let text = first.get(tag::DESCRIPTION).map(|entry| String::from_utf8_lossy(&entry.value));
    let mut description = text.and_then(|text| Description::parse(&text));
    if let Some(description) = &mut description {
        if let (Some(claimed @ 2..), 1) = (description.pages, pages.len() * storage.depth) {
            page.following(claimed - 1)?;
            pages = (0..claimed).map(|count| page.following(count)).collect::<Result<_>>()?;
        }
        if let Some(claimed) = description.pages.filter(|&claimed| claimed > pages.len()) {
            refuse!("its description speaks of {claimed} pages, and the file lists {}", pages.len(); "export the whole stack as one BigTIFF file");
        }
        description.arrange(&mut pages);
    }
    let extra = first.number(tag::EXTRA_SAMPLES).map(|kind| kind as u16);
    let mut picture = describe(&first, storage, extra, description)?;
    let (count, frames) = (pages.len() * storage.depth, picture.stack.frames.unwrap_or(1));
    let pixels =
        [storage.width, storage.height].iter().fold(count, |pixels, &length| pixels.saturating_mul(length));
    let held_whole = page.held_bytes() >= pixels.saturating_mul(storage.channels * dtype.size());
    let mut data = pixels::read(input, pages, Options { alone: decoding.alone, absent: None })?;
    if storage.photometric == WHITE_IS_ZERO || picture.packed_bits.is_some() && storage.photometric != PALETTE
    {
        let step = picture.packed_bits.map_or(1, |bits| 255 / ((1 << bits) - 1));
        let flip = if storage.photometric == WHITE_IS_ZERO { 255 } else { 0 };
        data = data.mapped(pixels, dtype.size(), dtype.size(), move |from, to| {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = (*from * step) ^ flip);
            Ok(())
        });
    }
    let mut channels = storage.channels;
    if storage.photometric == CMYK {
        (data, channels) = (cmyk_to_rgb(data, pixels, picture.profile.take(), false), 3);
    } else if picture.has_alpha && extra == Some(PREMULTIPLIED_ALPHA) {
        let pixel = channels * dtype.size();
        data = with_type!(dtype, T => data.mapped(pixels, pixel, pixel, move |from, to| unpremultiply::<T>(from, to, channels)));
    }
    // Channels that alternate from page to page leave no depth axis to resize.
    let slices = if picture.stack.channels.is_some() { 1 } else { count / frames };
    let spatial = [slices, storage.height, storage.width][usize::from(slices == 1)..].to_vec();
    let mut header = picture.into_header(dtype, spatial, channels);
    header.batch.extend(Some(count / slices).filter(|&planes| planes > 1));
    Ok(Source { header, data, format: Format::Tiff, held_whole })
}

/// The pages that are not thumbnails.
fn list_pages(reader: &DirectoryReader, input: &Input, storage: PageShape) -> Result<Vec<Page>> {
    let (mut pages, mut seen, mut at) = (Vec::new(), HashSet::new(), reader.first);
    while at != 0 {
        anyhow::ensure!(seen.insert(at), damaged("its pages form a loop"));
        let page = reader.directory(at)?;
        at = page.next;
        if !pages.is_empty() && page.number(tag::SUBFILE_TYPE).is_some_and(|kind| kind as u32 & 1 == 1) {
            continue;
        }
        let page = Page::of(&page, input, reader.big_endian)?;
        if page.shape != storage {
            refuse!("page {} differs from the first in size or type, so its pages are not a stack", seen.len(); "split it with tiffsplit, and resize the parts");
        }
        pages.push(page);
    }
    Ok(pages)
}

fn describe(
    page: &Directory,
    storage: PageShape,
    extra: Option<u16>,
    description: Option<Description>,
) -> Result<Picture> {
    let mut picture = Picture::default();
    let colours = if storage.photometric == RGB { 3 } else { 1 };
    let unnamed_alpha = extra.is_none() && storage.photometric == RGB;
    picture.has_alpha = storage.channels == colours + 1
        && (unnamed_alpha || matches!(extra, Some(PREMULTIPLIED_ALPHA | STRAIGHT_ALPHA)));
    picture.bands = storage.photometric == BLACK_IS_ZERO && storage.channels >= 3;
    picture.packed_bits =
        (matches!(storage.bits, 1 | 2 | 4) && storage.channels == 1).then_some(storage.bits as u8);
    picture.profile = page.get(tag::PROFILE).map(|entry| entry.value.clone());
    picture.metadata.xmp = page.get(tag::XMP).map(|entry| entry.value.clone());
    picture.orientation =
        page.number(tag::ORIENTATION).map(|number| number as u8).filter(|number| (2..=8).contains(number));
    if storage.photometric == PALETTE {
        let map = page.get(tag::COLOUR_MAP).map(Entry::numbers).filter(|map| map.len() == 3 << storage.bits);
        let map = map.ok_or_else(|| damaged("its palette is missing or has the wrong length"))?;
        // Some writers put 8-bit values in the 16-bit fields.
        let unit = if map.iter().all(|&value| value < 256.0) { 1.0 } else { 256.0 };
        let colour = |index: usize| {
            std::array::from_fn(|n| {
                map.get(n << storage.bits | index).map_or(255, |value| (value / unit) as u8)
            })
        };
        picture.palette = Some((0..1 << storage.bits).map(colour).collect());
    }
    picture.resolution = Resolution::from_tags(page);
    let mut tags = descriptive(page.entries.clone());
    if let Some(description) = description {
        tags.retain(|entry| entry.tag != tag::DESCRIPTION);
        picture.stack = description.stack;
        if let Some(size) = description.pixel_size {
            picture.resolution = Some(Resolution { density: size.map(f64::recip), units_per_metre: None });
        }
    }
    picture.metadata.exif = (!tags.is_empty()).then(|| serialise(&tags));
    Ok(picture)
}

fn unpremultiply<T: Number>(from: &[u8], to: &mut [u8], channels: usize) -> Result<()> {
    let opaque = if T::DTYPE.is_float() { 1.0 } else { T::DTYPE.bounds().1 };
    to.copy_from_slice(from);
    for pixel in bytemuck::cast_slice_mut::<u8, T>(to).chunks_exact_mut(channels) {
        let (colour, alpha) = pixel.split_at_mut(channels - 1);
        let gain = if alpha[0].as_f64() > 0.0 { opaque / alpha[0].as_f64() } else { 0.0 };
        colour.iter_mut().for_each(|value| *value = T::nearest(value.as_f64() * gain));
    }
    Ok(())
}
