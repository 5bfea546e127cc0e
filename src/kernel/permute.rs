//! Resizes the last axis by permuting: one load holds an input for each lane of a vector of outputs.
//!
//! The permute moves bytes, so it widens short integers as well. Such rows are read straight from
//! the input, and a load of them spans enough to shrink by up to 4 with every lane in use.
//! Where the weights allow it, two taps of u8 share a lane and one integer multiply.

use fearless_simd::{Level, dispatch, prelude::*, u8x16};

use super::lanes::{Real, Vector, permute, prefetch_line, recast};
use super::patterns::{Lane, Load, Patterns};

/// Rows that share each load of weights.
pub(super) const ROWS: usize = 4;

/// One step of a group. `lane` and `load` must be constants, so that the compiler makes a loop for each.
#[derive(Clone, Copy)]
pub(super) struct Stepper<S: Simd> {
    pub simd: S,
    pub lane: Lane,
    pub load: Load,
    kept: S::mask8s,
}

/// What a group has loaded. Only `Load::Two` has a second vector.
type Loaded<S> = [<S as Simd>::u8s; 2];

impl<S: Simd> Stepper<S> {
    /// With `is_special`, for `Load::special`.
    #[inline(always)]
    pub(super) fn new(simd: S, lane: Lane, is_special: bool, patterns: &Patterns) -> Self {
        let load = if is_special { Load::special(S::u8s::LEN, lane) } else { Load::One };
        Self { simd, lane, load, kept: S::mask8s::from_bitmask(simd, patterns.kept_bytes) }
    }

    #[inline(always)]
    pub(super) fn load(self, row: &[u8], from: [usize; 2]) -> Loaded<S> {
        let (simd, len) = (self.simd, self.load.shape(S::u8s::LEN).0);
        let first = &row[from[0]..from[0] + len];
        if self.load == Load::Halves {
            let both =
                u8x16::from_slice(simd, first).combine(u8x16::from_slice(simd, &row[from[1]..from[1] + len]));
            return [recast(simd, both); 2];
        }
        [
            S::u8s::from_slice(simd, &first[..S::u8s::LEN]),
            S::u8s::from_slice(simd, &first[len - S::u8s::LEN..]),
        ]
    }

    /// Adds one weighted permute of a window to `sum`, whose lanes are i32 for `Lane::Pair`.
    #[inline(always)]
    pub(super) fn add<F: Real>(
        self,
        [first, second]: Loaded<S>,
        bytes: S::u8s,
        weights: Vector<F, S>,
        sum: Vector<F, S>,
    ) -> Vector<F, S> {
        let simd = self.simd;
        let moved = match (self.load, self.lane) {
            (Load::Two, _) => first.concat_swizzle_dyn(second, bytes),
            (Load::Halves, _) => first.swizzle_dyn_within_blocks(bytes),
            (Load::One, Lane::Real) => {
                recast(simd, permute::<S, Vector<F, S>>(simd, recast(simd, first), recast(simd, bytes)))
            }
            (Load::One, _) => first.swizzle_dyn(bytes),
        };
        let whole = self.kept.select(moved, S::u8s::splat(simd, 0));
        match self.lane {
            Lane::Pair => {
                let products =
                    S::i16s::from_bytes(whole).pairwise_dot_product(recast::<S, _, S::i16s>(simd, weights));
                recast(simd, recast::<S, _, S::i32s>(simd, sum) + products)
            }
            Lane::Integer(_) => {
                recast::<S, _, Vector<F, S>>(simd, S::i32s::from_bytes(whole).to_float::<S::f32s>())
                    .mul_add(weights, sum)
            }
            Lane::Real => {
                let samples: Vector<F, S> = recast(simd, moved);
                // A zero weight only pads the pattern, and must not spread a NaN.
                weights.simd_ne(F::default()).select(samples.mul_add(weights, sum), sum)
            }
        }
    }

    /// What `add` has summed.
    #[inline(always)]
    pub(super) fn total<F: Real>(self, sum: Vector<F, S>) -> Vector<F, S> {
        match self.lane {
            Lane::Pair => recast(self.simd, recast::<S, _, S::i32s>(self.simd, sum).to_float::<S::f32s>()),
            _ => sum,
        }
    }
}

impl Patterns {
    #[inline(always)]
    pub(super) fn is_special<S: Simd>(&self, _: S, lane: Lane) -> bool {
        Load::special(S::u8s::LEN, lane) != Load::One && self.load != Load::One
    }

    /// Each row of `to` has room for a vector past its samples. Unless `ahead` is 0, the input
    /// that many bytes on is asked for meanwhile.
    pub(super) fn run<F: Real>(
        &self,
        level: Level,
        from: &[&[u8]],
        ahead: usize,
        to: &mut [F],
        stride: usize,
    ) {
        match self.lane {
            Lane::Pair if size_of::<F>() == 4 => {
                dispatch!(level, simd => self.run_with(simd, Lane::Pair, from, ahead, to, stride))
            }
            Lane::Integer(of) if size_of::<F>() == 4 => {
                dispatch!(level, simd => self.run_with(simd, Lane::Integer(of), from, ahead, to, stride))
            }
            _ => dispatch!(level, simd => self.run_with(simd, Lane::Real, from, ahead, to, stride)),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd, F: Real>(
        &self,
        simd: S,
        lane: Lane,
        from: &[&[u8]],
        ahead: usize,
        to: &mut [F],
        stride: usize,
    ) {
        match self.is_special(simd, lane) {
            true => self.run_batch(Stepper::new(simd, lane, true, self), from, ahead, to, stride),
            false => self.run_batch(Stepper::new(simd, lane, false, self), from, ahead, to, stride),
        }
    }

    #[inline(always)]
    fn run_batch<S: Simd, F: Real>(
        &self,
        stepper: Stepper<S>,
        from: &[&[u8]],
        ahead: usize,
        mut to: &mut [F],
        stride: usize,
    ) {
        let mut next = || to.split_off_mut(..stride).expect("a batch has room for its rows");
        let (fours, rest) = from.as_chunks::<ROWS>();
        for &from in fours {
            let to = [next(), next(), next(), next()];
            match self.fixed_steps {
                Some(1) => self.run_rows(stepper, Some(1), from, ahead, to),
                Some(_) => self.run_rows(stepper, Some(2), from, ahead, to),
                None => self.run_rows(stepper, None, from, ahead, to),
            }
        }
        for from in rest {
            self.run_rows(stepper, None, [from], 0, [next()]);
        }
    }

    #[inline(always)]
    fn run_rows<S: Simd, F: Real, const N: usize>(
        &self,
        stepper: Stepper<S>,
        fixed_steps: Option<usize>,
        from: [&[u8]; N],
        ahead: usize,
        to: [&mut [F]; N],
    ) {
        let (simd, lanes) = (stepper.simd, Vector::<F, S>::LEN);
        let (step_bytes, patterns) = (self.step_bytes, bytemuck::cast_slice::<_, F>(&self.patterns));
        let fewest_shared = if fixed_steps.is_some() || self.shares_loads { 2 * lanes } else { usize::MAX };
        // Equal lengths let one bounds check serve all rows.
        let (len, stride) = (self.bytes_read, to[0].len());
        let (from, mut to) = (from.map(|row| &row[..len]), to.map(|row| &mut row[..stride]));
        for group in &self.groups {
            let mut at = [group.from[0] as usize, group.from[1] as usize];
            if ahead != 0 {
                from.iter().for_each(|row| prefetch_line(row, ahead + at[0]));
            }
            let (steps, place) = (fixed_steps.unwrap_or(group.steps as usize), group.to as usize);
            let (bytes, mut weights) =
                patterns[group.pattern as usize..][..(steps + 1) * lanes].split_at(lanes);
            let bytes = recast::<S, _, S::u8s>(simd, Vector::<F, S>::from_slice(simd, bytes));
            let mut sums = [Vector::<F, S>::splat(simd, F::default()); N];
            while weights.len() >= fewest_shared.max(2 * lanes) {
                let (first, second) =
                    (F::load::<S, F>(simd, weights), F::load::<S, F>(simd, &weights[lanes..]));
                for (sum, row) in sums.iter_mut().zip(from) {
                    let window = stepper.load(row, at);
                    *sum = stepper.add::<F>(window, bytes, first, *sum);
                    *sum = stepper.add::<F>(window, bytes + step_bytes as u8, second, *sum);
                }
                (at, weights) = ([at[0] + 2 * step_bytes, at[1] + 2 * step_bytes], &weights[2 * lanes..]);
            }
            for weights in weights.chunks_exact(lanes) {
                for (sum, row) in sums.iter_mut().zip(from) {
                    *sum =
                        stepper.add::<F>(stepper.load(row, at), bytes, F::load::<S, F>(simd, weights), *sum);
                }
                at = [at[0] + step_bytes, at[1] + step_bytes];
            }
            for (sum, row) in sums.into_iter().zip(&mut to) {
                stepper.total::<F>(sum).store_slice(&mut row[place..place + lanes]);
            }
        }
    }
}
