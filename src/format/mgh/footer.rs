//! What follows the voxels, all of it optional: the scan's parameters, and then tags.

use std::io::Read;

use anyhow::Result;

use crate::format::input::read_error;
use crate::format::stream::PIECE_BYTES;
use crate::format::voxels::payload::discard;
use crate::memory::{self, Buffer};

/// FreeSurfer's own tags take tens of kilobytes. Those that end past this are left out.
const LONGEST_TAGS: usize = 16 << 20;

// The codes of FreeSurfer's tags.h.
const COLOUR_TABLE: i32 = 1;
const COMMAND_LINE: i32 = 3;
const OLD_TALAIRACH_FILE: i32 = 30;
const TALAIRACH_FILE: i32 = 31;
const AUTO_ALIGN: i32 = 33;
const PHASE_DIRECTION: i32 = 41;
const FIELD_STRENGTH: i32 = 43;
/// Tags of surfaces and warps that have no length, so that nothing after them can be found.
const WITHOUT_LENGTH: [i32; 5] = [2, 10, 11, 12, 20];

/// What a resize has left as it was.
#[derive(Clone, Copy)]
pub(super) struct Unchanged {
    pub grid: bool,
    pub order_of_axes: bool,
    pub values: bool,
}

#[derive(Default)]
pub(super) struct Footer {
    /// In milliseconds.
    pub repetition_time: f32,
    /// The flip angle, the echo time and the inversion time.
    pub sequence: [f32; 3],
    /// The longest side of the volume, in millimetres.
    pub field_of_view: f32,
    tags: Vec<u8>,
}

impl Footer {
    /// Reads to the end of the file, which checks any checksum.
    pub(super) fn read(mut stream: impl Read) -> Result<Self> {
        let mut parameters = Vec::new();
        stream
            .by_ref()
            .take(size_of::<[f32; 5]>() as u64)
            .read_to_end(&mut parameters)
            .map_err(read_error)?;
        let [repetition_time, sequence @ .., field_of_view]: [f32; 5] = std::array::from_fn(|n| {
            parameters.as_chunks().0.get(n).map_or(0.0, |&bytes| f32::from_be_bytes(bytes))
        });
        let mut tags = Vec::new();
        while tags.len() < LONGEST_TAGS {
            memory::reserve(&mut tags, PIECE_BYTES)?;
            if stream.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut tags).map_err(read_error)?
                < PIECE_BYTES
            {
                break;
            }
        }
        discard(stream)?;
        tags.shrink_to_fit();
        Ok(Self { repetition_time, sequence, field_of_view, tags })
    }

    /// With the tags that still hold.
    pub(super) fn after(&self, unchanged: Unchanged) -> Result<Self> {
        let (mut tags, mut rest) = (memory::with_capacity(self.tags.len())?, &self.tags[..]);
        if unchanged.grid && unchanged.values && rest.len() < LONGEST_TAGS {
            tags.extend_from_slice(std::mem::take(&mut rest));
        }
        while let Some((code, after)) = skip_tag(rest) {
            let holds = match code {
                COMMAND_LINE | OLD_TALAIRACH_FILE | TALAIRACH_FILE | AUTO_ALIGN | FIELD_STRENGTH => true,
                COLOUR_TABLE => unchanged.values,
                PHASE_DIRECTION => unchanged.order_of_axes,
                _ => false,
            };
            if holds {
                tags.extend_from_slice(&rest[..rest.len() - after.len()]);
            }
            rest = after;
        }
        Ok(Self { tags, ..*self })
    }

    pub(super) fn serialise(&self, to: &mut Buffer) -> Result<()> {
        let parameters = [self.repetition_time].into_iter().chain(self.sequence).chain([self.field_of_view]);
        let parameters: Vec<u8> = parameters.flat_map(f32::to_be_bytes).collect();
        let (front, tags) = to.set_len(parameters.len() + self.tags.len())?.split_at_mut(parameters.len());
        front.copy_from_slice(&parameters);
        tags.copy_from_slice(&self.tags);
        Ok(())
    }
}

fn integer(bytes: &mut &[u8]) -> Option<i32> {
    bytes.split_off(..4)?.try_into().ok().map(i32::from_be_bytes)
}

/// Skips a length, and that many bytes.
fn skip_text(bytes: &mut &[u8]) -> Option<()> {
    let len = integer(bytes)?.try_into().ok()?;
    bytes.split_off(..len).map(drop)
}

/// The code of the first tag, and what follows that tag. None if it is not whole.
fn skip_tag(mut bytes: &[u8]) -> Option<(i32, &[u8])> {
    let code = integer(&mut bytes)?;
    match code {
        COLOUR_TABLE => skip_colour_table(&mut bytes)?,
        OLD_TALAIRACH_FILE => skip_text(&mut bytes)?,
        _ if code <= 0 || WITHOUT_LENGTH.contains(&code) => return None,
        _ => {
            let len = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
            bytes.split_off(..usize::try_from(len).ok()?)?;
        }
    }
    Some((code, bytes))
}

/// A table starts with its number of entries, or with -2 if its entries are numbered.
fn skip_colour_table(bytes: &mut &[u8]) -> Option<()> {
    const COLOUR_BYTES: usize = size_of::<[i32; 4]>();
    let mut count = integer(bytes).filter(|&first| first > 0 || first == -2)?;
    let is_numbered = count < 0;
    if is_numbered {
        let _highest_number = integer(bytes)?;
    }
    skip_text(bytes)?;
    if is_numbered {
        count = integer(bytes)?;
    }
    for _ in 0..count {
        if is_numbered {
            integer(bytes)?;
        }
        skip_text(bytes)?;
        bytes.split_off(..COLOUR_BYTES)?;
    }
    Some(())
}
