//! From RGB to YCbCr, with chroma in full or halved both ways.

use fearless_simd::{i8x32, i16x16, i32x8, prelude::*, u8x16, u8x32, u16x16};

use super::dct::weigh;

/// The fraction bits of the weights.
const FRACTION: u32 = 15;
/// JFIF's weights of red, green and blue.
const LUMA: [i16; 3] = [9798, 19235, 3735];
const CHROMA: [[i16; 3]; 2] = [[-5529, -10855, 16384], [16384, -13720, -2664]];

/// Rows are converted in runs of this many samples, which is a vector of bytes.
pub(super) const RUN: usize = 32;

/// Eight pixels, or sums of pixels, with a pair of numbers in each lane.
#[derive(Clone, Copy)]
struct Pixels<S: Simd> {
    red_and_blue: i16x16<S>,
    green_twice: i16x16<S>,
}

impl<S: Simd> Pixels<S> {
    /// The first eight of `rgb`.
    #[inline(always)]
    fn load(simd: S, rgb: &[[u8; 3]]) -> Self {
        let bytes = rgb[..8].as_flattened();
        let halves = u8x16::from_slice(simd, &bytes[..16]).combine(u8x16::from_slice(simd, &bytes[8..]));
        // Red, green, blue and green. The second half starts 8 bytes in.
        let order =
            u8x32::from_fn(simd, |byte| (byte / 4 * 3 + [0, 1, 2, 1][byte % 4] - byte / 16 * 8) as u8);
        let words = u16x16::from_bytes(halves.swizzle_dyn_within_blocks(order));
        Self { red_and_blue: (words & 0xff).bitcast(), green_twice: (words >> 8).bitcast() }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self {
            red_and_blue: self.red_and_blue + other.red_and_blue,
            green_twice: self.green_twice + other.green_twice,
        }
    }

    /// The sums of neighbours, among these and the `next` eight.
    #[inline(always)]
    fn halved(self, next: Self) -> Self {
        #[inline(always)]
        fn neighbours<S: Simd>(left: i16x16<S>, right: i16x16<S>) -> i16x16<S> {
            let (even, odd) = left.bitcast::<i32x8<S>>().deinterleave(right.bitcast::<i32x8<S>>());
            (even + odd).bitcast()
        }
        Self {
            red_and_blue: neighbours(self.red_and_blue, next.red_and_blue),
            green_twice: neighbours(self.green_twice, next.green_twice),
        }
    }

    /// The weighted mean of so many `summed` pixels, plus `offset`.
    #[inline(always)]
    fn mean(self, [red, green, blue]: [i16; 3], summed: u32, offset: i32) -> i32x8<S> {
        let shift = FRACTION + summed.ilog2();
        let sum = weigh(self.red_and_blue, [red, blue]) + weigh(self.green_twice, [green, 0]);
        (sum + ((2 * offset + 1) << (shift - 1))) >> shift
    }
}

/// Stores a run of means of `pixels`, as `Pixels::mean` takes them. Luma is offset so that both fit a signed byte.
#[inline(always)]
fn store<S: Simd>([a, b, c, d]: [Pixels<S>; 4], weights: [i16; 3], summed: u32, to: &mut [u8]) {
    let offset = if weights == LUMA { -128 } else { 0 };
    let left = a.mean(weights, summed, offset).saturating_narrow(b.mean(weights, summed, offset));
    let right = c.mean(weights, summed, offset).saturating_narrow(d.mean(weights, summed, offset));
    let signed: i8x32<S> = left.saturating_narrow(right);
    (signed.to_bytes() ^ 128).store_slice(&mut to[..RUN]);
}

/// Sets a run of `luma`, and returns its pixels.
#[inline(always)]
fn luma_run<S: Simd>(simd: S, rgb: &[[u8; 3]], luma: &mut [u8]) -> [Pixels<S>; 4] {
    let (rgb, load) = (&rgb[..RUN], Pixels::load);
    let pixels = [load(simd, rgb), load(simd, &rgb[8..]), load(simd, &rgb[16..]), load(simd, &rgb[24..])];
    store(pixels, LUMA, 1, luma);
    pixels
}

/// Converts a row of whole runs.
#[inline(always)]
pub(super) fn in_full<S: Simd>(simd: S, rgb: &[[u8; 3]], luma: &mut [u8], [blue, red]: [&mut [u8]; 2]) {
    for at in (0..rgb.len()).step_by(RUN) {
        let pixels = luma_run(simd, &rgb[at..], &mut luma[at..]);
        store(pixels, CHROMA[0], 1, &mut blue[at..]);
        store(pixels, CHROMA[1], 1, &mut red[at..]);
    }
}

/// Converts two rows, which make one of whole runs of chroma.
#[inline(always)]
pub(super) fn halved<S: Simd>(
    simd: S,
    rgb: [&[[u8; 3]]; 2],
    luma: [&mut [u8]; 2],
    [blue, red]: [&mut [u8]; 2],
) {
    for at in (0..rgb[0].len() / 2).step_by(RUN) {
        let mut sums = [Pixels::load(simd, rgb[0]); 4];
        for (half, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
            let left = 2 * at + half * RUN;
            let [a, b, c, d] = luma_run(simd, &rgb[0][left..], &mut luma[0][left..]);
            let below = luma_run(simd, &rgb[1][left..], &mut luma[1][left..]);
            *sums = [a.plus(below[0]).halved(b.plus(below[1])), c.plus(below[2]).halved(d.plus(below[3]))];
        }
        store(sums, CHROMA[0], 4, &mut blue[at..]);
        store(sums, CHROMA[1], 4, &mut red[at..]);
    }
}
