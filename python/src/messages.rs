//! A job's errors as Python's exceptions, and its remarks as warnings. Both name keywords.

use std::ffi::CString;
use std::io;

use pyo3::exceptions::{PyFileExistsError, PyMemoryError, PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;
use upsamp::job::{Error, ErrorKind, Message, Remark};

use crate::settings::is_switch;

pyo3::create_exception!(
    upsamp,
    UpsampWarning,
    PyUserWarning,
    "A result may not be what was wanted: a label was lost, say, or a mask may have been blended."
);

/// The frame of the package's own function is the first, and its caller's the second.
const CALLERS_FRAME: i32 = 2;

/// An exception lists no more of a batch's other failures than this, and counts the rest.
const MOST_LISTED: usize = 20;

pub fn exception(error: &Error) -> PyErr {
    exception_among(error, &[])
}

/// For the first failure of a batch.
pub fn exception_among(error: &Error, others: &[&Error]) -> PyErr {
    let mut lines = vec![spelled(error.cause())];
    lines.extend(error.fix().map(|fix| format!("fix: {}", spelled(fix))));
    lines.extend((!others.is_empty()).then(|| format!("{} more failed:", others.len())));
    lines.extend(others.iter().take(MOST_LISTED).map(|other| format!("  {}", spelled(other.cause()))));
    let text = lines.join("\n");
    match error.kind() {
        ErrorKind::Settings | ErrorKind::Unsupported | ErrorKind::Damaged => PyValueError::new_err(text),
        ErrorKind::Exists => PyFileExistsError::new_err(text),
        ErrorKind::OutOfMemory | ErrorKind::OverLimit => PyMemoryError::new_err(text),
        ErrorKind::Io(kind) => io::Error::new(kind, text).into(),
        _ => PyRuntimeError::new_err(text),
    }
}

/// Passes on a remark, if it calls the result into question. `about` goes in front of it.
pub fn warn(py: Python, about: &str, remark: &Remark) -> PyResult<()> {
    if only_describes(remark) {
        return Ok(());
    }
    let text = CString::new(format!("{about}{}", spelled(&remark.message())))?;
    PyErr::warn(py, &py.get_type::<UpsampWarning>(), &text, CALLERS_FRAME)
}

fn only_describes(remark: &Remark) -> bool {
    use Remark::*;
    match remark {
        LostLabels(labels) => labels.is_empty(),
        Turned(_) | Reduced(_) | Filled { .. } | Argmax(_) | Device(_) | Checked { .. } => true,
        _ => false,
    }
}

fn spelled(message: &Message) -> String {
    message.spell(|name, value| match value {
        Some(value) => format!("{name}={}", as_python(value)),
        None if is_switch(name) => format!("{name}=True"),
        None => format!("{name}="),
    })
}

/// From a value as the command takes it: `2x2` is `(2, 2)`, and `f32` is `"f32"`. Capitals stand for
/// something that the user is to fill in.
fn as_python(value: &str) -> String {
    let is_bare =
        |part: &str| part.parse::<f64>().is_ok() || part.chars().all(|letter| letter.is_ascii_uppercase());
    let numbers: Vec<&str> = value.split(['x', ',']).collect();
    let parts: Vec<String> = match numbers.iter().all(|part| !part.is_empty() && is_bare(part)) {
        true => numbers.into_iter().map(str::to_owned).collect(),
        false => value.split(',').map(|word| format!("\"{word}\"")).collect(),
    };
    if let [only] = &parts[..] { only.clone() } else { format!("({})", parts.join(", ")) }
}
