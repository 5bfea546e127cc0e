//! The flags as keywords, for an interface in another language. Both go through one parser, so they
//! cannot drift apart.

use std::ffi::{OsStr, OsString};

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, FromArgMatches};

use super::args::{Command, GradArgs, ResizeArgs};
use super::record::{Record, status_name};
use super::settings;
use crate::job::{Batch, Error, Gradient, Outcome, Spec};
use crate::problem::{problem, refuse};
use crate::text::literal;

/// Reads the keywords of `resize` or of `grad`.
pub struct Parser {
    command: clap::Command,
    is_grad: bool,
}

/// What some keywords ask for.
pub struct Request {
    /// The job's settings.
    pub spec: Spec,
    /// The rest of those of `grad`.
    pub gradient: Gradient,
    /// Given `out_dir`, a batch without its inputs.
    pub batch: Option<Batch>,
    /// The mode as it was given.
    pub mode: String,
}

impl Parser {
    /// Without `needs_target`, an image may keep its size.
    pub fn of_resize(needs_target: bool) -> Self {
        let command = ResizeArgs::augment_args(clap::Command::new("resize"));
        Self::new(command.mut_group("target", |group| group.required(needs_target)), false)
    }

    /// For the backward pass.
    pub fn of_grad() -> Self {
        Self::new(GradArgs::augment_args(clap::Command::new("grad")), true)
    }

    fn new(command: clap::Command, is_grad: bool) -> Self {
        Self { command: command.no_binary_name(true).disable_help_flag(true), is_grad }
    }

    /// The names of the flags, with `_` for `-`.
    pub fn keywords(&self) -> impl Iterator<Item = String> {
        self.command.get_arguments().filter_map(|flag| Some(flag.get_long()?.replace('-', "_")))
    }

    /// False for a switch, and None for no keyword at all.
    pub fn takes_value(&self, keyword: &str) -> Option<bool> {
        let long = (!keyword.contains('-')).then(|| keyword.replace('_', "-"))?;
        let flag = self.command.get_arguments().find(|flag| flag.get_long() == Some(&long))?;
        Some(flag.get_action().takes_values())
    }

    /// `given` are some of the [`keywords`](Self::keywords), with a value as the command spells it for
    /// those that take one.
    ///
    /// # Errors
    ///
    /// If the command would refuse them.
    pub fn parse(&mut self, given: &[(&str, Option<&OsStr>)]) -> Result<Request, Error> {
        let flag = |&(keyword, value): &(&str, Option<&OsStr>)| {
            let mut flag = OsString::from(format!("--{}", keyword.replace('_', "-")));
            flag.extend(value.into_iter().flat_map(|value| [OsStr::new("="), value]));
            flag
        };
        let line = ["IN", "OUT"].map(OsString::from).into_iter().chain(given.iter().map(flag));
        let parsed = self.command.try_get_matches_from_mut(line).and_then(|matches| match self.is_grad {
            true => GradArgs::from_arg_matches(&matches).map(Command::Grad),
            false => ResizeArgs::from_arg_matches(&matches).map(Command::Resize),
        });
        parsed
            .or_else(|error| refusal(&error))
            .and_then(|command| request(&command))
            .map_err(|error| Error::new(&error))
    }
}

/// What `--json` prints. `typed_mode` is a [`Request`]'s.
pub fn record(Outcome { input, output, result, elapsed }: &Outcome, typed_mode: &str) -> String {
    let record =
        result.as_ref().map_or_else(Record::of_error, |report| Record::of_report(report, typed_mode));
    record.json(input, *output, status_name(result), *elapsed)
}

fn request(command: &Command) -> anyhow::Result<Request> {
    let (gradient, batch) = match command {
        Command::Grad(args) => (settings::gradient(args).1, None),
        Command::Resize(args) => {
            (Gradient::default(), args.out_dir.as_ref().map(|dir| settings::batch(args, dir)))
        }
        _ => Default::default(),
    };
    let batch = batch.map(|batch| Batch { inputs: Vec::new(), ..batch });
    Ok(Request { spec: settings::spec(command)?, gradient, batch, mode: command.typed_mode() })
}

/// Says what clap says, with settings in place of flags.
fn refusal(error: &clap::Error) -> anyhow::Result<Command> {
    let said = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (named, other) =
        (settings_in(&said(ContextKind::InvalidArg)), settings_in(&said(ContextKind::PriorArg)));
    let invalid = |fix: String| problem!(Settings: "{named} cannot be '{}'", literal(&said(ContextKind::InvalidValue)); "{}", literal(&fix));
    match (error.kind(), std::error::Error::source(error)) {
        (_, Some(reason)) => Err(invalid(reason.to_string())),
        (ErrorKind::InvalidValue, _) => match said(ContextKind::ValidValue) {
            choices if choices.is_empty() => Err(invalid("give a value, or leave it out".to_owned())),
            choices => Err(invalid(format!("give one of {choices}"))),
        },
        (ErrorKind::MissingRequiredArgument, _) if named.contains("`scale`") => {
            refuse!(Settings: "no target is given"; "add one of {named}")
        }
        (ErrorKind::MissingRequiredArgument, _) => {
            refuse!(Settings: "these settings need {named} too"; "add it")
        }
        (ErrorKind::ArgumentConflict, _) => {
            refuse!(Settings: "{named} does not go with {other}"; "give one of them")
        }
        (kind, _) => refuse!(Settings: "{kind}"; "check the settings"),
    }
}

/// From `--max-width <W>, --cover` to `` `max_width`, `cover` ``.
fn settings_in(usage: &str) -> String {
    let is_in_flag = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let flags = usage.split(|letter| !is_in_flag(letter)).filter_map(|word| word.strip_prefix("--"));
    flags.map(|flag| format!("`{}`", flag.replace('-', "_"))).collect::<Vec<_>>().join(", ")
}
