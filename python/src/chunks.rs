//! The plan for a Dask array. Each worker makes it again from the same plain values.

use std::ops::Range;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use upsamp::job::{self, Verdict};

use crate::arrays::{Array, Native, descriptor, dtype_of};
use crate::messages;
use crate::settings::{Call, Settings};
use crate::threads::Threads;

#[pyclass(frozen, module = "upsamp._native")]
pub struct Chunks {
    plan: job::Chunks,
    settings: Arc<Settings>,
}

#[pymethods]
impl Chunks {
    /// `like` has the input's type. `is_label_map` is None where that cannot be told.
    #[new]
    fn new(
        like: &Array,
        shape: Vec<usize>,
        is_label_map: Option<bool>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let verdict = match is_label_map {
            Some(true) => Verdict::LabelMap,
            Some(false) => Verdict::NotOne,
            None => Verdict::CannotTell,
        };
        let settings = Call::Resize.settings(keywords)?;
        let plan = settings.job.plan_chunks(dtype_of(like)?, &shape, verdict);
        Ok(Self { plan: plan.map_err(|error| messages::exception(&error))?, settings })
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.plan.info().shape()
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, numpy::PyArrayDescr>> {
        descriptor(py, self.plan.info().dtype)
    }

    #[getter]
    fn wants_verdict(&self) -> bool {
        self.plan.wants_verdict()
    }

    fn warn(&self, py: Python) -> PyResult<()> {
        self.settings.warn(py, "", self.plan.remarks())
    }

    fn is_label_map(&self, part: &Array, threads: Threads) -> PyResult<Option<bool>> {
        let native = Native::of(part)?;
        let view = native.view();
        let verdict =
            threads.run(part.py(), &self.settings.job, view.bytes(), |job| self.plan.judge(job, view))?;
        Ok((verdict != Verdict::CannotTell).then_some(verdict == Verdict::LabelMap))
    }

    fn reach(&self, axis: usize, outputs: Vec<(usize, usize)>) -> PyResult<Vec<(usize, usize)>> {
        let outputs: Vec<Range<usize>> = outputs.into_iter().map(|(start, end)| start..end).collect();
        let inputs = self.plan.reach(axis, &outputs).map_err(|error| messages::exception(&error))?;
        Ok(inputs.into_iter().map(|range| (range.start, range.end)).collect())
    }

    fn resize(&self, corner: Vec<usize>, window: &Array, out: &Array, threads: Threads) -> PyResult<()> {
        let input = Native::of(window)?;
        let from = input.view();
        Native::write_into(out, Some(&input), |to| {
            let cost = from.bytes() + to.bytes();
            threads.run(out.py(), &self.settings.job, cost, |job| self.plan.resize(job, &corner, from, to))
        })
    }
}
