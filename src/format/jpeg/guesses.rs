//! Has other threads read parts of a sequential scan that has no restart markers.
//!
//! Only reading a scan from its start tells where its MCUs lie. But a reader that starts at any bit falls into
//! step with the true one after a few MCUs. So helpers read *stretches* of the scan on the guess that an MCU starts
//! there, and keep their coefficients, sixteen MCUs at a time. Those count only if the true reading ends an MCU at the
//! very bit that they were read from. It would then read the same, so threads change no pixel and hide no damage.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::bitstream::Bitstream;
use super::blocks::BlockReader;
use super::dct::BLOCKS;
use super::decode::DecodePlan;
use super::groups::Groups;
use super::plane::Plane;
use crate::format::ahead::DecodingThread;

/// The coefficients of a stretch take about this much, and so stay in the cache.
const COEFFICIENT_BYTES: usize = 256 << 10;
/// The start of a stretch is read in vain, so a shorter one gains too little. Its file is then so
/// small for its pixels that the bits are the lesser part of the work.
const SHORTEST_STRETCH_BYTES: usize = 12 << 10;
const LONGEST_STRETCH_BYTES: usize = 32 << 10;
/// Each thread gets at least this many, which outweighs starting it.
const FEWEST_STRETCHES: usize = 3;
/// All the rest of the decoding is left to one thread, so more would gain little.
const MOST_THREADS: usize = 4;

/// One coefficient of sixteen blocks.
type Coefficients = [i16; BLOCKS];

#[derive(Default)]
struct Stretch {
    /// The bit at which each sixteen MCUs start, and the one at which the last end.
    starts: Vec<usize>,
    /// Of each of their groups, those that are needed.
    coefficients: Vec<Coefficients>,
}

#[derive(Default)]
pub(super) struct Guesses {
    helpers: Vec<DecodingThread<Stretch>>,
    /// For each group, how many of its coefficients the inverse DCT needs.
    needed: Vec<usize>,
    stretch_bits: usize,
    /// The numbers of those to come. Before each turn of the helpers, one is left to the true reading.
    ahead: Range<usize>,
    current: Stretch,
    /// The first of its `starts` that the true reading has not passed.
    next: usize,
}

impl Guesses {
    /// There are none unless they are worth it.
    pub(super) fn start(plan: &DecodePlan, planes: &[Plane], blocks: &BlockReader) -> Result<Self> {
        let of_plane = |plane: &Plane| vec![plane.last_needed() + 1; plane.sampling[0] * plane.sampling[1]];
        let (needed, scan): (Vec<_>, _) = (planes.iter().flat_map(of_plane).collect(), &plan.first_scan);
        let all_coefficients = scan.mcus[0] * scan.mcus[1] * needed.iter().sum::<usize>() * size_of::<i16>();
        let scan_bytes = plan.input.len - scan.start;
        let stretch_bytes =
            (scan_bytes / all_coefficients.div_ceil(COEFFICIENT_BYTES)).min(LONGEST_STRETCH_BYTES);
        // Sixteen MCUs may reach into the next row, but no further.
        let suits = scan.restart_interval.is_none() && scan.mcus[0] >= BLOCKS;
        if !suits
            || stretch_bytes < SHORTEST_STRETCH_BYTES
            || scan_bytes < 2 * FEWEST_STRETCHES * stretch_bytes
        {
            return Ok(Self::default());
        }
        let (count, stretch_bits) = (scan_bytes.div_ceil(stretch_bytes), 8 * stretch_bytes);
        let threads = rayon::current_num_threads().min(count / FEWEST_STRETCHES).min(MOST_THREADS);
        let start_helper = |first: usize| {
            let mut helper = Helper {
                stream: Bitstream::new(&plan.input, scan),
                level: plan.level,
                blocks: blocks.clone(),
                groups: Box::new(Groups::new()),
                needed: needed.clone(),
            };
            let stretches =
                (first..count).step_by(threads).map(move |nth| nth * stretch_bits..(nth + 1) * stretch_bits);
            DecodingThread::start(stretches, 1, move |bits, stretch| {
                helper.read(bits, stretch);
                Ok(())
            })
        };
        let helpers = (1..threads).map(start_helper).collect::<Result<_>>()?;
        Ok(Self {
            helpers,
            needed,
            stretch_bits,
            ahead: 1..if threads > 1 { count } else { 0 },
            ..Self::default()
        })
    }

    /// The first bit from `position` on at which a guess may start. No later call has a lower `position`.
    pub(super) fn next_start(&mut self, position: usize) -> Result<usize> {
        loop {
            match self.current.starts[self.next..] {
                [start, _, ..] if start >= position => return Ok(start),
                [_, _, ..] => self.next += 1,
                _ if self.ahead.is_empty() => return Ok(usize::MAX),
                // Asking for it any sooner would be waiting for it.
                _ if position <= self.ahead.start * self.stretch_bits => {
                    return Ok(self.ahead.start * self.stretch_bits);
                }
                _ => self.fetch()?,
            }
        }
    }

    fn fetch(&mut self) -> Result<()> {
        let threads = self.helpers.len() + 1;
        self.helpers[self.ahead.start % threads - 1].swap(&mut self.current)?;
        self.ahead.start += if (self.ahead.start + 1).is_multiple_of(threads) { 2 } else { 1 };
        self.next = 0;
        Ok(())
    }

    /// If sixteen MCUs were read from `position`, puts them into `groups` and returns where they end.
    pub(super) fn take(&mut self, position: usize, groups: &mut Groups) -> Result<Option<usize>> {
        self.next_start(position)?;
        let [start, end, ..] = self.current.starts[self.next..] else { return Ok(None) };
        if start != position {
            return Ok(None);
        }
        let mut from = &self.current.coefficients[self.next * self.needed.iter().sum::<usize>()..];
        for (group, &needed) in groups.0.iter_mut().zip(&self.needed) {
            group[..needed].copy_from_slice(&from[..needed]);
            from = &from[needed..];
        }
        Ok(Some(end))
    }
}

struct Helper {
    stream: Bitstream,
    level: Level,
    blocks: BlockReader,
    groups: Box<Groups>,
    needed: Vec<usize>,
}

impl Helper {
    /// Reads the MCUs that seem to start within `bits`. It reports no damage, which the true reading will find.
    fn read(&mut self, bits: Range<usize>, stretch: &mut Stretch) {
        self.stream.pass_bits_up_to(bits.start);
        stretch.restart(self.stream.bits_read());
        stretch.coefficients.reserve(2 * COEFFICIENT_BYTES / size_of::<Coefficients>());
        // Where the picture is plain, a few bits make many blocks.
        while self.stream.bits_read() < bits.end
            && size_of_val(&stretch.coefficients[..]) < 4 * COEFFICIENT_BYTES
        {
            let outcome = self.read_mcus();
            for (group, &needed) in self.groups.0.iter_mut().zip(&self.needed) {
                stretch.coefficients.extend_from_slice(&group[..needed]);
                group[..needed].fill([0; _]);
            }
            match outcome {
                Ok(true) => stretch.starts.push(self.stream.bits_read()),
                Ok(false) => {
                    self.stream.pass_bits_up_to(self.stream.bits_read() + 1);
                    stretch.restart(self.stream.bits_read());
                }
                Err(_) => return,
            }
        }
    }

    /// Reads sixteen MCUs, and returns whether their bits are valid. It fails where the scan ends.
    fn read_mcus(&mut self) -> Result<bool> {
        let (blocks, groups, end) = (&mut self.blocks, &mut *self.groups, self.needed.len() * BLOCKS);
        blocks.rewind();
        while blocks.next < end {
            if self
                .stream
                .read(|bits| Some(dispatch!(self.level, _ => blocks.read(bits, end, groups))))?
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Stretch {
    fn restart(&mut self, position: usize) {
        self.coefficients.clear();
        self.starts.clear();
        self.starts.push(position);
    }
}
