//! Finds the class with the highest score, for a vector of positions at a time.
//!
//! Each position is judged on its own scores alone, so tiles and vectors cannot change a result.

use fearless_simd::prelude::*;

use crate::kernel::lanes::Real;

/// A row of scores for each class, and then one of their winners, with its weight in an output row.
#[derive(Clone, Copy)]
pub(super) struct Term<'a, F> {
    pub rows: &'a [F],
    pub weight: F,
}

/// How the rows of a `Term` lie. Each has room for a whole vector past its end.
#[derive(Clone, Copy)]
pub(super) struct Classes {
    pub count: usize,
    /// In samples, from one class to the next.
    pub stride: usize,
}

#[inline(always)]
fn load<S: Simd, F: Real>(simd: S, samples: &[F], at: usize) -> F::Pixels<S> {
    F::Pixels::<S>::from_slice(simd, &samples[at..at + F::Pixels::<S>::LEN])
}

impl Classes {
    /// `scores` loads a class, given where it starts. Only a higher score takes the lead, so the
    /// lowest class wins a tie and a NaN never wins.
    #[inline(always)]
    fn highest<S: Simd, F: Real>(
        self,
        simd: S,
        mut scores: impl FnMut(usize) -> F::Pixels<S>,
    ) -> F::Pixels<S> {
        let mut top = F::Pixels::<S>::splat(simd, F::nearest(f64::NEG_INFINITY));
        let mut winner = F::Pixels::<S>::splat(simd, F::default());
        let mut class = winner;
        for nth in 0..self.count {
            let score = scores(nth * self.stride);
            winner = score.simd_gt(top).select(class, winner);
            top = score.simd_gt(top).select(score, top);
            class += F::nearest(1.0);
        }
        winner
    }

    /// Writes the winners of the first `len` positions after the last class. Returns whether it met a NaN.
    #[inline(always)]
    pub(super) fn mark_winners<S: Simd, F: Real>(self, simd: S, layer: &mut [F], len: usize) -> bool {
        let (scores, winners) = layer.split_at_mut(self.count * self.stride);
        let mut are_numbers = <F::Pixels<S> as SimdBase<S>>::Mask::splat(simd, true);
        for at in (0..len).step_by(F::Pixels::<S>::LEN) {
            let winner = self.highest::<S, F>(
                simd,
                #[inline(always)]
                |class| {
                    let score = load(simd, scores, class + at);
                    are_numbers &= score.simd_eq(score);
                    score
                },
            );
            winner.store_slice(&mut winners[at..at + F::Pixels::<S>::LEN]);
        }
        !are_numbers.all_true()
    }

    /// Writes the winners of the sum of `terms`. `output` has room for a vector past its `len` samples.
    #[inline(always)]
    pub(super) fn winners_of_sum<S: Simd, F: Real>(
        self,
        simd: S,
        terms: &[Term<F>],
        output: &mut [F],
        len: usize,
    ) {
        // The linear filter's cases are spelled out, so that their loops unroll.
        match *terms {
            [a, b] => self.contest(simd, &[a, b], output, len),
            [a, b, c, d] => self.contest(simd, &[a, b, c, d], output, len),
            _ => self.contest(simd, terms, output, len),
        }
    }

    /// Where no weight is negative, a class that wins in every term wins in their sum. So scores
    /// are blended only in the vectors where the terms disagree.
    #[inline(always)]
    fn contest<S: Simd, F: Real>(self, simd: S, terms: &[Term<F>], output: &mut [F], len: usize) {
        let may_settle = terms.iter().all(|term| term.weight > F::default());
        for at in (0..len).step_by(F::Pixels::<S>::LEN) {
            let marked = self.count * self.stride + at;
            let mut winner = load(simd, terms[0].rows, marked);
            let mut is_settled = <F::Pixels<S> as SimdBase<S>>::Mask::splat(simd, may_settle);
            for term in &terms[1..] {
                is_settled &= winner.simd_eq(load(simd, term.rows, marked));
            }
            if !is_settled.all_true() {
                let blended = self.highest::<S, F>(
                    simd,
                    #[inline(always)]
                    |class| sum(simd, terms, class + at),
                );
                winner = is_settled.select(winner, blended);
            }
            winner.store_slice(&mut output[at..at + F::Pixels::<S>::LEN]);
        }
    }
}

#[inline(always)]
fn sum<S: Simd, F: Real>(simd: S, terms: &[Term<F>], at: usize) -> F::Pixels<S> {
    let mut sum = load(simd, terms[0].rows, at) * terms[0].weight;
    for term in &terms[1..] {
        sum = load(simd, term.rows, at).mul_add(term.weight, sum);
    }
    sum
}
