//! Finds the class with the highest blended score, for a vector of outputs at a time.
//!
//! Where no weight is negative, a class that is below another in all the inputs of a window is below
//! it in every blend of them. So each window first gets a *shortlist*: the classes that a favourite
//! does not beat everywhere. Only those are blended, and the output rows that lie between the same
//! input rows share the list. Any favourite will do, but the last winner nearby leaves the fewest.

use fearless_simd::prelude::*;

use super::windows::Window;
use crate::kernel::lanes::{Real, Vector, permute};

/// An input row of every class, with its weight in an output row.
#[derive(Clone, Copy)]
pub(super) struct Term<'a, F> {
    pub rows: &'a [F],
    pub weight: F,
}

/// The state of the search along one tile. Rows have room for a whole vector past their ends.
pub(super) struct Search<'a, F> {
    pub windows: &'a [Window],
    pub classes: usize,
    /// In samples, from one class's row in a `Term` to the next's.
    pub stride: usize,
    /// For each window, the length of its shortlist and then room for every class.
    pub shortlists: &'a mut [u32],
    /// Those of the last output row.
    pub winners: &'a mut [F],
}

/// Evaluates `$body` with the linear filter's numbers of terms spelled out, so that their loops unroll.
/// Rows of one length share their checks of bounds.
macro_rules! unrolled {
    ($terms:ident, $body:expr) => {{
        let len = $terms.iter().fold(usize::MAX, |len, term| len.min(term.rows.len()));
        match *$terms {
            [a, b] => {
                let $terms = &[a.cut(len), b.cut(len)];
                $body
            }
            [a, b, c, d] => {
                let $terms = &[a.cut(len), b.cut(len), c.cut(len), d.cut(len)];
                $body
            }
            _ => $body,
        }
    }};
}

impl<F: Real> Term<'_, F> {
    #[inline(always)]
    fn cut(self, len: usize) -> Self {
        Self { rows: &self.rows[..len], ..self }
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, at: usize) -> Vector<F, S> {
        Vector::<F, S>::from_slice(simd, &self.rows[at..at + Vector::<F, S>::LEN])
    }
}

impl<F: Real> Search<'_, F> {
    /// Puts every class on every shortlist.
    pub(super) fn list_all(&mut self) {
        for list in self.shortlists.chunks_exact_mut(self.classes + 1) {
            list[0] = self.classes as u32;
            list[1..].iter_mut().zip(0..).for_each(|(entry, class)| *entry = class);
        }
    }

    /// Makes the shortlists for any blend of these rows with positive weights.
    #[inline(always)]
    pub(super) fn shortlist<S: Simd>(&mut self, simd: S, terms: &[Term<F>]) {
        unrolled!(terms, self.shortlist_among(simd, terms));
    }

    #[inline(always)]
    fn shortlist_among<S: Simd>(&mut self, simd: S, terms: &[Term<F>]) {
        let lanes = Vector::<F, S>::from_fn(simd, |lane| F::nearest(lane as f64));
        for (window, list) in self.windows.iter().zip(self.shortlists.chunks_exact_mut(self.classes + 1)) {
            let favourite = self.winners[window.first_output + window.outputs / 2].as_f64() as usize;
            let is_unused = lanes.simd_ge(F::nearest(window.inputs as f64));
            let (of_favourite, mut len) = (favourite * self.stride + window.first_input, 0);
            for class in 0..self.classes {
                let at = class * self.stride + window.first_input;
                let mut is_beaten = terms[0].load(simd, at).simd_lt(terms[0].load(simd, of_favourite));
                for term in &terms[1..] {
                    is_beaten &= term.load(simd, at).simd_lt(term.load(simd, of_favourite));
                }
                // In noise a branch could not be predicted.
                list[1 + len] = class as u32;
                len += usize::from(!(is_beaten | is_unused).all_true());
            }
            list[0] = len as u32;
        }
    }

    /// Sets `winners` to those of the sum of `terms`.
    #[inline(always)]
    pub(super) fn decide<S: Simd>(&mut self, simd: S, terms: &[Term<F>]) {
        unrolled!(terms, self.decide_among(simd, terms));
    }

    #[inline(always)]
    fn decide_among<S: Simd>(&mut self, simd: S, terms: &[Term<F>]) {
        for (window, list) in self.windows.iter().zip(self.shortlists.chunks_exact(self.classes + 1)) {
            let winners = match &list[1..=list[0] as usize] {
                &[only] => Vector::<F, S>::splat(simd, F::nearest(only.into())),
                classes => highest(simd, window, terms, classes, self.stride),
            };
            winners.store_slice(&mut self.winners[window.first_output..][..Vector::<F, S>::LEN]);
        }
    }
}

/// Only a higher score takes the lead, so the lowest class wins a tie and a NaN never wins.
#[inline(always)]
fn highest<S: Simd, F: Real>(
    simd: S,
    window: &Window,
    terms: &[Term<F>],
    classes: &[u32],
    stride: usize,
) -> Vector<F, S> {
    let [left, right] = [bytes::<S, F>(simd, &window.picks[0]), bytes::<S, F>(simd, &window.picks[1])];
    let left_weights = Vector::<F, S>::from_bytes(bytes::<S, F>(simd, &window.weights[0]));
    let right_weights = Vector::<F, S>::from_bytes(bytes::<S, F>(simd, &window.weights[1]));
    let mut top = Vector::<F, S>::splat(simd, F::nearest(f64::NEG_INFINITY));
    let mut winners = Vector::<F, S>::splat(simd, F::default());
    for &class in classes {
        let at = class as usize * stride + window.first_input;
        let mut sum = terms[0].load(simd, at) * terms[0].weight;
        for term in &terms[1..] {
            sum = term.load(simd, at).mul_add(term.weight, sum);
        }
        let score = permute(simd, sum, right).mul_add(right_weights, permute(simd, sum, left) * left_weights);
        let leads = score.simd_gt(top);
        winners = leads.select(Vector::<F, S>::splat(simd, F::nearest(class.into())), winners);
        top = leads.select(score, top);
    }
    winners
}

type ByteVector<F, S> = <Vector<F, S> as SimdBase<S>>::ByteVector;

#[inline(always)]
fn bytes<S: Simd, F: Real>(simd: S, from: &[u8]) -> ByteVector<F, S> {
    ByteVector::<F, S>::from_slice(simd, &from[..ByteVector::<F, S>::LEN])
}
