//! Turns keywords into a job. The command's own parser reads them, and the last few jobs are kept
//! with their plans.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use numpy::PyArrayDescr;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};
use upsamp::DType;
use upsamp::cli::keywords::{Parser, Request};
use upsamp::job::{Batch, Gradient, Job, Remark, Target};

use crate::description::reference_of;
use crate::messages;

/// Enough for the calls in one step of a training loop.
const MOST_KEPT: usize = 32;

/// Flags for what Python does in its own way, or for a command that it lacks.
const NOT_KEYWORDS: &[&str] = &["quiet", "json", "threads", "grad_output", "mask", "pad_out"];
const FOR_BATCHES: &[&str] = &["out_dir", "files_from", "null", "suffix", "shard"];
const FOR_READING: &[&str] = &["no_auto_orient"];
const FOR_WRITING: &[&str] = &[
    "force",
    "format",
    "dry_run",
    "skip_existing",
    "preview",
    "quality",
    "lossless",
    "subsampling",
    "compression",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Resize,
    Grad,
    Load,
    Save,
    ResizeFile,
}

/// What a call's keywords ask for.
pub struct Settings {
    pub job: Job,
    pub gradient: Gradient,
    pub batch: Option<Batch>,
    /// The mode as it was given.
    pub mode: String,
    /// Whether the caller wrote `antialias=False`, and so needs no hint about it.
    wants_aliasing: bool,
}

impl Settings {
    /// As `messages::warn`.
    pub fn warn(&self, py: Python, about: &str, remarks: &[Remark]) -> PyResult<()> {
        let is_news = |remark: &&Remark| !(self.wants_aliasing && matches!(remark, Remark::Aliased(_)));
        remarks.iter().filter(is_news).try_for_each(|remark| messages::warn(py, about, remark))
    }
}

/// Each keyword, and its value as the command would spell it. None has none.
type Spelled = Vec<(String, Option<OsString>)>;

/// It is locked only under the GIL and while no Python runs, so a fork never finds it locked.
#[derive(Default)]
struct Cache {
    recent: Vec<(Call, Spelled, Arc<Settings>)>,
    parsers: Vec<(Call, Parser)>,
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn forget_jobs() {
    cache().recent.clear();
}

/// The keywords of each call, beside those that its signature names.
#[pyfunction]
pub fn keywords() -> Vec<(&'static str, Vec<String>)> {
    let of = |call: Call| call.parser().keywords().filter(|name| call.takes(name)).collect();
    [Call::Resize, Call::Grad, Call::Load, Call::Save, Call::ResizeFile]
        .map(|call| (call.name(), of(call)))
        .into()
}

pub fn is_switch(name: &str) -> bool {
    [Call::ResizeFile, Call::Grad].iter().any(|call| call.parser().takes_value(name) == Some(false))
}

impl Call {
    fn name(self) -> &'static str {
        match self {
            Self::Resize => "resize",
            Self::Grad => "grad",
            Self::Load => "load",
            Self::Save => "save",
            Self::ResizeFile => "resize_file",
        }
    }

    fn parser(self) -> Parser {
        match self {
            Self::Grad => Parser::of_grad(),
            _ => Parser::of_resize(!matches!(self, Self::Load | Self::Save)),
        }
    }

    /// Whether it takes this one of its command's flags.
    fn takes(self, name: &str) -> bool {
        let others: &[&[&str]] = match self {
            Self::Resize | Self::Grad => &[FOR_BATCHES, FOR_READING, FOR_WRITING],
            Self::Load => &[FOR_BATCHES, FOR_WRITING],
            Self::Save => &[FOR_BATCHES, FOR_READING],
            Self::ResizeFile => &[],
        };
        !NOT_KEYWORDS.contains(&name) && !others.iter().any(|names| names.contains(&name))
    }

    pub fn settings(self, keywords: &Bound<PyDict>) -> PyResult<Arc<Settings>> {
        let (mut spelled, mut reference) = (Spelled::with_capacity(keywords.len()), None);
        for (name, value) in keywords {
            let name: String = name.extract()?;
            let text = if value.is_none() {
                None
            } else if name == "like"
                && let Some(info) = reference_of(&value)?
            {
                reference = Some(Target::like_image(info));
                Some("an image".into())
            } else {
                Some(spell(&name, &value)?)
            };
            spelled.push((name, text));
        }
        let mut cache = cache();
        if reference.is_some() {
            return cache.parse(self, &spelled, reference);
        }
        match cache.recent.iter().position(|(call, old, _)| (*call, old) == (self, &spelled)) {
            Some(place) => cache.recent[..=place].rotate_right(1),
            None => {
                let settings = cache.parse(self, &spelled, None)?;
                cache.recent.insert(0, (self, spelled, settings));
                cache.recent.truncate(MOST_KEPT);
            }
        }
        Ok(cache.recent[0].2.clone())
    }
}

impl Cache {
    /// `reference` takes the place of the file that `like` would name.
    fn parse(&mut self, call: Call, spelled: &Spelled, reference: Option<Target>) -> PyResult<Arc<Settings>> {
        let place = self.parsers.iter().position(|(own, _)| *own == call).unwrap_or_else(|| {
            self.parsers.push((call, call.parser()));
            self.parsers.len() - 1
        });
        let (parser, mut flags) = (&mut self.parsers[place].1, Vec::new());
        for (name, text) in spelled {
            let Some(takes_value) = parser.takes_value(name).filter(|_| call.takes(name)) else {
                return Err(PyTypeError::new_err(format!(
                    "{}() got an unexpected keyword argument '{name}'",
                    call.name()
                )));
            };
            match text.as_deref() {
                Some(text) if takes_value => flags.push((&**name, Some(text))),
                Some(text) if text == "1" => flags.push((name, None)),
                Some(text) if text != "0" => {
                    return Err(PyTypeError::new_err(format!("{name} must be True or False")));
                }
                _ => {}
            }
        }
        let Request { mut spec, gradient, batch, mode } =
            parser.parse(&flags).map_err(|error| messages::exception(&error))?;
        let wants_aliasing = spelled.contains(&("antialias".into(), Some("0".into())));
        spec.target = reference.unwrap_or(spec.target);
        Ok(Arc::new(Settings { job: Job::new(spec), gradient, batch, mode, wants_aliasing }))
    }
}

fn spell(name: &str, value: &Bound<PyAny>) -> PyResult<OsString> {
    let word = value.cast::<PyString>().ok();
    // The command's names for types come first, and then NumPy's.
    if name == "dtype" && word.is_none_or(|word| word.to_string_lossy().parse::<DType>().is_err()) {
        match PyArrayDescr::new(value.py(), value) {
            Ok(dtype) => return dtype.getattr("name")?.extract(),
            Err(error) if word.is_none() => return Err(error),
            Err(_) => {}
        }
    }
    if word.is_some() {
        return value.extract();
    }
    let mut text = String::new();
    match spell_plain(value, &mut text) {
        Some(()) => Ok(text.into()),
        None => value.extract::<PathBuf>().map(PathBuf::into_os_string).map_err(|_| {
            PyTypeError::new_err(format!(
                "{name} takes a number, a word or a sequence of those, not {value:?}"
            ))
        }),
    }
}

/// Appends a number, a word or a sequence of those. Rust prints a float so that it reads back exactly.
fn spell_plain(value: &Bound<PyAny>, text: &mut String) -> Option<()> {
    use std::fmt::Write;
    if let Ok(whole) = value.cast::<PyInt>() {
        write!(text, "{}", whole.extract::<i128>().ok()?).ok()
    } else if let Ok(float) = value.cast::<PyFloat>() {
        write!(text, "{}", float.value()).ok()
    } else if let Ok(word) = value.cast::<PyString>() {
        text.write_str(word.to_str().ok()?).ok()
    } else if let Ok(items) = value.cast::<PyTuple>() {
        spell_items(items.iter().map(Ok), text)
    } else if let Ok(items) = value.try_iter() {
        spell_items(items, text)
    } else if value.hasattr("denominator").ok()? {
        // A fraction stays exact.
        write!(text, "{value}").ok()
    } else {
        write!(text, "{}", value.extract::<f64>().ok()?).ok()
    }
}

fn spell_items<'py>(
    items: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
    text: &mut String,
) -> Option<()> {
    /// No flag takes nearly as many, and an iterator may never end.
    const MOST_ITEMS: usize = 16;
    for (index, item) in items.enumerate() {
        let item = item
            .ok()
            .filter(|item| index < MOST_ITEMS && (item.is_instance_of::<PyString>() || !is_nested(item)))?;
        if index > 0 {
            // The command refuses `1,5`, which may be one and a half.
            text.push_str(if item.is_instance_of::<PyString>() { "," } else { ", " });
        }
        spell_plain(&item, text)?;
    }
    Some(())
}

fn is_nested(item: &Bound<PyAny>) -> bool {
    !item.is_instance_of::<PyInt>() && !item.is_instance_of::<PyFloat>() && item.try_iter().is_ok()
}
