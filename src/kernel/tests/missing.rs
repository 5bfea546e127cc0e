//! Missing values, against a slow reference.

use super::*;
use crate::kernel::treat::Missing;

const NODATA: f64 = 3.0;

/// Values from 10 to 100, and holes of every kind that the type has.
fn with_holes(random: &mut Rng, modes: &[Mode], missing: Missing) -> Job {
    let mut job = std::iter::repeat_with(|| Job::random(random, modes))
        .find(|job| !job.operator.backward && job.values.len() < 30_000)
        .unwrap();
    let (from, mut holes) = (job.samples.from, Vec::new());
    if from.is_float() {
        holes.extend([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
    }
    job.treatment.missing = missing;
    if !from.is_float() || missing != Missing::Keep || random.bool() {
        (job.treatment.nodata, job.treatment.nodata_output) = (Some(NODATA), Some(127.0));
        holes.push(NODATA);
    }
    let rarity = [2, 10, 2000][random.usize(..3)];
    for value in &mut job.values {
        *value = if random.usize(..rarity) == 0 {
            holes[random.usize(..holes.len())]
        } else {
            random.u8(10..=100).into()
        };
    }
    if random.bool() {
        job.samples.to = TYPES[random.usize(..TYPES.len())];
        (job.treatment.rescale, job.treatment.clamp) =
            (Some([0.5, 7.0]), random.bool().then_some([15.0, 50.0]));
    }
    job
}

impl Job {
    fn is_missing(&self, value: f64) -> bool {
        !value.is_finite() || Some(value) == self.treatment.nodata
    }

    /// The results that are right for each output. At a threshold there are two.
    fn expected_with_holes(&self) -> Vec<[f64; 2]> {
        let (Treatment { missing, nodata_output, rescale, clamp, .. }, to) =
            (&self.treatment, self.samples.to);
        let tables = self.operator.tables(self.samples.from.needs_f64() || to.needs_f64()).unwrap();
        let filtered = |of_missing: f64, of_valid: fn(f64) -> f64| {
            let values = self
                .values
                .iter()
                .map(|&value| if self.is_missing(value) { of_missing } else { of_valid(value) });
            self.reference(&tables, &values.collect::<Vec<_>>())
        };
        let (sums, weights, marks) =
            (filtered(0.0, |value| value), filtered(0.0, |_| 1.0), filtered(f64::NAN, |_| 0.0));
        let nearest = self.reference(&self.operator.nearest_tables().unwrap(), &self.values);
        let ([gain, bias], [low, high]) =
            (rescale.unwrap_or([1.0, 0.0]), clamp.unwrap_or(to.bounds().into()));
        let finish = |value: f64| (value * gain + bias).clamp(low, high);
        let least = if self.operator.has_negative_weights() { 0.3 } else { -1.0 };
        let expected = |at: usize, slack: f64| match missing {
            Missing::Keep if !nearest[at].is_finite() && to.is_float() => nearest[at],
            Missing::Keep if self.is_missing(nearest[at]) => nodata_output.unwrap_or(0.0),
            Missing::Keep if weights[at] + slack < least => finish(nearest[at]),
            Missing::Skip if weights[at] + slack < 0.1 => nodata_output.unwrap(),
            Missing::Spread if marks[at].is_nan() => nodata_output.unwrap(),
            _ => finish(sums[at] / weights[at]),
        };
        (0..sums.len()).map(|at| [-1e-5, 1e-5].map(|slack| expected(at, slack))).collect()
    }
}

#[test]
fn every_rule_matches_the_reference() {
    let mut random = Rng::with_seed(9);
    let modes = [&BLENDS[..], &[Mode::Auto, Mode::Nearest]].concat();
    for missing in
        [Missing::Keep, Missing::Keep, Missing::Skip, Missing::Spread].into_iter().cycle().take(600)
    {
        let job = with_holes(&mut random, &modes, missing);
        // An integer that lands on the nodata value moves one further.
        let tolerance = match job.samples.to {
            DType::F16 => 0.3,
            DType::F32 | DType::F64 => 0.01,
            _ => 0.6,
        };
        for (found, expected) in
            job.run(simd::level(), &mut random).into_iter().zip(job.expected_with_holes())
        {
            let is_close = |expected: f64| {
                let moved = !job.samples.to.is_float() && expected != 127.0 && (expected - 127.0).abs() < 0.6;
                (found - expected).abs() <= tolerance + f64::from(moved)
                    || found == expected
                    || found.is_nan() && expected.is_nan()
            };
            let saturated = found == 126.0 && expected.contains(&127.0) && job.samples.to == DType::I8;
            assert!(
                expected.into_iter().any(is_close) || saturated,
                "{found}, not {expected:?}: {:?} {:?} {:?}",
                job.samples,
                job.treatment,
                job.operator
            );
        }
    }
}

#[test]
fn bands_and_distant_holes_change_no_bit() {
    let mut random = Rng::with_seed(10);
    let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
    for _ in 0..200 {
        let mut job = with_holes(&mut random, &BLENDS, Missing::Keep);
        let kept = job.run(simd::level(), &mut random);
        assert!(
            bits(&kept) == bits(&job.run(simd::level(), &mut random)),
            "{:?} {:?}",
            job.samples,
            job.operator
        );
        if job.treatment.nodata.is_none() && job.samples.to.is_float() && job.treatment.clamp.is_none() {
            job.treatment.missing = Missing::Spread;
            let plain = job.run(simd::level(), &mut random);
            assert!(plain.iter().zip(&kept).all(|(plain, kept)| plain == kept || !plain.is_finite()));
        }
    }
}

fn signal(values: &[f64], mode: Mode, scale: usize, samples: Samples, treatment: Treatment) -> Vec<f64> {
    let len = values.len() / samples.channels;
    let grids = Target::Size(vec![scale * len]).grids(&[len], Coords::HalfPixel, false).unwrap();
    let operator = Operator::new(&grids, mode, false, false).unwrap();
    Job { operator, samples, treatment, values: values.to_vec() }.run(simd::level(), &mut Rng::with_seed(11))
}

fn one_channel(from: DType, to: DType) -> Samples {
    Samples { planes: 1, channels: 1, colour: false, from, to }
}

fn keeping(nodata: f64) -> Treatment {
    Treatment { missing: Missing::Keep, nodata: Some(nodata), ..Treatment::default() }
}

#[test]
fn a_valid_result_steps_off_the_nodata_value() {
    let (signed, unsigned) = (one_channel(DType::I16, DType::I16), one_channel(DType::U8, DType::U8));
    assert_eq!(signal(&[-1.0, 3.0], Mode::Linear, 2, signed, keeping(0.0)), [-1.0, -1.0, 2.0, 3.0]);
    let overshot = signal(&[1.0, 1.0, 200.0, 200.0], Mode::Cubic, 2, unsigned, keeping(0.0));
    assert_eq!(overshot[..3], [1.0; 3]);
}

#[test]
fn a_nodata_value_that_the_input_cannot_hold_matches_nothing() {
    let bytes = one_channel(DType::U8, DType::U8);
    assert_eq!(signal(&[0.0, 8.0], Mode::Linear, 2, bytes, keeping(-9999.0)), [0.0, 2.0, 6.0, 8.0]);
}

#[test]
fn labels_keep_their_nodata_through_a_conversion() {
    let treatment = Treatment { nodata_output: Some(255.0), rescale: Some([2.0, 0.0]), ..keeping(-1.0) };
    let found = signal(&[-1.0, 4.0], Mode::Label, 2, one_channel(DType::I16, DType::U8), treatment);
    assert_eq!(found, [255.0, 255.0, 8.0, 8.0]);
}

#[test]
fn a_missing_colour_takes_its_alpha_out_of_the_mean() {
    let samples = Samples { channels: 2, colour: true, ..one_channel(DType::U8, DType::U8) };
    let treatment = Treatment { has_alpha: true, weigh_by_alpha: true, white: 255.0, ..keeping(7.0) };
    let values = [7.0, 240.0, 100.0, 40.0];
    let found = signal(&values, Mode::Linear, 2, samples, treatment.clone());
    assert_eq!(found, [7.0, 240.0, 7.0, 190.0, 100.0, 90.0, 100.0, 40.0]);
    let on_black =
        signal(&values, Mode::Linear, 2, samples, Treatment { background: Some([0.0; 3]), ..treatment });
    assert_eq!(on_black, [7.0, 7.0, 35.0, 16.0]);
}
