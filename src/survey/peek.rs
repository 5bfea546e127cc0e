//! Reads the start of some data without using it up.

use anyhow::Result;

use super::subject::Subject;
use crate::format::Data;
use crate::memory::Buffer;

const STEP_BYTES: usize = 64 << 10;
/// Up to this much of a stream is kept to be used again. Past it, the file is decoded anew.
const REPLAY_BYTES: usize = 48 << 20;

/// Shows `look` whole rows from the start until it returns false. Gives the data back as it was,
/// unless it has to be opened again.
pub(super) fn peek(
    mut data: Data,
    subject: &Subject,
    mut look: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<Option<Data>> {
    let step = STEP_BYTES.next_multiple_of(subject.row_bytes());
    let stored = matches!(data, Data::Stored { .. });
    let (mut kept, mut seen, mut rows) = (Vec::new(), 0, Buffer::default());
    while seen < subject.bytes() {
        data.fill(rows.set_len(step.min(subject.bytes() - seen))?)?;
        seen += rows.len();
        let more = look(&rows)?;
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
