//! The Huffman lookup of a sequential scan. Each lookup has to wait for the last, so one reads two
//! symbols and their values where both are short.

use std::sync::{Arc, OnceLock};

use super::dct::BLOCKS;
use super::huffman::{CodeSearch, Codeword, HuffmanTable, ZRL};
use super::marker::nibbles;
use super::standard;

/// More bits find more pairs, but the tables then take longer to fill and fall out of the cache.
const LOOKUP_BITS: u8 = 10;
const ENTRIES: usize = 1 << LOOKUP_BITS;
/// A run counts this much for each zero. Addressing multiplies it by the rest of `BLOCKS` for free.
const ZERO: u8 = BLOCKS as u8 / 8;
/// A run that leaves the block from any place.
const BEYOND: u8 = 64 * ZERO;

/// How far a run of an `Entry` goes in a `Group`.
#[inline(always)]
pub(super) fn distance(run: u8) -> usize {
    usize::from(run) * (BLOCKS / usize::from(ZERO))
}

/// What the next bits mean: two values, each after a run of zeros. Where they hold fewer, a 0
/// goes where a 0 is.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Entry {
    pub bits: u8,
    /// Both runs count from the same place.
    pub first_run: u8,
    pub run: u8,
    /// As `run`, or `BEYOND` where the block ends.
    pub reach: u8,
    pub first_value: i16,
    /// The bits as a number, plus this, are the second value.
    pub bias: i16,
}

impl Entry {
    pub(super) const UNKNOWN: Self =
        Self { bits: 1, first_run: 0, run: BEYOND, reach: BEYOND, first_value: 0, bias: 0 };

    /// A value's leading bit says whether it is `positive`.
    fn new(Codeword { symbol, code, len }: Codeword, is_dc: bool, positive: bool) -> Self {
        let [zeros, size] = nibbles(symbol);
        let is_eob = !is_dc && size == 0 && symbol != ZRL;
        let least = if positive { 0 } else { (1 << size) - 1 };
        Self {
            bits: len + size,
            first_run: 0,
            run: if is_eob { 0 } else { zeros * ZERO },
            reach: if is_eob { BEYOND } else { zeros * ZERO },
            first_value: 0,
            bias: ((code << size) + least).wrapping_neg() as i16,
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

/// The entry of one symbol, and the `len` bits that tell it: its code, and the sign of its value.
#[derive(Clone, Copy)]
struct Short {
    entry: Entry,
    prefix: u32,
    len: u8,
}

/// The symbols that `LOOKUP_BITS` can tell, shortest first.
fn short_symbols(table: &HuffmanTable, is_dc: bool) -> Vec<Short> {
    let mut found = Vec::new();
    for word in table.codewords().take_while(|word| word.len <= LOOKUP_BITS) {
        let sign_bits = nibbles(word.symbol)[1].min(1);
        let len = word.len + sign_bits;
        for sign in (0..=sign_bits).filter(|_| len <= LOOKUP_BITS) {
            let prefix = word.code << sign_bits | u32::from(sign);
            found.push(Short { entry: Entry::new(word, is_dc, sign == 1), prefix, len });
        }
    }
    found.sort_by_key(|short| short.len);
    found
}

/// A Huffman table made ready for reading.
pub(super) struct PairLookup {
    /// One for each way in which bits can go on.
    entries: [Entry; ENTRIES],
    is_dc: bool,
    search: CodeSearch,
}

impl PairLookup {
    /// `own` are the `short_symbols` of this table, and `following` those of the table that comes after it.
    fn new(table: &HuffmanTable, is_dc: bool, own: &[Short], following: &[Short]) -> Self {
        let mut entries = [Entry::UNKNOWN; ENTRIES];
        let mut set = |entry, prefix: u32, len: u8| {
            entries[(prefix as usize) << (LOOKUP_BITS - len)..][..ENTRIES >> len].fill(entry)
        };
        for &Short { entry: first, prefix, len } in own {
            set(first, prefix, len);
            if first.reach == BEYOND {
                continue;
            }
            for second in following.iter().take_while(|second| first.bits + second.len <= LOOKUP_BITS) {
                for word in prefix << (first.bits - len)..(prefix + 1) << (first.bits - len) {
                    set(
                        first.and(word, second.entry),
                        word << second.len | second.prefix,
                        first.bits + second.len,
                    );
                }
            }
        }
        Self { entries, is_dc, search: CodeSearch::new(table) }
    }

    /// What the top bits of `next` mean. Its run leaves the block if the first code is long.
    #[inline(always)]
    pub(super) fn pair(&self, next: u64) -> &Entry {
        &self.entries[(next >> (64 - LOOKUP_BITS)) as usize]
    }

    /// One symbol, however long its code is. It goes into `room`, so that the usual entry need not be copied.
    #[cold]
    #[inline(never)]
    pub(super) fn single<'a>(&self, next: u64, room: &'a mut Entry) -> &'a Entry {
        let entry = |word: Codeword| Entry::new(word, self.is_dc, next << word.len >> 63 == 1);
        *room = self.search.find(next).map_or(Entry::UNKNOWN, entry);
        room
    }
}

/// The lookups for the blocks of one component.
pub(super) struct BlockLookups {
    pub dc: PairLookup,
    pub ac: PairLookup,
}

impl BlockLookups {
    /// Most files have the standard tables, so a batch makes their lookups once.
    pub(super) fn of(dc: &HuffmanTable, ac: &HuffmanTable) -> Arc<Self> {
        static STANDARD: [OnceLock<Arc<BlockLookups>>; 2] = [const { OnceLock::new() }; 2];
        let new = || Arc::new(Self::new(dc, ac));
        match (0..2).find(|&number| standard::huffman_tables(number).each_ref() == [dc, ac]) {
            Some(number) => STANDARD[number].get_or_init(new).clone(),
            None => new(),
        }
    }

    fn new(dc: &HuffmanTable, ac: &HuffmanTable) -> Self {
        let short_ac = short_symbols(ac, false);
        Self {
            dc: PairLookup::new(dc, true, &short_symbols(dc, true), &short_ac),
            ac: PairLookup::new(ac, false, &short_ac, &short_ac),
        }
    }
}
