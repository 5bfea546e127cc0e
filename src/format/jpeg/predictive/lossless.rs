//! Lossless JPEG (T.81, annex H): a fixed predictor, and errors that are coded as DC differences are.

use anyhow::{Result, ensure};

use super::bits::{Bits, badly_coded};
use super::scan::Scan;
use crate::format::jpeg::huffman::{CodeSearch, Codeword, HuffmanTable};

/// Nearly all codes are this short, and are found in one step.
const LOOKUP_BITS: u32 = 8;

struct Code {
    short: [Option<Codeword>; 1 << LOOKUP_BITS],
    search: CodeSearch,
}

impl Code {
    fn new(table: &HuffmanTable) -> Self {
        let search = CodeSearch::new(table);
        let short = |start: usize| {
            search
                .find((start as u64) << (64 - LOOKUP_BITS))
                .filter(|word| u32::from(word.len) <= LOOKUP_BITS)
        };
        Self { short: std::array::from_fn(short), search }
    }

    /// Table H.2: a symbol is the size in bits of the difference that follows it.
    #[inline(always)]
    fn difference(&self, bits: &mut Bits) -> Option<i32> {
        let next = bits.peek();
        let word = self.short[(next >> (64 - LOOKUP_BITS)) as usize].or_else(|| self.search.find(next))?;
        bits.take(word.len.into());
        match word.symbol {
            size @ 0..16 => {
                let (number, end) = (bits.take(size.into()) as i32, 1 << size);
                Some(if 2 * number < end { number - end + 1 } else { number })
            }
            16 => Some(1 << 15),
            _ => None,
        }
    }
}

/// Table H.1.
#[inline(always)]
fn predict(predictor: u8, [left, above, corner]: [i32; 3]) -> i32 {
    match predictor {
        1 => left,
        2 => above,
        3 => corner,
        4 => left + above - corner,
        5 => left + ((above - corner) >> 1),
        6 => above + ((left - corner) >> 1),
        _ => (left + above) >> 1,
    }
}

/// Decodes the rows of one restart interval.
pub(super) fn decode(coded: &[u8], scan: &Scan, samples: &mut [u16]) -> Result<()> {
    ensure!((1..=7).contains(&scan.parameter), badly_coded());
    let codes: Vec<Code> = scan.tables.iter().map(Code::new).collect();
    let (mut bits, pixel, row) = (Bits::new(coded, 8), codes.len(), scan.width * codes.len());
    for start in (0..samples.len()).step_by(row) {
        for (at, code) in (start..start + row).zip(codes.iter().cycle()) {
            let before = |distance: usize| i32::from(samples[at - distance]);
            let prediction = match (start == 0, at < start + pixel) {
                (true, true) => 1 << (scan.precision - 1),
                (true, false) => before(pixel),
                (false, true) => before(row),
                (false, false) => predict(scan.parameter, [before(pixel), before(row), before(row + pixel)]),
            };
            // The sum is meant to wrap around.
            samples[at] = (prediction + code.difference(&mut bits).ok_or_else(badly_coded)?) as u16;
        }
    }
    bits.finish()
}
