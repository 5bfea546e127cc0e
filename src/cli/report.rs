//! What the user is told: one line or JSON record for each file, errors, and progress.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value, json};

use super::Usage;
use crate::format::Header;
use crate::pipeline::Inspect;
use crate::plan::Device;
use crate::problem::{Problem, catching_panics, path_text, printable, quoted};

const PROGRESS_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    #[default]
    Done,
    Planned,
    Skipped,
    Failed,
}

/// What was done to one file, for people and for scripts.
#[derive(Default)]
pub(super) struct Record {
    pub status: Status,
    pub summary: String,
    /// Printed on lines of their own.
    pub details: Vec<String>,
    fields: Map<String, Value>,
}

impl Record {
    pub(super) fn of(from: &Header, to: &Header, dry_run: bool) -> Self {
        let summary =
            format!("{} {} -> {} {}", from.labelled_shape(), from.dtype, to.labelled_shape(), to.dtype);
        let mut record =
            Self { status: if dry_run { Status::Planned } else { Status::Done }, summary, ..Self::default() };
        record.describe("input_", from);
        record.describe("output_", to);
        record
    }

    pub(super) fn describe(&mut self, prefix: &str, header: &Header) {
        self.set(&format!("{prefix}shape"), header.shape());
        self.set(&format!("{prefix}axes"), header.axes().iter().map(|(name, _)| name).collect::<String>());
        self.set(&format!("{prefix}dtype"), header.dtype.to_string());
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    /// Adds `text` to the line, and `value` to the JSON.
    pub(super) fn note(&mut self, key: &str, value: impl Into<Value>, text: impl AsRef<str>) {
        self.set(key, value);
        self.summary = format!("{}, {}", self.summary, text.as_ref());
    }

    /// Names a GPU, since a software one can stand in for a card.
    pub(super) fn note_device(&mut self, device: Device) -> Result<()> {
        if device != Device::Cpu {
            self.note("device", device.name()?, format!("on {}", device.name()?));
        }
        Ok(())
    }

    pub(super) fn detail(&mut self, key: &str, value: impl Into<Value>, text: String) {
        self.set(key, value);
        self.details.push(text);
    }
}

pub(super) struct Reporter {
    quiet: bool,
    json: bool,
    bar: OnceLock<ProgressBar>,
    in_batch: AtomicBool,
    counts: [AtomicUsize; 4],
    exit_code: AtomicU8,
    output_closed: AtomicBool,
}

impl Reporter {
    pub(super) fn new(quiet: bool, json: bool) -> Self {
        let (bar, in_batch, counts, exit_code, output_closed) = Default::default();
        Self { quiet, json, bar, in_batch, counts, exit_code, output_closed }
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        self.exit_code.load(Relaxed).into()
    }

    /// Whether nobody reads the records any more.
    pub(super) fn output_closed(&self) -> bool {
        self.output_closed.load(Relaxed)
    }

    /// Runs the work on one file, and reports how it went. Without an `output`, the record itself
    /// is the result, and goes to standard output.
    pub(super) fn file(
        &self,
        verb: &str,
        input: &Path,
        output: Option<&Path>,
        work: impl FnOnce() -> Result<Record>,
    ) {
        let start = Instant::now();
        let result = catching_panics(work);
        let seconds = start.elapsed().as_secs_f64();
        match self.bar.get() {
            Some(bar) if self.in_batch.load(Relaxed) => bar.inc(1),
            Some(bar) => bar.finish_and_clear(),
            None => {}
        }
        let record = result.unwrap_or_else(|mut error| {
            if !error.is::<Usage>() && !error.to_string().contains(&quoted(input)) {
                error = error.context(format!("cannot {verb} {}", quoted(input)));
            }
            self.error(&error);
            let mut record = Record { status: Status::Failed, ..Record::default() };
            record.set("error", cause(&error));
            record.set("fix", fix(&error));
            record
        });
        self.counts[record.status as usize].fetch_add(1, Relaxed);
        if self.json {
            let status = ["done", "planned", "skipped", "failed"][record.status as usize];
            let mut fields = Map::from_iter([("input".to_owned(), json!(path_text(input)))]);
            fields.extend(output.map(|output| ("output".to_owned(), json!(path_text(output)))));
            fields.extend(
                [("status".to_owned(), json!(status))]
                    .into_iter()
                    .chain(record.fields)
                    .chain([("seconds".to_owned(), json!(seconds))]),
            );
            return self.print(&Value::Object(fields).to_string());
        }
        let name = |path: &Path| printable(&path_text(path));
        let details: String = record.details.iter().map(|detail| format!("\n  {detail}")).collect();
        match (output, record.status) {
            (_, Status::Failed | Status::Skipped) => {}
            (None, _) => self.print(&format!("{}: {}{details}", name(input), record.summary)),
            (Some(output), Status::Planned) => self.say(&format!(
                "{} -> {}: {} (dry run){details}",
                name(input),
                name(output),
                record.summary
            )),
            (Some(output), _) => self.say(&format!(
                "{} -> {}: {}, {}{details}",
                name(input),
                name(output),
                record.summary,
                duration(seconds)
            )),
        }
    }

    pub(super) fn error(&self, error: &anyhow::Error) {
        self.exit_code.fetch_max(if error.is::<Usage>() { 2 } else { 1 }, Relaxed);
        let fix = fix(error).map_or(String::new(), |fix| format!("\n  fix: {}", printable(&fix)));
        drop(self.write(io::stderr(), &format!("error: {}{fix}", printable(&cause(error)))));
    }

    fn say(&self, line: &str) {
        if !self.quiet {
            drop(self.write(io::stderr(), line));
        }
    }

    fn print(&self, line: &str) {
        if let Err(error) = self.write(io::stdout(), line)
            && !self.output_closed.swap(true, Relaxed)
        {
            self.error(&anyhow::Error::new(error).context("cannot write to standard output"));
        }
    }

    fn write(&self, mut stream: impl Write, line: &str) -> io::Result<()> {
        let mut write = || stream.write_all(format!("{line}\n").as_bytes());
        if let Some(bar) = self.bar.get() { bar.suspend(write) } else { write() }
    }

    fn show_bar(&self, len: usize, template: &str) -> Option<&ProgressBar> {
        let style =
            || ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        (!self.quiet && io::stderr().is_terminal())
            .then(|| self.bar.get_or_init(|| ProgressBar::new(len as u64).with_style(style())))
    }

    /// Follows one file's output, and shows a bar once that has taken a while.
    pub(super) fn progress(&self, bytes: usize) -> Inspect<'_> {
        let (start, done) = (Instant::now(), AtomicUsize::new(0));
        Box::new(move |_, band| {
            let done = done.fetch_add(band.len(), Relaxed) + band.len();
            if !self.in_batch.load(Relaxed) && start.elapsed() > PROGRESS_DELAY {
                self.show_bar(bytes, "{wide_bar} {percent}%, {eta} left")
                    .inspect(|bar| bar.set_position(done as u64));
            }
            Ok(())
        })
    }

    /// Runs `work`, which reports on `files` files, under a progress bar and with a summary.
    pub(super) fn batch(&self, files: usize, work: impl FnOnce()) {
        let start = Instant::now();
        self.in_batch.store(true, Relaxed);
        let bar = self.show_bar(files, "{wide_bar} {pos}/{len} files, {per_sec:.0}, {eta} left");
        work();
        bar.inspect(|bar| bar.finish_and_clear());
        let [done, planned, skipped, failed] = [0, 1, 2, 3].map(|status| self.counts[status].load(Relaxed));
        let done =
            if planned > 0 { format!("{planned} would be resized") } else { format!("{done} resized") };
        self.say(&format!(
            "{done}, {skipped} skipped, {failed} failed, in {}",
            duration(start.elapsed().as_secs_f64())
        ));
    }
}

fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}

fn cause(error: &anyhow::Error) -> String {
    error.chain().map(ToString::to_string).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn fix(error: &anyhow::Error) -> Option<String> {
    if let Some(problem) = error.downcast_ref::<Problem>() {
        return Some(problem.fix.clone());
    }
    let fix = match (
        error.downcast_ref::<crate::Error>(),
        error.downcast_ref::<io::Error>().map(io::Error::kind),
    ) {
        (Some(crate::Error::OutOfMemory(_)), _) | (_, Some(ErrorKind::OutOfMemory)) => {
            "allow more memory, or use fewer --threads"
        }
        (Some(crate::Error::BuiltWithoutGpu), _) => {
            "install it with --features gpu, or leave out --device gpu"
        }
        (Some(crate::Error::NoGpu), _) => {
            "install the card's CUDA toolkit or Vulkan driver, or leave out --device gpu"
        }
        (Some(crate::Error::NotOnGpu(_) | crate::Error::TooLargeForGpu { .. } | crate::Error::Gpu(_)), _) => {
            "leave out --device gpu"
        }
        (Some(crate::Error::AxisTooLong(_)), _) => "choose a smaller target",
        (_, Some(ErrorKind::NotFound | ErrorKind::NotADirectory)) => {
            "check the path, and that its folder exists"
        }
        (_, Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)) => {
            "check the permissions, or choose another place"
        }
        (_, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)) => {
            "free some space, or write to another disk"
        }
        (_, Some(ErrorKind::AlreadyExists)) => "choose another name, or replace it with --force",
        _ => return None,
    };
    Some(fix.to_owned())
}

/// A number to six significant digits, without trailing zeros.
pub(super) fn short(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}
