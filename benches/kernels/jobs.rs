//! The lists of jobs.

use fastrand::Rng;
use upsamp::Mode::{self, *};

use crate::support::Job;

/// Each with whether it is antialiased.
const MODES: [(Mode, bool); 8] = [
    (Nearest, false),
    (NearestExact, false),
    (Linear, false),
    (Linear, true),
    (Cubic, false),
    (Cubic, true),
    (Lanczos, true),
    (Area, false),
];

fn rgb(from: &[usize], to: &[usize], mode: Mode) -> Job {
    Job { dtype: "u8", channels: 3, ..Job::new(1, from, to, (mode, true)) }
}

pub fn pictures() -> Vec<Job> {
    vec![
        rgb(&[1080, 1920], &[2160, 3840], Linear),
        rgb(&[2160, 3840], &[1080, 1920], Linear),
        rgb(&[1080, 1920], &[2160, 3840], Cubic),
        rgb(&[1080, 1920], &[1479, 2630], Linear),
        rgb(&[2160, 3840], &[800, 1422], Cubic),
        rgb(&[3279, 4928], &[567, 852], Lanczos),
        rgb(&[375, 500], &[224, 224], Linear),
    ]
}

/// Every mode that PyTorch has, in f32, forward and backward.
pub fn tensors() -> Vec<Job> {
    let shapes: [(usize, &[usize], &[usize]); 4] = [
        (64, &[256, 256], &[512, 512]),
        (24, &[1000, 1500], &[224, 224]),
        (2048, &[28, 28], &[45, 45]),
        (1, &[128; 3], &[256; 3]),
    ];
    let jobs =
        shapes.into_iter().flat_map(|(planes, from, to)| MODES.map(|mode| Job::new(planes, from, to, mode)));
    jobs.filter(|job| job.from.len() == 2 || !job.antialias && job.mode != Cubic)
        .flat_map(|job| [false, true].map(|backward| Job { backward, ..job.clone() }))
        .collect()
}

/// Shapes on which a design tends to break down.
pub fn cliffs() -> Vec<Job> {
    vec![
        rgb(&[1, 1_000_000], &[2, 2_000_000], Linear),
        rgb(&[1, 1_000_000], &[1, 300_000], Linear),
        rgb(&[1_000_000, 1], &[2_000_000, 2], Linear),
        rgb(&[1_000_000, 1], &[300_000, 1], Linear),
        rgb(&[5000, 5000], &[10, 10], Linear),
        rgb(&[5000, 5000], &[10, 10], Lanczos),
        rgb(&[10, 10], &[5000, 5000], Cubic),
        Job::new(3, &[3000, 3000], &[6, 6], (Area, false)),
        Job::new(32768, &[7, 7], &[14, 14], (Linear, false)),
        Job::new(32768, &[7, 7], &[14, 14], (Nearest, false)),
        Job::new(65536, &[2, 2], &[4, 4], (Cubic, false)),
        Job::new(16384, &[14, 14], &[7, 7], (Area, false)),
        Job { backward: true, ..Job::new(32768, &[7, 7], &[14, 14], (Linear, false)) },
        Job { channels: 256, ..Job::new(4, &[56, 56], &[112, 112], (Linear, false)) },
        Job::new(64, &[100_000], &[44_100], (Linear, false)),
    ]
}

/// A seeded sample of every combination. All of them would take a day.
pub fn sweep(count: usize) -> Vec<Job> {
    let mut random = Rng::with_seed(1);
    let job = |_| {
        let dtype = ["u8", "u16", "i16", "f32", "f64"][random.usize(..5)];
        let channels = [1, 3, 4][random.usize(..3)];
        let larger: &[usize] = match random.usize(..10) {
            0 | 1 => &[64, 64],
            2 | 3 => &[375, 500],
            4 | 5 => &[1080, 1920],
            6 => &[4320, 7680],
            7 => &[40, 48, 40],
            _ => &[160, 192, 160],
        };
        let ratio = [2.0, 3.0, 1.37, 2.7][random.usize(..4)];
        let smaller: Vec<usize> = larger.iter().map(|&length| (length as f64 / ratio) as usize).collect();
        let (from, to) = if random.bool() { (larger, &smaller[..]) } else { (&smaller[..], larger) };
        let (planes, channels) = if random.bool() { (channels, 1) } else { (1, channels) };
        let backward = dtype.starts_with('f') && random.bool();
        Job { dtype, channels, backward, ..Job::new(planes, from, to, MODES[random.usize(..MODES.len())]) }
    };
    (0..count).map(job).collect()
}
