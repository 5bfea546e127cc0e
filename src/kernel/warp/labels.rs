//! The modes that copy values: `nearest`, and the vote of `label` among the eight neighbours.
//!
//! A label is its bytes, so any type is copied exactly. Ties and thin structures are treated as they
//! are along parallel axes.

use super::walk::{Places, Sampler, neighbouring_rows, run_at, strides};
use crate::error::{Error, Result};
use crate::kernel::interface::Samples;
use crate::kernel::pieces::Guard;
use crate::kernel::rows::Rows;
use crate::kernel::tally::Tally;
use crate::kernel::vote::HALF;
use crate::plan::{Sampling, Warp};
use crate::sample::{DType, with_label_size};

pub(super) fn sampler(warp: &Warp, samples: Samples) -> Result<Box<dyn Sampler>> {
    let labels_in_pixel = if samples.colour { 1 } else { samples.channels };
    with_label_size!(samples.from.size() * samples.channels / labels_in_pixel, N => match warp.sampling {
        Sampling::Nearest => Box::new(Nearest::<N> { labels_in_pixel }) as Box<dyn Sampler>,
        _ => Box::new(Vote::<N>::new(warp, samples.from, labels_in_pixel)?),
    })
    .ok_or(Error::Conflict("a colour has at most four channels"))
}

struct Nearest<const N: usize> {
    labels_in_pixel: usize,
}

impl<const N: usize> Sampler for Nearest<N> {
    fn sample(&self, frame: &[u8], places: &Places, output: &mut [u8], _: &mut [u8]) -> Result<()> {
        let (frame, output) = (frame.as_chunks::<N>().0, output.as_chunks_mut::<N>().0);
        match self.labels_in_pixel {
            1 => {
                for at in 0..output.len().min(Places::MOST) {
                    output[at] = frame[places.cells[at] as usize];
                }
            }
            count => {
                for (pixel, &cell) in output.chunks_exact_mut(count).zip(&places.cells) {
                    pixel.copy_from_slice(&frame[cell as usize * count..][..count]);
                }
            }
        }
        Ok(())
    }
}

struct Vote<const N: usize> {
    /// In voxels.
    strides: [usize; 3],
    labels_in_pixel: usize,
    dtype: DType,
    guard: Option<Guard>,
}

/// The labels around a position: a pair along i for each of the four rows.
type Ballots<const N: usize> = [[[u8; N]; 2]; 4];
/// A byte for each of the `Places`, which is 1 or 0.
type Flags = [u8; Places::MOST];

impl<const N: usize> Sampler for Vote<N> {
    fn sample(&self, frame: &[u8], places: &Places, output: &mut [u8], _: &mut [u8]) -> Result<()> {
        let (labels, output) = (frame.as_chunks::<N>().0, output.as_chunks_mut::<N>().0);
        let (count, mut tally) = (self.labels_in_pixel, Tally::new(self.dtype));
        let strides = [count, self.strides[1] * count, self.strides[2] * count];
        for channel in 0..count {
            let (rows, output) = (neighbouring_rows(&labels[channel..], strides), &mut output[channel..]);
            let disputed = settle(&labels[channel..], strides, places, output);
            for at in flagged(&disputed) {
                let (ballots, fractions) = (ballots(&rows, places.cells[at], count), places.fractions_of(at));
                let is_next = |axis: usize| usize::from(fractions[axis] >= 0.5);
                let nearest = ballots[is_next(1) + 2 * is_next(2)][is_next(0)];
                let winner = elect(ballots, fractions, nearest, &mut tally)?;
                let to_nearest = is_next(0) + is_next(1) * self.strides[1] + is_next(2) * self.strides[2];
                let may_change = winner != nearest
                    && self.allows(frame, places.cells[at] as usize + to_nearest, channel, winner);
                output[at * count] = if may_change { winner } else { nearest };
            }
        }
        Ok(())
    }
}

impl<const N: usize> Vote<N> {
    fn new(warp: &Warp, dtype: DType, labels_in_pixel: usize) -> Result<Self> {
        let axes = warp.blended_axes();
        let guard = || Guard::new(&axes.nearest_tables()?, &axes.tables(true)?, dtype);
        let guard = (!warp.coarsens()).then(guard).transpose()?;
        Ok(Self { strides: strides(warp), labels_in_pixel, dtype, guard })
    }

    /// Whether `voxel` may give outputs to `rival`.
    fn allows(&self, frame: &[u8], voxel: usize, channel: usize, rival: [u8; N]) -> bool {
        let Some(guard) = &self.guard else { return true };
        let [_, row, slice] = self.strides;
        let rows = Rows::whole(&frame, 0, row * self.labels_in_pixel * N);
        let around = guard.around(&rows, 0, [voxel / slice, voxel % slice / row]);
        around.allows(voxel % row, [channel, self.labels_in_pixel], rival)
    }
}

#[inline(always)]
fn ballots<const N: usize>(rows: &[[&[[u8; N]]; 2]; 2], cell: u32, channels: usize) -> Ballots<N> {
    let pair = |k: usize, j: usize| run_at(rows[k][j], cell, channels);
    [pair(0, 0), pair(0, 1), pair(1, 0), pair(1, 1)]
}

/// Writes the outputs whose neighbours agree, and flags the others. `strides` are in labels, so that
/// the first is the number of channels. By itself, its loop has all the registers.
#[inline(never)]
fn settle<const N: usize>(
    labels: &[[u8; N]],
    strides: [usize; 3],
    places: &Places,
    output: &mut [[u8; N]],
) -> Flags {
    let (rows, mut disputed) = (neighbouring_rows(labels, strides), [0; Places::MOST]);
    match strides[0] {
        // Spelled out, so that a pair is known to be one load.
        1 => settle_rows(&rows, 1, places, &mut output[..places.len], &mut disputed),
        channels => settle_rows(&rows, channels, places, output, &mut disputed),
    }
    disputed
}

#[inline(always)]
fn settle_rows<const N: usize>(
    rows: &[[&[[u8; N]]; 2]; 2],
    channels: usize,
    places: &Places,
    output: &mut [[u8; N]],
    disputed: &mut Flags,
) {
    for at in 0..output.len().div_ceil(channels).min(Places::MOST) {
        let [a, b, c, d] = ballots(rows, places.cells[at], channels);
        output[at * channels] = a[0];
        disputed[at] = u8::from((a != b) | (a != c) | (a != d) | (a[0] != a[1]));
    }
}

/// The places of the flags that are set. They are searched a word at a time.
#[inline(always)]
fn flagged(flags: &Flags) -> impl Iterator<Item = usize> {
    let (mut next, mut word) = (0, 0u128);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            while word == 0 {
                word = u128::from_le_bytes(*flags[next..].first_chunk()?);
                next += size_of::<u128>();
            }
            let at = next - size_of::<u128>() + word.trailing_zeros() as usize / 8;
            word &= word - 1;
            Some(at)
        },
    )
}

/// The label whose linear weights sum highest. `nearest` wins ties.
#[inline(always)]
fn elect<const N: usize>(
    ballots: Ballots<N>,
    fractions: [f64; 3],
    nearest: [u8; N],
    tally: &mut Tally<N>,
) -> Result<[u8; N]> {
    let [i, j, k] = fractions;
    let of_rows = [(1.0 - j) * (1.0 - k), j * (1.0 - k), (1.0 - j) * k, j * k];
    let (of_columns, mut support) = ([1.0 - i, i], 0.0);
    for row in 0..4 {
        // Borders are irregular, so this masks and does not branch.
        let share = |column: usize| {
            f64::from_bits(
                of_columns[column].to_bits() & u64::from(ballots[row][column] == nearest).wrapping_neg(),
            )
        };
        support += of_rows[row] * (share(0) + share(1));
    }
    if support >= HALF {
        return Ok(nearest);
    }
    tally.start(nearest)?;
    for row in 0..4 {
        for column in 0..2 {
            tally.add(ballots[row][column], of_rows[row] * of_columns[column])?;
        }
    }
    Ok(tally.winner())
}
