//! Every SIMD level that this CPU has, against a slow reference in f64, on seeded random grids.

use std::array::from_fn;
use std::sync::Arc;

use fastrand::Rng;
use fearless_simd::Level;

use super::Warper;
use crate::kernel::{Missing, Rows, Samples, Scratch, Treatment};
use crate::memory::Buffer;
use crate::plan::{ObliqueGrid, Sampling, Warp};
use crate::sample::DType;
use crate::simd;

const NODATA: f64 = 120.0;

struct Job {
    warp: Warp,
    samples: Samples,
    treatment: Treatment,
    values: Vec<f64>,
}

impl Job {
    /// One volume, of whole numbers below `limit`. The grids share their centre, and so overlap.
    fn random(random: &mut Rng, sampling: Sampling, dtype: DType, limit: u8) -> Self {
        let input: [usize; 3] = from_fn(|_| random.usize(1..9));
        let longest = if random.u8(..8) == 0 { 150 } else { 12 };
        let output = [longest, 3, 3].map(|most| 2 * random.usize(..most) + 1);
        let map = input.map(|length| {
            let steps = output.map(|count| (2.0 * random.f64() - 1.0) * length as f64 / count as f64);
            let to_centre: f64 =
                steps.iter().zip(output).map(|(step, count)| step * (count / 2) as f64).sum();
            [steps[0], steps[1], steps[2], (length as f64 - 1.1) / 2.0 - to_centre]
        });
        let grid = Arc::new(ObliqueGrid::new(input, output, map).unwrap());
        let channels = [1, 1, 2, 3, 5][random.usize(..5)];
        let samples = Samples { planes: 1, channels, colour: false, from: dtype, to: dtype };
        let values =
            (0..input.iter().product::<usize>() * channels).map(|_| random.u8(..limit).into()).collect();
        Self {
            warp: Warp::new(grid, sampling, false).unwrap(),
            samples,
            treatment: Treatment::default(),
            values,
        }
    }

    /// In bands of a random height, each of which sees only the slices that it asks for.
    fn run(&self, level: Level, random: &mut Rng) -> Vec<f64> {
        let (dtype, mut scratch) = (self.samples.from, Scratch::default());
        let warper = Warper::at_level(level, &self.warp, self.samples, &self.treatment).unwrap();
        let input: Vec<u8> = self.values.iter().flat_map(|&value| dtype.bytes_of(value)).collect();
        let (input, framer) = (Buffer::copy_of(&input).unwrap(), &warper.framer);
        let mut frame = Buffer::zeroed(framer.output_rows * framer.output_row_bytes).unwrap();
        let all_rows = 0..framer.output_rows;
        framer
            .run(&Rows::whole(&&input[..], 0, framer.input_row_bytes), all_rows, &mut frame, &mut scratch)
            .unwrap();
        let mut output = Buffer::zeroed(warper.volume_rows * warper.output_row_bytes).unwrap();
        let (band, slice_bytes) =
            (random.usize(1..=warper.volume_rows), frame.len() / self.warp.frame_lengths()[2]);
        for (index, output) in output.chunks_mut(band * warper.output_row_bytes).enumerate() {
            let rows = index * band..warper.volume_rows.min((index + 1) * band);
            let seen = &frame[..self.warp.slices_read(rows.clone()) * slice_bytes];
            warper.run(seen, rows, output, &mut scratch).unwrap();
        }
        output.chunks(dtype.size()).map(|sample| dtype.value(sample)).collect()
    }

    /// Has `accepts` judge each output inside the input, given its nearest value and its weighted neighbours.
    fn check(&self, random: &mut Rng, accepts: impl Fn(f64, f64, &[(f64, f64)]) -> bool) {
        let (grid, channels) = (&self.warp.grid, self.samples.channels);
        let results: Vec<_> =
            simd::levels().into_iter().map(|(name, level)| (name, self.run(level, random))).collect();
        for at in 0..results[0].1.len() {
            let (row, column) = (at / channels / grid.output[0], at / channels % grid.output[0]);
            let position = from_fn(|axis| grid.row_start(row)[axis] + column as f64 * grid.map[axis][0]);
            if grid.inside(row).contains(&column) {
                let nearest = self.neighbours(Sampling::Nearest, position, at % channels)[0].0;
                let neighbours = self.neighbours(self.warp.sampling, position, at % channels);
                for (name, found) in &results {
                    let what = (name, self.warp.sampling, self.samples, self.treatment.missing);
                    assert!(
                        accepts(found[at], nearest, &neighbours),
                        "{} at {position:?} in {what:?}",
                        found[at]
                    );
                }
            }
        }
    }

    /// Values with their weights.
    fn neighbours(&self, sampling: Sampling, position: [f64; 3], channel: usize) -> Vec<(f64, f64)> {
        let lengths = self.warp.grid.input;
        let [along_i, along_j, along_k] = from_fn(|axis| weights(sampling, position[axis], lengths[axis]));
        let weighted = |voxel: usize| {
            let (i, row) = (voxel % lengths[0], voxel / lengths[0]);
            let weight = along_i[i] * along_j[row % lengths[1]] * along_k[row / lengths[1]];
            (self.values[voxel * self.samples.channels + channel], weight)
        };
        (0..lengths.iter().product()).map(weighted).filter(|&(_, weight)| weight != 0.0).collect()
    }
}

/// The weight of every input along one axis.
fn weights(sampling: Sampling, position: f64, length: usize) -> Vec<f64> {
    let (mut weights, length) = (vec![0.0; length], length as i64);
    for index in position as i64 - 30..position as i64 + 30 {
        let (distance, mirrored) = ((index as f64 - position).abs(), index.rem_euclid(2 * length));
        let input = match sampling {
            Sampling::Spline => mirrored.min(2 * length - 1 - mirrored),
            _ => index.clamp(0, length - 1),
        };
        weights[input as usize] += match sampling {
            Sampling::Nearest => f64::from(distance < 0.5),
            Sampling::Linear | Sampling::Vote => (1.0 - distance).max(0.0),
            Sampling::Cubic(a) if distance < 1.0 => {
                (a + 2.0) * distance.powi(3) - (a + 3.0) * distance.powi(2) + 1.0
            }
            Sampling::Cubic(a) if distance < 2.0 => a * (distance - 1.0) * (distance - 2.0).powi(2),
            Sampling::Cubic(_) => 0.0,
            Sampling::Spline => cardinal_spline(distance),
        };
    }
    weights
}

/// The spline that is 1 at 0, and 0 at the other whole numbers.
fn cardinal_spline(x: f64) -> f64 {
    let basis = |x: f64| ((2.0 - x).max(0.0).powi(3) - 4.0 * (1.0 - x).max(0.0).powi(3)) / 6.0;
    let coefficient = |knot: i32| 3f64.sqrt() * (3f64.sqrt() - 2.0).powi(knot.abs());
    (x as i32 - 2..=x as i32 + 2).map(|knot| coefficient(knot) * basis((x - f64::from(knot)).abs())).sum()
}

fn sum(neighbours: &[(f64, f64)]) -> f64 {
    neighbours.iter().map(|(value, weight)| value * weight).sum()
}

#[test]
fn every_type_is_sampled_as_the_formulas_say() {
    let random = &mut Rng::with_seed(1);
    for sampling in [Sampling::Nearest, Sampling::Linear, Sampling::Cubic(-0.75), Sampling::Spline] {
        for &dtype in DType::ALL[1..].iter().cycle().take(33) {
            let tolerance = match dtype {
                DType::F64 => 1e-6,
                DType::F32 => 1e-3,
                DType::F16 => 0.07,
                _ => 0.501,
            };
            let (lowest, highest) = dtype.bounds();
            Job::random(random, sampling, dtype, 100).check(random, |found, _, neighbours| {
                (found - sum(neighbours).clamp(lowest, highest)).abs() <= tolerance
            });
        }
    }
}

#[test]
fn the_heaviest_label_wins_unless_the_guard_keeps_the_nearest() {
    let random = &mut Rng::with_seed(2);
    for &dtype in DType::ALL[1..].iter().cycle().take(110) {
        let mut job = Job::random(random, Sampling::Vote, dtype, 4);
        // A long step along an axis of one output moves none, and can make the grid a coarser one.
        let ObliqueGrid { input, output, mut map, .. } = *job.warp.grid;
        (0..3).filter(|&axis| output[axis] == 1).for_each(|axis| map[axis][axis] = 1e4);
        job.warp = Warp::new(Arc::new(ObliqueGrid::new(input, output, map).unwrap()), Sampling::Vote, false)
            .unwrap();
        job.check(random, |found, nearest, neighbours| {
            let support = |label: f64| neighbours.iter().filter(|n| n.0 == label).map(|n| n.1).sum::<f64>();
            let is_heaviest = neighbours.iter().all(|&(label, _)| support(label) <= support(found) + 1e-6);
            is_heaviest || found == nearest && !job.warp.coarsens()
        });
    }
}

#[test]
fn missing_values_spread_shrink_or_stay() {
    let random = &mut Rng::with_seed(3);
    let nan = f64::NAN;
    let (spread, skip, keep) = (Missing::Spread, Missing::Skip, Missing::Keep);
    for (missing, mark) in
        [(spread, nan), (skip, nan), (keep, nan), (skip, NODATA), (keep, NODATA)].repeat(12)
    {
        let dtype = [DType::F32, DType::F64, DType::I16][random.usize(..if mark == NODATA { 3 } else { 2 })];
        let mut job = Job::random(random, Sampling::Linear, dtype, 100);
        job.values.iter_mut().filter(|value| **value < 25.0).for_each(|value| *value = mark);
        job.treatment = Treatment { missing, nodata: Some(mark), ..Treatment::default() };
        let is_mark = |value: f64| value.is_nan() || value == NODATA;
        job.check(random, |found, nearest, neighbours| {
            let valid: Vec<_> = neighbours.iter().copied().filter(|&(value, _)| !is_mark(value)).collect();
            let weight: f64 = valid.iter().map(|(_, weight)| weight).sum();
            let is_missing = match missing {
                Missing::Spread => valid.len() < neighbours.len(),
                Missing::Skip => weight < 0.1,
                Missing::Keep => is_mark(nearest),
            };
            let tolerance = if dtype.is_float() { 1e-3 } else { 0.501 };
            match is_missing {
                true => found == mark || found.is_nan() && mark.is_nan(),
                false => (found - sum(&valid) / weight).abs() <= tolerance,
            }
        });
    }
}

#[test]
fn antialiasing_adds_the_variance_that_a_stretched_triangle_has_over_a_plain_one() {
    for shrink in [1.2, 2.0, 3.7] {
        let map = [[shrink, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        let grid = Arc::new(ObliqueGrid::new([40, 1, 1], [20, 1, 1], map).unwrap());
        let table = Warp::new(grid, Sampling::Linear, true).unwrap().framing.axes[2].table(true).unwrap();
        let moment = |power| {
            table.row(10).iter().map(|tap| tap.weight * f64::from(tap.index).powi(power)).sum::<f64>()
        };
        assert!((moment(2) - moment(1).powi(2) - (shrink * shrink - 1.0) / 6.0).abs() < 1e-9, "at {shrink}");
    }
}

#[test]
fn holes_in_a_constant_stay_where_they_are_under_every_prefilter() {
    let random = &mut Rng::with_seed(4);
    for sampling in [Sampling::Linear, Sampling::Cubic(-0.5), Sampling::Spline].repeat(10) {
        let mark = if random.bool() { NODATA } else { f64::NAN };
        let mut job = Job::random(random, sampling, DType::F32, 4);
        job.warp = Warp::new(job.warp.grid.clone(), sampling, true).unwrap();
        job.values.iter_mut().for_each(|value| *value = if *value == 0.0 { mark } else { 50.0 });
        job.treatment = Treatment { missing: Missing::Keep, nodata: Some(mark), ..Treatment::default() };
        job.check(random, |found, nearest, _| {
            (found - nearest).abs() < 1e-3 || found.is_nan() && nearest.is_nan()
        });
    }
}

#[test]
fn passing_over_zeros_loses_no_lone_voxel() {
    let random = &mut Rng::with_seed(5);
    for sampling in [Sampling::Nearest, Sampling::Linear, Sampling::Cubic(-0.75)].repeat(10) {
        let mut job = Job::random(random, sampling, DType::F32, 1);
        let mut tilt = || 0.1 * random.f64() - 0.05;
        let map = [[0.7, tilt(), tilt(), -1.13], [tilt(), 0.6, tilt(), 0.2], [tilt(), tilt(), 1.0, 1.7]];
        let grid = Arc::new(ObliqueGrid::new([48, 8, 6], [70, 12, 3], map).unwrap());
        (job.warp, job.samples.channels) = (Warp::new(grid, sampling, false).unwrap(), 1);
        job.values = (0..48 * 8 * 6).map(|_| if random.usize(..800) == 0 { 99.0 } else { 0.0 }).collect();
        job.check(random, |found, _, neighbours| (found - sum(neighbours)).abs() < 1e-3);
    }
}
