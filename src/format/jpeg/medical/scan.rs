//! What the segments before a scan say about it.

use anyhow::{Result, ensure};

use crate::format::jpeg::dct::QuantisationTable;
use crate::format::jpeg::huffman::HuffmanTable;
use crate::format::jpeg::marker::{SOF0, SOF1, SOS, Segment, is_sof, nibbles};
use crate::format::jpeg::tables::{AC, DC, Tables};
use crate::problem::{damaged, problem};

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
    Extended,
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
    /// The coding starts afresh after this many blocks, pixels or rows, as the method has it.
    pub restart_interval: Option<usize>,
    /// One for each of `channels`. JPEG-LS has none.
    pub dc_tables: Vec<HuffmanTable>,
    /// The further tables of the one method that has a DCT.
    pub dct_tables: Option<(HuffmanTable, QuantisationTable)>,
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
    /// The id, the sampling factors and the quantisation table of each.
    components: Vec<[u8; 3]>,
}

/// What carries over from one scan to the next.
#[derive(Default)]
pub(super) struct Setup {
    frame: Option<Frame>,
    tables: Tables,
    presets: [u16; 5],
}

fn bad_header() -> anyhow::Error {
    damaged("the header of its JPEG makes no sense")
}

fn unread(variant: &str) -> anyhow::Error {
    problem!("its JPEG is a variant that upsamp does not read: {variant}"; "decompress it with gdcmconv --raw first")
}

impl Setup {
    /// `segments` end with a scan's. The picture must have this `size`: width, height and channels.
    pub(super) fn read(&mut self, segments: &[Segment], size: [usize; 3]) -> Result<Scan> {
        self.tables.define(segments)?;
        for &(marker, content) in segments {
            match (marker, content) {
                (SOF0 | SOF1, _) => self.frame = Some(Frame::parse(Method::Extended, content, size)?),
                (SOF3, _) => self.frame = Some(Frame::parse(Method::Lossless, content, size)?),
                (SOF55, _) => self.frame = Some(Frame::parse(Method::Ls, content, size)?),
                _ if is_sof(marker) => return Err(unread("progressive, hierarchical or arithmetic-coded")),
                (LSE, [1, presets @ ..]) => {
                    let numbers = presets.as_chunks().0.iter().map(|&bytes| u16::from_be_bytes(bytes));
                    self.presets.iter_mut().zip(numbers).for_each(|(preset, number)| *preset = number);
                }
                (LSE, _) => return Err(unread("JPEG-LS with a mapping table")),
                (SOS, _) => return self.scan(content, size[0]).ok_or_else(bad_header),
                _ => {}
            }
        }
        Err(bad_header())
    }

    fn scan(&self, content: &[u8], width: usize) -> Option<Scan> {
        let Frame { method, precision, components } = self.frame.as_ref()?;
        let &[count @ (1..), ref selectors @ .., parameter, interleaving, shifts] = content else {
            return None;
        };
        let selectors = Some(selectors.as_chunks::<2>().0).filter(|all| all.len() == usize::from(count))?;
        let channel = |[id, _]: &[u8; 2]| components.iter().position(|component| component[0] == *id);
        let table = |class: usize, [_, numbers]: [u8; 2]| {
            self.tables.stated_huffman(class, nibbles(numbers)[class].into())
        };
        let dc_tables =
            selectors.iter().filter(|_| *method != Method::Ls).map(|&selector| table(DC, selector));
        let (dct_tables, point_transform) = match method {
            Method::Extended => {
                (Some((table(AC, selectors[0])?, self.tables.quantisation(components[0][2].into()).ok()?)), 0)
            }
            _ => (None, nibbles(shifts)[1]),
        };
        Some(Scan {
            method: *method,
            width,
            precision: precision.checked_sub(point_transform).filter(|&bits| bits > 0)?,
            point_transform,
            channels: selectors.iter().map(channel).collect::<Option<_>>()?,
            restart_interval: self.tables.restart_interval,
            dc_tables: dc_tables.collect::<Option<_>>()?,
            dct_tables,
            parameter,
            interleaving,
            presets: self.presets,
        })
    }
}

impl Frame {
    fn parse(method: Method, content: &[u8], size: [usize; 3]) -> Result<Self> {
        let &[precision @ 2..=16, a, b, c, d, _, ref components @ ..] = content else {
            return Err(bad_header());
        };
        let [height, width] = [[a, b], [c, d]].map(|bytes| usize::from(u16::from_be_bytes(bytes)));
        let components = components.as_chunks::<3>().0.to_vec();
        ensure!(
            [width, height, components.len()] == size,
            damaged("its JPEG does not have the size of the slice")
        );
        let is_subsampled = components.iter().any(|component| component[1] != NOT_SUBSAMPLED);
        ensure!(components.len() == 1 || method != Method::Extended, unread("12-bit colour"));
        ensure!(components.len() == 1 || !is_subsampled, unread("lossless with subsampled colours"));
        Ok(Self { method, precision, components })
    }
}
