//! Resizes the last axis by permuting: one load holds an input for each lane of a vector of outputs.
//!
//! The permute moves bytes, so it widens short integers as well, and such rows are read straight from
//! the input. Where the weights allow it, two taps of u8 share a lane and one integer multiply.
//!
//! Bounds checks would be a fifth of the loop. So rows are checked once, against what all groups reach.

#![allow(unsafe_code)]

use fearless_simd::{Level, dispatch, prelude::*, u8x16};

use super::cuts::{Lane, Load};
use super::lanes::{Real, Vector, is_current, prefetch_line, recast};
use super::patterns::{Group, Patterns};

/// Rows that share each load of weights.
pub(super) const ROWS: usize = 4;

/// The rows that go through the kernel together.
pub(super) struct Quartet<'a> {
    pub rows: [&'a [u8]; ROWS],
    /// Rows to ask for meanwhile, where the input is not in cache.
    pub next: Option<[&'a [u8]; ROWS]>,
}

/// One step of a group. `lane` and `load` must be constants, so that the compiler makes a loop for each.
#[derive(Clone, Copy)]
struct Stepper<S: Simd> {
    simd: S,
    lane: Lane,
    load: Load,
    kept: S::mask8s,
}

/// What a group has loaded. Only `Load::Two` has a second vector.
type Loaded<S> = [<S as Simd>::u8s; 2];

impl<S: Simd> Stepper<S> {
    /// # Safety
    ///
    /// `row` has a window at each of `from`.
    #[inline(always)]
    unsafe fn load(self, row: &[u8], from: [usize; 2]) -> Loaded<S> {
        let (simd, len) = (self.simd, self.load.window_bytes(S::u8s::LEN));
        // SAFETY: the caller says so.
        let [first, second] =
            unsafe { [row.get_unchecked(from[0]..from[0] + len), row.get_unchecked(from[1]..from[1] + len)] };
        if self.load == Load::Halves {
            return [recast(simd, u8x16::from_slice(simd, first).combine(u8x16::from_slice(simd, second)));
                2];
        }
        [
            S::u8s::from_slice(simd, &first[..S::u8s::LEN]),
            S::u8s::from_slice(simd, &first[len - S::u8s::LEN..]),
        ]
    }

    /// Adds one weighted permute of a window to `sum`, whose lanes are i32 for `Lane::Pair`.
    #[inline(always)]
    fn add<F: Real>(
        self,
        [first, second]: Loaded<S>,
        bytes: S::u8s,
        weights: Vector<F, S>,
        sum: Vector<F, S>,
    ) -> Vector<F, S> {
        let simd = self.simd;
        // A zero weight only pads the pattern, and must not spread a NaN.
        let dropped: S::u8s = match self.lane {
            Lane::Real => recast(simd, weights.simd_eq(F::default()).to_vector()),
            _ => recast(simd, (!self.kept).to_vector()),
        };
        let samples = match self.load {
            // Only AVX2 has halves, and its shuffle gives 0 for an index with the top bit set.
            Load::Halves => first.swizzle_dyn_within_blocks(bytes | dropped),
            Load::One => first.swizzle_dyn(bytes) & !dropped,
            Load::Two => first.concat_swizzle_dyn(second, bytes) & !dropped,
        };
        match self.lane {
            Lane::Pair => {
                let products =
                    S::i16s::from_bytes(samples).pairwise_dot_product(recast::<S, _, S::i16s>(simd, weights));
                recast(simd, recast::<S, _, S::i32s>(simd, sum) + products)
            }
            Lane::Integer(_) => {
                recast::<S, _, Vector<F, S>>(simd, S::i32s::from_bytes(samples).to_float::<S::f32s>())
                    .mul_add(weights, sum)
            }
            Lane::Real => recast::<S, _, Vector<F, S>>(simd, samples).mul_add(weights, sum),
        }
    }

    /// What `add` has summed.
    #[inline(always)]
    fn total<F: Real>(self, sum: Vector<F, S>) -> Vector<F, S> {
        match self.lane {
            Lane::Pair => recast(self.simd, recast::<S, _, S::i32s>(self.simd, sum).to_float::<S::f32s>()),
            _ => sum,
        }
    }
}

/// How the steps of a group are looped over. These too must be constants.
#[derive(Clone, Copy)]
struct Steps {
    per_load: usize,
    fixed: Option<usize>,
}

impl Patterns {
    /// Makes `ROWS` rows of `to`, `stride` apart. Each has room for a vector past its samples.
    pub(super) fn run<F: Real>(&self, level: Level, from: &Quartet, to: &mut [F], stride: usize) {
        match self.lane {
            Lane::Pair if const { size_of::<F>() == 4 } => {
                dispatch!(level, simd => self.run_with(simd, Lane::Pair, from, to, stride))
            }
            Lane::Integer(of) if const { size_of::<F>() == 4 } => {
                dispatch!(level, simd => self.run_with(simd, Lane::Integer(of), from, to, stride))
            }
            _ => dispatch!(level, simd => self.run_with(simd, Lane::Real, from, to, stride)),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd, F: Real>(&self, simd: S, lane: Lane, from: &Quartet, to: &mut [F], stride: usize) {
        let kept = S::mask8s::from_bitmask(simd, lane.kept_bytes());
        match *Load::all(S::u8s::LEN) {
            [_, load] if load == self.load => {
                self.run_steps(Stepper { simd, lane, load, kept }, from, to, stride)
            }
            [load, ..] => self.run_steps(Stepper { simd, lane, load, kept }, from, to, stride),
            [] => {}
        }
    }

    #[inline(always)]
    fn run_steps<S: Simd, F: Real>(&self, stepper: Stepper<S>, from: &Quartet, to: &mut [F], stride: usize) {
        macro_rules! run {
            ($per_load:expr, $fixed:expr) => {
                self.run_rows(stepper, Steps { per_load: $per_load, fixed: $fixed }, from, to, stride)
            };
        }
        if const { !is_current::<S>() } {
            return run!(1, None);
        }
        match (self.steps_per_load, self.fixed_steps) {
            (_, Some(1)) if stepper.lane == Lane::Pair => run!(1, Some(1)),
            (1, Some(2)) if stepper.lane != Lane::Pair => run!(1, Some(2)),
            (1, Some(4)) if stepper.lane == Lane::Real => run!(1, Some(4)),
            (1, _) => run!(1, None),
            (_, Some(2)) => run!(2, Some(2)),
            (_, Some(4)) => run!(2, Some(4)),
            _ => run!(2, None),
        }
    }

    #[inline(always)]
    fn run_rows<S: Simd, F: Real>(
        &self,
        stepper: Stepper<S>,
        steps: Steps,
        from: &Quartet,
        to: &mut [F],
        stride: usize,
    ) {
        let lanes = Vector::<F, S>::LEN;
        assert!(self.shape == (lanes, size_of::<F>()) && stride >= self.samples_written);
        let (patterns, has_gaps) = (bytemuck::cast_slice::<_, F>(&self.patterns), self.has_gaps);
        let (len, [a, b, c, d]) = (self.bytes_read, from.rows);
        let rows = [&a[..len], &b[..len], &c[..len], &d[..len]];
        let (a, rest) = to.split_at_mut(stride);
        let (b, rest) = rest.split_at_mut(stride);
        let (c, rest) = rest.split_at_mut(stride);
        let mut to = [a, b, c, &mut rest[..stride]];
        let (next, step_bytes) = (from.next, self.step_bytes as u8);
        for group in &self.groups {
            if let Some(next) = next {
                next.iter().for_each(|row| prefetch_line(row, group.from[0] as usize));
            }
            let (first, second, half) = (group.to[0] as usize, group.to[1] as usize, lanes / 2);
            // SAFETY: the group is one of those that the lengths above were taken from.
            unsafe {
                let sums = sum_group(stepper, steps, group, patterns, step_bytes, rows);
                for (sum, row) in sums.iter().zip(&mut to) {
                    sum.store_slice(row.get_unchecked_mut(first..first + lanes));
                }
                if stepper.load == Load::Halves && has_gaps {
                    for (sum, row) in sums.iter().zip(&mut to) {
                        row.get_unchecked_mut(second..second + half).copy_from_slice(&sum.as_slice()[half..]);
                    }
                }
            }
        }
    }
}

/// # Safety
///
/// `patterns` and `step_bytes` are the group's, and `rows` are as long as it reads.
#[inline(always)]
unsafe fn sum_group<S: Simd, F: Real>(
    stepper: Stepper<S>,
    steps: Steps,
    group: &Group,
    patterns: &[F],
    step_bytes: u8,
    rows: [&[u8]; ROWS],
) -> [Vector<F, S>; ROWS] {
    let (simd, lanes) = (stepper.simd, Vector::<F, S>::LEN);
    let (start, count) = (group.pattern as usize * lanes, steps.fixed.unwrap_or(group.steps as usize));
    // SAFETY: the caller says so, here and for the loads.
    let (bytes, weights) =
        unsafe { patterns.get_unchecked(start..start + (count + 1) * lanes) }.split_at(lanes);
    let bytes = recast::<S, _, S::u8s>(simd, Vector::<F, S>::from_slice(simd, bytes));
    let mut sums = [Vector::<F, S>::splat(simd, F::default()); ROWS];
    let mut from = [group.from[0] as usize, group.from[1] as usize];
    macro_rules! load_and_add {
        ($weights:expr, $steps:expr) => {
            for (sum, row) in sums.iter_mut().zip(rows) {
                let window = unsafe { stepper.load(row, from) };
                for step in 0..$steps {
                    let weights = Vector::<F, S>::from_slice(simd, &$weights[step * lanes..][..lanes]);
                    *sum = stepper.add::<F>(window, bytes + step as u8 * step_bytes, weights, *sum);
                }
            }
        };
    }
    let loads = weights.chunks_exact(steps.per_load * lanes);
    let (odd, advance) = (loads.remainder(), steps.per_load * usize::from(step_bytes));
    for weights in loads {
        load_and_add!(weights, steps.per_load);
        from = [from[0] + advance, from[1] + advance];
    }
    if steps.per_load > 1 && odd.len() == lanes {
        load_and_add!(odd, 1);
    }
    for sum in &mut sums {
        *sum = stepper.total::<F>(*sum);
    }
    sums
}
