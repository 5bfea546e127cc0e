//! Codes rows of pixels as a piece of a scan, sixteen MCUs at a time.

use fearless_simd::{Level, Simd, dispatch};

use super::colour;
use super::dct::{self, BLOCKS};
use super::frame::Frame;
use super::groups::Groups;
use super::standard;
use super::symbols::{Codebook, SymbolWriter};

/// The width of sixteen MCUs at their largest.
const TILE_WIDTH: usize = 16 * BLOCKS;

pub(super) struct Encoder<'a> {
    frame: &'a Frame,
    level: Level,
    mcu_size: [usize; 2],
    codebook: Codebook,
    reciprocals: Vec<[f32; 64]>,
}

/// Sixteen MCUs on their way to bits.
struct Tile {
    planes: [[[u8; TILE_WIDTH]; 16]; 3],
    groups: Groups,
    /// A bit for each coefficient that is not 0. An MCU has up to four blocks of luma and two of chroma.
    nonzero: [[u64; BLOCKS]; 6],
}

impl<'a> Encoder<'a> {
    /// `frame` is grey, or has chroma in full or halved both ways. It is coded with the standard tables.
    pub(super) fn new(frame: &'a Frame, quality: u8, level: Level) -> Self {
        let tables =
            frame.components.iter().map(|component| standard::quantisation_table(component.table, quality));
        let reciprocals = tables.map(|table| dct::reciprocals(&table)).collect();
        Self { frame, level, mcu_size: frame.mcu_size(), codebook: Codebook::new(frame), reciprocals }
    }

    /// What goes between two restart markers.
    pub(super) fn encode(&self, pixels: &[u8]) -> Vec<u8> {
        let ([width, _], [mcu_width, mcu_height]) = (self.frame.size, self.mcu_size);
        let row_bytes = width * self.frame.components.len();
        let mut tile = Tile { planes: [[[0; _]; _]; _], groups: Groups::new(), nonzero: [[0; _]; _] };
        let mut writer = SymbolWriter::new(&self.codebook);
        for rows in pixels.chunks(mcu_height * row_bytes) {
            for left in (0..width).step_by(BLOCKS * mcu_width) {
                dispatch!(self.level, _ => self.gather(rows, left, &mut tile));
                dispatch!(self.level, simd => self.transform(simd, &mut tile));
                let mcus = (width - left).div_ceil(mcu_width).min(BLOCKS);
                let (groups, nonzero) = (&mut tile.groups, tile.nonzero.as_flattened());
                dispatch!(self.level, simd => writer.write(simd, groups, nonzero, mcus));
            }
        }
        writer.finish()
    }

    /// Fills the planes from the column `left` on. Past the picture, its last row and column repeat.
    #[inline(always)]
    fn gather(&self, rows: &[u8], left: usize, tile: &mut Tile) {
        let ([width, _], [mcu, _]) = (self.frame.size, self.mcu_size);
        let (channels, len, merged) = (self.frame.components.len(), BLOCKS * mcu, mcu / 8);
        let (mut padded, mut sums) = ([[0; 3]; TILE_WIDTH], [[0; TILE_WIDTH]; 2]);
        let [luma, chroma @ ..] = &mut tile.planes;
        let mut rows = rows.chunks_exact(width * channels).map(|row| &row[left * channels..]);
        let mut row: &[u8] = &[];
        for (nth, luma) in luma[..mcu].iter_mut().enumerate() {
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
        let mut groups = tile.groups.0.iter_mut().zip(&mut tile.nonzero);
        for ((component, plane), reciprocals) in
            self.frame.components.iter().zip(&tile.planes).zip(&self.reciprocals)
        {
            let [across, down] = component.sampling;
            for (nth, (group, nonzero)) in groups.by_ref().take(across * down).enumerate() {
                let rows = &plane[nth / across * 8..].as_flattened()[nth % across * 8 * BLOCKS..];
                *nonzero = dct::forward(simd, rows, TILE_WIDTH, reciprocals, group);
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
