//! Reads what each kind of progressive scan holds of one block (T.81, G.1.2). A sequential scan is the first
//! DC pass and the first AC pass in one. Every function gives None where the bits are not valid.

use super::bitstream::Bits;
use super::dct::{BLOCKS, Group};
use super::huffman::{CodeSearch, HuffmanTable, ZRL};
use super::marker::nibbles;
use super::scan::{Pass, Scan};

/// Nearly all codes that occur are no longer than this.
const LOOKUP_BITS: u8 = 10;

/// A Huffman table made ready for reading a symbol at a time.
pub(super) struct SymbolLookup {
    /// A symbol and the length of its code for each way in which bits can go on. Long codes have a length of 0.
    short: [(u8, u8); 1 << LOOKUP_BITS],
    search: CodeSearch,
}

impl SymbolLookup {
    pub(super) fn new(table: &HuffmanTable) -> Self {
        let mut short = [(0, 0); _];
        for word in table.codewords().take_while(|word| word.len <= LOOKUP_BITS) {
            let unused = LOOKUP_BITS - word.len;
            short[(word.code as usize) << unused..][..1 << unused].fill((word.symbol, word.len));
        }
        Self { short, search: CodeSearch::new(table) }
    }

    /// Reads a symbol, and shows the bits after it.
    #[inline(always)]
    fn read(&self, bits: &mut Bits) -> Option<(u8, u64)> {
        let next = bits.peek();
        let (symbol, len) = match self.short[(next >> (64 - LOOKUP_BITS)) as usize] {
            (_, 0) => self.long(next)?,
            short => short,
        };
        bits.skip(len);
        Some((symbol, next << len))
    }

    #[cold]
    #[inline(never)]
    fn long(&self, next: u64) -> Option<(u8, u8)> {
        self.search.find(next).map(|word| (word.symbol, word.len))
    }
}

/// The top `count` bits of `next` as a number. `count` may be 0.
#[inline(always)]
fn top(next: u64, count: u8) -> u64 {
    next >> 1 >> (63 - count)
}

/// The value in the top `size` bits of `next`. A negative one starts with 0, and has its bits inverted.
#[inline(always)]
fn value(next: u64, size: u8) -> i16 {
    let negative = !next as i64 >> 63;
    let magnitude = top(next ^ negative as u64, size) as i64;
    ((magnitude ^ negative) - negative) as i16
}

pub(super) struct Block<'a> {
    pub group: &'a mut Group,
    pub lane: usize,
    /// A bit for each AC coefficient that is not 0.
    pub nonzero: &'a mut u64,
}

impl Block<'_> {
    #[inline(always)]
    fn at(&mut self, place: u8) -> &mut i16 {
        &mut self.group[usize::from(place) % 64][self.lane % BLOCKS]
    }

    /// Sets a coefficient that was 0 to the value in the top `size` bits of `next`, from `low_bit` up.
    #[inline(always)]
    fn set(&mut self, place: u8, next: u64, size: u8, low_bit: u8) {
        *self.at(place) = value(next, size) << low_bit;
        *self.nonzero |= u64::from(size > 0) << place;
    }
}

#[inline(always)]
pub(super) fn dc_first(
    bits: &mut Bits,
    lookup: &SymbolLookup,
    prediction: &mut i16,
    low_bit: u8,
    block: &mut Block,
) -> Option<()> {
    let (size, next) = lookup.read(bits)?;
    bits.skip(size);
    *prediction = prediction.wrapping_add(value(next, size));
    *block.at(0) = *prediction << low_bit;
    Some(())
}

#[inline(always)]
pub(super) fn dc_refinement(bits: &mut Bits, low_bit: u8, block: &mut Block) {
    *block.at(0) |= (top(bits.take(1), 1) as i16) << low_bit;
}

/// The AC coefficients that a scan holds.
#[derive(Clone, Copy)]
pub(super) struct Band {
    first: u8,
    last: u8,
    /// A bit for each of them, and for those among them that a reduced picture needs.
    places: u64,
    needed: u64,
    pub low_bit: u8,
    /// Whether an EOB can stand for several blocks.
    has_eob_runs: bool,
    /// The blocks to come that such an EOB has ended already.
    pub eob_run: u32,
}

impl Band {
    pub(super) fn new(scan: &Scan, last_needed: usize) -> Self {
        let [first, last] = [scan.band[0].max(1), scan.band[1]];
        let up_to = |place: usize| u64::MAX >> (63 - place);
        let places = up_to(last) & !up_to(first - 1);
        Self {
            first: first as u8,
            last: last as u8,
            places,
            needed: places & up_to(last_needed),
            low_bit: scan.low_bit,
            has_eob_runs: scan.pass != Pass::Sequential,
            eob_run: 0,
        }
    }

    /// Whether an EOB run covers the next block.
    #[inline(always)]
    fn is_in_eob_run(&mut self) -> bool {
        let is_covered = self.eob_run > 0;
        self.eob_run -= u32::from(is_covered);
        is_covered
    }

    /// An EOB with a run of `n` ends 2ⁿ blocks, and as many more as the next `n` bits say.
    #[inline(always)]
    fn start_eob_run(&mut self, bits: &mut Bits, next: u64, run: u8) {
        if self.has_eob_runs {
            self.eob_run = (1 << run) + top(next, run) as u32 - 1;
            bits.skip(run);
        }
    }

    #[inline(always)]
    pub(super) fn first(&mut self, bits: &mut Bits, lookup: &SymbolLookup, mut block: Block) -> Option<()> {
        if self.is_in_eob_run() {
            return Some(());
        }
        let mut place = self.first;
        while place <= self.last {
            let (symbol, next) = lookup.read(bits)?;
            let [run, size] = nibbles(symbol);
            if size == 0 && symbol != ZRL {
                self.start_eob_run(bits, next, run);
                break;
            }
            bits.skip(size);
            place = Some(place + run).filter(|&place| place <= self.last)?;
            block.set(place, next, size, self.low_bit);
            place += 1;
        }
        Some(())
    }

    /// A refinement codes the coefficients that become 1 or -1, with runs that count only those that are 0
    /// so far. Each of the others has a correction bit, which comes after the symbol that passes it.
    #[inline(always)]
    pub(super) fn refinement(
        &mut self,
        bits: &mut Bits,
        lookup: &SymbolLookup,
        mut block: Block,
    ) -> Option<()> {
        let earlier = *block.nonzero & self.places;
        let mut corrections = Corrections::default();
        if !self.is_in_eob_run() {
            self.read_new(bits, lookup, &mut block, &mut corrections)?;
        }
        corrections.read_up_to(earlier.count_ones() as u8, bits);
        corrections.apply(earlier & self.needed, self.low_bit, &mut block);
        Some(())
    }

    /// Reads the symbols of a refinement. The places of the zeros are listed first, so a run takes no loop.
    #[inline(always)]
    fn read_new(
        &mut self,
        bits: &mut Bits,
        lookup: &SymbolLookup,
        block: &mut Block,
        corrections: &mut Corrections,
    ) -> Option<()> {
        let zeros = !*block.nonzero & self.places;
        let mut room = [0; _];
        let zero_places = list_places(zeros, &mut room);
        let mut zeros_passed = 0;
        loop {
            let (symbol, next) = lookup.read(bits)?;
            let [run, size] = nibbles(symbol);
            if size != 1 && symbol != ZRL {
                self.start_eob_run(bits, next, run);
                return (size == 0).then_some(());
            }
            bits.skip(size);
            zeros_passed += run;
            let place = *zero_places.get(usize::from(zeros_passed))?;
            corrections.read_up_to(place - self.first - zeros_passed, bits);
            block.set(place, next, size, self.low_bit);
            zeros_passed += 1;
            if place == self.last {
                return Some(());
            }
        }
    }
}

/// For each byte, the places of its set bits, one in each byte of a word.
static PLACES_IN_BYTE: [u64; 256] = {
    let (mut lists, mut byte) = ([0; 256], 1_usize);
    while byte < 256 {
        lists[byte] = lists[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
        byte += 1;
    }
    lists
};

/// The places of the set bits of `mask`, in rising order.
#[inline(always)]
fn list_places(mask: u64, room: &mut [u8; 64 + 8]) -> &[u8] {
    let mut len = 0;
    for (nth, byte) in (0..).zip(mask.to_le_bytes()) {
        let places = PLACES_IN_BYTE[usize::from(byte)] + u64::from_le_bytes([8 * nth; 8]);
        room[len..][..8].copy_from_slice(&places.to_le_bytes());
        len += byte.count_ones() as usize;
    }
    &room[..len]
}

/// The correction bits of a block so far, from the top bit down.
#[derive(Default)]
struct Corrections {
    bits: u64,
    count: u8,
}

impl Corrections {
    #[inline(always)]
    fn read_up_to(&mut self, count: u8, bits: &mut Bits) {
        self.bits |= bits.take(count - self.count) >> self.count;
        self.count = count;
    }

    /// Moves each coefficient in `places` away from 0, if its bit is set.
    #[inline(always)]
    fn apply(mut self, mut places: u64, low_bit: u8, block: &mut Block) {
        while places != 0 {
            let coefficient = block.at(places.trailing_zeros() as u8);
            let (step, negative) = ((top(self.bits, 1) as i16) << low_bit, *coefficient >> 15);
            *coefficient = coefficient.wrapping_add((step ^ negative) - negative);
            (places, self.bits) = (places & (places - 1), self.bits << 1);
        }
    }
}
