//! The one way in which every call writes: the result is expressed as the format holds it, checked,
//! and written to temporary files, which are named once all are whole.

use std::path::Path;

use anyhow::Result;

use super::opening::check_limit;
use super::recolour::Recolour;
use super::runner::Job;
use super::spec::Spec;
use crate::format::output::Output;
use crate::format::{Capabilities, Data, Encoding, Format, Mover, Pump, Sink};
use crate::image::{Info, Kind, Reorder};
use crate::pipeline::Pipeline;
use crate::problem::{ErrorKind, refuse, with_kind};
use crate::sample::DType;
use crate::text::{one_of, quoted};

/// The format of a single output, where its name or the settings tell.
pub(super) fn output_format(path: &Path, spec: &Spec) -> Result<Format> {
    Format::of(path).map_or(Ok(()), Format::check_written)?;
    let format = match (Format::of(path), spec.format) {
        (Some(_), Some(asked)) if asked.ending_of(path).is_none() => {
            refuse!(Settings: "the name {} does not match `format={asked:?}`", quoted(path); "change the extension, or leave out `format`")
        }
        (None, Some(asked)) if asked.files(path).len() > 1 => {
            refuse!(Settings: "this format is two files, named after {}", quoted(path); "end the name in {}", asked.ending())
        }
        (Some(format), _) | (_, Some(format)) => format,
        _ if path.is_dir() => {
            refuse!(Settings: "the output {} is a folder", quoted(path); "name a file, or write into the folder with `out_dir`")
        }
        _ => {
            let endings: Vec<&str> = Format::all().map(Format::ending).collect();
            refuse!(Settings: "the name {} does not tell the output's format", quoted(path); "end it in {}, or add `format`", one_of(&endings))
        }
    };
    spec.check_output(format).map_err(with_kind(ErrorKind::Settings))?;
    Ok(format)
}

/// `info` as the kind of image that `holds` takes, given the sample type that will be `written`.
pub(super) fn as_kind(info: &Info, holds: &Capabilities, written: DType) -> Result<(Info, Reorder)> {
    // TIFF can say that a channel is not alpha, and a model's float channels seldom are.
    info.converted(holds.kind, holds.for_viewing || matches!(written, DType::U8 | DType::U16))
}

/// A result that a format is known to hold.
pub(super) struct Destination<'a> {
    pub path: &'a Path,
    format: Format,
    /// As the file will have it.
    pub info: Info,
    reorder: Reorder,
    /// The grey picture that has to become a colour one.
    grey: Option<Info>,
}

impl<'a> Destination<'a> {
    pub(super) fn new(path: &'a Path, format: Format, result: &Info, limit: usize) -> Result<Self> {
        let (mut info, reorder) = as_kind(result, format.holds(), result.dtype)?;
        let grey = (!format.holds().grey && info.channels() < 3).then(|| info.clone());
        grey.iter().for_each(|grey| Recolour::repeat_grey(grey).describe(&mut info));
        check_limit("output", &info, limit)?;
        format.check(&info)?;
        Ok(Self { path, format, info, reorder, grey })
    }

    /// Writes the samples of the result. `Job::commit` then names the files.
    pub(super) fn write(&self, job: &Job, encoding: Encoding, pump: &mut dyn Pump) -> Result<Vec<Output>> {
        let bytes = self.grey.as_ref().unwrap_or(&self.info).bytes();
        match Mover::new(&self.reorder, self.info.dtype) {
            None if self.grey.is_none() => self.write_as_is(job, encoding, pump),
            Some(mover) if mover.frames == 1 => {
                self.write_moved(job, encoding, mover.of_frame(pump.collect(bytes)?))
            }
            // A tensor's file is not encoded, so it loses nothing by going a frame at a time.
            Some(mover) if self.info.kind == Kind::Tensor => {
                self.write_as_is(job, encoding, &mut mover.after(pump))
            }
            _ => self.write_data(job, encoding, Data::in_memory(pump.collect(bytes)?)),
        }
    }

    /// As `write`, for a result that is there already.
    pub(super) fn write_data(&self, job: &Job, encoding: Encoding, data: Data) -> Result<Vec<Output>> {
        self.write_moved(job, encoding, data.reordered(&self.reorder, self.info.dtype))
    }

    /// For `data` that is in the file's order.
    fn write_moved(&self, job: &Job, encoding: Encoding, data: Data) -> Result<Vec<Output>> {
        let data = self.grey.iter().fold(data, |data, grey| Recolour::repeat_grey(grey).apply(data, grey));
        let mut pipeline = Pipeline::copying(data, &self.info)?;
        pipeline.check = Some(job.cancel_check());
        self.write_as_is(job, encoding, &mut pipeline)
    }

    fn write_as_is(&self, job: &Job, encoding: Encoding, pump: &mut dyn Pump) -> Result<Vec<Output>> {
        let files = self.format.files(self.path);
        let mut outputs =
            files.iter().map(|file| Output::create(file, &job.canceller)).collect::<Result<Vec<_>>>()?;
        let mut sinks: Vec<Sink> = outputs.iter_mut().map(|output| output as Sink).collect();
        self.format.write(&self.info, encoding, &mut sinks, pump)?;
        Ok(outputs)
    }
}

impl Job {
    pub(super) fn commit(&self, outputs: Vec<Output>) -> Result<()> {
        Output::commit_all(outputs, self.spec.force, &self.canceller)
    }
}
