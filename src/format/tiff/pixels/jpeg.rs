//! Segments that are JPEG files, less the tables that they share.

use anyhow::{Result, ensure};

use super::page::Page;
use super::stored::Stored;
use crate::format::input::Input;
use crate::format::jpeg;
use crate::format::stream::Data;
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
    let ([found_width, height, found_channels], data) =
        jpeg::open_embedded(&Input::in_memory(whole_file(page, stored)?))?;
    let fits = found_width == width && heights.contains(&height) && found_channels == channels;
    ensure!(fits, damaged("a JPEG in it does not have the size of its strip or tile"));
    Ok(data)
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
