//! Takes an opened input to the point where only its samples are left to do, and then does them.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;

use super::argmax::Contest;
use super::conversion::missing_value;
use super::geometry::Geometry;
use super::modes::auto_filter;
use super::opening::check_limit;
use super::preview::Slices;
use super::recolour::Recolour;
use super::report::{Placement, Remark};
use super::runner::Job;
use super::spec::Spec;
use super::steps::Steps;
use super::stored::{LateTurn, leave_margins};
use super::warp;
use super::writing::as_kind;
use crate::format::{Capabilities, Data, Palettes, Source};
use crate::image::{Info, Kind, flipped_sides};
use crate::kernel::{Kept, has_non_finite};
use crate::pipeline::Pipeline;
use crate::plan::{Method, Mode};
use crate::survey::{Census, Judgement, Subject, Values, Verdict, count_values, judge};

/// Opens the input anew, that many times smaller.
pub(super) type Reopen<'a> = &'a dyn Fn(usize) -> Result<Source>;
/// Gives a second opinion on an input that cannot be told.
pub(super) type Appeal<'a> = &'a dyn Fn(&Source) -> Verdict;

/// An input on its way to an output that `holds` this. It can be looked through, and then be read
/// from its start again.
pub(super) struct Preparation<'a> {
    spec: &'a Spec,
    holds: &'a Capabilities,
    source: Source,
    reopen: Reopen<'a>,
    reduction: usize,
    geometry: Geometry,
    /// What `auto` blends with.
    filter: Mode,
    /// Under `argmax` the scores are here, and `source` only describes their mask.
    contest: Option<Contest>,
}

/// A resize that is ready to run.
pub(super) struct Prepared {
    pub steps: Steps,
    pub placement: Option<Placement>,
    /// As the kernels will see it.
    pub input: Info,
    /// None if the steps also rest on the range of the samples.
    pub basis: Option<Basis>,
    data: Data,
    late_turn: Option<LateTurn>,
    contest: Option<Contest>,
}

/// What is asked about an input's samples.
#[derive(Clone, Copy)]
pub(super) enum Look {
    Nothing,
    /// Whether they are so few that blending them deserves a remark.
    Values,
    Verdict,
}

/// All that the steps owe to the samples.
#[derive(Clone, Copy)]
pub(super) struct Basis {
    pub look: Look,
    pub judgement: Judgement,
}

impl Look {
    /// As `judge`.
    pub(super) fn at(self, data: Data, subject: &Subject, path: &Path) -> Result<(Judgement, Option<Data>)> {
        match self {
            Self::Nothing => Ok((Judgement::default(), Some(data))),
            Self::Values => count_values(data, subject),
            Self::Verdict => judge(data, subject, path),
        }
    }
}

/// What was seen of the samples as they passed.
pub(super) struct Observed {
    pub remarks: Vec<Remark>,
    /// Before and after, if the settings ask for a preview.
    pub slices: Option<Arc<[Slices; 2]>>,
}

impl<'a> Preparation<'a> {
    /// Works out the geometry. It reads no samples.
    pub(super) fn new(
        spec: &'a Spec,
        holds: &'a Capabilities,
        mut source: Source,
        reopen: Reopen<'a>,
        reference: Option<&Info>,
    ) -> Result<Self> {
        let contest = spec.argmax.then(|| Contest::take(&mut source, spec, holds)).transpose()?;
        let filter = if spec.argmax { Mode::Linear } else { auto_filter(&source.info) };
        let source = adopt(source, spec, holds)?;
        spec.check_input(&source.info)?;
        let geometry = Geometry::new(spec, &source.info, reference)?;
        check_limit("output", &geometry.output, spec.limit)?;
        Ok(Self { spec, holds, source, reopen, reduction: 1, geometry, filter, contest })
    }

    /// Roughly what cannot be streamed. What is held is mostly held twice, before and after a step.
    pub(super) fn held_bytes(&self) -> usize {
        let (input, output) = (&self.source.info, &self.geometry.output);
        let holds_input = self.source.held_whole || self.geometry.reorder.moves_data();
        let holds_output = self.holds.written_whole || output.kind != self.holds.kind;
        let frames = if self.geometry.oblique.is_some() { warp::held_bytes(input, self.spec) } else { 0 };
        let scores = self.contest.as_ref().map_or(0, |contest| contest.held_bytes(&self.geometry));
        frames
            + scores
            + 2 * (usize::from(holds_input) * input.bytes() + usize::from(holds_output) * output.bytes())
    }

    /// Looks at as many samples as it takes to settle the steps. The input's `path` may break a tie.
    pub(super) fn finish(mut self, path: &Path, appeal: Option<Appeal>) -> Result<Prepared> {
        let placement = self.geometry.placement(self.spec);
        self.reduce()?;
        let look = self.look();
        let mut judgement = self.judge(look, path)?;
        if let (Verdict::CannotTell, Some(appeal)) = (judgement.verdict, appeal) {
            judgement.verdict = appeal(&self.source);
        }
        Ok(Prepared { placement, ..self.settle(judgement)? })
    }

    /// Settles the steps for samples that were judged so.
    pub(super) fn settle(self, judgement: Judgement) -> Result<Prepared> {
        let look = self.look();
        let Self { spec, holds, mut source, reopen, reduction, geometry, filter, contest } = self;
        let input = source.info.clone();
        let again = || adopt(reopen(reduction)?, spec, holds);
        let mut basis = Some(Basis { look, judgement });
        let mut scan = |steps: &[Recolour]| {
            basis = None;
            survey(&mut source, &again, |data, _| values_after(steps, &input, data))
        };
        let mut steps = Steps::resolve(spec, &input, geometry, holds, judgement, filter, &mut scan)?;
        let on_decoding =
            [source.turned.map(Remark::Turned), (reduction > 1).then_some(Remark::Reduced(reduction))];
        steps.remarks.splice(..0, on_decoding.into_iter().flatten());
        steps.remarks.splice(..0, contest.as_ref().map(Contest::remark));
        let late_turn = LateTurn::undoing(spec, &steps, &mut source)?;
        leave_margins(spec, &source, &steps);
        let (input, data) = Recolour::apply_all(&steps.recolouring, input, source.data);
        let data = data.reordered(&steps.geometry.reorder, input.dtype);
        Ok(Prepared { steps, placement: None, input, basis, data, late_turn, contest })
    }

    /// Under `auto`, has a JPEG or a lossy WebP decoded at the smallest scale that leaves a shrink of 2 for the filter.
    fn reduce(&mut self) -> Result<()> {
        let Self { spec, holds, source, .. } = self;
        let may_reduce = spec.mode == Mode::Auto
            && !spec.argmax
            && !spec.linear_light
            && spec.nodata.is_none()
            && source.info.spatial().len() == 2
            && source.reduces;
        let least_step = self.geometry.grids.iter().map(|grid| grid.step).fold(f64::INFINITY, f64::min);
        let Some(reduction) = [8, 4, 2].into_iter().find(|&by| may_reduce && least_step >= 2.0 * by as f64)
        else {
            return Ok(());
        };
        (*source, self.reduction) = (adopt((self.reopen)(reduction)?, spec, holds)?, reduction);
        let flipped = source.turned.map_or([false; 2], flipped_sides);
        for ((grid, input), is_flipped) in
            self.geometry.grids.iter_mut().zip(source.info.spatial()).zip(flipped)
        {
            // The last reduced sample may stand for fewer pixels, and a flip puts it first.
            let padding = if is_flipped { input * reduction - grid.input } else { 0 };
            *grid = grid.reduced(input, reduction, padding);
        }
        Ok(())
    }

    /// Asks only what the mode and the formats make use of.
    pub(super) fn look(&self) -> Look {
        let Self { spec, holds, source, .. } = self;
        let may_give_indices =
            source.info.colour.palette.is_some() && holds.palettes == Palettes::IndicesAlone;
        match spec.mode.method() {
            _ if spec.argmax || source.format.holds().always_lossy => Look::Nothing,
            Method::Blend if spec.mode == Mode::Auto && !holds.always_lossy => Look::Verdict,
            Method::Blend => Look::Values,
            Method::Pick if may_give_indices => Look::Verdict,
            Method::Pick | Method::Vote => Look::Nothing,
        }
    }

    fn judge(&mut self, look: Look, path: &Path) -> Result<Judgement> {
        let Self { spec, holds, source, reopen, reduction, .. } = self;
        let again = || adopt(reopen(*reduction)?, spec, holds);
        survey(source, &again, |data, subject| look.at(data, subject, path))
    }
}

/// A tensor becomes a picture or a volume before it is resized, since that decides about its alpha
/// and its grid. Other kinds change afterwards.
fn adopt(mut source: Source, spec: &Spec, holds: &Capabilities) -> Result<Source> {
    source.info.values.missing = missing_value(spec, &source.info)?;
    if source.info.kind != Kind::Tensor || holds.kind == Kind::Tensor {
        return Ok(source);
    }
    let (info, reorder) = as_kind(&source.info, holds, spec.dtype.unwrap_or(source.info.dtype))?;
    Ok(Source { info, ..source.reordered(&reorder) })
}

/// Lets `look` read from the start, and leaves the source at its start again.
fn survey<T>(
    source: &mut Source,
    again: &dyn Fn() -> Result<Source>,
    look: impl FnOnce(Data, &Subject) -> Result<(T, Option<Data>)>,
) -> Result<T> {
    let (found, data) = look(std::mem::take(&mut source.data), &Subject::from(&source.info))?;
    source.data = data.map_or_else(|| again().map(|source| source.data), Ok)?;
    Ok(found)
}

/// The values of `input` once it is recoloured, and its data again if that is still to be had.
fn values_after(steps: &[Recolour], input: &Info, data: Data) -> Result<(Values, Option<Data>)> {
    if steps.is_empty() {
        return Values::survey(data, &Subject::from(input));
    }
    let again = data.reopened();
    let (recoloured, data) = Recolour::apply_all(steps, input.clone(), data);
    Ok((Values::survey(data, &Subject::from(&recoloured))?.0, again))
}

impl Prepared {
    /// Whether `run` would only resize, fill and look for NaN, which `Direct` does too.
    pub(super) fn is_plain(&self) -> bool {
        let Self { steps, contest, .. } = self;
        let is_moved_first = !steps.recolouring.is_empty() || steps.geometry.reorder.moves_data();
        !is_moved_first && contest.is_none() && steps.warp.is_none() && steps.mode != Mode::Label
    }

    /// Hands `consume` the pipeline that makes the result.
    pub(super) fn run<T>(
        self,
        job: &Job,
        kept: &Kept,
        consume: impl FnOnce(&mut Pipeline) -> Result<T>,
    ) -> Result<(T, Observed)> {
        let Self { steps, input, data, late_turn, contest, .. } = self;
        let Steps { geometry, conversion, output, .. } = &steps;
        let counts_labels = steps.mode == Mode::Label && conversion.is_exact();
        let census = counts_labels.then(|| Arc::new([&input, output].map(|info| Census::new(&info.into()))));
        let slices = job
            .spec
            .preview
            .as_ref()
            .map(|_| Slices::around(&input, geometry, output).map(Arc::new))
            .transpose()?;
        let has_spread = AtomicBool::new(false);

        let (mask, on_scores) = contest.map(|contest| contest.run(&steps, job)).transpose()?.unzip();
        let mut pipeline = match (mask, &steps.warp, late_turn) {
            (Some(mask), ..) => Pipeline::copying(mask, output)?,
            (_, Some(warp), _) => Pipeline::warping(data, warp, steps.samples, &conversion.treatment)?,
            (.., Some(late)) => Pipeline::copying(late.run(data, &steps, job, kept)?, output)?,
            _ => Pipeline::resizing(data, &steps.operator, steps.samples, &conversion.treatment, kept)?,
        };
        if steps.may_spread() {
            pipeline.after(|_, band| _ = has_spread.fetch_or(has_non_finite(output.dtype, band), Relaxed));
        }
        if geometry.outside() > 0 {
            pipeline.after(|rows, band| geometry.fill_outside(rows, band, &steps.fill));
        }
        if let Some(census) = &census {
            let before = census.clone();
            pipeline.watch.push(Box::new(move |_, rows| before[0].count(rows)));
            pipeline.after(|_, band| census[1].count(band));
        }
        if let Some(slices) = &slices {
            let before = slices.clone();
            pipeline.watch.push(Box::new(move |first, rows| before[0].add(first, rows)));
            pipeline.after(|rows, band| slices[1].add(rows.start, band));
        }
        job.supervise(&mut pipeline, output.bytes());
        let result = consume(&mut pipeline)?;
        drop(pipeline);

        let lost = census.map(|census| Remark::LostLabels(census[0].missing_from(&census[1])));
        let on_nan = on_scores.flatten().or(has_spread.into_inner().then_some(Remark::NanSpread));
        let remarks = lost.into_iter().chain(on_nan).collect();
        Ok((result, Observed { remarks, slices }))
    }
}
