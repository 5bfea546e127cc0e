//! `upsamp pool` and `upsamp unpool`. Both hold their tensors whole.

use std::path::Path;

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::args::{PoolArgs, PoolFiles, UnpoolArgs};
use super::destination::{self, Inputs};
use super::grad::require_shape;
use super::numbers::List;
use super::report::Record;
use super::source::Opener;
use super::{layout, misuse};
use crate::format::output::Output;
use crate::format::{self, Data, Decoding, Encoding, Format, Header, Input};
use crate::kernel::pool::{self as kernel, PoolAxis};
use crate::memory::{self, Buffer};
use crate::pipeline::Pipeline;
use crate::problem::{quoted, refuse, shape_text};
use crate::sample::{DType, Number, with_type};

/// Pooling is handed to threads in about this many outputs.
const TASK_SAMPLES: usize = 1 << 14;

impl PoolFiles {
    fn opener(&self, numbers: usize) -> Opener<'_> {
        Opener { reading: &self.reading, three_axes: numbers == 3, limit: self.writing.limit }
    }

    /// Checks the outputs, and opens the input as a tensor.
    fn open(&self, opener: &Opener, writes_mask: bool) -> Result<(Format, Header, Data)> {
        let format = destination::named_format(&self.output, &self.writing)?;
        if format.is_nifti() || writes_mask && Format::of(&self.mask) != Some(Format::Npy) {
            misuse!("the mask is a .npy file, and the values are a .npy file or a picture"; "rename the outputs");
        }
        let (read, written) =
            if writes_mask { (None, Some(self.mask.clone())) } else { (Some(&self.mask), None) };
        Inputs::new([&self.input].into_iter().chain(read))
            .check(&Vec::from_iter([self.output.clone()].into_iter().chain(written)), self.writing.force)?;
        let mut opened = opener.open(&Input::open(&self.input)?, Decoding::default())?;
        if opened.header.volume().is_some() {
            refuse!("pooling is for tensors and pictures, and has no place for a volume's geometry"; "convert it first: upsamp resize IN x.npy --scale 1");
        }
        let data = opened.header.without_palette(opened.data);
        let (header, reorder) = layout::express(&opened.header, Format::Npy)?;
        let data = reorder.iter().fold(data, |data, reorder| reorder.apply(data, header.dtype));
        Ok((format, header, data))
    }
}

fn write(path: &Path, format: Format, header: &Header, samples: Buffer) -> Result<Vec<Output>> {
    let (mut header, dtype) = (header.clone(), header.dtype);
    let data = layout::adopt(&mut header, Data::in_memory(samples), format, dtype)?;
    format::check(format, &header)?;
    let data = if format == Format::Webp && header.channels < 3 { header.repeat_grey(data) } else { data };
    if format == Format::Jpeg && header.channels.is_multiple_of(2) {
        refuse!("JPEG cannot hold alpha"; "write .png or .npy");
    }
    destination::write(path, format, &header, Encoding::default(), &mut Pipeline::copying(data, &header)?)
}

/// One number for each spatial axis; axes that a short list leaves out get `otherwise`.
fn per_axis<T: Copy>(list: &List<T>, header: &Header, otherwise: impl Fn(usize) -> T) -> Result<Vec<T>> {
    let rank = header.spatial.len();
    match list.0[..] {
        [one] => Ok(vec![one; rank]),
        _ if list.0.len() > rank => {
            refuse!("{} numbers were given for the {rank} axes of {}", list.0.len(), header.labelled_shape(); "give {rank}, or name the axes with --layout")
        }
        _ => Ok((0..rank - list.0.len()).map(otherwise).chain(list.0.iter().copied()).collect()),
    }
}

pub(super) fn pool(args: &PoolArgs) -> Result<Record> {
    let files = &args.files;
    let (format, input, data) = files.open(&files.opener(args.kernel.0.len()), true)?;
    let kernels = per_axis(&args.kernel, &input, |_| 1)?;
    let strides = per_axis(args.stride.as_ref().unwrap_or(&args.kernel), &input, |_| 1)?;
    let mut axes = [PoolAxis { input: 1, kernel: 1, stride: 1 }; 3];
    for (place, axis) in axes[3 - kernels.len()..].iter_mut().enumerate() {
        *axis = PoolAxis { input: input.spatial[place], kernel: kernels[place], stride: strides[place] };
    }
    let output =
        Header { spatial: axes[3 - kernels.len()..].iter().map(PoolAxis::output).collect(), ..input.clone() };
    if output.spatial.contains(&0) {
        refuse!("the kernel {} is too large for {}", shape_text(&kernels), input.labelled_shape(); "use a smaller --kernel");
    }
    let mask = Header { dtype: DType::I64, ..output.clone() };
    let mut record = Record::of(&input, &output, files.writing.dry_run);
    record.note(
        "mode",
        "max",
        format!("max pooling with kernel {}, stride {}", shape_text(&kernels), shape_text(&strides)),
    );
    if files.writing.dry_run {
        return Ok(record);
    }
    let (samples, mut values, mut indices) =
        (data.read_all(input.bytes())?, Buffer::zeroed(output.bytes())?, Buffer::zeroed(mask.bytes())?);
    let (row, channels) = (output.lengths()[2] * input.channels, input.channels);
    let task_rows = TASK_SAMPLES.div_ceil(row);
    with_type!(input.dtype, T => {
        let planes = cast_slice::<u8, T>(&samples).par_chunks(plane_samples(&input));
        let results = cast_slice_mut(&mut values).par_chunks_mut(plane_samples(&output)).zip(cast_slice_mut(&mut indices).par_chunks_mut(plane_samples(&output)));
        planes.zip(results).for_each(|(plane, (values, indices))| {
            let tasks = values.par_chunks_mut(task_rows * row).zip(indices.par_chunks_mut(task_rows * row)).enumerate();
            tasks.for_each(|(task, (values, indices))| kernel::pool(plane, axes, channels, task * task_rows, values, indices));
        });
    });
    let mut outputs = write(&files.output, format, &output, values)?;
    outputs.extend(write(&files.mask, Format::Npy, &mask, indices)?);
    Output::commit_all(outputs, files.writing.force).map(|()| record)
}

fn plane_samples(header: &Header) -> usize {
    header.spatial.iter().product::<usize>() * header.channels
}

/// A checked mask, and the shapes on its two sides.
pub(super) struct Unpooling {
    input: Header,
    pub output: Header,
    indices: Vec<i64>,
}

impl Unpooling {
    pub(super) fn new(
        input: &Header,
        mask: &Path,
        scale: Option<&List<f64>>,
        size: Option<&List<usize>>,
        pad_out: Option<&str>,
        opener: &Opener,
    ) -> Result<Self> {
        let spatial = match (scale, size, pad_out) {
            (_, Some(size), None) => per_axis(size, input, |axis| input.spatial[axis])?,
            (Some(scale), _, _) => scaled_lengths(input, &per_axis(scale, input, |_| 1.0)?, pad_out)?,
            _ => {
                misuse!("--pad-out applies to --scale 2, and --size gives the lengths itself"; "leave out --pad-out")
            }
        };
        let output = Header { spatial, ..input.clone() };
        destination::check_limit("output", &output, opener.limit)?;
        let indices = read_mask(mask, input, &output, opener)
            .with_context(|| format!("the mask {} does not fit", quoted(mask)))?;
        Ok(Self { input: input.clone(), output, indices })
    }

    /// Going forward, `to` starts as zeros.
    pub(super) fn run(&self, dtype: DType, backward: bool, from: &[u8], to: &mut [u8]) {
        let (pooled, unpooled) = (plane_samples(&self.input), plane_samples(&self.output));
        let (from_len, to_len) = if backward { (unpooled, pooled) } else { (pooled, unpooled) };
        with_type!(dtype, T => {
            let kernel = if backward { kernel::unpool_backward::<T> } else { kernel::unpool::<T> };
            let planes = cast_slice(from).par_chunks(from_len).zip(cast_slice_mut(to).par_chunks_mut(to_len));
            planes.zip(self.indices.par_chunks(pooled)).for_each(|((from, to), indices)| kernel(from, indices, self.input.channels, to));
        });
    }
}

pub(super) fn apply(unpooling: &Unpooling, dtype: DType, backward: bool, from: &[u8]) -> Result<Buffer> {
    let result = if backward { &unpooling.input } else { &unpooling.output };
    let mut to = Buffer::zeroed(Header { dtype, ..result.clone() }.bytes())?;
    unpooling.run(dtype, backward, from, &mut to);
    Ok(to)
}

fn scaled_lengths(input: &Header, scales: &[f64], pad_out: Option<&str>) -> Result<Vec<usize>> {
    let names = input.spatial_names();
    if let Some(letter) = pad_out.unwrap_or_default().chars().find(|letter| !names.contains(letter)) {
        refuse!("--pad-out names axis {letter}, which {} lacks", input.labelled_shape(); "name only its own axes");
    }
    let length = |((&length, &scale), &name): ((&usize, &f64), &char)| {
        let padded = pad_out.is_some_and(|letters| letters.is_empty() || letters.contains(name));
        if scale.fract() != 0.0 {
            misuse!("unpool's scale must be a whole number, not {scale}"; "give the output's lengths with --size");
        } else if padded && scale != 2.0 {
            misuse!("--pad-out needs a scale of 2, and axis {name} has {scale}"; "give the output's lengths with --size");
        }
        Ok(length.saturating_mul(scale as usize) - usize::from(padded))
    };
    input.spatial.iter().zip(scales).zip(names).map(length).collect()
}

fn read_mask(path: &Path, input: &Header, output: &Header, opener: &Opener) -> Result<Vec<i64>> {
    let (header, data) = opener.open_companion(path)?;
    require_shape(&header, input)?;
    let (bytes, plane) = (data.read_all(header.bytes())?, output.spatial.iter().product::<usize>());
    let mut indices = memory::with_capacity(bytes.len() / header.dtype.size())?;
    with_type!(header.dtype, T => {
        for sample in cast_slice::<u8, T>(&bytes) {
            let index = sample.as_f64();
            if index != index as i64 as f64 {
                refuse!("its entry number {} is {sample}, which is not an index", indices.len(); "use the mask that pool wrote");
            } else if !(0.0..plane as f64).contains(&index) {
                refuse!("its entry number {} is {sample}, but a plane of {} has the indices 0 to {}", indices.len(), shape_text(&output.spatial), plane - 1;
                    "give the size that was pooled with --size");
            }
            indices.push(index as i64);
        }
    });
    Ok(indices)
}

pub(super) fn unpool(args: &UnpoolArgs) -> Result<Record> {
    let files = &args.files;
    let opener = files.opener(
        args.scale
            .as_ref()
            .map(|list| list.0.len())
            .or(args.size.as_ref().map(|list| list.0.len()))
            .unwrap_or(1),
    );
    let (format, input, data) = files.open(&opener, false)?;
    let unpooling = Unpooling::new(
        &input,
        &files.mask,
        args.scale.as_ref(),
        args.size.as_ref(),
        args.pad_out.as_deref(),
        &opener,
    )?;
    let mut record = Record::of(&input, &unpooling.output, files.writing.dry_run);
    record.note("mode", "unpool", "unpool");
    if !files.writing.dry_run {
        let samples = apply(&unpooling, input.dtype, false, &data.read_all(input.bytes())?)?;
        Output::commit_all(write(&files.output, format, &unpooling.output, samples)?, files.writing.force)?;
    }
    Ok(record)
}
