//! Hands the filtering to the GPU. Samples are widened on their way there and rounded on their
//! way back by the two stages of an unchanged resize, which also do all of their `Treatment`.

use std::ops::Range;

use fearless_simd::Level;

use super::cpu::converter;
use super::interface::{Kernel, Samples, Scratch, convert};
use super::rows::Rows;
use super::treat::Treatment;
use crate::error::Result;
use crate::gpu::Chain;
use crate::memory;
use crate::plan::{Operator, Table};
use crate::sample::DType;

pub(super) struct Offload {
    chain: Chain,
    tables: [Table; 3],
    /// Of the pixels on the card.
    channels: usize,
    widen: Box<dyn Kernel>,
    narrow: Box<dyn Kernel>,
}

impl Offload {
    pub(super) fn new(
        level: Level,
        operator: &Operator,
        samples: Samples,
        treatment: &Treatment,
    ) -> Result<Self> {
        let unchanged = |lengths: [usize; 3], samples: Samples, treatment: Treatment| {
            let planes = samples.planes * lengths[0] * lengths[1];
            converter(level, lengths[2], Samples { planes, ..samples }, treatment)
        };
        let ((input, output), [before, after]) = (operator.lengths(), treatment.split());
        let (channels, back) =
            (treatment.working_channels(samples.channels), Samples { from: DType::F32, ..samples });
        Ok(Self {
            chain: Chain::new(operator, channels)?,
            tables: operator.tables(false)?,
            channels,
            widen: unchanged(input, Samples { to: DType::F32, ..samples }, before)?,
            narrow: match treatment.marks_missing {
                true => unchanged(output, Samples { channels, ..back }, Treatment::default())?,
                false => unchanged(output, back, after)?,
            },
        })
    }
}

impl Kernel for Offload {
    fn tables(&self) -> [&Table; 2] {
        [&self.tables[0], &self.tables[1]]
    }

    fn chain(&self) -> Option<&Chain> {
        Some(&self.chain)
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        let (card, slab_rows, row_bytes) =
            (self.chain.card, self.chain.slab_rows(), output.len() / rows.len());
        for (start, output) in rows.step_by(slab_rows).zip(output.chunks_mut(slab_rows * row_bytes)) {
            let slab = start..start + output.len() / row_bytes;
            let weighed = crate::plan::rows_read(self.tables(), slab.clone());
            let result = self.chain.run_slab(slab.clone(), &mut |asked| {
                // The card may ask for rows that have no weight, and `input` need not hold those.
                let (row, there) = (
                    self.tables[2].inputs() * self.channels,
                    asked.start.max(weighed.start)..asked.end.min(weighed.end),
                );
                let mut samples = memory::zeroed::<f32>(asked.len() * row)?;
                if !there.is_empty() {
                    let part = &mut samples[(there.start - asked.start) * row..][..there.len() * row];
                    self.widen.run(input, there, bytemuck::cast_slice_mut(part), scratch)?;
                }
                card.upload(samples)
            })?;
            let len = slab.len() * self.tables[2].outputs() * self.channels * size_of::<f32>();
            card.download(&result, |bytes| convert(&*self.narrow, &bytes[..len], slab, output, scratch))??;
        }
        Ok(())
    }
}
