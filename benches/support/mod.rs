//! What the benchmarks share: a job, a clock, and the peers that run in Python.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use upsamp::{Mode, Plan, Resize};

#[derive(Clone)]
pub struct Job {
    pub dtype: &'static str,
    pub planes: usize,
    /// After the resized axes. One is the layout with channels first.
    pub channels: usize,
    pub from: Vec<usize>,
    pub to: Vec<usize>,
    pub mode: Mode,
    pub antialias: bool,
    pub backward: bool,
}

impl Job {
    /// Forward, in f32, with channels first.
    pub fn new(planes: usize, from: &[usize], to: &[usize], (mode, antialias): (Mode, bool)) -> Self {
        let (from, to) = (from.to_vec(), to.to_vec());
        Self { dtype: "f32", planes, channels: 1, from, to, mode, antialias, backward: false }
    }

    pub fn resize(&self) -> Resize {
        Resize::size(&self.to).mode(self.mode).antialias(self.antialias).channels_last(true)
    }

    pub fn plan(&self) -> Plan {
        self.resize().plan(&self.from).unwrap()
    }

    /// The shape that is read, and the shape that is written.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        let lengths = if self.backward { [&self.to, &self.from] } else { [&self.from, &self.to] };
        lengths.map(|lengths| [&[self.planes], &lengths[..], &[self.channels]].concat())
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [from, to] =
            [&self.from, &self.to].map(|n| n.iter().map(usize::to_string).collect::<Vec<_>>().join("x"));
        let Self { dtype, planes, channels, mode, .. } = self;
        let antialias = if self.antialias { " antialiased" } else { "" };
        let pass = if self.backward { "backward" } else { "forward" };
        write!(f, "{dtype} {planes} of {from} to {to}, {channels}-channel, {mode:?}{antialias} {pass}")
    }
}

/// The best of at least 3 runs, and of as many as fit in 60 ms. benches/peer_times.py does the same.
pub fn best_ms(mut run: impl FnMut()) -> f64 {
    let (begun, mut best, mut runs) = (Instant::now(), f64::INFINITY, 0);
    while runs < 3 || begun.elapsed().as_millis() < 60 {
        let start = Instant::now();
        run();
        (best, runs) = (best.min(start.elapsed().as_secs_f64() * 1e3), runs + 1);
    }
    best
}

/// The words after `cargo bench --`.
pub fn arguments() -> Vec<String> {
    std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect()
}

/// benches/peer_times.py, run by `$PYTHON`. It ends when its input is closed.
pub struct Python {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Python {
    pub fn start() -> Self {
        let mut command = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peer_times.py"));
        if std::env::var("UPSAMP_SIMD").is_ok_and(|level| level == "avx2") {
            command.env("ATEN_CPU_CAPABILITY", "avx2").env("OPENCV_CPU_DISABLE", "AVX512-SKX");
            // OpenCV hands many resizes to Intel's IPP, which chooses its instructions itself.
            command.env("OPENCV_IPP", "avx2");
        }
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("PYTHON names a Python");
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The time of each peer that does this job, in ms. With 0 threads, it is done on the GPU.
    pub fn times(&mut self, job: &Job, threads: usize) -> Vec<(String, f64)> {
        let Job { dtype, planes, channels, from, to, mode, antialias, backward } = job;
        let line = format!(
            r#"[{threads}, "{dtype}", {planes}, {channels}, {from:?}, {to:?}, "{mode:?}", {antialias}, {backward}]"#
        );
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        let answer = self.answers.by_ref().lines().next().expect("PYTHON has PyTorch and OpenCV").unwrap();
        let times = answer.split(';').filter_map(|time| time.split_once('='));
        times.map(|(name, ms)| (name.to_owned(), ms.parse().unwrap())).collect()
    }
}
