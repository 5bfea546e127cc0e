//! The nearest modes: a gather of bytes, so that every value is copied exactly.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u8x16};

use super::gathers::{MOST_BYTES, PatternStore, gathers};
use super::interface::{Kernel, Scratch};
use super::lanes::{padded, prefetch_line, vector_bytes};
use super::rows::Rows;
use crate::error::Result;
use crate::memory::{self, Buffer};
use crate::plan::Table;

/// Rows are laid out this many pixels at a time, which bounds the memory that takes.
const PIXELS_AT_ONCE: usize = 4096;
/// Every CPU permutes this many bytes in one step.
const NARROW_BYTES: usize = 16;
/// A row that is repeated is copied from the one above it, unless it is shorter than this.
const SHORTEST_COPY: usize = 256;

/// Where a vector is loaded and stored, and where its pattern is, all in bytes.
#[derive(Default)]
struct Group {
    from: usize,
    to: usize,
    pattern: usize,
}

/// The groups of a row, and their patterns.
#[derive(Default)]
struct Layout {
    /// Empty where pixels are as long as a vector, or the width does not change.
    groups: Vec<Group>,
    /// As far on in each row as any group.
    furthest: Group,
    patterns: Buffer,
    lanes: usize,
}

impl Layout {
    fn new(width: &Table, pixel_bytes: usize, vector_bytes: usize) -> Result<Self> {
        let pixels_in =
            |bytes: usize| (bytes / pixel_bytes).saturating_sub(1) * width.outputs() / width.inputs() + 1;
        // A whole vector takes longer to permute, which is wasted if it holds no more pixels.
        let is_narrow = pixel_bytes <= NARROW_BYTES && pixels_in(vector_bytes) <= pixels_in(NARROW_BYTES);
        let lanes = if is_narrow { NARROW_BYTES } else { vector_bytes };
        let (mut groups, mut patterns) = (Vec::new(), PatternStore::default());
        let mut sources = memory::with_capacity(PIXELS_AT_ONCE.min(width.outputs()) * pixel_bytes)?;
        for start in (0..width.outputs()).step_by(PIXELS_AT_ONCE) {
            let outputs = start..width.outputs().min(start + PIXELS_AT_ONCE);
            let first = width.reach(outputs.clone()).start;
            sources.clear();
            for output in outputs {
                let byte = ((width.first(output) - first) * pixel_bytes) as u32;
                sources.extend(byte..byte + pixel_bytes as u32);
            }
            for gather in gathers(&sources, lanes, lanes) {
                let mut bytes = [0; MOST_BYTES];
                for (byte, &source) in bytes.iter_mut().zip(&sources[gather.outputs.clone()]) {
                    *byte = (source as usize - gather.base) as u8;
                }
                let (from, to) =
                    (first * pixel_bytes + gather.base, start * pixel_bytes + gather.outputs.start);
                memory::push(&mut groups, Group { from, to, pattern: patterns.add(&bytes[..lanes])? })?;
            }
        }
        let most = |place: fn(&Group) -> usize| groups.iter().map(place).max().unwrap_or(0);
        let furthest = Group { from: most(|group| group.from), to: most(|group| group.to), pattern: 0 };
        Ok(Self { groups, furthest, patterns: patterns.finish()?, lanes })
    }

    /// `from` and `to` may run on past their rows, and more of `to` may be overwritten. `next` is asked
    /// for meanwhile, since the hardware cannot foresee a jump between rows.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn gather<S: Simd, V>(&self, simd: S, from: &[u8], next: &[u8], to: &mut [u8])
    where
        V: SimdBase<S, Element = u8, ByteVector = V>,
    {
        let (lanes, patterns) = (V::LEN, &self.patterns[..]);
        assert!(lanes == self.lanes);
        let overruns = |group: &Group| group.from + lanes > from.len() || group.to + lanes > to.len();
        let whole = match overruns(&self.furthest) {
            true => self.groups.iter().take_while(|group| !overruns(group)).count(),
            false => self.groups.len(),
        };
        let (whole, rest) = self.groups.split_at(whole);
        for group in whole {
            prefetch_line(next, group.from);
            // SAFETY: the group overruns neither row, and each pattern is as long as a vector.
            unsafe {
                let window = V::from_slice(simd, from.get_unchecked(group.from..group.from + lanes));
                let pattern =
                    V::from_slice(simd, patterns.get_unchecked(group.pattern..group.pattern + lanes));
                window.swizzle_dyn(pattern).store_slice(to.get_unchecked_mut(group.to..group.to + lanes));
            }
        }
        // Only the end of a buffer is left.
        for group in rest {
            let len = lanes.min(to.len() - group.to);
            let window = V::from_slice(simd, &padded::<u8, MOST_BYTES>(&from[group.from..])[..lanes]);
            let vector = window.swizzle_dyn(V::from_slice(simd, &patterns[group.pattern..][..lanes]));
            to[group.to..][..len].copy_from_slice(&vector.as_slice()[..len]);
        }
    }
}

pub(super) struct Pick {
    level: Level,
    tables: [Table; 3],
    pixel_bytes: usize,
    layout: Layout,
}

impl Pick {
    pub(super) fn new(level: Level, tables: [Table; 3], pixel_bytes: usize) -> Result<Self> {
        let layout = match !tables[2].is_identity() && pixel_bytes < vector_bytes(level) {
            true => Layout::new(&tables[2], pixel_bytes, vector_bytes(level))?,
            false => Layout::default(),
        };
        Ok(Self { level, tables, pixel_bytes, layout })
    }

    /// The input row of each output row from `start` on.
    fn sources(&self, start: usize) -> impl Iterator<Item = usize> {
        let [depth, height, _] = &self.tables;
        let first_row = |slice: usize| {
            (slice / depth.outputs() * depth.inputs() + depth.first(slice % depth.outputs()))
                * height.inputs()
        };
        let (mut slice, mut y) = (start / height.outputs(), start % height.outputs());
        let mut base = first_row(slice);
        std::iter::repeat_with(move || {
            if y == height.outputs() {
                (slice, y) = (slice + 1, 0);
                base = first_row(slice);
            }
            y += 1;
            base + height.first(y - 1)
        })
    }

    /// As `Layout::gather`.
    #[inline(always)]
    fn pick_row<S: Simd>(&self, simd: S, from: &[u8], next: &[u8], to: &mut [u8]) {
        let (width, pixel) = (&self.tables[2], self.pixel_bytes);
        match self.layout.lanes {
            0 if width.is_identity() => {
                let len = width.outputs() * pixel;
                to[..len].copy_from_slice(&from[..len]);
            }
            0 => {
                for (output, to) in to.chunks_exact_mut(pixel).take(width.outputs()).enumerate() {
                    to.copy_from_slice(&from[width.first(output) * pixel..][..pixel]);
                }
            }
            NARROW_BYTES => self.layout.gather::<S, u8x16<S>>(simd, from, next, to),
            _ => self.layout.gather::<S, S::u8s>(simd, from, next, to),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd>(&self, simd: S, input: &Rows, rows: Range<usize>, output: &mut [u8]) {
        let stride = output.len() / rows.len();
        let (mut sources, mut above) = (self.sources(rows.start).take(rows.len()).peekable(), None);
        let mut start = 0;
        while let Some(source) = sources.next() {
            if above.replace(source) == Some(source) && stride >= SHORTEST_COPY {
                output.copy_within(start - stride..start, start);
            } else {
                let next = *sources.peek().unwrap_or(&source);
                self.pick_row(simd, input.row(source), input.row(next), &mut output[start..]);
            }
            start += stride;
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
