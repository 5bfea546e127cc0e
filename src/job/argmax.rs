//! Turns class scores into a mask on the output's grid.
//!
//! The job is planned as if its input were the mask of the scores, so targets, formats and positions
//! in space know nothing of classes. The scores are then resized along their axes as they are stored,
//! and only the mask, which is far smaller, is turned as the output wants it.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rayon::prelude::*;

use super::classes::{class_axis, mask_of};
use super::geometry::Geometry;
use super::report::Remark;
use super::runner::Job;
use super::spec::Spec;
use super::steps::Steps;
use super::writing::as_kind;
use crate::format::{Capabilities, Data, ReadAt, Source};
use crate::image::{Axis, Info, Kind, Reorder};
use crate::kernel::argmax::{Argmax, ClassAxis, Scores, Workspace};
use crate::memory::Buffer;
use crate::plan::Operator;

/// The workers may take about this much in all, which limits their number.
const WORKING_BYTES: usize = 48 << 20;

/// The scores of an input, set aside while the job is planned.
pub(super) struct Contest {
    info: Info,
    data: Data,
    /// The place of the classes among the stream's axes.
    place: usize,
    /// The job's depth, height and width are these of the scores. They differ where a tensor becomes a volume.
    order: [usize; 3],
}

impl Contest {
    /// Takes the samples out of `source`, and leaves the description of their mask there.
    pub(super) fn take(source: &mut Source, spec: &Spec, holds: &Capabilities) -> Result<Self> {
        let place = class_axis(&source.info)?;
        let mask = mask_of(&source.info, place, spec, holds)?;
        let order = spatial_order(&mask, holds)?;
        let (info, data) = (std::mem::replace(&mut source.info, mask), std::mem::take(&mut source.data));
        Ok(Self { info, data, place, order })
    }

    pub(super) fn remark(&self) -> Remark {
        Remark::Argmax(self.classes())
    }

    fn classes(&self) -> usize {
        self.info.axes.stream()[self.place].len
    }

    /// Roughly what is held on the way to the output.
    pub(super) fn held_bytes(&self, Geometry { reorder, output, .. }: &Geometry) -> usize {
        let is_read_in_place = matches!(self.data, Data::Stored { .. }) && !self.must_move(reorder);
        WORKING_BYTES + output.bytes() + if is_read_in_place { 0 } else { self.info.bytes() }
    }

    /// Whether a reference flips or swaps the axes, or a pixel holds more than the scores of one position.
    fn must_move(&self, reorder: &Reorder) -> bool {
        let has_classes_last = self.place >= self.info.axes.outer().len();
        reorder.moves_data() || self.info.channels() != if has_classes_last { self.classes() } else { 1 }
    }

    /// The samples of `steps.output`, and any remark on them.
    pub(super) fn run(mut self, steps: &Steps, job: &Job) -> Result<(Data, Option<Remark>)> {
        let (output, reorder) = (&steps.output, &steps.geometry.reorder);
        if output.bytes() == 0 {
            return Ok((Data::default(), None));
        }
        let axis = self.arrange(reorder);
        let scores = Scores {
            dtype: self.info.dtype,
            classes: self.classes(),
            planes: output.planes() * output.channels(),
            axis,
            is_reversed: self.info.values.scaling.is_some_and(|[slope, _]| slope < 0.0),
            missing: self.info.values.missing.filter(|missing| missing.is_finite()),
        };
        let mut operator: Operator = steps.operator;
        (0..3).for_each(|axis| operator.axes[self.order[axis]] = steps.operator.axes[axis]);
        let argmax = Argmax::new(&operator, scores, output.dtype)?;

        let mut mask = Buffer::zeroed(output.bytes())?;
        let has_nan = find_winners(&argmax, &readable(self.data, self.info.bytes(), job)?, &mut mask, job)?;
        let [depth, height, width] = self.order.map(|axis| 2 + axis);
        let shape = [&[output.planes(), output.channels()][..], &operator.lengths().1].concat();
        let to_output = Reorder::permutation(shape, vec![0, depth, height, width, 1]);
        Ok((Data::in_memory(mask).reordered(&to_output, output.dtype), has_nan.then_some(Remark::NanScores)))
    }

    /// Moves the scores if they must, so that all other axes come before the spatial ones.
    fn arrange(&mut self, reorder: &Reorder) -> ClassAxis {
        let Self { info, place, .. } = &*self;
        let is_batch = |axis: &&Axis| axis.column().is_none();
        let apart = info.axes.stream()[place + 1..].iter().filter(is_batch).map(|axis| axis.len).product();
        if !self.must_move(reorder) {
            return if info.channels() > 1 { ClassAxis::Last } else { ClassAxis::Before { apart } };
        }
        let [depth, height, width] = std::mem::replace(&mut self.order, [0, 1, 2]).map(|axis| 1 + axis);
        let (planes, channels) = (self.info.planes(), self.info.channels());
        let shape = [&[planes][..], &self.info.lengths(), &[channels]].concat();
        let to_planes = Reorder::permutation(shape, vec![0, 4, depth, height, width]);
        self.data = std::mem::take(&mut self.data).reordered(&to_planes, self.info.dtype);
        if reorder.moves_data() {
            // It was made for the mask, as `[planes, depth, height, width, channels]`.
            let mut reorder = reorder.clone();
            (reorder.shape[0], reorder.shape[4]) = (planes * channels, 1);
            self.data = std::mem::take(&mut self.data).reordered(&reorder, self.info.dtype);
        }
        ClassAxis::Before { apart }
    }
}

/// Which of the depth, height and width of `mask` become those of the kind that it is resized as.
fn spatial_order(mask: &Info, holds: &Capabilities) -> Result<[usize; 3]> {
    let mut order = [0, 1, 2];
    if mask.kind == Kind::Tensor && holds.kind != Kind::Tensor {
        let (first, rank) = (mask.axes.outer().len(), mask.spatial().len());
        let moved = as_kind(mask, holds, mask.dtype)?.1.order;
        let spatial = moved.into_iter().filter(|axis| (first..first + rank).contains(axis));
        order[3 - rank..].iter_mut().zip(spatial).for_each(|(to, axis)| *to = axis - first + 3 - rank);
    }
    Ok(order)
}

/// Tiles read from every class at once. So `len` bytes that can only be decoded in order are held whole.
fn readable(mut data: Data, len: usize, job: &Job) -> Result<ReadAt> {
    /// Between two chances to be cancelled.
    const STEP_BYTES: usize = 4 << 20;
    if let Data::Stored { read_at, .. } = data {
        return Ok(read_at);
    }
    let mut all = Buffer::zeroed(len)?;
    for part in all.chunks_mut(STEP_BYTES) {
        job.canceller.check()?;
        data.fill(part)?;
    }
    data.finish()?;
    readable(Data::in_memory(all), len, job)
}

/// Fills `mask` on all threads. Returns whether any score was NaN.
fn find_winners(argmax: &Argmax, read_at: &ReadAt, mask: &mut [u8], job: &Job) -> Result<bool> {
    let tiles = argmax.tiles(mask)?;
    let affordable = (WORKING_BYTES / argmax.workspace_bytes()).max(2);
    let workers = rayon::current_num_threads().min(tiles.len()).min(affordable);
    let tiles = Mutex::new(tiles.into_iter());
    let next_tile = || tiles.lock().unwrap_or_else(PoisonError::into_inner).next();
    let read = |position: usize, to: &mut [u8]| job.canceller.check().and_then(|()| read_at(position, to));
    let work = |_| {
        let mut workspace = Workspace::default();
        while let Some(tile) = next_tile() {
            argmax.run(tile, &read, &mut workspace)?;
        }
        Ok(workspace.has_met_nan)
    };
    (0..workers).into_par_iter().map(work).try_reduce(|| false, |a, b| Ok(a || b))
}
