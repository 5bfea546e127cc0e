//! Turns a target into a grid for each spatial axis of an input. No I/O.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::like::Alignment;
use super::opening::check_limit;
use super::orient::{oriented, volume_reorder};
use super::report::Placement;
use super::spacing::{spaced_grid, step_for};
use super::spec::Spec;
use super::target::Target;
use super::warp;
use super::words::ModeName;
use crate::image::{Affine, Axis, Frame, Info, Kind, Reorder, Space};
use crate::plan::{self, Grid, Method, Mode, ObliqueGrid, Operator, Window};
use crate::problem::{problem, refuse};
use crate::text::shape_text;

pub(super) struct Geometry {
    /// Brings the input's axes into the order and direction of a reference's.
    pub reorder: Reorder,
    /// In the stream's order. They start from the input as it is after `reorder`.
    pub grids: Vec<Grid>,
    /// A reference's grid that is rotated or sheared. It does all the work, and `grids` are identities.
    pub oblique: Option<Arc<ObliqueGrid>>,
    /// The result, still of the input's kind and sample type.
    pub output: Info,
    /// Whether the grids are binding, as `Operator::new` takes it.
    in_world: bool,
    /// One for each grid, where the settings have a mode for each axis.
    modes: Option<Vec<Mode>>,
}

impl Geometry {
    pub(super) fn new(spec: &Spec, input: &Info, reference: Option<&Info>) -> Result<Self> {
        let volume =
            reference.filter(|reference| reference.kind == Kind::Volume && input.kind != Kind::Picture);
        if volume.is_some() && spec.coords.is_some() {
            refuse!("`like` places the output on the reference's grid"; "leave out `coords` and `align_corners`");
        }
        let (mut geometry, named) = match volume.filter(|volume| placed(volume).and(placed(input)).is_some())
        {
            Some(volume) => Self::onto_volume(spec, input, &oriented(volume, spec.orient)?.0)?,
            None if spec.fill.is_some() && spec.canvas.is_none() => {
                refuse!("`fill` applies where both the input and the reference have a position in space"; "leave it out")
            }
            None => Self::along_axes(spec, input, reference, volume)?,
        };
        geometry.check_mode_axes(spec, input, named.len())?;
        geometry.modes = spec.modes_along(&named, &geometry.output)?;
        spec.canvas.iter().try_for_each(|size| geometry.put_on_canvas(spec, size))?;
        Ok(geometry)
    }

    /// Crops or pads the result.
    fn put_on_canvas(&mut self, spec: &Spec, size: &[usize]) -> Result<()> {
        let mut canvas: Vec<Grid> = self.output.spatial().into_iter().map(Grid::identity).collect();
        let (mut shifts, chosen) = ([0.0; 3], chosen_axes(spec, &self.output, size.len())?);
        for (axis, &length) in chosen.into_iter().zip(size.iter().cycle()) {
            canvas[axis] = canvas[axis].on_canvas(length)?;
            shifts[self.output.axes.spatial()[axis].column().unwrap_or(0)] = canvas[axis].shift() as f64;
        }
        self.output.regrid(canvas.iter().map(|grid| grid.output), Affine::diagonal([1.0; 3], shifts));
        if let Some(grid) = &mut self.oblique {
            check_limit("output", &self.output, spec.limit)?;
            *grid = warp::checked(grid.on_canvas([canvas[2], canvas[1], canvas[0]])?)?;
        } else {
            for (grid, canvas) in self.grids.iter_mut().zip(canvas) {
                *grid = grid.on_canvas(canvas.output)?;
            }
        }
        Ok(())
    }

    /// With the axes that the reference names, by their places in the stream.
    fn onto_volume(spec: &Spec, input: &Info, reference: &Info) -> Result<(Self, Vec<usize>)> {
        let (own, wanted) = placed(input).zip(placed(reference)).context("both volumes have a position")?;
        let mut output = input.clone();
        let (reorder, grids, oblique) = match Alignment::new(own, wanted)? {
            Some(alignment) => {
                output.regrid(reference.lengths(), alignment.map());
                let grids = alignment.grids.into_iter().rev().collect();
                (volume_reorder(input, alignment.order, alignment.flipped), grids, None)
            }
            None => {
                let map = warp::oblique_map(spec, own.0, wanted)?;
                output.regrid(reference.lengths(), map);
                check_limit("output", &output, spec.limit)?;
                let oblique = warp::checked(ObliqueGrid::new(own.1, wanted.1, map.0)?)?;
                (Reorder::default(), input.lengths().map(Grid::identity).into(), Some(oblique))
            }
        };
        let named =
            (0..3).rev().filter(|&axis| output.lengths()[axis] > 1 || spec.modes.len() == 3).collect();
        output.space.clone_from(&reference.space);
        Ok((Self { reorder, grids, oblique, output, in_world: true, modes: None }, named))
    }

    /// With the axes that the target names. `volume` is a reference that the input is taken to span.
    fn along_axes(
        spec: &Spec,
        input: &Info,
        reference: Option<&Info>,
        volume: Option<&Info>,
    ) -> Result<(Self, Vec<usize>)> {
        let (input, reorder) = &oriented(input, spec.orient)?;
        let in_world = volume.is_some() || input.kind == Kind::Volume;
        let like = reference.map(|reference| lengths_like(input, reference));
        let chosen = chosen_axes(spec, input, like.as_ref().map_or(spec.target.numbers(), Vec::len))?;
        let axes: Vec<Axis> = chosen.iter().map(|&axis| input.axes.spatial()[axis]).collect();
        let resized = match &spec.target {
            Target::Spacing { sizes, unit } => {
                let grid = |(&axis, &size): (&Axis, &f64)| {
                    spaced_grid(
                        axis.len,
                        step_for(input.space.as_ref(), axis, size, unit.as_ref())?,
                        spec.coords,
                    )
                };
                axes.iter().zip(sizes.iter().cycle()).map(grid).collect::<Result<_>>()?
            }
            _ => sized_grids(spec, input.kind, &axes, like, in_world)?,
        };
        let mut grids: Vec<Grid> = input.spatial().into_iter().map(Grid::identity).collect();
        chosen.iter().zip(resized).for_each(|(&axis, grid)| grids[axis] = grid);
        let mut output = input.clone();
        output.regrid(grids.iter().map(|grid| grid.output), map_of(input.axes.spatial(), &grids));
        if let Some(volume) = volume.filter(|_| input.kind == Kind::Volume) {
            output.space.clone_from(&volume.space);
        }
        Ok((Self { reorder: reorder.clone(), grids, oblique: None, output, in_world, modes: None }, chosen))
    }

    /// `bilinear` insists on two axes and `trilinear` on three: those `named`, or those that change.
    fn check_mode_axes(&self, spec: &Spec, input: &Info, named: usize) -> Result<()> {
        let changed = self.grids.iter().filter(|grid| !grid.is_identity()).count();
        let Some(axes) = spec.mode_axes.filter(|axes| ![named, changed].contains(axes)) else {
            return Ok(());
        };
        let name = |axes: usize| format!("`mode={}`", ModeName { mode: spec.mode, axes: Some(axes) });
        let other =
            if named == 3 { ", or give two numbers (such as `scale=2x2`) to resize each slice" } else { "" };
        refuse!("{} resizes {axes} axes, but the target resizes {named} of {}", name(axes), input.labelled_shape(); "use {}{other}", name(named))
    }

    pub(super) fn operator(&self, mode: Mode, spec: &Spec) -> Operator {
        let only_copies = self.only_moves() && mode.method() == Method::Blend && spec.canvas.is_some();
        let modes = match &self.modes {
            _ if only_copies => &[Mode::NearestExact; 3][..],
            Some(modes) => modes,
            None => &[mode; 3],
        };
        // `auto` has its own antialiasing, and none of PyTorch's departures from the grid.
        let is_chosen = spec.mode == Mode::Auto && mode == Mode::Cubic;
        let operator =
            Operator::by_axis(&self.grids, modes, spec.antialias || is_chosen, self.in_world || is_chosen);
        Operator { device: spec.device, ..operator.with_edge(spec.edge) }
    }

    /// How far apart the outputs lie along each axis, and its mode: `mode`, unless each has its own.
    pub(super) fn steps_with_modes(&self, mode: Mode) -> impl Iterator<Item = (f64, Mode)> {
        self.grids.iter().enumerate().map(move |(axis, grid)| {
            let step = self.oblique.as_ref().map_or(grid.step, |oblique| oblique.shrink(axis));
            (step, self.modes.as_ref().map_or(mode, |modes| modes[axis]))
        })
    }

    /// Where the input lies in the output, unless its axes are flipped, swapped or rotated.
    pub(super) fn placement(&self, spec: &Spec) -> Option<Placement> {
        // Some named modes depart from the grid, so the operator has the last word.
        let axes = &self.operator(spec.mode, spec).axes[3 - self.grids.len()..];
        let shown = self.output.axes.spatial_as_shown().into_iter();
        let (scale, offset) = shown.map(|axis| axes[axis].grid.to_output()).unzip();
        (self.oblique.is_none() && !self.reorder.moves_data()).then_some(Placement { scale, offset })
    }

    /// Whether samples are only moved, cropped or padded.
    pub(super) fn only_moves(&self) -> bool {
        self.oblique.is_none() && self.grids.iter().all(|grid| grid.before_canvas().is_identity())
    }

    /// The number of positions in one plane that lie outside the input.
    pub(super) fn outside(&self) -> usize {
        if let Some(grid) = &self.oblique {
            return grid.output.iter().product::<usize>() - grid.voxels_inside();
        }
        self.output.lengths().iter().product::<usize>()
            - self.grids.iter().map(|grid| grid.inside().len()).product::<usize>()
    }

    /// Writes `sample` to the positions outside the input, in these `rows` of the output.
    pub(super) fn fill_outside(&self, rows: Range<usize>, band: &mut [u8], sample: &[u8]) {
        self.fill_outside_of(None, rows, band, sample);
    }

    /// As `fill_outside`, for the rows of a window.
    pub(super) fn fill_outside_of(
        &self,
        window: Option<[Window; 3]>,
        rows: Range<usize>,
        band: &mut [u8],
        sample: &[u8],
    ) {
        let window =
            window.unwrap_or_else(|| self.output.lengths().map(|length| Window::unchanged(&(0..length))));
        let row_bytes = band.len() / rows.len();
        let pixel_bytes = row_bytes / window[2].outputs;
        // Pieces of this are copied, which is far quicker than going sample by sample.
        let (filler, columns_inside) = (sample.repeat(256), self.columns_inside(window));
        for (number, row) in rows.zip(band.chunks_exact_mut(row_bytes)) {
            let inside = columns_inside(number);
            for part in [0..inside.start * pixel_bytes, inside.end * pixel_bytes..row_bytes] {
                row[part]
                    .chunks_mut(filler.len())
                    .for_each(|piece| piece.copy_from_slice(&filler[..piece.len()]));
            }
        }
    }

    /// From the number of an output row to its columns that are made from the input.
    fn columns_inside(&self, window: [Window; 3]) -> impl Fn(usize) -> Range<usize> {
        let [depth, height, _] = window.map(|axis| axis.outputs);
        let mut inside = [0..1, 0..1, 0..1];
        inside.iter_mut().rev().zip(self.grids.iter().rev()).for_each(|(range, grid)| *range = grid.inside());
        let [slices, rows, columns] = [0, 1, 2].map(|axis| {
            let own =
                |output: usize| output.saturating_sub(window[axis].first_output).min(window[axis].outputs);
            own(inside[axis].start)..own(inside[axis].end)
        });
        move |row| match &self.oblique {
            Some(grid) => grid.inside(row),
            None if slices.contains(&(row / height % depth)) && rows.contains(&(row % height)) => {
                columns.clone()
            }
            None => 0..0,
        }
    }
}

/// The space of a volume that has a position, and its lengths along i, j and k.
fn placed(info: &Info) -> Option<(&Space, [usize; 3])> {
    let space =
        info.space.as_ref().filter(|space| info.kind == Kind::Volume && space.frame() == Frame::Anatomical);
    Some((space?, info.volume_lengths()))
}

/// Where the outputs of `grids` lie among the inputs of `axes`.
fn map_of(axes: &[Axis], grids: &[Grid]) -> Affine {
    let (mut steps, mut offsets) = ([1.0; 3], [0.0; 3]);
    for (column, grid) in axes.iter().filter_map(|axis| axis.column()).zip(grids) {
        // Aligned corners give a lone output no step.
        (steps[column], offsets[column]) = (if grid.step > 0.0 { grid.step } else { 1.0 }, grid.offset);
    }
    Affine::diagonal(steps, offsets)
}

/// The spatial axes that so many `numbers` speak of, by their places in the stream, in the order that users see.
fn chosen_axes(spec: &Spec, input: &Info, numbers: usize) -> Result<Vec<usize>> {
    let (all, lengths) = (input.axes.spatial_as_shown(), input.spatial());
    let long: Vec<usize> = all.iter().copied().filter(|&axis| lengths[axis] > 1).collect();
    let means_depth_too = spec.mode_axes == Some(3) || matches!(spec.target, Target::Spacing { .. });
    let rank = all.len();
    Ok(match (input.kind, numbers) {
        _ if numbers > rank => {
            refuse!("the target names {numbers} axes, but {} has {rank} to resize", input.labelled_shape();
                "give at most {rank}, or name the axes of a tensor or a stack with `layout` (dhw, zcyx, ...)")
        }
        (Kind::Volume, 1) if !long.is_empty() => long,
        (Kind::Volume, 2) if long.len() == 2 => long,
        (Kind::Volume, 2) => all[..2].to_vec(),
        (Kind::Picture, 1) if !means_depth_too => all[rank - 2..].to_vec(),
        (_, 1) => all,
        _ => all[rank - numbers..].to_vec(),
    })
}

/// The reference's spatial lengths, in the order that users see the axes of `input`.
fn lengths_like(input: &Info, reference: &Info) -> Vec<usize> {
    let own = input.axes.spatial();
    if input.kind == Kind::Tensor && reference.kind == Kind::Volume && own[0].name.is_lowercase() {
        return own.iter().map(|axis| reference.axes.len_of(axis.name)).collect();
    }
    let mut lengths = reference.spatial();
    if lengths.len() > own.len() && lengths[0] == 1 {
        lengths.remove(0);
    }
    // A picture's width is a volume's i, whereas a tensor lists i first.
    let has_tensor = [input.kind, reference.kind].contains(&Kind::Tensor);
    if (if has_tensor { reference } else { input }).kind == Kind::Volume {
        lengths.reverse();
    }
    lengths
}

/// For every target but a spacing. `like` is the lengths of any reference.
fn sized_grids(
    spec: &Spec,
    kind: Kind,
    axes: &[Axis],
    like: Option<Vec<usize>>,
    in_world: bool,
) -> Result<Vec<Grid>> {
    let lengths: Vec<usize> = axes.iter().map(|axis| axis.len).collect();
    let size = if spec.cover { plan::Target::Cover } else { plan::Target::Size };
    let fitted = match lengths[..] {
        // A volume lists its width first.
        [width, height] if kind == Kind::Volume => {
            spec.target.fitted([height, width]).map(|[h, w]| vec![w, h])
        }
        [height, width] => spec.target.fitted([height, width]).map(Vec::from),
        _ => None,
    };
    let target = match &spec.target {
        Target::Scale { factors, recompute } => {
            plan::Target::Scale { factors: factors.clone(), recompute: *recompute }
        }
        Target::Size(wanted) => size(wanted.clone()),
        _ => size(fitted.or(like).unwrap_or_else(|| lengths.clone())),
    };
    target.grids(&lengths, spec.coords.unwrap_or_default(), in_world).map_err(|error| match error {
        crate::Error::EmptyAxis { .. } => {
            problem!("the scale leaves an axis of {} with no samples", shape_text(&lengths); "use a larger scale, or `size`")
        }
        other => other.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::{Axes, Layout, Unit};
    use crate::sample::DType;

    fn stack() -> Info {
        let axes = Axes::gathered(&Layout::of("DCHW").axes(&[8, 2, 32, 16]).unwrap());
        let space = Space::calibrated([Some(0.25), Some(0.25), Some(2.0)], Unit::named("um"));
        Info { space: Some(space), ..Info::new(Kind::Picture, DType::U16, axes) }
    }

    fn resized(target: Target) -> Result<Info> {
        Ok(Geometry::new(&Spec::to(target), &stack(), None)?.output)
    }

    #[test]
    fn one_scale_leaves_a_stacks_depth_and_one_spacing_makes_it_isotropic() {
        assert_eq!(resized(Target::scale(&[2.0])).unwrap().shape(), [8, 2, 64, 32]);
        let isotropic =
            resized(Target::Spacing { sizes: vec![500.0], unit: Some(Unit::named("nm")) }).unwrap();
        assert_eq!(isotropic.shape(), [32, 2, 16, 8]);
        assert!(isotropic.space.unwrap().voxel_size().iter().all(|size| (size.unwrap() - 0.5).abs() < 1e-12));
    }

    #[test]
    fn a_bare_spacing_is_in_millimetres_unless_that_is_absurd() {
        assert_eq!(resized(Target::spacing(&[0.0005])).unwrap().shape(), [32, 2, 16, 8]);
        assert!(resized(Target::spacing(&[0.5])).unwrap_err().to_string().contains("without a unit"));
    }
}
