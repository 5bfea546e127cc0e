//! How much memory a resize takes beside its data, worked out without building anything.
//!
//! The figures are those of f64, the largest case. They are counted in f64 too, which cannot overflow.

use super::{Axis, Method, Operator};

/// An index and a weight.
const TAP_BYTES: f64 = 16.0;
/// Where a table's row ends, and what it reaches.
const ROW_BYTES: f64 = 16.0;
/// An input of the depth or height pass, with its weights in a block of four outputs.
const TERM_BYTES: f64 = 40.0;
const SAMPLE_BYTES: f64 = 8.0;
/// Pixels of more channels fill a vector by themselves, and so share their weights.
const MOST_PERMUTED_CHANNELS: f64 = 15.0;
/// A strip of a row has about this many samples, but may need this many output pixels.
const STRIP_SAMPLES: f64 = 12288.0;
const LEAST_STRIP_PIXELS: f64 = 64.0;
/// A batch of up to 16 rows, and its transposed copy.
const BATCH_ROWS: f64 = 32.0;

/// The size of one axis's table, in the direction that it runs.
struct Extent {
    inputs: f64,
    outputs: f64,
    taps: f64,
}

impl Extent {
    fn of(axis: &Axis, backward: bool) -> Self {
        let (inputs, outputs) = (axis.grid.input as f64, axis.grid.output as f64);
        let taps = outputs * axis.most_taps(true) as f64;
        if backward {
            Self { inputs: outputs, outputs: inputs, taps }
        } else {
            Self { inputs, outputs, taps }
        }
    }

    /// The taps of one output.
    fn span(&self) -> f64 {
        (self.taps / self.outputs).ceil()
    }

    fn table_bytes(&self) -> f64 {
        (self.taps + self.span()) * TAP_BYTES + self.outputs * ROW_BYTES
    }

    fn transposed_bytes(&self) -> f64 {
        self.taps * TAP_BYTES + self.inputs * ROW_BYTES
    }
}

impl Operator {
    /// An estimate, on the high side, of the memory in a `Resampler`'s tables and patterns and in one
    /// worker's rows. `channels` are those of a pixel.
    pub(crate) fn table_bytes(&self, channels: usize) -> usize {
        let extents = self.axes.each_ref().map(|axis| Extent::of(axis, self.backward));
        let sum = |bytes: fn(&Extent) -> f64| extents.iter().map(bytes).sum::<f64>();
        let (tables, width) = (sum(Extent::table_bytes), &extents[2]);
        // At worst, a pattern and its place take a few bytes for each byte of an output row.
        let picking = width.outputs * (channels as f64).min(MOST_PERMUTED_CHANNELS) * 4.0 * SAMPLE_BYTES;
        let layouts = match self.method {
            Method::Pick => picking,
            // The nearest tables, those of five rows around them, and the width's transpose.
            Method::Vote => picking + sum(|axis| axis.outputs * 8.0 * TAP_BYTES) + width.transposed_bytes(),
            Method::Blend => blending_bytes(&extents, channels as f64),
        };
        // A backward table is made from the forward one.
        (tables + layouts + if self.backward { sum(Extent::transposed_bytes) } else { 0.0 }) as usize
    }
}

fn blending_bytes([depth, height, width]: &[Extent; 3], channels: f64) -> f64 {
    let blocks = (depth.taps + depth.outputs + height.taps + height.outputs) * TERM_BYTES;
    // Each sample has its own weights and its place in a permute, in vectors that may be half empty.
    let patterns = (width.taps + width.outputs) * channels.min(MOST_PERMUTED_CHANNELS) * 2.0 * SAMPLE_BYTES;
    let done = width.outputs.min((STRIP_SAMPLES / channels).max(LEAST_STRIP_PIXELS));
    let wide = width.inputs.min(done * width.inputs / width.outputs + width.span());
    // A ring has a power of two of rows. They are as wide as the input only after a depth pass.
    let ring = 2.0 * height.span() * if depth.span() > 1.0 { wide.max(done) } else { done };
    blocks + patterns + (ring + BATCH_ROWS * (wide + 2.0 * done)) * channels * SAMPLE_BYTES
}
