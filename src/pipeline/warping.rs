//! Makes the bands of a warp, and the frames that they read.
//!
//! An output row may cross the whole input, so each volume's frame is held until its outputs are made.
//! But the first bands mostly need only its first slices. So the frame is made in parts, by whichever
//! workers need them, and decoding goes on beside sampling and writing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::feed::Feed;
use super::growing::GrowingBuffer;
use super::lock::lock;
use crate::format::Band;
use crate::kernel::{Scratch, Warper};
use crate::problem::catching_panics;

/// About how large a part of a frame is. It is still in cache when it has been decoded.
const PART_BYTES: usize = 256 << 10;
/// Decoding stays this many parts ahead of the sampling, so that a worker seldom waits for another's.
const PARTS_AHEAD: usize = 16;

struct Input {
    feed: Feed,
    /// The parts that no worker has taken, numbered on through the series.
    untaken: Range<usize>,
}

#[derive(Default)]
struct Frames {
    /// By the number of its volume, each with how many of its parts and output rows are not done.
    held: BTreeMap<usize, (Arc<GrowingBuffer>, usize)>,
    /// Whether a worker has failed, so that a part may never come.
    has_failed: bool,
}

pub(super) struct Warping<'a> {
    warper: &'a Warper,
    input: Mutex<Input>,
    frames: Mutex<Frames>,
    /// Signals that a part is written, or that a worker has failed.
    changed: Condvar,
    next_band: AtomicUsize,
    band_rows: usize,
    part_rows: usize,
    /// Of one frame.
    parts: usize,
    frame_rows: usize,
}

impl<'a> Warping<'a> {
    /// `feed` is the input of the warper's framer.
    pub(super) fn new(warper: &'a Warper, feed: Feed, band_rows: usize) -> Self {
        let frame_rows = warper.framer.output_rows / warper.volumes;
        let part_rows = warper.framer.band_rows(PART_BYTES, 4 * PART_BYTES);
        let parts = frame_rows.div_ceil(part_rows);
        let input = Mutex::new(Input { feed, untaken: 0..warper.volumes * parts });
        let (frames, changed, next_band) = Default::default();
        Self { warper, input, frames, changed, next_band, band_rows, part_rows, parts, frame_rows }
    }

    /// Makes the next band, and returns its number. None after the last, or if another worker has failed.
    pub(super) fn make_next(&self, band: &mut Band, scratch: &mut Scratch) -> Result<Option<usize>> {
        let (index, total) =
            (self.next_band.fetch_add(1, Relaxed), self.warper.volumes * self.warper.volume_rows);
        band.rows = index * self.band_rows..total.min((index + 1) * self.band_rows);
        let made = catching_panics(|| Ok(!band.rows.is_empty() && self.make(band, scratch)?));
        if made.is_err() {
            lock(&self.frames).has_failed = true;
            self.changed.notify_all();
        }
        Ok(made?.then_some(index))
    }

    /// As `Feed::finish`.
    pub(super) fn finish(self) -> Result<()> {
        lock(&self.input).feed.finish()
    }

    /// Returns false if another worker has failed.
    fn make(&self, band: &mut Band, scratch: &mut Scratch) -> Result<bool> {
        let Warper { volume_rows, output_row_bytes, .. } = *self.warper;
        let mut rest = band.samples.set_len(band.rows.len() * output_row_bytes)?;
        for volume in band.rows.start / volume_rows..band.rows.end.div_ceil(volume_rows) {
            let top = volume * volume_rows;
            let rows = band.rows.start.saturating_sub(top)..volume_rows.min(band.rows.end - top);
            let Some(frame) = self.frame_for(volume, rows.clone(), scratch)? else { return Ok(false) };
            let output;
            (output, rest) = rest.split_at_mut(rows.len() * output_row_bytes);
            self.warper.run(frame.written(), rows.clone(), output, scratch)?;
            self.count_done(volume, rows.len());
        }
        Ok(true)
    }

    /// The frame of `volume`, once it has all that these output `rows` read. None if it never will.
    fn frame_for(
        &self,
        volume: usize,
        rows: Range<usize>,
        scratch: &mut Scratch,
    ) -> Result<Option<Arc<GrowingBuffer>>> {
        let rows_read = self.warper.warp.slices_read(rows) * self.warper.warp.frame_lengths()[1];
        let needed = volume * self.parts + rows_read.div_ceil(self.part_rows);
        let frame = self.frame(volume)?;
        let is_short = || frame.written().len() < rows_read * self.warper.framer.output_row_bytes;
        while is_short() && self.make_part(lock(&self.input), needed, scratch)? {}
        while let Ok(input) = self.input.try_lock()
            && self.make_part(input, needed + PARTS_AHEAD, scratch)?
        {}
        let must_wait = |frames: &mut Frames| is_short() && !frames.has_failed;
        drop(self.changed.wait_while(lock(&self.frames), must_wait).unwrap_or_else(PoisonError::into_inner));
        Ok((!is_short()).then_some(frame))
    }

    /// Makes the next part, unless all before number `end` are taken. Only decoding holds up other workers.
    fn make_part(&self, mut input: MutexGuard<Input>, end: usize, scratch: &mut Scratch) -> Result<bool> {
        let untaken = input.untaken.clone();
        if untaken.start >= untaken.end.min(end) {
            return Ok(false);
        }
        let (volume, part) = (untaken.start / self.parts, untaken.start % self.parts);
        let first = volume * self.frame_rows + part * self.part_rows;
        let rows = first..(first + self.part_rows).min((volume + 1) * self.frame_rows);
        // If the feed fails, it is not asked again.
        input.untaken.start = untaken.end;
        let decoded = input.feed.input_of(self.warper.framer.reach(rows.clone()))?;
        input.untaken.start = untaken.start + 1;
        drop(input);
        self.frame(volume)?.write(part, |to| decoded.resize(&self.warper.framer, rows, to, scratch))?;
        self.count_done(volume, 1);
        self.changed.notify_all();
        Ok(true)
    }

    fn frame(&self, volume: usize) -> Result<Arc<GrowingBuffer>> {
        let row_bytes = self.warper.framer.output_row_bytes;
        Ok(match lock(&self.frames).held.entry(volume) {
            Entry::Occupied(held) => held.get().0.clone(),
            Entry::Vacant(place) => {
                let frame = GrowingBuffer::new(self.frame_rows * row_bytes, self.part_rows * row_bytes)?;
                place.insert((Arc::new(frame), self.parts + self.warper.volume_rows)).0.clone()
            }
        })
    }

    /// Notes that so many of a volume's parts or output rows are done, and frees its frame after the last.
    fn count_done(&self, volume: usize, count: usize) {
        if let Entry::Occupied(mut held) = lock(&self.frames).held.entry(volume) {
            held.get_mut().1 -= count;
            if held.get().1 == 0 {
                held.remove();
            }
        }
    }
}
