//! Reads one more bit of a band of AC coefficients (T.81, G.1.2.3), for a group of blocks.
//!
//! A refinement codes the coefficients that become 1 or -1, with runs that count only those that are 0 so
//! far. Each of the others has a correction bit, which comes after the symbol that passes it. Walking over the
//! coefficients would be a loop of unpredictable length for each symbol. So the correction bits before each
//! zero are counted first, then the symbols are read, and then all blocks are corrected at once.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{i16x16, prelude::*};

use super::bitstream::{Bits, PEEK_BITS};
use super::dct::{self, BLOCKS, Group};
use super::passes::{Band, EOB_RUN, LOOKUP_BITS, Symbol, SymbolLookup};

/// For each byte, how many set bits come before each of its zeros, one count in each byte of a word.
/// Past its zeros, the count is of all set bits.
static ONES_BEFORE_ZEROS: [u64; 256] = {
    let (mut lists, mut cell) = ([0; 256], 0);
    while cell < 256 * 8 {
        let (byte, bit) = (cell / 8, cell % 8);
        let zeros_before = (!byte & ((1_usize << bit) - 1)).count_ones();
        lists[byte] += (byte as u64 >> bit & 1) * (EACH_BYTE << (8 * zeros_before));
        cell += 1;
    }
    lists
};
const EACH_BYTE: u64 = u64::MAX / 0xff;
const COUNTS: usize = 2 * EOB_RUN as usize;

/// What is known of each block of the group that is being refined.
pub(super) struct Refinement {
    /// The last coefficient that a reduced picture needs.
    last_needed: usize,
    /// A bit for each coefficient that was not 0 before this scan, from the band's first on.
    earlier: [u64; BLOCKS],
    /// For each zero, how many of those come before it. Past the zeros, as far as an EOB runs, all of them.
    passed: [[u8; COUNTS]; BLOCKS],
    /// The last is the lowest bit. Any may come before the first.
    corrections: [u64; BLOCKS],
}

impl Refinement {
    pub(super) fn new(last_needed: usize) -> Self {
        Self { last_needed, earlier: [0; _], passed: [[0; _]; _], corrections: [0; _] }
    }

    /// The places from the band's first on, up to the last of `earlier` in any block.
    #[inline(always)]
    fn reach(&self) -> usize {
        64 - self.earlier.iter().fold(0, |all, earlier| all | earlier).leading_zeros() as usize
    }

    /// Comes before a group is read.
    #[inline(always)]
    pub(super) fn prepare<S: Simd>(&mut self, simd: S, band: &Band, group: &Group) {
        self.earlier = dct::nonzero(simd, group);
        self.earlier
            .iter_mut()
            .for_each(|earlier| *earlier = *earlier << (63 - band.last) >> (63 - band.last + band.first));
        let bytes = self.reach().div_ceil(8);
        for (earlier, passed) in self.earlier.iter().zip(&mut self.passed) {
            passed.fill(earlier.count_ones() as u8);
            let mut ones = 0;
            for (nth, &byte) in earlier.to_le_bytes()[..bytes].iter().enumerate() {
                let counts = ONES_BEFORE_ZEROS[usize::from(byte)] + ones as u64 * EACH_BYTE;
                passed[(8 * nth - ones) % 64..][..8].copy_from_slice(&counts.to_le_bytes());
                ones += byte.count_ones() as usize;
            }
        }
    }

    /// Reads the blocks in these `lanes`, and sets their new coefficients. None if the bits are not valid.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        band: &mut Band,
        bits: &mut Bits,
        lookup: &SymbolLookup,
        group: &mut Group,
        mut lanes: Range<usize>,
    ) -> Option<()> {
        let dc = group[0];
        while !lanes.is_empty() {
            if band.eob_run > 0 {
                let count = self.earlier[lanes.start].count_ones();
                self.corrections[lanes.start] = bits.take(count as u8).rotate_left(count);
                (band.eob_run, lanes.start) = (band.eob_run - 1, lanes.start + 1);
            } else {
                lanes.start = self.read_symbols(band, bits, lookup, group, lanes.clone())?;
            }
        }
        group[0] = dc;
        Some(())
    }

    /// Reads `lanes` up to an EOB that ends several blocks, and returns the next lane. The end of one block
    /// cannot be predicted, so it is no branch.
    #[inline(always)]
    fn read_symbols(
        &mut self,
        band: &mut Band,
        source: &mut Bits,
        lookup: &SymbolLookup,
        group: &mut Group,
        lanes: Range<usize>,
    ) -> Option<usize> {
        let Band { first, last, low_bit, .. } = *band;
        let (mut bits, mut ahead, mut lane) = (*source, source.peek(), lanes.start);
        // The zeros and the correction bits of the block that are behind.
        let (mut zeros, mut taken, mut corrections, mut room, last) =
            (0, 0, 0_u64, Symbol::UNKNOWN, last % 64);
        while lane < lanes.end.min(BLOCKS) {
            let (next, mut symbol, counts) = (bits.peek(), lookup.short(ahead), &self.passed[lane]);
            let (mut passed, mut place) = run_to(symbol, zeros, counts);
            if symbol.target(first + place) > last {
                symbol = lookup.long(next, &mut room);
                (passed, place) = run_to(symbol, zeros, counts);
            }
            let (place, symbol) = (first + place, *symbol);
            group[..=last].get_mut(symbol.target(place))?[lane] =
                symbol.number(next).wrapping_shl(low_bit.into());
            let (count, len) =
                (passed - taken, passed.wrapping_add(usize::from(symbol.bits).wrapping_sub(taken)));
            corrections = corrections.wrapping_shl(count as u32);
            if len <= usize::from(PEEK_BITS - LOOKUP_BITS) {
                corrections |= next.rotate_left(len as u32) & !u64::MAX.wrapping_shl(count as u32);
                bits.skip(len as u8);
                ahead = next << len;
            } else {
                std::hint::cold_path();
                bits.skip(symbol.bits);
                corrections |= bits.take(count as u8).rotate_left(count as u32);
                ahead = bits.peek();
            }
            self.corrections[lane] = corrections;
            lane += usize::from(place >= last);
            zeros = select_unpredictable(place >= last, 0, zeros + usize::from(symbol.run) + 1);
            taken = select_unpredictable(place >= last, 0, passed);
            if symbol.further_blocks(next) > 0 {
                band.eob_run = symbol.further_blocks(next);
                break;
            }
        }
        *source = bits;
        Some(lane)
    }

    /// Comes after a group is read. Moves each earlier coefficient away from 0, if its correction bit is set.
    #[inline(always)]
    pub(super) fn correct<S: Simd>(&self, simd: S, band: &Band, group: &mut Group) {
        let end = (band.first + self.reach()).min(self.last_needed + 1).max(band.first);
        let step = i16x16::splat(simd, 1 << band.low_bit);
        // A lane has room for the correction bits of sixteen places.
        for (nth, places) in group[band.first..end].chunks_mut(16).enumerate() {
            let mut unused = [0; BLOCKS];
            for ((unused, corrections), earlier) in unused.iter_mut().zip(self.corrections).zip(self.earlier)
            {
                *unused = (corrections.rotate_right((earlier >> (16 * nth)).count_ones()) >> 48) as i16;
            }
            let mut unused = i16x16::load_array(simd, unused);
            for place in places {
                let coefficients = i16x16::load_array_ref(simd, place);
                let (is_earlier, sign) = (coefficients.abs().simd_gt(step).to_vector(), coefficients >> 15);
                (coefficients + ((step & is_earlier & unused >> 15 ^ sign) - sign)).store_array(place);
                unused += unused & is_earlier;
            }
        }
    }
}

/// Where the run of `symbol` leads from so many `zeros`: the correction bits before there, and its place in the band.
#[inline(always)]
fn run_to(symbol: &Symbol, zeros: usize, passed: &[u8; COUNTS]) -> (usize, usize) {
    let zeros = zeros + usize::from(symbol.run);
    let passed = usize::from(passed[zeros % COUNTS]);
    (passed, zeros + passed)
}
