//! Decodes a JPEG whose blocks are spread over several scans, such as a progressive one.
//!
//! Each scan runs from the top of the picture to its bottom. So all are read side by side, each from its
//! own place in the file, and one row of MCUs is complete before the next begins. Only that row's
//! coefficients are held, and they stay in the cache.

use std::ops::Range;

use anyhow::{Result, ensure};
use fearless_simd::{Level, dispatch};

use super::bitstream::{Bits, Bitstream, badly_coded};
use super::dct::{BLOCKS, Group};
use super::frame::{Frame, MOST_COMPONENTS};
use super::passes::{Band, Block, SymbolLookup, dc_first, dc_refinement};
use super::plane::Plane;
use super::scan::{Pass, Scan};
use super::tables::{AC, DC};
use crate::format::Input;
use crate::memory;

pub(super) struct MultiscanDecoder {
    scans: Vec<ScanDecoder>,
    /// For each component of the frame.
    coefficients: Vec<Coefficients>,
}

impl MultiscanDecoder {
    pub(super) fn new(
        input: &Input,
        frame: &Frame,
        scans: &[Scan],
        planes: &[Plane],
        level: Level,
    ) -> Result<Self> {
        let scans = scans.iter().map(|scan| ScanDecoder::new(input, frame, scan, planes, level));
        let coefficients = planes.iter().map(|plane| Coefficients::new(frame.mcus()[0], plane.sampling));
        Ok(Self { scans: scans.collect::<Result<_>>()?, coefficients: coefficients.collect::<Result<_>>()? })
    }

    /// Decodes the next row of MCUs, whose number is `mcu_row`, into the planes.
    pub(super) fn read_mcu_row(&mut self, mcu_row: usize, planes: &mut [Plane]) -> Result<()> {
        for scan in &mut self.scans {
            scan.read_mcu_row(mcu_row, &mut self.coefficients)?;
        }
        for (coefficients, plane) in self.coefficients.iter_mut().zip(planes) {
            coefficients.drain_into(plane, mcu_row);
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let last = self.scans.len() - 1;
        self.scans.iter_mut().enumerate().try_for_each(|(nth, scan)| scan.stream.finish(nth == last))
    }
}

/// One component's blocks in a row of MCUs.
struct Coefficients {
    groups: Vec<Group>,
    /// For each block, a bit for each AC coefficient that is not 0.
    nonzero: Vec<u64>,
    /// The blocks from one row to the next: whole groups.
    stride: usize,
}

impl Coefficients {
    fn new(mcus: usize, [across, down]: [usize; 2]) -> Result<Self> {
        let stride = (mcus * across).next_multiple_of(BLOCKS);
        Ok(Self {
            groups: memory::zeroed(down * stride / BLOCKS)?,
            nonzero: memory::zeroed(down * stride)?,
            stride,
        })
    }

    #[inline(always)]
    fn block(&mut self, row: usize, column: usize) -> Block<'_> {
        let index = row * self.stride + column;
        Block {
            group: &mut self.groups[index / BLOCKS],
            lane: index % BLOCKS,
            nonzero: &mut self.nonzero[index],
        }
    }

    /// Turns the blocks into samples, which leaves them clear for the next row.
    fn drain_into(&mut self, plane: &mut Plane, mcu_row: usize) {
        for (block_row, groups) in self.groups.chunks_mut(self.stride / BLOCKS).enumerate() {
            for (nth, group) in groups.iter_mut().enumerate() {
                plane.transform(group, mcu_row, block_row, nth);
            }
        }
        self.nonzero.fill(0);
    }
}

struct ScanDecoder {
    stream: Bitstream,
    reader: McuReader,
    level: Level,
    /// The scan's own MCUs, across and down.
    mcus: [usize; 2],
    /// How many of its rows make a row of the frame's MCUs. A lone component has a row for each row of blocks.
    rows_at_once: usize,
}

impl ScanDecoder {
    fn new(input: &Input, frame: &Frame, scan: &Scan, planes: &[Plane], level: Level) -> Result<Self> {
        let rows_at_once = match &scan.components[..] {
            [only] => frame.components[only.index].sampling[1],
            _ => 1,
        };
        let (stream, reader) = (Bitstream::new(input, scan)?, McuReader::new(scan, planes));
        Ok(Self { stream, reader, level, mcus: scan.mcus, rows_at_once })
    }

    fn read_mcu_row(&mut self, mcu_row: usize, to: &mut [Coefficients]) -> Result<()> {
        let rows = self.rows_at_once.min(self.mcus[1] - mcu_row * self.rows_at_once);
        (0..rows).try_for_each(|row| self.read_row(row, to))
    }

    fn read_row(&mut self, row: usize, to: &mut [Coefficients]) -> Result<()> {
        let mut column = 0;
        while column < self.mcus[0] {
            let columns = column..self.mcus[0].min(column + self.stream.mcus_in_reach());
            let count = self
                .stream
                .read(|bits| dispatch!(self.level, _ => self.reader.read(bits, row, columns, to)))?;
            column += count;
            if self.stream.advance(count)? {
                ensure!(self.reader.band.eob_run == 0, badly_coded());
                self.reader.predictions = [0; _];
            }
        }
        Ok(())
    }
}

/// A block of a scan's MCU.
struct Member {
    /// Its component's place in the frame, and in the scan.
    component: usize,
    in_scan: usize,
    /// Its row and column in the MCU, and the number of such columns.
    row: usize,
    column: usize,
    across: usize,
}

struct McuReader {
    pass: Pass,
    members: Vec<Member>,
    /// For each component of the scan, and then for DC and AC.
    lookups: Vec<[Option<SymbolLookup>; 2]>,
    band: Band,
    /// Each component's last DC, from which the next is coded as a change.
    predictions: [i16; MOST_COMPONENTS],
}

impl McuReader {
    fn new(scan: &Scan, planes: &[Plane]) -> Self {
        let (mut members, mut lookups) = (Vec::new(), Vec::new());
        for (in_scan, scanned) in scan.components.iter().enumerate() {
            let component = scanned.index;
            let [across, down] = if scan.components.len() == 1 { [1, 1] } else { planes[component].sampling };
            let member = |nth| Member { component, in_scan, row: nth / across, column: nth % across, across };
            members.extend((0..across * down).map(member));
            lookups.push(scanned.huffman.each_ref().map(|table| table.as_ref().map(SymbolLookup::new)));
        }
        let band = Band::new(scan, planes[members[0].component].last_needed());
        Self { pass: scan.pass, members, lookups, band, predictions: [0; _] }
    }

    /// Reads the MCUs in `columns` while their bits are ready, and returns how many. None if they are not valid.
    #[inline(always)]
    fn read(
        &mut self,
        source: &mut Bits,
        row: usize,
        columns: Range<usize>,
        to: &mut [Coefficients],
    ) -> Option<usize> {
        let (mut bits, mut column) = (*source, columns.start);
        if let [None, Some(lookup)] = &self.lookups[0] {
            // An AC scan has one component, so its blocks simply follow each other.
            let (to, mut band) = (&mut to[self.members[0].component], self.band);
            while column < columns.end && bits.is_ready() {
                match self.pass {
                    Pass::AcRefinement => band.refinement(&mut bits, lookup, to.block(row, column))?,
                    _ => band.first(&mut bits, lookup, to.block(row, column))?,
                }
                column += 1;
            }
            self.band = band;
        } else {
            while column < columns.end && bits.is_ready() {
                self.read_mcu(&mut bits, row, column, to)?;
                column += 1;
            }
        }
        *source = bits;
        Some(column - columns.start)
    }

    /// Reads an MCU of a scan that holds DC.
    #[inline(always)]
    fn read_mcu(
        &mut self,
        bits: &mut Bits,
        row: usize,
        column: usize,
        to: &mut [Coefficients],
    ) -> Option<()> {
        for member in &self.members {
            let mut block =
                to[member.component].block(row + member.row, column * member.across + member.column);
            let (lookups, prediction) =
                (&self.lookups[member.in_scan], &mut self.predictions[member.in_scan]);
            match &lookups[DC] {
                Some(lookup) => dc_first(bits, lookup, prediction, self.band.low_bit, &mut block)?,
                None => dc_refinement(bits, self.band.low_bit, &mut block),
            }
            if let Some(lookup) = &lookups[AC] {
                self.band.first(bits, lookup, block)?;
            }
        }
        Some(())
    }
}
