//! Times the GPU back end beside PyTorch on the same card, with transfers counted and not.
//!
//! `PYTHON=python cargo bench --features gpu --bench gpu [-- DIVISOR]`. DIVISOR makes every job
//! that many times smaller, for a small card. PyTorch's columns need its CUDA build.

mod support;

use ndarray::ArrayD;
use support::{Job, Python, arguments, best_ms};
use upsamp::{Device, Error, GpuArray, Mode, Plan};

/// Resident runs are queued this many at a time, as in benches/peer_times.py.
const LAUNCHES: usize = 10;

fn jobs() -> [Job; 7] {
    [
        Job::new(16 * 64, &[256, 256], &[512, 512], (Mode::Nearest, false)),
        Job::new(16 * 64, &[256, 256], &[512, 512], (Mode::Linear, false)),
        Job::new(16 * 64, &[256, 256], &[512, 512], (Mode::Cubic, false)),
        Job::new(64 * 3, &[1080, 1920], &[224, 224], (Mode::Linear, true)),
        Job::new(64 * 3, &[1080, 1920], &[540, 960], (Mode::Cubic, true)),
        Job::new(1, &[256; 3], &[512; 3], (Mode::Linear, false)),
        Job::new(2 * 32, &[96; 3], &[192; 3], (Mode::Linear, false)),
    ]
}

fn smaller(mut job: Job, divisor: usize) -> Job {
    if job.planes == 1 {
        (job.from[0], job.to[0]) = (job.from[0].div_ceil(divisor), job.to[0].div_ceil(divisor));
    }
    Job { planes: job.planes.div_ceil(divisor), ..job }
}

/// The times on the card alone, from the host and back, and on the CPU.
fn measure(job: &Job) -> Result<[f64; 3], Error> {
    let x = ArrayD::from_shape_simple_fn(job.shapes()[0].clone(), fastrand::f32);
    let (cpu, gpu) = (job.plan(), job.resize().device(Device::Gpu).plan(&job.from)?);
    let run = |plan: &Plan| if job.backward { plan.backward(x.view()) } else { plan.forward(x.view()) };
    let resident = GpuArray::upload(x.view())?;
    let launch = || if job.backward { resident.backward(&gpu) } else { resident.forward(&gpu) };
    let (found, expected) = (launch()?.download()?, run(&cpu)?);
    assert!(
        found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5 * b.abs().max(1.0)),
        "{job} is wrong"
    );
    let queued = best_ms(|| {
        (0..LAUNCHES).for_each(|_| drop(launch().unwrap()));
        resident.wait().unwrap();
    });
    Ok([queued / LAUNCHES as f64, best_ms(|| drop(run(&gpu).unwrap())), best_ms(|| drop(run(&cpu).unwrap()))])
}

fn main() -> Result<(), Error> {
    let divisor = arguments().first().map_or(1, |divisor| divisor.parse().expect("a whole number"));
    let mut python = Python::start();
    println!("Times in ms, on {}.\n", Device::Gpu.name()?);
    println!(
        "| job | upsamp | PyTorch | ratio | against the floor | with transfers | PyTorch with transfers | upsamp on the CPU |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for job in
        jobs().into_iter().flat_map(|job| [false, true].map(|backward| Job { backward, ..job.clone() }))
    {
        let job = smaller(job, divisor);
        let ([resident, transferred, cpu], peer) = (measure(&job)?, python.times(&job, 0));
        let (alone, moved) = match &peer[..] {
            [(_, theirs), (_, moved), (_, floor)] => (
                format!("{theirs:.2} | {:.1}x | {:.2}x", theirs / resident, resident / floor),
                format!("{moved:.0}"),
            ),
            _ => ("- | - | -".to_owned(), "-".to_owned()),
        };
        println!("| {job} | {resident:.2} | {alone} | {transferred:.0} | {moved} | {cpu:.0} |");
    }
    Ok(())
}
