//! Turns the target flags into a grid for each spatial axis of an input.

use anyhow::Result;

use super::args::{TargetArgs, spelling};
use super::layout::Reorder;
use super::misuse;

use crate::format::{Form, Header};
use crate::pipeline::Inspect;
use crate::plan::{Coords, Grid, Mode, Operator, Target};
use crate::problem::{problem, refuse, shape_text};

pub(super) struct Geometry {
    /// In memory order. They start from the input as it is after `reorder`.
    pub grids: Vec<Grid>,
    /// Brings the input's axes into the order and direction of a reference's.
    pub reorder: Option<Reorder>,
    /// The result's header, still in the input's form and sample type.
    pub output: Header,
    in_world: bool,
}

impl TargetArgs {
    /// Refuses flags that contradict each other.
    pub(super) fn validate(&self) -> Result<()> {
        let targets = [
            ("--scale", self.scale.is_some()),
            ("--size", self.size.is_some()),
            (if self.width.is_some() { "--width" } else { "--height" }, self.width.or(self.height).is_some()),
            (
                if self.max_width.is_some() { "--max-width" } else { "--max-height" },
                self.max_width.or(self.max_height).is_some(),
            ),
            ("--spacing", self.spacing.is_some()),
            ("--like", self.like.is_some()),
        ];
        let mode = spelling(self.mode);
        if let [first, second, ..] = targets.iter().filter(|target| target.1).collect::<Vec<_>>()[..] {
            misuse!("{} and {} are two targets", first.0, second.0; "give one of them");
        } else if self.cover && self.size.is_none() && self.width.zip(self.height).is_none() {
            misuse!("--cover crops to a size, and none is given"; "add --size HxW, or leave out --cover");
        } else if self.recompute_scale && self.scale.is_none() {
            misuse!("--recompute-scale applies to --scale alone"; "leave it out");
        } else if self.align_corners && self.coords.is_some_and(|coords| coords != Coords::AlignCorners) {
            misuse!("--align-corners contradicts --coords"; "give one of them");
        } else if self.names_coords() && (self.cover || self.spacing.is_some()) {
            misuse!("--cover and --spacing centre the output themselves"; "leave out --coords and --align-corners");
        } else if self.antialias && !self.mode.mode().accepts_antialias() {
            misuse!("--antialias does not apply to --mode {mode}"; "leave it out, or choose linear, cubic or lanczos");
        }
        Ok(())
    }

    fn names_coords(&self) -> bool {
        self.coords.is_some() || self.align_corners
    }

    fn numbers(&self) -> usize {
        let (scale, size, spacing) = (self.scale.as_ref(), self.size.as_ref(), self.spacing.as_ref());
        let by_sides = self.width.or(self.height).or(self.max_width).or(self.max_height).map(|_| 2);
        scale.or(spacing).map(|list| list.0.len()).or(size.map(|list| list.0.len())).or(by_sides).unwrap_or(1)
    }

    pub(super) fn names_three_axes(&self, reference: Option<&Header>) -> bool {
        self.numbers() == 3
            || self.mode.axes() == Some(3)
            || reference.is_some_and(|reference| reference.spatial.len() == 3)
    }

    /// The axes that the flags speak of, by their place in the order that users see.
    fn chosen_axes(&self, header: &Header, lengths: &[usize], numbers: usize) -> Result<Vec<usize>> {
        let (rank, is_volume) = (lengths.len(), header.volume().is_some());
        let long: Vec<usize> = (0..rank).filter(|&axis| lengths[axis] > 1).collect();
        Ok(match numbers {
            _ if numbers > rank => {
                refuse!("the target names {numbers} axes, but {} has {rank} to resize", header.labelled_shape();
                "give at most {rank}, or name a tensor's axes with --layout")
            }
            1 if is_volume && !long.is_empty() => long,
            2 if is_volume && long.len() == 2 => long,
            2 if is_volume => vec![0, 1],
            1 if header.picture().is_some() && self.mode.axes() != Some(3) => (rank - 2..rank).collect(),
            1 => (0..rank).collect(),
            _ => (rank - numbers..rank).collect(),
        })
    }

    /// The lengths that `--width`, `--height` and their `--max-` forms ask for.
    fn fitted(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        let ratio = |wanted: Option<usize>, length: usize| {
            wanted.map_or(f64::INFINITY, |wanted| wanted as f64 / length as f64)
        };
        let (down, across) =
            (ratio(self.height.or(self.max_height), height), ratio(self.width.or(self.max_width), width));
        let factor =
            down.min(across).min(if self.width.or(self.height).is_some() { f64::INFINITY } else { 1.0 });
        let scaled = |length: usize| ((length as f64 * factor + 1e-9).round() as usize).max(1);
        [self.height.unwrap_or(scaled(height)), self.width.unwrap_or(scaled(width))]
    }

    pub(super) fn geometry(&self, header: &Header, reference: Option<&Header>) -> Result<Geometry> {
        let space = reference.and_then(Header::volume);
        let in_world = header.volume().is_some() || space.is_some() && header.is_tensor();
        if self.names_coords() && in_world && space.is_some() {
            refuse!("--like places the output on the reference's grid"; "leave out --coords and --align-corners");
        }
        let mut output = header.clone();
        let (grids, reorder, named) = match (&mut output.form, space) {
            (Form::Volume(volume), Some(space)) if volume.is_placed() => {
                let alignment = volume.align_to(space)?;
                volume.adopt_space(space, Some(&alignment));
                // Axis n of a volume is axis 3 - n of [planes, k, j, i, channels].
                let shape = [&[header.planes()], &header.spatial[..], &[header.channels]].concat();
                let order = [0]
                    .into_iter()
                    .chain(alignment.order.iter().rev().map(|axis| 3 - axis))
                    .chain([4])
                    .collect();
                let flipped = (0..3).filter(|&n| alignment.flipped[n]).map(|n| 3 - n).collect();
                let named = space.lengths().iter().filter(|&&length| length > 1).count();
                (alignment.grids, Some(Reorder { shape, order, flipped }), named)
            }
            (form, _) => {
                let (grids, named) = self.grids(header, reference, in_world)?;
                match (form, space) {
                    (Form::Volume(volume), Some(space)) => volume.adopt_space(space, None),
                    (Form::Volume(volume), None) => volume.regrid(&grids),
                    (Form::Picture(picture), _) => {
                        picture.rescale(
                            std::array::from_fn(|axis| {
                                (axis + grids.len()).checked_sub(3).map_or(1.0, |axis| grids[axis].step)
                            })
                            .map(|step| if step > 0.0 { step } else { 1.0 }),
                        );
                    }
                    _ => {}
                }
                (grids, None, named)
            }
        };
        let changed = grids.iter().filter(|grid| !grid.is_identity()).count();
        if let Some(axes) = self.mode.axes().filter(|axes| ![named, changed].contains(axes)) {
            let mode = spelling(self.mode);
            let family = mode.trim_start_matches("bi").trim_start_matches("tri");
            let other = match named {
                3 => format!(
                    "--mode tri{family}, or give two numbers (such as --scale 2x2) to resize each slice"
                ),
                2 => format!("--mode bi{family}"),
                _ => format!("--mode {family}"),
            };
            refuse!("--mode {mode} resizes {axes} axes, but the target resizes {named} of {}", header.labelled_shape(); "use {other}");
        }
        let grids = header.in_user_order(&grids);
        output.spatial = grids.iter().map(|grid| grid.output).collect();
        Ok(Geometry { grids, reorder, output, in_world })
    }

    /// In the order that users see, with the number of axes that the flags named.
    fn grids(
        &self,
        header: &Header,
        reference: Option<&Header>,
        in_world: bool,
    ) -> Result<(Vec<Grid>, usize)> {
        let all = header.in_user_order(&header.spatial);
        let like = reference.map(|reference| lengths_like(header, reference));
        let axes = self.chosen_axes(header, &all, like.as_ref().map_or(self.numbers(), Vec::len))?;
        let lengths: Vec<usize> = axes.iter().map(|&axis| all[axis]).collect();
        let coords =
            self.coords.unwrap_or(if self.align_corners { Coords::AlignCorners } else { Coords::HalfPixel });
        let chosen = if let Some(spacing) = &self.spacing {
            let Some(volume) = header.volume().filter(|volume| volume.is_placed()) else {
                refuse!("--spacing needs a voxel size, which only NIfTI inputs have"; "use --scale or --size");
            };
            let grid = |(&axis, &wanted): (&usize, &f64)| {
                let step = if wanted == 0.0 { 1.0 } else { wanted / volume.spacing(axis)? };
                // The header's f32 must not turn 0.7 mm to 0.7 mm into a resampling.
                let step = if (step - 1.0).abs() < 2e-7 { 1.0 } else { step };
                Ok(Grid::centred(
                    all[axis],
                    ((all[axis] as f64 / step).round_ties_even() as usize).max(1),
                    step,
                )?)
            };
            axes.iter().zip(spacing.0.iter().cycle()).map(grid).collect::<Result<_>>()?
        } else {
            let target = match (&self.scale, self.size.clone().map(|size| size.0).or(like)) {
                (Some(scale), _) => {
                    Target::Scale { factors: scale.0.clone(), recompute: self.recompute_scale }
                }
                (None, size) => {
                    let by_sides = || {
                        header.in_user_order(
                            &self.fitted([0, 1].map(|side| header.in_user_order(&lengths)[side])),
                        )
                    };
                    (if self.cover { Target::Cover } else { Target::Size })(size.unwrap_or_else(by_sides))
                }
            };
            target.grids(&lengths, coords, in_world).map_err(|error| match error {
                crate::Error::EmptyAxis { .. } => problem!("the scale leaves an axis of {} with no samples", shape_text(&lengths); "use a larger scale, or --size"),
                other => other.into(),
            })?
        };
        let mut grids: Vec<Grid> = all.iter().map(|&length| Grid::identity(length)).collect();
        axes.iter().zip(chosen).for_each(|(&axis, grid)| grids[axis] = grid);
        Ok((grids, axes.len()))
    }
}

/// The reference's spatial lengths, in the order that users see the axes of `header`.
fn lengths_like(header: &Header, reference: &Header) -> Vec<usize> {
    let mut lengths = reference.spatial.clone();
    if lengths.len() > header.spatial.len() && lengths[0] == 1 {
        lengths.remove(0);
    }
    // A picture's width is a volume's i, whereas a tensor lists i first.
    if header.is_tensor() || reference.is_tensor() { reference } else { header }.in_user_order(&lengths)
}

impl Geometry {
    pub(super) fn operator(&self, mode: Mode, target: &TargetArgs) -> Result<Operator> {
        Ok(Operator {
            device: target.device,
            ..Operator::new(&self.grids, mode, target.antialias, self.in_world)?
        })
    }

    /// The number of positions in one plane that lie outside the input.
    pub(super) fn outside(&self) -> usize {
        self.output.spatial.iter().product::<usize>()
            - self.grids.iter().map(|grid| grid.inside().len()).product::<usize>()
    }

    /// Writes `sample` to the positions outside the input.
    pub(super) fn filler(&self, sample: Vec<u8>) -> Inspect<'static> {
        let [depth, height, width] = self.output.lengths();
        let mut inside = [0..1, 0..1, 0..1];
        inside.iter_mut().rev().zip(self.grids.iter().rev()).for_each(|(range, grid)| *range = grid.inside());
        Box::new(move |rows, band| {
            let row_bytes = band.len() / rows.len();
            for (number, row) in rows.zip(band.chunks_exact_mut(row_bytes)) {
                let has_data =
                    inside[0].contains(&(number / height % depth)) && inside[1].contains(&(number % height));
                let kept = if has_data { inside[2].clone() } else { 0..0 };
                for part in [0..kept.start, kept.end..width] {
                    let part = &mut row[part.start * (row_bytes / width)..part.end * (row_bytes / width)];
                    part.iter_mut().zip(sample.iter().cycle()).for_each(|(byte, fill)| *byte = *fill);
                }
            }
            Ok(())
        })
    }
}
