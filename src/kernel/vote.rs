//! Label mode: each output takes the value whose linear weights sum highest.
//!
//! A band starts as `nearest-exact`, which is already right wherever a neighbourhood holds one
//! value. Only outputs beside a change of value are put to the vote, and a vote looks at their
//! few neighbours alone, so its cost does not depend on the number of labels.

use std::cmp::Ordering;
use std::ops::Range;

use super::pick::Pick;
use super::rows::Rows;
use super::{Kernel, Samples, Scratch};
use crate::error::{Error, Result};
use crate::plan::{Table, Tap};
use crate::sample::with_type;

/// Sums of weights that differ by less than this are tied.
const TIE: f64 = 1e-9;

type Recount = fn(&Vote, &[(&[u8], f64)], &[u8], &mut [u8]);

type WeightedRow<'a, const N: usize> = (&'a [[u8; N]], f64);

/// The neighbours of one output.
#[derive(Clone, Copy)]
struct Ballots<'a, const N: usize> {
    /// Rows with their weights, four at a time. Those that only fill up have no weight.
    sources: &'a [[WeightedRow<'a, N>; 4]],
    taps: &'a [Tap],
    labels_in_pixel: usize,
    channel: usize,
}

impl<const N: usize> Ballots<'_, N> {
    #[inline(always)]
    fn for_each(self, mut count: impl FnMut([u8; N], f64)) {
        for tap in self.taps {
            let at = tap.index as usize * self.labels_in_pixel + self.channel;
            for [a, b, c, d] in self.sources {
                count(a.0[at], a.1 * tap.weight);
                count(b.0[at], b.1 * tap.weight);
                count(c.0[at], c.1 * tap.weight);
                count(d.0[at], d.1 * tap.weight);
            }
        }
    }

    /// The weight of `label`, and some other label. Borders are irregular, so it does not branch.
    #[inline(always)]
    fn support(self, label: [u8; N]) -> (f64, [u8; N]) {
        let (mut sum, mut other) = (0.0, label);
        self.for_each(
            #[inline(always)]
            |ballot, weight| {
                sum += f64::from_bits(weight.to_bits() & u64::from(ballot == label).wrapping_neg());
                other = std::hint::select_unpredictable(ballot == label, other, ballot);
            },
        );
        (sum, other)
    }
}

pub(super) struct Vote {
    nearest: Pick,
    tables: [Table; 3],
    /// For each input column, the output columns that weigh it.
    influence: Table,
    samples: Samples,
    recount: Recount,
}

impl Vote {
    pub(super) fn new(nearest: Pick, tables: [Table; 3], samples: Samples) -> Result<Self> {
        let label_bytes = samples.from.size() * if samples.colour { samples.channels } else { 1 };
        macro_rules! by_size {
            ($($bytes:literal)*) => {
                match label_bytes {
                    $($bytes => Self::recount::<$bytes> as Recount,)*
                    _ => return Err(Error::Conflict("label mode takes pixels of at most four channels")),
                }
            };
        }
        let recount = by_size!(1 2 3 4 6 8 12 16 24 32);
        Ok(Self { nearest, influence: tables[2].transposed()?, tables, samples, recount })
    }

    /// Revisits the outputs that weigh a column in which `changes` has a byte set.
    fn recount<const N: usize>(&self, sources: &[(&[u8], f64)], changes: &[u8], row: &mut [u8]) {
        let pixel_bytes = self.samples.channels * self.samples.from.size();
        let labels_in_pixel = pixel_bytes / N;
        let (row, _) = row.as_chunks_mut::<N>();
        let source = |nth: usize| {
            sources
                .get(nth)
                .map_or((sources[0].0.as_chunks().0, 0.0), |(row, weight)| (row.as_chunks().0, *weight))
        };
        let sources: Vec<[_; 4]> =
            (0..sources.len()).step_by(4).map(|first| [0, 1, 2, 3].map(|nth| source(first + nth))).collect();
        let mut tally: Vec<([u8; N], f64)> = Vec::new();
        let mut done = 0;
        for (word_at, word) in changes.as_chunks::<8>().0.iter().enumerate() {
            let mut word = u64::from_le_bytes(*word);
            while word != 0 {
                let byte = word.trailing_zeros() / 8;
                word &= !(0xff << (8 * byte));
                let label = (word_at * 8 + byte as usize) / N;
                let column = if labels_in_pixel == 1 { label } else { label / labels_in_pixel };
                let outputs = self.influence.reach(column..column + 1);
                for output in outputs.start.max(done)..outputs.end {
                    for channel in 0..labels_in_pixel {
                        let (taps, winner) =
                            (self.tables[2].row(output), &mut row[output * labels_in_pixel + channel]);
                        let ballots = |taps| Ballots { sources: &sources, taps, labels_in_pixel, channel };
                        match <&[Tap; 2]>::try_from(taps) {
                            // The usual case, spelled out so that its loops unroll.
                            Ok(two) if sources.len() == 1 => self.elect(
                                Ballots { sources: &sources[..1], ..ballots(two) },
                                winner,
                                &mut tally,
                            ),
                            _ => self.elect(ballots(taps), winner, &mut tally),
                        }
                    }
                }
                done = outputs.end;
            }
        }
    }

    /// `winner` comes in as the nearest label, which also wins ties.
    #[inline(always)]
    fn elect<const N: usize>(
        &self,
        ballots: Ballots<N>,
        winner: &mut [u8; N],
        tally: &mut Vec<([u8; N], f64)>,
    ) {
        let nearest = *winner;
        let (support, rival) = ballots.support(nearest);
        if support >= 0.5 - TIE / 2.0 {
            return;
        } else if ballots.support(rival).0 > 0.5 + TIE {
            *winner = rival;
            return;
        }
        // Floats have two zeros, so for them equal bytes are not the whole story.
        let floats = self.samples.from.is_float();
        tally.clear();
        tally.push((nearest, 0.0));
        ballots.for_each(|label, weight| {
            match tally.iter_mut().find(|(other, _)| {
                *other == label || floats && self.order(other, &label) == Some(Ordering::Equal)
            }) {
                Some((_, sum)) => *sum += weight,
                None => tally.push((label, weight)),
            }
        });
        let most = tally.iter().fold(0.0, |most, &(_, sum)| sum.max(most));
        if tally[0].1 < most - TIE {
            let tied = tally.iter().filter(|(_, sum)| *sum >= most - TIE).map(|&(label, _)| label);
            *winner = tied.min_by(|a, b| self.order(a, b).unwrap_or(Ordering::Equal)).unwrap_or(nearest);
        }
    }

    fn order(&self, a: &[u8], b: &[u8]) -> Option<Ordering> {
        with_type!(self.samples.from, T => {
            let read = bytemuck::pod_read_unaligned::<T>;
            a.chunks_exact(size_of::<T>()).map(read).partial_cmp(b.chunks_exact(size_of::<T>()).map(read))
        })
    }
}

impl Kernel for Vote {
    fn tables(&self) -> [&Table; 2] {
        [&self.tables[0], &self.tables[1]]
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        self.nearest.run(input, rows.clone(), output, scratch)?;
        let [depth, height, width] = &self.tables;
        let pixel_bytes = self.samples.channels * self.samples.from.size();
        let (len, stride) = (width.inputs() * pixel_bytes, width.outputs() * pixel_bytes);
        let changes = scratch.rows.set_len(len.next_multiple_of(8))?;
        let mut sources = Vec::new();
        for (row, output) in rows.zip(output.chunks_exact_mut(stride)) {
            let (slice, y) = (row / height.outputs(), row % height.outputs());
            let first_slice = slice / depth.outputs() * depth.inputs();
            sources.clear();
            for near in depth.row(slice % depth.outputs()) {
                let base = (first_slice + near.index as usize) * height.inputs();
                let taps = height.row(y).iter();
                sources.extend(
                    taps.map(|tap| (&input.row(base + tap.index as usize)[..len], near.weight * tap.weight)),
                );
            }
            let [near_depth, near_height] = self.nearest.tables();
            let nearest_slice = first_slice + near_depth.first(slice % depth.outputs());
            let nearest = &input.row(nearest_slice * height.inputs() + near_height.first(y))[..len];
            changes.fill(0);
            mark_changes(changes, nearest, &nearest[pixel_bytes..]);
            // Where rows with half of the weight agree with the nearest, the others cannot outvote it.
            sources.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
            let mut weighed = 0.0;
            for &(source, weight) in &sources {
                if weighed < 0.5 && !std::ptr::eq(source, nearest) {
                    mark_changes(changes, nearest, source);
                }
                weighed += weight;
            }
            (self.recount)(self, &sources, changes, output);
        }
        Ok(())
    }
}

fn mark_changes(changes: &mut [u8], a: &[u8], b: &[u8]) {
    changes.iter_mut().zip(a).zip(b).for_each(|((change, a), b)| *change |= a ^ b);
}
