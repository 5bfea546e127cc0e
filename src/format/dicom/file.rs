//! One DICOM file that holds an image, and where its frames lie.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::attributes::Attributes;
use super::header::{Header, WORDS};
use super::layout::Layout;
use super::parser::{DataSet, Parser, SNIFFED_BYTES, start_of_attributes};
use super::syntax::Syntax;
use super::tags;
use crate::format::input::{Input, read_error};
use crate::format::stream::PIECE_BYTES;
use crate::memory;
use crate::problem::{damaged, refuse};

pub(super) const ENDINGS: &[&str] = &[".dcm", ".dicom", ".ima"];

/// What the UIDs of the standard kinds of file, their *SOP classes*, start with (PS3.4, B.5).
const CLASS_ROOT: &str = "1.2.840.10008.5.1.4.1.1.";
const DICOMDIR_CLASS: &str = "1.2.840.10008.1.3.10";
/// What the classes of waveforms, presentation states, reports, documents, and radiotherapy's contours
/// and plans start with. They are not looked into, so that a damaged one does not spoil a series.
const DOCUMENT_CLASSES: [&str; 6] = ["9.", "11.", "88.", "104.", "481.3", "481.5"];
/// CT, MR and PET, plain and enhanced. Such a file without pixels has been cut short.
const SLICE_CLASSES: [&str; 6] = ["2", "2.1", "4", "4.1", "128", "130"];
/// The markers that a JPEG and a JPEG 2000 start with.
const FRAME_STARTS: [[u8; 2]; 2] = [[0xff, 0xd8], [0xff, 0x4f]];

/// Whether a file is DICOM, by its name or else by its first bytes.
pub(crate) fn is_dicom(path: &Path) -> bool {
    let has_its_start = || Input::open(path, 0).and_then(|input| find_attributes(&input));
    has_its_ending(path) || path.is_file() && has_its_start().is_ok_and(|start| start.is_some())
}

fn has_its_ending(path: &Path) -> bool {
    path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own.eq_ignore_ascii_case(&ending[1..])))
}

fn is_document(class: &str) -> bool {
    let own = class.strip_prefix(CLASS_ROOT).unwrap_or_default();
    class == DICOMDIR_CLASS || DOCUMENT_CLASSES.iter().any(|start| own.starts_with(start))
}

fn find_attributes(input: &Input) -> Result<Option<usize>> {
    Ok(start_of_attributes(&input.bytes(0, input.len.min(SNIFFED_BYTES))?))
}

/// A series has more files than a process may have open, so each is closed until its pixels are wanted.
pub(super) struct ImageFile {
    pub path: PathBuf,
    pub syntax: Syntax,
    /// Its SOP class without `CLASS_ROOT`, or empty.
    pub class: String,
    pub common: Attributes,
    pub per_frame: Vec<Attributes>,
    pub has_value_table: bool,
    pixels: Header,
    pixels_start: usize,
    /// Where the file's deflate stream starts, if it has one.
    deflated_from: Option<usize>,
    held: Option<Input>,
}

impl ImageFile {
    /// None for any file but a DICOM image.
    pub(super) fn read(input: &Input) -> Result<Option<Self>> {
        let Some(start) = find_attributes(input)? else {
            ensure!(!has_its_ending(&input.path), damaged("it does not start as DICOM does"));
            return Ok(None);
        };
        let mut parser = Parser::new(input, start)?;
        let meta = parser.meta()?;
        let class = meta.text(tags::MEDIA_STORAGE_SOP_CLASS_UID);
        if is_document(class) || input.path.ends_with("DICOMDIR") {
            return Ok(None);
        }
        let syntax = Syntax::of(meta.text(tags::TRANSFER_SYNTAX_UID));
        let deflated_from = (syntax == Syntax::Deflated).then_some(parser.position()?);
        if let Some(start) = deflated_from {
            parser = Parser::new(&inflate(input, start)?, 0)?;
        }
        let DataSet { common, per_frame, has_value_table, pixels } =
            parser.data_set(syntax == Syntax::BigEndian)?;
        let class = if class.is_empty() { common.text(tags::SOP_CLASS_UID) } else { class };
        let is_unnamed = class.is_empty();
        let class = class.strip_prefix(CLASS_ROOT).unwrap_or_default().to_owned();
        let Some((pixels, pixels_start)) = pixels else {
            let is_cut = is_unnamed || SLICE_CLASSES.contains(&&*class) || common.has(tags::BITS_ALLOCATED);
            ensure!(!is_cut, damaged("it ends before its pixels"));
            return Ok(None);
        };
        let (path, held) = (input.path.clone(), None);
        Ok(Some(Self {
            path,
            syntax,
            class,
            common,
            per_frame,
            has_value_table,
            pixels,
            pixels_start,
            deflated_from,
            held,
        }))
    }

    /// Keeps `input` open, since a pipe cannot be opened again.
    pub(super) fn holding(self, input: &Input) -> Self {
        Self { held: Some(input.clone()), ..self }
    }

    /// Whether it was named by itself, and not found in a folder.
    pub(super) fn is_named(&self) -> bool {
        self.held.is_some()
    }

    /// What positions in the file refer to: the file itself, or its inflated part.
    pub(super) fn content(&self) -> Result<Input> {
        let input = self.held.clone().map_or_else(|| Input::open(&self.path, 0), Ok)?;
        self.deflated_from.map_or(Ok(input.clone()), |start| inflate(&input, start))
    }

    pub(super) fn frame_count(&self) -> usize {
        self.common.count(tags::NUMBER_OF_FRAMES).unwrap_or(1).max(1)
    }

    /// For each frame, the pieces of `content` that hold it.
    pub(super) fn locate_frames(&self, content: &Input, layout: &Layout) -> Result<Vec<Vec<Range<usize>>>> {
        let count = self.frame_count();
        if self.syntax == Syntax::Unknown {
            refuse!("its pixels are compressed in a way that upsamp does not read"; "decompress it with gdcmconv --raw first");
        } else if self.pixels.tag != tags::PIXEL_DATA {
            refuse!("its pixels are floats, which upsamp does not read from DICOM"; "convert it with dcm2niix first");
        } else if self.syntax.is_plain()
            && self.common.text(tags::PHOTOMETRIC_INTERPRETATION) == "YBR_FULL_422"
        {
            refuse!("its colours are subsampled, which upsamp reads only in JPEG"; "convert it to RGB first, for example with pydicom");
        } else if self.syntax == Syntax::BigEndian && layout.word_bytes == 1 && self.pixels.vr == WORDS {
            refuse!("its bytes are stored in swapped pairs"; "rewrite it with gdcmconv --raw first");
        }
        match self.pixels.len {
            Some(len) if self.syntax.is_plain() => {
                let (frame_bytes, start) = (layout.frame_bytes(), self.pixels_start);
                ensure!(len / frame_bytes >= count, damaged("it has fewer pixels than its header says"));
                content.require(start + count * frame_bytes, 1)?;
                let mut frames = memory::with_capacity(count)?;
                let frame = |nth: usize| start + nth * frame_bytes..start + (nth + 1) * frame_bytes;
                frames.extend((0..count).map(|nth| Vec::from([frame(nth)])));
                Ok(frames)
            }
            None if !self.syntax.is_plain() => {
                group_fragments(content, Parser::new(content, self.pixels_start)?.fragments()?, count)
            }
            _ => Err(damaged("its pixels are not coded as its header says")),
        }
    }
}

/// A frame may be cut into several fragments. The table of offsets may be empty, so markers tell where.
fn group_fragments(
    content: &Input,
    fragments: Vec<Range<usize>>,
    count: usize,
) -> Result<Vec<Vec<Range<usize>>>> {
    let (mut frames, is_one_each) = (Vec::<Vec<_>>::new(), fragments.len() == count);
    for fragment in fragments {
        let has_marker = || {
            content.bytes(fragment.start, 2).is_ok_and(|start| FRAME_STARTS.iter().any(|own| *own == *start))
        };
        let starts_frame = is_one_each || count > 1 && has_marker();
        match frames.last_mut() {
            Some(frame) if !starts_frame => memory::push(frame, fragment)?,
            _ => memory::push(&mut frames, vec![fragment])?,
        }
    }
    ensure!(
        frames.len() == count,
        damaged(format!("it has {} frames, and its header says {count}", frames.len()))
    );
    Ok(frames)
}

fn inflate(input: &Input, start: usize) -> Result<Input> {
    let mut deflated = input.buffered();
    deflated.seek_relative(start as i64)?;
    let (mut reader, mut bytes) =
        (sirocco::inflate::Reader::new(sirocco::Format::Deflate, deflated), Vec::new());
    loop {
        memory::reserve(&mut bytes, PIECE_BYTES)?;
        if reader.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut bytes).map_err(read_error)? == 0 {
            return Ok(Input::in_memory(bytes));
        }
    }
}
