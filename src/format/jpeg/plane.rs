//! The samples of one component, between the inverse DCT and the picture's rows.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::colour;
use super::dct::{self, BLOCKS, Group, QuantisationTable, ZIGZAG};
use super::frame::{Component, Frame};
use crate::memory::{self, Buffer};

/// Rows are converted in multiples of this many pixels, which leaves no slow ends.
pub(super) const RUN: usize = 64;

/// How the blocks of a component come to cover their share of the decoded picture. Each pair is across and down.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    /// The samples that the inverse DCT makes of a block: 1, 2, 4 or 8.
    block: [usize; 2],
    /// The pixels that each of those covers.
    upsampling: [usize; 2],
    /// The samples that lie in the picture.
    size: [usize; 2],
}

impl Scaling {
    /// Where the picture is reduced, subsampled chroma is reduced less, and so needs less upsampling or none.
    pub(super) fn new(frame: &Frame, component: &Component, reduction: usize) -> Self {
        let covered = frame.block_size(component).map(|pixels| pixels / reduction);
        let block = covered.map(|pixels| (1 << pixels.trailing_zeros()).min(8));
        let upsampling = [0, 1].map(|axis| covered[axis] / block[axis]);
        let size = [0, 1].map(|axis| frame.size[axis].div_ceil(reduction * upsampling[axis]));
        Self { block, upsampling, size }
    }

    /// Whether upsampling blends samples or repeats them, as libjpeg chooses.
    fn blends(&self) -> bool {
        match self.upsampling {
            [1, 2] => true,
            [2, 1 | 2] => self.size[0] > 2,
            _ => false,
        }
    }

    pub(super) fn blends_rows(&self) -> bool {
        self.blends() && self.upsampling[1] == 2
    }
}

/// Holds the last two rows of MCUs.
pub(super) struct Plane {
    /// The blocks in an MCU, across and down.
    pub sampling: [usize; 2],
    scaling: Scaling,
    quantisation: QuantisationTable,
    level: Level,
    samples: Buffer,
    stride: usize,
    /// The rows of one row of MCUs.
    mcu_height: usize,
    /// The columns and rows of samples that the picture's wanted pixels are made from.
    wanted: [Range<usize>; 2],
    /// Room for upsampling a row.
    sums: Vec<u16>,
    upsampled: Buffer,
}

impl Plane {
    pub(super) fn new(
        frame: &Frame,
        component: &Component,
        quantisation: QuantisationTable,
        reduction: usize,
        pixels: [Range<usize>; 2],
        level: Level,
    ) -> Result<Self> {
        let (scaling, sampling) = (Scaling::new(frame, component, reduction), component.sampling);
        let blocks_across = frame.mcus()[0].next_multiple_of(BLOCKS) * sampling[0];
        let stride = (blocks_across * scaling.block[0]).next_multiple_of(RUN);
        let mcu_height = sampling[1] * scaling.block[1];
        // Upsampling may blend in one neighbour.
        let wanted = [0, 1].map(|axis| {
            let (pixels, upsampling) = (&pixels[axis], scaling.upsampling[axis]);
            (pixels.start / upsampling).saturating_sub(1)..pixels.end.div_ceil(upsampling) + 1
        });
        Ok(Self {
            wanted,
            sampling,
            scaling,
            quantisation,
            level,
            samples: Buffer::zeroed(2 * mcu_height * stride)?,
            stride,
            mcu_height,
            sums: memory::zeroed(stride + 2)?,
            upsampled: Buffer::zeroed(scaling.upsampling[0] * stride)?,
        })
    }

    /// The last coefficient that `transform` reads, in zigzag order.
    pub(super) fn last_needed(&self) -> usize {
        let [width, height] = self.scaling.block;
        ZIGZAG[height - 1][width - 1]
    }

    /// Turns `group` into samples, and clears the coefficients that those depend on. It is the `nth` group in
    /// the row of blocks `block_row`, which counts from the top of `mcu_row`.
    pub(super) fn transform(&mut self, group: &mut Group, mcu_row: usize, block_row: usize, nth: usize) {
        let block = self.scaling.block;
        let (left, top) = (nth * BLOCKS * block[0], mcu_row * self.mcu_height + block_row * block[1]);
        let meets = |wanted: &Range<usize>, start: usize, len: usize| {
            start < wanted.end && wanted.start < start + len
        };
        if !meets(&self.wanted[0], left, BLOCKS * block[0]) || !meets(&self.wanted[1], top, block[1]) {
            return group[..=self.last_needed()].fill([0; BLOCKS]);
        }
        let row = mcu_row % 2 * self.mcu_height + block_row * block[1];
        let to = &mut self.samples[row * self.stride + left..];
        dispatch!(self.level, simd => dct::inverse(simd, group, &self.quantisation, block, to, self.stride));
    }

    /// A `row` of the picture, at its full width or more.
    #[inline(always)]
    pub(super) fn row(&mut self, row: usize) -> &[u8] {
        let Scaling { upsampling: [across, down], size: [width, height], .. } = self.scaling;
        let stored = |row: usize| &self.samples[row % (2 * self.mcu_height) * self.stride..][..self.stride];
        let near = row / down;
        if self.scaling.blends() {
            let below = row % 2 == 1;
            let far = match down {
                1 => near,
                _ if below => (near + 1).min(height - 1),
                _ => near.saturating_sub(1),
            };
            let (rows, halved) = ([stored(near), stored(far)], [across == 2, down == 2]);
            colour::enlarge(rows, halved, below, width, &mut self.sums, &mut self.upsampled);
        } else if across == 1 {
            return stored(near);
        } else {
            colour::repeat(stored(near), across, &mut self.upsampled);
        }
        &self.upsampled
    }
}
