//! Enlarging a label map keeps its connected pieces.

use super::*;

/// The label of each connected piece, sorted. Voxels touch by a face, an edge or a corner.
fn pieces(labels: &[f64], [depth, height, width]: [usize; 3]) -> Vec<i64> {
    let (mut seen, mut found) = (vec![false; labels.len()], Vec::new());
    let around = |at: usize, len: usize| at.saturating_sub(1)..len.min(at + 2);
    for start in 0..labels.len() {
        if std::mem::replace(&mut seen[start], true) {
            continue;
        }
        found.push(labels[start] as i64);
        let mut open = vec![start];
        while let Some(at) = open.pop() {
            let (z, y, x) = (at / width / height, at / width % height, at % width);
            let rows = around(z, depth).flat_map(|z| around(y, height).map(move |y| z * height + y));
            for next in rows.flat_map(|row| around(x, width).map(move |x| row * width + x)) {
                if labels[next] == labels[start] && !std::mem::replace(&mut seen[next], true) {
                    open.push(next);
                }
            }
        }
    }
    found.sort_unstable();
    found
}

/// Boxes of a few labels, thin and thick, which overlap and touch in every way.
fn boxes(random: &mut Rng, lengths: [usize; 3]) -> Vec<f64> {
    let mut labels = vec![0.0; lengths.iter().product()];
    let (kinds, thinnest) = ([2, 2, 3, 8][random.usize(..4)], random.usize(1..3));
    for _ in 0..random.usize(..150) {
        let label = f64::from(random.u8(..kinds));
        let [slices, rows, columns] = lengths.map(|len| {
            let start = random.usize(..len);
            start..len.min(start + thinnest + random.usize(..3))
        });
        for row in slices.flat_map(|z| rows.clone().map(move |y| z * lengths[1] + y)) {
            labels[row * lengths[2]..][columns.clone()].fill(label);
        }
    }
    labels
}

/// Each channel holds the labels. Float zeros come with either sign.
fn job(labels: &[f64], [from, to]: [[usize; 3]; 2], coords: Coords, samples: Samples) -> Job {
    let grids = Target::Size(to.to_vec()).grids(&from, coords, false).unwrap();
    let sign = |at: usize| {
        if at.is_multiple_of(3) && labels[at] == 0.0 && !samples.colour { -0.0 } else { labels[at] }
    };
    let values = (0..labels.len()).flat_map(|at| vec![sign(at); samples.channels]).collect();
    let operator = Operator::new(&grids, Mode::Label, false, false).unwrap();
    Job { operator, samples, treatment: Treatment::default(), values }
}

#[test]
fn no_piece_is_lost_cut_or_joined() {
    let rounds = std::env::var("UPSAMP_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    let mut random = Rng::with_seed(7);
    for _ in 0..rounds {
        let from = [[1, 20, 20], [8, 8, 8], [5, 7, 11]][random.usize(..3)];
        let most = [0.3, 1.0, 1.0, 2.5][random.usize(..4)];
        let to = from.map(|len| {
            if random.u8(..6) == 0 { len } else { (len as f64 * (1.0 + random.f64() * most)) as usize }
        });
        let coords = [Coords::HalfPixel, Coords::AlignCorners, Coords::Asymmetric][random.usize(..3)];
        let (dtype, channels) = (TYPES[random.usize(..TYPES.len())], [1, 1, 3][random.usize(..3)]);
        let samples = Samples { planes: 1, channels, colour: random.bool(), from: dtype, to: dtype };
        let labels = boxes(&mut random, from);
        let result = job(&labels, [from, to], coords, samples).run(simd::level(), &mut random);
        let last_channel: Vec<f64> = result.into_iter().skip(channels - 1).step_by(channels).collect();
        assert_eq!(
            pieces(&last_channel, to),
            pieces(&labels, from),
            "{from:?} to {to:?}, {coords:?}, {samples:?}"
        );
    }
}

#[test]
fn a_ball_comes_out_rounder_than_from_nearest() {
    let ball = |side: usize| -> Vec<f64> {
        let offset = |index: usize| (index % side) as f64 / side as f64 + 0.5 / side as f64 - 0.497;
        let squared =
            |at: usize| [at / side / side, at / side, at].map(offset).iter().map(|x| x * x).sum::<f64>();
        (0..side.pow(3)).map(|at| f64::from(squared(at) < 0.15)).collect()
    };
    let samples = Samples { planes: 1, channels: 1, colour: false, from: DType::U8, to: DType::U8 };
    let (job, truth) = (job(&ball(30), [[30; 3], [90; 3]], Coords::HalfPixel, samples), ball(90));
    let errors = |found: Vec<f64>| found.iter().zip(&truth).filter(|(a, b)| a != b).count() as f64;
    let blocky = errors(job.reference(&job.operator.nearest_tables().unwrap(), &job.values));
    assert!(errors(job.run(simd::level(), &mut Rng::with_seed(8))) < 0.62 * blocky);
}
