//! What the segments before a scan say about it.

use anyhow::{Result, ensure};

use crate::format::jpeg::huffman::HuffmanTable;
use crate::format::jpeg::marker::{DHT, DRI, SOS, Segment, nibbles};
use crate::problem::{damaged, refuse};

/// Start of frame: lossless.
const SOF3: u8 = 0xc3;
/// Start of frame: JPEG-LS.
const SOF55: u8 = 0xf7;
/// JPEG-LS's preset parameters.
const LSE: u8 = 0xf8;
/// The sampling factors of a component that has a sample for every pixel.
const NOT_SUBSAMPLED: u8 = 0x11;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Lossless,
    Ls,
}

pub(super) struct Scan {
    pub method: Method,
    pub width: usize,
    /// The bits of a sample as it is coded.
    pub precision: u8,
    /// The low bits that were dropped before that.
    pub point_transform: u8,
    /// The picture's channels that it holds.
    pub channels: Vec<usize>,
    /// The coding starts afresh after this many rows.
    pub restart_rows: Option<usize>,
    /// Lossless JPEG's table for each of `channels`.
    pub tables: Vec<HuffmanTable>,
    /// Lossless JPEG's predictor, or JPEG-LS's NEAR.
    pub parameter: u8,
    /// JPEG-LS's ILV.
    pub interleaving: u8,
    /// JPEG-LS's MAXVAL, T1, T2, T3 and RESET. 0 stands for the default.
    pub presets: [u16; 5],
}

struct Frame {
    method: Method,
    precision: u8,
    component_ids: Vec<u8>,
}

/// What carries over from one scan to the next.
#[derive(Default)]
pub(super) struct Setup {
    frame: Option<Frame>,
    tables: [Option<HuffmanTable>; 4],
    restart_interval: usize,
    presets: [u16; 5],
}

fn bad_header() -> anyhow::Error {
    damaged("the header of its JPEG makes no sense")
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().take(4).fold(0, |number, &byte| number << 8 | usize::from(byte))
}

impl Setup {
    /// `segments` end with a scan's. The picture must have this `size`: width, height and channels.
    pub(super) fn read(&mut self, segments: &[Segment], size: [usize; 3]) -> Result<Scan> {
        for &(marker, content) in segments {
            match (marker, content) {
                (SOF3, _) => self.frame = Some(Frame::parse(Method::Lossless, content, size)?),
                (SOF55, _) => self.frame = Some(Frame::parse(Method::Ls, content, size)?),
                (DHT, _) => self.define_tables(content).ok_or_else(bad_header)?,
                (DRI, _) => self.restart_interval = big_endian(content),
                (LSE, [1, presets @ ..]) => {
                    let numbers = presets.as_chunks().0.iter().map(|&bytes| u16::from_be_bytes(bytes));
                    self.presets.iter_mut().zip(numbers).for_each(|(preset, number)| *preset = number);
                }
                (LSE, _) => {
                    refuse!("its JPEG-LS has a mapping table"; "decompress it with gdcmconv --raw first")
                }
                (SOS, _) => return self.scan(content, size[0]).ok_or_else(bad_header),
                _ => {}
            }
        }
        Err(bad_header())
    }

    fn define_tables(&mut self, mut content: &[u8]) -> Option<()> {
        while let Some(&id) = content.split_off_first() {
            let counts: [u8; 16] = content.split_off(..16)?.try_into().ok()?;
            let symbols =
                content.split_off(..counts.iter().map(|&count| usize::from(count)).sum::<usize>())?;
            // Some encoders also write the AC tables, whose ids start at 16 and which nothing uses.
            if let Some(slot) = self.tables.get_mut(usize::from(id)) {
                *slot =
                    Some(HuffmanTable { counts, symbols: symbols.to_vec() }).filter(HuffmanTable::is_valid);
            }
        }
        Some(())
    }

    fn scan(&self, content: &[u8], width: usize) -> Option<Scan> {
        let (frame, &[count, ref selectors @ .., parameter, interleaving, shifts]) =
            (self.frame.as_ref()?, content)
        else {
            return None;
        };
        let selectors = selectors.as_chunks::<2>().0;
        let channel = |[id, _]: &[u8; 2]| frame.component_ids.iter().position(|own| own == id);
        let table = |&[_, ids]: &[u8; 2]| self.tables.get(usize::from(nibbles(ids)[0]))?.clone();
        // Lossless JPEG counts an interval in pixels, and JPEG-LS in rows.
        let (tables, per_row) = match frame.method {
            Method::Lossless => (selectors.iter().map(table).collect::<Option<_>>()?, width),
            Method::Ls => (Vec::new(), 1),
        };
        let point_transform = nibbles(shifts)[1];
        let is_sound = count > 0
            && selectors.len() == usize::from(count)
            && self.restart_interval.is_multiple_of(per_row);
        is_sound.then_some(Scan {
            method: frame.method,
            width,
            precision: frame.precision.checked_sub(point_transform).filter(|&bits| bits > 0)?,
            point_transform,
            channels: selectors.iter().map(channel).collect::<Option<_>>()?,
            restart_rows: Some(self.restart_interval / per_row).filter(|&rows| rows > 0),
            tables,
            parameter,
            interleaving,
            presets: self.presets,
        })
    }
}

impl Frame {
    fn parse(method: Method, content: &[u8], size: [usize; 3]) -> Result<Self> {
        let &[precision @ 2..=16, _, _, _, _, _, ref components @ ..] = content else {
            return Err(bad_header());
        };
        let components = components.as_chunks::<3>().0;
        let found = [big_endian(&content[3..5]), big_endian(&content[1..3]), components.len()];
        ensure!(found == size, damaged("its JPEG does not have the size of the slice"));
        if components.len() > 1 && components.iter().any(|component| component[1] != NOT_SUBSAMPLED) {
            refuse!("its lossless JPEG has subsampled colours"; "decompress it with gdcmconv --raw first");
        }
        Ok(Self {
            method,
            precision,
            component_ids: components.iter().map(|component| component[0]).collect(),
        })
    }
}
