//! Streams a JPEG in parts, on several threads where restart markers allow it. Many cameras
//! write them. The coding starts afresh at each, so a thread can pass over the others' parts.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::decode::{DecodePlan, Decoder};
use crate::format::Data;
use crate::format::ahead::DecodingThread;
use crate::format::stream::piece_rows;
use crate::memory::Buffer;

/// A thread's part covers at least this many of the file's pixels, which outweighs handing it over.
const PART_PIXELS: usize = 1 << 18;
/// A part that overlaps the next, by one row of MCUs, has at least this many.
const OVERLAPPING_ROWS: usize = 12;
/// The parts under way cover at most this many pixels in all.
const WORKING_PIXELS: usize = 8 << 20;
/// Each thread reads the whole file, so more would gain little.
const MOST_THREADS: usize = 16;

/// The rows of a part and the number of threads, if more than one are worth it.
pub(super) fn shared(plan: &DecodePlan) -> Option<(usize, usize)> {
    let row_pixels = plan.frame.size[0] * plan.frame.mcu_size()[1];
    let least = PART_PIXELS.div_ceil(row_pixels).max(usize::from(plan.overlaps()) * OVERLAPPING_ROWS);
    let rows = least.next_multiple_of(plan.restart_rows()?);
    let most = (plan.frame.mcus()[1] / rows).min(WORKING_PIXELS / (rows * row_pixels)).min(MOST_THREADS);
    (most > 1)
        .then(|| (rows * plan.mcu_height(), rayon::current_num_threads().min(most)))
        .filter(|found| found.1 > 1)
}

/// `alone` allows more threads.
pub(super) fn stream(plan: Arc<DecodePlan>, alone: bool) -> Data {
    let [width, height] = plan.size();
    let piece_rows = piece_rows(width * plan.frame.components.len());
    let (rows, threads) = alone.then(|| shared(&plan)).flatten().unwrap_or((piece_rows, 1));
    // The first row below a marker may need chroma from above it, so it goes with the part above.
    let lag = usize::from(threads > 1 && plan.overlaps());
    let edge = move |part: usize| if part == 0 { 0 } else { height.min(part * rows + lag) };
    let parts = (0..).map(move |part| edge(part)..edge(part + 1)).take_while(|rows| !rows.is_empty());
    let (mut decoder, mut helpers) = (None, Vec::new());
    let mut turns = parts.clone().zip((0..threads).cycle());
    Data::stream(move |piece| {
        while helpers.len() + 1 < threads {
            let share = parts.clone().skip(helpers.len() + 1).step_by(threads);
            let (plan, mut decoder) = (plan.clone(), None);
            helpers.push(DecodingThread::start(share, 1, move |rows, pixels| {
                read(&plan, false, &mut decoder, rows, pixels)
            })?);
        }
        match turns.next() {
            None => Ok(false),
            Some((rows, 0)) => read(&plan, alone && threads == 1, &mut decoder, rows, piece).map(|()| true),
            Some((_, turn)) => helpers[turn - 1].swap(piece),
        }
    })
}

/// The decoder starts only when pixels are wanted, since a file is often opened for its header alone.
fn read(
    plan: &Arc<DecodePlan>,
    alone: bool,
    decoder: &mut Option<Decoder>,
    rows: Range<usize>,
    pixels: &mut Buffer,
) -> Result<()> {
    match decoder {
        Some(decoder) => decoder,
        None => decoder.insert(Decoder::new(plan, alone)?),
    }
    .read(rows, pixels)
}
