//! Codes rows of pixels as a piece of a scan, sixteen MCUs at a time.

use fearless_simd::{Level, Simd, dispatch};

use super::dct::{self, BLOCKS, Workspace};
use super::frame::Frame;
use super::groups::Groups;
use super::standard;
use super::symbols::{Codebook, SymbolWriter};
use super::ycbcr;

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
    /// Two rows that reach past the picture.
    padded: [[[u8; 3]; TILE_WIDTH]; 2],
    workspace: Workspace,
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
        let mut tile = Tile {
            planes: [[[0; _]; _]; _],
            padded: [[[0; _]; _]; _],
            workspace: Workspace::default(),
            groups: Groups::new(),
            nonzero: [[0; _]; _],
        };
        let mut writer = SymbolWriter::new(&self.codebook);
        for rows in pixels.chunks(mcu_height * row_bytes) {
            for left in (0..width).step_by(BLOCKS * mcu_width) {
                dispatch!(self.level, simd => self.gather(simd, rows, left, &mut tile));
                dispatch!(self.level, simd => self.transform(simd, &mut tile));
                let mcus = (width - left).div_ceil(mcu_width).min(BLOCKS);
                let (groups, nonzero) = (&mut tile.groups, tile.nonzero.as_flattened());
                dispatch!(self.level, _ => writer.write(groups, nonzero, mcus));
            }
        }
        writer.finish()
    }

    /// Fills the planes from the column `left` on. Past the picture, its last row and column repeat.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, rows: &[u8], left: usize, tile: &mut Tile) {
        let ([width, _], [mcu, _]) = (self.frame.size, self.mcu_size);
        let (channels, len) = (self.frame.components.len(), BLOCKS * mcu);
        let last = rows.len() / (width * channels) - 1;
        let row = |nth: usize| &rows[nth.min(last) * width * channels..][left * channels..width * channels];
        let ([luma, blue, red], [upper, lower]) = (&mut tile.planes, &mut tile.padded);
        for (nth, (blue, red)) in blue.iter_mut().zip(red).take(8).enumerate() {
            if channels == 1 {
                pad(row(nth), &mut luma[nth][..len]);
            } else if mcu == 8 {
                ycbcr::in_full(simd, pixels_of(row(nth), &mut upper[..len]), &mut luma[nth], [blue, red]);
            } else {
                let rgb = [pixels_of(row(2 * nth), upper), pixels_of(row(2 * nth + 1), lower)];
                let [upper, lower] = &mut luma.as_chunks_mut().0[nth];
                ycbcr::halved(simd, rgb, [upper, lower], [blue, red]);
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
                dct::forward(simd, rows, TILE_WIDTH, reciprocals, group, &mut tile.workspace);
                *nonzero = dct::nonzero(simd, group);
            }
        }
    }
}

/// As many pixels of `row` as there is `room` for, which is used only if it has fewer.
#[inline(always)]
fn pixels_of<'a>(row: &'a [u8], room: &'a mut [[u8; 3]]) -> &'a [[u8; 3]] {
    let pixels = row.as_chunks().0;
    pixels.get(..room.len()).unwrap_or_else(|| pad(pixels, room))
}

/// Fills `to` with as much of `from` as fits, and then with its last item.
#[inline(always)]
fn pad<'a, T: Copy>(from: &[T], to: &'a mut [T]) -> &'a [T] {
    let len = from.len().min(to.len());
    to[..len].copy_from_slice(&from[..len]);
    to[len..].fill(from[len - 1]);
    to
}
