//! What all kernels have in common: how their data is described, and how they are run.

use std::cell::Cell;
use std::ops::Range;

use super::rows::Rows;
use crate::error::Result;
use crate::memory::Buffer;
use crate::plan::Table;
use crate::sample::DType;

/// What a resize needs to know about its data, beyond the resized axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Samples {
    /// The product of the axes before the resized ones.
    pub planes: usize,
    /// The product of the axes after them.
    pub channels: usize,
    /// Whether the channels make one colour, and so one label.
    pub colour: bool,
    pub from: DType,
    pub to: DType,
}

/// Memory that one worker reuses from band to band.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(super) rows: Buffer,
    pub(super) unconverted: Buffer,
}

impl Scratch {
    /// Runs `work` with this thread's own, which saves small jobs from clearing a new one each time.
    pub(crate) fn lend<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        /// Enough for a ring and a band of an ordinary picture. A thread should not sit on more.
        const MOST_KEPT_BYTES: usize = 2 << 20;
        thread_local!(static KEPT: Cell<Scratch> = Cell::default());
        let mut scratch = KEPT.try_with(Cell::take).unwrap_or_default();
        let result = work(&mut scratch);
        if scratch.rows.len() + scratch.unconverted.len() <= MOST_KEPT_BYTES {
            KEPT.try_with(|kept| kept.set(scratch)).unwrap_or_default();
        }
        result
    }
}

pub(super) trait Kernel: Send + Sync {
    /// Depth and height tables that name every input row that an output row reads.
    fn tables(&self) -> [&Table; 2];

    /// `output` is exactly the output `rows`, which are not empty.
    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()>;

    /// The launches of a kernel that runs on the GPU.
    #[cfg(feature = "gpu")]
    fn chain(&self) -> Option<&crate::gpu::Chain> {
        None
    }
}

/// Runs a kernel that changes no length. `input` and `output` are both exactly `rows`.
pub(super) fn convert(
    kernel: &dyn Kernel,
    input: &[u8],
    rows: Range<usize>,
    output: &mut [u8],
    scratch: &mut Scratch,
) -> Result<()> {
    kernel.run(&Rows::whole(&input, rows.start, input.len() / rows.len()), rows, output, scratch)
}
