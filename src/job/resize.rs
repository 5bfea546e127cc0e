//! Resizes one file to another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::budget::Budget;
use super::error::Error;
use super::guard::{Inputs, Place};
use super::neighbours::Neighbours;
use super::opening::{Opener, open_reference};
use super::prepare::{Appeal, Preparation, Prepared, Reopen};
use super::report::{Remark, Report, Status};
use super::runner::Job;
use super::sidecars::{self, Sidecar};
use super::writing::{Destination, output_format};
use super::{preview, resume};
use crate::format::output::{Output, folder_of};
use crate::format::{Encoding, Format, Input, Source, parts_of};
use crate::image::{Info, Kind};
use crate::kernel::Kept;
use crate::plan::Mode;
use crate::problem::refuse;
use crate::text::quoted;

/// One file's resize.
pub(super) struct Task<'a> {
    pub job: &'a Job,
    pub input: &'a Path,
    /// The files of one series, where `input` is a folder that may hold others too.
    pub series: Option<&'a [PathBuf]>,
    pub output: &'a Path,
    /// None keeps the input's.
    pub format: Option<Format>,
    pub reference: Option<&'a Path>,
    /// What must not be replaced.
    pub inputs: &'a Inputs,
    pub kept: &'a Kept,
    pub batch: Option<&'a Company>,
}

/// What the files of a batch share.
pub(super) struct Company {
    pub budget: Budget,
    pub neighbours: Neighbours,
    /// Whether there is only one file, which then gets all the cores.
    pub is_single: bool,
}

impl Job {
    /// Resizes the file `input` to the file `output`.
    ///
    /// # Errors
    ///
    /// If the settings do not suit the file, it is damaged, or the output may not or cannot be written.
    pub fn resize(&self, input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report, Error> {
        let (input, output, reference) = (input.as_ref(), output.as_ref(), self.spec.target.reference());
        self.attempt("resize", input, || {
            let format = Some(output_format(output, &self.spec)?);
            let inputs = &Inputs::new([input].into_iter().chain(reference));
            let kept = &self.kept;
            Task { job: self, input, series: None, output, format, reference, inputs, kept, batch: None }
                .run()
        })
    }
}

impl Task<'_> {
    pub(super) fn run(&self) -> Result<Report> {
        let spec = &self.job.spec;
        self.check_outputs()?;
        let reference = open_reference(spec, self.reference)?;
        let opener = Opener { alone: self.is_alone(), ..Opener::new(spec, reference.as_ref()) };
        let input = self.open_input(&opener)?;
        let reopen = |reduction| opener.open(&input, reduction);
        let appeal =
            self.batch.map(|batch| |source: &Source| batch.neighbours.verdict(self.input, source, &opener));
        self.run_from(reopen(1)?, &reopen, reference.as_ref(), appeal.as_ref().map(|appeal| appeal as Appeal))
    }

    fn open_input(&self, opener: &Opener) -> Result<Input> {
        match (self.series, self.format.filter(|format| format.holds().for_viewing)) {
            (Some(files), _) => Ok(Input::folder(self.input, files.to_vec())),
            (None, Some(format)) if self.input.is_dir() => {
                refuse!("it is a folder, and {} holds one picture", format.name();
                    "resize each of its files with `out_dir=DIR`, or write them as one stack to .tif, .npy or .nii.gz")
            }
            _ => opener.input(self.input),
        }
    }

    /// The rest of `run`, once the outputs are checked and the input is open.
    pub(super) fn run_from(
        &self,
        source: Source,
        reopen: Reopen,
        reference: Option<&Info>,
        appeal: Option<Appeal>,
    ) -> Result<Report> {
        let spec = &self.job.spec;
        let (format, original) = (self.format.unwrap_or(source.format.or_written()), source.info.clone());
        let encoding = Encoding { lossy: source.lossy && !spec.lossless, ..spec.encoding(source.compressed) };
        spec.check_output(format)?;
        let preparation = Preparation::new(spec, format.holds(), source, reopen, reference)?;
        let _memory = self.batch.map(|batch| batch.budget.reserve(preparation.held_bytes()));
        let prepared = preparation.finish(self.input, appeal)?;
        let destination = Destination::new(self.output, format, &prepared.steps.output, spec.limit)?;
        let mut report =
            Report::new(original, destination.info.clone(), prepared.steps.operation.clone(), spec.dry_run);
        report.placement.clone_from(&prepared.placement);
        report.remarks.clone_from(&prepared.steps.remarks);
        let loses_gain_map = report.input.colour.has_gain_map && format.holds().kind == Kind::Picture;
        report.remarks.extend(loses_gain_map.then_some(Remark::DroppedGainMap));
        let sidecars = self.rewritten_sidecars(&report)?;
        // Asked first, so that an output which another run finishes meanwhile is not replaced unseen.
        let replace = self.may_replace();
        if self.is_done(&destination)? {
            report.status = Status::Skipped;
        } else if !spec.dry_run {
            let (mut outputs, remarks) = self.write(prepared, &destination, encoding)?;
            for (sidecar, rewritten) in sidecars {
                outputs.push(sidecar.write(rewritten, &self.job.canceller)?);
            }
            Output::commit_all(outputs, replace, &self.job.canceller)?;
            report.remarks.extend(remarks);
        }
        Ok(report)
    }

    fn is_alone(&self) -> bool {
        self.batch.is_none_or(|batch| batch.is_single)
    }

    fn output_files(&self) -> Vec<PathBuf> {
        self.format.map_or_else(|| vec![self.output.to_owned()], |format| format.files(self.output))
    }

    /// Those that get a file of their own, and those that the output shares with the input, as
    /// `scan.nii` and `scan.nii.gz` do.
    fn sidecars(&self) -> (Vec<Sidecar>, Vec<Sidecar>) {
        let all =
            if self.input == self.output { Vec::new() } else { sidecars::carried(self.input, self.output) };
        all.into_iter().partition(|sidecar| Place::of(&sidecar.from) != Place::of(&sidecar.to))
    }

    /// The sidecars to write, each with its new content if that changes.
    fn rewritten_sidecars(&self, report: &Report) -> Result<Vec<(Sidecar, Option<Vec<u8>>)>> {
        let (own, shared) = self.sidecars();
        for sidecar in shared {
            if sidecar.rewritten(&report.input, &report.output)?.is_some() {
                refuse!(Exists: "the output would share {} with the input, and it is wrong for the new grid", quoted(&sidecar.from);
                    "give the output another name, or another folder");
            }
        }
        own.into_iter()
            .map(|sidecar| sidecar.rewritten(&report.input, &report.output).map(|content| (sidecar, content)))
            .collect()
    }

    fn all_files(&self) -> Vec<PathBuf> {
        self.output_files()
            .into_iter()
            .chain(self.sidecars().0.into_iter().map(|sidecar| sidecar.to))
            .collect()
    }

    /// `skip_existing` may replace what a stopped run left of an output's files, and decides about
    /// whole outputs itself.
    fn may_replace(&self) -> bool {
        self.job.spec.force
            || self.job.spec.skip_existing && self.all_files().iter().any(|file| file.exists())
    }

    pub(super) fn check_outputs(&self) -> Result<()> {
        let mut files = self.all_files();
        files.extend(self.job.spec.preview.clone());
        self.inputs.check(&files, self.may_replace())
    }

    /// Whether `skip_existing` leaves the output as it is.
    fn is_done(&self, destination: &Destination) -> Result<bool> {
        let spec = &self.job.spec;
        if !spec.skip_existing || !self.output_files().iter().all(|file| file.is_file()) {
            return Ok(false);
        }
        let lacks = self
            .all_files()
            .into_iter()
            .find(|file| !file.is_file())
            .map(|file| format!("it lacks {}", quoted(&file)));
        let input_files = self.series.map_or_else(|| parts_of(self.input), <[_]>::to_vec);
        match lacks.or_else(|| resume::flaw(destination, input_files, self.is_alone())) {
            Some(flaw) if !spec.force => {
                refuse!(Exists: "{} exists, but is not done: {flaw}", quoted(self.output); "add `force` to redo just such outputs")
            }
            flaw => Ok(flaw.is_none()),
        }
    }

    fn write(
        &self,
        prepared: Prepared,
        destination: &Destination,
        encoding: Encoding,
    ) -> Result<(Vec<Output>, Vec<Remark>)> {
        let (job, as_labels) = (self.job, prepared.steps.mode == Mode::Label);
        let folder = folder_of(self.output);
        if self.batch.is_some() && !folder.is_dir() {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot make the folder {}", quoted(folder)))?;
        }
        let encoding = Encoding { lossy: encoding.lossy && !as_labels, ..encoding };
        let (mut outputs, observed) =
            prepared.run(job, self.kept, |pipeline| destination.write(job, encoding, pipeline))?;
        if let Some((path, slices)) = job.spec.preview.as_ref().zip(observed.slices) {
            outputs.extend(preview::comparison(&slices, as_labels)?.write(job, path)?);
        }
        Ok((outputs, observed.remarks))
    }
}
