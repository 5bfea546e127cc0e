//! Runs `resize` over one file or many.
//!
//! Every thread of the pool takes files from one list. A file's bands are open to any idle
//! thread, so small files run side by side and the last large ones share the cores.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::Result;

use super::args::ResizeArgs;
use super::destination::{self, Inputs};
use super::listing::{self, Entry, Partners};
use super::report::{Record, Reporter, Status};
use super::resize::Job;
use super::{Usage, conversion, misuse};
use crate::format::Format;
use crate::format::output::{folder_of, temporary_prefix};
use crate::kernel::Kept;
use crate::plan::Method;
use crate::problem::{quoted, refuse};

const BUDGET_BYTES: usize = 1 << 30;
/// What a streamed file is taken to need.
const STREAM_BYTES: usize = 8 << 20;

/// Keeps the files under way within `BUDGET_BYTES`. One that needs more runs alone.
#[derive(Default)]
pub(super) struct Budget {
    used: Mutex<usize>,
    freed: Condvar,
}

pub(super) struct Reservation<'a>(&'a Budget, usize);

impl Budget {
    pub(super) fn reserve(&self, held: usize) -> Reservation<'_> {
        let bytes = (held + STREAM_BYTES).min(BUDGET_BYTES);
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        *self
            .freed
            .wait_while(used, |used| *used + bytes > BUDGET_BYTES)
            .unwrap_or_else(PoisonError::into_inner) += bytes;
        Reservation(self, bytes)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.0.used.lock().unwrap_or_else(PoisonError::into_inner) -= self.1;
        self.0.freed.notify_all();
    }
}

pub(super) fn run(args: &ResizeArgs, reporter: &Reporter) -> Result<()> {
    args.target.validate()?;
    if args.skip_nan && args.target.mode.mode().method() != Method::Blend {
        misuse!("--skip-nan rescales weights, and the nearest and label modes have none"; "leave it out");
    } else if args
        .suffix
        .as_ref()
        .is_some_and(|suffix| suffix.to_string_lossy().contains(std::path::is_separator))
    {
        misuse!("--suffix is part of a file's name, and cannot hold a path separator"; "choose the folder with --out-dir");
    }
    let (format, paths) = match (&args.out_dir, &args.paths[..]) {
        (Some(_), _) => (args.writing.format, None),
        (None, [input, output]) => {
            (Some(destination::named_format(output, &args.writing)?), Some((input, output)))
        }
        (None, paths) => {
            misuse!("resize takes two paths, IN and OUT, not {}", paths.len(); "name one input and one output, or add --out-dir DIR")
        }
    };
    format
        .map_or(Ok(()), |format| conversion::check_flags(args, format, None))
        .map_err(|error| error.context(Usage))?;
    args.target.device.name()?;
    let Some((input, output)) = paths else {
        return run_many(args, args.out_dir.as_deref().unwrap_or(Path::new(".")), reporter);
    };
    if let Some(preview) = args.preview.as_ref().filter(|preview| Format::of(preview) != Some(Format::Png)) {
        misuse!("the preview is a PNG, and {} is not named as one", quoted(preview); "end the name in .png");
    }
    let job = Job {
        args,
        input,
        output,
        format,
        like: args.target.like.as_deref(),
        alone: true,
        kept: &Kept::default(),
    };
    let inputs = Inputs::new([job.input].into_iter().chain(job.like));
    reporter.file("resize", input, Some(output), || guarded(&job, &inputs, reporter, &Budget::default()));
    Ok(())
}

fn output_files(path: &Path) -> Vec<PathBuf> {
    Format::of(path).map_or_else(|| vec![path.to_owned()], |format| format.files(path))
}

fn guarded(job: &Job, inputs: &Inputs, reporter: &Reporter, budget: &Budget) -> Result<Record> {
    let mut files = output_files(job.output);
    if job.args.skip_existing && files.iter().all(|file| file.is_file()) {
        inputs.check(&files, true)?;
        let mut record = Record::default();
        record.status = Status::Skipped;
        return Ok(record);
    }
    files.extend(job.args.preview.clone());
    inputs.check(&files, job.args.writing.force)?;
    job.run(reporter, budget)
}

fn run_many(args: &ResizeArgs, out_dir: &Path, reporter: &Reporter) -> Result<()> {
    if out_dir.exists() && !out_dir.is_dir() {
        refuse!("--out-dir {} is not a folder", quoted(out_dir); "name a folder, which is made if it does not exist");
    }
    let all = listing::entries(args, out_dir, reporter)?;
    if all.is_empty() && args.files_from.is_none() {
        refuse!("there are no PNG, JPEG, TIFF, WebP, NIfTI or .npy files to resize"; "check the paths; hidden files and the output folder are passed over");
    }
    let like = args.target.like.as_ref();
    let partners = like.filter(|like| like.is_dir()).map(|folder| Partners::new(folder, reporter));
    let inputs = Inputs::new(
        all.iter()
            .map(|entry| &entry.input)
            .chain(like)
            .chain(&args.files_from)
            .chain(partners.iter().flat_map(Partners::all)),
    );
    let [shard, shards] = args.shard.unwrap_or([1, 1]);
    let entries: Vec<&Entry> = all.iter().skip(shard - 1).step_by(shards).collect();
    if args.skip_existing && !args.writing.dry_run {
        remove_leftovers(&entries);
    }
    let (next, budget) = (AtomicUsize::new(0), Budget::default());
    let resize = |entry: &Entry, kept: &Kept| {
        let like = partners
            .as_ref()
            .map_or(Ok(like.map(PathBuf::as_path)), |partners| partners.of(&entry.relative).map(Some))?;
        let job = Job {
            args,
            input: &entry.input,
            output: &entry.output,
            format: Format::of(&entry.output),
            like,
            alone: entries.len() == 1,
            kept,
        };
        guarded(&job, &inputs, reporter, &budget)
    };
    reporter.batch(entries.len(), || {
        rayon::broadcast(|_| {
            let kept = Kept::default();
            while let Some(entry) =
                entries.get(next.fetch_add(1, Relaxed)).filter(|_| !reporter.output_closed())
            {
                reporter.file("resize", &entry.input, Some(&entry.output), || resize(entry, &kept));
            }
        });
    });
    Ok(())
}

/// Removes what a run that was killed outright left of these outputs. Other shards' files stay.
fn remove_leftovers(entries: &[&Entry]) {
    let mut prefixes: HashMap<&Path, HashSet<String>> = HashMap::new();
    for entry in entries {
        prefixes
            .entry(folder_of(&entry.output))
            .or_default()
            .extend(output_files(&entry.output).iter().map(|file| temporary_prefix(file)));
    }
    for (folder, prefixes) in prefixes {
        for file in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = file.file_name();
            if name
                .to_str()
                .and_then(|name| name.get(..=name.rfind('-')?))
                .is_some_and(|prefix| prefixes.contains(prefix))
            {
                drop(std::fs::remove_file(file.path()));
            }
        }
    }
}
