//! Describes a file.

use std::path::Path;

use super::error::Error;
use super::modes::auto_filter;
use super::opening::Opener;
use super::runner::Job;
use crate::format::{Format, Source, StatedAffine};
use crate::image::Info;
use crate::plan::Mode;
use crate::survey::{Subject, Verdict, judge};

/// What [`Job::inspect`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The format of the file's content.
    pub format: Format,
    /// The format's name, with its version where that matters: `NIfTI-2`.
    pub format_name: &'static str,
    /// The image, upright.
    pub info: Info,
    /// The EXIF orientation that was applied.
    pub turned: Option<u8>,
    /// The affines that the header has room for, such as NIfTI's qform and sform.
    pub affines: Vec<StatedAffine>,
    /// Whether it is a label map. None for a tensor whose axes only `layout` can name.
    pub verdict: Option<Verdict>,
    /// The mode that `Auto` blends it with, if it is no label map.
    pub filter: Mode,
}

impl Job {
    /// Reads a file's header, and as many samples as it takes to tell whether it is a label map.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or `layout` does not suit it.
    pub fn inspect(&self, path: impl AsRef<Path>) -> Result<Inspection, Error> {
        let path = path.as_ref();
        self.attempt("describe", path, || {
            let opener = Opener::new(&self.spec, None);
            let mut source = opener.open_unnamed(&opener.input(path)?, 1)?;
            // A tensor whose layout is in doubt is still described.
            source = match opener.name_axes(&mut source.info, self.spec.layout.as_ref()) {
                Ok(reorder) => source.reordered(&reorder),
                Err(error) if self.spec.layout.is_some() => return Err(error),
                Err(_) => source,
            };
            let Source { info, data, format, version, turned, .. } = source;
            let verdict = match info.axes.are_named() {
                true if format.holds().always_lossy => Some(Verdict::NotOne),
                true => Some(judge(data, &Subject::from(&info), path)?.0.verdict),
                false => None,
            };
            let (format_name, affines) = (version.unwrap_or(format.name()), format.stated_affines(&info));
            Ok(Inspection { format, format_name, filter: auto_filter(&info), info, turned, affines, verdict })
        })
    }
}
