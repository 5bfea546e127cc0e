//! The samples of one component, between the inverse DCT and the picture's rows.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::colour;
use super::dct::{self, BLOCKS, Group, QuantisationTable, Workspace, ZIGZAG};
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

/// Holds the last two rows of MCUs. Each has room past its end for sixteen MCUs that belong to the next.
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
    mcus_across: usize,
    /// The MCUs whose samples will be looked at, across and down.
    pub wanted: [Range<usize>; 2],
    workspace: Box<Workspace>,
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
        wanted: [Range<usize>; 2],
        level: Level,
    ) -> Result<Self> {
        let (scaling, sampling) = (Scaling::new(frame, component, reduction), component.sampling);
        let blocks_across = (frame.mcus()[0] + BLOCKS) * sampling[0];
        let stride = (blocks_across * scaling.block[0]).next_multiple_of(RUN) + RUN;
        let mcu_height = sampling[1] * scaling.block[1];
        Ok(Self {
            sampling,
            scaling,
            quantisation,
            level,
            samples: Buffer::zeroed(2 * mcu_height * stride)?,
            stride,
            mcu_height,
            mcus_across: frame.mcus()[0],
            wanted,
            workspace: Box::default(),
            sums: memory::zeroed(stride + 2)?,
            upsampled: Buffer::zeroed(scaling.upsampling[0] * stride)?,
        })
    }

    /// The last coefficient that `transform` reads, in zigzag order.
    pub(super) fn last_needed(&self) -> usize {
        let [width, height] = self.scaling.block;
        ZIGZAG[height - 1][width - 1]
    }

    /// Turns `group` into samples if they are wanted, and clears the coefficients that those depend on. It holds
    /// these `blocks` of the row `block_row`, which counts from the top of `mcu_row`.
    pub(super) fn transform(
        &mut self,
        group: &mut Group,
        mcu_row: usize,
        block_row: usize,
        blocks: Range<usize>,
    ) {
        let ([columns, rows], across, block) = (&self.wanted, self.sampling[0], self.scaling.block);
        let is_wanted = rows.contains(&mcu_row)
            && blocks.start < columns.end * across
            && blocks.end > columns.start * across;
        let reaches_next_row = blocks.end > self.mcus_across * across;
        if blocks.is_empty() || !(is_wanted || reaches_next_row) {
            return group[..=self.last_needed()].fill([0; _]);
        }
        let row = mcu_row % 2 * self.mcu_height + block_row * block[1];
        let to = &mut self.samples[row * self.stride + blocks.start * block[0]..];
        dispatch!(self.level, simd => dct::inverse(simd, group, &self.quantisation, block, to, self.stride, &mut self.workspace));
    }

    /// Moves so many `mcus` from past the end of the row above to the start of `mcu_row`.
    pub(super) fn carry_into(&mut self, mcu_row: usize, mcus: usize) {
        let mcu_width = self.sampling[0] * self.scaling.block[0];
        for row in (0..self.mcu_height).filter(|_| mcus > 0) {
            let [to, above] =
                [mcu_row, mcu_row + 1].map(|mcu_row| (mcu_row % 2 * self.mcu_height + row) * self.stride);
            let from = above + self.mcus_across * mcu_width;
            self.samples.copy_within(from..from + mcus * mcu_width, to);
        }
    }

    /// These `columns` of a `row` of the picture, and more up to a whole run. They start with an MCU.
    #[inline(always)]
    pub(super) fn row(&mut self, row: usize, columns: &Range<usize>) -> &[u8] {
        let Scaling { upsampling: [across, down], size: [_, height], .. } = self.scaling;
        let (left, width) = (quotient(columns.start, across), quotient(columns.len() + across - 1, across));
        let ring_rows = 2 * self.mcu_height;
        let stored = |row: usize| {
            let slot = row - quotient(row, ring_rows) * ring_rows;
            &self.samples[slot * self.stride + left..][..width.next_multiple_of(RUN)]
        };
        let near = quotient(row, down);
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

/// Sampling factors are nearly always powers of two. On rows as short as a tile's, dividing by them shows.
#[inline(always)]
pub(super) fn quotient(number: usize, by: usize) -> usize {
    if by.is_power_of_two() { number >> by.trailing_zeros() } else { number / by }
}
