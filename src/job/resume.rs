//! What `skip_existing` makes of an output that is there already.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use super::error::Error;
use super::writing::Destination;
use crate::format::{self, Decoding, Input, Source, parts_of};
use crate::image::{Info, Kind};
use crate::problem::catching_panics;
use crate::sample::DType;

/// Why the existing output is not what this job would make of the files of its `input`, if it is not.
pub(super) fn flaw(destination: &Destination, input: Vec<PathBuf>, alone: bool) -> Option<String> {
    let wanted = &destination.info;
    let found = match catching_panics(|| read_through(destination, alone)) {
        Ok(found) => found,
        Err(error) => return Some(Error::new(&error).cause().0.clone()),
    };
    let modified = |files: Vec<PathBuf>| -> Vec<SystemTime> {
        files.iter().filter_map(|file| file.metadata().and_then(|found| found.modified()).ok()).collect()
    };
    if outline(&found) != outline(wanted) {
        let [found, wanted] =
            [&found, wanted].map(|info| format!("{} {}", info.labelled_shape(), info.dtype));
        Some(format!("it is {found}, and these settings give {wanted}"))
    } else if modified(parts_of(destination.path)).iter().min() < modified(input).iter().max() {
        Some("it is older than its input".to_owned())
    } else {
        None
    }
}

/// Decodes all of the output if its header fits, since a file that was cut short may still open.
fn read_through(destination: &Destination, alone: bool) -> Result<Info> {
    let decoding = Decoding { alone, ..Decoding::default() };
    let Source { info, mut data, .. } = format::open(&Input::open(destination.path, 0)?, decoding)?;
    if outline(&info) == outline(&destination.info) {
        data.finish()?;
    }
    Ok(info)
}

/// What a file gives back of the image that was written to it: not always the names of its axes,
/// nor an alpha channel that is opaque everywhere.
fn outline(info: &Info) -> (Vec<usize>, DType) {
    let ([depth, height, width], colours) =
        (info.lengths(), info.channels() - usize::from(info.colour.has_alpha));
    let shape = match info.kind {
        Kind::Tensor => return (info.shape(), info.dtype),
        Kind::Picture => vec![info.planes() * depth, height, width, colours],
        Kind::Volume => vec![info.planes() * colours, depth, height, width],
    };
    (shape, if info.dtype == DType::Bool { DType::U8 } else { info.dtype })
}
