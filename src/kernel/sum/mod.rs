//! The kernel for every axis but the last: each output row is a weighted sum of input rows.
//!
//! It also converts, since samples widen as they are loaded and round as they are stored.
//! Terms are always added in table order, so the result does not depend on how work is split.

mod loops;

use arrayvec::ArrayVec;
use fearless_simd::{Level, dispatch, prelude::*};

use super::blocks::{Blocks, Term};
use super::lanes::{Lanes, Real, is_current};
use super::rows::{Destination, Room, Rows};
use crate::sample::DType;
pub(super) use loops::VECTORS;
use loops::{Sums, Weighted, is_common, sum_few, weighted_sum};

/// How many rows are read side by side into scratch. More would outrun the hardware's prefetcher.
const TERMS_AT_ONCE: usize = 16;
/// How far ahead of its use a row that is not in cache is asked for.
pub(super) const PREFETCH_BYTES: usize = 1024;
/// In a row of up to two pages, the hardware's prefetcher has hardly started before the row ends.
const SHORT_ROW_BYTES: usize = 8 << 10;
/// Partial sums can be kept in scratch rows alone, so elsewhere a block has at most this many terms.
pub(super) const MOST_TERMS: usize = 64;
/// Up to this many terms of an output are faster by themselves than in a block.
pub(super) const MOST_TERMS_IN_REGISTERS: usize = 4;

/// A table applied to data seen as `[outer, n, inner]`, where the unit is a row. Blocks of several
/// outputs need an `inner` of 1.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a, F> {
    pub blocks: &'a Blocks<F>,
    pub inner: usize,
}

pub(super) type SumRows<F> = fn(Level, Pass<F>, &Rows, Destination);

/// Follows a pass through the output rows.
#[derive(Clone, Copy)]
struct Cursor<'a, F> {
    pass: Pass<'a, F>,
    from: Rows<'a>,
    /// The output of the table, the first input of its repeat, and the row within both.
    output: usize,
    base: usize,
    within: usize,
}

impl<'a, F: Real> Cursor<'a, F> {
    fn new(pass: Pass<'a, F>, from: Rows<'a>, row: usize) -> Self {
        let Pass { blocks, inner } = pass;
        let (within, line) = if inner == 1 { (0, row) } else { (row % inner, row / inner) };
        Self {
            pass,
            from,
            output: line % blocks.outputs,
            base: line / blocks.outputs * blocks.inputs,
            within,
        }
    }

    #[inline(always)]
    fn row<In: Lanes>(&self, term: &Term<F>) -> &'a [In] {
        bytemuck::cast_slice(self.from.row((self.base + term.input as usize) * self.pass.inner + self.within))
    }

    /// Moves on by a block of `count` outputs.
    #[inline(always)]
    fn advance(&mut self, count: usize) {
        self.within += 1;
        if self.within == self.pass.inner {
            (self.within, self.output) = (0, self.output + count);
            if self.output == self.pass.blocks.outputs {
                (self.output, self.base) = (0, self.base + self.pass.blocks.inputs);
            }
        }
    }

    /// How far ahead to ask for `row_bytes` of the rows of `terms`. A short row ends too soon to look
    /// ahead in, so then the next rows are asked for.
    #[inline(always)]
    fn bytes_ahead(&self, terms: &[Term<F>], row_bytes: usize) -> usize {
        if !self.from.cold {
            return 0;
        }
        let skips_rows =
            matches!(terms, [first, .., last] if (last.input - first.input) as usize >= terms.len());
        let is_short = self.pass.inner == 1 && row_bytes <= SHORT_ROW_BYTES && !skips_rows;
        PREFETCH_BYTES.max(if is_short { terms.len() * self.from.stride } else { 0 })
    }
}

pub(super) fn sum_rows<F: Real, In: Lanes, Out: Lanes>(
    level: Level,
    pass: Pass<F>,
    from: &Rows,
    to: Destination,
) {
    // Saying so spares the build a quarter of this kernel's copies.
    if const { !holds::<F, In>() || !holds::<F, Out>() } {
        unreachable!("wide types are summed in f64");
    }
    let Destination { bytes, stride, rows, len, room, cold } = to;
    let is_short = len * size_of::<Out>() <= SHORT_ROW_BYTES;
    let mut sums = Sums::<Out> {
        samples: bytemuck::cast_slice_mut(bytes),
        stride: stride / size_of::<Out>(),
        outputs: 0..1,
        is_blocked: pass.blocks.size > 1,
        len,
        room,
        add: false,
        input_ahead: 0,
        output_ahead: usize::from(cold)
            * PREFETCH_BYTES.max(usize::from(is_short) * pass.blocks.size * stride),
    };
    let (mut cursor, mut left) = (Cursor::new(pass, *from, rows.start), rows.len());
    while left > 0 {
        if const { is_common::<F, In, Out>() } && !sums.is_blocked {
            left = dispatch!(level, simd => sum_short_filters::<_, F, In, Out>(simd, &mut cursor, left, &mut sums));
        }
        if left > 0 {
            left -= sum_block::<F, In, Out>(level, &mut cursor, left, &mut sums);
        }
    }
}

const fn holds<F: Real, T: Lanes>() -> bool {
    size_of::<T>() < 4 || matches!((F::DTYPE, T::DTYPE), (DType::F64, _) | (_, DType::F32))
}

/// Makes rows for as long as they have the terms of a conversion, a linear filter or a cubic one, whose
/// rows and weights fit in registers. Returns how many of `left` remain.
#[inline(always)]
fn sum_short_filters<S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    cursor: &mut Cursor<F>,
    mut left: usize,
    to: &mut Sums<Out>,
) -> usize {
    if const { !is_current::<S>() } {
        return left;
    }
    // The compiler knows that no store changes these copies.
    let mut at = *cursor;
    let mut sums = Sums { samples: std::mem::take(&mut to.samples), outputs: 0..1, add: false, ..*to };
    while left > 0 {
        let terms = at.pass.blocks.terms(at.output);
        sums.input_ahead = at.bytes_ahead(terms, sums.len * size_of::<In>());
        macro_rules! sum {
            ($($term:ident),*) => {
                sum_few(simd, [$(at.row::<In>($term)),*], [$($term.weights[0]),*], &mut sums)
            };
        }
        let is_done = match terms {
            [a] => sum!(a),
            [a, b] => sum!(a, b),
            [a, b, c, d] => sum!(a, b, c, d),
            _ => false,
        };
        if !is_done {
            break;
        }
        at.advance(1);
        sums.advance(1);
        left -= 1;
    }
    (*cursor, to.samples) = (at, sums.samples);
    left
}

/// Makes the next block, or the first `most` rows of it. Returns their number.
fn sum_block<F: Real, In: Lanes, Out: Lanes>(
    level: Level,
    cursor: &mut Cursor<F>,
    most: usize,
    to: &mut Sums<Out>,
) -> usize {
    let (blocks, output) = (cursor.pass.blocks, cursor.output);
    let (first, count) = (output & (blocks.size - 1), blocks.left_in_block(output).min(most));
    let (mut waiting, wanted) = (blocks.terms(output), ((1 << count) - 1) << first);
    let at_once = if to.room == Room::Padded { TERMS_AT_ONCE } else { MOST_TERMS };
    let mut terms = ArrayVec::<Weighted<In, F>, MOST_TERMS>::new();
    (to.outputs, to.add) = (first..first + count, false);
    while !to.add || !waiting.is_empty() {
        let now;
        (now, waiting) = waiting.split_at(waiting.len().min(at_once));
        to.input_ahead = cursor.bytes_ahead(now, to.len * size_of::<In>());
        terms.clear();
        for term in now.iter().filter(|term| term.users & wanted != 0) {
            terms.push((cursor.row(term), term));
        }
        dispatch!(level, simd => weighted_sum(simd, &terms, to));
        to.add = true;
    }
    cursor.advance(count);
    to.advance(count);
    count
}
