//! The samples of many pages, by the quickest way that their storage allows.

use std::sync::Arc;

use anyhow::Result;

use super::page::Page;
use super::stripe::{Stripe, StripeReader, rows_at_once};
use crate::format::ahead::DecodingThread;
use crate::format::input::Input;
use crate::format::stream::{Data, piece_rows, swap_bytes};
use crate::memory::{self, Buffer};

/// A thread is given at least this much at once, which outweighs handing it over.
const PART_BYTES: usize = 256 << 10;
/// A stripe of tiles is shared out in stretches of at least this much, so that only one is held whole.
const STRETCH_BYTES: usize = PART_BYTES / 2;
/// A thread is worth starting for this much.
const THREAD_BYTES: usize = 2 * PART_BYTES;
/// The parts under way take at most this much in all.
const WORKING_BYTES: usize = 96 << 20;
/// One thread passes on all that the others decode, and cannot keep up with more.
const MOST_THREADS: usize = 16;

#[derive(Clone, Copy)]
pub(in crate::format::tiff) struct Options {
    /// Whether more threads may be used.
    pub alone: bool,
    /// The value of the samples in strips and tiles that the file leaves out, if not 0.
    pub absent: Option<f64>,
}

/// The samples of `pages`, one after another, with channels interleaved and in native byte order.
pub(in crate::format::tiff) fn read(input: &Input, pages: Vec<Page>, options: Options) -> Result<Data> {
    if pages.iter().all(Page::is_plain) {
        return stored(input, &pages);
    }
    let threads = if options.alone { threads_for(&pages) } else { 1 };
    let stripes = Stripes { pages: Arc::new(pages), page: 0, number: 0 };
    let (input, absent) = (input.clone(), options.absent.unwrap_or(0.0));
    let new_reader = move || StripeReader::new(&input, absent);
    Ok(if threads > 1 { in_parallel(stripes, threads, new_reader) } else { in_turn(stripes, new_reader()) })
}

/// Samples that lie end to end in the file.
struct Run {
    /// Where they end among the samples of all pages, and in the file.
    end: usize,
    file_end: usize,
    /// A sample's size if its bytes must be reversed, else 1.
    swap: usize,
}

fn stored(input: &Input, pages: &[Page]) -> Result<Data> {
    let mut runs: Vec<Run> = memory::with_capacity(pages.iter().map(Page::segments_per_plane).sum())?;
    let mut end = 0;
    for page in pages {
        let swap = if page.coding.big_endian { page.shape.dtype.size() } else { 1 };
        for place in (0..page.segments_per_plane()).map(|segment| page.place(segment)) {
            end += place.len();
            runs.pop_if(|last| last.file_end == place.start && last.swap == swap);
            runs.push(Run { end, file_end: place.end, swap });
        }
    }
    let input = input.clone();
    Ok(Data::stored(move |mut position, mut to| {
        while !to.is_empty() {
            let run = &runs[runs.partition_point(|run| run.end <= position)];
            let left = run.end - position;
            let (now, later) = to.split_at_mut(left.min(to.len()));
            input.read_at(run.file_end - left, now)?;
            swap_bytes(now, run.swap);
            (position, to) = (position + now.len(), later);
        }
        Ok(())
    }))
}

/// Goes through the stripes of all pages.
#[derive(Clone)]
struct Stripes {
    pages: Arc<Vec<Page>>,
    page: usize,
    number: usize,
}

impl Iterator for Stripes {
    /// A page's number, and a stripe of it.
    type Item = (usize, Stripe);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(stripe) = Stripe::of(self.pages.get(self.page)?, self.number) {
                self.number += 1;
                return Some((self.page, stripe));
            }
            (self.page, self.number) = (self.page + 1, 0);
        }
    }
}

impl Stripes {
    fn in_stretches(self) -> impl Iterator<Item = (usize, Stripe)> + Send + 'static {
        let pages = self.pages.clone();
        self.flat_map(move |(page, stripe)| {
            stripe.stretches(&pages[page], STRETCH_BYTES).map(move |stretch| (page, stretch))
        })
    }

    /// A thread's worth of stretches at a time, and their bytes.
    fn in_parts(self) -> impl Iterator<Item = (Vec<(usize, Stripe)>, usize)> + Send + 'static {
        let (pages, mut stretches) = (self.pages.clone(), self.in_stretches());
        std::iter::from_fn(move || {
            let (mut part, mut bytes) = (Vec::new(), 0);
            while bytes < PART_BYTES
                && let Some((page, stretch)) = stretches.next()
            {
                bytes += stretch.bytes(&pages[page]);
                let is_narrow = stretch.columns.len() < pages[page].shape.width;
                part.push((page, stretch));
                // Alone in its part, it is joined to its neighbours from the buffer that it was decoded into.
                if is_narrow {
                    break;
                }
            }
            (bytes > 0).then_some((part, bytes))
        })
    }
}

/// Decodes on the calling thread, and in small pieces where the page allows it.
fn in_turn(mut stripes: Stripes, mut reader: StripeReader) -> Data {
    let (mut current, mut row) = (stripes.next(), 0);
    Data::stream(move |piece| {
        let Some((page, stripe)) = &current else { return Ok(false) };
        let page = &stripes.pages[*page];
        if page.can_stream() {
            let row_bytes = page.shape.row_bytes();
            let rows = row..stripe.rows.min(row + rows_at_once(row_bytes));
            row = rows.end % stripe.rows;
            reader.read_rows(page, stripe, rows.clone(), piece.set_len(rows.len() * row_bytes)?)?;
        } else {
            reader.read_whole(page, stripe, piece.set_len(stripe.bytes(page))?)?;
        }
        if row == 0 {
            current = stripes.next();
        }
        Ok(true)
    })
}

fn threads_for(pages: &[Page]) -> usize {
    if pages.iter().any(Page::must_stream) {
        return 1;
    }
    let page_bytes = |page: &Page| page.shape.depth * page.shape.height * page.shape.row_bytes();
    let total = pages.iter().map(page_bytes).fold(0, usize::saturating_add);
    let stretch_bytes =
        |page: &Page| Some(Stripe::of(page, 0)?.stretches(page, STRETCH_BYTES).next()?.bytes(page));
    let part = pages.iter().filter_map(stretch_bytes).fold(PART_BYTES, usize::max);
    // One more part is being read from.
    let affordable = (WORKING_BYTES / part).saturating_sub(1);
    match total.div_ceil(part).min(total / THREAD_BYTES).min(affordable).min(MOST_THREADS) {
        0 | 1 => 1,
        most => most.min(rayon::current_num_threads()),
    }
}

/// Threads take turns at the parts. They start only when pixels are wanted, since a file is often
/// opened for its tags alone.
fn in_parallel(
    stripes: Stripes,
    threads: usize,
    new_reader: impl Fn() -> StripeReader + Send + 'static,
) -> Data {
    let (mut helpers, mut turn, all) = (Vec::new(), 0, stripes.clone());
    let stretches = Data::stream(move |piece| {
        while helpers.len() < threads {
            helpers.push(start_thread(all.clone(), helpers.len(), threads, new_reader())?);
        }
        let has_part = helpers[turn].swap(piece)?;
        turn = (turn + usize::from(has_part)) % threads;
        Ok(has_part)
    });
    if stripes.pages.iter().all(|page| page.grid()[0] == 1) { stretches } else { joined(stretches, stripes) }
}

/// It takes the part `turn` out of every `threads`.
fn start_thread(
    stripes: Stripes,
    turn: usize,
    threads: usize,
    mut reader: StripeReader,
) -> Result<DecodingThread> {
    let pages = stripes.pages.clone();
    let share = stripes.in_parts().skip(turn).step_by(threads);
    <DecodingThread>::start(share, 0, move |(part, bytes), pixels| {
        let mut to = pixels.set_len(bytes)?;
        for (page, stretch) in part {
            let now;
            (now, to) = to.split_at_mut(stretch.bytes(&pages[page]));
            reader.read_whole(&pages[page], &stretch, now)?;
        }
        Ok(())
    })
}

/// Puts the `stretches` of each stripe side by side, a few rows at a time.
fn joined(mut stretches: Data, mut stripes: Stripes) -> Data {
    // The stretches of the stripe at hand, each with the bytes of its rows, and the rows that are left of it.
    let (mut held, mut left) = (Vec::<(Buffer, usize)>::new(), 0..0);
    Data::stream(move |piece| {
        if left.is_empty() {
            let Some((page, stripe)) = stripes.next() else { return stretches.finish().map(|()| false) };
            let (page, mut spare) = (&stripes.pages[page], std::mem::take(&mut held));
            left = 0..stripe.bytes(page) / stripe.row_bytes(page);
            for stretch in stripe.stretches(page, STRETCH_BYTES) {
                let (mut samples, _) = spare.pop().unwrap_or_default();
                stretches.fill_buffer(&mut samples, stretch.bytes(page))?;
                held.push((samples, stretch.row_bytes(page)));
            }
        }
        let row_bytes = held.iter().map(|(_, bytes)| bytes).sum();
        let count = piece_rows(row_bytes).min(left.len());
        let mut to = piece.set_len(count * row_bytes)?;
        for row in left.by_ref().take(count) {
            for (samples, bytes) in &held {
                std::io::Write::write_all(&mut to, &samples[row * bytes..][..*bytes])?;
            }
        }
        Ok(true)
    })
}
