//! The description of a resize, from which plans are made.

use crate::array::Plan;
use crate::error::Error;
use crate::plan::{Coords, Device, Edge, Factor, Mode, Operator, Target};

/// A target and the settings that go with it.
///
/// A list of numbers has one for each resized axis, slowest first, or one that stands for all.
///
/// ```
/// use upsamp::{Mode, Resize};
///
/// let plan = Resize::size(&[224, 224]).mode(Mode::Cubic).antialias(true).plan(&[1080, 1920])?;
/// assert_eq!(plan.output_lengths(), [224, 224]);
/// # Ok::<(), upsamp::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Resize {
    target: Target,
    mode: Mode,
    coords: Coords,
    edge: Edge,
    antialias: bool,
    channels_last: bool,
    device: Device,
}

impl Resize {
    fn to(target: Target) -> Self {
        Self {
            target,
            mode: Mode::Auto,
            coords: Coords::HalfPixel,
            edge: Edge::Auto,
            antialias: false,
            channels_last: false,
            device: Device::Cpu,
        }
    }

    /// Multiplies the lengths and rounds them down, as PyTorch's `scale_factor` does.
    pub fn scale(factors: &[f64]) -> Self {
        Self::to(Target::Scale {
            factors: factors.iter().map(|&factor| factor.into()).collect(),
            recompute: false,
        })
    }

    /// As [`scale`](Self::scale), by factors that may be exact fractions.
    pub fn factors(factors: &[Factor]) -> Self {
        Self::to(Target::Scale { factors: factors.to_vec(), recompute: false })
    }

    /// Gives the output these lengths, as PyTorch's `size` does.
    pub fn size(lengths: &[usize]) -> Self {
        Self::to(Target::Size(lengths.to_vec()))
    }

    /// Fills these lengths without distortion, and crops what sticks out on both sides.
    pub fn cover(lengths: &[usize]) -> Self {
        Self::to(Target::Cover(lengths.to_vec()))
    }

    /// Sets the mode. The default is [`Mode::Auto`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets how the grids are aligned. The default is [`Coords::HalfPixel`].
    pub fn coords(self, coords: Coords) -> Self {
        Self { coords, ..self }
    }

    /// Sets what the filter finds past the borders. The default is [`Edge::Auto`].
    pub fn edge(self, edge: Edge) -> Self {
        Self { edge, ..self }
    }

    /// Widens the linear, cubic or label filter on the axes that shrink.
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// Takes arrays with one axis after the resized ones (NHWC, NDHWC) instead of none (NCHW, NCDHW).
    pub fn channels_last(self, channels_last: bool) -> Self {
        Self { channels_last, ..self }
    }

    /// Sets where the plan runs. Arrays go to the GPU and back in slabs, so they may be larger than
    /// its memory.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Plans this resize for one to three axes of the given lengths.
    ///
    /// # Errors
    ///
    /// If the target does not suit the lengths, or the settings contradict each other.
    pub fn plan(&self, lengths: &[usize]) -> Result<Plan, Error> {
        let grids = self.target.grids(lengths, self.coords, false)?;
        let operator = Operator::new(&grids, self.mode, self.antialias, false)?.with_edge(self.edge);
        Ok(Plan::new(Operator { device: self.device, ..operator }, lengths.len(), self.channels_last))
    }
}

impl Device {
    /// Opens the device, and returns its name.
    ///
    /// # Errors
    ///
    /// If there is no GPU, or this build lacks the feature `gpu`.
    pub fn name(self) -> Result<&'static str, Error> {
        crate::kernel::device_name(self)
    }
}
