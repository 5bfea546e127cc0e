//! Everything about an image but its samples.

use std::any::Any;

use super::affine::Affine;
use super::axes::{Axes, Axis};
use super::colour::{Colour, Metadata, flipped_sides, swaps_sides};
use super::native::Native;
use super::reorder::Reorder;
use super::space::Space;
use crate::sample::DType;
use crate::text::shape_text;

/// Whose conventions an image follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Rows of pixels, H×W×C, or a stack of such pictures.
    Picture,
    /// Voxels along i, j and k, of which i runs fastest, and perhaps a series of such volumes.
    Volume,
    /// An array whose channels are independent numbers.
    Tensor,
}

/// What an image's values mean.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Meaning {
    /// The slope and intercept that turn stored values into real ones.
    pub scaling: Option<[f64; 2]>,
    /// The stored value that marks a missing sample. NaN and infinity always do.
    pub missing: Option<f64>,
    /// Whether the file declares its values to be labels.
    pub labels: bool,
    /// As `scaling`, but one that the format's readers do not apply, such as ImageJ's.
    pub(crate) calibration: Option<[f64; 2]>,
    /// The stored white of samples that were spread over 0 to 255, where their stored numbers matter.
    pub(crate) spread_from: Option<u8>,
    /// Whether the values no longer mean what the input's did, so that a writer must drop what its
    /// native record says of them.
    pub(crate) remapped: bool,
}

impl Meaning {
    pub(crate) fn remapped() -> Self {
        Self { remapped: true, ..Self::default() }
    }
}

/// Everything about an image but its samples. It is the one thing that formats read and write.
#[derive(Clone, Debug)]
pub struct Info {
    /// The type of its samples.
    pub dtype: DType,
    /// Where its samples lie, if that is known.
    pub space: Option<Space>,
    /// The seconds between two time points.
    pub time_step: Option<f64>,
    /// One for each channel, or none.
    pub channel_names: Vec<String>,
    /// What its values mean.
    pub values: Meaning,
    /// How its values become colours.
    pub colour: Colour,
    pub(crate) kind: Kind,
    pub(crate) axes: Axes,
    /// EXIF's, from 2 to 8, where the rows as stored are not upright.
    pub(crate) orientation: Option<u8>,
    pub(crate) metadata: Metadata,
    pub(crate) native: Option<Native>,
}

impl Info {
    pub(crate) fn new(kind: Kind, dtype: DType, axes: Axes) -> Self {
        let (space, time_step, channel_names, values, colour, orientation, metadata, native) =
            Default::default();
        Self {
            dtype,
            space,
            time_step,
            channel_names,
            values,
            colour,
            kind,
            axes,
            orientation,
            metadata,
            native,
        }
    }

    /// Grey or RGB, with alpha if `channels` is even.
    pub(crate) fn picture(dtype: DType, [height, width]: [usize; 2], channels: usize) -> Self {
        let mut info = Self::new(Kind::Picture, dtype, Axes::picture(height, width, channels));
        info.colour.has_alpha = channels.is_multiple_of(2);
        info
    }

    /// Its axes have no names yet.
    pub(crate) fn tensor(dtype: DType, shape: &[usize]) -> Self {
        Self::new(Kind::Tensor, dtype, Axes::unnamed(shape))
    }

    /// Whose conventions it follows.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its axes, in the order that NumPy, nibabel, tifffile or Pillow would show.
    pub fn axes(&self) -> Vec<Axis> {
        self.axes.shown()
    }

    /// The lengths of [`axes`](Self::axes).
    pub fn shape(&self) -> Vec<usize> {
        self.axes().iter().map(|axis| axis.len).collect()
    }

    /// For example `480x640x3 (HxWxC)`.
    pub fn labelled_shape(&self) -> String {
        let names: Vec<char> = self.axes().iter().map(|axis| axis.name).collect();
        format!("{} ({})", shape_text(&self.shape()), shape_text(&names))
    }

    /// The size of its samples in memory. It saturates, so that any header can be asked.
    pub fn bytes(&self) -> usize {
        self.dtype.size().saturating_mul(count(self.axes.stream()))
    }

    pub(crate) fn native<T: Any>(&self) -> Option<(&T, Affine)> {
        self.native.as_ref()?.get()
    }

    /// The product of the axes before the spatial ones.
    pub(crate) fn planes(&self) -> usize {
        count(self.axes.outer())
    }

    /// The samples of one pixel.
    pub(crate) fn channels(&self) -> usize {
        count(self.axes.inner())
    }

    /// The lengths of the spatial axes, slowest first.
    pub(crate) fn spatial(&self) -> Vec<usize> {
        self.axes.spatial().iter().map(|axis| axis.len).collect()
    }

    /// As `spatial`, filled up to depth, height and width.
    pub(crate) fn lengths(&self) -> [usize; 3] {
        let mut lengths = [1; 3];
        lengths
            .iter_mut()
            .rev()
            .zip(self.axes.spatial().iter().rev())
            .for_each(|(len, axis)| *len = axis.len);
        lengths
    }

    /// A volume's lengths along i, j and k.
    pub(crate) fn volume_lengths(&self) -> [usize; 3] {
        ['i', 'j', 'k'].map(|name| self.axes.len_of(name))
    }

    /// The samples of one plane.
    pub(crate) fn plane_samples(&self) -> usize {
        count(self.axes.spatial()) * self.channels()
    }

    pub(crate) fn pixel_bytes(&self) -> usize {
        self.channels() * self.dtype.size()
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.lengths()[2] * self.pixel_bytes()
    }

    /// Whether the channels of a pixel make one value. A tensor's are independent.
    pub(crate) fn is_colour(&self) -> bool {
        self.kind != Kind::Tensor && self.channels() <= 4
    }

    /// Whether a pixel is grey or RGB, with or without alpha.
    pub(crate) fn has_plain_colour(&self) -> bool {
        !self.colour.bands
            && self.channels() <= 4
            && self.channels().is_multiple_of(2) == self.colour.has_alpha
    }

    /// Makes such pixels grey or RGB, with alpha if `channels` is even.
    pub(crate) fn set_colour_channels(&mut self, channels: usize) {
        if (channels < 3) != (self.channels() < 3) {
            self.colour.recast_profile(channels < 3);
        }
        (self.colour.has_alpha, self.colour.packed_bits) = (channels.is_multiple_of(2), None);
        self.channel_names.clear();
        self.axes.set_channels(channels);
    }

    /// A volume's two channels are a real and an imaginary part.
    pub(crate) fn is_complex(&self) -> bool {
        self.kind == Kind::Volume && self.channels() == 2
    }

    /// The missing value in real units.
    pub(crate) fn real_missing_value(&self) -> Option<f64> {
        let [slope, intercept] = self.values.scaling.unwrap_or([1.0, 0.0]);
        self.values.missing.map(|stored| stored * slope + intercept)
    }

    pub(crate) fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    /// Moves on to a grid of these spatial `lengths`, whose samples lie at `map` among the present ones.
    pub(crate) fn regrid(&mut self, lengths: impl IntoIterator<Item = usize>, map: Affine) {
        self.axes.set_spatial(lengths);
        self.space.iter_mut().for_each(|space| space.regrid(map));
        self.native.iter_mut().for_each(|native| native.regrid(map));
    }

    /// Applies a picture's EXIF orientation, if it has one. Returns it, and how the samples move.
    pub(crate) fn turn_upright(&mut self) -> Option<(u8, Reorder)> {
        let orientation = self.orientation.take()?;
        let ([depth, height, width], turned) = (self.lengths(), swaps_sides(orientation));
        let (upright, flips) =
            (if turned { [width, height] } else { [height, width] }, flipped_sides(orientation));
        let step = |side: usize| if flips[side] { -1.0 } else { 1.0 };
        let start = |side: usize| if flips[side] { upright[side] as f64 - 1.0 } else { 0.0 };
        let columns = if turned { [1, 0, 2] } else { [0, 1, 2] };
        let map = Affine::along(columns, [step(1), step(0), 1.0], [start(1), start(0), 0.0]);
        let reorder = Reorder::upright(orientation, [self.planes() * depth, height, width, self.channels()]);
        let spatial = self.spatial();
        self.regrid(spatial[..spatial.len() - 2].iter().copied().chain(upright), map);
        Some((orientation, reorder))
    }
}

fn count(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.len))
}
