//! Reads the blocks of a sequential scan into groups.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::bitstream::Bits;
use super::dct::BLOCKS;
use super::groups::{Groups, MOST_SLOTS, Slot, start_of};
use super::pairs::{BlockLookups, Entry, distance};
use super::scan::Scan;

/// Reads the blocks of sixteen MCUs. The end of a block cannot be predicted, so it is no branch: it only
/// selects the next lookup.
#[derive(Clone)]
pub(super) struct BlockReader {
    /// For each block, and then for the first again.
    starts: [usize; MOST_SLOTS + 1],
    lookups: [Arc<BlockLookups>; MOST_SLOTS + 1],
    /// The block to read next, and the index of its next coefficient.
    pub next: usize,
    at: usize,
}

impl BlockReader {
    pub(super) fn new(scan: &Scan, slots: &[Slot]) -> Self {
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
    pub(super) fn rewind(&mut self) {
        (self.next, self.at) = (0, 0);
    }

    pub(super) fn is_between_blocks(&self) -> bool {
        self.at == self.starts[self.next]
    }

    /// Reads on up to the block `end`, or until the bits run out. None if they are not valid.
    /// `groups` must hold zeros. A block's DC comes as the change from the last block's.
    #[inline(always)]
    pub(super) fn read(&mut self, source: &mut Bits, end: usize, groups: &mut Groups) -> Option<()> {
        let Self { starts, lookups, .. } = &*self;
        let (mut bits, mut block, mut at, end) = (*source, self.next, self.at, end.min(MOST_SLOTS));
        let mut lookup = if at == starts[block] { &lookups[block].dc } else { &lookups[block].ac };
        // Unlike `peek`, these bits need not wait for memory.
        let (mut ahead, mut room) = (bits.peek(), Entry::UNKNOWN);
        while block < end && bits.is_ready() {
            let (next, last) = (bits.peek(), at | (63 * BLOCKS));
            let after = |run: u8| at + distance(run);
            let mut entry = lookup.pair(ahead);
            if after(entry.run) > last {
                // The code is long, or the first of two values ends the block.
                entry = lookup.single(next, &mut room);
                if after(entry.run) > last {
                    *source = bits;
                    return None;
                }
            }
            let entry = *entry;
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
