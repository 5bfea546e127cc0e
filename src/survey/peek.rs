//! Reads the start of some data without using it up.

use anyhow::Result;

use super::subject::Subject;
use crate::format::Data;
use crate::memory::Buffer;

const STEP_BYTES: usize = 64 << 10;
const LONG_LOOK_BYTES: usize = 1 << 20;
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
    let (mut kept, mut seen, mut rows, mut more) = (Vec::new(), 0, Buffer::default(), true);
    while more && seen < subject.bytes() {
        // A look that has gone on for a while will likely see all, and one large buffer gets huge pages.
        let is_long = !stored && seen >= LONG_LOOK_BYTES && subject.bytes() <= REPLAY_BYTES;
        let (start, left) = (seen, subject.bytes() - seen);
        for part in rows.set_len(if is_long { left } else { step.min(left) })?.chunks_mut(step) {
            data.fill(part)?;
            (seen, more) = (seen + part.len(), look(part)?);
            if !more {
                break;
            }
        }
        rows.set_len(seen - start)?;
        if seen > REPLAY_BYTES {
            kept.clear();
        } else if !stored {
            kept.push(std::mem::take(&mut rows));
        }
    }
    Ok((stored || seen <= REPLAY_BYTES).then(|| data.unread(kept)))
}
