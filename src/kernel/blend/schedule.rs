//! Settles the order of the passes, and the sizes of strips, batches and the ring.
//!
//! Depth always comes first, as rows are loaded: it then works on rows of the input's size, and
//! no resized slice has to be kept. The order of the other two follows from the tables alone,
//! never from the layout or the CPU, so that those cannot change a result.

use std::ops::Range;

use fearless_simd::Level;

use super::{Blend, Route, Strip};
use crate::error::Result;
use crate::kernel::across::{Across, MOST_ROWS, Strategy};
use crate::kernel::blocks::{Blocks, MOST_OUTPUTS, outputs_in_registers};
use crate::kernel::columns::Columns;
use crate::kernel::lanes::{MOST_LANES, Real, vector_bytes};
use crate::kernel::patterns::{Lane, PAIRED_UNIT};
use crate::kernel::permute;
use crate::kernel::sum::{MOST_TERMS, sum_rows};
use crate::kernel::windows::MOST_BYTES;
use crate::kernel::{Samples, Treatment};
use crate::plan::{Axis, Table};
use crate::sample::{DType, with_type};

/// Wider rows are cut into strips of about this many samples, which pass through the cache together.
const STRIP_SAMPLES: usize = 8192;
/// Short rows go in batches of about this many samples, which spreads the cost of each call.
const BATCH_SAMPLES: usize = 4096;
/// Data larger than this is taken not to be in cache.
const CACHED_BYTES: usize = 16 << 20;
/// Each rounded weight can move a u8 result by 1/128. With this many, it stays within a half.
const MOST_PAIRED_TAPS: usize = 48;

impl<F: Real> Blend<F> {
    pub(in crate::kernel) fn new(
        level: Level,
        tables: [Table; 3],
        samples: Samples,
        treatment: Treatment,
    ) -> Result<Self> {
        let channels = treatment.working_channels(samples.channels);
        let is_cold = |length: fn(&Table) -> usize, dtype: DType| {
            samples.planes * tables.iter().map(length).product::<usize>() * samples.channels * dtype.size()
                > CACHED_BYTES
        };
        let (cold_input, cold_output) =
            (is_cold(Table::inputs, samples.from), is_cold(Table::outputs, samples.to));
        let [depth, height, mut width] = tables;
        let lanes = vector_bytes(level) / size_of::<F>();

        let plain = depth.is_identity() && !treatment.prepares();
        let pairs = (samples.from, samples.to) == (DType::U8, DType::U8)
            && !treatment.finishes()
            && width.span() <= MOST_PAIRED_TAPS;
        let direct = Lane::reading::<F>(samples.from)
            .filter(|_| plain)
            .map(|lane| if pairs && width.largest_weight() < 1.9 { Lane::Pair } else { lane });
        let route = if height.is_identity() {
            Route::WidthOnly
        } else if !width.is_identity() && width_first_is_cheaper::<F>(&height, &width, direct) {
            Route::WidthFirst
        } else if plain {
            Route::HeightFirst
        } else {
            Route::HeightFirstFromRing
        };
        let direct = direct.filter(|_| route != Route::HeightFirst);
        let mut gain = 1.0;
        if direct == Some(Lane::Pair) {
            // For every strategy, so that they all give the same result.
            width.make_whole(PAIRED_UNIT);
            gain /= PAIRED_UNIT;
        }

        let rows = if route == Route::WidthFirst { height.inputs() } else { height.outputs() };
        let rows = samples.planes * depth.outputs() * rows;
        let strategy =
            (!width.is_identity()).then(|| Strategy::choose::<F>(&width, channels, lanes, rows, direct).0);
        let permutes = matches!(strategy, Some(Strategy::Permute(_)));
        let (transposes, reads_input) = (strategy == Some(Strategy::Transpose), permutes && direct.is_some());
        let staged = width.outputs().max(if reads_input { 0 } else { width.inputs() });
        let columns =
            match direct.filter(|_| reads_input && route == Route::WidthFirst && !treatment.finishes()) {
                Some(lane) => Columns::new(level, [&height, &width], lane, samples, gain)?,
                None => None,
            };
        let column_taps = columns.as_ref().map(|columns| columns.taps);
        let strips = cut_strips(
            &width,
            strategy,
            (staged * channels).div_ceil(STRIP_SAMPLES),
            channels,
            lanes,
            column_taps,
        )?;
        // An odd number of cache lines keeps the rows of a batch out of each other's cache sets.
        let stride = |pixels: Option<usize>| {
            (((pixels.unwrap_or(0) * channels).div_ceil(MOST_LANES) + 2) | 1) * MOST_LANES
        };
        let overread = if permutes { column_taps.unwrap_or(width.span()) } else { 0 };
        let wide_stride = stride(strips.iter().map(|strip| strip.inputs.len() + overread).max());
        let done_stride = stride(strips.iter().map(|strip| strip.outputs.len()).max());
        let batch = match transposes {
            true => lanes,
            false => {
                1 << (BATCH_SAMPLES / wide_stride.max(done_stride)).clamp(permute::ROWS, MOST_ROWS).ilog2()
            }
        };

        let blocked = route == Route::HeightFirst || blocks_suit_a_ring(&height);
        let block = if blocked { outputs_in_registers(vector_bytes(level)) } else { 1 };
        let height_blocks = Blocks::new(&height, block, gain)?;
        let ring_rows = height_blocks.span + if route == Route::WidthFirst { batch } else { 0 };
        let unit = Axis::identity(1).table(false)?;
        Ok(Self {
            level,
            samples,
            treatment,
            depth_blocks: Blocks::new(&depth, 1, 1.0)?,
            height_blocks,
            unit: Blocks::new(&unit, 1, 1.0)?,
            last_unit: Blocks::new(&unit, 1, if route == Route::WidthOnly { gain } else { 1.0 })?,
            depth,
            height,
            strips,
            columns,
            route,
            widen: with_type!(samples.from, In => sum_rows::<F, In, F>),
            narrow: with_type!(samples.to, Out => sum_rows::<F, F, Out>),
            channels,
            batch,
            ring_slots: ring_rows.next_power_of_two(),
            wide_stride,
            done_stride,
            transposes,
            reads_input,
            cold_input,
            cold_output,
        })
    }
}

/// The ring must hold all that a block reaches. That is wasteful where the shrink is steep or skips rows.
fn blocks_suit_a_ring(height: &Table) -> bool {
    let step = height.inputs().div_ceil(height.outputs());
    height.tap_count() >= height.inputs() && height.span() + (MOST_OUTPUTS - 1) * step <= MOST_TERMS
}

fn cut_strips<F: Real>(
    width: &Table,
    strategy: Option<Strategy>,
    count: usize,
    channels: usize,
    lanes: usize,
    column_taps: Option<usize>,
) -> Result<Vec<Strip<F>>> {
    // Whole blocks of vectors where pixels are small; enough pixels to outweigh the overlap.
    let pixels =
        width.outputs().div_ceil(count).next_multiple_of((64 / channels).next_power_of_two().max(16));
    let strip = |outputs: Range<usize>| {
        let inputs = width.reach(outputs.clone());
        let across = strategy.map(|strategy| {
            Across::new(strategy, width, inputs.clone(), outputs.clone(), channels, lanes, column_taps)
        });
        Ok(Strip { inputs, outputs, across: across.transpose()? })
    };
    (0..width.outputs())
        .step_by(pixels)
        .map(|start| strip(start..width.outputs().min(start + pixels)))
        .collect()
}

/// Compares rough counts of cycles for one channel on the widest vectors, whatever the real ones.
fn width_first_is_cheaper<F: Real>(height: &Table, width: &Table, direct: Option<Lane>) -> bool {
    let [rows_in, rows_out, row_taps] =
        [height.inputs(), height.outputs(), height.tap_count()].map(|n| n as f64);
    let [wide, done] = [width.inputs(), width.outputs()].map(|n| n as f64);
    let across = |direct| Strategy::choose::<F>(width, 1, MOST_BYTES / size_of::<F>(), usize::MAX, direct).1;
    // Going down first, integers are widened at each load, and floats make one more trip through the cache.
    let (load, trip) = if direct.is_some_and(|lane| lane != Lane::Real) { (1.5, 0.0) } else { (1.0, 2.0) };
    rows_in * across(direct) + row_taps * done
        < load * row_taps * wide + rows_out * (trip * wide + across(None) + done)
}
