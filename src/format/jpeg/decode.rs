//! Decodes the rows of a JPEG, in full or at a half, a quarter or an eighth of the size.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use fearless_simd::{Level, dispatch};

use super::colour;
use super::frame::{ColourSpace, Frame};
use super::marker::Segment;
use super::multiscan::MultiscanDecoder;
use super::plane::{Plane, RUN, Scaling, quotient};
use super::progression::all_scans;
use super::scan::Scan;
use super::sequential::{self, SequentialDecoder};
use super::tables::Tables;
use crate::format::Input;
use crate::format::margins::Margins;
use crate::memory::Buffer;

/// What it takes to start a `Decoder`.
pub(super) struct DecodePlan {
    pub frame: Frame,
    pub margins: Margins,
    pub first_scan: Scan,
    tables: Tables,
    pub input: Input,
    reduction: usize,
    pub level: Level,
}

impl DecodePlan {
    /// `segments` are those up to the first scan, whose bits are at `scan_start`.
    pub(super) fn new(
        input: &Input,
        segments: &[Segment],
        scan_start: usize,
        reduction: usize,
        level: Level,
    ) -> Result<Self> {
        let (frame, mut tables) = (Frame::parse(segments)?, Tables::default());
        let first_scan = Scan::parse(segments, scan_start, &frame, &mut tables)?;
        Ok(Self {
            frame,
            margins: Margins::default(),
            first_scan,
            tables,
            input: input.clone(),
            reduction,
            level,
        })
    }

    /// The decoded width and height.
    pub(super) fn size(&self) -> [usize; 2] {
        self.frame.size.map(|length| length.div_ceil(self.reduction))
    }

    /// The decoded rows of a row of MCUs.
    pub(super) fn mcu_height(&self) -> usize {
        self.frame.mcu_size()[1] / self.reduction
    }

    /// Whether a row needs the chroma of the rows next to it.
    pub(super) fn overlaps(&self) -> bool {
        let scaling = |component| Scaling::new(&self.frame, component, self.reduction);
        self.frame.components.iter().any(|component| scaling(component).blends_rows())
    }

    /// A decoder can skip to every so many rows of MCUs, since they start at a restart marker.
    pub(super) fn restart_rows(&self) -> Option<usize> {
        let scan = &self.first_scan;
        let interval = scan.restart_interval.filter(|_| sequential::suits(&self.frame, scan))?;
        (1..).find(|rows| (rows * scan.mcus[0]).is_multiple_of(interval))
    }

    /// The MCUs that wanted pixels depend on, across and down.
    fn wanted_mcus(&self) -> [Range<usize>; 2] {
        /// Upsampled chroma reaches this many pixels.
        const REACH: usize = 2;
        let (mcus, mcu_size) =
            (self.frame.mcus(), self.frame.mcu_size().map(|pixels| pixels / self.reduction));
        let wanted = self.margins.within(self.size());
        [0, 1].map(|axis| {
            let pixels = &wanted[axis];
            let end = (pixels.end + REACH).div_ceil(mcu_size[axis]).min(mcus[axis]);
            (pixels.start.saturating_sub(REACH) / mcu_size[axis]).min(end - 1)..end
        })
    }

    /// A component keeps the quantisation table that is in force at its first scan.
    pub(super) fn planes(&self, scans: &[Scan]) -> Result<Vec<Plane>> {
        let plane = |(index, component)| {
            let first = scans.iter().flat_map(|scan| &scan.components).find(|found| found.index == index);
            let quantisation = first.context("a component has no scan")?.quantisation;
            Plane::new(&self.frame, component, quantisation, self.reduction, self.wanted_mcus(), self.level)
        };
        self.frame.components.iter().enumerate().map(plane).collect()
    }
}

/// What turns bits into coefficients.
enum EntropyDecoder {
    Sequential(Box<SequentialDecoder>),
    Multiscan(MultiscanDecoder),
}

pub(super) struct Decoder {
    plan: Arc<DecodePlan>,
    entropy: EntropyDecoder,
    planes: Vec<Plane>,
    next_mcu_row: usize,
}

impl Decoder {
    /// `alone` allows more threads.
    pub(super) fn new(plan: &Arc<DecodePlan>, alone: bool) -> Result<Self> {
        let scans = all_scans(&plan.input, &plan.frame, &plan.first_scan, &plan.tables)?;
        let planes = plan.planes(&scans)?;
        let entropy = if sequential::suits(&plan.frame, &plan.first_scan) {
            EntropyDecoder::Sequential(SequentialDecoder::new(plan, &planes, alone)?.into())
        } else {
            EntropyDecoder::Multiscan(MultiscanDecoder::new(plan, &scans, &planes, alone)?)
        };
        Ok(Self { plan: plan.clone(), entropy, planes, next_mcu_row: 0 })
    }

    /// Sets `pixels` to `rows`, which lie below all that were asked for before.
    /// After the picture's last row, it checks that the scans end there too.
    pub(super) fn read(&mut self, rows: Range<usize>, pixels: &mut Buffer) -> Result<()> {
        let ([width, height], channels) = (self.plan.size(), self.planes.len());
        let (mcu_height, overlap) = (self.plan.mcu_height(), usize::from(self.plan.overlaps()));
        let ([_, wanted], across) = (self.plan.margins.within([width, height]), &self.planes[0].wanted[0]);
        let mcu_width = self.plan.frame.mcu_size()[0] / self.plan.reduction;
        let columns = across.start * mcu_width..width.min(across.end * mcu_width);
        let to = pixels.set_len((rows.len() * width + RUN) * channels)?;
        for row in rows.start.max(wanted.start)..rows.end.min(wanted.end) {
            self.read_mcu_rows(
                quotient(row.saturating_sub(overlap), mcu_height),
                quotient((row + overlap).min(height - 1), mcu_height),
            )?;
            let to = &mut to[((row - rows.start) * width + columns.start) * channels..]
                [..columns.len().next_multiple_of(RUN) * channels];
            dispatch!(self.plan.level, _ => self.convert(row, &columns, to));
        }
        pixels.set_len(rows.len() * width * channels)?;
        // Damage shows only where its restart interval or its scan ends, so a margin is read to there.
        let last = (height - 1) / mcu_height;
        if (rows.start + 1..=rows.end).contains(&wanted.end) {
            let end = self.next_mcu_row.next_multiple_of(self.plan.restart_rows().unwrap_or(1));
            self.read_mcu_rows(0, last.min(end - 1))?;
        }
        if rows.end < height {
            return Ok(());
        }
        self.read_mcu_rows(last, last)?;
        match &mut self.entropy {
            EntropyDecoder::Sequential(decoder) => decoder.finish(),
            EntropyDecoder::Multiscan(decoder) => decoder.finish(),
        }
    }

    /// Decodes the rows of MCUs up to `last`, and passes over those before `first` where it can.
    fn read_mcu_rows(&mut self, first: usize, last: usize) -> Result<()> {
        self.skip_towards(first)?;
        while self.next_mcu_row <= last {
            self.read_mcu_row()?;
        }
        Ok(())
    }

    /// Goes on to the last row of MCUs up to `wanted` that starts at a restart marker.
    fn skip_towards(&mut self, wanted: usize) -> Result<()> {
        if wanted > self.next_mcu_row
            && let EntropyDecoder::Sequential(decoder) = &mut self.entropy
            && let Some(start) = self.plan.restart_rows().map(|rows| wanted / rows * rows)
            && start > self.next_mcu_row
        {
            decoder.skip_to(start)?;
            self.next_mcu_row = start;
        }
        Ok(())
    }

    fn read_mcu_row(&mut self) -> Result<()> {
        match &mut self.entropy {
            EntropyDecoder::Sequential(decoder) => {
                decoder.read_mcu_row(self.next_mcu_row, &mut self.planes)?
            }
            EntropyDecoder::Multiscan(decoder) => {
                decoder.read_mcu_row(self.next_mcu_row, &mut self.planes)?
            }
        }
        self.next_mcu_row += 1;
        Ok(())
    }

    /// Makes `columns` of a `row` of grey, RGB or CMYK pixels.
    #[inline(always)]
    fn convert(&mut self, row: usize, columns: &Range<usize>, to: &mut [u8]) {
        let mut rows: [&[u8]; 4] = Default::default();
        for (samples, plane) in rows.iter_mut().zip(&mut self.planes) {
            *samples = plane.row(row, columns);
        }
        let [three @ .., _] = rows;
        match self.plan.frame.colour_space {
            ColourSpace::Grey => to.copy_from_slice(&rows[0][..to.len()]),
            ColourSpace::Pair => colour::interleave([rows[0], rows[1]], to.as_chunks_mut().0),
            ColourSpace::YCbCr => colour::to_rgb::<3>(three, to.as_chunks_mut().0),
            ColourSpace::Rgb => colour::interleave(three, to.as_chunks_mut().0),
            ColourSpace::Cmyk => colour::interleave(rows, to.as_chunks_mut().0),
            ColourSpace::Ycck => colour::to_cmyk(rows, to.as_chunks_mut().0),
        }
    }
}
