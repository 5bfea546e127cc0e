//! Settles the order of the passes, and the sizes of strips, batches and the ring.
//!
//! Depth always comes first, as rows are loaded: it then works on rows of the input's size, and
//! no resized slice has to be kept. The order of the other two follows from the tables alone,
//! never from the layout or the CPU, so that those cannot change a result.

use fearless_simd::Level;

use super::{Blend, Route, Strip};
use crate::error::Result;
use crate::kernel::across::{Across, MOST_ROWS, Strategy};
use crate::kernel::blocks::{Blocks, MOST_OUTPUTS, outputs_in_registers};
use crate::kernel::cuts::{HALVED_BYTES, Lane};
use crate::kernel::interface::Samples;
use crate::kernel::lanes::{MOST_LANES, Real, vector_bytes};
use crate::kernel::patterns::{PAIRED_UNIT, Stretch};
use crate::kernel::permute;
use crate::kernel::sum::{MOST_TERMS, MOST_TERMS_IN_REGISTERS, VECTORS, sum_rows};
use crate::kernel::treat::Treatment;
use crate::memory;
use crate::plan::{Axis, Table};
use crate::sample::{DType, with_type};

/// Wider rows are cut into strips of about this many samples, which pass through the cache together.
const STRIP_SAMPLES: usize = 12288;
/// Short rows go in batches of about this many samples, which spreads the cost of each call.
const BATCH_SAMPLES: usize = 4096;
/// Data larger than this is asked for ahead of its use. Even a third-level cache is slow to answer.
const CACHED_BYTES: usize = 3 << 20;
/// The width pass reads few rows at a time, which the hardware foresees unless they are in no cache.
const CACHED_BYTES_ACROSS: usize = 16 << 20;
/// Each rounded weight can move a u8 result by 1/128. With this many, it stays within a half.
const MOST_PAIRED_TAPS: usize = 48;
/// Times `PAIRED_UNIT`, a weight of 2 would overflow 16 bits. The margin is for rounding.
const LARGEST_PAIRED_WEIGHT: f64 = 1.9;

/// The order of the passes, and how the width pass reads its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Order {
    route: Route,
    /// How rows can be permuted straight from the input, if they can.
    direct: Option<Lane>,
}

impl Order {
    fn choose<F: Real>(tables: &[Table; 3], samples: Samples, treatment: &Treatment) -> Self {
        let [depth, height, width] = tables.each_ref().map(Table::whole);
        let plain = depth.is_identity() && !treatment.prepares();
        let pairs = (samples.from, samples.to) == (DType::U8, DType::U8)
            && !treatment.finishes()
            && width.span() <= MOST_PAIRED_TAPS
            && width.largest_weight() < LARGEST_PAIRED_WEIGHT;
        let direct = Lane::reading::<F>(samples.from)
            .filter(|_| plain)
            .map(|lane| if pairs { Lane::Pair } else { lane });
        let route = if height.is_identity() {
            Route::WidthOnly
        } else if !width.is_identity() && width_first_is_cheaper::<F>(height, width, direct) {
            Route::WidthFirst
        } else if plain {
            Route::HeightFirst
        } else {
            Route::HeightFirstFromRing
        };
        Self { route, direct: direct.filter(|_| route != Route::HeightFirst) }
    }

    /// What undoes the scale of the width's weights, which are whole numbers for `Lane::Pair`.
    fn gain(self) -> f64 {
        if self.direct == Some(Lane::Pair) { 1.0 / PAIRED_UNIT } else { 1.0 }
    }
}

/// The width pass, laid out for one CPU.
struct WidthPass<F> {
    strips: Vec<Strip<F>>,
    transposes: bool,
    reads_input: bool,
    wide_stride: usize,
    done_stride: usize,
    batch: usize,
}

impl<F: Real> WidthPass<F> {
    fn new(
        level: Level,
        [depth, height, width]: &[Table; 3],
        order: Order,
        samples: Samples,
        treatment: &Treatment,
    ) -> Result<Self> {
        let (channels, lanes) =
            (treatment.working_channels(samples.channels), vector_bytes(level) / size_of::<F>());
        let width_first = order.route == Route::WidthFirst;
        let rows =
            samples.planes * depth.outputs() * if width_first { height.inputs() } else { height.outputs() };
        let strategy = (!width.is_identity())
            .then(|| Strategy::choose::<F>(width, channels, lanes, rows, order.direct).0);
        let (permutes, transposes) =
            (matches!(strategy, Some(Strategy::Permute(_))), strategy == Some(Strategy::Transpose));
        let reads_input = match strategy {
            Some(Strategy::Permute(_)) => order.direct.is_some(),
            Some(Strategy::Runs | Strategy::ShortRuns) => order.direct == Some(Lane::Real),
            _ => false,
        };
        // A transposed batch is in scratch memory twice.
        let staged =
            width.outputs().max(if reads_input { 0 } else { width.inputs() }) * (1 + usize::from(transposes));
        let strips =
            cut_strips(width, strip_pixels(width.outputs(), staged, channels), channels, |stretch| {
                strategy.map(|strategy| Across::new(strategy, stretch, lanes)).transpose()
            })?;
        let widest = |pixels: fn(&Strip<F>) -> usize| strips.iter().map(pixels).max().unwrap_or(0);
        let overread = if permutes { width.span() + 1 } else { 0 };
        let wide_stride = row_stride((widest(|strip| strip.inputs.len()) + overread) * channels);
        let done_stride = row_stride(widest(|strip| strip.outputs.len()) * channels);
        let batch = if transposes {
            lanes
        } else {
            batch_rows(done_stride.max(if reads_input { 0 } else { wide_stride }))
        };
        Ok(Self { strips, transposes, reads_input, wide_stride, done_stride, batch })
    }
}

impl<F: Real> Blend<F> {
    pub(in crate::kernel) fn new(
        level: Level,
        mut tables: [Table; 3],
        samples: Samples,
        treatment: Treatment,
    ) -> Result<Self> {
        let order = Order::choose::<F>(&tables, samples, &treatment);
        if order.direct == Some(Lane::Pair) {
            // For every strategy, so that they all give the same result.
            tables[2].make_whole(PAIRED_UNIT);
        }
        let WidthPass { strips, transposes, reads_input, wide_stride, done_stride, batch } =
            WidthPass::new(level, &tables, order, samples, &treatment)?;
        let (route, unit) = (order.route, Axis::identity(1).table(false)?);
        let sparse_height =
            if route == Route::WidthFirst { tables[1].without_unused_inputs()? } else { None };
        let height = sparse_height.as_ref().map_or(&tables[1], |(_, table)| table);
        let blocked = height.span() > MOST_TERMS_IN_REGISTERS
            && (route == Route::HeightFirst || blocks_suit_a_ring(height));
        let block = if blocked { outputs_in_registers(vector_bytes(level)) } else { 1 };
        let height_blocks = Blocks::new(height, block, order.gain())?;
        let ring_rows = height_blocks.span + if route == Route::WidthFirst { batch } else { 0 };
        let cold_input = bytes(tables.each_ref().map(Table::inputs), samples, samples.from)
            > if reads_input { CACHED_BYTES_ACROSS } else { CACHED_BYTES };
        let cold_output = bytes(tables.each_ref().map(Table::outputs), samples, samples.to) > CACHED_BYTES;
        let [depth, height, _] = tables;
        Ok(Self {
            level,
            samples,
            channels: treatment.working_channels(samples.channels),
            treatment,
            depth_blocks: Blocks::new(&depth, 1, 1.0)?,
            height_blocks,
            unit: Blocks::new(&unit, 1, 1.0)?,
            last_unit: Blocks::new(&unit, 1, if route == Route::WidthOnly { order.gain() } else { 1.0 })?,
            depth,
            height,
            strips,
            sparse_height,
            route,
            widen: with_type!(samples.from, In => sum_rows::<F, In, F>),
            narrow: with_type!(samples.to, Out => sum_rows::<F, F, Out>),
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

fn bytes(lengths: [usize; 3], samples: Samples, dtype: DType) -> usize {
    samples.planes * lengths.iter().product::<usize>() * samples.channels * dtype.size()
}

/// Room for `samples` and two more vectors. An odd number of cache lines keeps the rows of a batch out
/// of each other's cache sets.
fn row_stride(samples: usize) -> usize {
    ((samples.div_ceil(MOST_LANES) + 2) | 1) * MOST_LANES
}

/// A power of two, so that batches do not wrap around the ring.
fn batch_rows(stride: usize) -> usize {
    1 << (BATCH_SAMPLES / stride).clamp(permute::ROWS, MOST_ROWS).ilog2()
}

/// The output pixels of a strip, in a row whose widest scratch copy has `staged` pixels.
fn strip_pixels(outputs: usize, staged: usize, channels: usize) -> usize {
    // Whole stores where pixels are small; enough pixels to outweigh the overlap.
    let multiple = (VECTORS * MOST_LANES / channels).next_power_of_two().max(MOST_LANES);
    outputs.div_ceil((staged * channels).div_ceil(STRIP_SAMPLES)).next_multiple_of(multiple)
}

/// The ring must hold all that a block reaches. That is wasteful where the shrink is steep or skips rows.
fn blocks_suit_a_ring(height: &Table) -> bool {
    let step = height.inputs().div_ceil(height.outputs());
    height.tap_count() >= height.inputs() && height.span() + (MOST_OUTPUTS - 1) * step <= MOST_TERMS
}

fn cut_strips<F: Real>(
    width: &Table,
    pixels: usize,
    channels: usize,
    lay_out: impl Fn(&Stretch) -> Result<Option<Across<F>>>,
) -> Result<Vec<Strip<F>>> {
    let mut strips = memory::with_capacity(width.outputs().div_ceil(pixels))?;
    for start in (0..width.outputs()).step_by(pixels) {
        let outputs = start..width.outputs().min(start + pixels);
        let stretch = Stretch { table: width, inputs: width.reach(outputs.clone()), outputs, channels };
        strips.push(Strip { across: lay_out(&stretch)?, inputs: stretch.inputs, outputs: stretch.outputs });
    }
    Ok(strips)
}

/// Compares rough counts of cycles. They are for AVX2 and a mix of grey and colour, whatever the real
/// CPU and channels are.
fn width_first_is_cheaper<F: Real>(height: &Table, width: &Table, direct: Option<Lane>) -> bool {
    /// The cycles to add a weighted vector, and to do so with one that has to be widened.
    const ADD: f64 = 0.7;
    const WIDEN_AND_ADD: f64 = 1.0;
    let lanes = HALVED_BYTES / size_of::<F>();
    let [rows_in, rows_out, row_taps] =
        [height.used_inputs(), height.outputs(), height.tap_count()].map(|n| n as f64);
    let [wide, done] =
        [width.reach(0..width.outputs()).len(), width.outputs()].map(|n| n as f64 / lanes as f64);
    let across = |direct| {
        let each =
            |channels| Strategy::choose::<F>(width, channels, lanes, usize::MAX, direct).1 / channels as f64;
        (each(1) + each(3)) / 2.0
    };
    let add = if direct.is_some_and(|lane| lane != Lane::Real) { WIDEN_AND_ADD } else { ADD };
    rows_in * across(direct) + ADD * row_taps * done
        < add * row_taps * wide + rows_out * (wide + across(None) + done)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Coords, Mode, Operator, Target};

    fn order(from: [usize; 3], to: [usize; 3], dtype: DType) -> Order {
        let grids = Target::Size(to.to_vec()).grids(&from, Coords::HalfPixel, false).unwrap();
        let tables = Operator::new(&grids, Mode::Auto, false, false).unwrap().tables(false).unwrap();
        let samples = Samples { planes: 1, channels: 1, colour: false, from: dtype, to: dtype };
        Order::choose::<f32>(&tables, samples, &Treatment::default())
    }

    #[test]
    fn the_width_is_resized_where_there_are_fewer_rows() {
        assert_eq!(order([1, 100, 100], [1, 400, 200], DType::F32).route, Route::WidthFirst);
        assert_eq!(order([1, 800, 800], [1, 100, 100], DType::F32).route, Route::HeightFirst);
        assert_eq!(order([4, 800, 800], [2, 100, 100], DType::F32).route, Route::HeightFirstFromRing);
        assert_eq!(order([1, 100, 100], [1, 100, 200], DType::F32).route, Route::WidthOnly);
    }

    #[test]
    fn bytes_are_paired_unless_the_depth_pass_has_widened_them() {
        assert_eq!(order([1, 100, 100], [1, 200, 200], DType::U8).direct, Some(Lane::Pair));
        assert_eq!(order([2, 100, 100], [4, 200, 200], DType::U8).direct, None);
    }

    #[test]
    fn scratch_rows_are_an_odd_number_of_lines_with_two_to_spare() {
        assert_eq!([1, 16, 17, 1024].map(row_stride), [48, 48, 80, 1072]);
    }

    #[test]
    fn a_wide_row_is_cut_into_even_strips_of_whole_stores() {
        assert_eq!(strip_pixels(1000, 1000, 1), 1024);
        assert_eq!(strip_pixels(6000, 6000, 3), 3008);
    }
}
