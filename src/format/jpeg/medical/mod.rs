//! The kinds of JPEG in which scanners store slices of over 8 bits: lossless JPEG, JPEG-LS and 12-bit JPEG.
//!
//! The first two have JPEG's markers and no DCT: each sample is predicted from its neighbours, and the
//! error is coded. Slices are small and are decoded side by side, so each is decoded whole.

mod bits;
mod code;
mod extended;
mod lossless;
mod ls;
mod scan;

use anyhow::{Result, ensure};

use super::marker::segments;
use crate::memory;
use crate::problem::damaged;
use scan::{Method, Scan, Setup};

type DecodeRows = fn(&[u8], &Scan, &mut [u16]) -> Result<()>;

/// The samples, pixel by pixel, of a picture that must have this `size`: width, height and channels.
pub(in crate::format) fn decode_medical(mut bytes: &[u8], size: [usize; 3]) -> Result<Vec<u16>> {
    let [width, height, channels] = size;
    let mut samples = memory::zeroed(width * height * channels)?;
    let (mut setup, mut left) = (Setup::default(), Vec::from_iter(0..channels));
    while !left.is_empty() {
        let (found, start) = segments(bytes)?;
        let scan = setup.read(&found, size)?;
        let before = left.len();
        left.retain(|channel| !scan.channels.contains(channel));
        ensure!(before - left.len() == scan.channels.len(), damaged("a colour is coded twice"));
        bytes = &bytes[start..];
        let decoded = decode_scan(&mut bytes, &scan, height)?;
        if scan.channels.iter().copied().eq(0..channels) {
            return Ok(decoded);
        }
        for (pixel, decoded) in samples.chunks_mut(channels).zip(decoded.chunks(scan.channels.len())) {
            scan.channels.iter().zip(decoded).for_each(|(&channel, &sample)| pixel[channel] = sample);
        }
    }
    Ok(samples)
}

/// Leaves `bytes` at the marker that follows the scan.
fn decode_scan(bytes: &mut &[u8], scan: &Scan, height: usize) -> Result<Vec<u16>> {
    let mut samples = memory::zeroed::<u16>(height * scan.width * scan.channels.len())?;
    if let Some((ac_table, quantisation)) = &scan.dct_tables {
        return extended::decode(bytes, scan, (ac_table, quantisation), &mut samples).map(|()| samples);
    }
    // An interval counts rows in JPEG-LS, and pixels in lossless JPEG.
    let (decode, pixels): (DecodeRows, _) = match scan.method {
        Method::Ls => (ls::decode, scan.restart_interval.map(|rows| rows * scan.width)),
        _ => (lossless::decode, scan.restart_interval),
    };
    let pixels = pixels.unwrap_or(height * scan.width);
    ensure!(pixels.is_multiple_of(scan.width), damaged("its JPEG restarts within a row"));
    for (nth, rows) in samples.chunks_mut(pixels * scan.channels.len()).enumerate() {
        decode(bits::take_interval(bytes, nth)?, scan, rows)?;
    }
    if scan.point_transform > 0 {
        samples.iter_mut().for_each(|sample| *sample <<= scan.point_transform);
    }
    Ok(samples)
}
