//! Decodes the rows of a plain JPEG, in full or at a half, a quarter or an eighth of the size.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::colour;
use super::dct::{self, BLOCKS};
use super::frame::Frame;
use super::groups::{Groups, Slot, start_of};
use super::huffman::Reader;
use super::scan::Scan;
use crate::format::Input;
use crate::memory::Buffer;
use crate::problem::damaged;

/// Rows are converted in multiples of this many pixels, which leaves no slow ends.
const RUN: usize = 64;

/// What it takes to start a `Decoder`.
#[derive(Clone)]
pub(super) struct Plain {
    pub frame: Arc<Frame>,
    pub input: Input,
    pub scan_at: usize,
    pub reduction: usize,
    pub level: Level,
}

impl Plain {
    /// The decoded width and height.
    pub(super) fn size(&self) -> [usize; 2] {
        self.frame.size.map(|length| length.div_ceil(self.reduction))
    }

    /// The decoded rows of a row of units.
    pub(super) fn unit_rows(&self) -> usize {
        self.frame.unit_size()[1] / self.reduction
    }

    /// Whether a row needs the chroma of the rows next to it.
    pub(super) fn overlaps(&self) -> bool {
        let components = &self.frame.components;
        self.reduction == 1 && components.iter().any(|other| other.blocks[1] < components[0].blocks[1])
    }
}

/// The samples of one component for the last two rows of units.
struct Plane {
    samples: Buffer,
    stride: usize,
    /// The width and height of a block, and of all samples that lie in the picture.
    block: [usize; 2],
    size: [usize; 2],
    /// Whether it has half of the picture's columns, and rows.
    halved: [bool; 2],
    enlarged: Buffer,
}

impl Plane {
    fn new(plain: &Plain, blocks: [usize; 2]) -> Result<Self> {
        // Where the picture is reduced, halved chroma is reduced less and so needs no enlarging.
        let unit = plain.frame.unit_size().map(|length| length / plain.reduction);
        let block = [0, 1].map(|axis| (unit[axis] / blocks[axis]).min(8));
        let halved = [0, 1].map(|axis| block[axis] * blocks[axis] < unit[axis]);
        let stride =
            (plain.frame.units()[0].next_multiple_of(BLOCKS) * blocks[0] * block[0]).next_multiple_of(RUN);
        Ok(Self {
            samples: Buffer::zeroed(2 * blocks[1] * block[1] * stride)?,
            stride,
            block,
            size: [0, 1].map(|axis| plain.size()[axis].div_ceil(1 + usize::from(halved[axis]))),
            halved,
            enlarged: Buffer::zeroed(2 * stride)?,
        })
    }

    /// A `row` of the picture, at its full width or more.
    #[inline(always)]
    fn row(&mut self, row: usize, sums: &mut [u16]) -> &[u8] {
        let rows = self.samples.len() / self.stride;
        let stored = |row: usize| &self.samples[(row & (rows - 1)) * self.stride..][..self.stride];
        let below = row % 2 == 1;
        let nearest = match self.halved {
            [false, false] => return stored(row),
            [true, false] => [row; 2],
            _ if below => [row / 2, (row / 2 + 1).min(self.size[1] - 1)],
            _ => [row / 2, (row / 2).saturating_sub(1)],
        };
        colour::enlarge(nearest.map(stored), self.halved, below, self.size[0], sums, &mut self.enlarged);
        &self.enlarged
    }
}

pub(super) struct Decoder {
    plain: Plain,
    scan: Scan,
    reader: Reader,
    slots: Vec<Slot>,
    groups: Box<Groups>,
    planes: Vec<Plane>,
    sums: Vec<u16>,
    /// The next row of units.
    next: usize,
    /// The units up to the next restart marker, and each component's last mean.
    left: usize,
    means: [i16; 3],
}

impl Decoder {
    pub(super) fn new(plain: &Plain) -> Result<Self> {
        let Frame { components, interval, .. } = &*plain.frame;
        let planes = components.iter().map(|component| Plane::new(plain, component.blocks));
        let planes = planes.collect::<Result<Vec<_>>>()?;
        let slots = plain.frame.slots();
        Ok(Self {
            plain: plain.clone(),
            scan: Scan::new(&plain.input, plain.scan_at)?,
            reader: Reader::new(&plain.frame, &slots),
            slots,
            groups: Box::new(Groups::new()),
            sums: vec![0; planes[1..].iter().map(|plane| plane.stride + 2).max().unwrap_or(0)],
            planes,
            next: 0,
            left: interval.unwrap_or(usize::MAX),
            means: [0; 3],
        })
    }

    /// Sets `pixels` to `rows`, which lie below all that were asked for before.
    /// After the picture's last row, it checks the end of the file.
    pub(super) fn read(&mut self, rows: Range<usize>, pixels: &mut Buffer) -> Result<()> {
        let ([width, height], channels) = (self.plain.size(), self.planes.len());
        let (unit_rows, overlap) = (self.plain.unit_rows(), usize::from(self.plain.overlaps()));
        self.skip_towards(rows.start.saturating_sub(overlap) / unit_rows)?;
        let to = pixels.set_len((rows.len() * width + RUN) * channels)?;
        for (nth, row) in rows.clone().enumerate() {
            while self.next * unit_rows <= (row + overlap).min(height - 1) {
                self.read_units()?;
            }
            let to = &mut to[nth * width * channels..][..width.next_multiple_of(RUN) * channels];
            dispatch!(self.plain.level, _ => self.convert(row, to));
        }
        pixels.set_len(rows.len() * width * channels)?;
        if rows.end == height { self.scan.finish() } else { Ok(()) }
    }

    /// Goes on to the last row of units up to `wanted` that starts at a restart marker.
    fn skip_towards(&mut self, wanted: usize) -> Result<()> {
        let frame = &self.plain.frame;
        if wanted > self.next
            && let (Some(interval), Some(rows)) = (frame.interval, frame.restart_rows())
            && wanted / rows * rows > self.next
        {
            let skipped = (wanted / rows * rows - self.next) * frame.units()[0];
            (0..(skipped - self.left) / interval).try_for_each(|_| self.scan.restart())?;
            (self.next, self.left) = (wanted / rows * rows, 0);
        }
        Ok(())
    }

    /// Decodes the next row of units into the planes.
    fn read_units(&mut self) -> Result<()> {
        let [across, _] = self.plain.frame.units();
        for first in (0..across).step_by(BLOCKS) {
            self.read_coefficients(BLOCKS.min(across - first))?;
            let mut groups = self.groups.0.iter_mut();
            for (plane, component) in self.planes.iter_mut().zip(&self.plain.frame.components) {
                let ([across, down], [width, height]) = (component.blocks, plane.block);
                for (nth, group) in groups.by_ref().take(across * down).enumerate() {
                    let row = (self.next % 2 * down + nth / across) * height;
                    let column = (first * across + nth % across * BLOCKS) * width;
                    let to = &mut plane.samples[row * plane.stride + column..];
                    dispatch!(self.plain.level, simd => dct::inverse(simd, group, &component.steps, plane.block, to, plane.stride));
                }
            }
        }
        self.next += 1;
        Ok(())
    }

    fn read_coefficients(&mut self, units: usize) -> Result<()> {
        let (frame, unit_blocks) = (&self.plain.frame, self.slots.len() / BLOCKS);
        let (reader, groups) = (&mut self.reader, &mut *self.groups);
        reader.rewind();
        while reader.block < units * unit_blocks {
            if self.left == 0 {
                self.scan.restart()?;
                (self.left, self.means) = (frame.interval.unwrap_or(usize::MAX), [0; 3]);
            }
            let units = self.left.min(units - reader.block / unit_blocks);
            let now = reader.block..reader.block + units * unit_blocks;
            while reader.block < now.end {
                let read = self
                    .scan
                    .take(|bits| dispatch!(self.plain.level, _ => reader.read(bits, now.end, groups)));
                read?.ok_or_else(|| damaged("its pixels are not validly coded"))?;
            }
            for slot in &self.slots[now] {
                let (mean, change) =
                    (&mut self.means[usize::from(slot.component)], groups.at(start_of(slot.block).into()));
                *mean = mean.wrapping_add(*change);
                *change = *mean;
            }
            self.left -= units;
        }
        Ok(())
    }

    #[inline(always)]
    fn convert(&mut self, row: usize, to: &mut [u8]) {
        let sums = &mut self.sums;
        match &mut self.planes[..] {
            [luma, blue, red] => colour::to_rgb(
                [luma.row(row, sums), blue.row(row, sums), red.row(row, sums)],
                to.as_chunks_mut().0,
            ),
            grey => to.copy_from_slice(&grey[0].row(row, sums)[..to.len()]),
        }
    }
}
