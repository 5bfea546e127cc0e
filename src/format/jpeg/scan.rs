//! The scan header (SOS): which bits of which coefficients a scan holds, and the tables that code them.

use anyhow::{Result, ensure};

use super::dct::QuantisationTable;
use super::frame::Frame;
use super::huffman::HuffmanTable;
use super::marker::{Segment, nibbles};
use super::tables::{AC, DC, Tables};
use crate::problem::damaged;

/// An MCU has at most this many blocks (T.81, B.2.3).
const MOST_MCU_BLOCKS: usize = 10;
/// The highest bit at which a progressive scan may stop (T.81, table B.3).
const HIGHEST_LOW_BIT: u8 = 13;

/// What a scan holds of each block. All but the first are progressive (T.81, annex G).
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    /// All of it.
    Sequential,
    /// The upper bits of the DC coefficient.
    DcFirst,
    /// One more bit of that.
    DcRefinement,
    /// The upper bits of a band of AC coefficients.
    AcFirst,
    /// One more bit of those.
    AcRefinement,
}

#[derive(Clone)]
pub(super) struct ScanComponent {
    /// Its place among the frame's components.
    pub index: usize,
    pub quantisation: QuantisationTable,
    /// For DC and for AC, where the pass uses them.
    pub huffman: [Option<HuffmanTable>; 2],
}

#[derive(Clone)]
pub(super) struct Scan {
    pub pass: Pass,
    pub components: Vec<ScanComponent>,
    /// Its first and last coefficient in zigzag order: Ss and Se.
    pub band: [usize; 2],
    /// The lowest bit that it holds: Al.
    pub low_bit: u8,
    /// Its MCUs across and down. With one component, each block is an MCU.
    pub mcus: [usize; 2],
    pub restart_interval: Option<usize>,
    /// Where its bits start in the file.
    pub start: usize,
}

impl Scan {
    /// Reads the SOS that ends `segments`, and adds what the others define to `tables`.
    pub(super) fn parse(
        segments: &[Segment],
        start: usize,
        frame: &Frame,
        tables: &mut Tables,
    ) -> Result<Self> {
        tables.define(segments)?;
        let Some(&(_, &[count, ref selectors @ .., first, last, bits])) = segments.last() else {
            return Err(invalid());
        };
        ensure!(count > 0 && selectors.len() == 2 * usize::from(count), invalid());
        let (pass, band, low_bit) = if frame.is_progressive {
            let pass = progressive_pass([first, last], nibbles(bits), count).ok_or_else(invalid)?;
            (pass, [first, last].map(usize::from), nibbles(bits)[1])
        } else {
            // Some cameras leave these fields at 0.
            (Pass::Sequential, [0, 63], 0)
        };
        let components = components(selectors.as_chunks().0, pass, frame, tables)?;
        let mcus = match &components[..] {
            [only] => frame.blocks(&frame.components[only.index]),
            _ => frame.mcus(),
        };
        let blocks = components.iter().map(|component| frame.components[component.index].mcu_blocks());
        ensure!(count == 1 || blocks.sum::<usize>() <= MOST_MCU_BLOCKS, invalid());
        Ok(Self { pass, components, band, low_bit, mcus, restart_interval: tables.restart_interval, start })
    }
}

/// None if the fields contradict each other. `high_bit` is where the last scan of the band stopped, or 0.
fn progressive_pass(band: [u8; 2], [high_bit, low_bit]: [u8; 2], components: u8) -> Option<Pass> {
    let is_first = high_bit == 0;
    if low_bit > HIGHEST_LOW_BIT || !(is_first || high_bit == low_bit + 1) {
        return None;
    }
    match band {
        [0, 0] => Some(if is_first { Pass::DcFirst } else { Pass::DcRefinement }),
        [first @ 1..64, last @ 1..64] if first <= last && components == 1 => {
            Some(if is_first { Pass::AcFirst } else { Pass::AcRefinement })
        }
        _ => None,
    }
}

/// Each selector is the id of a component, and the numbers of its two Huffman tables.
fn components(
    selectors: &[[u8; 2]],
    pass: Pass,
    frame: &Frame,
    tables: &Tables,
) -> Result<Vec<ScanComponent>> {
    let uses = |class: usize| match pass {
        Pass::Sequential => true,
        Pass::DcFirst => class == DC,
        Pass::DcRefinement => false,
        Pass::AcFirst | Pass::AcRefinement => class == AC,
    };
    let mut found: Vec<ScanComponent> = Vec::new();
    for &[id, numbers] in selectors {
        // Some encoders give all components one id.
        let mut unused =
            (0..frame.components.len()).filter(|&nth| found.iter().all(|used| used.index != nth));
        let index = unused.find(|&nth| frame.components[nth].id == id).ok_or_else(invalid)?;
        let table = |class: usize| uses(class).then(|| tables.huffman(class, nibbles(numbers)[class].into()));
        found.push(ScanComponent {
            index,
            quantisation: tables.quantisation(frame.components[index].table)?,
            huffman: [table(DC).transpose()?, table(AC).transpose()?],
        });
    }
    Ok(found)
}

fn invalid() -> anyhow::Error {
    damaged("a scan header is not valid")
}
