//! Grey sequential JPEG of 12 bits (T.81, annex F), whose coefficients overflow the main decoder's 16-bit lanes.

use std::array::from_fn;
use std::f32::consts::{FRAC_1_SQRT_2, PI};

use anyhow::Result;

use super::bits::{Bits, badly_coded, take_interval};
use super::code::{Code, signed};
use super::scan::Scan;
use crate::format::jpeg::dct::{QuantisationTable, ZIGZAG};
use crate::format::jpeg::huffman::{HuffmanTable, ZRL};
use crate::format::jpeg::marker::nibbles;

type Block = [[f32; 8]; 8];

/// Leaves `bytes` at the marker that follows the scan.
pub(super) fn decode(
    bytes: &mut &[u8],
    scan: &Scan,
    (ac_table, quantisation): (&HuffmanTable, &QuantisationTable),
    samples: &mut [u16],
) -> Result<()> {
    let (codes, waves) = ([&scan.dc_tables[0], ac_table].map(Code::new), waves());
    let by_frequency = from_fn(|frequency| waves.map(|weights| weights[frequency]));
    let across = scan.width.div_ceil(8);
    let count = across * (samples.len() / scan.width).div_ceil(8);
    let (interval, middle) =
        (scan.restart_interval.unwrap_or(count), f32::from(1u16 << (scan.precision - 1)));
    for first in (0..count).step_by(interval) {
        let (mut bits, mut dc) = (Bits::new(take_interval(bytes, first / interval)?, 8), 0);
        for nth in first..count.min(first + interval) {
            let levels = read_block(&mut bits, &codes, &mut dc).ok_or_else(badly_coded)?;
            let mut coefficients = Block::default();
            for (coefficient, &at) in coefficients.as_flattened_mut().iter_mut().zip(ZIGZAG.as_flattened()) {
                *coefficient = levels[at] as f32 * f32::from(quantisation[at]);
            }
            // The inverse DCT of the columns, and then of the rows.
            let block = product(&product(&waves, &coefficients), &by_frequency);
            for (row, values) in samples.chunks_mut(scan.width).skip(nth / across * 8).zip(block) {
                for (sample, value) in row[nth % across * 8..].iter_mut().zip(values) {
                    *sample = (value + middle + 0.5).min(2.0 * middle - 1.0) as u16;
                }
            }
        }
        bits.finish()?;
    }
    Ok(())
}

/// In the file's order. `dc` is the previous block's, and becomes this one's.
fn read_block(bits: &mut Bits, [dc_code, ac_code]: &[Code; 2], dc: &mut i32) -> Option<[i32; 64]> {
    *dc = dc.checked_add(dc_code.difference(bits)?)?;
    let (mut levels, mut at) = ([0; 64], 1);
    levels[0] = *dc;
    while at < levels.len() {
        let symbol = ac_code.symbol(bits)?;
        let [zeros, size] = nibbles(symbol);
        if size == 0 && symbol != ZRL {
            break;
        }
        at += usize::from(zeros);
        *levels.get_mut(at)? = signed(bits, size);
        at += 1;
    }
    Some(levels)
}

/// A.3.3: what each frequency adds to each sample, by sample and then by frequency.
fn waves() -> Block {
    let wave = |sample: usize, frequency: usize| match frequency {
        0 => FRAC_1_SQRT_2,
        _ => (((2 * sample + 1) * frequency) as f32 * PI / 16.0).cos(),
    };
    from_fn(|sample| from_fn(|frequency| wave(sample, frequency) / 2.0))
}

/// The product of two matrices, as sums of whole rows, which the compiler turns into vectors.
#[inline(never)]
fn product(left: &Block, right: &Block) -> Block {
    let mut sums = Block::default();
    for (sums, weights) in sums.iter_mut().zip(left) {
        for (weight, row) in weights.iter().zip(right) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
        }
    }
    sums
}
