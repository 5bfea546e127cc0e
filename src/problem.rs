//! Errors that come with a way out.
//!
//! Inside the crate they travel as `anyhow::Error`, gathering context on their way up. `job::Error`
//! is what callers get. Their texts name settings as a `Message` does.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::text::literal;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings contradict each other, whatever the input.
    Settings,
    /// The input is sound, but this cannot be done with it, or the output cannot hold the result.
    Unsupported,
    /// The input breaks its format's rules, or is cut short.
    Damaged,
    /// Writing would replace a file.
    Exists,
    /// The input or the output is larger than the `limit` setting allows.
    OverLimit,
    /// Memory ran out.
    OutOfMemory,
    /// The operating system refused something.
    Io(std::io::ErrorKind),
    /// The GPU is missing, failed, or cannot do this.
    Device,
    /// The job was cancelled.
    Cancelled,
    /// One of upsamp's own checks failed.
    Internal,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Problem {
    pub kind: ErrorKind,
    pub cause: String,
    pub fix: String,
}

/// `problem!(Kind: "cause {x}"; "fix {y}")` is an `anyhow::Error`. Both texts are `format!`
/// arguments. Without a kind, it is `Unsupported`.
macro_rules! problem {
    ($kind:ident: $($cause:expr),+; $($fix:expr),+ $(,)?) => {
        anyhow::Error::new($crate::problem::Problem {
            kind: $crate::problem::ErrorKind::$kind,
            cause: format!($($cause),+),
            fix: format!($($fix),+),
        })
    };
    ($($texts:tt)+) => { $crate::problem::problem!(Unsupported: $($texts)+) };
}

/// Returns a `problem!`.
macro_rules! refuse {
    ($($all:tt)+) => { return Err($crate::problem::problem!($($all)+)) };
}

pub(crate) use {problem, refuse};

/// A file that breaks its format's rules.
pub(crate) fn damaged(detail: impl std::fmt::Display) -> anyhow::Error {
    let detail = literal(detail.to_string().trim().trim_matches('"'));
    problem!(Damaged: "the file is damaged or cut short ({detail})"; "copy or export it again")
}

/// An error of the operating system, where the usual advice for its kind would mislead.
pub(crate) fn system(error: std::io::Error, attempt: &str, fix: &str) -> anyhow::Error {
    let (kind, cause) = (ErrorKind::Io(error.kind()), format!("cannot {attempt}: {error}"));
    anyhow::Error::new(Problem { kind, cause, fix: fix.to_owned() })
}

/// Changes the kind of a `Problem`, where only the caller knows what it amounts to.
pub(crate) fn with_kind(kind: ErrorKind) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |mut error| {
        error.downcast_mut::<Problem>().into_iter().for_each(|problem| problem.kind = kind);
        error
    }
}

/// For a failure to spawn a thread.
pub(crate) fn no_thread(error: std::io::Error) -> anyhow::Error {
    system(error, "start a thread", "use fewer `threads`, or raise the limit on processes or on memory")
}

/// Decoders meet strangers' files, and one that panics should fail that file alone.
pub(crate) fn catching_panics<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(from_panic(panic)))
}

fn from_panic(panic: Box<dyn std::any::Any + Send>) -> anyhow::Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    problem!(Internal: "an internal check failed ({})", literal(text.unwrap_or_default());
        "the file is probably damaged; if other programs open it, report this as a fault in upsamp")
}
