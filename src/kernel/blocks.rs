//! A table laid out for `sum`: neighbouring outputs form a block, which loads each input once.

use std::ops::Range;

use super::gathers::MOST_BYTES;
use super::lanes::Real;
use crate::error::Result;
use crate::memory;
use crate::plan::{Table, Tap};

pub(super) const MOST_OUTPUTS: usize = 4;

/// How many outputs have their sums in registers at once. The widest vectors come with more registers.
pub(super) const fn outputs_in_registers(vector_bytes: usize) -> usize {
    if vector_bytes == MOST_BYTES { MOST_OUTPUTS } else { 2 }
}

/// One input of a block.
#[derive(Clone, Copy)]
pub(super) struct Term<F> {
    pub input: u32,
    /// A bit for each output that weighs it. The others must skip it, since it may be a NaN.
    pub users: u32,
    pub weights: [F; MOST_OUTPUTS],
}

pub(super) struct Blocks<F> {
    pub inputs: usize,
    pub outputs: usize,
    /// The outputs in a block, a power of two.
    pub size: usize,
    /// The widest reach of one block.
    pub span: usize,
    ends: Vec<usize>,
    terms: Vec<Term<F>>,
}

/// Appends a term for each input of the `rows` of one block.
#[inline(always)]
fn merge<F: Real, const SIZE: usize>(mut rows: [&[Tap]; SIZE], gain: f64, terms: &mut Vec<Term<F>>) {
    while let Some(input) = rows.iter().filter_map(|row| Some(row.first()?.index)).min() {
        let mut term = Term { input, users: 0, weights: [F::default(); MOST_OUTPUTS] };
        for (output, row) in rows.iter_mut().enumerate() {
            if let Some((tap, rest)) = row.split_first().filter(|(tap, _)| tap.index == input) {
                term.users |= 1 << output;
                (term.weights[output], *row) = (F::nearest(tap.weight * gain), rest);
            }
        }
        terms.push(term);
    }
}

impl<F: Real> Blocks<F> {
    /// `gain` is a power of two that multiplies every weight.
    pub(super) fn new(table: &Table, size: usize, gain: f64) -> Result<Self> {
        let outputs = table.outputs();
        let blocks = (0..outputs).step_by(size).map(|first| first..outputs.min(first + size));
        let reaches = blocks.clone().map(|block| table.reach(block).len());
        let mut terms = memory::with_capacity(table.tap_count().min(reaches.clone().sum()))?;
        let mut ends = memory::with_capacity(blocks.len() + 1)?;
        ends.push(0);
        for block in blocks {
            let mut rows = [&[][..]; MOST_OUTPUTS];
            rows.iter_mut().zip(block).for_each(|(row, output)| *row = table.row(output));
            match size {
                1 => merge([rows[0]], gain, &mut terms),
                2 => merge([rows[0], rows[1]], gain, &mut terms),
                _ => merge(rows, gain, &mut terms),
            }
            ends.push(terms.len());
        }
        Ok(Self { inputs: table.inputs(), outputs, size, span: reaches.max().unwrap_or(0), ends, terms })
    }

    /// The terms of the block that `output` is in, in rising order.
    #[inline(always)]
    pub(super) fn terms(&self, output: usize) -> &[Term<F>] {
        let block = output >> self.size.trailing_zeros();
        &self.terms[self.ends[block]..self.ends[block + 1]]
    }

    /// `rows` of the repeated axis, less an unfinished block at their end unless that is `last`.
    pub(super) fn finished(&self, rows: Range<usize>, last: usize) -> Range<usize> {
        let unfinished = if rows.end == last { 0 } else { (rows.end % self.outputs) & (self.size - 1) };
        rows.start..(rows.end - unfinished).max(rows.start)
    }

    /// How many outputs its block has from `output` on.
    #[inline(always)]
    pub(super) fn left_in_block(&self, output: usize) -> usize {
        (self.size - (output & (self.size - 1))).min(self.outputs - output)
    }

    /// Cuts `rows` between blocks, into runs of at most `most`, which is no less than a block.
    pub(super) fn runs(&self, mut rows: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let run = self.finished(rows.start..rows.end.min(rows.start + most), rows.end);
            rows.start = run.end;
            (!run.is_empty()).then_some(run)
        })
    }
}
