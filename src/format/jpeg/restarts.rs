//! Decodes a JPEG on several threads, where restart markers allow it. Many cameras write them.
//!
//! The coding starts afresh at each marker, so the rows between two that begin a row of blocks
//! are a JPEG of their own. They decode to the same pixels, given the chroma rows next to them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

use anyhow::Result;

use super::{END, FRAME, RESTART_INTERVAL, SCAN, restart_marker, segments};
use crate::format::Data;
use crate::memory::Buffer;
use crate::problem::catching_panics;

/// A part has at least this many pixels, which outweighs setting up a decoder.
const PART_PIXELS: usize = 1 << 18;
/// Where parts overlap by a stripe on each side, they have at least this many stripes.
const OVERLAPPING_STRIPES: usize = 16;
/// The parts under way have at most this many pixels in all.
const WORKING_PIXELS: usize = 8 << 20;

/// A scan, seen as stripes: the fewest whole rows of blocks that are also whole intervals.
pub(super) struct Restarts {
    /// Places in the file.
    scan_at: usize,
    height_at: usize,
    /// Where each interval lies in the scan.
    intervals: Vec<Range<usize>>,
    height: usize,
    stripe_rows: usize,
    stripe_intervals: usize,
    part_stripes: usize,
    overlap: usize,
    threads: usize,
}

impl Restarts {
    /// None unless the file is one whole scan that is worth cutting up.
    pub(super) fn find(file: &[u8]) -> Option<Self> {
        let (segments, scan) = segments(file).ok()?;
        let last = |wanted: u8| segments.iter().rposition(|&(marker, _)| marker == wanted);
        let number = |bytes: &[u8]| Some(usize::from(u16::from_be_bytes(*bytes.first_chunk()?)));
        let interval = number(segments[last(RESTART_INTERVAL)?].1).filter(|&blocks| blocks > 0)?;
        let (size, components) = segments[last(FRAME).or(last(FRAME + 1))?].1.split_at_checked(6)?;
        let (height, width) = (number(&size[1..])?, number(&size[3..])?);
        if segments[last(SCAN)?].1.first() != Some(&size[5]) {
            return None;
        }
        // A lone component is coded block by block, whatever its sampling factors.
        let factors = |shift: u8| {
            let factor = move |byte: &u8| if size[5] == 1 { 1 } else { usize::from(byte >> shift & 15) };
            components.iter().skip(1).step_by(3).map(factor)
        };
        let [unit_width, unit_height] = [8 * factors(4).max()?.max(1), 8 * factors(0).max()?.max(1)];
        let across = width.div_ceil(unit_width).max(1);
        let units_down = (1..).find(|rows| rows * across % interval == 0)?;
        let stripe_rows = units_down * unit_height;
        let overlap = usize::from(factors(0).any(|factor| 8 * factor < unit_height));
        let part_stripes =
            PART_PIXELS.div_ceil(stripe_rows * width.max(1)).max(overlap * OVERLAPPING_STRIPES);
        let parts = height.div_ceil(part_stripes * stripe_rows);
        let most_threads = parts.min(WORKING_PIXELS / (part_stripes * stripe_rows * width.max(1)));
        let threads = if most_threads > 1 { rayon::current_num_threads().min(most_threads) } else { 1 };
        if threads == 1 {
            return None;
        }
        let intervals = intervals(scan)?;
        (intervals.len() == (across * height.div_ceil(unit_height)).div_ceil(interval)).then_some(Self {
            height_at: file.element_offset(&size[1])?,
            scan_at: file.len() - scan.len(),
            intervals,
            height,
            stripe_rows,
            stripe_intervals: units_down * across / interval,
            // Equal parts, so that no thread idles in the last round.
            part_stripes: height.div_ceil(stripe_rows).div_ceil(parts.next_multiple_of(threads)),
            overlap,
            threads,
        })
    }

    /// These stripes as a file.
    fn part(&self, whole: &[u8], stripes: Range<usize>) -> Vec<u8> {
        let (header, scan) = whole.split_at(self.scan_at);
        let mut file = header.to_vec();
        let rows = self.rows_above(stripes.end) - self.rows_above(stripes.start);
        file[self.height_at..][..2].copy_from_slice(&(rows as u16).to_be_bytes());
        let intervals = self.intervals[stripes.start * self.stripe_intervals..].iter();
        for (nth, interval) in intervals.take(stripes.len() * self.stripe_intervals).enumerate() {
            file.extend(&scan[interval.clone()]);
            file.extend([0xff, restart_marker(nth)]);
        }
        file.pop();
        file.push(END);
        file
    }

    fn rows_above(&self, stripe: usize) -> usize {
        self.height.min(stripe * self.stripe_rows)
    }

    /// `decode` turns a file into rows of `row_bytes`, one for each `reduction` of the file's.
    pub(super) fn stream(
        self,
        file: Vec<u8>,
        row_bytes: usize,
        reduction: usize,
        decode: impl Fn(Vec<u8>, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Data {
        let (stripes, threads) = (self.height.div_ceil(self.stripe_rows), self.threads);
        let starts = (0..stripes).step_by(self.part_stripes);
        let decode_part = move |start: usize, pixels: &mut Buffer| {
            let end = start + self.part_stripes;
            let read = start.saturating_sub(self.overlap)..stripes.min(end + self.overlap);
            let place = |stripe: usize| {
                (self.rows_above(stripe) - self.rows_above(read.start)).div_ceil(reduction) * row_bytes
            };
            decode(self.part(&file, read.clone()), pixels.set_len(place(read.end))?)?;
            pixels.set_len(place(end))?;
            pixels.drop_front(place(start));
            Ok(())
        };
        let (decode_part, mut helpers) = (Arc::new(decode_part), Vec::new());
        let mut turns = starts.clone().zip((0..threads).cycle());
        Data::stream(move |piece| {
            while helpers.len() + 1 < threads {
                let share = starts.clone().skip(helpers.len() + 1).step_by(threads);
                helpers.push(Helper::start(share, decode_part.clone())?);
            }
            match turns.next() {
                None => Ok(false),
                Some((start, 0)) => decode_part(start, piece).map(|()| true),
                Some((_, turn)) => helpers[turn - 1].swap(piece).map(|()| true),
            }
        })
    }
}

/// A thread that decodes its share of the parts, a little ahead of their use. It is not one of rayon's,
/// since those wait for these very rows. It ends when this is dropped.
struct Helper {
    decoded: Receiver<Result<Buffer>>,
    spare: Sender<Buffer>,
}

impl Helper {
    fn start(
        mut starts: impl Iterator<Item = usize> + Send + 'static,
        decode_part: Arc<impl Fn(usize, &mut Buffer) -> Result<()> + Send + Sync + 'static>,
    ) -> Result<Self> {
        let ((to_reader, decoded), (spare, spares)) = (sync_channel(1), channel());
        std::thread::Builder::new().spawn(move || {
            starts.try_for_each(|start| {
                let mut pixels = spares.try_recv().unwrap_or_default();
                to_reader.send(catching_panics(|| decode_part(start, &mut pixels)).map(|()| pixels)).ok()
            })
        })?;
        Ok(Self { decoded, spare })
    }

    /// Exchanges a used buffer for the next part.
    fn swap(&self, piece: &mut Buffer) -> Result<()> {
        drop(self.spare.send(std::mem::replace(piece, self.decoded.recv()??)));
        Ok(())
    }
}

/// None unless the markers come in order, and the image ends after the last interval.
fn intervals(scan: &[u8]) -> Option<Vec<Range<usize>>> {
    let (mut found, mut start) = (Vec::new(), 0);
    for at in memchr::memchr_iter(0xff, scan) {
        match *scan.get(at + 1)? {
            // A data byte, or padding.
            0 | 0xff => {}
            END => {
                found.push(start..at);
                return Some(found);
            }
            marker if marker == restart_marker(found.len()) => {
                found.push(start..at);
                start = at + 2;
            }
            _ => return None,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling::*};

    use super::*;
    use crate::format::{Decoding, Input, open};

    const WIDTH: usize = 1205;
    const HEIGHT: usize = 1603;

    fn decoded(file: &[u8], reduction: usize, alone: bool) -> Result<Buffer> {
        let stored = tempfile::NamedTempFile::new()?;
        std::fs::write(&stored, file)?;
        let source = open(&Input::open(stored.path())?, Decoding { reduction, alone })?;
        source.data.read_all(source.header.bytes())
    }

    #[test]
    fn parts_give_the_pixels_of_the_whole_and_its_errors() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = (0..WIDTH * HEIGHT * 3).map(|_| random.u8(..)).collect();
        let cases = [
            (PixelFormat::Rgb, S420, 76),
            (PixelFormat::Rgb, S420, 8),
            (PixelFormat::Rgb, S422, 5),
            (PixelFormat::Rgb, S440, 151),
            (PixelFormat::Rgb, S444, 302),
            (PixelFormat::Grayscale, S444, 1),
        ];
        rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(|| {
            for (pixels, subsampling, interval) in cases {
                let encoder = Encoder::new(&noise, WIDTH, HEIGHT, pixels).quality(20);
                let mut file = encoder.subsampling(subsampling).restart_blocks(interval).encode().unwrap();
                let restarts = Restarts::find(&file).expect("it is cut up");
                for reduction in [1, 4, 8] {
                    let [whole, joined] =
                        [false, true].map(|alone| decoded(&file, reduction, alone).unwrap());
                    assert!(*whole == *joined, "{subsampling:?}, every {interval}, at 1/{reduction}");
                }
                assert!(decoded(&file[..file.len() - 100], 1, true).is_err());
                let emptied = &restarts.intervals[restarts.intervals.len() * 2 / 3];
                file.drain(restarts.scan_at + emptied.start..restarts.scan_at + emptied.end);
                assert_eq!([false, true].map(|alone| decoded(&file, 1, alone).is_err()), [true; 2]);
            }
        });
    }
}
