//! Times f32 forward and backward passes beside PyTorch, on 1 thread and on 2.
//!
//! `PYTHON=python cargo bench --bench tensors [-- WORD]`, with a Python that has PyTorch. Both
//! sides allocate their result. "Touching once" copies between arrays of the two sizes, and is
//! compared with a run into the caller's array.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use ndarray::ArrayD;
use rayon::prelude::*;
use upsamp::{Mode, Resize};

const ROUNDS: usize = 5;

/// With PyTorch's name for two axes, and whether it is antialiased.
const MODES: [(Mode, &str, bool); 8] = [
    (Mode::Nearest, "nearest", false),
    (Mode::NearestExact, "nearest-exact", false),
    (Mode::Linear, "bilinear", false),
    (Mode::Linear, "bilinear", true),
    (Mode::Cubic, "bicubic", false),
    (Mode::Cubic, "bicubic", true),
    (Mode::Lanczos, "lanczos", true),
    (Mode::Area, "area", false),
];

const SHAPES: [(&[usize], &[usize]); 4] = [
    (&[4, 16, 256, 256], &[512, 512]),
    (&[8, 3, 1000, 1500], &[224, 224]),
    (&[8, 256, 28, 28], &[45, 45]),
    (&[1, 1, 128, 128, 128], &[256, 256, 256]),
];

fn best_ms(mut run: impl FnMut()) -> f64 {
    let once = |_| {
        let start = Instant::now();
        run();
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..ROUNDS).map(once).fold(f64::INFINITY, f64::min)
}

fn touch(from: &[f32], to: &mut [f32]) {
    let parts = rayon::current_num_threads();
    from.par_chunks(from.len().div_ceil(parts)).zip(to.par_chunks_mut(to.len().div_ceil(parts))).for_each(
        |(from, to)| {
            to.fill(f32::from_bits(from.iter().fold(0, |bits, value| bits ^ value.to_bits())));
        },
    );
}

fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/torch_times.py");
    let mut python = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    let mut python = python
        .arg(script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("PYTHON names a Python");
    let (mut ask, mut answers) =
        (python.stdin.take().unwrap(), BufReader::new(python.stdout.take().unwrap()).lines());
    println!(
        "| job | threads | pass | upsamp, ms | PyTorch | ratio | against touching once |\n|---|---|---|---|---|---|---|"
    );
    for ((shape, size), (mode, name, antialias)) in
        SHAPES.into_iter().flat_map(|shape| MODES.map(|mode| (shape, mode)))
    {
        let name = if size.len() == 3 { name.replace("bilinear", "trilinear") } else { name.to_owned() };
        let job = format!("{shape:?} to {size:?} {name}{}", if antialias { " antialiased" } else { "" });
        if !job.contains(&word) || size.len() == 3 && (antialias || mode == Mode::Cubic) {
            continue;
        }
        let plan = Resize::size(size).mode(mode).antialias(antialias).plan(&shape[2..]).unwrap();
        let mut x = ArrayD::from_shape_simple_fn(shape, fastrand::f32);
        let mut y = plan.forward(x.view()).unwrap();
        for threads in [1, 2] {
            writeln!(ask, r#"[{shape:?}, {size:?}, "{name}", {antialias}, {threads}, {ROUNDS}]"#).unwrap();
            let answer = answers.next().expect("PYTHON names a Python that has PyTorch").unwrap();
            let times = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let forward = [
                    best_ms(|| drop(plan.forward(x.view()))),
                    best_ms(|| plan.forward_into(x.view(), y.view_mut()).unwrap()),
                ];
                let backward = [
                    best_ms(|| drop(plan.backward(y.view()))),
                    best_ms(|| plan.backward_into(y.view(), x.view_mut()).unwrap()),
                ];
                let (x, y) = (x.as_slice_mut().unwrap(), y.as_slice_mut().unwrap());
                let floors = [best_ms(|| touch(x, y)), best_ms(|| touch(y, x))];
                x.iter_mut().for_each(|value| *value = fastrand::f32());
                [("forward", forward, floors[0]), ("backward", backward, floors[1])]
            });
            for ((pass, [ours, into], floor), theirs) in
                times.into_iter().zip(answer.split(' ').map(|ms| ms.parse::<f64>().unwrap()))
            {
                println!(
                    "| {job} | {threads} | {pass} | {ours:.1} | {theirs:.1} | {:.1}x | {:.1}x |",
                    theirs / ours,
                    into / floor
                );
            }
        }
    }
    drop(ask);
    python.wait().unwrap();
}
