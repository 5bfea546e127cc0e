//! Decodes a JPEG whose blocks are spread over several scans, such as a progressive one.
//!
//! Each scan runs from the top of the picture to its bottom. So all are read side by side, each from its
//! own place in the file, and one row of MCUs is complete before the next begins. Only that row's
//! coefficients are held, and they stay in the cache. For a large file, another thread reads the first scans
//! of each row, and hands its coefficients over.

use std::ops::Range;

use anyhow::{Result, ensure};
use fearless_simd::{Level, Simd, dispatch};

use super::bitstream::{Bits, Bitstream, badly_coded};
use super::dct::{BLOCKS, Group};
use super::decode::DecodePlan;
use super::frame::MOST_COMPONENTS;
use super::passes::{Band, SymbolLookup, dc_first, dc_refinement};
use super::plane::Plane;
use super::refinement::Refinement;
use super::scan::{Pass, Scan};
use super::tables::{AC, DC};
use crate::format::ahead::DecodingThread;
use crate::memory;

/// A smaller file is read before a thread has paid for its start.
const LEAST_SHARED_BYTES: usize = 128 << 10;
/// The share of the file that the other thread reads, at most. This one also makes the pixels.
const HELPERS_SHARE: f64 = 0.7;

/// For each component of the frame.
type McuRow = Vec<Coefficients>;

pub(super) struct MultiscanDecoder {
    helper: Option<DecodingThread<McuRow>>,
    /// Those that the helper leaves.
    scans: Vec<ScanDecoder>,
    row: McuRow,
}

impl MultiscanDecoder {
    /// `alone` allows another thread.
    pub(super) fn new(plan: &DecodePlan, scans: &[Scan], planes: &[Plane], alone: bool) -> Result<Self> {
        let mut decoders: Vec<_> = scans.iter().map(|scan| ScanDecoder::new(plan, scan, planes)).collect();
        let ([across, down], samplings) =
            (plan.frame.mcus(), Vec::from_iter(planes.iter().map(|plane| plane.sampling)));
        let new_row = move || -> Result<McuRow> {
            samplings.iter().map(|&sampling| Coefficients::new(across, sampling)).collect()
        };
        let bytes = plan.input.len - scans[0].start;
        let share_end = scans[0].start + (bytes as f64 * HELPERS_SHARE) as usize;
        let shared = scans[1..].iter().take_while(|next| next.start <= share_end).count();
        if !alone || bytes < LEAST_SHARED_BYTES || shared == 0 || rayon::current_num_threads() == 1 {
            return Ok(Self { helper: None, scans: decoders, row: new_row()? });
        }
        let scans = decoders.split_off(shared);
        let helper = DecodingThread::start(0..down, 2, move |mcu_row, row: &mut McuRow| {
            if row.is_empty() {
                *row = new_row()?;
            }
            start_row(&mut decoders, mcu_row, row)?;
            if mcu_row + 1 < down {
                Ok(())
            } else {
                decoders.iter_mut().try_for_each(|scan| scan.stream.finish(false))
            }
        })?;
        Ok(Self { helper: Some(helper), scans, row: McuRow::new() })
    }

    /// Decodes the next row of MCUs, whose number is `mcu_row`, into the planes.
    pub(super) fn read_mcu_row(&mut self, mcu_row: usize, planes: &mut [Plane]) -> Result<()> {
        if let Some(helper) = &self.helper {
            ensure!(helper.swap(&mut self.row)?, badly_coded());
            self.scans.iter_mut().try_for_each(|scan| scan.read_mcu_row(mcu_row, &mut self.row))?;
        } else {
            start_row(&mut self.scans, mcu_row, &mut self.row)?;
        }
        for (coefficients, plane) in self.row.iter_mut().zip(planes) {
            coefficients.transform_into(plane, mcu_row);
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let last = self.scans.len() - 1;
        self.scans.iter_mut().enumerate().try_for_each(|(nth, scan)| scan.stream.finish(nth == last))
    }
}

/// Sets `row` to what the file's first `scans` hold of it.
fn start_row(scans: &mut [ScanDecoder], mcu_row: usize, row: &mut McuRow) -> Result<()> {
    row.iter_mut().for_each(|coefficients| coefficients.groups.as_flattened_mut().fill([0; _]));
    scans.iter_mut().try_for_each(|scan| scan.read_mcu_row(mcu_row, row))
}

/// One component's blocks in a row of MCUs.
struct Coefficients {
    groups: Vec<Group>,
    /// The blocks in a row, and from one row to the next, which are whole groups.
    across: usize,
    stride: usize,
}

impl Coefficients {
    fn new(mcus: usize, [across, down]: [usize; 2]) -> Result<Self> {
        let stride = (mcus * across).next_multiple_of(BLOCKS);
        Ok(Self { groups: memory::zeroed(down * stride / BLOCKS)?, across: mcus * across, stride })
    }

    /// The group that holds a block.
    #[inline(always)]
    fn group(&mut self, row: usize, column: usize) -> &mut Group {
        &mut self.groups[(row * self.stride + column) / BLOCKS]
    }

    fn transform_into(&mut self, plane: &mut Plane, mcu_row: usize) {
        for (block_row, groups) in self.groups.chunks_mut(self.stride / BLOCKS).enumerate() {
            for (left, group) in (0..).step_by(BLOCKS).zip(groups) {
                plane.transform(group, mcu_row, block_row, left..self.across.min(left + BLOCKS));
            }
        }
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
    fn new(plan: &DecodePlan, scan: &Scan, planes: &[Plane]) -> Self {
        let rows_at_once = match &scan.components[..] {
            [only] => planes[only.index].sampling[1],
            _ => 1,
        };
        let (stream, reader) = (Bitstream::new(&plan.input, scan), McuReader::new(scan, planes));
        Self { stream, reader, level: plan.level, mcus: scan.mcus, rows_at_once }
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
                .read(|bits| dispatch!(self.level, simd => self.reader.read(simd, bits, row, columns, to)))?;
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
    members: Vec<Member>,
    /// For each component of the scan, and then for DC and AC.
    lookups: Vec<[Option<SymbolLookup>; 2]>,
    band: Band,
    refinement: Option<Box<Refinement>>,
    mcus_across: usize,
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
            lookups.push(
                scanned
                    .huffman
                    .each_ref()
                    .map(|table| table.as_ref().map(|table| SymbolLookup::new(table, scan.pass))),
            );
        }
        let last_needed = planes[members[0].component].last_needed();
        let refinement = (scan.pass == Pass::AcRefinement).then(|| Refinement::new(last_needed).into());
        Self {
            members,
            lookups,
            band: Band::new(scan),
            refinement,
            mcus_across: scan.mcus[0],
            predictions: [0; _],
        }
    }

    /// Reads the MCUs in `columns` while their bits are ready, and returns how many. None if they are not valid.
    #[inline(always)]
    fn read<S: Simd>(
        &mut self,
        simd: S,
        source: &mut Bits,
        row: usize,
        columns: Range<usize>,
        to: &mut [Coefficients],
    ) -> Option<usize> {
        let (mut bits, mut column) = (*source, columns.start);
        if self.lookups[0][DC].is_none() && self.lookups[0][AC].is_some() {
            // An AC scan has one component, so its blocks simply follow each other.
            let to = &mut to[self.members[0].component];
            while column < columns.end && bits.is_ready() {
                let end = columns.end.min((column + 1).next_multiple_of(BLOCKS));
                self.read_ac(simd, &mut bits, to.group(row, column), column..end)?;
                column = end;
            }
        } else {
            while column < columns.end && bits.is_ready() {
                self.read_mcu(&mut bits, row, column, to)?;
                column += 1;
            }
        }
        *source = bits;
        Some(column - columns.start)
    }

    /// Reads `columns` of an AC scan, which lie in one `group`.
    #[inline(always)]
    fn read_ac<S: Simd>(
        &mut self,
        simd: S,
        bits: &mut Bits,
        group: &mut Group,
        columns: Range<usize>,
    ) -> Option<()> {
        let (lookup, band) = (self.lookups[0][AC].as_ref()?, &mut self.band);
        let lanes = columns.start % BLOCKS..columns.start % BLOCKS + columns.len();
        let Some(refinement) = &mut self.refinement else {
            return band.first_pass(bits, lookup, group, lanes);
        };
        if lanes.start == 0 {
            refinement.prepare(simd, band, group);
        }
        refinement.read(band, bits, lookup, group, lanes.clone())?;
        if lanes.end == BLOCKS || columns.end == self.mcus_across {
            refinement.correct(simd, band, group);
        }
        Some(())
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
            let column = column * member.across + member.column;
            let (group, lane) = (to[member.component].group(row + member.row, column), column % BLOCKS);
            let (lookups, prediction) =
                (&self.lookups[member.in_scan], &mut self.predictions[member.in_scan]);
            let dc = match &lookups[DC] {
                Some(lookup) => {
                    *prediction = prediction.wrapping_add(dc_first(bits, lookup)?);
                    *prediction
                }
                None => dc_refinement(bits),
            };
            group[0][lane] |= dc << self.band.low_bit;
            if let Some(lookup) = &lookups[AC] {
                self.band.first_pass(bits, lookup, group, lane..lane + 1)?;
            }
        }
        Some(())
    }
}
