//! Max pooling, and what it shares with unpooling. Both work on a few planes or rows at a time.

use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};

use super::error::Error;
use super::guard::Inputs;
use super::opening::Opener;
use super::recolour::Recolour;
use super::report::{Operation, Report};
use super::runner::Job;
use super::writing::{Destination, output_format};
use crate::format::output::Output;
use crate::format::{Data, Format, ReadAt, npy_header};
use crate::image::{Info, Kind};
use crate::kernel::pool::{Pool, PoolAxis};
use crate::memory::Spares;
use crate::problem::refuse;
use crate::sample::{DType, with_type};
use crate::text::shape_text;

/// A thread works on about this much at once, which stays in its cache.
pub(super) const PART_BYTES: usize = 512 << 10;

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
                let read_at = data.into_read_at(pooling.input.bytes())?;
                self.commit(pooling.write(self, read_at, &values, &indices)?)?;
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
    pool: Pool,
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
        Ok(Self { pool: Pool { axes, channels: input.channels() }, input, output })
    }

    /// The output rows that are made at once. Where windows have depth, they are whole slices.
    fn part_rows(&self) -> usize {
        let [depth, height, _] = self.pool.axes;
        let granule = if depth.kernel > 1 || depth.stride > 1 { height.output() } else { 1 };
        let rows_read = (depth.input * height.input).div_ceil(depth.output() * height.output());
        (PART_BYTES / (rows_read * self.input.row_bytes())).max(1).next_multiple_of(granule)
    }

    /// Writes both results. Whichever thread makes a part of the maxima also writes their indices.
    fn write(
        &self,
        job: &Job,
        read_at: ReadAt,
        values: &Destination,
        indices: &Destination,
    ) -> Result<Vec<Output>> {
        let write =
            |destination: &Destination, data| destination.write_data(job, job.spec.encoding(false), data);
        // The axes of an unusual layout have to move on their way to the file, and that takes a pass for each.
        let moves = self.output.axes.reorder_from_shown().moves_data();
        let mask =
            (!moves).then(|| MaskFile::create(indices.path, &indices.info, job)).transpose()?.map(Arc::new);
        let mut outputs = write(values, self.in_parts(read_at.clone(), Wanted::Maxima, mask.clone()))?;
        match mask {
            Some(mask) => outputs.extend(mask.lock().take()),
            None => outputs.extend(write(indices, self.in_parts(read_at, Wanted::Indices, None))?),
        }
        Ok(outputs)
    }

    /// One of the results. The indices also go to any `mask`.
    fn in_parts(&self, read_at: ReadAt, wanted: Wanted, mask: Option<Arc<MaskFile>>) -> Data {
        let (pool, dtype, spares) = (self.pool, self.input.dtype, Spares::default());
        let (from_bytes, value_bytes) = (self.input.row_bytes(), self.output.row_bytes());
        let index_bytes = value_bytes / dtype.size() * size_of::<i64>();
        let to_bytes = if wanted == Wanted::Maxima { value_bytes } else { index_bytes };
        let total = self.output.bytes() / value_bytes;
        let part_rows = self.part_rows().min(total).max(1);
        Data::in_slices(total.div_ceil(part_rows), part_rows * to_bytes, move |part, to| {
            let rows = part * part_rows..total.min((part + 1) * part_rows);
            let reach = pool.reach(rows.clone());
            spares.lend(rows.len() * (index_bytes + value_bytes) + reach.len() * from_bytes, |room| {
                let (indices, samples) = room.split_at_mut(rows.len() * index_bytes);
                let (values, input) = samples.split_at_mut(rows.len() * value_bytes);
                read_at(reach.start * from_bytes, input)?;
                with_type!(dtype, T => {
                    pool.run::<T>(cast_slice(input), rows.clone(), cast_slice_mut(values), cast_slice_mut(indices))
                })?;
                to[..rows.len() * to_bytes].copy_from_slice(if wanted == Wanted::Maxima { values } else { indices });
                mask.iter().try_for_each(|mask| mask.write_at(rows.start * index_bytes, indices))
            })
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Maxima,
    Indices,
}

/// The file of indices, whose parts come in any order.
struct MaskFile {
    output: Mutex<Option<Output>>,
    header_len: usize,
}

impl MaskFile {
    fn create(path: &Path, indices: &Info, job: &Job) -> Result<Self> {
        let (mut output, header) = (Output::create(path, &job.canceller)?, npy_header(indices));
        output.write_all(&header)?;
        Ok(Self { output: Mutex::new(Some(output)), header_len: header.len() })
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Option<Output>> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_at(&self, position: usize, indices: &[u8]) -> Result<()> {
        if let Some(output) = &mut *self.lock() {
            output.seek(SeekFrom::Start((self.header_len + position) as u64))?;
            output.write_all(indices)?;
        }
        Ok(())
    }
}
