//! Puts pooled values back where their mask says.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::error::Error;
use super::guard::Inputs;
use super::opening::{Opener, check_limit, require_shape};
use super::pool::{open_tensor, per_axis, pooled_format};
use super::report::{Operation, Report};
use super::runner::Job;
use super::target::Target;
use super::writing::Destination;
use crate::format::{Data, Source};
use crate::image::Info;
use crate::kernel::pool as kernel;
use crate::memory::{self, Buffer};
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
            if !spec.dry_run {
                let pooled = data.read_all(unpooling.input.bytes())?;
                let samples = unpooling.apply(unpooling.input.dtype, Direction::Forward, &pooled)?;
                self.commit(destination.write_data(self, spec.encoding(false), Data::in_memory(samples))?)?;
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

/// A checked mask, and the tensors on its two sides.
pub(super) struct Unpooling {
    pub input: Info,
    pub output: Info,
    indices: Vec<i64>,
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
        let indices =
            opener.open_companion(&unpool.mask).and_then(|mask| read_indices(mask, &input, &output));
        let indices = indices.with_context(|| format!("the mask {} does not fit", quoted(&unpool.mask)))?;
        Ok(Self { input, output, indices })
    }

    /// Going forward, `to` starts as zeros.
    pub(super) fn run(&self, dtype: DType, direction: Direction, from: &[u8], to: &mut [u8]) {
        let (pooled, unpooled, channels) =
            (self.input.plane_samples(), self.output.plane_samples(), self.input.channels());
        let forward = direction == Direction::Forward;
        let (from_len, to_len) = if forward { (pooled, unpooled) } else { (unpooled, pooled) };
        with_type!(dtype, T => {
            let kernel = if forward { kernel::unpool::<T> } else { kernel::unpool_backward::<T> };
            let planes = cast_slice(from).par_chunks(from_len).zip(cast_slice_mut(to).par_chunks_mut(to_len));
            planes.zip(self.indices.par_chunks(pooled)).for_each(|((from, to), indices)| kernel(from, indices, channels, to));
        });
    }

    pub(super) fn apply(&self, dtype: DType, direction: Direction, from: &[u8]) -> Result<Buffer> {
        let result = if direction == Direction::Forward { &self.output } else { &self.input };
        let mut to = Buffer::zeroed(result.with_dtype(dtype).bytes())?;
        self.run(dtype, direction, from, &mut to);
        Ok(to)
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

fn read_indices(Source { info, data, .. }: Source, input: &Info, output: &Info) -> Result<Vec<i64>> {
    require_shape(&info, input)?;
    let bytes = data.reordered(&input.axes.reorder_from_shown(), info.dtype).read_all(info.bytes())?;
    let plane: usize = output.spatial().iter().product();
    let mut indices = memory::with_capacity(bytes.len() / info.dtype.size())?;
    with_type!(info.dtype, T => {
        for sample in cast_slice::<u8, T>(&bytes) {
            let index = sample.as_f64();
            if index != index as i64 as f64 {
                refuse!("its entry number {} is {sample}, which is not an index", indices.len(); "use the mask that pool wrote");
            } else if !(0.0..plane as f64).contains(&index) {
                refuse!("its entry number {} is {sample}, but a plane of {} has the indices 0 to {}", indices.len(), shape_text(&output.spatial()), plane - 1;
                    "give the size that was pooled with `size`");
            }
            indices.push(index as i64);
        }
    });
    Ok(indices)
}
