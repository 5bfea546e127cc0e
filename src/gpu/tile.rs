//! The kernel. A cube of threads makes a tile of the output in two steps, through shared memory:
//! depth and height on the input columns that the tile reads, and then width.
//!
//! Tables are padded with zero weights to a fixed count of taps, which is known when the kernel is
//! compiled. Loads never depend on a branch, so that the card can have many under way.

use cubecl::prelude::*;

/// The threads that read one row side by side.
pub(super) const LANES: usize = 32;
/// The rows of a tile.
pub(super) const ROWS: usize = 8;
pub(super) const THREADS: usize = LANES * ROWS;

/// What the kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub depth_taps: usize,
    pub height_taps: usize,
    pub width_taps: usize,
    /// The input columns of a tile, in runs of `LANES`.
    pub runs: usize,
    /// The samples in a row of a tile, rounded up to a power of two.
    pub span: usize,
    /// Whether values are moved without arithmetic, which could flush a subnormal.
    pub copies: bool,
}

/// Where one launch lies in the data. Rows are counted from the start of its first plane.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Place {
    pub input_depth: usize,
    pub input_height: usize,
    pub input_samples: usize,
    pub output_depth: usize,
    pub output_height: usize,
    pub output_samples: usize,
    pub tile_samples: usize,
    pub tiles_across: usize,
    pub first_input_row: usize,
    pub input_rows: usize,
    pub first_output_row: usize,
    pub output_rows: usize,
    /// The samples in the output buffer before the first that is written.
    pub skipped: usize,
}

/// `row_taps` holds an index and a weight for each tap of each slice, and then of each row.
/// `columns` holds each tile's input columns. `column_taps` holds, for each tap, a place among
/// those columns for every output sample and then a weight for every one.
#[cube(launch_unchecked)]
pub(super) fn resize_tile(
    input: &Array<f32>,
    row_taps: &Array<u32>,
    columns: &Array<u32>,
    column_taps: &Array<u32>,
    output: &mut Array<f32>,
    place: Place,
    #[comptime] form: Form,
) {
    let mut shared = SharedMemory::<f32>::new(comptime!(ROWS * form.runs * LANES));
    let (tile, top) = (CUBE_POS % place.tiles_across, CUBE_POS / place.tiles_across * ROWS);
    sum_rows(input, row_taps, columns, &mut shared, &place, tile, top, form);
    sync_cube();
    sum_columns(&shared, column_taps, output, &place, tile, top, form);
}

#[cube]
#[allow(clippy::too_many_arguments)]
fn sum_rows(
    input: &Array<f32>,
    row_taps: &Array<u32>,
    columns: &Array<u32>,
    shared: &mut SharedMemory<f32>,
    place: &Place,
    tile: usize,
    top: usize,
    #[comptime] form: Form,
) {
    let (lane, own_row) = (UNIT_POS as usize % LANES, UNIT_POS as usize / LANES);
    let row = place.first_output_row + (top + own_row).min(place.output_rows - 1);
    let (slice, y) = (row / place.output_height, row % place.output_height);
    let (plane, z) = (slice / place.output_depth, slice % place.output_depth);
    let mut own_columns = Array::<u32>::new(form.runs);
    let mut sums = Array::<f32>::new(form.runs);
    #[unroll]
    for run in 0..form.runs {
        own_columns[run] = columns[(tile * form.runs + run) * LANES + lane];
        sums[run] = 0.0;
    }
    for deep in 0..form.depth_taps {
        let depth_tap = 2 * (z * form.depth_taps + deep);
        let source_slice = plane * place.input_depth + row_taps[depth_tap] as usize;
        let depth_weight = f32::reinterpret(row_taps[depth_tap + 1]);
        for high in 0..form.height_taps {
            let tap = 2 * (place.output_depth * form.depth_taps + y * form.height_taps + high);
            let weight = depth_weight * f32::reinterpret(row_taps[tap + 1]);
            // Only padding can point outside the rows that are there.
            let source =
                (source_slice * place.input_height + row_taps[tap] as usize).max(place.first_input_row);
            let start = (source - place.first_input_row).min(place.input_rows - 1) * place.input_samples;
            #[unroll]
            for run in 0..form.runs {
                sums[run] = add_term(sums[run], weight, input[start + own_columns[run] as usize], form);
            }
        }
    }
    #[unroll]
    for run in 0..form.runs {
        shared[(own_row * form.runs + run) * LANES + lane] = sums[run];
    }
}

/// A thread keeps one column for several rows, so that they share each load of a weight.
#[cube]
fn sum_columns(
    shared: &SharedMemory<f32>,
    column_taps: &Array<u32>,
    output: &mut Array<f32>,
    place: &Place,
    tile: usize,
    top: usize,
    #[comptime] form: Form,
) {
    let rows = comptime!(ROWS * form.span / THREADS);
    let (within, first_row) = (UNIT_POS as usize % form.span, UNIT_POS as usize / form.span * rows);
    let sample = tile * place.tile_samples + within;
    if within < place.tile_samples && sample < place.output_samples {
        let mut sums = Array::<f32>::new(rows);
        #[unroll]
        for row in 0..rows {
            sums[row] = 0.0;
        }
        for tap in 0..form.width_taps {
            let column = column_taps[2 * tap * place.output_samples + sample] as usize;
            let weight = f32::reinterpret(column_taps[(2 * tap + 1) * place.output_samples + sample]);
            #[unroll]
            for row in 0..rows {
                let value = shared[(first_row + row) * form.runs * LANES + column];
                sums[row] = add_term(sums[row], weight, value, form);
            }
        }
        #[unroll]
        for row in 0..rows {
            if top + first_row + row < place.output_rows {
                output[place.skipped + (top + first_row + row) * place.output_samples + sample] = sums[row];
            }
        }
    }
}

/// A zero weight only pads a table, and must not spread a NaN.
#[cube]
fn add_term(sum: f32, weight: f32, value: f32, #[comptime] form: Form) -> f32 {
    if comptime!(form.copies) { value } else { select(weight == 0.0, sum, fma(weight, value, sum)) }
}
