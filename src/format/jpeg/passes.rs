//! Reads the first pass over a progressive scan's coefficients, and the refinement of DC (T.81, G.1.2).
//! A sequential scan is the first DC pass and the first AC pass in one. Every function gives None where the
//! bits are not valid.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bitstream::Bits;
use super::dct::{BLOCKS, Group};
use super::huffman::{CodeSearch, Codeword, HuffmanTable, ZRL};
use super::marker::nibbles;
use super::scan::{Pass, Scan};

/// Nearly all codes that occur are no longer than this.
pub(super) const LOOKUP_BITS: u8 = 10;
/// The run of an EOB, which leaves the block from any place.
pub(super) const EOB_RUN: u8 = 64;

/// A Huffman symbol and the sign of its value, in a form that needs no branch to tell an EOB from a value.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Symbol {
    /// The length of its code, and of the bits that belong to it.
    pub bits: u8,
    pub run: u8,
    /// All ones, or 0 for an EOB.
    is_value: i8,
    /// The bits as a number, plus this, are its `number`.
    bias: i16,
}

impl Symbol {
    /// For a code that is long or not valid: a value that leaves the block.
    pub(super) const UNKNOWN: Self = Self { bits: 0, run: EOB_RUN, is_value: -1, bias: 0 };

    /// A value's leading bit says whether it is `positive`.
    fn new(Codeword { symbol, code, len }: Codeword, pass: Pass, positive: bool) -> Self {
        let [run, size] = nibbles(symbol);
        let with_bits = |count: u8, plus: i32| (len + count, (plus - (code << count) as i32) as i16);
        if pass == Pass::AcRefinement && size > 1 {
            Self::UNKNOWN
        } else if size > 0 || symbol == ZRL {
            let (bits, bias) = with_bits(size, if positive { 0 } else { 1 - (1 << size) });
            Self { bits, run, is_value: -1, bias }
        } else {
            // A progressive EOB with a run of `n` ends 2ⁿ blocks, and as many more as the next `n` bits say.
            let run = if pass == Pass::Sequential { 0 } else { run };
            let (bits, bias) = with_bits(run, (1 << run) - 1);
            Self { bits, run: EOB_RUN, is_value: 0, bias }
        }
    }

    /// Where its `number` goes, if its run leads to `place`. That of an EOB goes to DC, which must be put back.
    #[inline(always)]
    pub(super) fn target(&self, place: usize) -> usize {
        place & self.is_value as usize
    }

    /// The value, or the further blocks that an EOB ends. The symbol is at the top of `next`.
    #[inline(always)]
    pub(super) fn number(&self, next: u64) -> i16 {
        self.bias.wrapping_add(next.wrapping_shr(u32::from(self.bits).wrapping_neg()) as i16)
    }

    #[inline(always)]
    pub(super) fn further_blocks(&self, next: u64) -> usize {
        usize::from((self.number(next) & !i16::from(self.is_value)) as u16)
    }
}

/// A Huffman table made ready for reading a symbol at a time.
pub(super) struct SymbolLookup {
    /// One for each way in which bits can go on.
    short: [Symbol; 1 << LOOKUP_BITS],
    search: CodeSearch,
    pass: Pass,
}

impl SymbolLookup {
    pub(super) fn new(table: &HuffmanTable, pass: Pass) -> Self {
        let mut short = [Symbol::UNKNOWN; _];
        for word in table.codewords().take_while(|word| word.len < LOOKUP_BITS) {
            let unused = LOOKUP_BITS - word.len;
            let (negative, positive) =
                short[(word.code as usize) << unused..][..1 << unused].split_at_mut(1 << (unused - 1));
            negative.fill(Symbol::new(word, pass, false));
            positive.fill(Symbol::new(word, pass, true));
        }
        Self { short, search: CodeSearch::new(table), pass }
    }

    /// The symbol at the top of `next`, unless its code is long.
    #[inline(always)]
    pub(super) fn short(&self, next: u64) -> &Symbol {
        &self.short[(next >> (64 - LOOKUP_BITS)) as usize]
    }

    /// Sets `symbol` to the one at the top of `next`, however long its code is.
    #[cold]
    #[inline(never)]
    pub(super) fn long<'a>(&self, next: u64, symbol: &'a mut Symbol) -> &'a Symbol {
        let new = |word: Codeword| Symbol::new(word, self.pass, next << word.len >> 63 == 1);
        *symbol = self.search.find(next).map_or(Symbol::UNKNOWN, new);
        symbol
    }
}

/// The change from the last block's DC.
#[inline(always)]
pub(super) fn dc_first(bits: &mut Bits, lookup: &SymbolLookup) -> Option<i16> {
    let next = bits.peek();
    let (mut symbol, mut room) = (lookup.short(next), Symbol::UNKNOWN);
    if symbol.bits == 0 {
        symbol = Some(lookup.long(next, &mut room)).filter(|symbol| symbol.bits > 0)?;
    }
    bits.skip(symbol.bits);
    Some(symbol.number(next))
}

#[inline(always)]
pub(super) fn dc_refinement(bits: &mut Bits) -> i16 {
    (bits.take(1) >> 63) as i16
}

/// The AC coefficients that a scan holds.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub first: usize,
    pub last: usize,
    pub low_bit: u8,
    /// The blocks to come that an EOB has ended already.
    pub eob_run: usize,
}

impl Band {
    pub(super) fn new(scan: &Scan) -> Self {
        Self { first: scan.band[0].max(1), last: scan.band[1], low_bit: scan.low_bit, eob_run: 0 }
    }

    /// Reads the first pass over the blocks in these `lanes`. The end of a block cannot be predicted, so
    /// it is no branch.
    #[inline(always)]
    pub(super) fn first_pass(
        &mut self,
        source: &mut Bits,
        lookup: &SymbolLookup,
        group: &mut Group,
        lanes: Range<usize>,
    ) -> Option<()> {
        let Self { first, last, low_bit, eob_run } = *self;
        let (mut bits, mut ahead, mut lane, mut place) =
            (*source, source.peek(), lanes.start + eob_run, first);
        let (dc, mut room, last) = (group[0], Symbol::UNKNOWN, last % 64);
        while lane < lanes.end.min(BLOCKS) {
            let (next, mut symbol) = (bits.peek(), lookup.short(ahead));
            let target = |symbol: &Symbol| symbol.target(place + usize::from(symbol.run));
            if target(symbol) > last {
                symbol = Some(lookup.long(next, &mut room)).filter(|symbol| target(symbol) <= last)?;
            }
            group[target(symbol)][lane] = symbol.number(next) << low_bit;
            ahead = next.wrapping_shl(symbol.bits.into());
            bits.skip(symbol.bits);
            place += usize::from(symbol.run);
            lane += usize::from(place >= last) + symbol.further_blocks(next);
            place = select_unpredictable(place >= last, first, place + 1);
        }
        group[0] = dc;
        (*source, self.eob_run) = (bits, lane - lanes.end);
        Some(())
    }
}
