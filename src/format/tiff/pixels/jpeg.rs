//! Segments that are JPEG files, less the tables that they share.

use anyhow::{Result, ensure};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{bytestream::ZCursor, options::DecoderOptions};

use super::page::Page;
use super::stored::Stored;
use crate::format::input::Input;
use crate::format::stream::Data;
use crate::format::{Decoding, jpeg};
use crate::memory::{self, Buffer};
use crate::problem::damaged;

const START: [u8; 2] = [0xff, 0xd8];
const END: [u8; 2] = [0xff, 0xd9];
/// The marker of a JFIF segment, which says that three components are YCbCr.
const JFIF: [u8; 2] = [0xff, 0xe0];
/// Adobe's segment of 14 bytes, version 100, with no flags and no colour transform.
const NO_TRANSFORM: &[u8] = b"\xff\xee\x00\x0eAdobe\x00\x64\0\0\0\0\0";

/// The samples of a segment, of which `rows` are needed.
pub(super) fn open(page: &Page, stored: &mut Stored, rows: usize) -> Result<Data> {
    let (width, channels) = (page.segment_size.width, page.shape.segment_channels());
    // A last strip may be coded as high as the others, or as whole MCUs of up to 32 rows.
    let heights = rows..=(page.segment_size.height * page.segment_size.depth).next_multiple_of(32);
    let check = |[found_width, height, found_channels]: [usize; 3]| {
        let fits = found_width == width && heights.contains(&height) && found_channels == channels;
        ensure!(fits, damaged("a JPEG in it does not have the size of its strip or tile"));
        Ok(())
    };
    let file = whole_file(page, stored)?;
    if matches!(channels, 1 | 3) { grey_or_rgb(file, check) } else { unconverted(file, check) }
}

/// The segment as a JPEG that stands alone.
fn whole_file(page: &Page, stored: &mut Stored) -> Result<Vec<u8>> {
    ensure!([stored.byte()?, stored.byte()?] == START, damaged("a strip or tile is not a JPEG"));
    let tables = page.coding.jpeg_tables.strip_prefix(&START).unwrap_or_default();
    let tables = tables.strip_suffix(&END).unwrap_or(tables);
    let is_ycbcr = page.coding.jpeg_is_ycbcr || stored.peek()?.starts_with(&JFIF);
    let transform = if page.shape.segment_channels() == 3 && !is_ycbcr { NO_TRANSFORM } else { &[] };
    stored.rest_after(&[&START, transform, tables].concat())
}

/// `check` is given the width, the height and the channels.
fn grey_or_rgb(file: Vec<u8>, check: impl Fn([usize; 3]) -> Result<()>) -> Result<Data> {
    let opened = jpeg::open(&Input::in_memory(file), Decoding { reduction: 1, alone: false })?;
    let [_, height, width] = opened.header.lengths();
    check([width, height, opened.header.channels])?;
    Ok(opened.data)
}

/// For two or four components. In a JPEG of its own four are CMYK, but here they may as well be RGBA.
fn unconverted(file: Vec<u8>, check: impl Fn([usize; 3]) -> Result<()>) -> Result<Data> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(damaged)?;
    let ((width, height), space) = decoder
        .dimensions()
        .zip(decoder.input_colorspace())
        .ok_or_else(|| damaged("a JPEG in it has no size"))?;
    check([width, height, space.num_components()])?;
    // Strictness shows damage, but would have refused a header with two components.
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(space));
    let mut samples = Buffer::zeroed(width * height * space.num_components())?;
    // The decoder may hold a 16-bit coefficient for each sample, and would abort for want of memory.
    memory::with_capacity::<i16>(samples.len())?;
    decoder.decode_into(&mut samples).map_err(damaged)?;
    Ok(Data::in_memory(samples))
}
