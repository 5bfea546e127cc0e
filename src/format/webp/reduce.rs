//! Makes RGB at a half, a quarter or an eighth of the size from a lossy picture's luma and chroma.
//!
//! A pixel is the mean of those that it stands for, as in a reduced JPEG. libwebp can scale too, but it then
//! leaves out the filter that hides the edges of blocks, and it is slower.

use fearless_simd::dispatch;

/// The fraction bits of a mean. They hold that of 8 by 8 samples exactly.
const FRACTION: u32 = 8;

pub(super) struct Reducer {
    /// The width and height of each plane.
    sizes: [[usize; 2]; 3],
    reduction: usize,
    /// A row of means for each plane.
    means: [Vec<u16>; 3],
    spare: Vec<u16>,
}

impl Reducer {
    pub(super) fn new(sizes: [[usize; 2]; 3], reduction: usize) -> Self {
        let row = vec![0; sizes[0][0].next_multiple_of(reduction)];
        Self { sizes, reduction, means: [(); 3].map(|()| row.clone()), spare: row }
    }

    /// Makes the reduced picture's row with this `number`.
    pub(super) fn make_row(&mut self, planes: [&[u8]; 3], number: usize, rgb: &mut [[u8; 3]]) {
        let sides = [self.reduction, self.reduction / 2, self.reduction / 2];
        dispatch!(crate::simd::level(), _ => {
            for (plane, means) in self.means.iter_mut().enumerate() {
                let (side, size) = (sides[plane], self.sizes[plane]);
                add_rows(planes[plane], size, number * side, side, &mut means[..rgb.len() * side]);
                for halvings in 1..=side.ilog2() {
                    add_pairs(means, &mut self.spare[..(rgb.len() * side) >> halvings]);
                    std::mem::swap(means, &mut self.spare);
                }
            }
            to_rgb(&self.means, rgb);
        });
    }
}

/// Adds up `side` rows from the `first` on, each with its share in a square of that side. The last row and
/// column stand in for those beyond them.
#[inline(always)]
fn add_rows(plane: &[u8], [width, height]: [usize; 2], first: usize, side: usize, sums: &mut [u16]) {
    let shift = FRACTION - 2 * side.ilog2();
    sums.fill(0);
    for number in first..first + side {
        let row = &plane[number.min(height - 1) * width..][..width];
        sums.iter_mut().zip(row).for_each(|(sum, &sample)| *sum += u16::from(sample) << shift);
    }
    let last = sums[width - 1];
    sums[width..].fill(last);
}

#[inline(always)]
fn add_pairs(row: &[u16], sums: &mut [u16]) {
    sums.iter_mut().zip(row.as_chunks().0).for_each(|(sum, [left, right])| *sum = left + right);
}

/// Rec. 601 with luma from 16 to 235, in libwebp's own fixed point: the sums have 6 fraction bits, and the
/// offsets include a half to round with.
#[inline(always)]
fn to_rgb([luma, blue, red]: &[Vec<u16>; 3], rgb: &mut [[u8; 3]]) {
    let part = |mean: u16, weight: u32| ((u32::from(mean) * weight) >> 16) as u16;
    for (pixel, ((&luma, &blue), &red)) in rgb.iter_mut().zip(luma.iter().zip(blue).zip(red)) {
        let luma = part(luma, 19077);
        let sums = [
            (luma + part(red, 26149)).saturating_sub(14234),
            (luma + 8708).saturating_sub(part(blue, 6419) + part(red, 13320)),
            (luma + part(blue, 33050)).saturating_sub(17685),
        ];
        for channel in 0..3 {
            pixel[channel] = (sums[channel] >> 6).min(255) as u8;
        }
    }
}
