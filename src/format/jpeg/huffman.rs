//! Huffman codes, and the reading of blocks with them.
//!
//! A symbol gives a run of zeros and the size of the value that follows it. Each lookup waits for
//! the last, so one lookup reads two symbols where both are short. The end of a block cannot be
//! predicted, so it is no branch: it only selects the next table.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::dct::BLOCKS;
use super::frame::Frame;
use super::groups::{Groups, MOST_SLOTS, Slot, start_of};
use super::scan::Bits;

const SIXTEEN_ZEROS: u8 = 0xf0;

const LOOKUP_BITS: u8 = 10;
const ENTRIES: usize = 1 << LOOKUP_BITS;
/// A run counts this much for each zero. Addressing multiplies it by the rest of `BLOCKS` for free.
const ZERO: u8 = BLOCKS as u8 / 8;
/// A run that leaves the block from any place.
const BEYOND: u8 = 64 * ZERO;

/// A code as files hold it.
#[derive(Clone, PartialEq)]
pub(super) struct Code {
    /// How many symbols have a word of each length, from 1 bit up.
    pub counts: [u8; 16],
    pub symbols: Vec<u8>,
}

impl Code {
    /// Each symbol with its word and the length of that.
    pub(super) fn words(&self) -> impl Iterator<Item = (u8, u32, u8)> {
        let lengths = (1..).zip(self.counts).flat_map(|(len, count)| std::iter::repeat_n(len, count.into()));
        self.symbols.iter().zip(lengths).scan(0, |taken, (&symbol, len)| {
            let word = *taken >> (16 - len);
            *taken += 1 << (16 - len);
            Some((symbol, word, len))
        })
    }

    pub(super) fn is_valid(&self) -> bool {
        self.words().all(|(_, word, len)| word < 1 << len)
    }
}

/// What the next bits mean: two values, each after a run of zeros. Where they hold fewer, a 0
/// goes where a 0 is.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Entry {
    bits: u8,
    /// Both runs count from the same place.
    first_run: u8,
    run: u8,
    /// As `run`, or `BEYOND` where the block ends.
    reach: u8,
    first_value: i16,
    /// The bits as a number, plus this, are the second value.
    bias: i16,
}

impl Entry {
    const UNKNOWN: Self = Self { bits: 1, first_run: 0, run: BEYOND, reach: BEYOND, first_value: 0, bias: 0 };

    /// A value's leading bit says whether it is `positive`.
    fn new((symbol, word, len): (u8, u32, u8), is_mean: bool, positive: bool) -> Self {
        let (run, size) = ((symbol >> 4) * ZERO, symbol & 15);
        let ends = !is_mean && size == 0 && symbol != SIXTEEN_ZEROS;
        let least = if positive { 0 } else { (1 << size) - 1 };
        Self {
            bits: len + size,
            first_run: 0,
            run: if ends { 0 } else { run },
            reach: if ends { BEYOND } else { run },
            first_value: 0,
            bias: ((word << size) + least).wrapping_neg() as i16,
        }
    }

    /// This entry, whose bits are `word`, and then `second`.
    fn and(self, word: u32, second: Self) -> Self {
        Self {
            bits: self.bits + second.bits,
            first_run: self.run,
            run: self.run + ZERO + second.run,
            reach: self.run + ZERO + second.reach,
            first_value: self.bias.wrapping_add(word as i16),
            bias: second.bias.wrapping_sub((word << second.bits) as i16),
        }
    }
}

/// A code made ready for reading.
struct Lookup {
    /// One for each way in which bits can go on.
    entries: [Entry; ENTRIES],
    is_mean: bool,
    /// For each length, the first 16 bits that start a longer word, and the first symbol that has one.
    limits: [u32; 17],
    firsts: [u32; 17],
    symbols: Vec<u8>,
}

/// The entries of single symbols that `LOOKUP_BITS` can tell, each with the bits that do and their number.
fn short_entries(code: &Code, is_mean: bool) -> Vec<(Entry, u32, u8)> {
    let mut found = Vec::new();
    for (symbol, word, len) in code.words().take_while(|&(_, _, len)| len <= LOOKUP_BITS) {
        let signed = (symbol & 15).min(1);
        for sign in (0..=signed).filter(|_| len + signed <= LOOKUP_BITS) {
            let entry = Entry::new((symbol, word, len), is_mean, sign == 1);
            found.push((entry, word << signed | u32::from(sign), len + signed));
        }
    }
    found.sort_by_key(|&(_, _, len)| len);
    found
}

impl Lookup {
    /// `own` are the `short_entries` of this code, and `following` those of the code that comes after it.
    fn new(code: &Code, is_mean: bool, own: &[(Entry, u32, u8)], following: &[(Entry, u32, u8)]) -> Self {
        let (mut entries, mut limits, mut firsts) = ([Entry::UNKNOWN; ENTRIES], [0; 17], [0; 17]);
        for (len, count) in code.counts.map(u32::from).into_iter().enumerate() {
            limits[len + 1] = limits[len] + (count << (15 - len));
            firsts[len + 1] = firsts[len] + count;
        }
        let mut set = |entry, start: u32, len: u8| {
            entries[(start as usize) << (LOOKUP_BITS - len)..][..ENTRIES >> len].fill(entry)
        };
        for &(first, start, len) in own {
            set(first, start, len);
            if first.reach == BEYOND {
                continue;
            }
            for &(second, next, next_len) in
                following.iter().take_while(|next| first.bits + next.2 <= LOOKUP_BITS)
            {
                for word in start << (first.bits - len)..(start + 1) << (first.bits - len) {
                    set(first.and(word, second), word << next_len | next, first.bits + next_len);
                }
            }
        }
        Self { entries, is_mean, limits, firsts, symbols: code.symbols.clone() }
    }

    /// One symbol, however long its word is.
    #[cold]
    #[inline(never)]
    fn single(&self, next: u64) -> Entry {
        let start = (next >> 48) as u32;
        let shorter = self.limits[1..].partition_point(|&limit| limit <= start);
        if shorter >= 16 {
            return Entry::UNKNOWN;
        }
        let nth = (start - self.limits[shorter]) >> (15 - shorter);
        let symbol = self.symbols[(self.firsts[shorter] + nth) as usize];
        Entry::new(
            (symbol, start >> (15 - shorter), shorter as u8 + 1),
            self.is_mean,
            next << shorter << 1 >> 63 == 1,
        )
    }
}

/// The codes of a component: for a block's mean, and for its other coefficients.
struct Codes {
    mean: Lookup,
    rest: Lookup,
}

/// Reads the blocks of sixteen units.
pub(super) struct Reader {
    /// For each block, and then for the first again.
    starts: [usize; MOST_SLOTS + 1],
    codes: [Arc<Codes>; MOST_SLOTS + 1],
    /// The block to read next, and the index of its next coefficient.
    pub block: usize,
    at: usize,
}

impl Reader {
    pub(super) fn new(frame: &Frame, slots: &[Slot]) -> Self {
        let prepare = |[mean, rest]: &[Code; 2]| {
            let following = short_entries(rest, false);
            Arc::new(Codes {
                mean: Lookup::new(mean, true, &short_entries(mean, true), &following),
                rest: Lookup::new(rest, false, &following, &following),
            })
        };
        let codes: Vec<_> = frame.codes.iter().map(prepare).collect();
        let slot = |block: usize| slots[block % slots.len()];
        Self {
            starts: std::array::from_fn(|block| start_of(slot(block).block).into()),
            codes: std::array::from_fn(|block| {
                codes[frame.components[usize::from(slot(block).component)].codes].clone()
            }),
            block: 0,
            at: 0,
        }
    }

    /// Goes back to the first block.
    pub(super) fn rewind(&mut self) {
        (self.block, self.at) = (0, 0);
    }

    /// Reads on up to the block `end`, or until the bits run out. None if they are not valid.
    /// `groups` must hold zeros. A block's first coefficient comes as the change from the last block's.
    #[inline(always)]
    pub(super) fn read(&mut self, source: &mut Bits, end: usize, groups: &mut Groups) -> Option<()> {
        let Self { starts, codes, .. } = &*self;
        let (mut bits, mut block, mut at, end) = (*source, self.block, self.at, end.min(MOST_SLOTS));
        let mut lookup = if at == starts[block] { &codes[block].mean } else { &codes[block].rest };
        // Unlike `peek`, these bits need not wait for memory.
        let mut ahead = bits.peek();
        while block < end && bits.is_ready() {
            let (next, last) = (bits.peek(), at | (63 * BLOCKS));
            let after = |run: u8| at + usize::from(run) * (BLOCKS / usize::from(ZERO));
            let mut entry = lookup.entries[(ahead >> (64 - LOOKUP_BITS)) as usize];
            if after(entry.run) > last {
                // The word is long, or the first of two values ends the block.
                entry = Some(lookup.single(next)).filter(|entry| after(entry.run) <= last)?;
            }
            let word = next.wrapping_shr(u32::from(entry.bits).wrapping_neg());
            *groups.at(after(entry.first_run)) = entry.first_value;
            *groups.at(after(entry.run)) = entry.bias.wrapping_add(word as i16);
            ahead = next.wrapping_shl(entry.bits.into());
            bits.skip(entry.bits);
            let ends = after(entry.reach) >= last;
            lookup = select_unpredictable(ends, &codes[block + 1].mean, &codes[block].rest);
            at = select_unpredictable(ends, starts[block + 1], after(entry.run) + BLOCKS);
            block += usize::from(ends);
        }
        (*source, self.block, self.at) = (bits, block, at);
        Some(())
    }
}
