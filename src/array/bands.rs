//! Cuts a resize of contiguous data into bands for the threads.

use crate::error::Result;
use crate::kernel::{Resampler, Rows, Scratch};
use crate::memory::Unfilled;
use crate::plan::Device;
use crate::sample::Sample;
use crate::threads::for_each_part;

/// A band is at most about this much output, or twice this much input.
const BAND_BYTES: usize = 4 << 20;
/// A band that is cleared or copied on its way must stay in a second-level cache meanwhile.
pub(super) const CACHED_BAND_BYTES: usize = 256 << 10;
/// Less work than this is not worth handing to another thread, in nanoseconds.
const SHORTEST_BAND: usize = 6000;
/// With this many bands for each thread, a slow one holds the others up little.
const BANDS_FOR_EACH_THREAD: usize = 4;

/// How a resize is shared out.
pub(super) struct Bands {
    /// The output rows of each.
    pub rows: usize,
    pub in_parallel: bool,
}

impl Bands {
    /// Bands that write at most about `most_bytes`.
    pub(super) fn new(resampler: &Resampler, most_bytes: usize) -> Self {
        let (output_rows, nanoseconds) = (resampler.output_rows, resampler.rough_nanoseconds);
        if nanoseconds < 2 * SHORTEST_BAND || resampler.device == Device::Gpu {
            return Self { rows: output_rows, in_parallel: false };
        }
        let threads = rayon::current_num_threads();
        let each = if threads == 1 {
            1
        } else {
            (nanoseconds / SHORTEST_BAND / threads).clamp(1, BANDS_FOR_EACH_THREAD)
        };
        let count = (each * threads).min(nanoseconds / SHORTEST_BAND);
        let rows = resampler.band_rows(BAND_BYTES.min(most_bytes), 2 * BAND_BYTES);
        Self { rows: rows.min(output_rows.div_ceil(count)), in_parallel: threads > 1 }
    }
}

/// Makes as many output rows as `output` holds, from number `start` on. `input` starts at row `first`.
pub(super) fn run_band(
    resampler: &Resampler,
    (first, input): (usize, &[u8]),
    start: usize,
    output: &mut [u8],
) -> Result<()> {
    let rows = start..start + output.len() / resampler.output_row_bytes;
    let input = Rows::whole(&input, first, resampler.input_row_bytes);
    Scratch::lend(|scratch| resampler.run(&input, rows, output, scratch))
}

/// Resizes data that is all in memory.
pub(crate) fn run_bands(resampler: &Resampler, input: &[u8], output: &mut [u8]) -> Result<()> {
    let bands = Bands::new(resampler, usize::MAX);
    if !bands.in_parallel {
        return run_band(resampler, (0, input), 0, output);
    }
    for_each_part(output, bands.rows * resampler.output_row_bytes, true, |index, output| {
        run_band(resampler, (0, input), index * bands.rows, output)
    })
}

/// As `run_bands`, into new memory.
pub(super) fn collect_bands<T: Sample>(
    resampler: &Resampler,
    input: &[u8],
    room: Unfilled<T>,
) -> Result<Vec<T>> {
    let bands = Bands::new(resampler, CACHED_BAND_BYTES);
    room.fill(bands.rows * resampler.output_row_bytes / size_of::<T>(), bands.in_parallel, |index, output| {
        run_band(resampler, (0, input), index * bands.rows, bytemuck::cast_slice_mut(output))
    })
}
