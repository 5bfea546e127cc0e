//! Times the library beside fast_image_resize, pic-scale, OpenCV and PyTorch, on 1 thread and on 2.
//!
//! `cargo bench --bench kernels -- LIST [WORD...]` runs the jobs of a list whose names hold every
//! WORD. `pictures`, the default, races the two crates alone. `tensors`, `cliffs` and `sweep` need
//! `PYTHON` to name a Python with PyTorch and OpenCV.
//!
//! Contenders plan once and write into memory that they have touched. PyTorch cannot, so against
//! it upsamp allocates its result too. The floor is the time to read the input and fill the output.

mod crates;
mod jobs;
#[path = "../support/mod.rs"]
mod support;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD};
use rayon::prelude::*;
use support::{Job, Python, arguments, best_ms};
use upsamp::{Error, Float, Plan, Sample};

const SWEEP_JOBS: usize = 400;

struct Times {
    into: f64,
    allocating: f64,
    floor: f64,
    peers: Vec<(String, f64)>,
}

type Into<T> = fn(&Plan, ArrayViewD<T>, ArrayViewMutD<T>) -> Result<(), Error>;
type Allocating<T> = fn(&Plan, ArrayViewD<T>) -> Result<ArrayD<T>, Error>;

fn touch(from: &[u8], to: &mut [u8]) {
    // Handing out less than this costs more than it saves.
    let parts = if from.len() + to.len() < 1 << 18 { 1 } else { rayon::current_num_threads() };
    let (from, to) =
        (from.par_chunks(from.len().div_ceil(parts)), to.par_chunks_mut(to.len().div_ceil(parts)));
    from.zip(to).for_each(|(from, to)| to.fill(from.iter().fold(0, |bits, byte| bits ^ byte)));
}

fn race<T: Sample + Pod + From<u8>>(
    job: &Job,
    threads: usize,
    into: Into<T>,
    allocating: Allocating<T>,
) -> Times {
    let (plan, mut random) = (job.plan(), fastrand::Rng::with_seed(1));
    let x = ArrayD::from_shape_simple_fn(job.shapes()[0].clone(), || T::from(random.u8(..)));
    let ours = allocating(&plan, x.view()).unwrap();
    let mut y = ours.clone();
    let [into, allocating] = [
        best_ms(|| into(&plan, x.view(), y.view_mut()).unwrap()),
        best_ms(|| drop(allocating(&plan, x.view()))),
    ];
    let (from, to) = (cast_slice(x.as_slice().unwrap()), cast_slice_mut(y.as_slice_mut().unwrap()));
    let floor = best_ms(|| touch(from, to));
    let fir = crates::fast_image_resize(job, from, to);
    if fir.is_some() && job.dtype == "u8" && job.mode == upsamp::Mode::Linear {
        // The peer rounds between its passes, but a larger gap would mean that the jobs differ.
        let pairs = cast_slice::<T, u8>(ours.as_slice().unwrap()).iter().zip(&*to);
        assert!(pairs.map(|(a, b)| usize::from(a.abs_diff(*b))).sum::<usize>() < to.len(), "{job} differs");
    }
    let peers = [("fast_image_resize", fir), ("pic-scale", crates::pic_scale(job, threads, from, to))];
    let peers = peers.into_iter().filter_map(|(name, ms)| Some((name.to_owned(), ms?))).collect();
    Times { into, allocating, floor, peers }
}

fn race_in_type(job: &Job, threads: usize) -> Times {
    fn forward<T: Sample + Pod + From<u8>>(job: &Job, threads: usize) -> Times {
        race::<T>(job, threads, Plan::forward_into, Plan::forward)
    }
    fn backward<T: Float + Pod + From<u8>>(job: &Job, threads: usize) -> Times {
        race::<T>(job, threads, Plan::backward_into, Plan::backward)
    }
    match (job.dtype, job.backward) {
        ("u8", _) => forward::<u8>(job, threads),
        ("u16", _) => forward::<u16>(job, threads),
        ("i16", _) => forward::<i16>(job, threads),
        ("f32", false) => forward::<f32>(job, threads),
        ("f32", true) => backward::<f32>(job, threads),
        (_, false) => forward::<f64>(job, threads),
        (_, true) => backward::<f64>(job, threads),
    }
}

fn main() {
    let words = arguments();
    let (list, words) = words.split_first().map_or(("pictures", &[][..]), |(list, words)| (list, words));
    let jobs = match list {
        "pictures" => jobs::pictures(),
        "tensors" => jobs::tensors(),
        "cliffs" => jobs::cliffs(),
        "sweep" => jobs::sweep(SWEEP_JOBS),
        _ => return eprintln!("the lists are pictures, tensors, cliffs and sweep"),
    };
    let mut python = (list != "pictures").then(Python::start);
    let (mut ratios, mut held) = (Vec::new(), 0);
    println!(
        "| job | threads | upsamp, ms | closest peer, ms | ratio | against the floor |\n|---|---|---|---|---|---|"
    );
    for job in jobs.iter().filter(|job| words.iter().all(|word| job.to_string().contains(word))) {
        for threads in [1, 2] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let Times { into, allocating, floor, mut peers } = pool.install(|| race_in_type(job, threads));
            peers.extend(python.iter_mut().flat_map(|python| python.times(job, threads)));
            let ours = |peer: &str| if peer == "PyTorch" { allocating } else { into };
            let closest = peers.iter().min_by(|a, b| (a.1 / ours(&a.0)).total_cmp(&(b.1 / ours(&b.0))));
            let Some((peer, ms)) = closest else {
                println!("| {job} | {threads} | {into:.3} | none | | {:.1}x |", into / floor);
                continue;
            };
            let ratio = ms / ours(peer);
            println!(
                "| {job} | {threads} | {:.3} | {peer} {ms:.3} | {ratio:.1}x | {:.1}x |",
                ours(peer),
                into / floor
            );
            held += usize::from(ratio >= 2.0 || into <= 1.5 * floor);
            ratios.push(ratio);
        }
    }
    ratios.sort_by(f64::total_cmp);
    if let Some(median) = ratios.get(ratios.len() / 2) {
        let (cells, lost) = (ratios.len(), ratios.partition_point(|&ratio| ratio < 1.0));
        println!(
            "\n{cells} cells have a peer. {held} are 2x as fast or within 1.5x of the floor, and {lost} are slower. The median ratio is {median:.1}x."
        );
    }
}
