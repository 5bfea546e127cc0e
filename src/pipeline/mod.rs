//! Streams a source through a resampler to a writer, in bands, over threads.
//!
//! Every worker runs the same loop: get the next band and its input (one worker at a time
//! decodes), resize and encode it (all at once), then hand it to the writer (in order).
//! Band edges depend on the data's shape alone, so the number of threads never changes a byte.

mod dispatcher;
mod feed;
mod filling;
mod growing;
mod lock;
mod queue;
#[cfg(test)]
mod tests;
mod warping;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use crate::format::{Band, Data, Deliver, Encode, Pump};
use crate::image::Info;
use crate::kernel::{Kept, Resampler, Samples, Scratch, Treatment, Warper};
use crate::memory::Buffer;
use crate::plan::{Device, Method, Operator, Warp};
use dispatcher::Dispatcher;
use feed::Feed;
pub(crate) use feed::{Check, Watch};
use queue::Queue;
use warping::Warping;

/// A band writes at most this much, and reads at most twice as much, unless one row is more.
const BAND_BYTES: usize = 512 << 10;
/// Small pictures are cut finer, down to this, so that they too keep a few threads busy.
const SMALLEST_BAND_BYTES: usize = 128 << 10;
const BANDS_OF_A_SMALL_PICTURE: usize = 8;
/// Long rows make a band larger, to give the kernels whole tiles, but not larger than this.
const LARGEST_BAND_BYTES: usize = 8 * BAND_BYTES;
/// The bands under way may read and write about this much in all, which limits the workers.
const WORKING_BYTES: usize = 96 << 20;

/// A GPU gets about this much input or output at once, which outweighs the cost of a round trip.
const SLAB_BYTES: usize = 32 << 20;

/// Sees, and may change, each band before it is encoded. A failure stops the run.
pub(crate) type Inspect<'a> = Box<dyn Fn(Range<usize>, &mut [u8]) -> Result<()> + Sync + 'a>;

pub(crate) struct Pipeline<'a> {
    data: Option<Data>,
    resampler: Arc<Resampler>,
    /// Runs over all of the data, into memory, before `resampler` does.
    first_stage: Option<Resampler>,
    /// Makes the bands in place of `resampler`, which then only tells their size.
    warper: Option<Warper>,
    pub inspect: Vec<Inspect<'a>>,
    pub watch: Vec<Watch>,
    /// Is asked before each band is made and each chunk is read, in every stage.
    pub check: Option<Check>,
}

fn copier(rows: usize, row_bytes: usize) -> Result<Resampler> {
    let byte = crate::sample::DType::U8;
    let samples = Samples { planes: rows, channels: row_bytes, colour: false, from: byte, to: byte };
    Ok(Resampler::new(&Operator::identity([1; 3], Method::Pick), samples, Treatment::default())?)
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(data: Data, resampler: impl Into<Arc<Resampler>>) -> Self {
        Self {
            data: Some(data),
            resampler: resampler.into(),
            first_stage: None,
            warper: None,
            inspect: Vec::new(),
            watch: Vec::new(),
            check: None,
        }
    }

    /// As `new`, but in two stages where a steep shrink would otherwise hold much of the input.
    pub(crate) fn resizing(
        data: Data,
        operator: &Operator,
        samples: Samples,
        treatment: &Treatment,
        kept: &Kept,
    ) -> Result<Self> {
        let whole = kept.get(operator, samples, treatment)?;
        let window = if whole.output_rows == 0 { 0 } else { whole.window_bytes(1) };
        let stages = if window > WORKING_BYTES / 2 {
            Resampler::in_two_stages(operator, samples, treatment)?
        } else {
            None
        };
        Ok(match stages {
            Some([first, second]) if first.output_rows * first.output_row_bytes < window => {
                Self { first_stage: Some(first), ..Self::new(data, second) }
            }
            _ => Self::new(data, whole),
        })
    }

    /// Samples each volume of `data` on a rotated or sheared grid.
    pub(crate) fn warping(data: Data, warp: &Warp, samples: Samples, treatment: &Treatment) -> Result<Self> {
        let warper = Warper::new(warp, samples, treatment)?;
        let sizes = copier(samples.planes * warper.volume_rows, warper.output_row_bytes)?;
        Ok(Self { warper: Some(warper), ..Self::new(data, sizes) })
    }

    /// Passes on samples as they are.
    pub(crate) fn copying(data: Data, info: &Info) -> Result<Self> {
        Ok(Self::new(data, copier(info.bytes() / info.row_bytes(), info.row_bytes())?))
    }

    /// Has `inspect` see, and perhaps change, each band before it is encoded.
    pub(crate) fn after(&mut self, inspect: impl Fn(Range<usize>, &mut [u8]) + Sync + 'a) {
        self.inspect.push(Box::new(move |rows, band| {
            inspect(rows, band);
            Ok(())
        }));
    }

    /// The input, after any first stage.
    fn feed(&mut self) -> Result<Feed> {
        let mut data = self.data.take().ok_or_else(|| anyhow::anyhow!("a pipeline runs once"))?;
        if let Some(first) = self.first_stage.take() {
            let len = first.output_rows * first.output_row_bytes;
            data = Data::in_memory(
                Self {
                    watch: std::mem::take(&mut self.watch),
                    check: self.check.clone(),
                    ..Self::new(data, first)
                }
                .collect(len)?,
            );
        }
        Ok(Feed::new(data, &self.resampler, std::mem::take(&mut self.watch), self.check.clone()))
    }

    /// Makes the resize a source of slabs, which bands then only copy and encode.
    fn resize_in_slabs(&mut self) -> Result<()> {
        let (mut feed, mut scratch) = (self.feed()?, Scratch::default());
        let (total, row_bytes) = (self.resampler.output_rows, self.resampler.output_row_bytes);
        let resampler = std::mem::replace(&mut self.resampler, copier(total, row_bytes)?.into());
        let slab_rows = resampler.rows_for(SLAB_BYTES, SLAB_BYTES);
        let mut starts = (0..total).step_by(slab_rows);
        self.data = Some(Data::stream(move |piece| {
            let Some(start) = starts.next() else { return feed.finish().map(|()| false) };
            let rows = start..total.min(start + slab_rows);
            let output = piece.set_len(rows.len() * row_bytes)?;
            feed.input_of(resampler.reach(rows.clone()))?
                .resize(&resampler, rows, output, &mut scratch)
                .map(|()| true)
        }));
        Ok(())
    }

    fn band_rows(&self, granule: usize) -> usize {
        // Deflate gains from long bands. A codec that works in blocks gains more from the cache.
        let most = if granule == 1 { BAND_BYTES } else { BAND_BYTES / 2 };
        let resampler = &self.resampler;
        let share = resampler.output_rows * resampler.output_row_bytes / BANDS_OF_A_SMALL_PICTURE;
        let rows = resampler.band_rows(share.clamp(SMALLEST_BAND_BYTES, most), 2 * BAND_BYTES);
        rows.min(resampler.rows_for(LARGEST_BAND_BYTES, 2 * LARGEST_BAND_BYTES))
    }

    /// How many threads can work on bands of `band_rows` at once.
    fn workers(&self, band_rows: usize) -> usize {
        let Resampler { input_rows, input_row_bytes, output_rows, output_row_bytes, .. } = *self.resampler;
        // A worker has the input of one band, and about three outputs: one made, one encoded, one waiting.
        let band_cost = band_rows * (input_rows * input_row_bytes / output_rows + 3 * output_row_bytes);
        match output_rows.div_ceil(band_rows) {
            // Asking for the number of threads would start them.
            1 => 1,
            bands => rayon::current_num_threads().min(bands).min((WORKING_BYTES / band_cost).max(1)),
        }
    }

    fn run_bands(&mut self, band_rows: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        let (total, row_bytes) = (self.resampler.output_rows, self.resampler.output_row_bytes);
        let workers = self.workers(band_rows);
        let dispatcher = Dispatcher::new(self.feed()?, total.div_ceil(band_rows), workers);
        let rows_of = |index: usize| index * band_rows..total.min((index + 1) * band_rows);
        let queue = Queue::new(deliver, 2 * workers);

        let make_band = |band: &mut Band, scratch: &mut Scratch| -> Result<Option<usize>> {
            let Some((index, input)) = dispatcher.next(|index| self.resampler.reach(rows_of(index)))? else {
                return Ok(None);
            };
            self.check.iter().try_for_each(|check| check())?;
            band.rows = rows_of(index);
            let output = band.samples.set_len(band.rows.len() * row_bytes)?;
            input.resize(&self.resampler, band.rows.clone(), output, scratch)?;
            self.inspect.iter().try_for_each(|inspect| inspect(band.rows.clone(), output))?;
            encode(band).map(|()| Some(index))
        };
        run_workers(workers, &queue, make_band);
        queue.finish()?;
        dispatcher.finish()
    }

    fn run_warp(&mut self, warper: &Warper, granule: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        let data = self.data.take().ok_or_else(|| anyhow::anyhow!("a pipeline runs once"))?;
        let feed = Feed::new(data, &warper.framer, std::mem::take(&mut self.watch), self.check.clone());
        let band_rows = warper.band_rows().next_multiple_of(granule);
        let (warping, workers) = (Warping::new(warper, feed, band_rows), self.workers(band_rows));
        let queue = Queue::new(deliver, 2 * workers);
        run_workers(workers, &queue, |band, scratch| {
            self.check.iter().try_for_each(|check| check())?;
            let Some(index) = warping.make_next(band, scratch)? else { return Ok(None) };
            self.inspect.iter().try_for_each(|inspect| inspect(band.rows.clone(), &mut band.samples))?;
            encode(band).map(|()| Some(index))
        });
        queue.finish()?;
        warping.finish()
    }
}

/// Has so many `workers` call `make_band`, as `Queue::work` says.
fn run_workers(
    workers: usize,
    queue: &Queue,
    make_band: impl Fn(&mut Band, &mut Scratch) -> Result<Option<usize>> + Sync,
) {
    let work = || Scratch::lend(|scratch| queue.work(|band| make_band(band, scratch)));
    if workers == 1 {
        work();
    } else {
        rayon::in_place_scope(|scope| {
            (1..workers).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    }
}

impl Pump for Pipeline<'_> {
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        let (total, row_bytes) = (self.resampler.output_rows, self.resampler.output_row_bytes);
        if total == 0 {
            return Ok(());
        } else if let Some(warper) = self.warper.take() {
            return self.run_warp(&warper, granule, encode, deliver);
        } else if self.resampler.device == Device::Gpu {
            self.resize_in_slabs()?;
        }
        let wanted_rows = self.band_rows(granule);
        let band_rows = wanted_rows.next_multiple_of(granule);
        if band_rows > wanted_rows && self.resampler.window_bytes(band_rows) > WORKING_BYTES / 4 {
            // A granule of so small an output would hold far more input than the output is large.
            let output = Data::in_memory(self.collect(total * row_bytes)?);
            let mut copying =
                Self { check: self.check.clone(), ..Self::new(output, copier(total, row_bytes)?) };
            return copying.pump(granule, encode, deliver);
        }
        self.run_bands(band_rows, encode, deliver)
    }

    fn collect(&mut self, len: usize) -> Result<Buffer> {
        let mut all = Buffer::zeroed(len)?;
        self.fill(&mut all).map(|()| all)
    }
}
