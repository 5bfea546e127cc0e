//! YCbCr outside JPEG, with any weights and range: section 21 of TIFF 6.0.

use anyhow::{Result, ensure};

use crate::format::ifd::{Directory, tag};
use crate::problem::damaged;

/// Rec. 601's shares of red, green and blue in luma.
const DEFAULT_WEIGHTS: [f32; 3] = [0.299, 0.587, 0.114];
/// The codes for none and all of Y, Cb and Cr, where the whole range is used.
const FULL_RANGE: [f32; 6] = [0.0, 255.0, 128.0, 255.0, 128.0, 255.0];

#[derive(Clone)]
pub(super) struct YCbCr {
    /// The pixels across and down that share their chroma.
    pub subsampling: [usize; 2],
    /// The codes that stand for black.
    pub black: [f32; 3],
    /// What a step of Y, Cb and Cr adds to red, to green and to blue.
    matrix: [[f32; 3]; 3],
}

impl YCbCr {
    pub(super) fn of(directory: &Directory) -> Result<Self> {
        let subsampling = numbers(directory, tag::YCBCR_SUBSAMPLING, [2.0; 2]).map(|factor| factor as usize);
        let [red, green, blue] = numbers(directory, tag::YCBCR_COEFFICIENTS, DEFAULT_WEIGHTS);
        let range = numbers(directory, tag::REFERENCE_BLACK_WHITE, FULL_RANGE);
        let step = |channel: usize| {
            let span = |range: [f32; 6]| range[2 * channel + 1] - range[2 * channel];
            span(FULL_RANGE) / span(range)
        };
        let (luma, to_blue, to_red) = (step(0), step(1) * (2.0 - 2.0 * blue), step(2) * (2.0 - 2.0 * red));
        let matrix = [
            [luma, 0.0, to_red],
            [luma, -to_blue * blue / green, -to_red * red / green],
            [luma, to_blue, 0.0],
        ];
        let is_sound = subsampling.iter().all(|factor| [1, 2, 4].contains(factor))
            && matrix.as_flattened().iter().all(|weight| weight.is_finite());
        ensure!(is_sound, damaged("its YCbCr tags make no sense"));
        Ok(Self { subsampling, black: [range[0], range[2], range[4]], matrix })
    }

    pub(super) fn convert_to_rgb(&self, pixels: &mut [u8]) {
        for pixel in pixels.as_chunks_mut::<3>().0 {
            let [luma, blue, red] = [0, 1, 2].map(|channel| f32::from(pixel[channel]) - self.black[channel]);
            *pixel = self.matrix.map(|row| (row[0] * luma + row[1] * blue + row[2] * red + 0.5) as u8);
        }
    }
}

/// Gives each pixel of `rows` the chroma of its block, as libtiff does. A block is stored as all of
/// its luma, then Cb and Cr.
pub(super) fn spread_blocks(blocks: &[u8], [across, down]: [usize; 2], width: usize, rows: &mut [u8]) {
    let block_bytes = across * down + 2;
    for (y, row) in rows.as_chunks_mut::<3>().0.chunks_exact_mut(width).enumerate() {
        let blocks = blocks[y / down * width.div_ceil(across) * block_bytes..].chunks_exact(block_bytes);
        for (pixels, block) in row.chunks_mut(across).zip(blocks) {
            for (pixel, &luma) in pixels.iter_mut().zip(&block[y % down * across..]) {
                *pixel = [luma, block[block_bytes - 2], block[block_bytes - 1]];
            }
        }
    }
}

fn numbers<const N: usize>(directory: &Directory, tag: u16, default: [f32; N]) -> [f32; N] {
    let stated = directory.get(tag).and_then(|entry| <[f64; N]>::try_from(entry.numbers()).ok());
    stated.map_or(default, |numbers| numbers.map(|number| number as f32))
}
