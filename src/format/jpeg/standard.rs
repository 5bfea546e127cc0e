//! The example tables of ITU-T T.81, annex K, for luma and for chroma. Nearly every encoder uses them.

use std::sync::LazyLock;

use super::dct::{QuantisationTable, ZIGZAG};
use super::huffman::HuffmanTable;

const QUANTISATION: [[[u8; 8]; 8]; 2] = [
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ],
    [
        [17, 18, 24, 47, 99, 99, 99, 99],
        [18, 21, 26, 66, 99, 99, 99, 99],
        [24, 26, 56, 99, 99, 99, 99, 99],
        [47, 66, 99, 99, 99, 99, 99, 99],
        [99; 8],
        [99; 8],
        [99; 8],
        [99; 8],
    ],
];

const DC_COUNTS: [[u8; 16]; 2] =
    [[0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0], [0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]];
const AC_COUNTS: [[u8; 16]; 2] =
    [[0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125], [0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119]];
/// The AC symbols whose codes are shorter than 16 bits. The others follow in rising order.
const COMMON: [&[u8]; 2] = [
    &[
        0x01, 0x02, 0x03, 0x00, 0x04, 0x11, 0x05, 0x12, 0x21, 0x31, 0x41, 0x06, 0x13, 0x51, 0x61, 0x07, 0x22,
        0x71, 0x14, 0x32, 0x81, 0x91, 0xa1, 0x08, 0x23, 0x42, 0xb1, 0xc1, 0x15, 0x52, 0xd1, 0xf0, 0x24, 0x33,
        0x62, 0x72, 0x82,
    ],
    &[
        0x00, 0x01, 0x02, 0x03, 0x11, 0x04, 0x05, 0x21, 0x31, 0x06, 0x12, 0x41, 0x51, 0x07, 0x61, 0x71, 0x13,
        0x22, 0x32, 0x81, 0x08, 0x14, 0x42, 0x91, 0xa1, 0xb1, 0xc1, 0x09, 0x23, 0x33, 0x52, 0xf0, 0x15, 0x62,
        0x72, 0xd1, 0x0a, 0x16, 0x24, 0x34, 0xe1, 0x25, 0xf1,
    ],
];

/// With 8-bit samples, a change of DC takes at most 11 bits and an AC coefficient 10 (T.81, F.1.2).
const LARGEST_DC_SIZE: u8 = 11;
const LARGEST_AC_SIZE: u8 = 10;

/// The table for luma (0) or chroma (1), scaled to a `quality` of 1 to 100 as libjpeg does.
pub(super) fn quantisation_table(number: usize, quality: u8) -> QuantisationTable {
    let quality = u32::from(quality.clamp(1, 100));
    let percent = if quality < 50 { 5000 / quality } else { 200 - 2 * quality };
    let mut table = [0; 64];
    for (&place, &divisor) in ZIGZAG.as_flattened().iter().zip(QUANTISATION[number].as_flattened()) {
        table[place] = ((u32::from(divisor) * percent + 50) / 100).clamp(1, 255) as u16;
    }
    table
}

/// The DC and the AC table for luma (0) or chroma (1).
pub(super) fn huffman_tables(number: usize) -> &'static [HuffmanTable; 2] {
    static TABLES: LazyLock<[[HuffmanTable; 2]; 2]> = LazyLock::new(|| [0, 1].map(spelled_out));
    &TABLES[number]
}

fn spelled_out(number: usize) -> [HuffmanTable; 2] {
    let common = COMMON[number];
    let is_rare = |symbol: &u8| (1..=LARGEST_AC_SIZE).contains(&(symbol & 15)) && !common.contains(symbol);
    let ac_symbols = common.iter().copied().chain((0..=u8::MAX).filter(is_rare));
    [
        HuffmanTable { counts: DC_COUNTS[number], symbols: (0..=LARGEST_DC_SIZE).collect() },
        HuffmanTable { counts: AC_COUNTS[number], symbols: ac_symbols.collect() },
    ]
}
