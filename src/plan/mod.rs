//! From a request to weight tables. No I/O and no SIMD.
//!
//! A `Grid` says where the output samples of one axis lie, a `Filter` says how their
//! neighbours are weighted, and together they make a `Table`.

mod factor;
mod filter;
mod footprint;
mod grid;
#[cfg(feature = "files")]
mod oblique;
mod table;
#[cfg(feature = "files")]
mod warp;
mod whole;
mod window;

pub use factor::Factor;
pub use grid::{Coords, Edge};
pub(crate) use grid::{Grid, Placement, Target};
pub(crate) use table::{Table, Tap, rows_read};
pub(crate) use window::{VOTE_RADIUS, Window};
#[cfg(feature = "files")]
pub(crate) use {oblique::ObliqueGrid, warp::Sampling, warp::Warp};

use crate::error::{Error, Result};
use filter::{Filter, Taper};

/// How an output sample is made from its neighbours. Named modes give the numbers of
/// `torch.nn.functional.interpolate`, on one, two or three axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Linear, antialiased on the axes that shrink.
    #[default]
    Auto,
    /// PyTorch's `nearest`, which rounds positions down.
    Nearest,
    /// The input sample nearest to the output's centre.
    NearestExact,
    /// PyTorch's `linear`, `bilinear` and `trilinear`.
    Linear,
    /// PyTorch's `bicubic`.
    Cubic,
    /// Lanczos with three lobes, always antialiased.
    Lanczos,
    /// PyTorch's `area`: the plain mean of the inputs that an output touches.
    Area,
    /// The interpolating cubic B-spline, as SciPy's `order=3, mode="reflect"`.
    BSpline,
    /// The value whose linear weights sum highest, for label maps. It has no gradient.
    Label,
    /// Inputs weigh as much as they overlap the output, as in OpenCV's `INTER_AREA` and TensorFlow's `area`.
    Box,
}

/// Where the filtering is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// All cores, with SIMD.
    #[default]
    Cpu,
    /// The GPU, in f32, in a build with the feature `gpu`. It never falls back to the CPU.
    Gpu,
}

/// What is done with the samples that a table names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Blend,
    Pick,
    Vote,
}

impl std::fmt::Display for Mode {
    /// As the command spells it.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NearestExact => f.write_str("nearest-exact"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

impl Mode {
    pub(crate) const ALL: [Self; 10] = {
        use Mode::*;
        [Auto, Nearest, NearestExact, Linear, Cubic, Lanczos, Area, Box, BSpline, Label]
    };

    pub(crate) fn method(self) -> Method {
        match self {
            Self::Nearest | Self::NearestExact => Method::Pick,
            Self::Label => Method::Vote,
            _ => Method::Blend,
        }
    }

    pub(crate) fn accepts_antialias(self) -> bool {
        !matches!(self, Self::Nearest | Self::NearestExact | Self::Area | Self::Box | Self::BSpline)
    }
}

/// One axis of a resize, with every choice settled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Axis {
    pub grid: Grid,
    filter: Filter,
}

impl Axis {
    /// `in_world` marks data with a position in space. There the grid is binding, so that a
    /// scan and its mask stay together; elsewhere PyTorch's departures from it are followed.
    fn new(mut grid: Grid, mode: Mode, antialias: bool, in_world: bool) -> Self {
        let as_pytorch = !in_world && grid.placement == Placement::HalfPixel;
        let filter = match mode {
            Mode::Nearest if as_pytorch || grid.placement == Placement::Asymmetric => Filter::Floor,
            Mode::Nearest | Mode::NearestExact => Filter::Nearest,
            Mode::Linear | Mode::Label if !antialias => Filter::Linear,
            Mode::Auto if grid.step <= 1.0 => Filter::Linear,
            Mode::Auto | Mode::Linear | Mode::Label => Filter::Stretched(Taper::Triangle),
            Mode::Cubic if antialias => Filter::Stretched(Taper::Cubic),
            Mode::Cubic => Filter::Cubic,
            Mode::Lanczos => Filter::Stretched(Taper::Lanczos),
            Mode::Area if as_pytorch => Filter::Pooled,
            Mode::Area | Mode::Box => Filter::Overlap,
            Mode::BSpline => Filter::Spline,
        };
        if !in_world && matches!(mode, Mode::Linear | Mode::Cubic | Mode::Lanczos) {
            let stretched = matches!(filter, Filter::Stretched(_));
            let unchanged = grid.input == grid.before_canvas().output && grid.placement != Placement::Fixed;
            if unchanged && (stretched || filter == Filter::Linear) {
                (grid.step, grid.offset) = (1.0, 0.0);
            } else if stretched && grid.placement == Placement::AlignCorners {
                grid.offset = (grid.step - 1.0) / 2.0;
            }
        }
        Self { grid, filter }
    }

    pub(crate) fn identity(length: usize) -> Self {
        Self { grid: Grid::identity(length), filter: Filter::Linear }
    }

    /// `nearest-exact` on the same grid, unless it picks already.
    fn nearest(self) -> Self {
        if self.filter == Filter::Floor { self } else { Self { filter: Filter::Nearest, ..self } }
    }

    /// The weights. `precise` keeps those that only f64 arithmetic can feel.
    pub(crate) fn table(&self, precise: bool) -> Result<Table> {
        self.filter.table(&self.grid, precise, false)
    }

    /// How many inputs, at least, no output reads at either end.
    pub(crate) fn unread_margin(&self) -> usize {
        let Grid { input, output, step, .. } = self.grid;
        // PyTorch's `nearest` and `area` stray from the grid by less than two steps.
        let radius = self.most_taps(true) as f64 / 2.0 + 2.0 * step + 1.0;
        let after_last = (input - 1) as f64 - self.grid.position(output - 1);
        (self.grid.position(0).min(after_last) - radius).max(0.0) as usize
    }

    /// An upper bound on the weights of one output.
    pub(crate) fn most_taps(&self, precise: bool) -> usize {
        self.filter.most_taps(&self.grid, precise)
    }
}

/// A whole resize: three axes, slowest first, of which the unused ones have length 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Operator {
    pub axes: [Axis; 3],
    pub method: Method,
    /// Whether the transposed tables run, from the output's shape to the input's.
    pub backward: bool,
    pub device: Device,
    /// The part of a forward pass that is made, if not all.
    pub window: Option<[Window; 3]>,
}

impl Operator {
    /// `grids` are in memory order, slowest first; there are at most three.
    pub(crate) fn new(grids: &[Grid], mode: Mode, antialias: bool, in_world: bool) -> Result<Self> {
        if antialias && !mode.accepts_antialias() {
            return Err(Error::Conflict(
                "antialiasing applies to the linear, cubic, lanczos and label modes only",
            ));
        }
        Ok(Self::by_axis(grids, &[mode; 3], antialias, in_world))
    }

    /// As `new`, with a mode for each grid. `Label` goes only with the nearest modes, and `antialias`
    /// applies to those that accept it.
    pub(crate) fn by_axis(grids: &[Grid], modes: &[Mode], antialias: bool, in_world: bool) -> Self {
        let mut axes = [Axis::identity(1); 3];
        for ((axis, grid), &mode) in axes[3 - grids.len()..].iter_mut().zip(grids).zip(modes) {
            *axis = match grid.is_identity() {
                true => Axis::identity(grid.input),
                false => Axis::new(*grid, mode, antialias, in_world),
            };
        }
        let method = modes.iter().map(|mode| mode.method()).find(|&method| method != Method::Pick);
        Self {
            axes,
            method: method.unwrap_or(Method::Pick),
            backward: false,
            device: Device::Cpu,
            window: None,
        }
    }

    pub(crate) fn with_edge(mut self, edge: Edge) -> Self {
        self.axes.iter_mut().for_each(|axis| axis.grid.edge = edge);
        self
    }

    pub(crate) fn identity(lengths: [usize; 3], method: Method) -> Self {
        Self { axes: lengths.map(Axis::identity), method, backward: false, device: Device::Cpu, window: None }
    }

    /// A forward blend as two: every axis but the slowest that changes, and then that one.
    pub(crate) fn split(&self) -> Option<[Self; 2]> {
        let slowest = self.axes.iter().position(|axis| !axis.grid.is_identity())?;
        let (mut first, mut second) = (*self, Self { axes: self.lengths().1.map(Axis::identity), ..*self });
        (first.axes[slowest], second.axes[slowest]) =
            (Axis::identity(self.axes[slowest].grid.input), self.axes[slowest]);
        (self.method == Method::Blend && !self.backward).then_some([first, second])
    }

    /// The backward pass.
    pub(crate) fn transposed(self) -> Result<Self> {
        match self.method {
            Method::Vote => Err(Error::NoGradient),
            _ => Ok(Self { method: Method::Blend, backward: true, ..self }),
        }
    }

    /// The lengths that are read and the lengths that are written.
    pub(crate) fn lengths(&self) -> ([usize; 3], [usize; 3]) {
        if let Some(window) = self.window {
            return (window.map(|axis| axis.inputs), window.map(|axis| axis.outputs));
        }
        let input = self.axes.map(|axis| axis.grid.input);
        let output = self.axes.map(|axis| axis.grid.output);
        if self.backward { (output, input) } else { (input, output) }
    }

    pub(crate) fn tables(&self, precise: bool) -> Result<[Table; 3]> {
        let table = |index: usize| match (&self.axes[index], self.window) {
            (axis, _) if self.backward => axis.filter.table(&axis.grid, precise, true)?.transposed(),
            (axis, Some(window)) => axis.table(precise)?.cut(window[index]),
            (axis, None) => axis.table(precise),
        };
        Ok([table(0)?, table(1)?, table(2)?])
    }

    /// The tables of `nearest-exact` on the same grids.
    pub(crate) fn nearest_tables(&self) -> Result<[Table; 3]> {
        Self { axes: self.axes.map(Axis::nearest), ..*self }.tables(false)
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.axes.iter().all(|axis| axis.grid.is_identity() && !axis.filter.is_prefilter())
    }

    /// Whether outputs lie further apart than inputs on any axis.
    pub(crate) fn shrinks(&self) -> bool {
        // Voxel sizes are stored in f32, so the ratio of two that are meant to be equal may be this far off.
        self.axes.iter().any(|axis| axis.grid.step > 1.0 + 1e-6)
    }

    pub(crate) fn has_negative_weights(&self) -> bool {
        self.axes.iter().any(|axis| axis.filter.has_negative_weights())
    }

    /// An estimate of how many additions lead to one result, for bounding rounding errors.
    pub(crate) fn additions(&self) -> usize {
        let along = |axis: &Axis| match self.backward {
            true => axis.most_taps(false) * axis.grid.output / axis.grid.input + 1,
            false => axis.most_taps(false),
        };
        self.axes.iter().map(along).sum()
    }
}
