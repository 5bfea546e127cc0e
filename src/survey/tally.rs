//! What is known of one value: how it looks, and how its samples lie.

use std::ops::Range;

use super::subject::Subject;
use crate::sample::DType;

/// Along depth, height and width: the first position, and one past the last.
#[derive(Clone, Copy)]
pub(super) struct Bounds([[usize; 2]; 3]);

impl Bounds {
    pub(super) const EMPTY: Self = Self([[usize::MAX, 0]; 3]);

    pub(super) fn of_run(z: usize, y: usize, columns: &Range<usize>) -> Self {
        Self([[z, z + 1], [y, y + 1], [columns.start, columns.end]])
    }

    #[inline]
    pub(super) fn joined(mut self, other: Self) -> Self {
        for ([start, end], [other_start, other_end]) in self.0.iter_mut().zip(other.0) {
            (*start, *end) = (other_start.min(*start), other_end.max(*end));
        }
        self
    }

    pub(super) fn extent(self) -> [f64; 3] {
        self.0.map(|[start, end]| end.saturating_sub(start) as f64)
    }

    pub(super) fn volume(self) -> f64 {
        self.extent().iter().product()
    }
}

/// Red, green, blue and alpha, as real values. A plain number is an opaque grey.
#[derive(Clone, Copy)]
pub(super) struct Shade([f64; 4]);

impl Shade {
    /// `samples` are the stored ones of one label.
    pub(super) fn of(subject: &Subject, samples: &[f64]) -> Self {
        if let Some(palette) = subject.palette {
            let colour = palette.get(samples[0] as usize).unwrap_or(&[0, 0, 0, u8::MAX]);
            return Self(colour.map(f64::from));
        }
        let first = subject.real(samples[0]);
        let mut shade = [first, first, first, white(subject)];
        for (channel, &sample) in samples.iter().enumerate().skip(1) {
            let is_alpha = subject.has_alpha && channel == samples.len() - 1;
            shade[if is_alpha { 3 } else { channel }] = sample;
        }
        Self(shade)
    }

    /// The grey level, or the red of a colour.
    pub(super) fn level(self) -> f64 {
        self.0[0]
    }

    pub(super) fn is_grey(self) -> bool {
        self.0[0] == self.0[1] && self.0[0] == self.0[2]
    }

    pub(super) fn is_opaque(self, subject: &Subject) -> bool {
        self.0[3] == white(subject)
    }

    /// As it is shown, from 0 to 1.
    pub(super) fn brightness(self, subject: &Subject) -> [f64; 3] {
        let shown = |level: f64| if subject.zero_is_white { 1.0 - level } else { level };
        [0, 1, 2].map(|channel| shown(self.0[channel] / white(subject)))
    }

    /// The largest difference in red, green or blue.
    #[inline]
    pub(super) fn distance(&self, other: &Self) -> f64 {
        (0..3).map(|channel| (self.0[channel] - other.0[channel]).abs()).fold(0.0, f64::max)
    }

    /// Whether a blend of the two others could have given it.
    #[inline]
    pub(super) fn lies_between(&self, before: &Self, after: &Self) -> bool {
        (0..4).all(|channel| {
            (self.0[channel] - before.0[channel]) * (after.0[channel] - self.0[channel]) >= 0.0
        })
    }
}

/// The value of white, and of full opacity. Whole numbers in other types are mostly 8-bit ones.
pub(super) fn white(subject: &Subject) -> f64 {
    match subject.dtype {
        DType::U16 if subject.palette.is_none() => u16::MAX.into(),
        _ => u8::MAX.into(),
    }
}

pub(super) struct Tally {
    pub shade: Shade,
    pub samples: usize,
    /// The samples that have this value on both sides.
    pub flat: usize,
    /// The samples of runs whose middle has this value above it.
    pub continued: usize,
    /// The samples that are both flat and continued.
    pub thick: usize,
    /// The samples that have other values on both sides and above.
    pub lone: usize,
    /// How often it is met in the left and right margins.
    pub in_margins: usize,
    pub bounds: Bounds,
}

impl Tally {
    pub(super) fn new(shade: Shade) -> Self {
        Self {
            shade,
            samples: 0,
            flat: 0,
            continued: 0,
            thick: 0,
            lone: 0,
            in_margins: 0,
            bounds: Bounds::EMPTY,
        }
    }

    #[inline]
    pub(super) fn add_run(&mut self, len: usize, is_continued: bool) {
        let flat = len.saturating_sub(2);
        self.samples += len;
        self.flat += flat;
        // Branches would be guessed wrong too often.
        self.continued += usize::from(is_continued) * len;
        self.thick += usize::from(is_continued) * flat;
        self.lone += usize::from(!is_continued & (len == 1));
    }

    /// `count` as a share of this value's samples.
    pub(super) fn share(&self, count: usize) -> f64 {
        count as f64 / self.samples as f64
    }
}
