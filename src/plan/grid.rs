//! Where output samples lie: output `j` sits at input position `step * j + offset`.

use std::ops::Range;

use super::factor::Factor;
use crate::error::{Error, Result};

/// Tables index with 32 bits.
const LONGEST_AXIS: usize = i32::MAX as usize;

/// How the output's samples are laid over the input's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Coords {
    /// The outer edges of the two grids meet (PyTorch's default)
    #[default]
    HalfPixel,
    /// The centres of the first and last samples meet
    AlignCorners,
    /// The centres of the first samples meet (TensorFlow 1, ONNX)
    Asymmetric,
}

/// What a filter finds where it reaches past the first or the last sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// Each mode's own rule, as in PyTorch: the edge sample is repeated, and an antialiased filter is cut off.
    #[default]
    Auto,
    /// The samples, mirrored about the border: `c b a | a b c`. This is SciPy's `reflect`, NumPy's
    /// `symmetric`, and what MATLAB's `imresize` does.
    Reflect,
}

/// The rule that gave a grid its offset. Some filters depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    HalfPixel,
    AlignCorners,
    Asymmetric,
    /// Set by a crop or by positions in space.
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    pub input: usize,
    pub output: usize,
    pub step: f64,
    pub offset: f64,
    pub placement: Placement,
    pub edge: Edge,
    /// The number of outputs before a canvas cropped or padded them. `offset` is the position of the first of those.
    resized: usize,
    /// How many of those at the start, and at the end, lie outside the input and are filled.
    outside: [usize; 2],
}

impl Grid {
    pub(crate) fn identity(length: usize) -> Self {
        Self {
            input: length,
            output: length,
            step: 1.0,
            offset: 0.0,
            placement: Placement::HalfPixel,
            edge: Edge::Auto,
            resized: length,
            outside: [0; 2],
        }
    }

    /// A grid with a given step and offset.
    pub(crate) fn fixed(input: usize, output: usize, step: f64, offset: f64) -> Result<Self> {
        if input == 0 || output == 0 {
            return Err(Error::EmptyAxis { input, output });
        }
        if input.max(output) > LONGEST_AXIS {
            return Err(Error::AxisTooLong(input.max(output)));
        }
        Ok(Self {
            input,
            output,
            step,
            offset,
            placement: Placement::Fixed,
            edge: Edge::Auto,
            resized: output,
            outside: [0; 2],
        })
    }

    /// A grid whose first sample starts where the input's does.
    fn half_pixel(input: usize, output: usize, step: f64) -> Result<Self> {
        Ok(Self { placement: Placement::HalfPixel, ..Self::fixed(input, output, step, (step - 1.0) / 2.0)? })
    }

    /// A grid with a given step whose middle is the input's.
    pub(crate) fn centred(input: usize, output: usize, step: f64) -> Result<Self> {
        let margin = (input as f64 - step * output as f64) / 2.0;
        match margin.abs() < 1e-9 {
            true => Self::half_pixel(input, output, step),
            false => Self::fixed(input, output, step, margin + (step - 1.0) / 2.0),
        }
    }

    fn with_coords(input: usize, output: usize, step: f64, coords: Coords) -> Result<Self> {
        let grid = Self::half_pixel(input, output, step)?;
        Ok(match coords {
            Coords::HalfPixel => grid,
            Coords::Asymmetric => Self { offset: 0.0, placement: Placement::Asymmetric, ..grid },
            Coords::AlignCorners => {
                let step = if output > 1 { (input - 1) as f64 / (output - 1) as f64 } else { 0.0 };
                Self { step, offset: 0.0, placement: Placement::AlignCorners, ..grid }
            }
        })
    }

    pub(crate) fn is_identity(&self) -> bool {
        [self.resized, self.output] == [self.input; 2] && self.step == 1.0 && self.offset == 0.0
    }

    pub(crate) fn position(&self, output: usize) -> f64 {
        self.step * (output as i64 + self.shift()) as f64 + self.offset
    }

    /// The scale and the offset that take a coordinate of the input to the output, where sample `i`
    /// spans `i..i + 1`.
    pub(crate) fn to_output(self) -> (f64, f64) {
        // Aligned corners give a lone output no step.
        let step = if self.step > 0.0 { self.step } else { 1.0 };
        let start = self.offset - (step - 1.0) / 2.0;
        (step.recip(), 0.0 - start / step - self.shift() as f64)
    }

    /// The same resize, cropped or padded about its centre to `length`.
    pub(crate) fn on_canvas(self, length: usize) -> Result<Self> {
        if length > LONGEST_AXIS {
            Err(Error::AxisTooLong(length))
        } else {
            Ok(Self { output: length, ..self })
        }
    }

    pub(crate) fn before_canvas(self) -> Self {
        Self { output: self.resized, ..self }
    }

    /// Which sample of the resize the first output is. As in torchvision's `center_crop`, half of an
    /// odd excess is rounded to even, and half of an odd lack is rounded down.
    pub(crate) fn shift(&self) -> i64 {
        let excess = self.resized as i64 - self.output as i64;
        if excess > 0 { (excess as f64 / 2.0).round_ties_even() as i64 } else { excess / 2 }
    }

    /// The same outputs, from an input of `length` that was decoded `by` times smaller, after `padding`
    /// samples were put in front of it.
    pub(crate) fn reduced(self, length: usize, by: usize, padding: usize) -> Self {
        let offset = (self.offset + 0.5 + padding as f64) / by as f64 - 0.5;
        Self { input: length, step: self.step / by as f64, offset, placement: Placement::Fixed, ..self }
    }

    /// The same outputs in reverse, from the input in reverse.
    #[cfg(feature = "files")]
    pub(crate) fn mirrored(self) -> Self {
        let (offset, inside) = ((self.input - 1) as f64 - self.position(self.output - 1), self.inside());
        let outside = [self.output - inside.end, inside.start];
        Self { offset, placement: Placement::Fixed, resized: self.output, outside, ..self }
    }

    /// Marks the outputs whose centres lie outside the input, which ends half a sample past its outer
    /// centres. A side on which the output ends less than half a sample further out has none, so
    /// that a round trip through a coarser grid keeps its edges.
    pub(crate) fn within_field_of_view(self) -> Self {
        /// In input samples. Headers round positions by about this much.
        const SLACK: f64 = 1e-4;
        let (start, end) = (-0.5, self.input as f64 - 0.5);
        let outputs_before = |edge: f64| {
            (((edge - SLACK - self.offset) / self.step).ceil().max(0.0) as usize).min(self.output)
        };
        let overhang =
            [start - (self.offset - self.step / 2.0), self.position(self.output) - self.step / 2.0 - end];
        let outside = [outputs_before(start), self.output - outputs_before(end)];
        let overlaps = outside[0] + outside[1] < self.output;
        Self {
            outside: [0, 1]
                .map(|side| if overlaps && overhang[side] < 0.5 - SLACK { 0 } else { outside[side] }),
            ..self
        }
    }

    /// The outputs that are made from the input.
    pub(crate) fn inside(&self) -> Range<usize> {
        let on_canvas = |sample: usize| (sample as i64 - self.shift()).clamp(0, self.output as i64) as usize;
        on_canvas(self.outside[0])..on_canvas(self.resized - self.outside[1])
    }
}

/// The output's size. A list has one number for each axis, or one for all.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Scale {
        factors: Vec<Factor>,
        recompute: bool,
    },
    Size(Vec<usize>),
    /// Fill the size at one step on every axis, and crop the rest.
    Cover(Vec<usize>),
}

impl Target {
    /// With `in_world`, an axis of one sample is always half-pixel: it has no two corners.
    pub(crate) fn grids(&self, lengths: &[usize], coords: Coords, in_world: bool) -> Result<Vec<Grid>> {
        if !(1..=3).contains(&lengths.len()) {
            return Err(Error::AxisCount(lengths.len()));
        }
        let ratio = |(input, output): (usize, usize)| input as f64 / output as f64;
        let grid = |input: usize, output: usize, step: f64| {
            let single = in_world && input.min(output) == 1;
            Grid::with_coords(input, output, step, if single { Coords::HalfPixel } else { coords })
        };
        match self {
            Self::Scale { factors, recompute } => per_axis(lengths, factors)?
                .map(|(input, factor)| {
                    if !factor.is_sound() {
                        return Err(Error::InvalidScale(factor.value()));
                    }
                    let output = factor.of(input);
                    grid(input, output, if *recompute { ratio((input, output)) } else { factor.step() })
                })
                .collect(),
            Self::Size(size) => {
                per_axis(lengths, size)?.map(|pair| grid(pair.0, pair.1, ratio(pair))).collect()
            }
            Self::Cover(_) if coords != Coords::HalfPixel => {
                Err(Error::Conflict("cover centres the output itself, so it takes no other coordinates"))
            }
            Self::Cover(size) => {
                let step = per_axis(lengths, size)?.map(ratio).fold(f64::INFINITY, f64::min);
                per_axis(lengths, size)?.map(|(input, output)| Grid::centred(input, output, step)).collect()
            }
        }
    }
}

/// Pairs each length with its number.
fn per_axis<T: Copy>(lengths: &[usize], numbers: &[T]) -> Result<impl Iterator<Item = (usize, T)>> {
    if numbers.len() != 1 && numbers.len() != lengths.len() {
        return Err(Error::TargetCount { numbers: numbers.len(), axes: lengths.len() });
    }
    Ok(lengths.iter().copied().zip(numbers.iter().copied().cycle()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_input_ends_at_its_field_of_view_unless_the_output_ends_just_past_that() {
        let inside = |input, output, step, offset| {
            Grid::fixed(input, output, step, offset).unwrap().within_field_of_view().inside()
        };
        // A crop of 4 pasted back at 10, and at 1 into a grid of 6.
        assert_eq!([inside(4, 30, 1.0, -10.0), inside(4, 6, 1.0, -1.0)], [10..14, 1..5]);
        // 22 samples, back from 4 that are five times as large: one sticks out on each side.
        assert_eq!(inside(4, 22, 0.2, -0.6), 0..22);
        assert!(inside(4, 6, 1.0, 50.0).is_empty());
    }

    #[test]
    fn a_canvas_has_the_offsets_of_torchvisions_center_crop() {
        let on = |length: usize| Grid::identity(10).on_canvas(length).unwrap();
        assert_eq!([9, 7, 5, 10, 11, 13].map(|length| on(length).shift()), [0, 2, 2, 0, 0, -1]);
        assert_eq!([on(7).inside(), on(13).inside()], [0..7, 1..11]);
    }

    #[test]
    fn a_crop_at_the_origin_is_not_half_pixel() {
        assert_eq!(Grid::fixed(8, 4, 1.0, 0.0).unwrap().placement, Placement::Fixed);
        assert_eq!(Grid::centred(8, 4, 2.0).unwrap().placement, Placement::HalfPixel);
    }
}
