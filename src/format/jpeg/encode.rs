//! Codes rows of pixels as a piece of a scan, sixteen units at a time.

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x64};

use super::colour;
use super::dct::{self, BLOCKS};
use super::frame::{Frame, Groups, MOST_SLOTS, Slot};
use super::huffman::Code;

/// The width of sixteen units at their largest.
const TILE_WIDTH: usize = 16 * BLOCKS;

/// For each size of a value, its word with room for the value after it, and in the low byte the length
/// of both. The first row is for a block's mean, and the next for a run of 0 to 15 zeros.
type Words = [[u64; 16]; 32];

fn words(codes: &[Code; 2]) -> Words {
    let mut words = [[0; _]; _];
    for (first_row, code) in codes.iter().enumerate() {
        for (symbol, word, len) in code.words() {
            let (run, size) = (usize::from(symbol >> 4), symbol & 15);
            words[first_row + run][usize::from(size)] = u64::from(word) << size << 8 | u64::from(len + size);
        }
    }
    words
}

pub(super) struct Encoder<'a> {
    frame: &'a Frame,
    level: Level,
    slots: [Slot; MOST_SLOTS],
    words: [Words; 2],
    reciprocals: Vec<[f32; 64]>,
}

/// Sixteen units on their way to bits.
struct Tile {
    planes: [[[u8; TILE_WIDTH]; 16]; 3],
    groups: Groups,
    used: [[u64; BLOCKS]; 6],
    places: [u8; 6 * BLOCKS * 64],
}

impl<'a> Encoder<'a> {
    /// `frame` is grey, or has chroma in full or halved both ways.
    pub(super) fn new(frame: &'a Frame, level: Level) -> Self {
        let slots = frame.slots();
        Self {
            frame,
            level,
            slots: std::array::from_fn(|nth| slots.get(nth).copied().unwrap_or_default()),
            words: [0, frame.codes.len() - 1].map(|nth| words(&frame.codes[nth])),
            reciprocals: frame
                .components
                .iter()
                .map(|component| dct::reciprocals(&component.steps))
                .collect(),
        }
    }

    /// What goes between two restart markers.
    pub(super) fn encode(&self, pixels: &[u8]) -> Vec<u8> {
        let ([width, _], [unit_width, unit_height]) = (self.frame.size, self.frame.unit_size());
        let row_bytes = width * self.frame.components.len();
        let mut tile =
            Tile { planes: [[[0; _]; _]; _], groups: Groups::new(), used: [[0; _]; _], places: [0; _] };
        let mut writer = Writer { bytes: [0; _], pending: Pending::default(), scan: Vec::new() };
        let mut means = [0; 3];
        for rows in pixels.chunks(unit_height * row_bytes) {
            for left in (0..width).step_by(BLOCKS * unit_width) {
                dispatch!(self.level, _ => self.gather(rows, left, &mut tile));
                dispatch!(self.level, simd => self.transform(simd, &mut tile));
                let units = (width - left).div_ceil(unit_width).min(BLOCKS);
                let slots = &self.slots[..self.frame.unit_blocks() * units];
                dispatch!(self.level, simd => self.write(simd, &mut tile, slots, &mut means, &mut writer));
            }
        }
        writer.finish()
    }

    /// Fills the planes from the column `left` on. Past the picture, its last row and column repeat.
    #[inline(always)]
    fn gather(&self, rows: &[u8], left: usize, tile: &mut Tile) {
        let ([width, _], [unit, _]) = (self.frame.size, self.frame.unit_size());
        let (channels, len, merged) = (self.frame.components.len(), BLOCKS * unit, unit / 8);
        let (mut padded, mut sums) = ([[0; 3]; TILE_WIDTH], [[0; TILE_WIDTH]; 2]);
        let [luma, chroma @ ..] = &mut tile.planes;
        let mut rows = rows.chunks_exact(width * channels).map(|row| &row[left * channels..]);
        let mut row: &[u8] = &[];
        for (nth, luma) in luma[..unit].iter_mut().enumerate() {
            row = rows.next().unwrap_or(row);
            if channels == 1 {
                pad(row, &mut luma[..len]);
                continue;
            }
            let rgb = row.as_chunks().0;
            let rgb = rgb.get(..len).unwrap_or_else(|| pad(rgb, &mut padded[..len]));
            colour::from_rgb(rgb, luma, sums.each_mut().map(|sums| &mut sums[..]));
            if (nth + 1) % merged == 0 {
                for ((sums, scale), plane) in sums.iter_mut().zip(colour::CHROMA_SCALES).zip(&mut *chroma) {
                    match merged {
                        1 => colour::average::<1>(&sums[..len], scale, &mut plane[nth]),
                        _ => colour::average::<2>(&sums[..len], scale, &mut plane[nth / 2]),
                    }
                    sums.fill(0);
                }
            }
        }
    }

    #[inline(always)]
    fn transform<S: Simd>(&self, simd: S, tile: &mut Tile) {
        let mut groups = tile.groups.0.iter_mut().zip(&mut tile.used);
        for ((component, plane), reciprocals) in
            self.frame.components.iter().zip(&tile.planes).zip(&self.reciprocals)
        {
            let [across, down] = component.blocks;
            for (nth, (group, used)) in groups.by_ref().take(across * down).enumerate() {
                let rows = &plane[nth / across * 8..].as_flattened()[nth % across * 8 * BLOCKS..];
                *used = dct::forward(simd, rows, TILE_WIDTH, reciprocals, group);
            }
        }
    }

    /// The end of a block cannot be predicted, so the places of all values are listed first, and
    /// then written in one loop.
    #[inline(always)]
    fn write<S: Simd>(
        &self,
        simd: S,
        tile: &mut Tile,
        slots: &[Slot],
        means: &mut [i16; 3],
        writer: &mut Writer,
    ) {
        let mut count = 0;
        for slot in slots {
            let (mean, [group, lane]) = (tile.groups.at(slot, 0), slot.position());
            *mean -= std::mem::replace(&mut means[usize::from(slot.component)], *mean);
            // A 0 right after the last value has the symbol that ends a block.
            let used = tile.used[group][lane] | 1;
            let used = used | (1 << 63) >> used.leading_zeros() << 1;
            let places =
                u8x64::from_fn(simd, |place| place as u8).compress(mask8x64::from_bitmask(simd, used));
            places.store_slice(&mut tile.places[count..][..64]);
            count += used.count_ones() as usize;
        }
        let (mut block, mut next) = (usize::MAX, 1);
        for places in tile.places[..count].chunks(VALUES_AT_ONCE) {
            if writer.pending.len >= WINDOW_BYTES - VALUES_AT_ONCE * MOST_VALUE_BYTES {
                writer.flush();
            }
            let (bytes, mut pending) = (&mut writer.bytes, writer.pending);
            for place in places.iter().map(|&place| usize::from(place)) {
                block = block.wrapping_add(usize::from(place == 0));
                let slot = &self.slots[block % MOST_SLOTS];
                let words = &self.words[usize::from(slot.codes) % 2];
                let mut row = (place + 1).saturating_sub(next);
                while row > 16 {
                    std::hint::cold_path();
                    pending.put(bytes, &words[16], 0);
                    row -= 16;
                }
                pending.put(bytes, &words[row], *tile.groups.at(slot, place));
                next = place + 1;
            }
            writer.pending = pending;
        }
    }
}

/// Fills `to` with as much of `from` as fits, and then with its last item.
#[inline(always)]
fn pad<'a, T: Copy>(from: &[T], to: &'a mut [T]) -> &'a [T] {
    let len = from.len().min(to.len());
    to[..len].copy_from_slice(&from[..len]);
    to[len..].fill(from[len - 1]);
    to
}

const WINDOW_BYTES: usize = 8 << 10;
type Window = [u8; WINDOW_BYTES + 8];
const VALUES_AT_ONCE: usize = 512;
/// With the longest run of zeros before it.
const MOST_VALUE_BYTES: usize = 8;

/// The whole bytes in the window, and the bits after those.
#[derive(Clone, Copy, Default)]
struct Pending {
    len: usize,
    bits: u64,
    count: u32,
}

impl Pending {
    #[inline(always)]
    fn put(&mut self, bytes: &mut Window, words: &[u64; 16], value: i16) {
        let value = i32::from(value);
        let size = u32::BITS - value.unsigned_abs().leading_zeros();
        let (word, low_bits) =
            (words[size as usize % 16], (value + (value >> 31)) as u32 & ((1 << size) - 1));
        self.bits = self.bits.wrapping_shl(word as u32) | word >> 8 | u64::from(low_bits);
        self.count += u32::from(word as u8);
        bytes[self.len % WINDOW_BYTES..][..8]
            .copy_from_slice(&self.bits.wrapping_shl(self.count.wrapping_neg()).to_be_bytes());
        (self.len, self.count) = (self.len + self.count as usize / 8, self.count % 8);
    }
}

struct Writer {
    bytes: Window,
    pending: Pending,
    scan: Vec<u8>,
}

impl Writer {
    /// A 0 after each 0xff tells it from a marker.
    fn flush(&mut self) {
        let (bytes, mut start) = (&self.bytes[..std::mem::take(&mut self.pending.len)], 0);
        for at in memchr::memchr_iter(0xff, bytes) {
            self.scan.extend(&bytes[start..=at]);
            self.scan.push(0);
            start = at + 1;
        }
        self.scan.extend(&bytes[start..]);
    }

    /// Ones fill the last byte.
    fn finish(mut self) -> Vec<u8> {
        if self.pending.count > 0 {
            self.bytes[self.pending.len] |= u8::MAX >> self.pending.count;
            self.pending.len += 1;
        }
        self.flush();
        self.scan
    }
}
