//! PNG's filters, which predict each byte from the pixels to its left and above.
//!
//! Undoing Paeth's filter along one row is a chain, each pixel waiting for the last, and takes most
//! of the time to decode a photo. But a row can follow the one above it a pixel behind. So many
//! rows are undone at once, on a slant, with a pixel of each in one vector.

use fearless_simd::dispatch;

const NONE: u8 = 0;
const SUB: u8 = 1;
const UP: u8 = 2;
const AVERAGE: u8 = 3;
pub(super) const PAETH: u8 = 4;

/// The bytes of a slant.
pub(super) const LANES: usize = 64;
/// The slants that are gathered at once.
const TILE: usize = 128;

/// Paeth's filter suits photos and drawings alike. A band's first line cannot see the one above.
#[inline(always)]
pub(super) fn filter(lines: &[u8], len: usize, pixel: usize, filtered: &mut [u8]) {
    let mut above: Option<&[u8]> = None;
    for (line, to) in lines.chunks_exact(len).zip(filtered.chunks_exact_mut(len + 1)) {
        let (start, rest) = to.split_at_mut(1 + pixel);
        start[1..].copy_from_slice(&line[..pixel]);
        let pairs = rest.iter_mut().zip(&line[pixel..]).zip(line);
        if let Some(above) = above {
            start[0] = PAETH;
            start[1..].iter_mut().zip(above).for_each(|(to, up)| *to = to.wrapping_sub(*up));
            for (((to, value), &left), (&up, &corner)) in pairs.zip(above[pixel..].iter().zip(above)) {
                *to = value.wrapping_sub(paeth(left, up, corner));
            }
        } else {
            start[0] = SUB;
            pairs.for_each(|((to, value), left)| *to = value.wrapping_sub(*left));
        }
        above = Some(line);
    }
}

#[inline(always)]
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    let (from_left, from_up) = (up.abs_diff(corner), left.abs_diff(corner));
    // On the same side of the corner the two distances add up, and the corner cannot win.
    let from_corner = if (up < corner) == (left < corner) { u8::MAX } else { from_left.abs_diff(from_up) };
    match (from_left <= from_up.min(from_corner), from_up <= from_corner) {
        (true, _) => left,
        (_, true) => up,
        _ => corner,
    }
}

/// Undoes `filters`, one for each of `rows`, in place. A pixel of each row must fit in `LANES`.
pub(super) fn unfilter(filters: &[u8], above: &[u8], rows: &mut [u8], pixel_bytes: usize) {
    dispatch!(crate::simd::level(), _ => match pixel_bytes {
        1 => unfilter_pixels::<1>(filters, above, rows),
        2 => unfilter_pixels::<2>(filters, above, rows),
        3 => unfilter_pixels::<3>(filters, above, rows),
        4 => unfilter_pixels::<4>(filters, above, rows),
        6 => unfilter_pixels::<6>(filters, above, rows),
        _ => unfilter_pixels::<8>(filters, above, rows),
    });
}

#[inline(always)]
fn unfilter_pixels<'a, const N: usize>(filters: &[u8], mut above: &'a [u8], rows: &'a mut [u8]) {
    if filters.iter().any(|&filter| filter >= AVERAGE) {
        return on_a_slant::<N>(filters, above.as_chunks().0, rows.as_chunks_mut().0);
    }
    for (row, &filter) in rows.chunks_exact_mut(above.len()).zip(filters) {
        if filter == UP {
            row.iter_mut().zip(above).for_each(|(byte, up)| *byte = byte.wrapping_add(*up));
        } else if filter == SUB {
            let mut left = [0u8; N];
            for pixel in row.as_chunks_mut::<N>().0 {
                left = std::array::from_fn(|nth| left[nth].wrapping_add(pixel[nth]));
                *pixel = left;
            }
        }
        above = row;
    }
}

/// Slant `s` holds pixel `s - r` of each row `r`. Left of the picture all is 0, as PNG has it.
#[inline(always)]
fn on_a_slant<const N: usize>(filters: &[u8], above: &[[u8; N]], rows: &mut [[u8; N]]) {
    let width = above.len();
    let kinds: [u8; LANES] = std::array::from_fn(|lane| filters.get(lane / N).copied().unwrap_or(NONE));
    let (mut lefts, mut corners) = ([0u8; LANES], [0u8; LANES]);
    let mut tile = [[0u8; LANES]; TILE];
    for first in (0..width + filters.len() - 1).step_by(TILE) {
        // Where a row's pixels start in the tile, and which they are.
        let part = |row: usize| {
            let columns = first.saturating_sub(row).min(width)..(first + TILE - row).min(width);
            (row.saturating_sub(first), row * width + columns.start..row * width + columns.end)
        };
        for row in 0..filters.len() {
            let (start, pixels) = part(row);
            for (slant, pixel) in tile[start..].iter_mut().zip(&rows[pixels]) {
                slant.as_chunks_mut().0[row] = *pixel;
            }
        }
        for (slant, column) in tile.iter_mut().zip(first..width + filters.len() - 1) {
            let top = above.get(column).unwrap_or(&[0; N]);
            let ups: [u8; LANES] =
                std::array::from_fn(|lane| if lane < N { top[lane] } else { lefts[lane - N] });
            for lane in 0..LANES {
                let (left, up) = (lefts[lane], ups[lane]);
                let guesses = [
                    (SUB, left),
                    (UP, up),
                    (AVERAGE, left.midpoint(up)),
                    (PAETH, paeth(left, up, corners[lane])),
                ];
                let guess = guesses
                    .iter()
                    .fold(0, |found, &(kind, guess)| if kind == kinds[lane] { guess } else { found });
                slant[lane] = slant[lane].wrapping_add(guess);
            }
            (lefts, corners) = (*slant, ups);
        }
        for row in 0..filters.len() {
            let (start, pixels) = part(row);
            for (slant, pixel) in tile[start..].iter().zip(&mut rows[pixels]) {
                *pixel = slant.as_chunks().0[row];
            }
        }
    }
}
