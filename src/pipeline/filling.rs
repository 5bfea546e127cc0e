//! Has the workers of a pipeline put their own bands into one block of memory, since touching new
//! pages takes as long as many resizes do.

use std::sync::Mutex;

use anyhow::Result;

use super::Pipeline;
use super::lock::lock;
use crate::format::{Band, Pump};

impl Pipeline<'_> {
    /// `output` has the size of the result.
    pub(crate) fn fill(&mut self, output: &mut [u8]) -> Result<()> {
        let unwritten = Mutex::new(vec![(0, output)]);
        let copy = |band: &mut Band| {
            let part = take(&mut lock(&unwritten), band.position(), band.samples.len());
            part.copy_from_slice(&band.samples);
            Ok(())
        };
        self.pump(1, &copy, &mut |_| Ok(()))
    }
}

/// Cuts `len` bytes out of the one of `gaps` that holds `position`. Each gap comes with its own position.
fn take<'a>(gaps: &mut Vec<(usize, &'a mut [u8])>, position: usize, len: usize) -> &'a mut [u8] {
    let found = gaps.iter().position(|(start, gap)| (*start..start + gap.len()).contains(&position));
    let (start, gap) = gaps.swap_remove(found.expect("each band comes once"));
    let (before, rest) = gap.split_at_mut(position - start);
    let (part, after) = rest.split_at_mut(len);
    gaps.extend([(start, before), (position + len, after)].into_iter().filter(|(_, gap)| !gap.is_empty()));
    part
}
