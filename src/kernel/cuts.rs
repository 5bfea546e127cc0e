//! The ways to cut a row into groups for `permute`, and what each costs.

use super::gathers::{Gather, MOST_BYTES, gathers};
use super::lanes::Real;
use crate::sample::DType;

/// AVX2's vectors, which permute cheaply only within their halves.
pub(super) const HALVED_BYTES: usize = 32;

/// What a lane holds after the permute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Real,
    /// An 8- or 16-bit integer, for f32 sums.
    Integer(DType),
    /// The u8 samples of two neighbouring taps. Weights must be whole numbers.
    Pair,
}

impl Lane {
    /// How rows of this type can be permuted into vectors of `F`, if at all.
    pub(super) fn reading<F: Real>(from: DType) -> Option<Self> {
        match from.size() {
            _ if from == F::DTYPE => Some(Self::Real),
            1 | 2 if F::DTYPE == DType::F32 && !from.is_float() => Some(Self::Integer(from)),
            _ => None,
        }
    }

    pub(super) fn sample_bytes<F: Real>(self) -> usize {
        match self {
            Self::Real => size_of::<F>(),
            Self::Integer(from) => from.size(),
            Self::Pair => 1,
        }
    }

    /// The taps that one step adds.
    pub(super) fn taps(self) -> usize {
        if self == Self::Pair { 2 } else { 1 }
    }

    /// How many bytes up its lane a sample sits. A signed one goes to the top, which keeps its sign;
    /// the weights undo that power of two exactly.
    pub(super) fn shift(self) -> usize {
        match self {
            Self::Integer(from) if from.bounds().0 < 0.0 => size_of::<i32>() - from.size(),
            _ => 0,
        }
    }

    /// A bit for each byte of a vector that holds part of a sample.
    pub(super) fn kept_bytes(self) -> u64 {
        /// The first byte of each 32-bit lane.
        const EACH_LANE: u64 = 0x1111_1111_1111_1111;
        EACH_LANE
            * match self {
                Self::Real => 0b1111,
                Self::Integer(from) => ((1 << from.size()) - 1) << self.shift(),
                Self::Pair => 0b0101,
            }
    }
}

/// What a group permutes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Load {
    One,
    /// Two vectors in a row, which reach twice as far. AVX-512 picks from both in one step.
    Two,
    /// Half a vector for each half of the lanes.
    Halves,
}

impl Load {
    /// Those that suit a CPU.
    #[inline(always)]
    pub(super) fn all(vector_bytes: usize) -> &'static [Self] {
        match vector_bytes {
            MOST_BYTES => &[Self::One, Self::Two],
            HALVED_BYTES => &[Self::Halves],
            _ => &[Self::One],
        }
    }

    /// The parts of a vector that each have a window and outputs of their own.
    #[inline(always)]
    pub(super) fn parts(self) -> usize {
        if self == Self::Halves { 2 } else { 1 }
    }

    #[inline(always)]
    pub(super) fn window_bytes(self, vector_bytes: usize) -> usize {
        match self {
            Self::One => vector_bytes,
            Self::Two => 2 * vector_bytes,
            Self::Halves => vector_bytes / 2,
        }
    }
}

/// One way to cut a row into groups.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub load: Load,
    /// 1 or 2.
    pub steps_per_load: usize,
    /// The lanes of one part.
    pub lanes: usize,
    /// The samples of a window that its outputs may start at.
    starts: usize,
}

impl Cut {
    /// There is at least one, if a pixel is shorter than a vector.
    pub(super) fn all<F: Real>(lane: Lane, channels: usize, lanes: usize) -> impl Iterator<Item = Self> {
        let bytes = lanes * size_of::<F>();
        let cut = move |load: Load, steps_per_load: usize| {
            let window = load.window_bytes(bytes) / lane.sample_bytes::<F>();
            let starts = window.saturating_sub((steps_per_load * lane.taps() - 1) * channels);
            Self { load, steps_per_load, lanes: lanes / load.parts(), starts }
        };
        Load::all(bytes)
            .iter()
            .flat_map(move |&load| [cut(load, 2), cut(load, 1)])
            .filter(|cut| cut.starts > 0)
    }

    /// The parts of a row, two of which make a group for `Load::Halves`.
    pub(super) fn gathers(self, sources: &[u32]) -> impl Iterator<Item = Gather> {
        gathers(sources, self.lanes, self.starts)
    }

    /// Roughly the cycles that one part takes, where outputs have this many steps.
    pub(super) fn cycles(self, steps: usize) -> f64 {
        /// A permute, a multiplication and an addition.
        const STEP: f64 = 0.7;
        const LOAD: f64 = 0.55;
        /// Finding a group's pattern, and storing its sums.
        const GROUP: f64 = 1.0;
        let loads = steps.div_ceil(self.steps_per_load) * if self.load == Load::One { 1 } else { 2 };
        (STEP * steps as f64 + LOAD * loads as f64 + GROUP) / self.load.parts() as f64
    }

    /// About how many lanes of a part are used, where outputs lie `step` inputs apart.
    pub(super) fn lanes_used(self, channels: usize, step: f64) -> f64 {
        let (starts, channels) = (self.starts as f64, channels as f64);
        // Outputs start at whole pixels, which on average loses some of the window.
        let pixels = ((starts / channels - 1.0) / step + 0.75).max(1.0);
        (pixels * channels.min(starts)).min(self.lanes as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_samples_go_to_the_top_of_their_lanes() {
        let lanes = [DType::U8, DType::I8, DType::U16, DType::I16].map(Lane::Integer);
        assert_eq!(lanes.map(|lane| lane.kept_bytes() & 0b1111), [0b0001, 0b1000, 0b0011, 0b1100]);
    }

    #[test]
    fn a_steep_shrink_still_has_a_pixel_in_each_half() {
        let sources: Vec<u32> = (0..4).flat_map(|pixel| 90 * pixel..90 * pixel + 3).collect();
        for cut in Cut::all::<f32>(Lane::Pair, 3, 8) {
            assert_eq!((cut.gathers(&sources).count(), cut.lanes_used(3, 30.0)), (4, 3.0));
        }
    }
}
