//! The weights of each mode, in f64. docs/operators.md states the formulas.

use std::f64::consts::PI;

use super::grid::{Grid, Placement};
use super::table::{Table, Tap};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Filter {
    /// PyTorch's `nearest`.
    Floor,
    Nearest,
    Linear,
    Cubic,
    /// Antialiased: the window widens with the step.
    Stretched(Window),
    /// PyTorch's `area`, which is adaptive average pooling.
    Pooled,
    Overlap,
    Spline,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Window {
    Triangle,
    Cubic,
    Lanczos,
}

impl Window {
    fn radius(self) -> f64 {
        match self {
            Self::Triangle => 1.0,
            Self::Cubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        match self {
            _ if distance == 0.0 => 1.0,
            _ if distance >= self.radius() || distance.fract() == 0.0 => 0.0,
            Self::Triangle => 1.0 - distance,
            Self::Cubic => keys(distance, -0.5),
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
            Self::Stretched(window) => (2.0 * window.radius() * grid.step.max(1.0)) as usize + 1,
            Self::Pooled => grid.input / grid.output + 2,
            Self::Overlap => grid.step as usize + 2,
            Self::Spline => 2 * spline_radius(precise) as usize,
        };
        taps.min(grid.input)
    }

    /// Outputs outside the input are filled in later. Going forward they copy the nearest
    /// sample, so that kernels need not know of them; going `backward` they pass nothing on.
    pub(super) fn table(self, grid: &Grid, precise: bool, backward: bool) -> Result<Table> {
        let inside = grid.inside();
        let mut weights = Vec::new();
        Table::build(grid.input, grid.output, self.most_taps(grid, precise), |output, taps| {
            weights.clear();
            if inside.contains(&output) {
                self.weights(grid, output, precise, &mut weights);
            } else if !backward {
                Self::Nearest.weights(grid, output, precise, &mut weights);
            }
            // Clamping and reflecting send several weights to one sample.
            weights.sort_by_key(|&(index, _)| index);
            for same in weights.chunk_by(|a, b| a.0 == b.0) {
                let weight: f64 = same.iter().map(|&(_, weight)| weight).sum();
                if weight != 0.0 {
                    taps.push(Tap { index: same[0].0 as u32, weight });
                }
            }
        })
    }

    /// Appends the inputs of one output, each with its weight.
    fn weights(self, grid: &Grid, output: usize, precise: bool, weights: &mut Vec<(i64, f64)>) {
        let (inputs, outputs) = (grid.input as i64, grid.output as i64);
        let clamp = |index: i64| index.clamp(0, inputs - 1);
        let position = grid.position(output);
        // Rounding must not leave a sliver of weight on a neighbour, which may be a NaN.
        let tolerance = 4e-15 * (position.abs() + grid.offset.abs() + grid.step + 1.0);
        let snap = |x: f64| if (x - x.round()).abs() <= tolerance { x.round() } else { x };
        let x = snap(position);
        let below = x.floor() as i64;
        let nearest = || (clamp(snap(x + 0.5).floor() as i64), 1.0);
        match self {
            Self::Floor if outputs % inputs == 0 && snap(grid.step * outputs as f64) == inputs as f64 => {
                weights.push((output as i64 / (outputs / inputs), 1.0));
            }
            Self::Floor => weights.push((clamp((output as f32 * grid.step as f32) as i64), 1.0)),
            // Past 2²², f32 no longer tells neighbours apart, and whole ratios would misplace data.
            Self::Nearest if grid.placement == Placement::HalfPixel && inputs.max(outputs) < 1 << 22 => {
                let centre = (output as f64 + 0.5) * f64::from(grid.step as f32);
                weights.push((clamp(centre as f32 as i64), 1.0));
            }
            Self::Nearest => weights.push(nearest()),
            Self::Linear if x <= 0.0 || below >= inputs - 1 => weights.push((clamp(below), 1.0)),
            Self::Linear => weights.extend([(below, 1.0 - x.fract()), (below + 1, x.fract())]),
            Self::Cubic => {
                let around = below - 1..=below + 2;
                weights.extend(around.map(|index| (clamp(index), keys((index as f64 - x).abs(), -0.75))));
            }
            Self::Stretched(window) => {
                let stretch = grid.step.max(1.0);
                let radius = window.radius() * stretch;
                let around = clamp((x - radius).ceil() as i64)..=clamp((x + radius).floor() as i64);
                let weight = |index: i64| window.weight(snap((index as f64 - x).abs() / stretch));
                weights.extend(around.map(|index| (index, weight(index))));
                normalise(weights, nearest());
            }
            Self::Pooled => {
                let edge = |output: usize| output as u64 * inputs as u64;
                let (start, end) = (edge(output) / outputs as u64, edge(output + 1).div_ceil(outputs as u64));
                weights.extend((start..end).map(|index| (index as i64, 1.0 / (end - start) as f64)));
            }
            Self::Overlap => {
                // Shifted by a half, so that input `i` spans `i..i + 1`.
                let (start, end) = (snap(x + 0.5 - grid.step / 2.0), snap(x + 0.5 + grid.step / 2.0));
                let overlap = |index: i64| (end.min(index as f64 + 1.0) - start.max(index as f64)).max(0.0);
                weights
                    .extend((clamp(start as i64)..=clamp(end as i64)).map(|index| (index, overlap(index))));
                normalise(weights, nearest());
            }
            Self::Spline if x.fract() == 0.0 => weights.push((reflect(below, inputs), 1.0)),
            Self::Spline => {
                let radius = spline_radius(precise);
                let around = below + 1 - radius..=below + radius;
                let weight = |index: i64| cardinal_spline(x - index as f64);
                weights.extend(around.map(|index| (reflect(index, inputs), weight(index))));
                normalise(weights, nearest());
            }
        }
    }
}

/// Scales the weights to sum to 1. Where they sum to nothing, `fallback` stands in.
fn normalise(weights: &mut Vec<(i64, f64)>, fallback: (i64, f64)) {
    let sum: f64 = weights.iter().map(|&(_, weight)| weight).sum();
    if sum > 1e-9 {
        weights.iter_mut().for_each(|(_, weight)| *weight /= sum);
    } else {
        *weights = vec![fallback];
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
