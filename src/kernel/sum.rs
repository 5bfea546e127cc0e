//! The kernel for every axis but the last: each output row is a weighted sum of input rows.
//!
//! It also converts, since samples widen as they are loaded and round as they are stored.
//! Terms are always added in table order, so the result does not depend on how work is split.

use std::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::{Level, dispatch, prelude::*};

use super::blocks::{Blocks, MOST_OUTPUTS, Term, outputs_in_registers};
use super::lanes::{Lanes, MOST_LANES, Real, Vector, padded, prefetch};
use super::rows::{Destination, Room, Rows};

/// How many rows are read side by side into scratch. More would outrun the hardware's prefetcher.
const TERMS_AT_ONCE: usize = 16;
/// How far ahead of its use a row that is not in cache is asked for.
pub(super) const PREFETCH_BYTES: usize = 1024;
/// In a row of up to two pages, the hardware's prefetcher has hardly started before the row ends.
const SHORT_ROW_BYTES: usize = 8 << 10;
/// Partial sums can be kept in scratch rows alone, so elsewhere a block has at most this many terms.
pub(super) const MOST_TERMS: usize = 64;

/// A table applied to data seen as `[outer, n, inner]`, where the unit is a row. Blocks of several
/// outputs need an `inner` of 1.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a, F> {
    pub blocks: &'a Blocks<F>,
    pub inner: usize,
}

pub(super) type SumRows<F> = fn(Level, Pass<F>, &Rows, Destination);

/// A row, and its weights in the outputs of a block.
type Weighted<'a, In, F> = (&'a [In], &'a Term<F>);

/// Where the sums of a block go.
pub(super) struct Sums<'a, Out> {
    pub samples: &'a mut [Out],
    pub stride: usize,
    /// Which outputs of the block are wanted. The first starts `samples`.
    pub outputs: Range<usize>,
    pub len: usize,
    pub room: Room,
    /// Whether `samples` holds partial sums.
    pub add: bool,
    /// How many bytes ahead the input is asked for, or 0.
    pub input_ahead: usize,
    /// As for `Rows`.
    pub cold_output: bool,
}

pub(super) fn sum_rows<F: Real, In: Lanes, Out: Lanes>(
    level: Level,
    pass: Pass<F>,
    from: &Rows,
    to: Destination,
) {
    dispatch!(level, simd => sum_rows_with::<_, F, In, Out>(simd, pass, from, to));
}

#[inline(always)]
fn sum_rows_with<S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    Pass { blocks, inner }: Pass<F>,
    from: &Rows,
    to: Destination,
) {
    let Destination { bytes, stride, mut rows, len, room, cold } = to;
    let (samples, stride): (&mut [Out], _) = (bytemuck::cast_slice_mut(bytes), stride / size_of::<Out>());
    let (mut within, line) =
        if inner == 1 { (0, rows.start) } else { (rows.start % inner, rows.start / inner) };
    let (mut output, mut base) = (line % blocks.outputs, line / blocks.outputs * blocks.inputs);
    // Rarer types are spared the extra copies of the loop.
    let common = [In::DTYPE, Out::DTYPE]
        .iter()
        .all(|&dtype| dtype == F::DTYPE || !(dtype.needs_f64() || F::DTYPE.needs_f64()));
    let at_once = if room == Room::Padded { TERMS_AT_ONCE } else { MOST_TERMS };
    let (mut terms, mut at) = (ArrayVec::<Weighted<In, F>, MOST_TERMS>::new(), 0);
    while !rows.is_empty() {
        let first = output & (blocks.size - 1);
        let count = blocks.left_in_block(output).min(rows.len());
        let wanted = ((1 << count) - 1) << first;
        let mut sums = Sums {
            samples: &mut samples[at..],
            stride,
            outputs: first..first + count,
            len,
            room,
            add: false,
            input_ahead: 0,
            cold_output: cold,
        };
        let mut waiting = blocks.terms(output);
        loop {
            let now;
            (now, waiting) = waiting.split_at(waiting.len().min(at_once));
            if from.cold {
                sums.input_ahead = bytes_ahead(now, from.stride, inner);
            }
            terms.clear();
            for term in now.iter().filter(|term| term.users & wanted != 0) {
                let row = from.row((base + term.input as usize) * inner + within);
                terms.push((bytemuck::cast_slice(row), term));
            }
            let (count, terms) = (terms.len(), &terms[..]);
            let term = |index: usize| (terms[index].0, terms[index].1.users, &terms[index].1.weights[..]);
            match count {
                // With a fixed count, the rows and weights of the linear filter stay in registers.
                2 if common && blocks.size == 1 && !sums.add => {
                    let two = [0, 1].map(|index| (terms[index].0, [terms[index].1.weights[0]]));
                    weighted_sum(simd, 1, 2, |index| (two[index].0, 1, &two[index].1), &mut sums)
                }
                _ if common && blocks.size == 1 => weighted_sum(simd, 1, count, term, &mut sums),
                _ => weighted_sum(simd, outputs_in_registers(S::u8s::LEN), count, term, &mut sums),
            }
            sums.add = true;
            if waiting.is_empty() {
                break;
            }
        }
        (rows.start, at, within) = (rows.start + count, at + count * stride, within + 1);
        if within == inner {
            (within, output) = (0, output + count);
            if output == blocks.outputs {
                (output, base) = (0, base + blocks.inputs);
            }
        }
    }
}

/// How far ahead to ask for the rows of `terms`. A short row ends too soon to look ahead in, so then
/// the next rows are asked for.
#[inline(always)]
fn bytes_ahead<F>(terms: &[Term<F>], stride: usize, inner: usize) -> usize {
    let skips_rows = matches!(terms, [first, .., last] if (last.input - first.input) as usize >= terms.len());
    let short = inner == 1 && stride <= SHORT_ROW_BYTES && !skips_rows;
    PREFETCH_BYTES.max(if short { terms.len() * stride } else { 0 })
}

/// Makes the sums of a block of at most `size` outputs, which is a constant. For each of `count`
/// terms, `term` gives its row, the outputs that use it as bits, and their weights.
#[inline(always)]
pub(super) fn weighted_sum<'a, S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    size: usize,
    count: usize,
    term: impl Fn(usize) -> (&'a [In], u32, &'a [F]) + Copy,
    to: &mut Sums<Out>,
) {
    let (lanes, len) = (Vector::<F, S>::LEN, to.len);
    let mut at = 0;
    if count == 0 {
        for output in 0..if to.add { 0 } else { to.outputs.len() } {
            to.samples[output * to.stride..][..len].fill(Out::zeroed());
        }
        return;
    }
    while at + 4 * lanes <= len {
        if to.cold_output {
            for output in 0..to.outputs.len() {
                prefetch(&to.samples[output * to.stride + at..][..4 * lanes], PREFETCH_BYTES);
            }
        }
        sum_vectors::<S, F, In, Out, 4>(simd, size, count, term, at, to);
        at += 4 * lanes;
    }
    while at < len {
        // The last vector steps back, so as not to spoil the start of the next row.
        let start = if to.room == Room::Padded { at } else { at.min(len.saturating_sub(lanes)) };
        sum_vectors::<S, F, In, Out, 1>(simd, size, count, term, start, to);
        at += lanes;
    }
}

/// Makes `N` vectors of each output, from sample `at` on. A single one may run past the end of a row.
#[inline(always)]
fn sum_vectors<'a, S: Simd, F: Real, In: Lanes, Out: Lanes, const N: usize>(
    simd: S,
    size: usize,
    count: usize,
    term: impl Fn(usize) -> (&'a [In], u32, &'a [F]),
    at: usize,
    to: &mut Sums<Out>,
) {
    let lanes = Vector::<F, S>::LEN;
    let zeros = [Vector::<F, S>::splat(simd, F::default()); N];
    let mut sums = [zeros; MOST_OUTPUTS];
    let (outputs, stride) = (if size == 1 { 0..1 } else { to.outputs.clone() }, to.stride);
    let place = |output: usize| (output - outputs.start) * stride + at;
    if Out::DTYPE == F::DTYPE && to.add {
        for (output, sums) in sums[..size].iter_mut().enumerate() {
            if outputs.contains(&output) {
                *sums = load::<S, F, Out, N>(simd, to.samples, place(output));
            }
        }
    }
    for index in 0..count {
        let (row, users, weights) = term(index);
        let vectors = load::<S, F, In, N>(simd, row, at);
        if N > 1 && Out::DTYPE == F::DTYPE && to.input_ahead != 0 {
            prefetch(&row[at..at + N * lanes], to.input_ahead);
        }
        for output in 0..size {
            if size == 1 || users & (1 << output) != 0 {
                for (sum, vector) in sums[output].iter_mut().zip(vectors) {
                    *sum = vector.mul_add(weights[output], *sum);
                }
            }
        }
    }
    for output in 0..size {
        if !outputs.contains(&output) {
            continue;
        }
        let (sums, samples) = (sums[output], &mut to.samples[place(output)..]);
        if let Ok(four) = sums[..].try_into() {
            Out::store_four::<S, F>(simd, four, &mut samples[..4 * lanes]);
        } else if samples.len() >= lanes && (to.len >= lanes || to.room != Room::Exact) {
            Out::store::<S, F>(sums[0], samples);
        } else {
            let mut last = [Out::zeroed(); MOST_LANES];
            Out::store::<S, F>(sums[0], &mut last);
            samples[..to.len - at].copy_from_slice(&last[..to.len - at]);
        }
    }
}

#[inline(always)]
fn load<S: Simd, F: Real, T: Lanes, const N: usize>(simd: S, row: &[T], at: usize) -> [Vector<F, S>; N] {
    let lanes = Vector::<F, S>::LEN;
    let mut vectors = [Vector::<F, S>::splat(simd, F::default()); N];
    if N == 1 && row.len() < at + lanes {
        vectors[0] = T::load::<S, F>(simd, &padded::<T, MOST_LANES>(&row[at..]));
    } else {
        let row = &row[at..at + N * lanes];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = T::load::<S, F>(simd, &row[index * lanes..]);
        }
    }
    vectors
}
