//! The bits of a scan, read from the file a buffer at a time.
//!
//! A byte 0xff starts a marker, so one that is data has a 0 stuffed after it. Those zeros are dropped
//! here, which leaves no special case for the code that reads the bits.
//!
//! JPEG has no checksum. What shows damage is that the bits and the MCUs do not run out together, at a
//! restart marker or at the end of the scan. That is checked here too.

use std::io::{BufRead, BufReader, Seek};

use anyhow::{Result, ensure};

use super::marker::{EOI, RST0, RST7, SOS, restart_marker};
use super::scan::{MOST_MCU_BLOCKS, Scan};
use crate::format::Input;
use crate::format::input::read_error;
use crate::problem::{damaged, problem};

const BUFFER_BYTES: usize = 16 << 10;
/// Room for the longest block, which is 64 codes and values of under 4 bytes each, and for a peek after it.
const BLOCK_BYTES: usize = 64 * 4 + 16;
const MCU_BYTES: usize = MOST_MCU_BLOCKS * BLOCK_BYTES;
/// This many equal bytes on each side of the end of the data mean that it ended in filler.
const FILLER_BYTES: usize = 4;
/// Cameras leave a few stray bytes before a marker, or any amount of filler. More are the bits of MCUs that
/// damage has pushed out of the picture.
const MOST_STRAY_BYTES: usize = 32;
/// Data that is not padded with ones is suspect, so only the rest of an encoder's last word may follow it.
const MOST_STRAY_BYTES_UNPADDED: usize = 3;

type Unstuffed = [u8; BUFFER_BYTES + MCU_BYTES];

/// What a stretch of coded bits stops at.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Marker(u8),
    EndOfFile,
}

pub(super) struct Bitstream {
    file: BufReader<Input>,
    bytes: Box<Unstuffed>,
    len: usize,
    /// In bits.
    position: usize,
    /// What follows `bytes`, unless more data does.
    stop: Option<Stop>,
    restart_interval: Option<usize>,
    /// The MCUs that have been read, and those of the whole scan.
    mcus_read: usize,
    mcus: usize,
}

/// A place in the buffer, which is cheap to keep in registers.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a Unstuffed,
    position: usize,
    limit: usize,
}

impl Bits<'_> {
    /// Whether the buffer holds the next MCU, as far as the scan does.
    #[inline(always)]
    pub(super) fn is_ready(&self) -> bool {
        // The second bound never binds, but it spares `peek` its own.
        self.position < self.limit.min(8 * BUFFER_BYTES + 1)
    }

    /// The next 57 or more bits, at the top.
    #[inline(always)]
    pub(super) fn peek(&self) -> u64 {
        let bytes = self.bytes.get(self.position / 8..).and_then(<[u8]>::first_chunk).copied();
        u64::from_be_bytes(bytes.unwrap_or_default()) << (self.position % 8)
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, count: u8) {
        self.position += usize::from(count);
    }

    /// Reads up to 63 bits, and gives them at the top.
    #[inline(always)]
    pub(super) fn take(&mut self, count: u8) -> u64 {
        let mut next = self.peek();
        if count > 57 {
            next |= Self { position: self.position + 32, ..*self }.peek() >> 32;
        }
        self.skip(count);
        next & !(u64::MAX >> count)
    }
}

/// What lies between the last MCU of a restart interval or a scan, and the next marker.
struct Leftover {
    /// Whether ones fill the rest of the MCU's last byte, as T.81 asks.
    is_padded: bool,
    is_empty: bool,
    /// The bytes that differ from the one before them, so that filler does not count.
    stray_bytes: usize,
    /// Whether the last MCUs were read from filler, as they are where a file's tail has become zeros.
    is_in_filler: bool,
    stop: Stop,
}

impl Leftover {
    fn is_harmless(&self) -> bool {
        let most = if self.is_padded { MOST_STRAY_BYTES } else { MOST_STRAY_BYTES_UNPADDED };
        self.stray_bytes <= most && !self.is_in_filler
    }

    /// Whether the data came to a proper end, whatever follows it.
    fn follows_whole_data(&self) -> bool {
        self.is_empty || (self.is_padded && !self.is_in_filler)
    }
}

impl Bitstream {
    pub(super) fn new(input: &Input, scan: &Scan) -> Result<Self> {
        let mut file = input.buffered();
        file.seek_relative(scan.start as i64)?;
        Ok(Self {
            file,
            bytes: Box::new([0; _]),
            len: 0,
            position: 0,
            stop: None,
            restart_interval: scan.restart_interval,
            mcus_read: 0,
            mcus: scan.mcus[0] * scan.mcus[1],
        })
    }

    /// Lets `read` take bits while they are ready. It gives None if they are not valid.
    pub(super) fn read<T>(&mut self, read: impl FnOnce(&mut Bits) -> Option<T>) -> Result<T> {
        self.top_up()?;
        let limit = if self.stop.is_some() { 8 * self.len + 1 } else { 8 * (self.len - MCU_BYTES) };
        let mut bits = Bits { bytes: &self.bytes, position: self.position, limit };
        let found = read(&mut bits);
        self.position = bits.position;
        ensure!(self.position <= 8 * self.len, damaged("its pixels end too early"));
        found.ok_or_else(badly_coded)
    }

    /// The MCUs up to the next restart marker, or to the end of the scan.
    pub(super) fn mcus_in_reach(&self) -> usize {
        let left = self.mcus - self.mcus_read;
        self.restart_interval.map_or(left, |interval| left.min(interval - self.mcus_read % interval))
    }

    /// Counts `mcus` as read, and passes the restart marker after them if one is due.
    /// Returns whether they end an interval or the scan, at which the coding starts afresh.
    pub(super) fn advance(&mut self, mcus: usize) -> Result<bool> {
        let ends_interval = mcus == self.mcus_in_reach();
        self.mcus_read += mcus;
        if ends_interval && self.mcus_read < self.mcus {
            let leftover = self.leftover()?;
            self.check_restart(leftover.stop)?;
            ensure!(leftover.is_harmless(), too_many_bits());
        }
        Ok(ends_interval)
    }

    /// Goes on to `mcu`, which starts a restart interval, without decoding.
    pub(super) fn skip_to(&mut self, mcu: usize) -> Result<()> {
        while self.mcus_read < mcu {
            self.mcus_read += self.mcus_in_reach();
            let stop = self.pass_stop()?;
            self.check_restart(stop)?;
        }
        Ok(())
    }

    /// The restart marker that ends the interval of the last MCU read, if the scan has such markers.
    fn due_restart(&self) -> Option<Stop> {
        self.restart_interval.map(|interval| Stop::Marker(restart_marker((self.mcus_read - 1) / interval)))
    }

    fn check_restart(&self, stop: Stop) -> Result<()> {
        ensure!(Some(stop) == self.due_restart(), damaged("a restart marker is missing or out of order"));
        Ok(())
    }

    /// Checks what follows the scan's last MCU. After the picture's last scan the EOI marker may be
    /// missing, and anything may stand in its place.
    pub(super) fn finish(&mut self, is_last_scan: bool) -> Result<()> {
        let mut leftover = self.leftover()?;
        if Some(leftover.stop) == self.due_restart() && leftover.is_harmless() {
            // Some encoders end the last interval with a marker too.
            leftover = self.leftover()?;
            let goes_on = !leftover.is_empty && matches!(leftover.stop, Stop::Marker(RST0..=RST7 | EOI));
            ensure!(!goes_on, too_many_bits());
        }
        let is_sound = match leftover.stop {
            _ if !is_last_scan => leftover.is_harmless(),
            Stop::Marker(EOI) => leftover.is_harmless(),
            Stop::Marker(SOS) if leftover.is_empty => false,
            _ => leftover.follows_whole_data(),
        };
        if is_sound { Ok(()) } else { Err(too_many_bits()) }
    }

    /// Where in the file the marker after the scan is. Nothing is decoded.
    pub(super) fn find_end(mut self) -> Result<usize> {
        loop {
            match self.pass_stop()? {
                Stop::Marker(RST0..=RST7) => {}
                Stop::Marker(_) => return Ok(self.file.stream_position()? as usize - 2),
                Stop::EndOfFile => return Err(damaged("it ends too early")),
            }
        }
    }

    /// Passes the next marker, and describes the bytes before it.
    fn leftover(&mut self) -> Result<Leftover> {
        self.top_up()?;
        let (bytes, end) = (&self.bytes[..self.len], self.position.div_ceil(8));
        let padding = (1 << (8 * end - self.position)) - 1;
        let changes = |bytes: &[u8]| bytes.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let around_end = end.checked_sub(FILLER_BYTES).and_then(|start| bytes.get(start..end + FILLER_BYTES));
        let is_padded = bytes[..end].last().is_none_or(|last| last & padding == padding);
        let is_in_filler = around_end.is_some_and(|bytes| changes(bytes) == 0);
        let (is_empty, mut stray_bytes) = (end == self.len, changes(&bytes[end..]));
        while self.stop.is_none() {
            (self.len, self.position) = (0, 0);
            self.refill()?;
            stray_bytes += changes(&self.bytes[..self.len]);
        }
        Ok(Leftover { is_padded, is_empty, stray_bytes, is_in_filler, stop: self.pass_stop()? })
    }

    /// Passes the next marker, and any bytes before it.
    fn pass_stop(&mut self) -> Result<Stop> {
        loop {
            (self.len, self.position) = (0, 0);
            match self.stop.take() {
                Some(stop) => return Ok(stop),
                None => self.refill()?,
            }
        }
    }

    /// Makes sure that the buffer holds the next MCU.
    fn top_up(&mut self) -> Result<()> {
        if self.stop.is_none() && self.position / 8 + MCU_BYTES >= self.len {
            let used = (self.position / 8).saturating_sub(FILLER_BYTES);
            self.bytes.copy_within(used..self.len, 0);
            (self.len, self.position) = (self.len - used, self.position - 8 * used);
            self.refill()?;
        }
        Ok(())
    }

    /// Adds bytes until the buffer is full or the data stops.
    fn refill(&mut self) -> Result<()> {
        while self.len < BUFFER_BYTES && self.stop.is_none() {
            let read = self.file.fill_buf().map_err(read_error)?;
            let read = &read[..read.len().min(BUFFER_BYTES - self.len)];
            let count = memchr::memchr(0xff, read).map_or(read.len(), |at| at + 1);
            self.bytes[self.len..][..count].copy_from_slice(&read[..count]);
            let last = read[..count].last().copied();
            self.file.consume(count);
            self.len += count;
            match last {
                None => self.stop = Some(Stop::EndOfFile),
                Some(0xff) => self.settle_last_byte()?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// The buffer ends in 0xff. The next byte that is not 0xff too tells whether that is data or a marker.
    fn settle_last_byte(&mut self) -> Result<()> {
        loop {
            let Some(&next) = self.file.fill_buf().map_err(read_error)?.first() else { return Ok(()) };
            self.file.consume(1);
            match next {
                0xff => {}
                0 => return Ok(()),
                marker => {
                    (self.len, self.stop) = (self.len - 1, Some(Stop::Marker(marker)));
                    return Ok(());
                }
            }
        }
    }
}

pub(super) fn badly_coded() -> anyhow::Error {
    damaged("its pixels are not validly coded")
}

fn too_many_bits() -> anyhow::Error {
    problem!(
        "the file is damaged (its pixels do not end where they should)";
        "copy or export it again; if it looks right in a viewer, rewrite it with 'jpegtran -copy all'"
    )
}
