//! The bits of a scan, read from the file a buffer at a time.
//!
//! A byte 0xff starts a marker, so one that is data has a 0 stuffed after it. Those zeros are dropped
//! here, which leaves no special case for the code that reads the bits.
//!
//! JPEG has no checksum. What shows damage is that the bits and the MCUs do not run out together, at a
//! restart marker or at the end of the scan. That is checked here too.

use std::collections::VecDeque;

use anyhow::{Result, ensure};

use super::dct::BLOCKS;
use super::marker::{EOI, RST0, RST7, SOS, restart_marker};
use super::scan::Scan;
use crate::format::Input;
use crate::problem::{damaged, problem};

const BUFFER_BYTES: usize = 32 << 10;
/// Room for the longest block, which is 64 codes and values of under 4 bytes each, and for a peek after it.
const BLOCK_BYTES: usize = 64 * 4 + 16;
/// Bits are ready if this many bytes are: those of a group of blocks, which is more than an MCU has.
const READY_BYTES: usize = BLOCKS * BLOCK_BYTES;
/// Eight bytes hold at least this many bits from any position on.
pub(super) const PEEK_BITS: u8 = 57;
/// This many equal bytes on each side of the end of the data mean that it ended in filler.
const FILLER_BYTES: usize = 4;
/// Cameras leave a few stray bytes before a marker, or any amount of filler. More are the bits of MCUs that
/// damage has pushed out of the picture.
const MOST_STRAY_BYTES: usize = 32;
/// Data that is not padded with ones is suspect, so only the rest of an encoder's last word may follow it.
const MOST_STRAY_BYTES_UNPADDED: usize = 3;

type Unstuffed = [u8; BUFFER_BYTES + size_of::<u64>()];

/// What a stretch of coded bits stops at.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Marker(u8),
    EndOfFile,
}

pub(super) struct Bitstream {
    file: Input,
    /// Where the file's unread bytes start.
    unread: usize,
    bytes: Box<Unstuffed>,
    len: usize,
    /// The scan's bytes before these.
    dropped: usize,
    /// The byte at which the current restart interval starts, or 0 if that is gone.
    start: usize,
    /// In bits.
    position: usize,
    /// What the bytes were interrupted by, and where. All but the last are restart markers.
    stops: VecDeque<(usize, Stop)>,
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
    /// Whether the buffer holds the next MCU or group of blocks, as far as the scan does.
    #[inline(always)]
    pub(super) fn is_ready(&self) -> bool {
        // The second bound never binds, but it spares `peek` its own.
        self.position < self.limit.min(8 * BUFFER_BYTES)
    }

    /// The next `PEEK_BITS` or more, at the top.
    #[inline(always)]
    pub(super) fn peek(&self) -> u64 {
        // Only damage leads past the data, and is then found. So any bits will do there.
        let bytes = self.bytes[self.position / 8 % BUFFER_BYTES..].first_chunk().copied();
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
        if count > PEEK_BITS {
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
    pub(super) fn new(input: &Input, scan: &Scan) -> Self {
        Self {
            file: input.clone(),
            unread: scan.start,
            bytes: bytemuck::zeroed_box(),
            len: 0,
            dropped: 0,
            start: 0,
            position: 0,
            stops: VecDeque::new(),
            restart_interval: scan.restart_interval,
            mcus_read: 0,
            mcus: scan.mcus[0] * scan.mcus[1],
        }
    }

    /// Lets `read` take bits while they are ready. It gives None if they are not valid.
    pub(super) fn read<T>(&mut self, read: impl FnOnce(&mut Bits) -> Option<T>) -> Result<T> {
        self.read_up_to(usize::MAX, read)
    }

    /// As `read`, but no bits are ready from the `end` on, which counts as `bits_read` does.
    pub(super) fn read_up_to<T>(
        &mut self,
        end: usize,
        read: impl FnOnce(&mut Bits) -> Option<T>,
    ) -> Result<T> {
        self.top_up()?;
        let limit = if self.stops.is_empty() { 8 * (self.len - READY_BYTES) } else { 8 * self.end() + 1 };
        let mut bits =
            Bits { bytes: &self.bytes, position: self.position, limit: limit.min(end - 8 * self.dropped) };
        let found = read(&mut bits);
        self.position = bits.position;
        ensure!(self.position <= 8 * self.end(), damaged("its pixels end too early"));
        found.ok_or_else(badly_coded)
    }

    /// Without the stuffed zeros.
    pub(super) fn bits_read(&self) -> usize {
        8 * self.dropped + self.position
    }

    /// Goes on until `bits_read` is this.
    pub(super) fn pass_bits_up_to(&mut self, bits_read: usize) {
        self.position = bits_read.max(self.bits_read()) - 8 * self.dropped;
    }

    /// Where the buffer's bytes of the current interval end.
    fn end(&self) -> usize {
        self.stops.front().map_or(self.len, |&(at, _)| at)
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
                Stop::Marker(_) => return Ok(self.unread - 2),
                Stop::EndOfFile => return Err(damaged("it ends too early")),
            }
        }
    }

    /// Passes the next marker, and describes the bytes before it.
    fn leftover(&mut self) -> Result<Leftover> {
        self.top_up()?;
        let (bytes, end) = (&self.bytes[self.start..self.end()], self.position.div_ceil(8) - self.start);
        let padding = (1 << (self.position.wrapping_neg() % 8)) - 1;
        let changes = |bytes: &[u8]| bytes.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let around_end = end.checked_sub(FILLER_BYTES).and_then(|start| bytes.get(start..end + FILLER_BYTES));
        let is_padded = bytes[..end].last().is_none_or(|last| last & padding == padding);
        let is_in_filler = around_end.is_some_and(|bytes| changes(bytes) == 0);
        let (is_empty, mut stray_bytes) = (end == bytes.len(), changes(&bytes[end..]));
        while self.stops.is_empty() {
            self.refill_from(self.len)?;
            stray_bytes += changes(&self.bytes[..self.end()]);
        }
        Ok(Leftover { is_padded, is_empty, stray_bytes, is_in_filler, stop: self.pass_stop()? })
    }

    /// Passes the next marker, and any bytes before it.
    fn pass_stop(&mut self) -> Result<Stop> {
        loop {
            if let Some((at, stop)) = self.stops.pop_front() {
                (self.start, self.position) = (at, 8 * at);
                return Ok(stop);
            }
            self.refill_from(self.len)?;
        }
    }

    /// Makes sure that bits are ready.
    fn top_up(&mut self) -> Result<()> {
        while self.stops.is_empty() && self.position / 8 + READY_BYTES >= self.len {
            self.refill_from((self.position / 8).saturating_sub(FILLER_BYTES).clamp(self.start, self.len))?;
        }
        Ok(())
    }

    /// Drops the bytes before `kept`, and reads as many as there is then room for.
    fn refill_from(&mut self, kept: usize) -> Result<()> {
        self.bytes.copy_within(kept..self.len, 0);
        (self.start, self.len, self.position) = (0, self.len - kept, self.position.saturating_sub(8 * kept));
        self.dropped += kept;
        let count = (BUFFER_BYTES - self.len).min(self.file.len - self.unread);
        self.file.read_at(self.unread, &mut self.bytes[self.len..][..count])?;
        if count < 2 {
            // Too few for a marker.
            (self.len, self.unread) = (self.len + count, self.file.len);
            self.stops.push_back((self.len, Stop::EndOfFile));
        } else {
            self.unread += count - self.unstuff(self.len + count);
        }
        Ok(())
    }

    /// Takes in the file's bytes that follow the data up to `end`, and returns how many it leaves: those
    /// after a marker that is no restart, or a last 0xff.
    fn unstuff(&mut self, end: usize) -> usize {
        let mut from = self.len;
        loop {
            let plain = memchr::memchr(0xff, &self.bytes[from..end]).unwrap_or(end - from);
            self.bytes.copy_within(from..from + plain, self.len);
            (self.len, from) = (self.len + plain, from + plain);
            match self.bytes[from..end] {
                [] | [_] => return end - from,
                // Any number of 0xff may come before a marker.
                [_, 0xff, ..] => from += 1,
                [_, 0, ..] => {
                    self.bytes[self.len] = 0xff;
                    (self.len, from) = (self.len + 1, from + 2);
                }
                [_, marker, ..] => {
                    self.stops.push_back((self.len, Stop::Marker(marker)));
                    from += 2;
                    if !matches!(marker, RST0..=RST7) {
                        return end - from;
                    }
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
