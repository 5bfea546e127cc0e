//! Looks at samples to answer questions about them: is this a label map, which values does it
//! hold, do they fit another type?

mod census;
mod evidence;
mod labels;
mod runs;
mod values;

use anyhow::Result;

pub(crate) use census::Census;
pub(crate) use labels::{Verdict, judge};
pub(crate) use values::Values;

use crate::format::{Data, Header};
use crate::memory::Buffer;

/// How far from a whole number a label may be after scaling.
const NEARLY_WHOLE: f64 = 0.05;
const STEP_BYTES: usize = 64 << 10;
/// Up to this much of a stream is kept to be used again. Past it, the file is decoded anew.
const REPLAY_BYTES: usize = 48 << 20;

/// Shows `look` whole rows from the start until it returns false. Gives the data back as it was,
/// unless it has to be opened again.
pub(crate) fn peek(
    mut data: Data,
    header: &Header,
    mut look: impl FnMut(&[u8]) -> bool,
) -> Result<Option<Data>> {
    let step = STEP_BYTES.next_multiple_of(header.row_bytes());
    let stored = matches!(data, Data::Stored { .. });
    let (mut kept, mut seen, mut rows) = (Vec::new(), 0, Buffer::default());
    while seen < header.bytes() {
        data.fill(rows.set_len(step.min(header.bytes() - seen))?)?;
        seen += rows.len();
        let more = look(&rows);
        if seen > REPLAY_BYTES {
            kept.clear();
        } else if !stored {
            kept.push(std::mem::take(&mut rows));
        }
        if !more {
            break;
        }
    }
    Ok((stored || seen <= REPLAY_BYTES).then(|| data.unread(kept)))
}
