//! The calls that give an array.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use upsamp::job::{Forward, Job, Pending, ViewMut};

use crate::arrays::{Array, Native, dtype_of};
use crate::description::Description;
use crate::settings::{Call, Settings};
use crate::threads::Threads;

/// A byte of a file takes about as long to decode as this many do to resize.
const DECODING_COST: usize = 8;

/// An array, and its description if the input had one.
type Described<'py> = (Array<'py>, Option<Description>);

#[pyfunction]
pub fn resize<'py>(
    array: &Array<'py>,
    description: Option<&Description>,
    out: Option<&Array<'py>>,
    threads: Threads,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Described<'py>> {
    let (py, settings, input) = (array.py(), Call::Resize.settings(keywords)?, Native::of(array)?);
    let (view, info) = (input.view(), description.map(|description| &description.info));
    let making = Making { py, settings: &settings, threads, input_cost: view.bytes() };
    let pending = making.plan(|job| job.plan_array(view, info))?;
    let description = description.map(|_| Description::of(&pending));
    Ok((making.finish(pending, out, Some(&input))?, description))
}

#[pyfunction]
pub fn grad<'py>(
    forward: &Description,
    array: Option<&Array<'py>>,
    grad_output: Option<&Array<'py>>,
    out: Option<&Array<'py>>,
    threads: Threads,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Described<'py>> {
    let (settings, input) = (Call::Grad.settings(keywords)?, grad_output.map(Native::of).transpose()?);
    let mut info = Box::new(forward.info.clone());
    info.dtype = array.map_or(Ok(info.dtype), dtype_of)?;
    let (view, forward) = (input.as_ref().map(Native::view), Forward::Image(info));
    // Without an array, only the plan knows how large the forward output is.
    let input_cost = view.as_ref().map_or(usize::MAX, |view| view.bytes());
    let making = Making { py: keywords.py(), settings: &settings, threads, input_cost };
    let pending = making.plan(|job| job.plan_grad(&forward, view, &settings.gradient))?;
    let description = Description::of(&pending);
    Ok((making.finish(pending, out, input.as_ref())?, Some(description)))
}

#[derive(FromPyObject)]
pub enum Source<'py> {
    Content(Bound<'py, PyBytes>),
    Path(PathBuf),
}

#[pyfunction]
pub fn load<'py>(
    source: Source<'py>,
    out: Option<&Array<'py>>,
    threads: Threads,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Described<'py>> {
    let settings = Call::Load.settings(keywords)?;
    let len = match &source {
        Source::Content(content) => Some(content.as_bytes().len()),
        Source::Path(path) => {
            path.metadata().ok().filter(|found| found.is_file()).map(|file| file.len() as usize)
        }
    };
    let input_cost = len.map_or(usize::MAX, |len| len.saturating_mul(DECODING_COST));
    let making = Making { py: keywords.py(), settings: &settings, threads, input_cost };
    let pending = match &source {
        Source::Content(content) => {
            let content = content.as_bytes();
            making.plan(|job| job.plan_bytes(content.to_vec()))
        }
        Source::Path(path) => making.plan(|job| job.plan_file(path)),
    }?;
    let description = Description::of(&pending);
    Ok((making.finish(pending, out, None)?, Some(description)))
}

/// One call's two steps. NumPy allocates between them.
struct Making<'a, 'py> {
    py: Python<'py>,
    settings: &'a Settings,
    threads: Threads,
    /// As `Threads::run` counts.
    input_cost: usize,
}

impl<'py> Making<'_, 'py> {
    fn plan<'a>(
        &self,
        plan: impl FnOnce(&Job) -> Result<Pending<'a>, upsamp::job::Error> + Send,
    ) -> PyResult<Pending<'a>> {
        self.threads.run(self.py, &self.settings.job, self.input_cost, plan)
    }

    fn finish(
        &self,
        pending: Pending,
        out: Option<&Array<'py>>,
        input: Option<&Native<'py>>,
    ) -> PyResult<Array<'py>> {
        let cost = self.input_cost.saturating_add(pending.info().bytes());
        let make = |pending, view: ViewMut| {
            self.threads.run(self.py, &self.settings.job, cost, |job| job.finish(pending, view))
        };
        let (remarks, array) = match out {
            Some(out) => (Native::write_into(out, input, |view| make(pending, view))?, out.clone()),
            None => {
                let mut result = Native::for_result(self.py, &pending)?;
                (make(pending, result.view_mut())?, result.array)
            }
        };
        self.settings.warn(self.py, "", &remarks)?;
        Ok(array)
    }
}
