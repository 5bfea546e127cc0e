//! A resampling onto an oblique grid, in two steps.
//!
//! First the separable kernels make a *frame* of each input volume: the box that the outputs reach,
//! with the edge rule applied where it sticks out of the input, and with any antialiasing or spline
//! prefilter. Then each output is sampled from its neighbours in the frame, which all exist.

use std::ops::Range;
use std::sync::Arc;

use super::filter::{Filter, PILLOW_CUBIC, PYTORCH_CUBIC, Taper};
use super::grid::Grid;
use super::oblique::ObliqueGrid;
use super::{Axis, Device, Method, Mode, Operator};
use crate::error::{Error, Result};

/// Headers hold f32, so voxels that are meant to be of one size may differ by less than this factor.
const SAME_SIZE: f64 = 1.0 + 1e-4;
/// In voxels: far more than a kernel's positions can differ from a plan's.
const SLACK: f64 = 1e-3;

/// How an output is made from its neighbours in the frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sampling {
    Nearest,
    Vote,
    Linear,
    /// Keys' cubic, with its parameter.
    Cubic(f64),
    /// The cubic B-spline. The frame holds its coefficients.
    Spline,
}

impl Sampling {
    /// None for a mode that exists along parallel axes only.
    pub(crate) fn of(mode: Mode, antialias: bool) -> Option<Self> {
        match mode {
            Mode::Nearest | Mode::NearestExact => Some(Self::Nearest),
            Mode::Label => (!antialias).then_some(Self::Vote),
            Mode::Auto | Mode::Linear => Some(Self::Linear),
            Mode::Cubic => Some(Self::Cubic(if antialias { PILLOW_CUBIC } else { PYTORCH_CUBIC })),
            Mode::BSpline => Some(Self::Spline),
            Mode::Lanczos | Mode::Area | Mode::Box => None,
        }
    }

    /// How many neighbours it has on each side of a position.
    pub(crate) fn radius(self) -> usize {
        if matches!(self, Self::Cubic(_) | Self::Spline) { 2 } else { 1 }
    }

    fn prefilter(self, shrink: f64, antialias: bool) -> Option<Filter> {
        match self {
            Self::Spline => Some(Filter::SplineCoefficients),
            _ if !antialias || shrink <= SAME_SIZE => None,
            Self::Linear => Some(Filter::Smoothing(Taper::Triangle, shrink)),
            Self::Cubic(_) => Some(Filter::Smoothing(Taper::Cubic, shrink)),
            Self::Nearest | Self::Vote => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Warp {
    pub grid: Arc<ObliqueGrid>,
    pub sampling: Sampling,
    /// From an input volume to its frame.
    pub framing: Operator,
}

impl Warp {
    /// `antialias` smooths the axes that shrink. Some output must lie inside the input.
    pub(crate) fn new(grid: Arc<ObliqueGrid>, sampling: Sampling, antialias: bool) -> Result<Self> {
        let (mut axes, mut method) = ([Axis::identity(1); 3], Method::Pick);
        for (axis, framed) in axes.iter_mut().rev().enumerate() {
            let prefilter = sampling.prefilter(grid.shrink(axis), antialias).filter(|_| grid.input[axis] > 1);
            if prefilter.is_some() {
                method = Method::Blend;
            }
            let filter = prefilter.unwrap_or(Filter::Nearest);
            *framed = Axis { grid: reached(&grid, axis, sampling.radius())?, filter };
        }
        let framing = Operator { axes, method, backward: false, device: Device::Cpu, window: None };
        let voxels = framing.lengths().1.into_iter().fold(1, usize::saturating_mul);
        if u32::try_from(voxels).is_err() {
            return Err(Error::Conflict("a rotated grid can draw on at most 4294967295 voxels of a volume"));
        }
        Ok(Self { grid, sampling, framing })
    }

    /// Along i, j and k.
    pub(crate) fn frame_lengths(&self) -> [usize; 3] {
        [2, 1, 0].map(|axis| self.framing.axes[axis].grid.output)
    }

    /// The position of the frame's first voxel in the input.
    pub(crate) fn frame_start(&self) -> [f64; 3] {
        [2, 1, 0].map(|axis| self.framing.axes[axis].grid.offset)
    }

    /// How many of the frame's slices, from its first on, these rows of an output volume may read.
    pub(crate) fn slices_read(&self, rows: Range<usize>) -> usize {
        /// A vote's guard looks this far past the neighbours.
        const GUARD_RADIUS: usize = 2;
        let [width, height, _] = self.grid.output;
        let [.., slices] =
            self.voxels_read([0..width, 0..height, rows.start / height..rows.end.div_ceil(height)]);
        self.frame_lengths()[2].min(slices.end + GUARD_RADIUS)
    }

    /// The box of the frame that holds the neighbours of a box of `outputs`.
    pub(crate) fn voxels_read(&self, outputs: [Range<usize>; 3]) -> [Range<usize>; 3] {
        let (start, lengths) = (self.frame_start(), self.frame_lengths());
        [0, 1, 2].map(|axis| {
            let neighbours = neighbours(self.grid.extent(axis, &outputs), self.sampling.radius());
            let [first, end] = neighbours.map(|index| lengths[axis].min((index - start[axis]) as usize));
            first..end
        })
    }

    pub(crate) fn smooths(&self) -> bool {
        self.framing.axes.iter().any(|axis| matches!(axis.filter, Filter::Smoothing(..)))
    }

    /// Whether an output voxel is larger than an input voxel.
    pub(crate) fn coarsens(&self) -> bool {
        let [a, b, c] = self.grid.map;
        let minor = |m: usize, n: usize| b[m] * c[n] - b[n] * c[m];
        (a[0] * minor(1, 2) + a[1] * minor(2, 0) + a[2] * minor(0, 1)).abs() > SAME_SIZE
    }

    /// A linear resize of the frame that blends the axes that this does, and moves none by a voxel.
    pub(crate) fn blended_axes(&self) -> Operator {
        let axis = |axis: usize| {
            let is_whole = self.grid.map[axis].iter().all(|number| number.fract() == 0.0);
            let mut unmoved = Axis::identity(self.frame_lengths()[axis]);
            unmoved.grid.offset = if is_whole { 0.0 } else { 0.25 };
            unmoved
        };
        Operator { axes: [2, 1, 0].map(axis), method: Method::Blend, ..self.framing }
    }
}

/// The input voxels along `axis`, and those past its edges, that lie within `radius` of an output.
fn reached(grid: &ObliqueGrid, axis: usize, radius: usize) -> Result<Grid> {
    let ([lowest, highest], [start, end]) = (grid.extent(axis, &grid.whole()), grid.edges[axis]);
    let [first, end] = neighbours([lowest.max(start), highest.min(end)], radius);
    Grid::fixed(grid.input[axis], (end - first) as usize, 1.0, first)
}

/// The first index within `radius` of these positions, and the one past the last.
fn neighbours([lowest, highest]: [f64; 2], radius: usize) -> [f64; 2] {
    [(lowest - SLACK).floor() + 1.0 - radius as f64, (highest + SLACK).floor() + 1.0 + radius as f64]
}
