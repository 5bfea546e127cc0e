//! Finds a batch's inputs, and names their outputs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::mixed::{Formats, check_all_apply};
use super::partners::Partners;
use super::settings::Batch;
use super::walk::{Found, Walk};
use crate::format::Format;
use crate::job::error::Error;
use crate::job::guard::{Inputs, Place};
use crate::job::runner::Job;
use crate::problem::{ErrorKind, refuse, with_kind};
use crate::text::quoted;

#[derive(Debug)]
pub(super) struct Entry {
    pub input: PathBuf,
    /// As in `Found`.
    pub series: Option<Vec<PathBuf>>,
    /// As in `Found`.
    pub relative: PathBuf,
    pub output: PathBuf,
}

impl Entry {
    pub(super) fn formats(&self) -> Formats {
        Formats::of(&self.input, self.series.is_some(), &self.output)
    }

    /// What it reads.
    fn files(&self) -> &[PathBuf] {
        self.series.as_deref().unwrap_or(std::slice::from_ref(&self.input))
    }
}

/// The files of a batch, or of one shard of it, which [`Job::resize_all`] takes.
pub struct Listing {
    pub(super) entries: Vec<Entry>,
    pub(super) failures: Vec<(PathBuf, Error)>,
    pub(super) partners: Option<Partners>,
    /// Those of all shards.
    pub(super) inputs: Inputs,
    pub(super) suffix: OsString,
    passed_over: BTreeMap<String, usize>,
}

impl Listing {
    /// How many outcomes there will be.
    pub fn outcomes(&self) -> usize {
        self.entries.len() + self.failures.len()
    }

    /// How many files in the folders are neither pictures nor scans, by their extension, such as
    /// `.txt`. More keys are `hidden`, `without extension` and `other DICOM`.
    pub fn passed_over(&self) -> &BTreeMap<String, usize> {
        &self.passed_over
    }
}

impl Job {
    /// Finds the files of a batch. Nothing is written yet.
    ///
    /// # Errors
    ///
    /// If the settings are wrong, there is no file, or two inputs would be written to one output.
    pub fn list(&self, batch: &Batch) -> Result<Listing, Error> {
        self.validate().and_then(|()| self.try_list(batch)).map_err(|error| Error::new(&error))
    }

    fn try_list(&self, batch: &Batch) -> Result<Listing> {
        let spec = &self.spec;
        batch.validate()?;
        spec.format
            .map_or(Ok(()), |format| spec.check_output(format))
            .map_err(with_kind(ErrorKind::Settings))?;
        if spec.preview.is_some() {
            refuse!(Settings: "`preview` is for one file"; "leave it out");
        }
        let mut walk = Walk::default();
        for path in batch.paths()? {
            match path.file_name() {
                Some(_) if !path.is_dir() => walk.found.push(Found::named(&path)),
                _ => walk.add(&path, Some(&batch.out_dir)),
            }
        }
        let entries = entries(walk.found, batch, spec.format)?;
        if entries.is_empty() && walk.failures.is_empty() && batch.files_from.is_none() {
            refuse!("there are no {} files to resize", Format::names(|_| true); "check the paths; hidden files and the output folder are passed over");
        } else if !entries.is_empty() {
            // Over all shards, so that none fails for the share that it happens to get.
            check_all_apply(spec, entries.iter().map(Entry::formats))?;
        }
        let reference = spec.target.reference();
        let partners = reference.filter(|reference| reference.is_dir()).and_then(|folder| {
            let mut walk = Walk::default();
            walk.add(folder, None);
            // The folder of one series is one reference, for all inputs.
            let is_series = matches!(&walk.found[..], [only] if only.path == folder);
            (!is_series).then(|| Partners::new(folder, walk.found))
        });
        let others = reference
            .into_iter()
            .chain(batch.files_from.as_deref())
            .chain(partners.iter().flat_map(Partners::all));
        let inputs = Inputs::new(entries.iter().flat_map(Entry::files).map(PathBuf::as_path).chain(others));
        let failures = batch.share(named_failures(walk.failures));
        Ok(Listing {
            entries: batch.share(entries),
            failures,
            partners,
            inputs,
            suffix: batch.suffix.clone(),
            passed_over: walk.passed_over,
        })
    }
}

/// In the order of their outputs' names, which is the same on every machine.
fn entries(found: Vec<Found>, batch: &Batch, format: Option<Format>) -> Result<Vec<Entry>> {
    let entry = |Found { path, series, relative }| Entry {
        output: batch.output_of(&relative, format),
        input: path,
        series,
        relative,
    };
    let mut entries: Vec<Entry> = found.into_iter().map(entry).collect();
    entries.sort_by(|a, b| (a.output.as_os_str(), &a.input).cmp(&(b.output.as_os_str(), &b.input)));
    entries.dedup_by(|a, b| (&a.input, &a.output) == (&b.input, &b.output));
    if !batch.suffix.is_empty() {
        // Outputs may lie beside their inputs, where an earlier run or another shard has left them.
        let outputs: HashSet<Place> = entries.iter().map(|entry| Place::of(&entry.output)).collect();
        entries.retain(|entry| !outputs.contains(&Place::of(&entry.input)));
    }
    let mut written: HashMap<Place, &Path> = HashMap::new();
    for Entry { input, output, .. } in &entries {
        // Two headers of different formats may want one name for their data files.
        for output in &Format::of(output).map_or_else(|| vec![output.clone()], |format| format.files(output))
        {
            if let Some(other) = written.insert(Place::written_by(output), input) {
                refuse!(Exists: "{} and {} would both be written to {}", quoted(other), quoted(input), quoted(&std::fs::canonicalize(output).unwrap_or(output.clone()));
                    "name the folder that holds both, or resize them in separate runs with another `suffix` or `out_dir`");
            }
        }
    }
    Ok(entries)
}

fn named_failures(mut failures: Vec<(PathBuf, anyhow::Error)>) -> Vec<(PathBuf, Error)> {
    failures.sort_by(|a, b| a.0.cmp(&b.0));
    let named = |(path, error): (PathBuf, anyhow::Error)| {
        let error = Error::new(&error.context(format!("cannot read {}", quoted(&path))));
        (path, error)
    };
    failures.into_iter().map(named).collect()
}
