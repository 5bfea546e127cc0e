//! Resizes the files of a listing.
//!
//! Every thread of the pool takes files from one list. A file's bands are open to any idle
//! thread, so small files run side by side and the last large ones share the cores.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::listing::{Entry, Listing};
use crate::format::Format;
use crate::format::output::{folder_of, remove_if_abandoned, temporary_prefix};
use crate::job::budget::Budget;
use crate::job::error::Error;
use crate::job::neighbours::Neighbours;
use crate::job::report::Report;
use crate::job::resize::{Company, Task};
use crate::job::runner::Job;
use crate::kernel::Kept;

/// How one file of a batch went.
#[derive(Debug)]
pub struct Outcome<'a> {
    /// The input.
    pub input: &'a Path,
    /// Its output, unless it is no file that upsamp reads.
    pub output: Option<&'a Path>,
    /// What was done, or why not.
    pub result: Result<Report, Error>,
    /// How long it took.
    pub elapsed: Duration,
}

impl Job {
    /// Resizes the files side by side, and tells `each` how they went, from any thread. A file that
    /// fails does not stop the rest. No more are started once `each` breaks or the job is cancelled.
    pub fn resize_all(&self, listing: &Listing, each: impl Fn(Outcome) -> ControlFlow<()> + Sync) {
        let Listing { entries, failures, .. } = listing;
        for (input, error) in failures {
            if each(Outcome { input, output: None, result: Err(error.clone()), elapsed: Duration::ZERO })
                .is_break()
            {
                return;
            }
        }
        if self.spec.skip_existing && !self.spec.dry_run {
            remove_leftovers(entries);
        }
        let company = Company {
            budget: Budget::default(),
            neighbours: Neighbours::new(&listing.suffix),
            is_single: entries.len() == 1,
        };
        let next = AtomicUsize::new(0);
        rayon::broadcast(|_| {
            // One for each thread, so that none waits while another plans.
            let kept = Kept::default();
            while let Some(entry) =
                entries.get(next.fetch_add(1, Relaxed)).filter(|_| !self.canceller.is_cancelled())
            {
                let start = Instant::now();
                let result = self.resize_entry(entry, listing, &company, &kept);
                if each(Outcome {
                    input: &entry.input,
                    output: Some(&entry.output),
                    result,
                    elapsed: start.elapsed(),
                })
                .is_break()
                {
                    next.store(entries.len(), Relaxed);
                }
            }
        });
    }

    fn resize_entry(
        &self,
        entry: &Entry,
        listing: &Listing,
        company: &Company,
        kept: &Kept,
    ) -> Result<Report, Error> {
        let Entry { input, series, relative, output } = entry;
        let narrowed = entry.formats().narrow(&self.spec).map(|spec| self.with_spec(spec));
        let job = narrowed.as_ref().unwrap_or(self);
        self.attempt("resize", input, || {
            let reference = match &listing.partners {
                Some(partners) => Some(partners.of(relative)?),
                None => self.spec.target.reference(),
            };
            let (format, inputs) = (Format::of(output), &listing.inputs);
            let (series, batch) = (series.as_deref(), Some(company));
            Task { job, input, series, output, format, reference, inputs, kept, batch }.run()
        })
    }
}

/// Removes what a run that was killed outright left of these outputs.
fn remove_leftovers(entries: &[Entry]) {
    let mut prefixes: HashMap<&Path, HashSet<String>> = HashMap::new();
    for Entry { output, .. } in entries {
        let files = Format::of(output).map_or_else(|| vec![output.clone()], |format| format.files(output));
        prefixes
            .entry(folder_of(output))
            .or_default()
            .extend(files.iter().map(|file| temporary_prefix(file)));
    }
    for (folder, prefixes) in prefixes {
        for file in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = file.file_name();
            let prefix = name.to_str().and_then(|name| name.get(..=name.rfind('-')?));
            if prefix.is_some_and(|prefix| prefixes.contains(prefix)) {
                remove_if_abandoned(&file.path());
            }
        }
    }
}
