//! Reads as much of some data as it takes to tell whether it is a label map.

use std::path::Path;

use anyhow::Result;

use super::evidence::{Evidence, FEW_VALUES};
use super::name::suggests_labels;
use super::peek::peek;
use super::rule::{self, Verdict};
use super::subject::Subject;
use crate::format::Data;
use crate::sample::DType;

/// The evidence is first weighed after this many runs, and again each time they double.
const FIRST_CHECK: usize = 1 << 12;
/// A picture is weighed sooner once it has this many values, since tallying a photo's is slow.
const PHOTO_VALUES: usize = 512;
/// About how much is tallied between two looks at the counts.
const STEP_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    /// The number of values, where there are few but more than one.
    pub few_values: Option<usize>,
    /// Whether there is nothing but 0 and 1.
    pub is_binary: bool,
    /// Whether there is one value alone, which every mode leaves as it is.
    pub is_constant: bool,
}

impl Judgement {
    fn new(verdict: Verdict, evidence: &Evidence) -> Self {
        let values = evidence.tallies.len();
        let are_few = !evidence.has_fractions && (2..=FEW_VALUES).contains(&values);
        Self {
            verdict,
            few_values: are_few.then_some(values),
            is_binary: evidence.is_binary(),
            is_constant: values <= 1 && !evidence.has_fractions,
        }
    }
}

/// `path` is where the data is from: its name settles what the samples leave open. Gives the data
/// back as it was, unless it has to be opened again.
pub(crate) fn judge(data: Data, subject: &Subject, path: &Path) -> Result<(Judgement, Option<Data>)> {
    let is_binary = subject.dtype == DType::Bool;
    if subject.is_complex {
        return Ok((Judgement::default(), Some(data)));
    }
    if subject.declares_labels || is_binary {
        return Ok((Judgement { verdict: Verdict::LabelMap, is_binary, ..Judgement::default() }, Some(data)));
    }
    let (mut runs_weighed, mut is_ruled_out) = (0, false);
    let (evidence, data) = gather(data, subject, |evidence| {
        if is_due(evidence, runs_weighed) {
            runs_weighed = evidence.runs;
            is_ruled_out = rule::is_ruled_out(evidence);
        }
        is_ruled_out
    })?;
    let verdict = match if is_ruled_out { Verdict::NotOne } else { rule::verdict(&evidence) } {
        Verdict::CannotTell if suggests_labels(path) => Verdict::LabelMap,
        verdict => verdict,
    };
    Ok((Judgement::new(verdict, &evidence), data))
}

/// A cheaper `judge` for where no verdict is wanted: it always gives `NotOne`.
pub(crate) fn count_values(data: Data, subject: &Subject) -> Result<(Judgement, Option<Data>)> {
    if subject.is_complex {
        return Ok((Judgement::default(), Some(data)));
    }
    let (evidence, data) = gather(data, subject, |evidence| evidence.tallies.len() > FEW_VALUES)?;
    Ok((Judgement::new(Verdict::NotOne, &evidence), data))
}

/// Whether a glance at a few of the `samples` is enough to know that `count_values` finds nothing to
/// say. That takes a tenth of a microsecond, and is so for nearly every photo and scan.
pub(crate) fn shows_many_values(samples: &[u8], subject: &Subject) -> bool {
    const GLANCES: usize = 256;
    const SLOTS: usize = 256;
    let (size, mut is_seen, mut seen) = (subject.dtype.size(), [false; SLOTS], 0);
    // An odd step seldom falls in with the rows.
    for sample in samples.chunks_exact(size).step_by((samples.len() / size / GLANCES) | 1) {
        let value = subject.dtype.value(sample);
        if subject.is_missing(value) {
            continue;
        }
        // Values in different slots are different values.
        seen += usize::from(!std::mem::replace(&mut is_seen[value as i64 as usize % SLOTS], true));
        if seen > FEW_VALUES || !subject.is_whole(value) {
            return subject.label_bytes() == size;
        }
    }
    false
}

fn gather<'a>(
    data: Data,
    subject: &Subject<'a>,
    mut is_enough: impl FnMut(&Evidence) -> bool,
) -> Result<(Evidence<'a>, Option<Data>)> {
    let mut evidence = Evidence::new(subject);
    let step = STEP_BYTES.next_multiple_of(subject.row_bytes());
    let data = peek(data, subject, |rows| {
        for rows in rows.chunks(step) {
            evidence.add(rows)?;
            if evidence.is_complete() || is_enough(&evidence) {
                return Ok(false);
            }
        }
        Ok(true)
    })?;
    Ok((evidence, data))
}

/// Whether it is time to ask again if the data is ruled out.
fn is_due(evidence: &Evidence, runs_weighed: usize) -> bool {
    let values = evidence.tallies.len();
    let is_colourful = runs_weighed == 0 && values >= PHOTO_VALUES && !evidence.subject.is_volume;
    is_colourful || values > FEW_VALUES && evidence.runs >= FIRST_CHECK.max(2 * runs_weighed)
}
