//! Reads Huffman codes, and the numbers that follow them.

use super::bits::Bits;
use crate::format::jpeg::huffman::{CodeSearch, Codeword, HuffmanTable};

/// Nearly all codes are this short, and are found in one step.
const LOOKUP_BITS: u32 = 8;

pub(super) struct Code {
    short: [Option<Codeword>; 1 << LOOKUP_BITS],
    search: CodeSearch,
}

impl Code {
    pub(super) fn new(table: &HuffmanTable) -> Self {
        let search = CodeSearch::new(table);
        let short = |start: usize| {
            search
                .find((start as u64) << (64 - LOOKUP_BITS))
                .filter(|word| u32::from(word.len) <= LOOKUP_BITS)
        };
        Self { short: std::array::from_fn(short), search }
    }

    #[inline(always)]
    pub(super) fn symbol(&self, bits: &mut Bits) -> Option<u8> {
        let next = bits.peek();
        let word = self.short[(next >> (64 - LOOKUP_BITS)) as usize].or_else(|| self.search.find(next))?;
        bits.take(word.len.into());
        Some(word.symbol)
    }

    /// Table H.2: a symbol is the size in bits of the difference that follows it.
    #[inline(always)]
    pub(super) fn difference(&self, bits: &mut Bits) -> Option<i32> {
        match self.symbol(bits)? {
            size @ 0..16 => Some(signed(bits, size)),
            16 => Some(1 << 15),
            _ => None,
        }
    }
}

/// Figure F.12: of the numbers of one `size`, the lower half stands for the negative ones.
#[inline(always)]
pub(super) fn signed(bits: &mut Bits, size: u8) -> i32 {
    let (number, end) = (bits.take(size.into()) as i32, 1 << size);
    if 2 * number < end { number - end + 1 } else { number }
}
