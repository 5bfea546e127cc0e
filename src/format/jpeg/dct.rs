//! The discrete cosine transform (DCT) of sixteen blocks at once. Each block has a lane, so nothing is transposed.

use fearless_simd::{i16x16, prelude::*};

pub(super) const BLOCKS: usize = 16;

/// The coefficients of blocks that lie side by side, in zigzag order.
pub(super) type Group = [[i16; BLOCKS]; 64];

/// What each coefficient is divided by, in zigzag order.
pub(super) type QuantisationTable = [u16; 64];

/// A coefficient's place in the file, by its row and column: they zigzag along the diagonals.
pub(super) const ZIGZAG: [[usize; 8]; 8] = {
    let (mut places, mut next, mut cell) = ([[0; 8]; 8], 0, 0);
    while next < 64 {
        let (diagonal, along) = (cell / 8, cell % 8);
        if along <= diagonal && diagonal - along < 8 {
            let across = diagonal - along;
            places[[across, along][diagonal % 2]][[along, across][diagonal % 2]] = next;
            next += 1;
        }
        cell += 1;
    }
    places
};

/// The fraction bits of the cosines: libjpeg's `CONST_BITS`.
const FRACTION: u32 = 13;
/// The fraction bits that are kept between the two axes: its `PASS1_BITS`.
const KEPT: u32 = 2;
/// The bits by which a result is too large after both axes, each of which also gains a factor of √8.
const SCALE: u32 = FRACTION + KEPT + 3;

/// How the odd frequencies of 2, 4 and 8 samples weigh the first half of them: √2 times a cosine.
/// They are rounded as libjpeg's are, which gives its very pixels. Being symmetric, they serve both ways.
const ODD: [&[&[i32]]; 3] = [
    &[&[1 << FRACTION]],
    &[&[10703, 4433], &[4433, -10704]],
    &[
        &[11363, 9633, 6437, 2260],
        &[9633, -2259, -11362, -6436],
        &[6437, -11362, 2261, 9633],
        &[2260, -6436, 9633, -11363],
    ],
];

#[inline(always)]
fn weigh<S: Simd>(weights: &[i32], values: &[S::i32s], stride: usize) -> S::i32s {
    let mut sum = values[0] * weights[0];
    for nth in 1..weights.len() {
        sum += values[nth * stride] * weights[nth];
    }
    sum
}

/// Adds the odd frequencies of `2 * HALF` samples to the even ones, which are mirrored.
#[inline(always)]
fn unfold<S: Simd, const HALF: usize>(frequencies: &[S::i32s], samples: &mut [S::i32s; 8]) {
    let gap = frequencies.len() / (2 * HALF);
    for nth in 0..HALF * gap.min(1) {
        let odd = weigh::<S>(ODD[HALF.ilog2() as usize][nth], &frequencies[gap..], 2 * gap);
        (samples[nth], samples[2 * HALF - 1 - nth]) = (samples[nth] + odd, samples[nth] - odd);
    }
}

/// The transpose of `unfold`.
#[inline(always)]
fn fold<S: Simd, const HALF: usize>(samples: &mut [S::i32s; 8], frequencies: &mut [S::i32s; 8]) {
    let mut odd = *samples;
    for nth in 0..HALF {
        odd[nth] = samples[nth] - samples[2 * HALF - 1 - nth];
        samples[nth] += samples[2 * HALF - 1 - nth];
    }
    for nth in 0..HALF {
        frequencies[(2 * nth + 1) * 4 / HALF] = weigh::<S>(ODD[HALF.ilog2() as usize][nth], &odd, 1);
    }
}

/// As many samples as there are `frequencies`, plus `offset`.
#[inline(always)]
fn to_samples<S: Simd>(frequencies: &[S::i32s], offset: i32) -> [S::i32s; 8] {
    let mut samples = [(frequencies[0] << FRACTION) + offset; 8];
    unfold::<S, 1>(frequencies, &mut samples);
    unfold::<S, 2>(frequencies, &mut samples);
    unfold::<S, 4>(frequencies, &mut samples);
    samples
}

#[inline(always)]
fn to_frequencies<S: Simd>(mut samples: [S::i32s; 8]) -> [S::i32s; 8] {
    let mut frequencies = samples;
    fold::<S, 4>(&mut samples, &mut frequencies);
    fold::<S, 2>(&mut samples, &mut frequencies);
    fold::<S, 1>(&mut samples, &mut frequencies);
    frequencies[0] = samples[0] << FRACTION;
    frequencies
}

/// Writes each block as `width` by `height` samples, which are 1, 2, 4 or 8, and clears what it has
/// read. Fewer samples take only the lower frequencies, so they make a smaller picture.
#[inline(always)]
pub(super) fn inverse<S: Simd>(
    simd: S,
    group: &mut Group,
    quantisation: &QuantisationTable,
    [width, height]: [usize; 2],
    rows: &mut [u8],
    stride: usize,
) {
    let mut between = [[S::i32s::splat(simd, 0); 8]; 8];
    for first in (0..BLOCKS).step_by(S::i32s::LEN) {
        for column in 0..width {
            match height {
                8 => inverse_column::<S, 8>(simd, group, quantisation, first, column, &mut between),
                4 => inverse_column::<S, 4>(simd, group, quantisation, first, column, &mut between),
                2 => inverse_column::<S, 2>(simd, group, quantisation, first, column, &mut between),
                _ => inverse_column::<S, 1>(simd, group, quantisation, first, column, &mut between),
            }
        }
        for (row, frequencies) in between[..height].iter().enumerate() {
            let to = &mut rows[row * stride + first * width..];
            match width {
                8 => inverse_row::<S, 8>(frequencies, to),
                4 => inverse_row::<S, 4>(frequencies, to),
                2 => inverse_row::<S, 2>(frequencies, to),
                _ => inverse_row::<S, 1>(frequencies, to),
            }
        }
    }
}

#[inline(always)]
fn inverse_column<S: Simd, const N: usize>(
    simd: S,
    group: &mut Group,
    quantisation: &QuantisationTable,
    first: usize,
    column: usize,
    between: &mut [[S::i32s; 8]; 8],
) {
    let mut frequencies = [S::i32s::splat(simd, 0); N];
    for (frequency, places) in frequencies.iter_mut().zip(&ZIGZAG) {
        let place = places[column] % 64;
        let coded = &mut group[place][first..][..S::i32s::LEN];
        *frequency = S::i32s::from_fn(
            simd,
            #[inline(always)]
            |lane| coded[lane].into(),
        ) * i32::from(quantisation[place]);
        coded.fill(0);
    }
    let samples = to_samples::<S>(&frequencies, 1 << (FRACTION - KEPT - 1));
    for row in 0..N {
        between[row][column] = samples[row] >> (FRACTION - KEPT);
    }
}

#[inline(always)]
fn inverse_row<S: Simd, const N: usize>(frequencies: &[S::i32s; 8], to: &mut [u8]) {
    // Samples are coded less 128.
    let samples = to_samples::<S>(&frequencies[..N], (128 << SCALE) + (1 << (SCALE - 1)));
    let mut words = [S::i32s::splat(samples[0].token(), 0); 2];
    for column in 0..N {
        words[column / 4] |= (samples[column] >> SCALE).clamp(0, 255) << (column as u32 % 4 * 8);
    }
    let to = &mut to[..N * S::i32s::LEN];
    if N == 8 {
        let (left, right) = to.split_at_mut(S::u8s::LEN);
        words[0].zip_low(words[1]).to_bytes().store_slice(left);
        words[0].zip_high(words[1]).to_bytes().store_slice(right);
    } else {
        for (lane, to) in to.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            to.copy_from_slice(&words[0][lane].to_le_bytes()[..N]);
        }
    }
}

/// What `forward` multiplies by, to divide by `quantisation`.
pub(super) fn reciprocals(quantisation: &QuantisationTable) -> [f32; 64] {
    quantisation.map(|divisor| 1.0 / (u32::from(divisor) << SCALE) as f32)
}

/// Transforms and quantises eight `rows`. Returns a bit for each coefficient that is not 0, block by block.
#[inline(always)]
pub(super) fn forward<S: Simd>(
    simd: S,
    rows: &[u8],
    stride: usize,
    reciprocals: &[f32; 64],
    group: &mut Group,
) -> [u64; BLOCKS] {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let zero = S::i32s::splat(simd, 0);
    let mut between = [[zero; 8]; 8];
    for first in (0..BLOCKS).step_by(S::i32s::LEN) {
        for row in 0..8 {
            let (left, right) = rows[row * stride + first * 8..][..2 * S::u8s::LEN].split_at(S::u8s::LEN);
            let left = S::i32s::from_bytes(S::u8s::from_slice(simd, left) ^ 128);
            let right = S::i32s::from_bytes(S::u8s::from_slice(simd, right) ^ 128);
            let (words, mut samples) = ([left.unzip_low(right), left.unzip_high(right)], [zero; 8]);
            for (column, sample) in samples.iter_mut().enumerate() {
                *sample = words[column / 4] << (24 - column as u32 % 4 * 8) >> 24;
            }
            for (column, frequency) in between.iter_mut().zip(to_frequencies::<S>(samples)) {
                column[row] = (frequency + (1 << (FRACTION - KEPT - 1))) >> (FRACTION - KEPT);
            }
        }
        for (column, &samples) in between.iter().enumerate() {
            for (frequency, places) in to_frequencies::<S>(samples).into_iter().zip(&ZIGZAG) {
                let place = places[column] % 64;
                let rounded = frequency.to_float::<S::f32s>() * reciprocals[place] + ROUNDER;
                let whole: S::i32s = rounded.bitcast();
                for (lane, to) in group[place][first..][..S::i32s::LEN].iter_mut().enumerate() {
                    *to = whole[lane] as i16;
                }
            }
        }
    }
    let mut quarters = [i16x16::splat(simd, 0); 4];
    for (bits, coefficients) in quarters.iter_mut().zip(group.as_chunks::<16>().0) {
        for lanes in coefficients.iter().rev() {
            *bits = *bits + *bits - i16x16::load_array_ref(simd, lanes).simd_eq(0).to_vector();
        }
    }
    std::array::from_fn(|lane| !bytemuck::cast::<_, u64>(quarters.map(|zeros| zeros[lane])))
}
