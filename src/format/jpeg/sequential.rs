//! Decodes the usual JPEG, which has all of its components in one sequential scan, sixteen MCUs at a time.

use std::hint::select_unpredictable;
use std::sync::Arc;

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::bitstream::{Bits, Bitstream};
use super::dct::BLOCKS;
use super::frame::{Frame, MOST_COMPONENTS};
use super::groups::{Groups, MOST_BLOCKS, MOST_SLOTS, Slot, slots, start_of};
use super::pairs::{BlockLookups, distance};
use super::plane::Plane;
use super::scan::{Pass, Scan};
use crate::format::Input;

/// Whether `scan` is such a scan, with MCUs that fit in `Groups`.
pub(super) fn suits(frame: &Frame, scan: &Scan) -> bool {
    let has_all = scan.components.iter().map(|component| component.index).eq(0..frame.components.len());
    scan.pass == Pass::Sequential && has_all && frame.mcu_blocks() <= MOST_BLOCKS
}

pub(super) struct SequentialDecoder {
    stream: Bitstream,
    level: Level,
    mcus_across: usize,
    blocks: BlockReader,
    slots: Vec<Slot>,
    groups: Box<Groups>,
    /// Each component's last DC, from which the next is coded as a change.
    predictions: [i16; MOST_COMPONENTS],
}

impl SequentialDecoder {
    pub(super) fn new(input: &Input, frame: &Frame, scan: &Scan, level: Level) -> Result<Self> {
        let slots = slots(frame);
        Ok(Self {
            stream: Bitstream::new(input, scan)?,
            level,
            mcus_across: scan.mcus[0],
            blocks: BlockReader::new(scan, &slots),
            slots,
            groups: Box::new(Groups::new()),
            predictions: [0; _],
        })
    }

    /// Decodes the next row of MCUs, whose number is `mcu_row`, into the planes.
    pub(super) fn read_mcu_row(&mut self, mcu_row: usize, planes: &mut [Plane]) -> Result<()> {
        for (nth_run, first) in (0..self.mcus_across).step_by(BLOCKS).enumerate() {
            self.read_mcus(BLOCKS.min(self.mcus_across - first))?;
            let mut groups = self.groups.0.iter_mut();
            for plane in &mut *planes {
                let [across, down] = plane.sampling;
                for (nth, group) in groups.by_ref().take(across * down).enumerate() {
                    plane.transform(group, mcu_row, nth / across, nth_run * across + nth % across);
                }
            }
        }
        Ok(())
    }

    /// Goes on to a row of MCUs that starts a restart interval.
    pub(super) fn skip_to(&mut self, mcu_row: usize) -> Result<()> {
        self.predictions = [0; _];
        self.stream.skip_to(mcu_row * self.mcus_across)
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.stream.finish(true)
    }

    /// Fills the groups with the coefficients of up to sixteen MCUs.
    fn read_mcus(&mut self, count: usize) -> Result<()> {
        let (blocks, groups, mcu_blocks) = (&mut self.blocks, &mut *self.groups, self.slots.len() / BLOCKS);
        blocks.rewind();
        while blocks.next < count * mcu_blocks {
            let mcus = self.stream.mcus_in_reach().min(count - blocks.next / mcu_blocks);
            let now = blocks.next..blocks.next + mcus * mcu_blocks;
            while blocks.next < now.end {
                self.stream.read(|bits| dispatch!(self.level, _ => blocks.read(bits, now.end, groups)))?;
            }
            for slot in &self.slots[now] {
                let prediction = &mut self.predictions[usize::from(slot.component)];
                let dc = groups.at(start_of(slot.block).into());
                *prediction = prediction.wrapping_add(*dc);
                *dc = *prediction;
            }
            if self.stream.advance(mcus)? {
                self.predictions = [0; _];
            }
        }
        Ok(())
    }
}

/// Reads the blocks of sixteen MCUs. The end of a block cannot be predicted, so it is no branch: it only
/// selects the next lookup.
struct BlockReader {
    /// For each block, and then for the first again.
    starts: [usize; MOST_SLOTS + 1],
    lookups: [Arc<BlockLookups>; MOST_SLOTS + 1],
    /// The block to read next, and the index of its next coefficient.
    next: usize,
    at: usize,
}

impl BlockReader {
    fn new(scan: &Scan, slots: &[Slot]) -> Self {
        let mut lookups = Vec::new();
        // Both chroma components usually have the same tables, and then share lookups.
        for alike in scan.components.chunk_by(|one, next| one.huffman == next.huffman) {
            let [Some(dc), Some(ac)] = &alike[0].huffman else { unreachable!("a sequential scan has both") };
            lookups.extend(std::iter::repeat_n(BlockLookups::of(dc, ac), alike.len()));
        }
        let slot = |block: usize| slots[block % slots.len()];
        Self {
            starts: std::array::from_fn(|block| start_of(slot(block).block).into()),
            lookups: std::array::from_fn(|block| lookups[usize::from(slot(block).component)].clone()),
            next: 0,
            at: 0,
        }
    }

    /// Goes back to the first block.
    fn rewind(&mut self) {
        (self.next, self.at) = (0, 0);
    }

    /// Reads on up to the block `end`, or until the bits run out. None if they are not valid.
    /// `groups` must hold zeros. A block's DC comes as the change from the last block's.
    #[inline(always)]
    fn read(&mut self, source: &mut Bits, end: usize, groups: &mut Groups) -> Option<()> {
        let Self { starts, lookups, .. } = &*self;
        let (mut bits, mut block, mut at, end) = (*source, self.next, self.at, end.min(MOST_SLOTS));
        let mut lookup = if at == starts[block] { &lookups[block].dc } else { &lookups[block].ac };
        // Unlike `peek`, these bits need not wait for memory.
        let mut ahead = bits.peek();
        while block < end && bits.is_ready() {
            let (next, last) = (bits.peek(), at | (63 * BLOCKS));
            let after = |run: u8| at + distance(run);
            let mut entry = lookup.pair(ahead);
            if after(entry.run) > last {
                // The code is long, or the first of two values ends the block.
                entry = Some(lookup.single(next)).filter(|entry| after(entry.run) <= last)?;
            }
            let word = next.wrapping_shr(u32::from(entry.bits).wrapping_neg());
            *groups.at(after(entry.first_run)) = entry.first_value;
            *groups.at(after(entry.run)) = entry.bias.wrapping_add(word as i16);
            ahead = next.wrapping_shl(entry.bits.into());
            bits.skip(entry.bits);
            let ends = after(entry.reach) >= last;
            lookup = select_unpredictable(ends, &lookups[block + 1].dc, &lookups[block].ac);
            at = select_unpredictable(ends, starts[block + 1], after(entry.run) + BLOCKS);
            block += usize::from(ends);
        }
        (*source, self.next, self.at) = (bits, block, at);
        Some(())
    }
}
