//! Label mode: each output takes the value whose linear weights sum highest.
//!
//! A band starts as `nearest-exact`, which is already right wherever a neighbourhood holds one
//! value. Only outputs beside a change of value are put to the vote, and a vote looks at their
//! few neighbours alone, so its cost does not depend on the number of labels. Where no axis
//! shrinks, `pieces` can overrule it.

use std::ops::Range;

use fearless_simd::Level;

use super::interface::{Kernel, Samples, Scratch};
use super::pick::Pick;
use super::pieces::Guard;
use super::rows::Rows;
use super::tally::{TIE, Tally};
use crate::error::{Error, Result};
use crate::memory;
use crate::plan::{Operator, Table, Tap};
use crate::sample::with_label_size;

/// No other label can beat one with this much weight.
pub(super) const HALF: f64 = 0.5 - TIE / 2.0;

/// `Vote::recount`, for one size of label.
type Recount = fn(&Vote, &Rows, Range<usize>, &mut [u8], &mut [u8]) -> Result<()>;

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

    /// `nearest` wins ties.
    #[inline(always)]
    fn winner(self, nearest: [u8; N], tally: &mut Tally<N>) -> Result<[u8; N]> {
        let (support, rival) = self.support(nearest);
        if support >= HALF {
            return Ok(nearest);
        } else if self.support(rival).0 > 0.5 + TIE {
            return Ok(rival);
        }
        let mut counted = tally.start(nearest);
        self.for_each(|label, weight| {
            if counted.is_ok() {
                counted = tally.add(label, weight);
            }
        });
        counted.map(|()| tally.winner())
    }
}

/// The input rows that one output row weighs.
#[derive(Default)]
struct Voters<'a, const N: usize> {
    /// The heaviest comes first, and they are filled up to a multiple of four.
    rows: Vec<WeightedRow<'a, N>>,
    nearest: WeightedRow<'a, N>,
    /// The first slice of their plane.
    first_slice: usize,
    /// The slice within the plane, and the row within the slice, of `nearest`.
    place: [usize; 2],
}

impl<'a, const N: usize> Voters<'a, N> {
    fn others(&self) -> impl Iterator<Item = WeightedRow<'a, N>> {
        self.rows.iter().copied().filter(|(row, _)| !std::ptr::eq(*row, self.nearest.0))
    }

    /// Sets a byte of `changes` in each column that a label may lose an output over.
    fn mark_changes(&self, changes: &mut [u8], labels_in_pixel: usize) {
        let nearest = self.nearest.0.as_flattened();
        let mut mark = |other: &[u8]| {
            changes.iter_mut().zip(nearest).zip(other).for_each(|((change, a), b)| *change |= a ^ b);
        };
        mark(&nearest[labels_in_pixel * N..]);
        // Where rows with half of the weight agree with the nearest, the others cannot outvote it.
        let mut weighed = self.nearest.1;
        for (row, weight) in self.others() {
            if weighed >= 0.5 {
                break;
            }
            mark(row.as_flattened());
            weighed += weight;
        }
    }

    /// Two rows, either of which brings the nearest one's weight up to `needed`, if there are any.
    fn allies(&self, needed: f64) -> Option<[&'a [[u8; N]]; 2]> {
        let mut allies = self.others().take(2).filter(|(_, weight)| self.nearest.1 + weight >= needed);
        let first = allies.next()?;
        Some([first.0, allies.next().unwrap_or(first).0])
    }
}

pub(super) struct Vote {
    nearest: Pick,
    tables: [Table; 3],
    /// For each input column, the output columns that weigh it.
    influence: Table,
    /// The nearest input column of each output column.
    columns: Vec<u32>,
    /// A label wins if rows of this weight hold it in the nearest column, whatever the other columns hold.
    decisive_weight: f64,
    guard: Option<Guard>,
    samples: Samples,
    labels_in_pixel: usize,
    recount: Recount,
}

impl Vote {
    pub(super) fn new(level: Level, operator: &Operator, samples: Samples) -> Result<Self> {
        let pixel_bytes = samples.from.size() * samples.channels;
        let labels_in_pixel = if samples.colour { 1 } else { samples.channels };
        let recount = with_label_size!(pixel_bytes / labels_in_pixel, N => Self::recount::<N> as Recount)
            .ok_or(Error::Conflict("label mode takes pixels of at most four channels"))?;
        let (tables, nearest) = (operator.tables(true)?, operator.nearest_tables()?);
        let mut columns = memory::with_capacity(nearest[2].outputs())?;
        columns.extend((0..nearest[2].outputs()).map(|output| nearest[2].first(output) as u32));
        let weight_of_nearest = |(output, &column): (usize, &u32)| {
            tables[2].row(output).iter().find(|tap| tap.index == column).map_or(0.0, |tap| tap.weight)
        };
        Ok(Self {
            decisive_weight: HALF / columns.iter().enumerate().map(weight_of_nearest).fold(1.0, f64::min),
            guard: (!operator.shrinks()).then(|| Guard::new(&nearest, &tables, samples.from)).transpose()?,
            nearest: Pick::new(level, nearest, pixel_bytes)?,
            influence: tables[2].transposed()?,
            tables,
            columns,
            samples,
            labels_in_pixel,
            recount,
        })
    }

    /// Corrects `output`, which holds the nearest labels of `rows`. `changes` has room for an input row.
    fn recount<const N: usize>(
        &self,
        input: &Rows,
        rows: Range<usize>,
        output: &mut [u8],
        changes: &mut [u8],
    ) -> Result<()> {
        let (mut voters, mut tally) = (Voters::<N>::default(), Tally::new(self.samples.from));
        let outputs = output.as_chunks_mut().0.chunks_exact_mut(self.columns.len() * self.labels_in_pixel);
        for (row, output) in rows.zip(outputs) {
            self.find_voters(input, row, &mut voters)?;
            if voters.nearest.1 < self.decisive_weight {
                changes.fill(0);
                voters.mark_changes(changes, self.labels_in_pixel);
                self.recount_row(input, &voters, changes, output, &mut tally)?;
            }
        }
        Ok(())
    }

    fn find_voters<'a, const N: usize>(
        &self,
        input: &Rows<'a>,
        row: usize,
        voters: &mut Voters<'a, N>,
    ) -> Result<()> {
        let ([depth, height, width], [near_depth, near_height]) = (&self.tables, self.nearest.tables());
        let (slice, y) = (row / height.outputs(), row % height.outputs());
        let (first_slice, z) = (slice / depth.outputs() * depth.inputs(), slice % depth.outputs());
        let labels = |[z, y]: [usize; 2]| {
            let row = input.row((first_slice + z) * height.inputs() + y);
            &row.as_chunks::<N>().0[..width.inputs() * self.labels_in_pixel]
        };
        (voters.first_slice, voters.place) = (first_slice, [near_depth.first(z), near_height.first(y)]);
        voters.nearest = (labels(voters.place), 0.0);
        voters.rows.clear();
        let count = (depth.row(z).len() * height.row(y).len()).next_multiple_of(4);
        memory::reserve(&mut voters.rows, count)?;
        for slice in depth.row(z) {
            for row in height.row(y) {
                let (place, weight) = ([slice.index as usize, row.index as usize], slice.weight * row.weight);
                voters.rows.push((labels(place), weight));
                if place == voters.place {
                    voters.nearest.1 = weight;
                }
            }
        }
        voters.rows.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        voters.rows.resize(count, (voters.rows[0].0, 0.0));
        Ok(())
    }

    fn recount_row<const N: usize>(
        &self,
        input: &Rows,
        voters: &Voters<N>,
        changes: &[u8],
        output: &mut [[u8; N]],
        tally: &mut Tally<N>,
    ) -> Result<()> {
        let (labels_in_pixel, allies) = (self.labels_in_pixel, voters.allies(self.decisive_weight));
        let (mut surroundings, mut last_ruling) = (None, None);
        // A voxel's outputs are neighbours, and mostly ask the same.
        let mut is_allowed = |guard, column, channel, winner| match last_ruling {
            Some((asked, allowed)) if asked == (column, channel, winner) => allowed,
            _ => {
                let around = surroundings
                    .get_or_insert_with(|| Guard::around(guard, input, voters.first_slice, voters.place));
                let allowed = around.allows(column, [channel, labels_in_pixel], winner);
                last_ruling = Some(((column, channel, winner), allowed));
                allowed
            }
        };
        for x in self.outputs_to_recount::<N>(changes) {
            let column = self.columns[x] as usize;
            for channel in 0..labels_in_pixel {
                let (label, at) =
                    (&mut output[x * labels_in_pixel + channel], column * labels_in_pixel + channel);
                if allies.is_some_and(|[first, second]| (first[at] == *label) | (second[at] == *label)) {
                    continue;
                }
                let winner = self.elect(voters, x, channel, *label, tally)?;
                if winner != *label
                    && self.guard.as_ref().is_none_or(|guard| is_allowed(guard, column, channel, winner))
                {
                    *label = winner;
                }
            }
        }
        Ok(())
    }

    /// The output columns that weigh a column in which `changes` has a byte set, each once.
    #[inline(always)]
    fn outputs_to_recount<const N: usize>(&self, changes: &[u8]) -> impl Iterator<Item = usize> {
        let (mut searched, mut outputs) = (0, 0..0);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                while outputs.is_empty() {
                    let label = first_set(changes, searched)? / N;
                    let column = if self.labels_in_pixel == 1 { label } else { label / self.labels_in_pixel };
                    searched = (column + 1) * self.labels_in_pixel * N;
                    let weighing = self.influence.reach(column..column + 1);
                    outputs = weighing.start.max(outputs.end)..weighing.end;
                }
                outputs.next()
            },
        )
    }

    /// The winner at output column `x`.
    #[inline(always)]
    fn elect<const N: usize>(
        &self,
        voters: &Voters<N>,
        x: usize,
        channel: usize,
        nearest: [u8; N],
        tally: &mut Tally<N>,
    ) -> Result<[u8; N]> {
        let (sources, taps) = (voters.rows.as_chunks::<4>().0, self.tables[2].row(x));
        let ballots = Ballots { sources, taps, labels_in_pixel: self.labels_in_pixel, channel };
        match (sources, taps) {
            // The usual case, spelled out so that its loops unroll.
            ([_], [_, _]) => {
                Ballots { sources: &sources[..1], taps: &taps[..2], ..ballots }.winner(nearest, tally)
            }
            _ => ballots.winner(nearest, tally),
        }
    }
}

impl Kernel for Vote {
    fn tables(&self) -> [&Table; 2] {
        self.guard.as_ref().map_or([&self.tables[0], &self.tables[1]], |guard| guard.tables.each_ref())
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        self.nearest.run(input, rows.clone(), output, scratch)?;
        let row_bytes = self.tables[2].inputs() * self.samples.channels * self.samples.from.size();
        (self.recount)(self, input, rows, output, scratch.rows.set_len(row_bytes + WORD_BYTES)?)
    }
}

const WORD_BYTES: usize = size_of::<u128>();

/// The first byte from `start` on that is not zero. `bytes` end in a word of zeros.
#[inline(always)]
fn first_set(bytes: &[u8], start: usize) -> Option<usize> {
    let words = bytes[start..].as_chunks::<WORD_BYTES>().0.iter().map(|word| u128::from_le_bytes(*word));
    let (nth, word) = words.enumerate().find(|&(_, word)| word != 0)?;
    Some(start + nth * WORD_BYTES + word.trailing_zeros() as usize / 8)
}
