//! Every SIMD level that this CPU has, against a slow reference in f64, on seeded random jobs.

mod labels;
mod missing;

use fastrand::Rng;

use fearless_simd::Level;

use super::{Resampler, Rows, Samples, Scratch, Treatment, lanes};
use crate::memory::Buffer;
use crate::plan::{Coords, Method, Mode, Operator, Table, Target};
use crate::sample::DType;
use crate::simd;

const BLENDS: [Mode; 6] = [Mode::Auto, Mode::Linear, Mode::Cubic, Mode::Lanczos, Mode::Area, Mode::BSpline];
const TYPES: [DType; 14] = {
    use DType::*;
    [U8, U8, U8, F32, F32, I8, U16, I16, U32, I32, U64, I64, F16, F64]
};

struct Job {
    operator: Operator,
    samples: Samples,
    treatment: Treatment,
    values: Vec<f64>,
}

impl Job {
    fn random(random: &mut Rng, modes: &[Mode]) -> Self {
        let longest: &[usize] =
            [&[700][..], &[40, 150], &[9, 12, 40], &[250, 30], &[3, 9000]][random.usize(..42) / 10];
        let lengths: Vec<usize> = longest.iter().map(|&most| random.usize(1..=most)).collect();
        let size = lengths.iter().map(|&n| {
            [n, 2 * n, n.div_ceil(2), random.usize(1..=n.div_ceil(5)), random.usize(1..2 * n + 3)]
                [random.usize(..5)]
        });
        let size = size.collect();
        let coords = [Coords::HalfPixel, Coords::AlignCorners, Coords::Asymmetric][random.usize(..3)];
        let (mode, dtype) = (modes[random.usize(..modes.len())], TYPES[random.usize(..TYPES.len())]);
        let grids = Target::Size(size).grids(&lengths, coords, false).unwrap();
        let mut operator =
            Operator::new(&grids, mode, mode.accepts_antialias() && random.bool(), random.bool()).unwrap();
        if mode != Mode::Label && matches!(dtype, DType::F32 | DType::F64) && random.bool() {
            operator = operator.transposed().unwrap();
        }
        let channels = [1, 1, 2, 3, 3, 4, 7, 19][random.usize(..8)];
        let samples = Samples { planes: random.usize(1..4), channels, colour: false, from: dtype, to: dtype };
        let (lowest, highest) = if dtype.is_float() { (-1.0, 1.0) } else { dtype.bounds() };
        let (lowest, highest) = (lowest.max(-1e12), highest.min(1e12));
        let len = samples.planes * channels * operator.lengths().0.iter().product::<usize>();
        let values = (0..len)
            .map(|_| dtype.value(&dtype.bytes_of(lowest + random.f64() * (highest - lowest))))
            .collect();
        Self { operator, samples, treatment: Treatment::default(), values }
    }

    /// In bands of random heights, each of which sees only the rows that it asks for.
    fn run(&self, level: Level, random: &mut Rng) -> Vec<f64> {
        let dtype = self.samples.from;
        let resampler =
            Resampler::at_level(level, &self.operator, self.samples, self.treatment.clone()).unwrap();
        let input: Vec<u8> = self.values.iter().flat_map(|&value| dtype.bytes_of(value)).collect();
        let mut output = Buffer::zeroed(resampler.output_rows * resampler.output_row_bytes).unwrap();
        // Results are not cleared either, so every sample must be written.
        output.fill(0x7b);
        let (band, mut scratch) = (random.usize(1..=resampler.output_rows), Scratch::default());
        // Scratch memory comes with whatever an earlier job left in it. These bytes are NaNs.
        scratch.rows.set_len(1 << 20).unwrap().fill(0xff);
        for (index, output) in output.chunks_mut(band * resampler.output_row_bytes).enumerate() {
            let rows = index * band..resampler.output_rows.min((index + 1) * band);
            let (reach, stride) = (resampler.reach(rows.clone()), resampler.input_row_bytes);
            let mut window = Buffer::zeroed(reach.len() * stride).unwrap();
            window.copy_from_slice(&input[reach.start * stride..reach.end * stride]);
            resampler
                .run(&Rows::whole(&&window[..], reach.start, stride), rows, output, &mut scratch)
                .unwrap();
        }
        output.chunks(self.samples.to.size()).map(|sample| self.samples.to.value(sample)).collect()
    }

    /// One whole axis after another, one sample at a time.
    fn reference(&self, tables: &[Table; 3], values: &[f64]) -> Vec<f64> {
        let (mut values, mut inner) = (values.to_vec(), self.samples.channels);
        for table in tables.iter().rev() {
            let mut next = Vec::new();
            for block in values.chunks(table.inputs() * inner) {
                for (output, within) in
                    (0..table.outputs()).flat_map(|output| (0..inner).map(move |within| (output, within)))
                {
                    next.push(
                        table
                            .row(output)
                            .iter()
                            .map(|tap| tap.weight * block[tap.index as usize * inner + within])
                            .sum(),
                    );
                }
            }
            (values, inner) = (next, inner * table.outputs());
        }
        values
    }

    fn assert_matches_reference(&self, random: &mut Rng) {
        let (dtype, expected) =
            (self.samples.from, self.reference(&self.operator.tables(true).unwrap(), &self.values));
        let scale =
            expected.iter().filter(|value| value.is_finite()).fold(1.0, |most, value| value.abs().max(most));
        let tolerance = match dtype {
            _ if self.operator.method == Method::Pick => 0.0,
            DType::F16 => 1e-3 * scale,
            DType::F32 => 1e-5 * scale,
            DType::F64 => 1e-13 * scale,
            _ => 0.6,
        };
        for (name, level) in simd::levels() {
            for (at, (found, expected)) in self.run(level, random).into_iter().zip(&expected).enumerate() {
                let expected = if dtype.is_float() {
                    *expected
                } else {
                    expected.clamp(dtype.bounds().0, dtype.bounds().1)
                };
                let close = (found - expected).abs() <= tolerance
                    || found == expected
                    || found.is_nan() && expected.is_nan();
                assert!(
                    close,
                    "{name}: sample {at} is {found}, not {expected}, for {:?} {:?}",
                    self.samples, self.operator
                );
            }
        }
    }
}

#[test]
fn each_level_is_really_another_vector_width() {
    for (name, level) in simd::levels() {
        assert_eq!(
            lanes::vector_bytes(level),
            [("avx512", 64), ("avx2", 32)].iter().find(|wide| wide.0 == name).map_or(16, |wide| wide.1)
        );
    }
}

#[test]
fn linear_modes_match_the_reference() {
    let mut random = Rng::with_seed(1);
    (0..400).for_each(|_| Job::random(&mut random, &BLENDS).assert_matches_reference(&mut random));
}

#[test]
fn short_filters_on_two_axes_match_the_reference_around_a_nan_too() {
    let mut random = Rng::with_seed(6);
    let mut tested = 0;
    while tested < 200 {
        let mut job = Job::random(&mut random, &[Mode::Linear, Mode::Cubic]);
        let [depth, height, width] = job.operator.tables(false).unwrap();
        let is_short = |table: &Table| table.span() <= 4 && !table.is_identity();
        if depth.is_identity() && is_short(&height) && is_short(&width) && width.outputs() >= 32 {
            if job.samples.from.is_float() {
                let at = random.usize(..job.values.len());
                job.values[at] = f64::NAN;
            }
            job.assert_matches_reference(&mut random);
            tested += 1;
        }
    }
}

#[test]
fn nearest_modes_copy_exactly() {
    let mut random = Rng::with_seed(2);
    (0..150).for_each(|_| {
        Job::random(&mut random, &[Mode::Nearest, Mode::NearestExact]).assert_matches_reference(&mut random)
    });
}

#[test]
fn nan_and_infinity_reach_only_outputs_that_weigh_them() {
    let mut random = Rng::with_seed(3);
    for _ in 0..300 {
        let mut job = Job::random(&mut random, &BLENDS[..5]);
        if job.samples.from.is_float() {
            let at = random.usize(..job.values.len());
            job.values[at] = if random.bool() { f64::NAN } else { f64::INFINITY };
            job.assert_matches_reference(&mut random);
        }
    }
}

#[test]
fn levels_with_fused_multiply_add_agree_bit_for_bit_however_bands_are_cut() {
    let mut random = Rng::with_seed(4);
    let best = simd::levels()[0].1;
    for _ in 0..150 {
        let job = Job::random(&mut random, &BLENDS);
        let expected = job.run(best, &mut random);
        for (_, level) in simd::levels()
            .into_iter()
            .enumerate()
            .filter(|(nth, (name, _))| *nth == 0 || *name == "avx2")
            .map(|(_, level)| level)
        {
            assert!(job.run(level, &mut random) == expected, "{:?} {:?}", job.samples, job.operator);
        }
    }
}

#[test]
fn a_label_has_the_most_weight_and_ties_go_to_the_nearest_then_the_lowest() {
    let mut random = Rng::with_seed(5);
    for _ in 0..80 {
        let mut job = Job::random(&mut random, &[Mode::Label]);
        let labels = [0.0, 1.0, 7.0, 100.0];
        let mut label = 0.0;
        for value in &mut job.values {
            label = if random.usize(..4) == 0 { labels[random.usize(..4)] } else { label };
            *value = label;
        }
        let nearest = job.reference(&job.operator.nearest_tables().unwrap(), &job.values);
        let tables = job.operator.tables(true).unwrap();
        let weights = labels.map(|label| {
            job.reference(
                &tables,
                &job.values.iter().map(|&value| f64::from(value == label)).collect::<Vec<_>>(),
            )
        });
        let winner = |(at, nearest): (usize, &f64)| {
            let most = weights.iter().map(|weights| weights[at]).fold(0.0, f64::max);
            let tied: Vec<f64> =
                (0..4).filter(|&label| weights[label][at] > most - 1e-9).map(|label| labels[label]).collect();
            if tied.contains(nearest) { *nearest } else { tied[0] }
        };
        let expected: Vec<f64> = nearest.iter().enumerate().map(winner).collect();
        for (name, level) in simd::levels() {
            // Where nothing shrinks, an output may stay the nearest, to keep a piece whole.
            let is_right = |(at, &found): (usize, &f64)| {
                found == expected[at] || !job.operator.shrinks() && found == nearest[at]
            };
            let found = job.run(level, &mut random);
            assert!(found.iter().enumerate().all(is_right), "{name}: {:?} {:?}", job.samples, job.operator);
        }
    }
}

#[test]
fn an_empty_batch_builds_no_tables() {
    let longest = i32::MAX as usize;
    let grids = Target::Size(vec![8]).grids(&[1, longest], Coords::HalfPixel, false).unwrap();
    let forward = Operator::new(&grids, Mode::Lanczos, false, false).unwrap();
    let samples = Samples { planes: 0, channels: 1, colour: false, from: DType::F32, to: DType::F32 };
    // The tables would take 200 GB.
    for operator in [forward, forward.transposed().unwrap()] {
        assert_eq!(Resampler::new(&operator, samples, Treatment::default()).unwrap().output_rows, 0);
    }
}

#[test]
fn the_estimate_of_memory_covers_the_tables_and_the_rows() {
    let mut random = Rng::with_seed(12);
    for _ in 0..200 {
        let Job { operator, samples, treatment, .. } = Job::random(&mut random, &BLENDS);
        let resampler = Resampler::new(&operator, samples, treatment).unwrap();
        let input = Buffer::zeroed(resampler.input_rows * resampler.input_row_bytes).unwrap();
        let (mut row, mut scratch) =
            (Buffer::zeroed(resampler.output_row_bytes).unwrap(), Scratch::default());
        resampler
            .run(&Rows::whole(&&input[..], 0, resampler.input_row_bytes), 0..1, &mut row, &mut scratch)
            .unwrap();
        let taps: usize = operator.tables(true).unwrap().iter().map(Table::tap_count).sum();
        let used = taps * size_of::<crate::plan::Tap>() + scratch.rows.len();
        // Short rows go in long batches, which the estimate leaves out.
        assert!(used <= operator.table_bytes(samples.channels) + (128 << 10), "{samples:?} {operator:?}");
    }
}
