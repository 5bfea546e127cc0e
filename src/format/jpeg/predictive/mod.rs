//! Lossless JPEG and JPEG-LS, in which scanners store slices of up to 16 bits.
//!
//! They have JPEG's markers and no DCT: each sample is predicted from its neighbours, and the error is coded.

mod bits;
mod lossless;
mod ls;
mod scan;

use anyhow::{Result, ensure};

use super::marker::{restart_marker, segments};
use crate::memory;
use crate::problem::damaged;
use scan::{Method, Scan, Setup};

/// The samples, pixel by pixel, of a picture that must have this `size`: width, height and channels.
pub(in crate::format) fn decode_predictive(mut bytes: &[u8], size: [usize; 3]) -> Result<Vec<u16>> {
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
    let row_len = scan.width * scan.channels.len();
    let mut samples = memory::zeroed::<u16>(height * row_len)?;
    for (nth, rows) in samples.chunks_mut(scan.restart_rows.unwrap_or(height) * row_len).enumerate() {
        if nth > 0 {
            let padding = bytes.iter().take_while(|&&byte| byte == 0xff).count();
            let rest = bytes[padding..].strip_prefix(&[restart_marker(nth - 1)]);
            *bytes = rest.ok_or_else(|| damaged("a restart marker is missing or out of order"))?;
        }
        let coded = bits::take_to_marker(bytes);
        match scan.method {
            Method::Lossless => lossless::decode(coded, scan, rows)?,
            Method::Ls => ls::decode(coded, scan, rows)?,
        }
    }
    if scan.point_transform > 0 {
        samples.iter_mut().for_each(|sample| *sample <<= scan.point_transform);
    }
    Ok(samples)
}
