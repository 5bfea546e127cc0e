//! The plans for the arrays that a job resized last. Planning takes longer than a small resize does.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::direct::Direct;
use super::loan::Loan;
use super::pending::{Outline, Pending, Work};
use super::prepare::{Basis, Look};
use super::view::View;
use crate::image::Info;
use crate::survey::{Judgement, Subject, shows_many_values};

/// As many as there are resamplers kept.
const MOST_KEPT: usize = 4;

/// A plan that holds for every array of one shape and type whose samples are judged alike.
pub(super) struct Reusable {
    input: Info,
    shape: Vec<usize>,
    stream_order: Vec<Option<usize>>,
    basis: Basis,
    direct: Arc<Direct>,
    outline: Arc<Outline>,
}

#[derive(Default)]
pub(super) struct Recent(Mutex<Vec<Arc<Reusable>>>);

impl Recent {
    pub(super) fn keep(&self, input: Info, basis: Basis, direct: Arc<Direct>, outline: Arc<Outline>) {
        let (shape, stream_order) = (input.shape(), input.axes.stream_order());
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|old| (old.input.dtype, &old.shape) != (input.dtype, &shape));
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, Arc::new(Reusable { input, shape, stream_order, basis, direct, outline }));
    }

    /// The plan that `array` would be given, if it is among these.
    pub(super) fn plan<'a>(&self, array: &View<'a>) -> Result<Option<Pending<'a>>> {
        let fits = |plan: &&Arc<Reusable>| plan.input.dtype == array.dtype() && plan.shape == array.shape();
        let found = self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().find(fits).cloned();
        let Some(plan) = found else { return Ok(None) };
        let input = array.arranged(&plan.stream_order);
        let holds = plan.direct.reads(&input) && plan.judge(&input)? == plan.basis.judgement;
        Ok(holds.then(|| Pending {
            outline: plan.outline.clone(),
            work: Work::Direct(plan.direct.clone(), input),
        }))
    }
}

impl Reusable {
    fn judge(&self, input: &View) -> Result<Judgement> {
        let subject = Subject::from(&self.input);
        match self.basis.look {
            Look::Nothing => Ok(Judgement::default()),
            Look::Values if input.as_bytes().is_some_and(|all| shows_many_values(all, &subject)) => {
                Ok(Judgement::default())
            }
            look => Ok(look.at(Loan::new(input.clone()).data(true), &subject, Path::new(""))?.0),
        }
    }
}
