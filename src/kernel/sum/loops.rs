//! The loops along a row. Bounds are checked once for each row, since that would be half of a short loop.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::kernel::blocks::{MOST_OUTPUTS, Term, outputs_in_registers};
use crate::kernel::lanes::{Lanes, MOST_LANES, Real, Vector, is_current, padded, prefetch};
use crate::kernel::rows::Room;
use crate::sample::DType;

/// The vectors of an output that are made at once: as many as one store can pack.
pub(in crate::kernel) const VECTORS: usize = 4;

/// A row, and its weights in the outputs of a block.
pub(super) type Weighted<'a, In, F> = (&'a [In], &'a Term<F>);

/// Where the sums of a block go.
pub(super) struct Sums<'a, Out> {
    pub samples: &'a mut [Out],
    pub stride: usize,
    /// Which outputs of the block are wanted. The first starts `samples`.
    pub outputs: Range<usize>,
    pub is_blocked: bool,
    pub len: usize,
    pub room: Room,
    /// Whether `samples` holds partial sums.
    pub add: bool,
    /// How many bytes ahead the input and the output are asked for, or 0.
    pub input_ahead: usize,
    pub output_ahead: usize,
}

impl<Out> Sums<'_, Out> {
    #[inline(always)]
    pub(super) fn advance(&mut self, rows: usize) {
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

/// Rarer types are spared the extra copies of the loop.
pub(super) const fn is_common<F: Real, In: Lanes, Out: Lanes>() -> bool {
    use DType::*;
    matches!(
        (F::DTYPE, In::DTYPE, Out::DTYPE),
        (F32, U8 | U16 | I16 | F16 | F32, U8 | U16 | I16 | F16 | F32) | (F64, F64, F64)
    )
}

/// Makes the sums of a block.
#[inline(always)]
pub(super) fn weighted_sum<S: Simd, F: Real, In: Lanes, Out: Lanes>(
    simd: S,
    terms: &[Weighted<In, F>],
    to: &mut Sums<Out>,
) {
    let mut len = to.wide_len(Vector::<F, S>::LEN);
    if len == 0 || terms.iter().any(|(row, _)| row.len() < len) {
        len = 0;
    } else if const { is_common::<F, In, Out>() && is_current::<S>() } && !to.is_blocked {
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
pub(super) fn sum_few<S: Simd, F: Real, In: Lanes, Out: Lanes, const COUNT: usize>(
    simd: S,
    rows: [&[In]; COUNT],
    weights: [F; COUNT],
    to: &mut Sums<Out>,
) -> bool {
    let (width, len) = (VECTORS * Vector::<F, S>::LEN, to.wide_len(Vector::<F, S>::LEN));
    if len == 0 || rows.iter().any(|row| row.len() < len) {
        return false;
    }
    let input_ahead = if Out::DTYPE == F::DTYPE { to.input_ahead } else { 0 };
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
