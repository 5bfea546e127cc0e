//! Lays out a width table of at most two taps, so that one vector of inputs gives one vector of outputs.

use crate::error::Result;
use crate::kernel::gathers::MOST_BYTES;
use crate::memory;
use crate::plan::Table;
use crate::sample::DType;

/// Consecutive outputs whose inputs lie within one vector.
#[derive(Clone)]
pub(super) struct Window {
    pub first_input: usize,
    pub inputs: usize,
    pub first_output: usize,
    pub outputs: usize,
    /// For the left and the right tap: where each byte of the outputs comes from, as `permute` takes it.
    pub picks: [[u8; MOST_BYTES]; 2],
    /// The bytes of their weights.
    pub weights: [[u8; MOST_BYTES]; 2],
}

/// For vectors of `lanes` samples of the type `working`.
pub(super) fn windows(width: &Table, working: DType, lanes: usize) -> Result<Vec<Window>> {
    let (mut windows, mut start) = (Vec::new(), 0);
    while start < width.outputs() {
        let longer = (start + 2..=width.outputs()).take(lanes - 1);
        let end =
            longer.take_while(|&end| width.reach(start..end).len() <= lanes).last().unwrap_or(start + 1);
        let reach = width.reach(start..end);
        let mut window = Window {
            first_input: reach.start,
            inputs: reach.len(),
            first_output: start,
            outputs: end - start,
            picks: [[0; MOST_BYTES]; 2],
            weights: [[0; MOST_BYTES]; 2],
        };
        (start..end).for_each(|output| window.set_lane(width, output, working));
        memory::push(&mut windows, window)?;
        start = end;
    }
    Ok(windows)
}

impl Window {
    fn set_lane(&mut self, width: &Table, output: usize, working: DType) {
        let (taps, size) = (width.row(output), working.size());
        let lane = (output - self.first_output) * size;
        // A lone tap is split in two halves. A weight of 0 would turn an infinite score into NaN.
        let share = taps.len() as f64 / 2.0;
        for (side, tap) in taps.iter().cycle().take(2).enumerate() {
            let source = (tap.index as usize - self.first_input) * size;
            (0..size).for_each(|byte| self.picks[side][lane + byte] = (source + byte) as u8);
            self.weights[side][lane..][..size].copy_from_slice(&working.bytes_of(tap.weight * share));
        }
    }
}
