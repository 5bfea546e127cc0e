//! The command line. It is public only so that `main.rs` can call it.

mod args;
mod batch;
mod check;
mod conversion;
mod destination;
mod geometry;
mod grad;
mod info;
mod layout;
mod listing;
mod numbers;
mod pool;
mod preview;
mod process;
mod report;
mod resize;
mod source;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use args::{Cli, Command};
use report::Reporter;

/// Marks an error in the command line itself, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("")]
struct Usage;

/// Returns a `problem!` that is marked as `Usage`.
macro_rules! misuse {
    ($($all:tt)+) => { return Err($crate::problem::problem!($($all)+).context($crate::cli::Usage)) };
}
use misuse;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // Panics are caught and reported as the failure of a file.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|wanted| wanted == "0") {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let reporter = match &command {
        Command::Info(args) => Reporter::new(false, args.json),
        _ => command
            .writing()
            .map_or(Reporter::new(false, false), |writing| Reporter::new(writing.quiet, writing.json)),
    };
    if let Err(error) = crate::problem::catching_panics(|| run(&command, &reporter)) {
        reporter.error(&error);
    }
    reporter.exit_code()
}

fn run(command: &Command, reporter: &Reporter) -> Result<()> {
    if let Some(writing) = command.writing() {
        process::keep_freed_memory();
        process::clean_up_on_signals()?;
        if let Some(threads) = writing.threads {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads.into())
                .use_current_thread()
                .build_global()?;
        }
    }
    let mut text = Vec::new();
    match command {
        Command::Resize(args) => batch::run(args, reporter)?,
        Command::Grad(args) => {
            reporter
                .file("take the gradient for", &args.input, Some(&args.output), || grad::run(args, reporter))
        }
        Command::Pool(args) => {
            reporter.file("pool", &args.files.input, Some(&args.files.output), || pool::pool(args))
        }
        Command::Unpool(args) => {
            reporter.file("unpool", &args.files.input, Some(&args.files.output), || pool::unpool(args))
        }
        Command::Info(args) => {
            args.files.iter().for_each(|path| reporter.file("describe", path, None, || info::run(path, args)))
        }
        Command::Completions { shell } => {
            clap_complete::generate(*shell, &mut Cli::command(), "upsamp", &mut text)
        }
        Command::Man => write_manual(&mut text)?,
    }
    Ok(std::io::stdout().write_all(&text)?)
}

/// One page, with a section for each subcommand.
fn write_manual(page: &mut Vec<u8>) -> Result<()> {
    // The renderer leaves out the text of flags that `-h` hides.
    let unhidden = |subcommand: clap::Command| subcommand.mut_args(|flag| flag.hide_short_help(false));
    let mut command = Cli::command().disable_help_subcommand(true).mut_subcommands(unhidden);
    command.build();
    let top = clap_mangen::Man::new(command.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_description_section(page)?;
    for subcommand in command.get_subcommands() {
        let (manual, mut section) = (clap_mangen::Man::new(subcommand.clone()), Vec::new());
        manual.render_synopsis_section(&mut section)?;
        manual.render_description_section(&mut section)?;
        manual.render_options_section(&mut section)?;
        writeln!(page, ".SH \"UPSAMP {}\"", subcommand.get_name().to_uppercase())?;
        page.extend(String::from_utf8(section)?.replace(".SH ", ".SS ").bytes());
    }
    Ok(top.render_extra_section(page)?)
}
