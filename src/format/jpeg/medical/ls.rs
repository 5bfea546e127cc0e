//! JPEG-LS (ITU-T T.87, annex A). Names in capitals are the standard's.
//!
//! The gradients around a sample pick a *context*, which learns the size and the bias of its errors and so
//! tunes their Golomb code. Where all gradients are flat, the length of the *run* is coded instead.

use std::array::from_fn;

use anyhow::Result;

use super::bits::{Bits, badly_coded};
use super::scan::Scan;
use crate::memory;

/// J: the bits of a run's length, which grow as runs keep being long.
const RUN_BITS: [u32; 32] =
    [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 9, 10, 11, 12, 13, 14, 15];
/// Three gradients of nine classes each, where opposite signs share a context.
const CONTEXTS: usize = 365;
/// The ILV of a scan that codes whole pixels, and not a row of each channel in turn.
const SAMPLE_INTERLEAVED: u8 = 2;
/// No error of a 16-bit sample is coded as more.
const LARGEST_CODE: i64 = 1 << 17;

struct Parameters {
    /// MAXVAL.
    highest: i64,
    /// NEAR: how far a sample may be from the original.
    near: i64,
    /// T1, T2 and T3.
    thresholds: [i64; 3],
    /// RESET: a context's sums are halved once it has seen this many errors.
    reset: i64,
    /// RANGE: the number of different errors.
    range: i64,
    /// qbpp: the bits of an error that is stored plainly.
    error_bits: u32,
    /// LIMIT: the length of the longest code.
    limit: u32,
}

/// The bits that tell `count` values apart.
fn bits_for(count: i64) -> u32 {
    (count as u64).next_power_of_two().ilog2()
}

impl Parameters {
    fn new(scan: &Scan) -> Self {
        let preset = |nth: usize| Some(i64::from(scan.presets[nth])).filter(|&preset| preset > 0);
        let (highest, near) = (preset(0).unwrap_or((1 << scan.precision) - 1), i64::from(scan.parameter));
        // C.2.4.1.1 scales the thresholds of 8-bit samples to other depths.
        let mut previous = near + 1;
        let thresholds = from_fn(|nth| {
            let (basic, least, slack) = ([3, 7, 21][nth], [2, 3, 4][nth], [3, 5, 7][nth] * near);
            let scaled = match highest {
                128.. => (highest.min(4095) + 128) / 256 * (basic - least) + least + slack,
                _ => least.max(basic / (256 / (highest + 1)) + slack),
            };
            let default = if (previous..=highest).contains(&scaled) { scaled } else { previous };
            previous = preset(nth + 1).unwrap_or(default);
            previous
        });
        let (range, sample_bits) = ((highest + 2 * near) / (2 * near + 1) + 1, bits_for(highest + 1).max(2));
        let (reset, limit) = (preset(4).unwrap_or(64), 2 * (sample_bits + sample_bits.max(8)));
        Self { highest, near, thresholds, reset, range, error_bits: bits_for(range), limit }
    }

    /// A gradient's class, from -4 to 4.
    fn class(&self, gradient: i64) -> i64 {
        let passed: i64 =
            self.thresholds.iter().map(|&threshold| i64::from(gradient.abs() >= threshold)).sum();
        gradient.signum() * (i64::from(gradient.abs() > self.near) + passed)
    }

    /// Errors are coded modulo their range.
    #[inline(always)]
    fn sample(&self, prediction: i64, error: i64) -> i64 {
        let step = 2 * self.near + 1;
        let sample = prediction + error * step;
        let turns = i64::from(sample < -self.near) - i64::from(sample > self.highest + self.near);
        (sample + turns * self.range * step).clamp(0, self.highest)
    }
}

#[derive(Clone, Copy)]
struct Context {
    /// A: the sum of the errors' sizes.
    magnitude: i64,
    /// B: their sum. For the sample that ends a run it is Nn, the number of negative errors.
    bias: i64,
    /// C: what is added to a prediction.
    correction: i64,
    /// N: the number of errors.
    count: i64,
}

impl Context {
    /// k: the low bits that a code stores plainly, for errors whose sizes sum to `magnitude`.
    #[inline(always)]
    fn plain_bits(&self, magnitude: i64) -> u32 {
        // So many bits give the count the length of the magnitude, which is enough or one too few.
        let bits = self.count.leading_zeros().saturating_sub(magnitude.leading_zeros());
        (bits + u32::from(self.count << bits < magnitude)).min(32)
    }

    #[inline(always)]
    fn add(&mut self, magnitude: i64, bias: i64, reset: i64) {
        let halving = u32::from(self.count == reset);
        self.magnitude = (self.magnitude + magnitude) >> halving;
        self.bias = (self.bias + bias) >> halving;
        self.count = (self.count >> halving) + 1;
    }

    /// A.6.2: moves the correction a step towards the mean error.
    #[inline(always)]
    fn correct(&mut self) {
        let step = i64::from(self.bias > 0) - i64::from(self.bias <= -self.count);
        self.bias = (self.bias - step * self.count).clamp(1 - self.count, 0);
        self.correction = (self.correction + step).clamp(-128, 127);
    }
}

/// Its methods give None where the bits are not valid.
struct Decoder<'a> {
    bits: Bits<'a>,
    parameters: Parameters,
    /// The class of each gradient, up to the steepness from which on all have one class.
    classes: Vec<i8>,
    contexts: [Context; CONTEXTS],
    /// For the sample that ends a run, by whether its left and upper neighbours are alike.
    run_contexts: [Context; 2],
}

/// Decodes the rows of one restart interval.
pub(super) fn decode(coded: &[u8], scan: &Scan, samples: &mut [u16]) -> Result<()> {
    let parameters = Parameters::new(scan);
    let fresh =
        Context { magnitude: ((parameters.range + 32) / 64).max(2), bias: 0, correction: 0, count: 1 };
    let steep = parameters.thresholds.into_iter().fold(parameters.near + 1, i64::max);
    let classes = (-steep..=steep).map(|gradient| parameters.class(gradient) as i8).collect();
    let mut decoder = Decoder {
        bits: Bits::new(coded, 1),
        parameters,
        classes,
        contexts: [fresh; _],
        run_contexts: [fresh; _],
    };
    match (scan.channels.len(), scan.interleaving) {
        (3, SAMPLE_INTERLEAVED) => decoder.rows::<3>(scan, samples)?,
        _ => decoder.rows::<1>(scan, samples)?,
    }
    decoder.bits.finish()
}

/// The latest two rows of the `N` channels that are coded together, with a border pixel at each end.
struct Lines<const N: usize> {
    above: Vec<[i64; N]>,
    current: Vec<[i64; N]>,
    /// RUNindex, into `RUN_BITS`.
    run_index: usize,
}

impl<const N: usize> Lines<N> {
    fn new(width: usize) -> Result<Self> {
        Ok(Self { above: memory::zeroed(width + 2)?, current: memory::zeroed(width + 2)?, run_index: 0 })
    }
}

impl Decoder<'_> {
    fn rows<const N: usize>(&mut self, scan: &Scan, samples: &mut [u16]) -> Result<()> {
        let channels = scan.channels.len();
        let mut groups =
            (0..channels / N).map(|_| Lines::<N>::new(scan.width)).collect::<Result<Vec<_>>>()?;
        for row in samples.chunks_mut(scan.width * channels) {
            for (first, lines) in groups.iter_mut().enumerate() {
                self.row(lines, scan.width).ok_or_else(badly_coded)?;
                for (pixel, decoded) in row.chunks_mut(channels).zip(&lines.current[1..]) {
                    pixel[first..][..N].copy_from_slice(&decoded.map(|sample| sample as u16));
                }
            }
        }
        Ok(())
    }

    fn row<const N: usize>(&mut self, lines: &mut Lines<N>, width: usize) -> Option<()> {
        std::mem::swap(&mut lines.above, &mut lines.current);
        let Lines { above, current, run_index } = lines;
        (current[0], above[width + 1]) = (above[1], above[width]);
        let (mut x, steep) = (1, self.classes.len() as i64 / 2);
        while x <= width {
            let (left, corner, up, ahead) = (current[x - 1], above[x - 1], above[x], above[x + 1]);
            let class =
                |gradient: i64| i64::from(self.classes[(gradient.clamp(-steep, steep) + steep) as usize]);
            let mut contexts = [0; N];
            for n in 0..N {
                contexts[n] =
                    81 * class(ahead[n] - up[n]) + 9 * class(up[n] - corner[n]) + class(corner[n] - left[n]);
            }
            if contexts != [0; N] {
                for n in 0..N {
                    // The median predictor, which follows an edge.
                    let plane = (left[n] + up[n] - corner[n]).clamp(left[n].min(up[n]), left[n].max(up[n]));
                    current[x][n] = self.regular_sample(contexts[n], plane)?;
                }
            } else {
                let len = self.run_length(run_index, width + 1 - x)?;
                current[x..][..len].fill(left);
                x += len;
                if x <= width {
                    for n in 0..N {
                        current[x][n] = self.sample_after_run([left[n], above[x][n]], N == 1, *run_index)?;
                    }
                    *run_index = run_index.saturating_sub(1);
                }
            }
            x += 1;
        }
        Some(())
    }

    /// A.5.3: a number in unary and `plain_bits` more, or plainly where that would take over `limit` bits.
    #[inline(always)]
    fn golomb(&mut self, plain_bits: u32, limit: u32) -> Option<i64> {
        let (escape, mut zeros) = (limit.checked_sub(self.parameters.error_bits + 1)?, 0);
        loop {
            let more = self.bits.peek().leading_zeros().min(32);
            zeros += more;
            self.bits.take(more + u32::from(more < 32));
            if zeros > escape {
                return None;
            } else if more < 32 {
                break;
            }
        }
        let number = match zeros < escape {
            true => i64::from(zeros) << plain_bits | self.bits.take(plain_bits),
            false => self.bits.take(self.parameters.error_bits) + 1,
        };
        (number <= LARGEST_CODE).then_some(number)
    }

    /// A.4 to A.6. A negative `context` is that of the opposite gradients, with the errors negated.
    #[inline(always)]
    fn regular_sample(&mut self, context: i64, prediction: i64) -> Option<i64> {
        let (index, sign) = (context.unsigned_abs() as usize, if context < 0 { -1 } else { 1 });
        let Parameters { near, highest, reset, limit, .. } = self.parameters;
        let seen = self.contexts[index];
        let plain_bits = seen.plain_bits(seen.magnitude);
        let code = self.golomb(plain_bits, limit)?;
        // Odd codes are negative errors, unless those are the likelier ones.
        let leans_negative = near == 0 && plain_bits == 0 && 2 * seen.bias <= -seen.count;
        let error = if (code & 1 == 1) != leans_negative { !(code >> 1) } else { code >> 1 };
        self.contexts[index].add(error.abs(), error * (2 * near + 1), reset);
        self.contexts[index].correct();
        Some(self.parameters.sample((prediction + sign * seen.correction).clamp(0, highest), sign * error))
    }

    /// A.7.1. The row has room for `most` pixels.
    fn run_length(&mut self, run_index: &mut usize, most: usize) -> Option<usize> {
        let mut len = 0;
        while self.bits.take(1) == 1 {
            len += 1 << RUN_BITS[*run_index];
            if len <= most {
                *run_index = (*run_index + 1).min(RUN_BITS.len() - 1);
            }
            if len >= most {
                return Some(most);
            }
        }
        Some(len + self.bits.take(RUN_BITS[*run_index]) as usize).filter(|&len| len < most)
    }

    /// A.7.2. A sample that is coded `alone` must differ from the run's, which saves a code.
    fn sample_after_run(&mut self, [left, up]: [i64; 2], alone: bool, run_index: usize) -> Option<i64> {
        let Parameters { near, reset, limit, .. } = self.parameters;
        let are_alike = alone && (left - up).abs() <= near;
        let (seen, alike) = (self.run_contexts[usize::from(are_alike)], i64::from(are_alike));
        let plain_bits = seen.plain_bits(seen.magnitude + alike * (seen.count >> 1));
        let code = self.golomb(plain_bits, limit - RUN_BITS[run_index] - 1)?;
        let (size, is_odd) = ((code + alike + 1) >> 1, (code + alike) & 1 == 1);
        let odd_is_negative = plain_bits != 0 || 2 * seen.bias >= seen.count;
        let error = if is_odd == odd_is_negative { -size } else { size };
        self.run_contexts[usize::from(are_alike)].add((code + 1 - alike) >> 1, i64::from(error < 0), reset);
        Some(match are_alike {
            true => self.parameters.sample(left, error),
            false => self.parameters.sample(up, if up < left { -error } else { error }),
        })
    }
}
