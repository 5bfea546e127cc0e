//! Hands the library's parsers to clap.

use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::record::spelled;
use crate::job::words::{Word, Words};
use crate::job::{Error, parse};

/// One number, or one for each axis. Clap would take a bare `Vec` for a flag that is repeated.
#[derive(Clone)]
pub(super) struct List<T>(pub Vec<T>);

/// For a flag that takes one of a list of words, which `--help` and the completions then show.
pub(super) fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: Words + FromStr<Err = Error> + Clone + Send + Sync + 'static,
{
    let possible = |Word { mut spellings, help, .. }| {
        let value = PossibleValue::new(spellings.remove(0)).aliases(spellings);
        if help.is_empty() { value } else { value.help(help) }
    };
    PossibleValuesParser::new(T::words().into_iter().map(possible)).try_map(|typed| typed.parse::<T>())
}

/// `parse`, with the settings in its errors spelled as flags.
pub(super) fn value<T>(parse: fn(&str) -> parse::Parsed<T>) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| parse(text).map_err(|error| spelled(error.cause()))
}

pub(super) fn list<T>(
    parse: fn(&str) -> parse::Parsed<Vec<T>>,
) -> impl Fn(&str) -> Result<List<T>, String> + Clone {
    move |text| value(parse)(text).map(List)
}
