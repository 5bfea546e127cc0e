//! The command line: flags to a `Spec`, and reports to lines, JSON and progress. It is public only
//! so that `main.rs` and the Python package can call it.

mod args;
mod choices;
pub mod keywords;
mod manual;
mod process;
mod record;
mod reporter;
mod settings;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::job::{Error, Job, Outcome, Report};
use crate::problem::{catching_panics, refuse};
use args::{Cli, Command, ResizeArgs};
use reporter::Reporter;

/// Runs a command line, which starts with the program's name, as all that this process does. Returns
/// the exit status.
pub fn main(line: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Cli::parse_from(line).command;
    // Panics are caught and reported as the failure of a file.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|wanted| wanted == "0") {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let reporter = Arc::new(Reporter::new(&command));
    if let Err(error) = catching_panics(|| run(&command, &reporter)) {
        reporter.error(&Error::new(&error));
    }
    reporter.exit_code()
}

fn run(command: &Command, reporter: &Arc<Reporter>) -> Result<()> {
    let watcher = reporter.clone();
    let job = Job::new(settings::spec(command)?).on_progress(move |progress| watcher.progress(progress));
    let _signals =
        command.writing().map(|writing| process::prepare(writing.threads, job.canceller())).transpose()?;
    let report = |input: &Path, output: &Path, call: &dyn Fn() -> Result<Report, Error>| {
        let start = Instant::now();
        let result = call();
        _ = reporter.outcome(Outcome { input, output: Some(output), result, elapsed: start.elapsed() });
    };
    match command {
        Command::Resize(args @ ResizeArgs { out_dir: Some(out_dir), .. }) => {
            let listing = job.list(&settings::batch(args, out_dir))?;
            reporter.batch(&listing, || job.resize_all(&listing, |outcome| reporter.outcome(outcome)));
        }
        Command::Resize(args) => match &args.paths[..] {
            [input, output] => report(input, output, &|| job.resize(input, output)),
            paths => {
                refuse!(Settings: "resize takes two paths, IN and OUT, not {}", paths.len(); "name one input and one output, or add `out_dir=DIR`")
            }
        },
        Command::Grad(args) => {
            let (forward, gradient) = settings::gradient(args);
            report(&args.input, &args.output, &|| job.grad(&forward, &args.output, &gradient));
        }
        Command::Pool(args::PoolArgs { files, kernel, stride }) => {
            let stride = &stride.as_ref().unwrap_or(kernel).0;
            report(&files.input, &files.output, &|| {
                job.pool(&files.input, &files.output, &files.mask, &kernel.0, stride)
            });
        }
        Command::Unpool(args::UnpoolArgs { files, pad_out, .. }) => {
            let unpool = settings::unpool(&files.mask, pad_out);
            report(&files.input, &files.output, &|| job.unpool(&files.input, &files.output, &unpool));
        }
        Command::Info(args) => {
            args.files.iter().for_each(|path| reporter.inspection(path, || job.inspect(path)))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "upsamp", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        Command::Man => std::io::stdout().write_all(&manual::page()?)?,
    }
    Ok(())
}
