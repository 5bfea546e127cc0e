//! Where the scores of each class lie, and how some rows of them are fetched.

use std::ops::Range;

use crate::error::Error;
use crate::memory::Buffer;
use crate::sample::DType;

/// So many pixels of a hundred classes stay in the first-level cache while they are taken apart.
const PIXELS_AT_ONCE: usize = 64;

/// Fills a buffer with the bytes from a position on.
pub(crate) type Read<'a, E> = &'a dyn Fn(usize, &mut [u8]) -> Result<(), E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClassAxis {
    /// `[planes, depth, height, width, classes]`.
    Last,
    /// `[planes / apart, classes, apart, depth, height, width]`.
    Before { apart: usize },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scores {
    pub dtype: DType,
    pub classes: usize,
    /// Those of the mask.
    pub planes: usize,
    pub axis: ClassAxis,
    /// Whether the lowest stored value is the highest score, as under a negative slope.
    pub is_reversed: bool,
    /// A stored value that counts as NaN.
    pub missing: Option<f64>,
}

/// Memory for the scores as they are stored.
#[derive(Default)]
pub(super) struct Fetched {
    interleaved: Buffer,
    by_class: Buffer,
}

impl Scores {
    /// Hands `take` each class with its scores at these `positions` of a `plane` of `plane_len` positions.
    pub(super) fn for_each_class<E: From<Error>>(
        &self,
        read: Read<E>,
        [plane, plane_len]: [usize; 2],
        positions: Range<usize>,
        fetched: &mut Fetched,
        mut take: impl FnMut(usize, &[u8]) -> Result<(), Error>,
    ) -> Result<(), E> {
        let (size, class_bytes) = (self.dtype.size(), positions.len() * self.dtype.size());
        match self.axis {
            ClassAxis::Before { apart } => (0..self.classes).try_for_each(|class| {
                let plane = (plane / apart * self.classes + class) * apart + plane % apart;
                let scores = fetched.by_class.set_len(class_bytes)?;
                read((plane * plane_len + positions.start) * size, scores)?;
                Ok(take(class, scores)?)
            }),
            ClassAxis::Last => {
                let pixels = fetched.interleaved.set_len(self.classes * class_bytes)?;
                read((plane * plane_len + positions.start) * self.classes * size, pixels)?;
                let by_class = fetched.by_class.set_len(pixels.len())?;
                match size {
                    1 => deinterleave::<1>(pixels, by_class, self.classes),
                    2 => deinterleave::<2>(pixels, by_class, self.classes),
                    4 => deinterleave::<4>(pixels, by_class, self.classes),
                    _ => deinterleave::<8>(pixels, by_class, self.classes),
                }
                let mut classes = by_class.chunks(class_bytes).enumerate();
                Ok(classes.try_for_each(|(class, scores)| take(class, scores))?)
            }
        }
    }

    /// The memory that `for_each_class` takes for each position.
    pub(super) fn fetched_bytes(&self) -> usize {
        self.dtype.size() * if self.axis == ClassAxis::Last { 2 * self.classes } else { 1 }
    }
}

fn deinterleave<const SIZE: usize>(pixels: &[u8], by_class: &mut [u8], classes: usize) {
    let (pixels, by_class) = (pixels.as_chunks::<SIZE>().0, by_class.as_chunks_mut::<SIZE>().0);
    let count = pixels.len() / classes;
    for (nth, block) in pixels.chunks(PIXELS_AT_ONCE * classes).enumerate() {
        for class in 0..classes {
            let scores = &mut by_class[class * count + nth * PIXELS_AT_ONCE..];
            scores.iter_mut().zip(block.chunks_exact(classes)).for_each(|(to, pixel)| *to = pixel[class]);
        }
    }
}
