//! Puts pooled values back where their mask says.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::dispatch;

use super::error::Error;
use super::guard::Inputs;
use super::opening::{Opener, check_limit, require_shape};
use super::pool::{PART_BYTES, open_tensor, per_axis, pooled_format};
use super::report::{Operation, Report};
use super::runner::Job;
use super::target::Target;
use super::writing::Destination;
use crate::format::{Data, ReadAt};
use crate::image::Info;
use crate::kernel::pool as kernel;
use crate::memory::Spares;
use crate::problem::refuse;
use crate::sample::{DType, Number, with_type};
use crate::text::{literal, quoted, shape_text};

/// The settings of an unpooling, beside its target, which is a whole scale or a size.
#[derive(Clone, Debug, Default)]
pub struct Unpool {
    /// The file of indices that [`Job::pool`] wrote.
    pub mask: PathBuf,
    /// With a scale of 2: the axes (`d`, `h`, `w`; all if empty) that come out one shorter.
    pub pad_out: Option<String>,
}

impl Job {
    /// Writes each value of `input` at its index, into zeros.
    ///
    /// # Errors
    ///
    /// If the mask does not fit the input and the target, or a file cannot be read or written.
    pub fn unpool(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        unpool: &Unpool,
    ) -> Result<Report, Error> {
        let (input, output, spec) = (input.as_ref(), output.as_ref(), &self.spec);
        self.attempt("unpool", input, || {
            let (format, opener) = (pooled_format(output, self)?, Opener::new(spec, None));
            Inputs::new([input, &unpool.mask]).check(&[output.to_owned()], spec.force)?;
            let (tensor, data) = open_tensor(opener, input)?;
            let unpooling = Unpooling::new(tensor, unpool, &opener)?;
            let destination = Destination::new(output, format, &unpooling.output, spec.limit)?;
            if spec.dry_run {
                unpooling.check_mask()?;
            } else {
                let samples = unpooling.apply(unpooling.input.dtype, Direction::Forward, data)?;
                self.commit(destination.write_data(self, spec.encoding(false), samples)?)?;
            }
            Ok(Report::new(unpooling.input, unpooling.output, Operation::Unpool, spec.dry_run))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

/// A mask of the right shape, and the tensors on its two sides.
pub(super) struct Unpooling {
    pub input: Info,
    pub output: Info,
    mask: Arc<Mask>,
}

impl Unpooling {
    pub(super) fn new(input: Info, unpool: &Unpool, opener: &Opener) -> Result<Self> {
        let lengths = match (&opener.spec.target, unpool.pad_out.as_deref()) {
            (Target::Size(size), None) => per_axis(size, &input, |axis| input.spatial()[axis])?,
            (Target::Size(_), Some(_)) => {
                refuse!(Settings: "`pad_out` applies to `scale=2`, and `size` gives the lengths itself"; "leave out `pad_out`")
            }
            (Target::Scale { factors, .. }, pad_out) => {
                let factors: Vec<f64> = factors.iter().map(|factor| factor.value()).collect();
                scaled_lengths(&input, &per_axis(&factors, &input, |_| 1.0)?, pad_out)?
            }
            _ => refuse!(Settings: "unpooling has no such target"; "give `scale` or `size`"),
        };
        let mut output = input.clone();
        output.axes.set_spatial(lengths);
        check_limit("output", &output, opener.spec.limit)?;
        let mask = Mask::open(&unpool.mask, &input, &output, opener).with_context(|| misfit(&unpool.mask))?;
        Ok(Self { input, output, mask: Arc::new(mask) })
    }

    /// Reads all of the mask, which `apply` checks only as it goes.
    pub(super) fn check_mask(&self) -> Result<()> {
        let (total, step) = (self.input.planes() * self.input.plane_samples(), PART_BYTES / size_of::<i64>());
        (0..total)
            .step_by(step)
            .try_for_each(|first| self.mask.with_indices(first..total.min(first + step), |_| Ok(())))
    }

    /// What the samples `from` one side give on the other, a few planes at a time.
    pub(super) fn apply(&self, dtype: DType, direction: Direction, from: Data) -> Result<Data> {
        let (pooled, unpooled) = (self.input.plane_samples(), self.output.plane_samples());
        let (planes, channels, forward) =
            (self.input.planes(), self.input.channels(), direction == Direction::Forward);
        let (from_len, to_len) = if forward { (pooled, unpooled) } else { (unpooled, pooled) };
        let (from_bytes, to_bytes) = (from_len * dtype.size(), to_len * dtype.size());
        let part_planes = (PART_BYTES / from_bytes.max(to_bytes)).min(planes).max(1);
        let (read_at, mask, spares) =
            (from.into_read_at(planes * from_bytes)?, self.mask.clone(), Spares::default());
        Ok(Data::in_slices(planes.div_ceil(part_planes), part_planes * to_bytes, move |part, to| {
            let (first, end) = (part * part_planes, planes.min((part + 1) * part_planes));
            spares.lend((end - first) * from_bytes, |from| {
                read_at(first * from_bytes, from)?;
                mask.with_indices(first * pooled..end * pooled, |indices| {
                    with_type!(dtype, T => {
                        let kernel = if forward { kernel::unpool::<T> } else { kernel::unpool_backward::<T> };
                        let planes = cast_slice(from).chunks(from_len).zip(cast_slice_mut(to).chunks_mut(to_len));
                        planes.zip(indices.chunks(pooled)).for_each(|((from, to), indices)| kernel(from, indices, channels, to));
                    });
                    Ok(())
                })
            })
        }))
    }
}

fn scaled_lengths(input: &Info, scales: &[f64], pad_out: Option<&str>) -> Result<Vec<usize>> {
    let (axes, pad_out) = (input.axes.spatial(), pad_out.map(str::to_uppercase));
    if let Some(letter) = pad_out
        .iter()
        .flat_map(|letters| letters.chars())
        .find(|&letter| axes.iter().all(|axis| axis.name != letter))
    {
        refuse!("`pad_out` names axis {}, which {} lacks", literal(&letter.to_string()), input.labelled_shape(); "name only its own axes");
    }
    let lengths = axes.iter().zip(scales).map(|(axis, &scale)| {
        let is_padded = pad_out.as_ref().is_some_and(|letters| letters.is_empty() || letters.contains(axis.name));
        if scale.fract() != 0.0 {
            refuse!(Settings: "unpool's scale must be a whole number, not {scale}"; "give the output's lengths with `size`");
        } else if is_padded && scale != 2.0 {
            refuse!(Settings: "`pad_out` needs a scale of 2, and axis {} has {scale}", axis.name; "give the output's lengths with `size`");
        }
        Ok(axis.len.saturating_mul(scale as usize) - usize::from(is_padded))
    });
    lengths.collect()
}

fn misfit(mask: &Path) -> String {
    format!("the mask {} does not fit", quoted(mask))
}

/// A file of indices, of any type.
struct Mask {
    path: PathBuf,
    read_at: ReadAt,
    dtype: DType,
    /// The lengths of the plane that they point into.
    plane: Vec<usize>,
    spares: Spares,
}

impl Mask {
    fn open(path: &Path, input: &Info, output: &Info, opener: &Opener) -> Result<Self> {
        let source = opener.open_companion(path)?;
        let (dtype, len) = (source.info.dtype, source.info.bytes());
        require_shape(&source.info, input)?;
        let read_at = source.data.reordered(&input.axes.reorder_from_shown(), dtype).into_read_at(len)?;
        Ok(Self { path: path.to_owned(), read_at, dtype, plane: output.spatial(), spares: Spares::default() })
    }

    /// `work` gets these `entries`, once they are known to lie in the plane.
    fn with_indices(&self, entries: Range<usize>, work: impl FnOnce(&[i64]) -> Result<()>) -> Result<()> {
        let indices_len = entries.len() * size_of::<i64>();
        self.spares.lend(indices_len + entries.len() * self.dtype.size(), |room| {
            let (indices, stored) = room.split_at_mut(indices_len);
            let indices = cast_slice_mut(indices);
            self.read(entries.start, stored, indices).with_context(|| misfit(&self.path))?;
            work(indices)
        })
    }

    fn read(&self, first: usize, stored: &mut [u8], indices: &mut [i64]) -> Result<()> {
        /// Stands for a number that is not whole.
        const NO_INDEX: i64 = -1;
        let (size, positions) = (self.dtype.size(), self.plane.iter().product::<usize>());
        if self.dtype == DType::I64 {
            (self.read_at)(first * size, cast_slice_mut(indices))?;
        } else {
            (self.read_at)(first * size, stored)?;
            let whole = |value: f64| if value == value as i64 as f64 { value as i64 } else { NO_INDEX };
            with_type!(self.dtype, T => {
                indices.iter_mut().zip(cast_slice::<u8, T>(stored)).for_each(|(index, sample)| *index = whole(sample.as_f64()));
            });
        }
        // Without an early way out, the usual case is checked in vectors.
        let is_outside = |&index: &i64| index as u64 >= positions as u64;
        let has_outside = dispatch!(crate::simd::level(), _ => indices.iter().fold(false, |any, index| any | is_outside(index)));
        match has_outside.then(|| indices.iter().position(is_outside)).flatten() {
            Some(nth) => self.refuse_entry(first + nth, &mut stored[..size]),
            None => Ok(()),
        }
    }

    fn refuse_entry(&self, number: usize, stored: &mut [u8]) -> Result<()> {
        (self.read_at)(number * stored.len(), stored)?;
        let sample = with_type!(self.dtype, T => bytemuck::pod_read_unaligned::<T>(stored).to_string());
        if self.dtype.value(stored).fract() != 0.0 {
            refuse!("its entry number {number} is {sample}, which is not an index"; "use the mask that pool wrote");
        }
        refuse!("its entry number {number} is {sample}, but a plane of {} has the indices 0 to {}", shape_text(&self.plane), self.plane.iter().product::<usize>() - 1;
            "give the size that was pooled with `size`");
    }
}
