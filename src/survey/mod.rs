//! Looks at samples to answer questions about them: is this a label map, which values does it
//! hold, do they fit another type?

mod census;
mod evidence;
mod judge;
mod name;
mod peek;
mod rule;
mod runs;
mod subject;
mod tally;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use census::Census;
pub(crate) use judge::{Judgement, count_values, judge, shows_many_values};
pub use rule::Verdict;
pub(crate) use subject::Subject;
pub(crate) use values::Values;
