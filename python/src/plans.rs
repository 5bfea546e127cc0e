//! A bare plan for `upsamp.torch`. Unlike a job, it never looks at the values and has no remarks.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use upsamp::job::{Job, ModeName, Spec};
use upsamp::{Coords, Resize};

use crate::arrays::{Array, Native};
use crate::messages;
use crate::threads::Threads;

#[pyclass(frozen, module = "upsamp._native")]
pub struct Plan {
    plan: upsamp::Plan,
    /// `Threads::run` wants one. The plan does not look at it, so Ctrl-C takes effect when a pass ends.
    job: Job,
}

#[pymethods]
impl Plan {
    /// Resizes the last axes, which have these `lengths`, by `scales` if there are any and else to `size`.
    #[new]
    fn new(
        lengths: Vec<usize>,
        size: Vec<usize>,
        scales: Vec<f64>,
        mode: &str,
        align_corners: bool,
        antialias: bool,
    ) -> PyResult<Self> {
        let name: ModeName = mode.parse().map_err(|error| messages::exception(&error))?;
        if let Some(axes) = name.axes.filter(|&axes| axes != lengths.len()) {
            let (rank, found, fix) = (axes + 2, lengths.len() + 2, name.mode);
            return Err(PyValueError::new_err(format!(
                "mode=\"{name}\" takes a tensor of {rank} axes, not {found}\nfix: use mode=\"{fix}\""
            )));
        }
        let coords = if align_corners { Coords::AlignCorners } else { Coords::HalfPixel };
        let target = if scales.is_empty() { Resize::size(&size) } else { Resize::scale(&scales) };
        let plan = target.mode(name.mode).coords(coords).antialias(antialias).plan(&lengths);
        let plan = plan.map_err(|error| messages::exception(&error.into()))?;
        Ok(Self { plan, job: Job::new(Spec::default()) })
    }

    /// Runs the forward pass, or its transpose.
    fn run(&self, array: &Array, out: &Array, transposed: bool, threads: Threads) -> PyResult<()> {
        let input = Native::of(array)?;
        let from = input.view();
        Native::write_into(out, Some(&input), |to| {
            let cost = from.bytes() + to.bytes();
            threads.run(out.py(), &self.job, cost, |_| match transposed {
                false => self.plan.forward_view(from, to),
                true => self.plan.backward_view(from, to),
            })
        })
    }
}
