//! Any JPEG that is not plain, such as a progressive or CMYK one, through zune-jpeg.

use anyhow::Result;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};
use zune_jpeg::{JpegDecoder, JpegScale, ScanlineReadStatus, ScanlineStatus};

use super::{PROGRESSIVE_FRAME, START, Segment, segment_bytes};
use crate::format::Data;
use crate::problem::damaged;

/// Smaller pictures are decoded in one go, which is a little quicker than row by row.
const STREAMED_PIXELS: usize = 1 << 19;
const ROWS_AT_ONCE: usize = 32;

/// The samples as grey, RGB or CMYK, and whether they are held whole. `scans` is what follows `segments`.
pub(super) fn open(
    segments: &[Segment],
    mut scans: Vec<u8>,
    components: u8,
    reduction: usize,
) -> Result<(Data, bool)> {
    // The decoder has to be strict to notice damaged pixels, but it is then strict about stray
    // bytes between segments too. So those go.
    let clean = segments.iter().flat_map(|(marker, content)| segment_bytes(*marker, &[content]));
    scans.splice(..0, [0xff, START].into_iter().chain(clean).collect::<Vec<_>>());

    let (space, channels) = match components {
        1 => (ColorSpace::Luma, 1),
        4 => (ColorSpace::CMYK, 4),
        _ => (ColorSpace::RGB, 3),
    };
    let scales = [(2, JpegScale::Half), (4, JpegScale::Quarter), (8, JpegScale::Eighth)];
    let scale = scales.into_iter().find(|scale| scale.0 == reduction).map(|scale| scale.1);
    let options =
        DecoderOptions::default().set_strict_mode(true).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let options = options.jpeg_set_out_colorspace(space).jpeg_set_scale(scale);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(scans), options);
    decoder.decode_headers().map_err(damaged)?;
    let (width, height) = decoder.output_dimensions().ok_or_else(|| damaged("it has no size"))?;

    let (row_bytes, progressive) =
        (width * channels, segments.iter().any(|(marker, _)| *marker == PROGRESSIVE_FRAME));
    if scale.is_some() || progressive || width * height < STREAMED_PIXELS {
        let decode = move |pixels: &mut [u8]| decoder.decode_into(pixels).map_err(damaged);
        return Ok((Data::at_once(height * row_bytes, decode), true));
    }
    let data = Data::stream(move |piece| {
        let mut session = decoder.scanline_output();
        match session.read_scanlines(piece.set_len(ROWS_AT_ONCE * row_bytes)?, row_bytes).map_err(damaged)? {
            ScanlineReadStatus::RowsProcessed { rows: rows @ 1.. } => {
                Ok(piece.set_len(rows * row_bytes).map(|_| true)?)
            }
            ScanlineReadStatus::Complete
                if session.finish().map_err(damaged)? == ScanlineStatus::Complete =>
            {
                Ok(false)
            }
            _ => Err(damaged("it ends too early")),
        }
    });
    Ok((data, false))
}
