//! Prints records, errors and progress, and keeps the exit status.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::args::Command;
use super::record::{Record, spelled, status_name};
use crate::job::{Error, ErrorKind, Inspection, Listing, Outcome, Progress, Remark, Status};
use crate::text::{path_text, printable};

/// One file gets a progress bar once it has taken this long.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counts {
    resized: AtomicUsize,
    skipped: AtomicUsize,
    failed: AtomicUsize,
    undecided: AtomicUsize,
}

pub(super) struct Reporter {
    quiet: bool,
    json: bool,
    dry_run: bool,
    typed_mode: String,
    start: Instant,
    bar: OnceLock<ProgressBar>,
    in_batch: AtomicBool,
    counts: Counts,
    exit_code: AtomicU8,
    output_closed: AtomicBool,
}

impl Reporter {
    pub(super) fn new(command: &Command) -> Self {
        let (quiet, json, dry_run) = match (command, command.writing()) {
            (_, Some(writing)) => (writing.quiet, writing.json, writing.dry_run),
            (Command::Info(args), _) => (false, args.json, false),
            _ => Default::default(),
        };
        let (bar, in_batch, counts, exit_code, output_closed) = Default::default();
        Self {
            quiet,
            json,
            dry_run,
            typed_mode: command.typed_mode(),
            start: Instant::now(),
            bar,
            in_batch,
            counts,
            exit_code,
            output_closed,
        }
    }

    pub(super) fn exit_code(&self) -> u8 {
        self.exit_code.load(Relaxed)
    }

    /// Reports how one file went. It breaks once nobody reads the records any more.
    pub(super) fn outcome(&self, Outcome { input, output, result, elapsed }: Outcome) -> ControlFlow<()> {
        match self.bar.get() {
            Some(bar) if self.in_batch.load(Relaxed) => bar.inc(1),
            Some(bar) => bar.finish_and_clear(),
            None => {}
        }
        let status = status_name(&result);
        let (count, ending) = match result.as_ref().map(|report| report.status) {
            Ok(Status::Done) => (&self.counts.resized, Some(format!(", {}", duration(elapsed)))),
            Ok(Status::Planned) => (&self.counts.resized, Some(" (dry run)".to_owned())),
            Ok(Status::Skipped) => (&self.counts.skipped, None),
            Err(_) => (&self.counts.failed, None),
        };
        count.fetch_add(1, Relaxed);
        let is_undecided = result.as_ref().is_ok_and(|report| report.remarks.contains(&Remark::Undecided));
        self.counts.undecided.fetch_add(is_undecided.into(), Relaxed);
        let record = result
            .map_or_else(|error| self.failure(&error), |report| Record::of_report(&report, &self.typed_mode));
        if self.json {
            self.print(&record.json(input, output, status, elapsed));
        } else if let Some((output, ending)) = output.zip(ending) {
            self.say(&format!(
                "{} -> {}: {}{ending}{}",
                name(input),
                name(output),
                record.summary,
                indented(&record.details)
            ));
        }
        if self.output_closed.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// The record itself is the result here, so it goes to standard output.
    pub(super) fn inspection(&self, path: &Path, inspect: impl FnOnce() -> Result<Inspection, Error>) {
        let start = Instant::now();
        let (status, record) = inspect().map_or_else(
            |error| ("failed", self.failure(&error)),
            |found| ("done", Record::of_inspection(&found)),
        );
        if self.json {
            self.print(&record.json(path, None, status, start.elapsed()));
        } else if status == "done" {
            self.print(&format!("{}: {}{}", name(path), record.summary, indented(&record.details)));
        }
    }

    fn failure(&self, error: &Error) -> Record {
        self.error(error);
        Record::of_error(error)
    }

    pub(super) fn error(&self, error: &Error) {
        self.exit_code.fetch_max(if error.kind() == ErrorKind::Settings { 2 } else { 1 }, Relaxed);
        let fix = error.fix().map_or(String::new(), |fix| format!("\n  fix: {}", printable(&spelled(fix))));
        // Only a signal cancels, and that speaks for itself.
        if error.kind() != ErrorKind::Cancelled {
            drop(self.write(io::stderr(), &format!("error: {}{fix}", printable(&spelled(error.cause())))));
        }
    }

    /// Follows a single file's output.
    pub(super) fn progress(&self, Progress { done, total }: Progress) {
        if !self.in_batch.load(Relaxed) && self.start.elapsed() > PROGRESS_DELAY {
            self.show_bar(total, "{wide_bar} {percent}%, {eta} left")
                .inspect(|bar| bar.set_position(done as u64));
        }
    }

    /// Runs `work`, which reports on the files of `listing`, under a progress bar and with a summary.
    pub(super) fn batch(&self, listing: &Listing, work: impl FnOnce()) {
        self.in_batch.store(true, Relaxed);
        let bar = self.show_bar(listing.outcomes(), "{wide_bar} {pos}/{len} files, {per_sec:.0}, {eta} left");
        work();
        bar.inspect(|bar| bar.finish_and_clear());
        let Counts { resized, skipped, failed, undecided } = &self.counts;
        let [resized, skipped, failed, undecided] =
            [resized, skipped, failed, undecided].map(|count| count.load(Relaxed));
        let others: Vec<String> = listing
            .passed_over()
            .iter()
            .map(|(kind, count)| format!("{count} {}", printable(kind)))
            .collect();
        let details = [
            (!others.is_empty()).then(|| format!("passed over: {}", others.join(", "))),
            (undecided > 0)
                .then(|| format!("for {undecided} of them: {}", spelled(&Remark::Undecided.message()))),
        ];
        let (verb, details) = (
            if self.dry_run { "would be resized" } else { "resized" },
            Vec::from_iter(details.into_iter().flatten()),
        );
        self.say(&format!(
            "{resized} {verb}, {skipped} skipped, {failed} failed, in {}{}",
            duration(self.start.elapsed()),
            indented(&details)
        ));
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
            self.error(&Error::new(&anyhow::Error::new(error).context("cannot write to standard output")));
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
}

fn name(path: &Path) -> String {
    printable(&path_text(path))
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}

fn duration(elapsed: Duration) -> String {
    let seconds = elapsed.as_secs_f64();
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
