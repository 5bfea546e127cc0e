//! Hands the filtering to the GPU. Samples are widened on their way there and rounded on their
//! way back by the two stages of an unchanged resize, which also do all of their `Treatment`.

use std::ops::Range;
use std::sync::Arc;

use super::{Kernel, Resampler, Rows, Samples, Scratch, Stage, Treatment};
use crate::error::Result;
use crate::gpu::Chain;
use crate::memory;
use crate::plan::{Method, Operator, Table};
use crate::sample::DType;

pub(super) struct Offload {
    pub chain: Arc<Chain>,
    tables: [Table; 3],
    widen: Resampler,
    narrow: Resampler,
}

impl Offload {
    pub(super) fn new(operator: &Operator, samples: Samples, treatment: &Treatment) -> Result<Self> {
        let unchanged = |lengths: [usize; 3], samples: Samples, stage: Stage| {
            let samples = Samples { planes: samples.planes * lengths[0] * lengths[1], ..samples };
            let operator = Operator::identity([1, 1, lengths[2]], Method::Blend);
            Resampler::new(&operator, samples, Treatment { stage, ..treatment.clone() })
        };
        let (input, output) = operator.lengths();
        Ok(Self {
            chain: Arc::new(Chain::new(operator, treatment.working_channels(samples.channels))?),
            tables: operator.tables(false)?,
            widen: unchanged(input, Samples { to: DType::F32, ..samples }, Stage::First)?,
            narrow: unchanged(output, Samples { from: DType::F32, ..samples }, Stage::Second)?,
        })
    }
}

impl Kernel for Offload {
    fn tables(&self) -> [&Table; 2] {
        [&self.tables[0], &self.tables[1]]
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        let (card, slab_rows, row_bytes) =
            (self.chain.card, self.chain.slab_rows(), self.narrow.output_row_bytes);
        for (start, output) in rows.step_by(slab_rows).zip(output.chunks_mut(slab_rows * row_bytes)) {
            let slab = start..start + output.len() / row_bytes;
            let weighed = crate::plan::rows_read(self.tables(), slab.clone());
            let result = self.chain.run_slab(slab.clone(), &mut |asked| {
                // The card may ask for rows that have no weight, and `input` need not hold those.
                let (row, there) = (
                    self.widen.output_row_bytes / 4,
                    asked.start.max(weighed.start)..asked.end.min(weighed.end),
                );
                let mut samples = memory::zeroed::<f32>(asked.len() * row)?;
                if !there.is_empty() {
                    let part = &mut samples[(there.start - asked.start) * row..][..there.len() * row];
                    self.widen.run(input, there, bytemuck::cast_slice_mut(part), scratch)?;
                }
                card.upload(samples)
            })?;
            card.download(&result, |bytes| {
                self.narrow.run(
                    &Rows::whole(&bytes, start, self.narrow.input_row_bytes),
                    slab,
                    output,
                    scratch,
                )
            })??;
        }
        Ok(())
    }
}
