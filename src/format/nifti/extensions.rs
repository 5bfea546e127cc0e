//! The extensions that follow a header. They stay, but for what they say of a grid that is gone.

use std::io::Read;

use anyhow::Result;

use crate::format::input::read_error;
use crate::problem::refuse;

/// The size and the code come before an extension's content.
const PREFIX_BYTES: usize = 8;
/// Real ones have kilobytes. Without a bound, a small gzipped file could ask for gigabytes.
const MOST_BYTES: usize = 64 << 20;

const AFNI: i32 = 4;
/// Those that describe the grid throughout: DICOM's tags, Jim's slice table and FreeSurfer's geometry.
const OF_THE_GRID: [i32; 3] = [2, 10, 14];
/// dcmstack keeps the affine and the tags of each slice under this key, and has no code of its own.
const DCMSTACK_KEY: &[u8] = b"dcmmeta_affine";
/// AFNI believes these before the header. Without them, it works them out from the header.
const AFNI_GRID_ATTRIBUTES: [&str; 11] = [
    "DATASET_DIMENSIONS",
    "ORIENT_SPECIFIC",
    "ORIGIN",
    "DELTA",
    "IJK_TO_DICOM",
    "IJK_TO_DICOM_REAL",
    "TAXIS_NUMS",
    "TAXIS_FLOATS",
    "TAXIS_OFFSETS",
    "BRICK_STATS",
    "IDCODE_STRING",
];

#[derive(Clone)]
pub(super) struct Extension {
    code: i32,
    content: Vec<u8>,
}

/// `stream` starts with the four bytes that flag extensions. As the standard says, reading stops at
/// one that does not fit.
pub(super) fn read(stream: &mut dyn Read, big_endian: bool) -> Result<Vec<Extension>> {
    let number = if big_endian { i32::from_be_bytes } else { i32::from_le_bytes };
    let mut take = |len: usize| {
        let mut bytes = Vec::new();
        stream.take(len as u64).read_to_end(&mut bytes).map(|_| bytes).map_err(read_error)
    };
    let (is_flagged, mut extensions, mut room) =
        (take(4)?.first().is_some_and(|&flag| flag != 0), Vec::new(), MOST_BYTES);
    while is_flagged
        && let &[size, code] = take(PREFIX_BYTES)?.as_chunks().0
        && let Some(len) = (number(size).max(0) as usize).checked_sub(PREFIX_BYTES)
    {
        let content = take(len.min(room))?;
        if content.len() + PREFIX_BYTES >= room {
            refuse!("its header's extensions take over {} MiB", MOST_BYTES >> 20; "remove them, for example with nifti_tool -rm_ext");
        } else if content.len() < len {
            break;
        }
        room -= len + PREFIX_BYTES;
        extensions.push(Extension { code: number(code), content });
    }
    Ok(extensions)
}

impl Extension {
    /// Padded to the multiple of 16 that the standard asks for.
    pub(super) fn bytes(&self) -> Vec<u8> {
        let size = (PREFIX_BYTES + self.content.len()).next_multiple_of(16);
        let mut bytes = [&(size as u32).to_le_bytes()[..], &self.code.to_le_bytes(), &self.content].concat();
        bytes.resize(size, 0);
        bytes
    }

    /// What is still true of it on another grid.
    pub(super) fn without_grid(self) -> Option<Self> {
        match self.code {
            AFNI => Some(Self { content: afni_without_grid(&self.content)?, ..self }),
            code if OF_THE_GRID.contains(&code) => None,
            _ => memchr::memmem::find(&self.content, DCMSTACK_KEY).is_none().then_some(self),
        }
    }
}

/// Keeps the names of sub-bricks, their statistics and the history. None if it is not plain XML.
fn afni_without_grid(content: &[u8]) -> Option<Vec<u8>> {
    let text = std::str::from_utf8(content).ok()?.trim_end_matches('\0');
    let document = roxmltree::Document::parse(text).ok()?;
    let root = document.root_element();
    let of_the_grid = |node: &roxmltree::Node| {
        node.attribute("atr_name").is_some_and(|name| AFNI_GRID_ATTRIBUTES.contains(&name))
    };
    let identity =
        root.attributes().filter(|attribute| ["NIfTI_nums", "self_idcode"].contains(&attribute.name()));
    let stale = identity
        .map(|attribute| attribute.range())
        .chain(root.children().filter(of_the_grid).map(|node| node.range()));
    let mut kept = format!("{text}\0");
    stale.collect::<Vec<_>>().into_iter().rev().for_each(|range| kept.replace_range(range, ""));
    Some(kept.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn afni_keeps_its_labels_and_loses_its_grid() {
        let text = br#"<AFNI_attributes NIfTI_nums="4,5,6" ni_form="ni_group"><AFNI_atr atr_name="DELTA">2 2 2</AFNI_atr><AFNI_atr atr_name="BRICK_LABS">"t"</AFNI_atr></AFNI_attributes>"#;
        let kept = Extension { code: AFNI, content: [&text[..], b"\0\0"].concat() }.without_grid().unwrap();
        assert_eq!(
            String::from_utf8(kept.content).unwrap(),
            "<AFNI_attributes  ni_form=\"ni_group\"><AFNI_atr atr_name=\"BRICK_LABS\">\"t\"</AFNI_atr></AFNI_attributes>\0"
        );
    }
}
