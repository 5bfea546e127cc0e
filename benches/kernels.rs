//! Times the library beside fast_image_resize and pic-scale, on 1 thread and on 2.
//!
//! `cargo bench --bench kernels [-- WORD]` runs the jobs whose name holds WORD. Every contender
//! plans once and writes into memory that it has touched before; they take turns, and the best
//! time of each counts.

use std::time::{Duration, Instant};

use fast_image_resize as fir;
use ndarray::Array3;
use upsamp::{Mode, Resize};

const ROUNDS: usize = 15;

struct Job {
    name: &'static str,
    from: [usize; 2],
    to: [usize; 2],
    mode: Mode,
}

const JOBS: [Job; 7] = [
    Job { name: "1080p x2 bilinear", from: [1080, 1920], to: [2160, 3840], mode: Mode::Linear },
    Job { name: "4K /2 bilinear", from: [2160, 3840], to: [1080, 1920], mode: Mode::Linear },
    Job { name: "1080p x2 bicubic", from: [1080, 1920], to: [2160, 3840], mode: Mode::Cubic },
    Job { name: "1080p x1.37 bilinear", from: [1080, 1920], to: [1479, 2630], mode: Mode::Linear },
    Job { name: "4K /2.7 bicubic", from: [2160, 3840], to: [800, 1422], mode: Mode::Cubic },
    Job { name: "16 MP to 852 wide lanczos", from: [3279, 4928], to: [567, 852], mode: Mode::Lanczos },
    Job { name: "500x375 to 224 bilinear", from: [375, 500], to: [224, 224], mode: Mode::Linear },
];

/// The best time of upsamp, fast_image_resize and pic-scale.
fn race(job: &Job, threads: usize) -> [Duration; 3] {
    let ([height, width], [new_height, new_width]) = (job.from, job.to);
    let mut random = fastrand::Rng::with_seed(1);
    let input = Array3::from_shape_simple_fn((height, width, 3), || random.u8(..));
    let bytes = input.as_slice().unwrap();
    let (fir_filter, pic_filter) = match job.mode {
        Mode::Linear => (fir::FilterType::Bilinear, pic_scale::ResamplingFunction::Bilinear),
        Mode::Cubic => (fir::FilterType::CatmullRom, pic_scale::ResamplingFunction::CatmullRom),
        _ => (fir::FilterType::Lanczos3, pic_scale::ResamplingFunction::Lanczos3),
    };

    let plan =
        Resize::size(&job.to).mode(job.mode).antialias(true).channels_last(true).plan(&job.from).unwrap();
    let mut ours = Array3::zeros((new_height, new_width, 3));

    let fir_input =
        fir::images::ImageRef::new(width as u32, height as u32, bytes, fir::PixelType::U8x3).unwrap();
    let mut fir_output = fir::images::Image::new(new_width as u32, new_height as u32, fir::PixelType::U8x3);
    let fir_options = fir::ResizeOptions::new().resize_alg(fir::ResizeAlg::Convolution(fir_filter));
    let mut resizer = fir::Resizer::new();

    let pic_input = pic_scale::ImageStore::<u8, 3>::from_slice(bytes, width, height).unwrap();
    let mut pic_output = pic_scale::ImageStoreMut::<u8, 3>::alloc(new_width, new_height);
    let policy = if threads == 1 {
        pic_scale::ThreadingPolicy::Single
    } else {
        pic_scale::ThreadingPolicy::Fixed(threads)
    };
    let sizes = (pic_scale::ImageSize::new(width, height), pic_scale::ImageSize::new(new_width, new_height));
    let pic_plan = pic_scale::Scaler::new(pic_filter)
        .set_threading_policy(policy)
        .plan_rgb_resampling(sizes.0, sizes.1)
        .unwrap();
    let mut pic_scratch = pic_plan.alloc_scratch();

    let mut best = [Duration::MAX; 3];
    for _ in 0..ROUNDS {
        let contenders: [&mut dyn FnMut(); 3] = [
            &mut || plan.forward_into(input.view(), ours.view_mut()).unwrap(),
            &mut || resizer.resize(&fir_input, &mut fir_output, &fir_options).unwrap(),
            &mut || pic_plan.resample_with_scratch(&pic_input, &mut pic_output, &mut pic_scratch).unwrap(),
        ];
        for (best, run) in best.iter_mut().zip(contenders) {
            let start = Instant::now();
            run();
            *best = start.elapsed().min(*best);
        }
    }
    // The peer rounds between its passes, but a larger gap would mean that the jobs differ.
    let gap: usize = ours.iter().zip(fir_output.buffer()).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
    assert!(gap < ours.len(), "{}: the results differ by {gap} in all", job.name);
    best
}

fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!(
        "| RGB8, antialiased | threads | upsamp, ms | fast_image_resize | pic-scale | ratio |\n|---|---|---|---|---|---|"
    );
    for job in JOBS.iter().filter(|job| job.name.contains(&word)) {
        for threads in [1, 2] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let [ours, fir, pic] = pool.install(|| race(job, threads)).map(|time| time.as_secs_f64() * 1e3);
            println!(
                "| {} | {threads} | {ours:.2} | {fir:.2} | {pic:.2} | {:.1}x |",
                job.name,
                fir.min(pic) / ours
            );
        }
    }
}
