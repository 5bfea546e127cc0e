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
use crate::sample::DType;

/// The vectors of an output that are made at once: as many as one store can pack.
pub(super) const VECTORS: usize = 4;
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

/// A row, and its weights in the outputs of a block.
type Weighted<'a, In, F> = (&'a [In], &'a Term<F>);

/// Where the sums of a block go.
struct Sums<'a, Out> {
    samples: &'a mut [Out],
    stride: usize,
    /// Which outputs of the block are wanted. The first starts `samples`.
    outputs: Range<usize>,
    is_blocked: bool,
    len: usize,
    room: Room,
    /// Whether `samples` holds partial sums.
    add: bool,
    /// How many bytes ahead the input and the output are asked for, or 0.
    input_ahead: usize,
    output_ahead: usize,
}

/// Follows a pass through the output rows.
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

/// Rarer types are spared the extra copies of the loop.
const fn is_common<F: Real, In: Lanes, Out: Lanes>() -> bool {
    use DType::*;
    matches!(
        (F::DTYPE, In::DTYPE, Out::DTYPE),
        (F32, U8 | U16 | I16 | F16 | F32, U8 | U16 | I16 | F16 | F32) | (F64, F64, F64)
    )
}

impl<Out> Sums<'_, Out> {
    #[inline(always)]
    fn advance(&mut self, rows: usize) {
        self.samples = std::mem::take(&mut self.samples).get_mut(rows * self.stride..).unwrap_or_default();
    }

    /// How many samples of a row are made `VECTORS` vectors at a time, if its inputs are that long.
    #[inline(always)]
    fn wide_len(&self, lanes: usize) -> usize {
        let width = VECTORS * lanes;
        // A short row may run over into what is written later.
        let has_room = || match self.room {
            Room::Padded => self.stride >= width,
            Room::NextRow => self.samples.len() >= (self.outputs.len() - 1) * self.stride + width,
            Room::Exact => false,
        };
        match self.len >= width {
            // To step back would add some terms twice.
            _ if self.add => self.len / width * width,
            true => self.len,
            false if has_room() => width,
            false => 0,
        }
    }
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
    // Copies, which the compiler knows that no store changes.
    let (mut at, mut sums) = (
        Cursor { ..*cursor },
        Sums { samples: std::mem::take(&mut to.samples), outputs: 0..1, add: false, ..*to },
    );
    while left > 0 {
        let is_done = match at.pass.blocks.terms(at.output) {
            [a] => sum_few::<S, F, In, Out, 1>(simd, &at, std::array::from_ref(a), &mut sums),
            terms if let Ok(two) = terms.try_into() => sum_few::<S, F, In, Out, 2>(simd, &at, two, &mut sums),
            terms if let Ok(four) = terms.try_into() => {
                sum_few::<S, F, In, Out, 4>(simd, &at, four, &mut sums)
            }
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

/// Makes the sums of a block.
#[inline(always)]
fn weighted_sum<S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    terms: &[Weighted<In, F>],
    to: &mut Sums<Out>,
) {
    let mut len = to.wide_len(Vector::<F, S>::LEN);
    if len == 0 || terms.iter().any(|(row, _)| row.len() < len) {
        len = 0;
    } else if const { is_common::<F, In, Out>() } && !to.is_blocked {
        sum_many(simd, 1, terms, len, to);
    } else {
        sum_many(simd, outputs_in_registers(S::u8s::LEN), terms, len, to);
    }
    if len < to.len {
        sum_rest(simd, terms, len, to);
    }
}

/// Where each `width` samples of `len` start. The last step back to end with the row.
#[inline(always)]
fn starts(len: usize, width: usize) -> impl Iterator<Item = usize> {
    let last = len.checked_sub(width).expect("the row is that long");
    (0..len.div_ceil(width)).map(move |nth| (nth * width).min(last))
}

/// Makes one row, unless it is too short.
#[inline(always)]
#[allow(unsafe_code)]
fn sum_few<S: Simd, F: Real, In: Lanes, Out: Lanes, const COUNT: usize>(
    simd: S,
    cursor: &Cursor<F>,
    terms: &[Term<F>; COUNT],
    to: &mut Sums<Out>,
) -> bool {
    let (width, len) = (VECTORS * Vector::<F, S>::LEN, to.wide_len(Vector::<F, S>::LEN));
    let (mut rows, mut weights) = ([&[][..]; COUNT], [Vector::<F, S>::splat(simd, F::default()); COUNT]);
    for (nth, term) in terms.iter().enumerate() {
        (rows[nth], weights[nth]) = (cursor.row::<In>(term), Vector::<F, S>::splat(simd, term.weights[0]));
        if rows[nth].len() < len || len == 0 {
            return false;
        }
    }
    let input_ahead =
        if Out::DTYPE == F::DTYPE { cursor.bytes_ahead(terms, len * size_of::<In>()) } else { 0 };
    let (samples, output_ahead) = (&mut to.samples[..len], to.output_ahead);
    for at in starts(len, width) {
        let mut sums = [Vector::<F, S>::splat(simd, F::default()); VECTORS];
        for (row, weight) in rows.into_iter().zip(weights) {
            // SAFETY: every row has `len` samples, and `starts` leaves `width` of them.
            let vectors = load::<S, F, In>(simd, unsafe { row.get_unchecked(at..at + width) });
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = vector.mul_add(weight, *sum);
            }
        }
        if input_ahead != 0 {
            rows.iter().for_each(|row| prefetch(row, at * size_of::<In>() + input_ahead, width));
        }
        // SAFETY: as above.
        store::<S, F, Out>(simd, sums, unsafe { samples.get_unchecked_mut(at..at + width) }, output_ahead);
    }
    true
}

/// A block has at most `size` outputs, which is a constant.
#[inline(always)]
#[allow(unsafe_code)]
fn sum_many<S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    size: usize,
    terms: &[Weighted<In, F>],
    len: usize,
    to: &mut Sums<Out>,
) {
    let width = VECTORS * Vector::<F, S>::LEN;
    assert!(terms.iter().all(|(row, _)| row.len() >= len));
    let Sums { stride, add, input_ahead, output_ahead, .. } = *to;
    let (samples, outputs) = (&mut *to.samples, if size == 1 { 0..1 } else { to.outputs.clone() });
    for at in starts(len, width) {
        let place = |output: usize| (output - outputs.start) * stride + at;
        let mut sums = [[Vector::<F, S>::splat(simd, F::default()); VECTORS]; MOST_OUTPUTS];
        for (output, sums) in sums[..size].iter_mut().enumerate() {
            if Out::DTYPE == F::DTYPE && add && outputs.contains(&output) {
                *sums = load::<S, F, Out>(simd, &samples[place(output)..][..width]);
            }
        }
        for &(row, term) in terms {
            // SAFETY: every row has `len` samples, and `starts` leaves `width` of them.
            let row = unsafe { row.get_unchecked(at..at + width) };
            let vectors = load::<S, F, In>(simd, row);
            if Out::DTYPE == F::DTYPE && input_ahead != 0 {
                prefetch(row, input_ahead, width);
            }
            for (output, sums) in sums[..size].iter_mut().enumerate() {
                if size == 1 || term.users & (1 << output) != 0 {
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = vector.mul_add(term.weights[output], *sum);
                    }
                }
            }
        }
        for (output, &sums) in sums[..size].iter().enumerate() {
            if outputs.contains(&output) {
                store::<S, F, Out>(simd, sums, &mut samples[place(output)..][..width], output_ahead);
            }
        }
    }
}

/// Makes the samples from `start` on, a vector at a time.
#[inline(always)]
fn sum_rest<S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    terms: &[Weighted<In, F>],
    start: usize,
    to: &mut Sums<Out>,
) {
    let (lanes, len) = (Vector::<F, S>::LEN, to.len);
    for (nth, output) in to.outputs.clone().enumerate() {
        for at in (start..len).step_by(lanes) {
            // The last vector steps back, so as not to spoil the start of the next row.
            let at = if to.room == Room::Padded { at } else { at.min(len.saturating_sub(lanes)) };
            let samples = &mut to.samples[nth * to.stride + at..];
            let mut sum = match Out::DTYPE == F::DTYPE && to.add {
                true => Out::load::<S, F>(simd, samples),
                false => Vector::<F, S>::splat(simd, F::default()),
            };
            for &(row, term) in terms {
                if term.users & (1 << output) != 0 {
                    let vector = match row.get(at..at + lanes) {
                        Some(whole) => In::load::<S, F>(simd, whole),
                        None => In::load::<S, F>(simd, &padded::<In, MOST_LANES>(&row[at..])),
                    };
                    sum = vector.mul_add(term.weights[output], sum);
                }
            }
            let mut last = [Out::zeroed(); MOST_LANES];
            Out::store::<S, F>(sum, &mut last);
            if samples.len() >= lanes && (len >= lanes || to.room != Room::Exact) {
                samples[..lanes].copy_from_slice(&last[..lanes]);
            } else {
                samples[..len - at].copy_from_slice(&last[..len - at]);
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd, F: Real, T: Lanes>(simd: S, samples: &[T]) -> [Vector<F, S>; VECTORS] {
    let mut vectors = [Vector::<F, S>::splat(simd, F::default()); VECTORS];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = T::load::<S, F>(simd, &samples[index * Vector::<F, S>::LEN..]);
    }
    vectors
}

#[inline(always)]
fn store<S: Simd, F: Real, T: Lanes>(simd: S, sums: [Vector<F, S>; VECTORS], to: &mut [T], ahead: usize) {
    if ahead != 0 {
        prefetch(to, ahead, to.len());
    }
    T::store_four::<S, F>(simd, sums, to);
}
