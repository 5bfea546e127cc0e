//! Writes quantised blocks as Huffman-coded bits.
//!
//! The end of a block cannot be predicted. So the values of many blocks are listed first, and the
//! list is then coded in loops that know nothing of blocks.

use super::dct::BLOCKS;
use super::frame::Frame;
use super::groups::{Groups, MOST_SLOTS, Slot, slots, start_of};
use super::huffman::Codeword;
use super::marker::nibbles;
use super::standard;

/// The listed values are coded this many at a time, and worked out in whole runs of `RUN`.
const AT_ONCE: usize = 512;
const RUN: usize = 64;
/// A symbol and its value take under 4 bytes.
const UNSTUFFED_BYTES: usize = 4 * AT_ONCE;

/// A symbol's code with room for the value after it, and the length of both.
#[derive(Clone, Copy, Default)]
struct ShiftedCode {
    bits: u32,
    len: u32,
}

/// The sides of a table of codes. It needs 17 rows, but a power of two spares a bounds check.
const ROWS: u16 = 32;
const SIZES: u16 = 16;

/// What the writers of one picture share.
pub(super) struct Codebook {
    /// For luma and chroma; for DC, and then for AC after a run of 0 to 15 zeros; for each size of value.
    codes: [[[ShiftedCode; SIZES as usize]; ROWS as usize]; 2],
    slots: Vec<Slot>,
    /// The blocks from this one on are chroma, in the order of `Groups`.
    first_chroma: u8,
}

impl Codebook {
    pub(super) fn new(frame: &Frame) -> Self {
        let mut codes = [[[ShiftedCode::default(); _]; _]; _];
        for (number, codes) in codes.iter_mut().enumerate() {
            for (first_row, table) in standard::huffman_tables(number).iter().enumerate() {
                for Codeword { symbol, code, len } in table.codewords() {
                    let [run, size] = nibbles(symbol);
                    codes[first_row + usize::from(run)][usize::from(size)] =
                        ShiftedCode { bits: code << size, len: (len + size).into() };
                }
            }
        }
        Self { codes, slots: slots(frame), first_chroma: (frame.components[0].mcu_blocks() * BLOCKS) as u8 }
    }
}

pub(super) struct SymbolWriter<'a> {
    codebook: &'a Codebook,
    /// Each component's last DC, from which the next is coded as a change.
    predictions: [i16; 3],
    /// The place and the block of each listed value. A 0 comes before the first place.
    places: [u8; 1 + 64 * MOST_SLOTS + 8],
    blocks: [u8; 64 * MOST_SLOTS],
    /// The last `count` of these bits do not fill a byte yet.
    bits: u64,
    count: u32,
    unstuffed: [u8; UNSTUFFED_BYTES + 8],
    scan: Vec<u8>,
}

impl<'a> SymbolWriter<'a> {
    pub(super) fn new(codebook: &'a Codebook) -> Self {
        let (places, blocks, unstuffed) = ([0; _], [0; _], [0; _]);
        Self { codebook, predictions: [0; 3], places, blocks, bits: 0, count: 0, unstuffed, scan: Vec::new() }
    }

    /// Writes the first `mcus` of `groups`. `nonzero` has a bit for each coefficient that is not 0.
    #[inline(always)]
    pub(super) fn write(&mut self, groups: &mut Groups, nonzero: &[u64], mcus: usize) {
        let (slots, mut len) = (&self.codebook.slots, 0);
        // Up to the highest EOB. The same for all blocks, since a loop of changing length is mispredicted.
        let bytes = (nonzero.iter().fold(1, |all, nonzero| all | nonzero).ilog2() + 1) as u8 / 8 + 1;
        for &Slot { block, component } in &slots[..slots.len() / BLOCKS * mcus] {
            let dc = groups.at(start_of(block).into());
            *dc -= std::mem::replace(&mut self.predictions[usize::from(component)], *dc);
            let coded = with_zrl_and_eob(nonzero[usize::from(block)]);
            self.blocks[len..][..64].fill(block);
            len += list_places(
                coded,
                bytes,
                self.places[1 + len..].first_chunk_mut().expect("room for every block"),
            );
        }
        let (mut symbols, mut values) = ([0; AT_ONCE], [0; AT_ONCE]);
        for start in (0..len).step_by(AT_ONCE) {
            let count = AT_ONCE.min(len - start);
            self.look_up(start, groups, &mut symbols[..count.next_multiple_of(RUN)], &mut values);
            self.put(&symbols[..count], &values);
        }
    }

    /// For the list from `start` on: each symbol as an index into the codes, and its value's bits.
    #[inline(always)]
    fn look_up(&self, start: usize, groups: &mut Groups, symbols: &mut [u16], values: &mut [u16; AT_ONCE]) {
        let (places, blocks) = (&self.places[start..], &self.blocks[start..]);
        let listed = places.iter().zip(&places[1..]).zip(blocks);
        for ((symbol, value), ((&before, &place), &block)) in symbols.iter_mut().zip(&mut *values).zip(listed)
        {
            *symbol = (ROWS * u16::from(block >= self.codebook.first_chroma)
                + u16::from(place.saturating_sub(before)))
                * SIZES;
            *value = start_of(block) + u16::from(place) * BLOCKS as u16;
        }
        for run in values[..symbols.len()].as_chunks_mut::<8>().0 {
            run.iter_mut().for_each(|value| *value = *groups.at((*value).into()) as u16);
        }
        for (symbol, value) in symbols.iter_mut().zip(values) {
            let signed = i32::from(*value as i16);
            // The exponent of a float is a count of bits that every CPU can vectorise. It starts at
            // bit 23, and is 127 for 1.0.
            let size = ((signed.abs() as f32).to_bits() >> 23).saturating_sub(126) % 16;
            *symbol += size as u16;
            *value = (signed + (signed >> 31)) as u16 & ((1u32 << size) - 1) as u16;
        }
    }

    #[inline(always)]
    fn put(&mut self, symbols: &[u16], values: &[u16; AT_ONCE]) {
        let codes = self.codebook.codes.as_flattened().as_flattened();
        let (mut bits, mut count, mut len) = (self.bits, self.count, 0);
        let mut put = |symbols: &[u16], values: &[u16]| {
            for (&symbol, &value) in symbols.iter().zip(values) {
                let code = codes[usize::from(symbol) % codes.len()];
                bits = bits.wrapping_shl(code.len) | u64::from(code.bits | u32::from(value));
                count += code.len;
            }
            self.unstuffed[len % UNSTUFFED_BYTES..][..8]
                .copy_from_slice(&bits.wrapping_shl(count.wrapping_neg()).to_be_bytes());
            (len, count) = (len + count as usize / 8, count % 8);
        };
        let (pairs, last) = symbols.as_chunks::<2>();
        pairs.iter().zip(values.as_chunks::<2>().0).for_each(|(symbols, values)| put(symbols, values));
        put(last, &values[2 * pairs.len()..]);
        (self.bits, self.count) = (bits, count);
        self.flush(len);
    }

    /// A 0 after each 0xff tells it from a marker.
    fn flush(&mut self, len: usize) {
        let (bytes, mut start) = (&self.unstuffed[..len], 0);
        for at in memchr::memchr_iter(0xff, bytes) {
            self.scan.extend(&bytes[start..=at]);
            self.scan.push(0);
            start = at + 1;
        }
        self.scan.extend(&bytes[start..]);
    }

    /// Ones fill the last byte.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        self.unstuffed[0] = (self.bits << (8 - self.count)) as u8 | u8::MAX >> self.count;
        self.flush(usize::from(self.count > 0));
        std::mem::take(&mut self.scan)
    }
}

/// The coefficients that are coded: DC, those that are `nonzero`, and some zeros. A 0 after 15
/// others has the symbol ZRL, and one right after the last value has EOB.
#[inline(always)]
fn with_zrl_and_eob(nonzero: u64) -> u64 {
    let mut coded = nonzero | 1;
    let (up_to_last, end) = (u64::MAX >> coded.leading_zeros(), (1 << 63) >> coded.leading_zeros() << 1);
    loop {
        let within_reach = [1, 2, 4, 8].iter().fold(coded, |reach, shift| reach | reach << shift);
        match !within_reach & up_to_last {
            0 => return coded | end,
            beyond => coded |= 1 << beyond.trailing_zeros(),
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

/// Lists the places of the set bits of `mask`, which lie in its low `bytes`, in rising order. Returns how many.
#[inline(always)]
fn list_places(mask: u64, bytes: u8, room: &mut [u8; 64 + 8]) -> usize {
    let mut len = 0;
    for nth in 0..bytes.min(8) {
        let byte = (mask >> (8 * nth)) as u8;
        let places = PLACES_IN_BYTE[usize::from(byte)] + u64::from_le_bytes([8 * nth; 8]);
        room[len % 64..][..8].copy_from_slice(&places.to_le_bytes());
        len += byte.count_ones() as usize;
    }
    len
}
