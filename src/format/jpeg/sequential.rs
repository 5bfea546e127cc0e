//! Decodes the usual JPEG, which has all of its components in one sequential scan, sixteen MCUs at a time.

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::bitstream::Bitstream;
use super::blocks::BlockReader;
use super::dct::BLOCKS;
use super::decode::DecodePlan;
use super::frame::{Frame, MOST_COMPONENTS};
use super::groups::{Groups, MOST_BLOCKS, slots, start_of};
use super::guesses::Guesses;
use super::plane::Plane;
use super::scan::{Pass, Scan};

/// Whether `scan` is such a scan, with MCUs that fit in `Groups`.
pub(super) fn suits(frame: &Frame, scan: &Scan) -> bool {
    let has_all = scan.components.iter().map(|component| component.index).eq(0..frame.components.len());
    scan.pass == Pass::Sequential && has_all && frame.mcu_blocks() <= MOST_BLOCKS
}

pub(super) struct SequentialDecoder {
    stream: Bitstream,
    level: Level,
    mcus_across: usize,
    blocks: BlockReader,
    guesses: Guesses,
    /// The MCUs of the next row that the last sixteen have reached into.
    carried: usize,
    mcu_blocks: usize,
    /// For each component, where its blocks start in the groups, in the order of the file.
    starts: Vec<Vec<u16>>,
    groups: Box<Groups>,
    /// Each component's last DC, from which the next is coded as a change.
    predictions: [i16; MOST_COMPONENTS],
}

impl SequentialDecoder {
    /// `alone` allows more threads.
    pub(super) fn new(plan: &DecodePlan, planes: &[Plane], alone: bool) -> Result<Self> {
        let (slots, mut starts) = (slots(&plan.frame), vec![Vec::new(); planes.len()]);
        slots.iter().for_each(|slot| starts[usize::from(slot.component)].push(start_of(slot.block)));
        let blocks = BlockReader::new(&plan.first_scan, &slots);
        Ok(Self {
            stream: Bitstream::new(&plan.input, &plan.first_scan),
            level: plan.level,
            mcus_across: plan.first_scan.mcus[0],
            guesses: if alone { Guesses::start(plan, planes, &blocks)? } else { Guesses::default() },
            blocks,
            carried: 0,
            mcu_blocks: plan.frame.mcu_blocks(),
            starts,
            groups: Box::new(Groups::new()),
            predictions: [0; _],
        })
    }

    /// Decodes the next row of MCUs, whose number is `mcu_row`, into the planes.
    pub(super) fn read_mcu_row(&mut self, mcu_row: usize, planes: &mut [Plane]) -> Result<()> {
        let mut first = self.carried;
        planes.iter_mut().for_each(|plane| plane.carry_into(mcu_row, first));
        while first < self.mcus_across {
            // The fewest groups cover the wanted MCUs if one starts with them.
            let end =
                Some(planes[0].wanted[0].start).filter(|&wanted| wanted > first).unwrap_or(self.mcus_across);
            let count = self.read_mcus(BLOCKS.min(end - first))?;
            let mut groups = self.groups.0.iter_mut();
            for plane in &mut *planes {
                let [across, down] = plane.sampling;
                for (nth, group) in groups.by_ref().take(across * down).enumerate() {
                    let (left, end) = (first * across + nth % across * BLOCKS, (first + count) * across);
                    plane.transform(group, mcu_row, nth / across, left..end.min(left + BLOCKS));
                }
            }
            first += count;
        }
        self.carried = first - self.mcus_across;
        Ok(())
    }

    /// Goes on to a row of MCUs that starts a restart interval.
    pub(super) fn skip_to(&mut self, mcu_row: usize) -> Result<()> {
        self.predictions = [0; _];
        self.stream.skip_to(mcu_row * self.mcus_across)
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.stream.finish(true)
    }

    /// Fills the groups with the coefficients of some MCUs, and returns how many: `count`, or fewer if
    /// a guess follows them, or the sixteen of a guess.
    fn read_mcus(&mut self, count: usize) -> Result<usize> {
        if self.stream.mcus_in_reach() >= BLOCKS
            && let Some(end) = self.guesses.take(self.stream.bits_read(), &mut self.groups)?
        {
            self.stream.pass_bits_up_to(end);
            return self.complete(0, BLOCKS).map(|()| BLOCKS);
        }
        self.blocks.rewind();
        let mut done = 0;
        while done < count {
            let wanted = count.min(done + self.stream.mcus_in_reach());
            let reached = self.read_blocks(wanted)?;
            self.complete(done, reached - done)?;
            done = reached;
            if reached < wanted {
                break;
            }
        }
        Ok(done)
    }

    /// Reads on until the groups hold so many `mcus`, or until an MCU ends where a guess starts.
    /// Returns how many they hold.
    fn read_blocks(&mut self, mcus: usize) -> Result<usize> {
        let (blocks, groups, end) = (&mut self.blocks, &mut *self.groups, mcus * self.mcu_blocks);
        while blocks.next < end {
            let guess = self.guesses.next_start(self.stream.bits_read() + 1)?;
            self.stream
                .read_up_to(guess, |bits| dispatch!(self.level, _ => blocks.read(bits, end, groups)))?;
            if self.stream.bits_read() == guess
                && blocks.is_between_blocks()
                && blocks.next.is_multiple_of(self.mcu_blocks)
            {
                return Ok(blocks.next / self.mcu_blocks);
            }
        }
        Ok(mcus)
    }

    /// Counts `count` MCUs of the groups as read, from the `first` on, and turns their changes of DC into values.
    fn complete(&mut self, first: usize, count: usize) -> Result<()> {
        for (starts, prediction) in self.starts.iter().zip(&mut self.predictions) {
            let (each, mut last) = (starts.len() / BLOCKS, *prediction);
            for &start in &starts[first * each..][..count * each] {
                let dc = self.groups.at(start.into());
                last = last.wrapping_add(*dc);
                *dc = last;
            }
            *prediction = last;
        }
        if self.stream.advance(count)? {
            self.predictions = [0; _];
        }
        Ok(())
    }
}
