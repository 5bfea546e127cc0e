//! Spares work on the pixels of a picture as its file stores them: those that a crop discards, and those that
//! a shrink leaves no need to turn upright.

use anyhow::Result;

use super::runner::Job;
use super::spec::Spec;
use super::steps::Steps;
use crate::format::{Data, Pump, Source};
use crate::image::{Reorder, flipped_sides, swaps_sides};
use crate::kernel::Kept;
use crate::pipeline::Pipeline;
use crate::plan::{Mode, Operator};

/// Tells the decoder what a crop throws away, unless something looks at the whole input.
pub(super) fn leave_margins(spec: &Spec, source: &Source, steps: &Steps) {
    let sees_all = spec.argmax || spec.preview.is_some() || steps.mode == Mode::Label;
    let is_in_place = steps.warp.is_none() && !steps.geometry.reorder.moves_data();
    if let Some(margins) = source.margins.as_ref().filter(|_| is_in_place && !sees_all) {
        let [_, rows, columns] = steps.operator.axes.map(|axis| axis.unread_margin());
        let is_transposed = source.turned.is_some_and(swaps_sides);
        if is_transposed { margins.set(rows, columns) } else { margins.set(columns, rows) }
    }
}

/// A resize of the stored picture, whose result is then turned upright.
pub(super) struct LateTurn {
    operator: Operator,
    reorder: Reorder,
}

impl LateTurn {
    /// Where `steps` shrink a picture that `source` would turn, it gives `source` the stored samples instead.
    pub(super) fn undoing(spec: &Spec, steps: &Steps, source: &mut Source) -> Result<Option<Self>> {
        let (Some(orientation), Some(as_stored)) = (source.turned, &source.as_stored) else {
            return Ok(None);
        };
        let ([depth, height, width], output) = steps.operator.lengths();
        let shrinks = depth == 1 && output.iter().product::<usize>() < height * width / 2;
        // The sums go in another order, and a few round the other way. So a named mode turns first.
        let may_differ = spec.mode == Mode::Auto && steps.blends;
        // A preview shows the input upright.
        if !shrinks || !may_differ || steps.warp.is_some() || spec.preview.is_some() {
            return Ok(None);
        }
        Source { data: source.data, margins: source.margins, .. } = as_stored()?;
        Ok(Some(Self::new(orientation, steps)))
    }

    fn new(orientation: u8, steps: &Steps) -> Self {
        let mut operator = steps.operator;
        for (axis, is_flipped) in operator.axes[1..].iter_mut().zip(flipped_sides(orientation)) {
            if is_flipped {
                axis.grid = axis.grid.mirrored();
            }
        }
        if swaps_sides(orientation) {
            operator.axes.swap(1, 2);
        }
        let (_, [depth, height, width]) = operator.lengths();
        let shape = [steps.output.planes() * depth, height, width, steps.output.channels()];
        Self { operator, reorder: Reorder::upright(orientation, shape) }
    }

    /// The upright result of `steps` on the `stored` picture.
    pub(super) fn run(&self, stored: Data, steps: &Steps, job: &Job, kept: &Kept) -> Result<Data> {
        let treatment = &steps.conversion.treatment;
        let mut pipeline = Pipeline::resizing(stored, &self.operator, steps.samples, treatment, kept)?;
        pipeline.check = Some(job.cancel_check());
        let resized = pipeline.collect(steps.output.bytes())?;
        Ok(Data::in_memory(resized).reordered(&self.reorder, steps.output.dtype))
    }
}
