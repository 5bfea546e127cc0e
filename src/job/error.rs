//! The error that callers get.

use std::{fmt, io};

use crate::problem::{ErrorKind, Problem};
use crate::text::Message;

/// Why a job failed, and a way out.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: Message,
    fix: Option<Message>,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, and with which file.
    pub fn cause(&self) -> &Message {
        &self.cause
    }

    /// What to do about it.
    pub fn fix(&self) -> Option<&Message> {
        self.fix.as_ref()
    }

    /// For a value that no setting can have. The cause says what it may be.
    pub(super) fn of_settings(cause: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Settings, cause: Message(cause.into()), fix: None }
    }

    pub(crate) fn new(error: &anyhow::Error) -> Self {
        if let Some(typed) = error.downcast_ref::<Self>() {
            return typed.clone();
        }
        let (kind, fix) = if let Some(problem) = error.downcast_ref::<Problem>() {
            (problem.kind, Some(problem.fix.as_str()))
        } else if let Some(error) = error.downcast_ref::<crate::Error>() {
            of_engine(error)
        } else if let Some(error) = error.downcast_ref::<io::Error>() {
            of_system(error.kind())
        } else {
            (ErrorKind::Internal, None)
        };
        Self { kind, cause: Message(format!("{error:#}")), fix: fix.map(|fix| Message(fix.to_owned())) }
    }
}

const MORE_MEMORY: &str = "allow more memory, or use fewer `threads`";

fn of_engine(error: &crate::Error) -> (ErrorKind, Option<&'static str>) {
    use crate::Error::*;
    let (kind, fix) = match error {
        OutOfMemory(_) => (ErrorKind::OutOfMemory, MORE_MEMORY),
        BuiltWithoutGpu => (ErrorKind::Device, "install it with --features gpu, or leave out `device=gpu`"),
        NoGpu => {
            (ErrorKind::Device, "install the card's CUDA toolkit or Vulkan driver, or leave out `device=gpu`")
        }
        NotOnGpu(_) | TooLargeForGpu { .. } | Gpu(_) => (ErrorKind::Device, "leave out `device=gpu`"),
        AxisTooLong(_) => (ErrorKind::OverLimit, "choose a smaller target"),
        _ => return (ErrorKind::Unsupported, None),
    };
    (kind, Some(fix))
}

fn of_system(kind: io::ErrorKind) -> (ErrorKind, Option<&'static str>) {
    use io::ErrorKind::*;
    let fix = match kind {
        OutOfMemory => return (ErrorKind::OutOfMemory, Some(MORE_MEMORY)),
        AlreadyExists => return (ErrorKind::Exists, Some("choose another name, or replace it with `force`")),
        NotFound | NotADirectory => Some("check the path, and that its folder exists"),
        PermissionDenied | ReadOnlyFilesystem => Some("check the permissions, or choose another place"),
        StorageFull | QuotaExceeded | FileTooLarge => Some("free some space, or write to another disk"),
        _ => None,
    };
    (ErrorKind::Io(kind), fix)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.fix {
            Some(fix) => write!(f, "{} (fix: {fix})", self.cause),
            None => self.cause.fmt(f),
        }
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::new(&error.into())
    }
}

impl std::error::Error for Error {}
