//! Walks through a file's attributes (PS3.5, section 7), and skips all but the few that are kept.
//!
//! No length in a file can force an allocation, as it does in readers that load every value.

use std::io::{BufReader, Read, Seek};
use std::ops::Range;

use anyhow::{Result, ensure};

use super::attributes::{Attributes, DOUBLES, SHORTS, TEXTS, WRAPPERS};
use super::header::{self, Coding, Header};
use super::tags::{self, ITEM, ITEM_END, SEQUENCE_END, Tag};
use crate::format::input::{Input, read_error};
use crate::memory;
use crate::problem::damaged;

const PREAMBLE_BYTES: usize = 128;
const MAGIC: &[u8] = b"DICM";
pub(super) const SNIFFED_BYTES: usize = PREAMBLE_BYTES + MAGIC.len();

const META_GROUP: [u8; 2] = [2, 0];
const PIXELS: [Tag; 3] = [tags::PIXEL_DATA, tags::FLOAT_PIXEL_DATA, tags::DOUBLE_FLOAT_PIXEL_DATA];

/// Sequences in real files nest about ten deep. The limit keeps the stack small.
const DEEPEST: usize = 64;
/// The most that the 16-bit length of a text can state.
const LONGEST_TEXT: usize = u16::MAX as usize;

/// Where the attributes begin in a file that has this `start`, if it is DICOM.
pub(super) fn start_of_attributes(start: &[u8]) -> Option<usize> {
    if start.get(PREAMBLE_BYTES..SNIFFED_BYTES) == Some(MAGIC) {
        return Some(SNIFFED_BYTES);
    }
    // Old files have no preamble. They open with two tags of group 2 or 8, in rising order.
    let (first, second) = match *start {
        [2 | 8, 0, first, 0, b'O', b'B', 0, 0, len, 0, 0, 0, ref rest @ ..]
        | [2 | 8, 0, first, 0, b'C' | b'U', b'S' | b'L' | b'I', len, 0, ref rest @ ..]
        | [2 | 8, 0, first, 0, len @ (1..), 0, 0, 0, ref rest @ ..] => (first, rest.get(usize::from(len)..)?),
        _ => return None,
    };
    matches!(*second, [2 | 8, 0, next, 0, ..] if next > first).then_some(0)
}

/// What comes before the pixels.
#[derive(Default)]
pub(super) struct DataSet {
    /// What holds for all frames.
    pub common: Attributes,
    /// What an enhanced file states for each of its frames.
    pub per_frame: Vec<Attributes>,
    /// Whether a table, and not a slope, gives the real values.
    pub has_value_table: bool,
    /// The header of the pixels, and where they start.
    pub pixels: Option<(Header, usize)>,
}

pub(super) struct Parser {
    reader: BufReader<Input>,
    coding: Coding,
    depth: usize,
}

impl Parser {
    pub(super) fn new(input: &Input, start: usize) -> Result<Self> {
        let mut parser = Self { reader: input.buffered(), coding: Coding::Explicit, depth: 0 };
        parser.skip(start).map(|()| parser)
    }

    pub(super) fn position(&mut self) -> Result<usize> {
        Ok(self.reader.stream_position()? as usize)
    }

    /// The group of attributes that says how the rest is coded.
    pub(super) fn meta(&mut self) -> Result<Attributes> {
        let mut meta = Attributes::default();
        while self.peek::<2>()? == Some(META_GROUP) {
            let header = self.header()?;
            self.attribute(header, &mut meta)?;
        }
        Ok(meta)
    }

    pub(super) fn data_set(&mut self, is_big_endian: bool) -> Result<DataSet> {
        // Some files name one coding and use the other, so the first header decides.
        self.coding = match self.peek::<6>()? {
            _ if is_big_endian => Coding::BigEndian,
            Some([.., a, b]) if header::is_vr([a, b]) => Coding::Explicit,
            _ => Coding::Implicit,
        };
        let mut set = DataSet::default();
        while set.pixels.is_none() && self.position()? < self.reader.get_ref().len {
            let header = self.header()?;
            set.has_value_table |= header.tag == tags::MODALITY_LUT_SEQUENCE && header.len != Some(0);
            match header.tag {
                tag if PIXELS.contains(&tag) => set.pixels = Some((header, self.position()?)),
                tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE => set.per_frame = self.items(header, true)?,
                tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE => self.unwrap(header, &mut set.common)?,
                _ => self.attribute(header, &mut set.common)?,
            }
        }
        Ok(set)
    }

    /// Where the pieces of compressed pixels lie. The first is a table of offsets, and is left out.
    pub(super) fn fragments(&mut self) -> Result<Vec<Range<usize>>> {
        let mut fragments = Vec::new();
        while let Some(len) = self.next_item()? {
            let start = self.position()?;
            self.skip(len.ok_or_else(|| damaged("a piece of its pixels has no length"))?)?;
            memory::push(&mut fragments, start..self.position()?)?;
        }
        fragments.drain(..fragments.len().min(1));
        Ok(fragments)
    }

    fn peek<const N: usize>(&mut self) -> Result<Option<[u8; N]>> {
        if self.position()? + N > self.reader.get_ref().len {
            return Ok(None);
        }
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes).map_err(read_error)?;
        self.reader.seek_relative(-(N as i64))?;
        Ok(Some(bytes))
    }

    fn skip(&mut self, len: usize) -> Result<()> {
        ensure!(self.position()? + len <= self.reader.get_ref().len, damaged("it ends too early"));
        Ok(self.reader.seek_relative(len as i64)?)
    }

    fn header(&mut self) -> Result<Header> {
        Header::read(&mut self.reader, self.coding).map_err(read_error)
    }

    /// Reads or skips the value that follows `header`.
    fn attribute(&mut self, header: Header, into: &mut Attributes) -> Result<()> {
        let tag = header.tag;
        match header.len {
            _ if WRAPPERS.contains(&tag) => self.unwrap(header, into)?,
            None => drop(self.items(header, false)?),
            Some(2) if SHORTS.contains(&tag) => {
                into.set(tag, &u16::from_le_bytes(self.number()?).to_string())
            }
            Some(8) if DOUBLES.contains(&tag) => {
                into.set(tag, &f64::from_le_bytes(self.number()?).to_string())
            }
            Some(len @ ..=LONGEST_TEXT) if TEXTS.contains(&tag) => {
                let mut text = vec![0; len];
                self.reader.read_exact(&mut text).map_err(read_error)?;
                into.set(tag, &String::from_utf8_lossy(&text));
            }
            Some(len) => self.skip(len)?,
        }
        Ok(())
    }

    /// Its bytes, the lowest first.
    fn number<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.coding.number(&mut self.reader).map_err(read_error)
    }

    fn unwrap(&mut self, sequence: Header, into: &mut Attributes) -> Result<()> {
        self.items(sequence, true).map(|items| items.iter().for_each(|item| into.add(item)))
    }

    /// The items of a sequence. Unless they are `wanted`, it only finds their end.
    fn items(&mut self, sequence: Header, wanted: bool) -> Result<Vec<Attributes>> {
        ensure!(self.depth < DEEPEST, damaged("its sequences nest too deeply"));
        let (start, outer_coding, mut items) = (self.position()?, self.coding, Vec::new());
        if sequence.vr == header::UNKNOWN {
            // PS3.5, 6.2.2: a sequence that its writer did not know is left implicit.
            self.coding = Coding::Implicit;
        }
        self.depth += 1;
        let end = sequence.len.map_or(usize::MAX, |len| start + len);
        while self.position()? < end
            && let Some(len) = self.next_item()?
        {
            match len {
                _ if wanted => memory::push(&mut items, self.item(len)?)?,
                Some(len) => self.skip(len)?,
                None => drop(self.item(None)?),
            }
        }
        (self.coding, self.depth) = (outer_coding, self.depth - 1);
        Ok(items)
    }

    /// None at the end of the sequence, and otherwise the item's length if it states one.
    fn next_item(&mut self) -> Result<Option<Option<usize>>> {
        let header = self.header()?;
        ensure!([ITEM, SEQUENCE_END].contains(&header.tag), damaged("a sequence in it is broken"));
        Ok((header.tag == ITEM).then_some(header.len))
    }

    fn item(&mut self, len: Option<usize>) -> Result<Attributes> {
        let (start, mut item) = (self.position()?, Attributes::default());
        while self.position()? < len.map_or(usize::MAX, |len| start + len) {
            match self.header()? {
                header if header.tag == ITEM_END => break,
                header => self.attribute(header, &mut item)?,
            }
        }
        Ok(item)
    }
}
