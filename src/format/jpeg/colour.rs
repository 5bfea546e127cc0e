//! From YCbCr to RGB, and from halved chroma to full. The loops are written for the compiler to
//! vectorise, in 16 bits. They round exactly as libjpeg does.

/// Enlarges a row of chroma by 2 along either axis or both, linearly. `far` is the second nearest
/// row, and is `below` or above. `sums` has two more samples than the rows, of which `len` are real.
#[inline(always)]
pub(super) fn enlarge(
    [near, far]: [&[u8]; 2],
    halved: [bool; 2],
    below: bool,
    len: usize,
    sums: &mut [u16],
    to: &mut [u8],
) {
    for (sum, (&near, &far)) in sums[1..].iter_mut().zip(near.iter().zip(far)) {
        *sum = 3 * u16::from(near) + u16::from(far);
    }
    if !halved[0] {
        let half = 1 + u16::from(below);
        to.iter_mut().zip(&sums[1..]).for_each(|(to, sum)| *to = ((sum + half) >> 2) as u8);
        return;
    }
    (sums[0], sums[len + 1]) = (sums[1], sums[len]);
    // libjpeg rounds ties up and down in turn, so that they cancel.
    let halves = if halved[1] { [8, 7] } else { [4, 8] };
    let neighbours = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
    for (to, ((left, middle), right)) in to.as_chunks_mut().0.iter_mut().zip(neighbours) {
        let [first, second] = [(3 * middle + left + halves[0]) >> 4, (3 * middle + right + halves[1]) >> 4];
        *to = (first | second << 8).to_le_bytes();
    }
}

/// Enlarges a row by a `factor` of 2, 3 or 4, without blending.
#[inline(always)]
pub(super) fn repeat(row: &[u8], factor: usize, to: &mut [u8]) {
    #[inline(always)]
    fn by<const N: usize>(row: &[u8], to: &mut [u8]) {
        to.as_chunks_mut().0.iter_mut().zip(row).for_each(|(to, &sample)| *to = [sample; N]);
    }
    match factor {
        2 => by::<2>(row, to),
        3 => by::<3>(row, to),
        _ => by::<4>(row, to),
    }
}

/// The sum of `values` times `weights`, rounded. The weights have 16 fraction bits, and are applied
/// a byte at a time so that all stays within 16 bits.
#[inline(always)]
fn weighed(values: [i16; 2], weights: [i16; 2]) -> i16 {
    let high = weights.map(|weight| (weight + 128) >> 8);
    let low = [weights[0] - (high[0] << 8), weights[1] - (high[1] << 8)];
    let sum = |weights: [i16; 2]| values[0] * weights[0] + values[1] * weights[1];
    (sum(high) + (sum(low) >> 8) + 128) >> 8
}

/// Sets the first three channels of each pixel.
#[inline(always)]
pub(super) fn to_rgb<const N: usize>([luma, blue, red]: [&[u8]; 3], rgb: &mut [[u8; N]]) {
    for (pixel, ((&luma, &blue), &red)) in rgb.iter_mut().zip(luma.iter().zip(blue).zip(red)) {
        let (luma, blue, red) = (i16::from(luma), i16::from(blue) - 128, i16::from(red) - 128);
        // JFIF's weights, each as a whole number and a fraction: 1.402; -0.34414 and -0.71414; 1.772.
        let changes = [
            red + weighed([blue, red], [0, 26345]),
            weighed([blue, red], [-22554, 18734]) - red,
            2 * blue + weighed([blue, red], [-14942, 0]),
        ];
        for channel in 0..3 {
            pixel[channel] = (luma + changes[channel]).clamp(0, 255) as u8;
        }
    }
}

/// YCCK's first three components give the complements of C, M and Y.
#[inline(always)]
pub(super) fn to_cmyk([luma, blue, red, black]: [&[u8]; 4], cmyk: &mut [[u8; 4]]) {
    to_rgb([luma, blue, red], cmyk);
    for (pixel, &black) in cmyk.iter_mut().zip(black) {
        *pixel = [!pixel[0], !pixel[1], !pixel[2], black];
    }
}

/// For components that are the channels already.
#[inline(always)]
pub(super) fn interleave<const N: usize>(rows: [&[u8]; N], pixels: &mut [[u8; N]]) {
    let rows = rows.map(|row| &row[..pixels.len()]);
    for (nth, pixel) in pixels.iter_mut().enumerate() {
        *pixel = std::array::from_fn(|channel| rows[channel][nth]);
    }
}
