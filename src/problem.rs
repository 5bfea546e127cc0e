//! Errors that come with a way out, and file names that are safe to print.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Problem {
    pub cause: String,
    pub fix: String,
}

/// `problem!("cause {x}"; "fix {y}")` is an `anyhow::Error`. Both parts are `format!` arguments.
macro_rules! problem {
    ($($cause:expr),+; $($fix:expr),+ $(,)?) => {
        anyhow::Error::new($crate::problem::Problem { cause: format!($($cause),+), fix: format!($($fix),+) })
    };
}

/// Returns a `problem!`.
macro_rules! refuse {
    ($($all:tt)+) => { return Err($crate::problem::problem!($($all)+)) };
}

pub(crate) use {problem, refuse};

/// A file that breaks its format's rules.
pub(crate) fn damaged(detail: impl std::fmt::Display) -> anyhow::Error {
    let detail = detail.to_string();
    problem!("the file is damaged or cut short ({})", detail.trim().trim_matches('"'); "copy or export it again")
}

/// A path as text. Bytes that are not UTF-8 become `\xNN`, so that two names stay apart.
pub(crate) fn path_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| write!(text, "\\x{byte:02X}").unwrap_or_default());
    }
    text
}

/// Escapes what a terminal would obey instead of show.
pub(crate) fn printable(text: &str) -> String {
    let obeyed = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(crate) fn quoted(path: &Path) -> String {
    format!("'{}'", printable(&path_text(path)))
}

/// Lengths as people write a shape: `2x3x4`.
pub(crate) fn shape_text<T: ToString>(lengths: &[T]) -> String {
    lengths.iter().map(T::to_string).collect::<Vec<_>>().join("x")
}

/// Decoders meet strangers' files, and one that panics should fail that file alone.
pub(crate) fn catching_panics<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(from_panic(panic)))
}

fn from_panic(panic: Box<dyn std::any::Any + Send>) -> anyhow::Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    problem!("an internal check failed ({})", text.unwrap_or_default(); "the file is probably damaged; if other programs open it, report this as a fault in upsamp")
}
