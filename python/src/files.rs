//! The calls that write files. They give the command's JSON records.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use upsamp::cli::keywords::record;
use upsamp::job::{Batch, Error, Job, Outcome, Remark, Report};

use crate::arrays::{Array, Native};
use crate::description::Description;
use crate::messages;
use crate::settings::{Call, Settings};
use crate::threads::Threads;

/// Nothing tells beforehand how long writing takes.
const UNKNOWN_COST: usize = usize::MAX;

/// How one file went.
struct Finished {
    input: PathBuf,
    record: String,
    remarks: Result<Vec<Remark>, Error>,
}

impl Finished {
    fn new(outcome: Outcome, settings: &Settings) -> Self {
        let (input, record) = (outcome.input.to_owned(), record(&outcome, &settings.mode));
        Self { input, record, remarks: outcome.result.map(|report| report.remarks) }
    }

    fn timing(
        input: &Path,
        output: &Path,
        settings: &Settings,
        work: impl FnOnce() -> Result<Report, Error>,
    ) -> Self {
        let (start, result) = (Instant::now(), work());
        Self::new(Outcome { input, output: Some(output), result, elapsed: start.elapsed() }, settings)
    }
}

#[pyfunction]
pub fn save(
    path: PathBuf,
    array: &Array,
    description: Option<&Description>,
    threads: Threads,
    keywords: &Bound<PyDict>,
) -> PyResult<()> {
    let (py, settings, input) = (array.py(), Call::Save.settings(keywords)?, Native::of(array)?);
    let (view, info) = (input.view(), description.map(|description| &description.info));
    let report = threads.run(py, &settings.job, UNKNOWN_COST, |job| job.save(&path, view, info))?;
    settings.warn(py, "", &report.remarks)
}

#[pyfunction]
pub fn resize_file(
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
    threads: Threads,
    keywords: &Bound<PyDict>,
) -> PyResult<Vec<String>> {
    let (py, settings) = (keywords.py(), &*Call::ResizeFile.settings(keywords)?);
    let all = match (&inputs[..], output, settings.batch.clone()) {
        ([input], Some(output), None) => threads.run(py, &settings.job, UNKNOWN_COST, |job| {
            Ok(vec![Finished::timing(input, &output, settings, || job.resize(input, &output))])
        }),
        (_, None, Some(batch)) => threads.run(py, &settings.job, UNKNOWN_COST, |job| {
            resize_all(job, &Batch { inputs, ..batch }, settings)
        }),
        _ => Err(PyTypeError::new_err(
            "resize_file() takes one input and an output, or any inputs and out_dir=",
        )),
    }?;
    for Finished { input, remarks, .. } in &all {
        settings.warn(py, &format!("{input:?}: "), remarks.as_deref().unwrap_or_default())?;
    }
    let errors: Vec<&Error> = all.iter().filter_map(|file| file.remarks.as_ref().err()).collect();
    match errors[..] {
        [] => Ok(all.into_iter().map(|file| file.record).collect()),
        [first, ref others @ ..] => Err(messages::exception_among(first, others)),
    }
}

/// In the order of the inputs' names.
fn resize_all(job: &Job, batch: &Batch, settings: &Settings) -> Result<Vec<Finished>, Error> {
    let all = Mutex::new(Vec::new());
    job.resize_all(&job.list(batch)?, |outcome| {
        let finished = Finished::new(outcome, settings);
        all.lock().unwrap_or_else(PoisonError::into_inner).push(finished);
        ControlFlow::Continue(())
    });
    let mut all = all.into_inner().unwrap_or_else(PoisonError::into_inner);
    all.sort_by(|a, b| a.input.cmp(&b.input));
    Ok(all)
}
