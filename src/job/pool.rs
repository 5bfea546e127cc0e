//! Max pooling, and what it shares with unpooling. Both hold their tensors whole.

use std::path::Path;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::error::Error;
use super::guard::Inputs;
use super::opening::Opener;
use super::recolour::Recolour;
use super::report::{Operation, Report};
use super::runner::Job;
use super::writing::{Destination, output_format};
use crate::format::{Data, Format};
use crate::image::{Info, Kind};
use crate::kernel::pool::{self as kernel, PoolAxis};
use crate::memory::Buffer;
use crate::problem::refuse;
use crate::sample::{DType, with_type};
use crate::text::shape_text;

/// Pooling is handed to threads in about this many outputs.
const TASK_SAMPLES: usize = 1 << 14;

impl Job {
    /// Max-pools a tensor or a picture in ceil mode, and writes each maximum's flat index within its
    /// plane to the `.npy` file `mask`. `kernel` and `stride` have one number, or one for each axis.
    ///
    /// # Errors
    ///
    /// If the kernel does not suit the input, or a file cannot be read or written.
    pub fn pool(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        mask: impl AsRef<Path>,
        kernel: &[usize],
        stride: &[usize],
    ) -> Result<Report, Error> {
        let (input, output, mask, spec) = (input.as_ref(), output.as_ref(), mask.as_ref(), &self.spec);
        self.attempt("pool", input, || {
            let format = pooled_format(output, self)?;
            if Format::of(mask) != Some(Format::npy()) {
                refuse!(Settings: "the mask is a .npy file"; "end its name in .npy");
            } else if [kernel, stride].iter().any(|list| list.is_empty() || list.contains(&0)) {
                refuse!(Settings: "`kernel` or `stride` is empty"; "give numbers of at least 1");
            }
            Inputs::new([input]).check(&[output.to_owned(), mask.to_owned()], spec.force)?;
            let (tensor, data) =
                open_tensor(Opener { three_axes: kernel.len() == 3, ..Opener::new(spec, None) }, input)?;
            let [kernel, stride] = [kernel, stride].map(|list| per_axis(list, &tensor, |_| 1));
            let (kernel, stride) = (kernel?, stride?);
            let pooling = Pooling::new(tensor, &kernel, &stride)?;
            let values = Destination::new(output, format, &pooling.output, spec.limit)?;
            let indices =
                Destination::new(mask, Format::npy(), &pooling.output.with_dtype(DType::I64), spec.limit)?;
            if !spec.dry_run {
                let [maxima, places] =
                    pooling.run(&data.read_all(pooling.input.bytes())?)?.map(Data::in_memory);
                let mut outputs = values.write_data(self, spec.encoding(false), maxima)?;
                outputs.extend(indices.write_data(self, spec.encoding(false), places)?);
                self.commit(outputs)?;
            }
            Ok(Report::new(pooling.input, pooling.output, Operation::Pool { kernel, stride }, spec.dry_run))
        })
    }
}

pub(super) fn pooled_format(output: &Path, job: &Job) -> Result<Format> {
    let format = output_format(output, &job.spec)?;
    if format.holds().kind == Kind::Volume {
        refuse!(Settings: "pooled values are a .npy file or a picture"; "rename the output");
    }
    Ok(format)
}

pub(super) fn open_tensor(opener: Opener, path: &Path) -> Result<(Info, Data)> {
    let source = opener.open_path(path)?;
    if source.info.kind == Kind::Volume {
        refuse!("pooling is for tensors and pictures, and has no place for a volume's geometry"; "convert it first: upsamp resize IN x.npy `scale=1`");
    }
    let (info, data) = Recolour::without_palette(source.info, source.data);
    if info.kind == Kind::Tensor {
        return Ok((info, data));
    }
    let (tensor, reorder) = info.converted(Kind::Tensor, false)?;
    Ok((tensor, data.reordered(&reorder, info.dtype)))
}

/// One number for each spatial axis; the first axes, which a short list leaves out, get `otherwise`.
pub(super) fn per_axis<T: Copy>(list: &[T], tensor: &Info, otherwise: impl Fn(usize) -> T) -> Result<Vec<T>> {
    let rank = tensor.spatial().len();
    match *list {
        [one] => Ok(vec![one; rank]),
        _ if list.len() > rank => {
            refuse!("{} numbers were given for the {rank} axes of {}", list.len(), tensor.labelled_shape(); "give {rank}, or name the axes with `layout`")
        }
        _ => Ok((0..rank - list.len()).map(otherwise).chain(list.iter().copied()).collect()),
    }
}

struct Pooling {
    input: Info,
    output: Info,
    axes: [PoolAxis; 3],
}

impl Pooling {
    fn new(input: Info, kernel: &[usize], stride: &[usize]) -> Result<Self> {
        let mut axes = [PoolAxis { input: 1, kernel: 1, stride: 1 }; 3];
        let used = &mut axes[3 - kernel.len()..];
        for (place, (axis, length)) in used.iter_mut().zip(input.spatial()).enumerate() {
            *axis = PoolAxis { input: length, kernel: kernel[place], stride: stride[place] };
        }
        let mut output = input.clone();
        output.axes.set_spatial(used.iter().map(PoolAxis::output));
        if output.spatial().contains(&0) {
            refuse!("the kernel {} is too large for {}", shape_text(kernel), input.labelled_shape(); "use a smaller `kernel`");
        }
        Ok(Self { input, output, axes })
    }

    /// The maxima and their indices.
    fn run(&self, samples: &[u8]) -> Result<[Buffer; 2]> {
        let Self { input, output, axes } = self;
        let (mut values, mut indices) =
            (Buffer::zeroed(output.bytes())?, Buffer::zeroed(output.with_dtype(DType::I64).bytes())?);
        let (channels, plane) = (input.channels(), output.plane_samples());
        let row = output.lengths()[2] * channels;
        let task_rows = TASK_SAMPLES.div_ceil(row);
        with_type!(input.dtype, T => {
            let planes = cast_slice::<u8, T>(samples).par_chunks(input.plane_samples());
            let results = cast_slice_mut(&mut values).par_chunks_mut(plane).zip(cast_slice_mut(&mut indices).par_chunks_mut(plane));
            planes.zip(results).for_each(|(plane, (values, indices))| {
                let tasks = values.par_chunks_mut(task_rows * row).zip(indices.par_chunks_mut(task_rows * row));
                tasks.enumerate().for_each(|(task, (values, indices))| {
                    kernel::pool(plane, *axes, channels, task * task_rows, values, indices);
                });
            });
        });
        Ok([values, indices])
    }
}
