//! Lossless JPEG (T.81, annex H): a fixed predictor, and errors that are coded as DC differences are.

use anyhow::{Result, ensure};

use super::bits::{Bits, badly_coded};
use super::code::Code;
use super::scan::Scan;

/// Table H.1.
#[inline(always)]
fn predict(predictor: u8, [left, above, corner]: [i32; 3]) -> i32 {
    match predictor {
        1 => left,
        2 => above,
        3 => corner,
        4 => left + above - corner,
        5 => left + ((above - corner) >> 1),
        6 => above + ((left - corner) >> 1),
        _ => (left + above) >> 1,
    }
}

/// Decodes the rows of one restart interval.
pub(super) fn decode(coded: &[u8], scan: &Scan, samples: &mut [u16]) -> Result<()> {
    ensure!((1..=7).contains(&scan.parameter), badly_coded());
    let codes: Vec<Code> = scan.dc_tables.iter().map(Code::new).collect();
    let (mut bits, pixel, row) = (Bits::new(coded, 8), codes.len(), scan.width * codes.len());
    for start in (0..samples.len()).step_by(row) {
        for (at, code) in (start..start + row).zip(codes.iter().cycle()) {
            let before = |distance: usize| i32::from(samples[at - distance]);
            let prediction = match (start == 0, at < start + pixel) {
                (true, true) => 1 << (scan.precision - 1),
                (true, false) => before(pixel),
                (false, true) => before(row),
                (false, false) => predict(scan.parameter, [before(pixel), before(row), before(row + pixel)]),
            };
            // The sum is meant to wrap around.
            samples[at] = (prediction + code.difference(&mut bits).ok_or_else(badly_coded)?) as u16;
        }
    }
    bits.finish()
}
