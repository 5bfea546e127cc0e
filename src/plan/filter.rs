//! The weights of each mode, in f64. docs/operators.md states the formulas.

use std::f64::consts::PI;

use super::grid::{Edge, Grid, Placement};
use super::table::{Table, Tap};
use super::whole::{ceil, floor, round};
use crate::error::Result;
use crate::memory;

/// The parameter of Keys' cubic in PyTorch and OpenCV.
pub(super) const PYTORCH_CUBIC: f64 = -0.75;
/// The same in Pillow, which PyTorch follows when it antialiases.
pub(super) const PILLOW_CUBIC: f64 = -0.5;
/// Past this many samples f32 no longer tells neighbours apart, and whole ratios would misplace data.
const LONGEST_IN_F32: usize = 1 << 22;
/// A position is a few roundings of 2⁻⁵³ away from the truth, relative to its terms. This allows 36.
const POSITION_ERROR: f64 = 4e-15;

/// Input indices, each with its weight.
type Weights = Vec<(i64, f64)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Filter {
    /// PyTorch's `nearest`.
    Floor,
    Nearest,
    Linear,
    Cubic,
    /// Antialiased: the taper widens with the step.
    Stretched(Taper),
    /// PyTorch's `area`, which is adaptive average pooling.
    Pooled,
    Overlap,
    Spline,
    /// Before a warp that shrinks by this much: what antialiasing adds to the interpolation.
    Smoothing(Taper, f64),
    /// Before a warp: the coefficients of the spline through the samples.
    SplineCoefficients,
}

/// How the weight of an antialiased filter falls with distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Taper {
    Triangle,
    Cubic,
    Lanczos,
}

impl Taper {
    fn radius(self) -> f64 {
        match self {
            Self::Triangle => 1.0,
            Self::Cubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    #[inline(always)]
    fn weight(self, distance: f64) -> f64 {
        match self {
            _ if distance == 0.0 => 1.0,
            _ if distance >= self.radius() || round(distance) == distance => 0.0,
            Self::Triangle => 1.0 - distance,
            Self::Cubic => keys(distance, PILLOW_CUBIC),
            Self::Lanczos => {
                let angle = PI * distance;
                3.0 * angle.sin() * (angle / 3.0).sin() / (angle * angle)
            }
        }
    }
}

impl Filter {
    pub(super) fn most_taps(self, grid: &Grid, precise: bool) -> usize {
        let taps = match self {
            Self::Floor | Self::Nearest => 1,
            Self::Linear => 2,
            Self::Cubic => 4,
            Self::Stretched(taper) => (2.0 * taper.radius() * grid.step.max(1.0) + 1.0) as usize,
            Self::Pooled => grid.input / grid.before_canvas().output + 2,
            Self::Overlap => (grid.step + 2.0) as usize,
            Self::Spline => 2 * spline_radius(precise) as usize,
            Self::Smoothing(taper, shrink) => (2.0 * taper.radius() * shrink.ceil() + 1.0) as usize,
            Self::SplineCoefficients => 2 * spline_radius(precise) as usize + 1,
        };
        taps.min(grid.input)
    }

    /// Outputs outside the input are filled in later. Going forward they copy the nearest
    /// sample, so that kernels need not know of them; going `backward` they pass nothing on.
    pub(super) fn table(self, grid: &Grid, precise: bool, backward: bool) -> Result<Table> {
        let (inside, resized, shift) = (grid.inside(), &grid.before_canvas(), grid.shift());
        let mut weights = memory::with_capacity(self.most_taps(grid, precise) + 2)?;
        Table::build(grid.input, grid.output, self.most_taps(grid, precise), |output, taps| {
            weights.clear();
            let sample = (output as i64 + shift).clamp(0, resized.output as i64 - 1) as usize;
            if inside.contains(&output) {
                self.weights(resized, sample, precise, &mut weights);
            } else if !backward {
                Self::Nearest.weights(resized, sample, precise, &mut weights);
            }
            // Clamping and reflecting send several weights to one sample.
            if !weights.is_sorted_by_key(|&(index, _)| index) {
                weights.sort_by_key(|&(index, _)| index);
            }
            for same in weights.chunk_by(|a, b| a.0 == b.0) {
                let weight: f64 = same.iter().map(|&(_, weight)| weight).sum();
                if weight != 0.0 {
                    taps.push(Tap { index: same[0].0 as u32, weight });
                }
            }
        })
    }

    /// Appends the inputs of one output, each with its weight.
    #[inline(always)]
    fn weights(self, grid: &Grid, output: usize, precise: bool, weights: &mut Weights) {
        let point = Point::new(grid, output);
        let Point { x, below, .. } = point;
        match self {
            Self::Floor => weights.push((point.floor_as_pytorch(), 1.0)),
            Self::Nearest => weights.push((point.nearest_as_pytorch(), 1.0)),
            // No output lies a whole sample outside, so a mirror too shows the edge sample there.
            Self::Linear if x <= 0.0 || below >= grid.input as i64 - 1 => {
                weights.push((point.clamp(below), 1.0))
            }
            Self::Linear => {
                weights.extend([(below, 1.0 - (x - below as f64)), (below + 1, x - below as f64)])
            }
            Self::Cubic => {
                let weight = |index: i64| keys((index as f64 - x).abs(), PYTORCH_CUBIC);
                weights.extend((below - 1..below + 3).map(|index| (point.fold(index), weight(index))));
            }
            Self::Stretched(taper) => point.stretched(taper, weights),
            Self::Pooled => point.pooled(weights),
            Self::Overlap => point.overlap(weights),
            Self::Spline => point.spline(spline_radius(precise), weights),
            Self::Smoothing(taper, shrink) => point.smoothing(taper, shrink, weights),
            Self::SplineCoefficients => point.spline_coefficient(spline_radius(precise), weights),
        }
    }

    pub(super) fn has_negative_weights(self) -> bool {
        matches!(self, Self::Cubic | Self::Spline | Self::Stretched(Taper::Cubic | Taper::Lanczos))
            || matches!(self, Self::SplineCoefficients | Self::Smoothing(Taper::Cubic, _))
    }

    /// Whether it changes samples that stay where they are.
    pub(super) fn is_prefilter(self) -> bool {
        matches!(self, Self::Smoothing(..) | Self::SplineCoefficients)
    }
}

/// Where one output lies among the inputs.
struct Point<'a> {
    grid: &'a Grid,
    output: usize,
    x: f64,
    below: i64,
    tolerance: f64,
}

impl<'a> Point<'a> {
    #[inline(always)]
    fn new(grid: &'a Grid, output: usize) -> Self {
        let position = grid.position(output);
        let tolerance = POSITION_ERROR * (position.abs() + grid.offset.abs() + grid.step + 1.0);
        let point = Self { grid, output, x: position, below: 0, tolerance };
        let x = point.snap(position);
        Self { x, below: floor(x), ..point }
    }

    /// Rounding must not leave a sliver of weight on a neighbour, which may be a NaN.
    fn snap(&self, x: f64) -> f64 {
        if (x - round(x)).abs() <= self.tolerance { round(x) } else { x }
    }

    fn clamp(&self, index: i64) -> i64 {
        index.clamp(0, self.grid.input as i64 - 1)
    }

    /// The sample that stands in for `index`, which may lie outside.
    fn fold(&self, index: i64) -> i64 {
        match self.grid.edge {
            Edge::Auto => self.clamp(index),
            Edge::Reflect => reflect(index, self.grid.input as i64),
        }
    }

    /// Weighs the indices from `first` to `last`. Those outside are dropped, unless the edge is mirrored.
    fn weigh(&self, first: i64, last: i64, weight: impl Fn(i64) -> f64, weights: &mut Weights) {
        match self.grid.edge {
            Edge::Auto => {
                weights.extend((self.clamp(first)..self.clamp(last) + 1).map(|at| (at, weight(at))))
            }
            Edge::Reflect => weights.extend((first..=last).map(|at| (self.fold(at), weight(at)))),
        }
        self.normalise(weights);
    }

    fn nearest(&self) -> i64 {
        self.clamp(floor(self.snap(self.x + 0.5)))
    }

    /// PyTorch finds it in f32, which settles ties.
    fn nearest_as_pytorch(&self) -> i64 {
        let Grid { input, output, step, placement, .. } = *self.grid;
        if placement != Placement::HalfPixel || input.max(output) >= LONGEST_IN_F32 {
            return self.nearest();
        }
        let centre = (self.output as f64 + 0.5) * f64::from(step as f32);
        self.clamp(centre as f32 as i64)
    }

    /// In f32 too, except that a whole ratio repeats every input equally.
    fn floor_as_pytorch(&self) -> i64 {
        let Grid { input, output, step, .. } = *self.grid;
        if output % input == 0 && self.snap(step * output as f64) == input as f64 {
            return (self.output / (output / input)) as i64;
        }
        self.clamp((self.output as f32 * step as f32) as i64)
    }

    fn stretched(&self, taper: Taper, weights: &mut Weights) {
        let stretch = self.grid.step.max(1.0);
        let radius = taper.radius() * stretch;
        let weight = |index: i64| taper.weight(self.snap((index as f64 - self.x).abs() / stretch));
        self.weigh(ceil(self.x - radius), floor(self.x + radius), weight, weights);
    }

    fn pooled(&self, weights: &mut Weights) {
        let (inputs, outputs, output) = (self.grid.input as u64, self.grid.output as u64, self.output as u64);
        let (start, end) = (output * inputs / outputs, ((output + 1) * inputs).div_ceil(outputs));
        weights.extend((start..end).map(|index| (index as i64, 1.0 / (end - start) as f64)));
    }

    fn overlap(&self, weights: &mut Weights) {
        // Shifted by a half, so that input `i` spans `i..i + 1`.
        let (centre, half) = (self.x + 0.5, self.grid.step / 2.0);
        let (start, end) = (self.snap(centre - half), self.snap(centre + half));
        let overlap = |index: i64| (end.min(index as f64 + 1.0) - start.max(index as f64)).max(0.0);
        self.weigh(start.floor() as i64, end.floor() as i64, overlap, weights);
    }

    fn spline(&self, radius: i64, weights: &mut Weights) {
        let inputs = self.grid.input as i64;
        if self.x.fract() == 0.0 {
            return weights.push((reflect(self.below, inputs), 1.0));
        }
        let around = self.below + 1 - radius..=self.below + radius;
        weights.extend(around.map(|index| (reflect(index, inputs), cardinal_spline(self.x - index as f64))));
        self.normalise(weights);
    }

    /// A triangle of whole width, once it is interpolated linearly, is exactly `stretched`. Between two
    /// whole widths they are mixed so that the variance, which grows with the square, is right.
    fn smoothing(&self, taper: Taper, shrink: f64, weights: &mut Weights) {
        let (centre, narrow, wide) = (self.clamp(self.below), shrink.floor(), shrink.floor() + 1.0);
        let share = (shrink * shrink - narrow * narrow) / (wide * wide - narrow * narrow);
        let weight = |index: i64| {
            let at_width = |width: f64| taper.weight((index - centre).abs() as f64 / width) / width;
            (1.0 - share) * at_width(narrow) + share * at_width(wide)
        };
        let radius = (taper.radius() * shrink.ceil()) as i64;
        let around = self.clamp(centre - radius)..=self.clamp(centre + radius);
        weights.extend(around.map(|index| (index, weight(index))));
        self.normalise(weights);
    }

    /// The prefilter of `cardinal_spline` alone, at a whole position.
    fn spline_coefficient(&self, radius: i64, weights: &mut Weights) {
        let weight = |knot: i64| (3f64.sqrt() - 2.0).powi(knot.abs() as i32);
        let index = |knot: i64| reflect(self.below + knot, self.grid.input as i64);
        weights.extend((-radius..=radius).map(|knot| (index(knot), weight(knot))));
        self.normalise(weights);
    }

    /// Scales the weights to sum to 1. Where they sum to next to nothing, the nearest input stands in.
    fn normalise(&self, weights: &mut Weights) {
        let sum: f64 = weights.iter().map(|&(_, weight)| weight).sum();
        if sum > 1e-9 {
            weights.iter_mut().for_each(|(_, weight)| *weight /= sum);
        } else {
            weights.clear();
            weights.push((self.nearest(), 1.0));
        }
    }
}

/// Keys' cubic convolution kernel, for a distance up to 2.
fn keys(distance: f64, a: f64) -> f64 {
    if distance <= 1.0 {
        ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
    } else {
        a * (distance - 1.0) * (distance - 2.0) * (distance - 2.0)
    }
}

/// The spline's weights fall by a factor of 3.7 per sample, to 1e-7 or 1e-16 at this radius.
fn spline_radius(precise: bool) -> i64 {
    if precise { 28 } else { 12 }
}

/// The cubic B-spline convolved with its prefilter, whose taps are √3·(√3 − 2)^|k|.
fn cardinal_spline(x: f64) -> f64 {
    let root = 3f64.sqrt();
    let below = x.floor() as i32;
    let term = |knot: i32| {
        let distance = (x - f64::from(knot)).abs();
        let spline = ((2.0 - distance).powi(3) - 4.0 * (1.0 - distance).max(0.0).powi(3)) / 6.0;
        spline * root * (root - 2.0).powi(knot.abs())
    };
    (below - 1..=below + 2).map(term).sum()
}

/// Mirrors an index about the outer edges of the first and last samples.
fn reflect(index: i64, length: i64) -> i64 {
    let folded = index.rem_euclid(2 * length);
    folded.min(2 * length - 1 - folded)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks one row of the half-pixel table against weights for every input, which are scaled to sum to 1.
    #[track_caller]
    fn check(filter: Filter, outputs: usize, output: usize, expected: &[f64]) {
        let step = expected.len() as f64 / outputs as f64;
        let grid = Grid::fixed(expected.len(), outputs, step, (step - 1.0) / 2.0).unwrap();
        let (table, total) = (filter.table(&grid, true, false).unwrap(), expected.iter().sum::<f64>());
        let mut found = vec![0.0; expected.len()];
        table.row(output).iter().for_each(|tap| found[tap.index as usize] = tap.weight * total);
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{found:?}");
        assert_eq!(table.row(output).len(), expected.iter().filter(|&&weight| weight != 0.0).count());
    }

    #[test]
    fn the_nearest_modes_differ_by_half_an_output() {
        check(Filter::Floor, 2, 1, &[0.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
        check(Filter::Nearest, 2, 1, &[0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    }

    #[test]
    fn linear_holds_the_edge_and_leaves_no_sliver() {
        check(Filter::Linear, 6, 0, &[1.0, 0.0, 0.0]);
        check(Filter::Linear, 6, 1, &[3.0, 1.0, 0.0]);
        check(Filter::Linear, 9, 4, &[0.0, 1.0, 0.0]);
    }

    #[test]
    fn cubic_folds_outer_taps_onto_the_edge() {
        check(Filter::Cubic, 8, 3, &[-27.0, 225.0, 67.0, -9.0]);
        check(Filter::Cubic, 8, 1, &[-27.0 + 225.0, 67.0, -9.0, 0.0]);
    }

    #[test]
    fn a_stretched_filter_drops_outer_taps() {
        check(Filter::Stretched(Taper::Triangle), 3, 1, &[0.0, 1.0, 3.0, 3.0, 1.0, 0.0]);
        check(Filter::Stretched(Taper::Triangle), 3, 0, &[3.0, 3.0, 1.0, 0.0, 0.0, 0.0]);
        check(Filter::Stretched(Taper::Cubic), 8, 3, &[-9.0, 111.0, 29.0, -3.0]);
    }

    #[test]
    fn a_mirrored_edge_folds_outer_taps_back() {
        let first_row = |filter: Filter, inputs: usize, outputs: usize| {
            let mut grid = Grid::centred(inputs, outputs, inputs as f64 / outputs as f64).unwrap();
            grid.edge = Edge::Reflect;
            Vec::from_iter(filter.table(&grid, true, false).unwrap().row(0).iter().map(|tap| tap.weight))
        };
        assert_eq!(first_row(Filter::Stretched(Taper::Triangle), 6, 3), [0.5, 0.375, 0.125]);
        assert_eq!(first_row(Filter::Cubic, 4, 8), [(67.0 + 225.0) / 256.0, (-9.0 - 27.0) / 256.0]);
    }

    #[test]
    fn lanczos_is_a_sinc_under_a_sinc() {
        for (distance, expected) in [(0.5, 6.0), (1.5, -4.0 / 3.0), (2.5, 0.24), (2.0, 0.0), (3.5, 0.0)] {
            assert!((Taper::Lanczos.weight(distance) * PI * PI - expected).abs() < 1e-12, "at {distance}");
        }
    }

    #[test]
    fn pooling_counts_a_shared_input_in_full_and_overlap_in_part() {
        check(Filter::Pooled, 2, 0, &[1.0, 1.0, 1.0, 0.0, 0.0]);
        check(Filter::Overlap, 2, 0, &[2.0, 2.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn the_spline_interpolates_and_reflects() {
        let halfway = (10.0 - 3.0 * 3f64.sqrt()) / 8.0;
        for (x, expected) in [(0.0, 1.0), (1.0, 0.0), (-4.0, 0.0), (0.5, halfway)] {
            assert!((cardinal_spline(x) - expected).abs() < 1e-12, "at {x}");
        }
        assert_eq!([-2, -1, 0, 2, 3, 4, 6].map(|index| reflect(index, 3)), [1, 0, 0, 2, 2, 1, 0]);
    }
}
