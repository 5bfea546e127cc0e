//! Still GIF, which is only read. The `gif` crate gives the palette's indices, which `image` expands.

use anyhow::Result;
use gif::{DecodeOptions, DecodingError, Frame};

use super::codec::{About, Codec};
use super::input::read_error;
use super::stream::PIECE_BYTES;
use super::{Capabilities, Data, Decoding, Input, Source};
use crate::image::Info;
use crate::problem::{damaged, refuse};
use crate::sample::DType;

/// A code is longer than a byte where its string is long, and that is shorter than the table of 4096.
const LZW_RATIO: usize = 4096;

type Decoder = gif::Decoder<Input>;

pub(super) struct Gif;

impl Codec for Gif {
    fn about(&self) -> &About {
        &About { name: "GIF", keywords: &["gif"], endings: &[".gif"], holds: Capabilities::PICTURE }
    }

    fn sniff(&self, _: &Input, start: &[u8]) -> bool {
        start.starts_with(b"GIF87a") || start.starts_with(b"GIF89a")
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn open(&self, input: &Input, _: Decoding) -> Result<Source> {
        check_still(input)?;
        let mut decoder = Decoder::new(input.clone()).map_err(explain)?;
        let frame = decoder.next_frame_info().map_err(explain)?.cloned();
        let frame = frame.filter(|frame| frame.width > 0 && frame.height > 0);
        let frame = frame.ok_or_else(|| damaged("it has no pixels"))?;
        let [height, width] = [frame.height, frame.width].map(usize::from);
        input.require(height * width, LZW_RATIO)?;
        // As in browsers and Pillow, the screen grows to hold the frame.
        let screen = [
            usize::from(decoder.height()).max(usize::from(frame.top) + height),
            usize::from(decoder.width()).max(usize::from(frame.left) + width),
        ];
        let info = describe(&decoder, &frame, screen)?;
        let mut data = indices(decoder, &frame);
        if screen != [height, width] {
            data = on_screen(data, &frame, screen);
        }
        Ok(Source { held_whole: frame.interlaced, ..Source::new(&Self, info, data) })
    }
}

/// Only a second frame tells an animation, so this skips over the first.
fn check_still(input: &Input) -> Result<()> {
    let mut options = DecodeOptions::new();
    options.skip_frame_decoding(true);
    let mut decoder = options.read_info(input.clone()).map_err(explain)?;
    if decoder.next_frame_info().map_err(explain)?.is_none() {
        return Ok(());
    }
    match decoder.next_frame_info() {
        Ok(Some(_)) => {
            refuse!("it is an animated GIF, and upsamp resizes still pictures"; "split it into frames first, for example with ffmpeg")
        }
        Ok(None) => Ok(()),
        // Some writers leave out the trailer, and end with the 0 that ends the frame.
        Err(DecodingError::UnexpectedEof) if input.bytes(input.len - 1, 1)? == [0] => Ok(()),
        Err(error) => Err(explain(error)),
    }
}

fn describe(decoder: &Decoder, frame: &Frame, screen: [usize; 2]) -> Result<Info> {
    let mut info = Info::picture(DType::U8, screen, 1);
    info.colour.set_palette(decoder.palette().map_err(explain)?.as_chunks().0, frame.transparent);
    info.colour.profile = decoder.icc_profile().map(Vec::from);
    info.metadata.xmp = decoder.xmp_metadata().map(Vec::from);
    Ok(info)
}

fn indices(mut decoder: Decoder, frame: &Frame) -> Data {
    let mut left = usize::from(frame.height) * usize::from(frame.width);
    if frame.interlaced {
        return Data::at_once(left, move |all| decoder.read_into_buffer(all).map_err(explain));
    }
    Data::stream(move |piece| {
        if left == 0 {
            return Ok(false);
        }
        let piece = piece.set_len(left.min(PIECE_BYTES))?;
        left -= piece.len();
        anyhow::ensure!(decoder.fill_buffer(piece).map_err(explain)?, damaged("it ends too early"));
        Ok(true)
    })
}

/// Puts the frame in its place. The rest of the screen is transparent, or else has the first colour.
fn on_screen(mut indices: Data, frame: &Frame, [height, width]: [usize; 2]) -> Data {
    let span = |start: u16, len: u16| usize::from(start)..usize::from(start) + usize::from(len);
    let (covered_rows, columns) = (span(frame.top, frame.height), span(frame.left, frame.width));
    let (around, mut rows) = (frame.transparent.unwrap_or(0), 0..height);
    Data::stream(move |piece| {
        let Some(row) = rows.next() else { return Ok(false) };
        piece.set_len(width)?.fill(around);
        if covered_rows.contains(&row) {
            indices.fill(&mut piece[columns.clone()])?;
        }
        Ok(true)
    })
}

fn explain(error: DecodingError) -> anyhow::Error {
    match error {
        DecodingError::Io(error) => read_error(error),
        other => damaged(other),
    }
}
