//! The nearest modes: a gather of bytes, so that every value is copied exactly.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::gathers::{MOST_BYTES, PatternStore, gathers};
use super::interface::{Kernel, Scratch};
use super::lanes::{padded, vector_bytes};
use super::rows::Rows;
use crate::error::Result;
use crate::memory::{self, Buffer};
use crate::plan::Table;

/// Rows are laid out this many pixels at a time, which bounds the memory that takes.
const PIXELS_AT_ONCE: usize = 4096;

struct Group {
    from: usize,
    to: usize,
    pattern: usize,
}

pub(super) struct Pick {
    level: Level,
    tables: [Table; 3],
    pixel_bytes: usize,
    /// Empty where pixels are as long as a vector, or the width does not change.
    groups: Vec<Group>,
    /// `MOST_BYTES` for each.
    patterns: Buffer,
    same_width: bool,
}

/// The groups of a row, and their patterns.
fn lay_out(width: &Table, pixel_bytes: usize, lanes: usize) -> Result<(Vec<Group>, Buffer)> {
    let (mut groups, mut patterns) = (Vec::new(), PatternStore::default());
    let mut sources = memory::with_capacity(PIXELS_AT_ONCE.min(width.outputs()) * pixel_bytes)?;
    for start in (0..width.outputs()).step_by(PIXELS_AT_ONCE) {
        let first = width.first(start);
        sources.clear();
        for output in start..width.outputs().min(start + PIXELS_AT_ONCE) {
            let byte = ((width.first(output) - first) * pixel_bytes) as u32;
            sources.extend(byte..byte + pixel_bytes as u32);
        }
        for gather in gathers(&sources, 1, 1, lanes, lanes) {
            let (from, to) = (first * pixel_bytes + gather.base, start * pixel_bytes + gather.outputs.start);
            memory::push(
                &mut groups,
                Group { from, to, pattern: patterns.add(&gather.bytes)? / MOST_BYTES },
            )?;
        }
    }
    Ok((groups, patterns.finish()?))
}

impl Pick {
    pub(super) fn new(level: Level, tables: [Table; 3], pixel_bytes: usize) -> Result<Self> {
        let (width, lanes) = (&tables[2], vector_bytes(level));
        let same_width = width.is_identity();
        let (groups, patterns) = match !same_width && pixel_bytes < lanes {
            true => lay_out(width, pixel_bytes, lanes)?,
            false => (Vec::new(), Buffer::zeroed(0)?),
        };
        Ok(Self { level, tables, pixel_bytes, groups, patterns, same_width })
    }

    /// `from` and `to` may run on past their rows, and more of `to` may be overwritten.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, from: &[u8], to: &mut [u8]) {
        let (width, lanes, pixel) = (&self.tables[2], S::u8s::LEN, self.pixel_bytes);
        if self.same_width {
            let len = width.outputs() * pixel;
            to[..len].copy_from_slice(&from[..len]);
        } else if self.groups.is_empty() {
            for (output, to) in to.chunks_exact_mut(pixel).take(width.outputs()).enumerate() {
                to.copy_from_slice(&from[width.first(output) * pixel..][..pixel]);
            }
        }
        let patterns = self.patterns.as_chunks::<MOST_BYTES>().0;
        for group in &self.groups {
            let window = match from.get(group.from..group.from + lanes) {
                Some(window) => S::u8s::from_slice(simd, window),
                None => S::u8s::from_slice(simd, &padded::<u8, MOST_BYTES>(&from[group.from..])[..lanes]),
            };
            let picked = window.swizzle_dyn(S::u8s::from_slice(simd, &patterns[group.pattern][..lanes]));
            match to.get_mut(group.to..group.to + lanes) {
                Some(to) => picked.store_slice(to),
                None => {
                    let to = &mut to[group.to..];
                    to.copy_from_slice(&picked.as_slice()[..to.len()]);
                }
            }
        }
    }

    #[inline(always)]
    fn run_with<S: Simd>(&self, simd: S, input: &Rows, rows: Range<usize>, output: &mut [u8]) {
        let [depth, height, _] = &self.tables;
        let stride = output.len() / rows.len();
        let first_row = |slice: usize| {
            (slice / depth.outputs() * depth.inputs() + depth.first(slice % depth.outputs()))
                * height.inputs()
        };
        let (mut slice, mut y) = (rows.start / height.outputs(), rows.start % height.outputs());
        let mut base = first_row(slice);
        for row in 0..rows.len() {
            self.gather(simd, input.row(base + height.first(y)), &mut output[row * stride..]);
            y += 1;
            if y == height.outputs() {
                (slice, y) = (slice + 1, 0);
                base = first_row(slice);
            }
        }
    }
}

impl Kernel for Pick {
    fn tables(&self) -> [&Table; 2] {
        [&self.tables[0], &self.tables[1]]
    }

    fn run(&self, input: &Rows, rows: Range<usize>, output: &mut [u8], _: &mut Scratch) -> Result<()> {
        dispatch!(self.level, simd => self.run_with(simd, input, rows, output));
        Ok(())
    }
}
