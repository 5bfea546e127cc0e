//! Huffman tables (T.81, annex C).
//!
//! The high four bits of a symbol are a run of zeros. The low four are the size in bits of the coefficient
//! that comes after those, and that many bits follow the symbol's code. A size of 0 ends the block (EOB),
//! unless the symbol is `ZRL`.

/// Zero run length: sixteen zeros.
pub(super) const ZRL: u8 = 0xf0;
const LONGEST_CODE: usize = 16;

/// A table as files hold it.
#[derive(Clone, PartialEq)]
pub(super) struct HuffmanTable {
    /// How many symbols have a code of each length, from 1 bit up.
    pub counts: [u8; LONGEST_CODE],
    pub symbols: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Codeword {
    pub symbol: u8,
    /// In the lowest `len` bits.
    pub code: u32,
    pub len: u8,
}

impl HuffmanTable {
    /// From the shortest to the longest.
    pub(super) fn codewords(&self) -> impl Iterator<Item = Codeword> {
        let lengths = (1..).zip(self.counts).flat_map(|(len, count)| std::iter::repeat_n(len, count.into()));
        self.symbols.iter().zip(lengths).scan(0, |taken, (&symbol, len)| {
            let unused = LONGEST_CODE as u8 - len;
            let code = *taken >> unused;
            *taken += 1 << unused;
            Some(Codeword { symbol, code, len })
        })
    }

    /// Whether there are enough codes of each length for its symbols.
    pub(super) fn is_valid(&self) -> bool {
        self.codewords().all(|word| word.code < 1 << word.len)
    }
}

/// Finds a codeword of any length. The decoders have quicker lookups for the short ones.
pub(super) struct CodeSearch {
    /// For each length, the first 16 bits that start a longer code, and the first symbol that has one.
    limits: [u32; LONGEST_CODE + 1],
    firsts: [u32; LONGEST_CODE + 1],
    symbols: Vec<u8>,
}

impl CodeSearch {
    pub(super) fn new(table: &HuffmanTable) -> Self {
        let (mut limits, mut firsts) = ([0; _], [0; _]);
        for (len, count) in (1..).zip(table.counts.map(u32::from)) {
            limits[len] = limits[len - 1] + (count << (LONGEST_CODE - len));
            firsts[len] = firsts[len - 1] + count;
        }
        Self { limits, firsts, symbols: table.symbols.clone() }
    }

    /// The codeword in the top bits of `next`, if they start with one.
    #[inline]
    pub(super) fn find(&self, next: u64) -> Option<Codeword> {
        let start = (next >> (64 - LONGEST_CODE)) as u32;
        let len = self.limits.partition_point(|&limit| limit <= start);
        let unused = LONGEST_CODE.checked_sub(len)?;
        let nth = self.firsts[len - 1] + ((start - self.limits[len - 1]) >> unused);
        Some(Codeword { symbol: self.symbols[nth as usize], code: start >> unused, len: len as u8 })
    }
}
