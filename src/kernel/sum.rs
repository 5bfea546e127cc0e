//! The kernel for every axis but the last: each output row is a weighted sum of input rows.
//!
//! It also converts, since samples widen as they are loaded and round as they are stored.
//! Terms are always added in table order, so the result does not depend on how work is split.

use fearless_simd::{Level, dispatch, prelude::*};

use super::lanes::{Lanes, MOST_LANES, Real, Vector, padded};
use super::rows::{Destination, Rows};
use crate::plan::Table;

/// How many rows are read side by side. More would outrun the hardware's prefetcher.
pub(super) const MOST_TERMS: usize = 16;

/// A table applied to data seen as `[outer, n, inner]`, where the unit is a row.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub table: &'a Table,
    pub inner: usize,
    /// A power of two that multiplies every weight.
    pub gain: f64,
}

pub(super) type SumRows = fn(Level, Pass, &Rows, Destination);

/// Past `MOST_TERMS` taps, partial sums go through the destination, so `Out` must then be `F`.
pub(super) fn sum_rows<F: Real, In: Lanes, Out: Lanes>(
    level: Level,
    pass: Pass,
    from: &Rows,
    to: Destination,
) {
    dispatch!(level, simd => sum_rows_with::<_, F, In, Out>(simd, pass, from, to));
}

#[inline(always)]
fn sum_rows_with<S: Simd, F: Real, In: Lanes, Out: Lanes>(simd: S, pass: Pass, from: &Rows, to: Destination) {
    let Pass { table, inner, gain } = pass;
    let (mut within, line) = (to.rows.start % inner, to.rows.start / inner);
    let (mut output, outer) = (line % table.outputs(), line / table.outputs());
    // Rarer types are spared the extra copies of the loop.
    let common = size_of::<F>() == 4
        && size_of::<In>().max(size_of::<Out>()) == 4
        && !Out::DTYPE.needs_f64()
        && !In::DTYPE.needs_f64();
    let mut base = outer * table.inputs();
    let mut terms: [(&[In], F); MOST_TERMS] = [(&[], F::default()); MOST_TERMS];
    for row in 0..to.rows.len() {
        let samples: &mut [Out] = bytemuck::cast_slice_mut(&mut to.bytes[row * to.stride..]);
        let samples = if to.spill { samples } else { &mut samples[..to.len] };
        let (mut taps, mut add) = (table.row(output), false);
        loop {
            let now;
            (now, taps) = taps.split_at(taps.len().min(MOST_TERMS));
            for (term, tap) in terms.iter_mut().zip(now) {
                let source = from.row((base + tap.index as usize) * inner + within);
                *term = (bytemuck::cast_slice(source), F::nearest(tap.weight * gain));
            }
            // With a fixed count, the rows and weights of the common filters stay in registers.
            match terms[..now.len()] {
                [a, b] if common && !add => weighted_sum(simd, [a, b].into_iter(), to.len, false, samples),
                [a, b, c, d] if common && !add => {
                    weighted_sum(simd, [a, b, c, d].into_iter(), to.len, false, samples)
                }
                ref terms => weighted_sum(simd, terms.iter().copied(), to.len, add, samples),
            }
            add = true;
            if taps.is_empty() {
                break;
            }
        }
        within += 1;
        if within == inner {
            (within, output) = (0, output + 1);
            if output == table.outputs() {
                (output, base) = (0, base + table.inputs());
            }
        }
    }
}

/// Writes, or with `add` adds to, the first `len` samples of `to`. It may overwrite more of `to`.
#[inline(always)]
pub(super) fn weighted_sum<'a, S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    terms: impl Iterator<Item = (&'a [In], F)> + Clone,
    len: usize,
    add: bool,
    to: &mut [Out],
) {
    const BLOCK: usize = 4;
    let lanes = Vector::<F, S>::LEN;
    let zero = Vector::<F, S>::splat(simd, F::default());
    let mut at = 0;
    while at + BLOCK * lanes <= len {
        let to = &mut to[at..at + BLOCK * lanes];
        let mut sums = [zero; BLOCK];
        if add && Out::DTYPE == F::DTYPE {
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = Out::load::<S, F>(simd, &to[index * lanes..]);
            }
        }
        for (row, weight) in terms.clone() {
            let from = &row[at..at + BLOCK * lanes];
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = In::load::<S, F>(simd, &from[index * lanes..]).mul_add(weight, *sum);
            }
        }
        Out::store_four::<S, F>(simd, sums, to);
        at += BLOCK * lanes;
    }
    while at < len {
        let to = &mut to[at..];
        let mut sum = if add && Out::DTYPE == F::DTYPE { load_rest::<S, F, Out>(simd, to) } else { zero };
        for (row, weight) in terms.clone() {
            sum = load_rest::<S, F, In>(simd, &row[at..]).mul_add(weight, sum);
        }
        if to.len() >= lanes {
            Out::store::<S, F>(sum, to);
        } else {
            let mut last = [Out::zeroed(); MOST_LANES];
            Out::store::<S, F>(sum, &mut last);
            to.copy_from_slice(&last[..to.len()]);
        }
        at += lanes;
    }
}

#[inline(always)]
fn load_rest<S: Simd, F: Real, T: Lanes>(simd: S, from: &[T]) -> Vector<F, S> {
    if from.len() >= Vector::<F, S>::LEN {
        T::load::<S, F>(simd, from)
    } else {
        T::load::<S, F>(simd, &padded::<T, MOST_LANES>(from))
    }
}
