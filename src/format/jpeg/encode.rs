//! Codes rows of pixels as a piece of a scan, sixteen units at a time.

use fearless_simd::{Level, Simd, dispatch};

use super::colour;
use super::dct::{self, BLOCKS};
use super::frame::Frame;
use super::groups::Groups;
use super::symbols::{Words, Writer};

/// The width of sixteen units at their largest.
const TILE_WIDTH: usize = 16 * BLOCKS;

pub(super) struct Encoder<'a> {
    frame: &'a Frame,
    level: Level,
    words: Words,
    reciprocals: Vec<[f32; 64]>,
}

/// Sixteen units on their way to bits.
struct Tile {
    planes: [[[u8; TILE_WIDTH]; 16]; 3],
    groups: Groups,
    used: [[u64; BLOCKS]; 6],
}

impl<'a> Encoder<'a> {
    /// `frame` is grey, or has chroma in full or halved both ways.
    pub(super) fn new(frame: &'a Frame, level: Level) -> Self {
        Self {
            frame,
            level,
            words: Words::new(frame),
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
        let mut tile = Tile { planes: [[[0; _]; _]; _], groups: Groups::new(), used: [[0; _]; _] };
        let mut writer = Writer::new(&self.words);
        for rows in pixels.chunks(unit_height * row_bytes) {
            for left in (0..width).step_by(BLOCKS * unit_width) {
                dispatch!(self.level, _ => self.gather(rows, left, &mut tile));
                dispatch!(self.level, simd => self.transform(simd, &mut tile));
                let units = (width - left).div_ceil(unit_width).min(BLOCKS);
                let (groups, used) = (&mut tile.groups, tile.used.as_flattened());
                dispatch!(self.level, simd => writer.write(simd, groups, used, units));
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
}

/// Fills `to` with as much of `from` as fits, and then with its last item.
#[inline(always)]
fn pad<'a, T: Copy>(from: &[T], to: &'a mut [T]) -> &'a [T] {
    let len = from.len().min(to.len());
    to[..len].copy_from_slice(&from[..len]);
    to[len..].fill(from[len - 1]);
    to
}
