//! Huffman codes, and the reading of blocks with them.
//!
//! A symbol gives a run of zeros and the size of the value that follows it. Each lookup waits for
//! the last, so one lookup reads two symbols where both are short. The end of a block cannot be
//! predicted, so it is no branch: it only selects the next table.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::frame::{Frame, Groups, Slot};
use super::scan::Bits;

const SIXTEEN_ZEROS: u8 = 0xf0;

const LOOKUP_BITS: u8 = 10;
const ENTRIES: usize = 1 << LOOKUP_BITS;
/// A run that leaves the block from any place.
const BEYOND: u8 = 64;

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
        let (run, size) = (symbol >> 4, symbol & 15);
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
            run: self.run + 1 + second.run,
            reach: self.run + 1 + second.reach,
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
    /// `following` are the `short_entries` of the code that comes after this one.
    fn new(code: &Code, is_mean: bool, following: &[(Entry, u32, u8)]) -> Arc<Self> {
        let (mut entries, mut limits, mut firsts) = ([Entry::UNKNOWN; ENTRIES], [0; 17], [0; 17]);
        for (len, count) in code.counts.map(u32::from).into_iter().enumerate() {
            limits[len + 1] = limits[len] + (count << (15 - len));
            firsts[len + 1] = firsts[len] + count;
        }
        let mut set = |entry, start: u32, len: u8| {
            entries[(start as usize) << (LOOKUP_BITS - len)..][..ENTRIES >> len].fill(entry)
        };
        for (first, start, len) in short_entries(code, is_mean) {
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
        Arc::new(Self { entries, is_mean, limits, firsts, symbols: code.symbols.clone() })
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

/// A block that is to be read.
pub(super) struct Block {
    pub slot: Slot,
    /// For its mean, its other coefficients, and the mean of the next block.
    lookups: [Arc<Lookup>; 3],
}

/// The blocks of sixteen units.
pub(super) fn blocks(frame: &Frame) -> Vec<Block> {
    let prepare = |[mean, rest]: &[Code; 2]| {
        let following = short_entries(rest, false);
        [Lookup::new(mean, true, &following), Lookup::new(rest, false, &following)]
    };
    let (lookups, slots) = (frame.codes.iter().map(prepare).collect::<Vec<_>>(), frame.slots());
    let block = |(&slot, next): (&Slot, &Slot)| {
        let [[mean, rest], [next_mean, _]] = [slot, *next].map(|slot| &lookups[usize::from(slot.codes)]);
        Block { slot, lookups: [mean, rest, next_mean].map(Arc::clone) }
    };
    slots.iter().zip(slots.iter().cycle().skip(1)).map(block).collect()
}

/// How far the reading has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub block: usize,
    place: usize,
}

/// Reads on until the `blocks` or the `bits` run out. None if the bits are not valid.
/// Their slots must hold zeros. A block's first coefficient comes as the change from the last block's.
#[inline(always)]
pub(super) fn read(
    bits: &mut Bits,
    blocks: &[Block],
    groups: &mut Groups,
    Progress { mut block, mut place }: Progress,
) -> Option<Progress> {
    let mut lookup = &*blocks[block].lookups[place.min(1)];
    // Unlike `peek`, these bits need not wait for memory.
    let mut ahead = bits.peek();
    while let Some(&Block { slot, lookups: [_, ref rest, ref next_mean] }) = blocks.get(block)
        && bits.is_ready()
    {
        let next = bits.peek();
        let mut entry = lookup.entries[(ahead >> (64 - LOOKUP_BITS)) as usize];
        if place + usize::from(entry.run) > 63 {
            // The word is long, or the first of two values ends the block.
            entry = Some(lookup.single(next)).filter(|entry| place + usize::from(entry.run) <= 63)?;
        }
        let (first, last) = (place + usize::from(entry.first_run), place + usize::from(entry.run));
        let ends = place + usize::from(entry.reach) >= 63;
        lookup = select_unpredictable(ends, &**next_mean, &**rest);
        place = select_unpredictable(ends, 0, last + 1);
        block += usize::from(ends);
        ahead = next.wrapping_shl(entry.bits.into());
        bits.skip(entry.bits);
        let word = next.wrapping_shr(u32::from(entry.bits).wrapping_neg());
        *groups.at(&slot, first) = entry.first_value;
        *groups.at(&slot, last) = entry.bias.wrapping_add(word as i16);
    }
    Some(Progress { block, place })
}
