//! The discrete cosine transform (DCT) of sixteen blocks at once. Each block has a lane, so nothing is transposed.
//!
//! A lane of 32 bits holds two numbers of a block, since one instruction weighs both and adds them.

use fearless_simd::{f32x8, i16x16, i32x8, i64x4, prelude::*, u8x32, u16x16};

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

const ONE: i16 = 1 << FRACTION;
/// Samples are coded less 128.
const LEVEL_SHIFT: i32 = 128;

/// How the odd frequencies of 4 and of 8 samples weigh the first half of them: √2 times a cosine.
/// They are rounded as libjpeg's are, which gives its very pixels. Being symmetric, they serve both ways.
const ODD_OF_4: [[i16; 2]; 2] = [[10703, 4433], [4433, -10704]];
const ODD_OF_8: [[i16; 4]; 4] = [
    [11363, 9633, 6437, 2260],
    [9633, -2259, -11362, -6436],
    [6437, -11362, 2261, 9633],
    [2260, -6436, 9633, -11363],
];

/// Two numbers of each of eight blocks.
type Pairs<S> = i16x16<S>;

#[inline(always)]
pub(super) fn weigh<S: Simd>(pairs: Pairs<S>, weights: [i16; 2]) -> i32x8<S> {
    pairs.pairwise_dot_product(i32x8::splat(pairs.simd, bytemuck::cast(weights)).bitcast::<Pairs<S>>())
}

/// The 16 bits of `first` and of `second` from the bit `lowest` up.
#[inline(always)]
pub(super) fn pair<S: Simd>(first: i32x8<S>, second: i32x8<S>, lowest: u32) -> Pairs<S> {
    let second = if lowest < 16 { second << (16 - lowest) } else { second >> (lowest - 16) };
    (first >> lowest & 0xffff | second & !0xffff).bitcast()
}

/// Which of `count` frequencies `to_samples` takes as a pair.
const fn paired_frequencies(count: usize) -> &'static [[usize; 2]] {
    match count {
        8 => &[[0, 4], [2, 6], [1, 3], [5, 7]],
        4 => &[[0, 2], [1, 3]],
        2 => &[[0, 1]],
        _ => &[[0, 0]],
    }
}

/// `N` samples, plus `offset`. Each doubling adds odd frequencies to the even ones, which are mirrored.
#[inline(always)]
fn to_samples<S: Simd, const N: usize>(frequencies: &[Pairs<S>; 4], offset: i32) -> [i32x8<S>; 8] {
    let mut samples = [weigh(frequencies[0], [ONE, if N > 1 { ONE } else { 0 }]) + offset; 8];
    samples[1] = weigh(frequencies[0], [ONE, -ONE]) + offset;
    for (nth, weights) in ODD_OF_4.into_iter().enumerate().filter(|_| N >= 4) {
        let odd = weigh(frequencies[1], weights);
        (samples[nth], samples[3 - nth]) = (samples[nth] + odd, samples[nth] - odd);
    }
    for (nth, [a, b, c, d]) in ODD_OF_8.into_iter().enumerate().filter(|_| N == 8) {
        let odd = weigh(frequencies[2], [a, b]) + weigh(frequencies[3], [c, d]);
        (samples[nth], samples[7 - nth]) = (samples[nth] + odd, samples[nth] - odd);
    }
    samples
}

/// What lies between the two axes: four vectors of pairs for each half of the blocks, in each row or column.
#[derive(Default)]
#[repr(align(32))]
pub(super) struct Workspace([[[[i16; BLOCKS]; 4]; 2]; 8]);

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
    between: &mut Workspace,
) {
    for (nth, &columns) in paired_frequencies(width).iter().enumerate() {
        match height {
            8 => inverse_columns::<S, 8>(simd, group, quantisation, columns, between, nth),
            4 => inverse_columns::<S, 4>(simd, group, quantisation, columns, between, nth),
            2 => inverse_columns::<S, 2>(simd, group, quantisation, columns, between, nth),
            _ => inverse_columns::<S, 1>(simd, group, quantisation, columns, between, nth),
        }
    }
    for (row, frequencies) in between.0[..height].iter().enumerate() {
        let to = &mut rows[row * stride..];
        match width {
            8 => inverse_row::<S, 8>(simd, frequencies, to),
            4 => inverse_row::<S, 4>(simd, frequencies, to),
            2 => inverse_row::<S, 2>(simd, frequencies, to),
            _ => inverse_row::<S, 1>(simd, frequencies, to),
        }
    }
}

/// Transforms two `columns` downwards, which makes the `nth` pair of each row.
#[inline(always)]
fn inverse_columns<S: Simd, const N: usize>(
    simd: S,
    group: &mut Group,
    quantisation: &QuantisationTable,
    columns: [usize; 2],
    between: &mut Workspace,
    nth: usize,
) {
    const HALF: i32 = 1 << (FRACTION - KEPT - 1);
    let left = take_column::<S, N>(simd, group, quantisation, columns[0]);
    let right = take_column::<S, N>(simd, group, quantisation, columns[1]);
    for parity in 0..2 {
        let (left, right) =
            (to_samples::<S, N>(&left[parity], HALF), to_samples::<S, N>(&right[parity], HALF));
        for row in 0..N {
            pair(left[row], right[row], FRACTION - KEPT).store_array(&mut between.0[row][parity][nth % 4]);
        }
    }
}

/// The first `N` frequencies of a `column`, for the even and for the odd blocks.
#[inline(always)]
fn take_column<S: Simd, const N: usize>(
    simd: S,
    group: &mut Group,
    quantisation: &QuantisationTable,
    column: usize,
) -> [[Pairs<S>; 4]; 2] {
    let (zero, mut frequencies) = (i16x16::splat(simd, 0), [i32x8::splat(simd, 0); N]);
    for (frequency, places) in frequencies.iter_mut().zip(&ZIGZAG) {
        let place = places[column % 8] % 64;
        *frequency = (i16x16::load_array_ref(simd, &group[place]) * quantisation[place] as i16).bitcast();
        zero.store_array(&mut group[place]);
    }
    let mut pairs = [[zero; 4]; 2];
    for (nth, &[first, second]) in paired_frequencies(N).iter().enumerate() {
        pairs[0][nth] = pair(frequencies[first], frequencies[second], 0);
        pairs[1][nth] = pair(frequencies[first], frequencies[second], 16);
    }
    pairs
}

#[inline(always)]
fn inverse_row<S: Simd, const N: usize>(simd: S, frequencies: &[[[i16; BLOCKS]; 4]; 2], to: &mut [u8]) {
    let (even, odd) = (row_words::<S, N>(simd, &frequencies[0]), row_words::<S, N>(simd, &frequencies[1]));
    let to = &mut to[..N * BLOCKS];
    match N {
        8 => {
            let (even, odd) = (even[0].interleave(even[1]), odd[0].interleave(odd[1]));
            for (to, (even, odd)) in to.chunks_exact_mut(64).zip([(even.0, odd.0), (even.1, odd.1)]) {
                let (left, right) = even.bitcast::<i64x4<S>>().interleave(odd.bitcast::<i64x4<S>>());
                left.to_bytes().combine(right.to_bytes()).store_slice(to);
            }
        }
        4 => {
            let (left, right) = even[0].interleave(odd[0]);
            left.to_bytes().combine(right.to_bytes()).store_slice(to);
        }
        2 => pair(even[0], odd[0], 0).to_bytes().store_slice(to),
        _ => {
            let samples = pair(even[0], odd[0], 0);
            to.iter_mut().zip(samples.as_slice()).for_each(|(to, &sample)| *to = sample as u8);
        }
    }
}

/// The `N` samples of a row of eight blocks, four in each word.
#[inline(always)]
fn row_words<S: Simd, const N: usize>(simd: S, frequencies: &[[i16; BLOCKS]; 4]) -> [i32x8<S>; 2] {
    let samples =
        to_samples::<S, N>(&load_pairs(simd, frequencies), (LEVEL_SHIFT << SCALE) + (1 << (SCALE - 1)));
    let mut words = [samples[0]; 2];
    for (word, &[a, b, c, d]) in words.iter_mut().zip(samples.as_chunks().0) {
        let (c, d) = if N > 2 { (c, d) } else { (a, b) };
        *word = (pair(a, c, SCALE).clamp(0, 255) | pair(b, d, SCALE).clamp(0, 255) << 8).bitcast();
    }
    words
}

/// What `forward` multiplies by, to divide by `quantisation`.
pub(super) fn reciprocals(quantisation: &QuantisationTable) -> [f32; 64] {
    quantisation.map(|divisor| 1.0 / (u32::from(divisor) << SCALE) as f32)
}

/// Which samples `to_frequencies` takes as a pair. Those that mirror each other are then in the same half.
const PAIRED_SAMPLES: [[usize; 2]; 4] = [[0, 1], [3, 2], [7, 6], [4, 5]];

/// The transpose of `to_samples`.
#[inline(always)]
fn to_frequencies<S: Simd>([a, b, c, d]: [Pairs<S>; 4]) -> [i32x8<S>; 8] {
    let (sums, differences) = ([a + c, b + d], [a - c, b - d]);
    let mut frequencies = [weigh(sums[0] + sums[1], [ONE, ONE]); 8];
    frequencies[4] = weigh(sums[0] + sums[1], [ONE, -ONE]);
    for (nth, weights) in ODD_OF_4.into_iter().enumerate() {
        frequencies[4 * nth + 2] = weigh(sums[0] - sums[1], weights);
    }
    for (nth, [a, b, c, d]) in ODD_OF_8.into_iter().enumerate() {
        frequencies[2 * nth + 1] = weigh(differences[0], [a, b]) + weigh(differences[1], [d, c]);
    }
    frequencies
}

/// Transforms and quantises eight `rows`.
#[inline(always)]
pub(super) fn forward<S: Simd>(
    simd: S,
    rows: &[u8],
    stride: usize,
    reciprocals: &[f32; 64],
    group: &mut Group,
    between: &mut Workspace,
) {
    const HALF: i32 = 1 << (FRACTION - KEPT - 1);
    for (nth, [upper, lower]) in PAIRED_SAMPLES.into_iter().enumerate() {
        for half in 0..2 {
            let upper = to_frequencies(load_row(simd, &rows[upper * stride + half * 64..]));
            let lower = to_frequencies(load_row(simd, &rows[lower * stride + half * 64..]));
            for (column, to) in between.0.iter_mut().enumerate() {
                pair(upper[column] + HALF, lower[column] + HALF, FRACTION - KEPT)
                    .store_array(&mut to[half][nth]);
            }
        }
    }
    for (column, [left, right]) in between.0.iter().enumerate() {
        let (mut left, mut right) =
            (to_frequencies(load_pairs(simd, left)), to_frequencies(load_pairs(simd, right)));
        let shift = if column == 0 { (8 * LEVEL_SHIFT) << SCALE } else { 0 };
        (left[0], right[0]) = (left[0] - shift, right[0] - shift);
        for row in 0..8 {
            let place = ZIGZAG[row][column] % 64;
            let quantised =
                times(left[row], reciprocals[place]).saturating_narrow(times(right[row], reciprocals[place]));
            quantised.store_array(&mut group[place]);
        }
    }
}

/// A row of eight blocks, as `PAIRED_SAMPLES`.
#[inline(always)]
fn load_row<S: Simd>(simd: S, row: &[u8]) -> [Pairs<S>; 4] {
    let order = u8x32::from_fn(simd, |byte| {
        (byte % 16 / 8 * 8 + PAIRED_SAMPLES[byte % 8 / 4 * 2 + byte % 2][byte % 4 / 2]) as u8
    });
    let left = u8x32::from_slice(simd, &row[..32]).swizzle_dyn_within_blocks(order);
    let right = u8x32::from_slice(simd, &row[32..64]).swizzle_dyn_within_blocks(order);
    let (first, last) = i32x8::from_bytes(left).deinterleave(i32x8::from_bytes(right));
    let (first, last): (u16x16<S>, u16x16<S>) = (first.bitcast(), last.bitcast());
    [(first & 0xff).bitcast(), (first >> 8).bitcast(), (last & 0xff).bitcast(), (last >> 8).bitcast()]
}

#[inline(always)]
fn load_pairs<S: Simd>(simd: S, [a, b, c, d]: &[[i16; BLOCKS]; 4]) -> [Pairs<S>; 4] {
    let load = i16x16::load_array_ref;
    [load(simd, a), load(simd, b), load(simd, c), load(simd, d)]
}

/// The nearest integers to the products.
#[inline(always)]
fn times<S: Simd>(numbers: i32x8<S>, factor: f32) -> i32x8<S> {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    (numbers.to_float::<f32x8<S>>() * factor + ROUNDER).bitcast::<i32x8<S>>() - ROUNDER.to_bits() as i32
}

/// A bit for each coefficient that is not 0, block by block.
#[inline(always)]
pub(super) fn nonzero<S: Simd>(simd: S, group: &Group) -> [u64; BLOCKS] {
    let mut quarters = [i16x16::splat(simd, 0); 4];
    for (zeros, coefficients) in quarters.iter_mut().zip(group.as_chunks::<16>().0) {
        for lanes in coefficients.iter().rev() {
            *zeros = *zeros + *zeros - i16x16::load_array_ref(simd, lanes).simd_eq(0).to_vector();
        }
    }
    let (low, high) = (quarters[0].interleave(quarters[1]), quarters[2].interleave(quarters[3]));
    let (a, b) = (!low.0).bitcast::<i32x8<S>>().interleave((!high.0).bitcast::<i32x8<S>>());
    let (c, d) = (!low.1).bitcast::<i32x8<S>>().interleave((!high.1).bitcast::<i32x8<S>>());
    bytemuck::cast([a.to_array(), b.to_array(), c.to_array(), d.to_array()])
}
