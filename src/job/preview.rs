//! Pictures of the three middle slices, for a preview and for a gradient.

use std::iter::repeat_n;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::geometry::Geometry;
use super::runner::Job;
use super::writing::Destination;
use crate::format::output::Output;
use crate::format::{Data, Encoding, Format};
use crate::image::{Info, Kind};
use crate::memory::{self, Buffer};
use crate::sample::DType;

/// The pixels that the longest side of a volume gets.
const PANEL_SIDE: f64 = 384.0;
const GAP: usize = 8;
const BACKDROP: u8 = 40;
/// The two axes that each slice shows, of depth, height and width.
const SLICE_AXES: [[usize; 2]; 3] = [[1, 2], [0, 2], [0, 1]];

type Colour = [u8; 3];
/// Lines of pixels.
type Panel = Vec<Vec<Colour>>;

/// The middle slices of the first plane, gathered from rows as they pass.
pub(super) struct Slices {
    info: Info,
    /// The size of a sample along each axis, in any one unit.
    sizes: [f64; 3],
    /// In real values: red, green and blue, or three times the mean of other channels.
    panels: Mutex<Vec<Vec<[f32; 3]>>>,
    in_colour: bool,
}

impl Slices {
    fn new(info: &Info, sizes: [f64; 3], in_colour: bool) -> Result<Self> {
        let lengths = info.lengths();
        let shown = &SLICE_AXES[..if lengths[0] > 1 { 3 } else { 1 }];
        let panels = shown.iter().map(|&[down, across]| memory::zeroed(lengths[down] * lengths[across]));
        Ok(Self {
            info: info.clone(),
            sizes,
            panels: Mutex::new(panels.collect::<Result<_, _>>()?),
            in_colour,
        })
    }

    pub(super) fn of_gradient(info: &Info) -> Result<Self> {
        Self::new(info, voxel_sizes(info), false)
    }

    /// For the input, as the kernels see it, and for the output.
    pub(super) fn around(input: &Info, geometry: &Geometry, output: &Info) -> Result<[Self; 2]> {
        let after = voxel_sizes(output);
        let (mut before, mut input) = (after, input.clone());
        input.axes.set_spatial(geometry.grids.iter().map(|grid| grid.input));
        if geometry.oblique.is_some() {
            before = voxel_sizes_in_unit_of(&input, output);
        } else if has_true_sizes(output) {
            before.iter_mut().zip(&geometry.grids).for_each(|(size, grid)| *size /= grid.step);
        }
        let in_colour = input.kind != Kind::Tensor && input.channels() >= 3;
        Ok([Self::new(&input, before, in_colour)?, Self::new(output, after, in_colour)?])
    }

    pub(super) fn add(&self, first_row: usize, rows: &[u8]) {
        let ([depth, height, width], dtype) = (self.info.lengths(), self.info.dtype);
        let [slope, intercept] = self.info.values.scaling.unwrap_or([1.0, 0.0]);
        let has_alpha = self.info.colour.has_alpha && self.info.channels() == 2;
        let value = |pixel: &[u8]| {
            let channels = pixel
                .chunks(dtype.size())
                .take(if has_alpha { 1 } else { usize::MAX })
                .map(|sample| dtype.value(sample) * slope + intercept);
            let mean = || [(channels.clone().sum::<f64>() / channels.len() as f64) as f32; 3];
            if self.in_colour {
                std::array::from_fn(|n| channels.clone().nth(n).unwrap_or(0.0) as f32)
            } else {
                mean()
            }
        };
        let mut panels = self.panels.lock().unwrap_or_else(PoisonError::into_inner);
        for (number, row) in (first_row..depth * height).zip(rows.chunks_exact(self.info.row_bytes())) {
            let (z, y, pixels) =
                (number / height, number % height, row.chunks_exact(self.info.pixel_bytes()));
            for (panel, line, wanted) in [(0, y, z == depth / 2), (1, z, depth > 1 && y == height / 2)] {
                if wanted {
                    panels[panel][line * width..]
                        .iter_mut()
                        .zip(pixels.clone())
                        .for_each(|(to, pixel)| *to = value(pixel));
                }
            }
            if depth > 1 {
                panels[2][number] =
                    value(&row[width / 2 * self.info.pixel_bytes()..][..self.info.pixel_bytes()]);
            }
        }
    }

    /// The lowest and highest finite values shown.
    fn range(&self) -> [f32; 2] {
        let panels = self.panels.lock().unwrap_or_else(PoisonError::into_inner);
        let values = panels.iter().flatten().flatten().filter(|value| value.is_finite());
        values.fold([f32::MAX, f32::MIN], |[low, high], &value| [low.min(value), high.max(value)])
    }

    /// The pixels per unit of size that fit the longest side into a panel.
    fn fitting_zoom(&self) -> f64 {
        PANEL_SIDE
            / self
                .info
                .lengths()
                .iter()
                .zip(self.sizes)
                .map(|(&length, size)| length as f64 * size)
                .fold(0.0, f64::max)
    }

    fn draw(&self, zoom: f64, paint: &dyn Fn([f32; 3]) -> Colour) -> Vec<Panel> {
        let lengths = self.info.lengths();
        let samples = |axis: usize| {
            let pixels = ((lengths[axis] as f64 * self.sizes[axis] * zoom).round() as usize).max(1);
            (0..pixels).map(move |pixel| (2 * pixel + 1) * lengths[axis] / (2 * pixels))
        };
        let panels = self.panels.lock().unwrap_or_else(PoisonError::into_inner);
        let panel = |(values, [down, across]): (&Vec<[f32; 3]>, [usize; 2])| {
            // A sample is painted once, however many pixels show it.
            let [ys, xs] = [down, across].map(|axis| Vec::from_iter(samples(axis)));
            let line = |y: usize| {
                let run = |run: &[usize]| repeat_n(paint(values[y * lengths[across] + run[0]]), run.len());
                Vec::from_iter(xs.chunk_by(usize::eq).flat_map(run))
            };
            let mut lines: Panel =
                ys.chunk_by(usize::eq).flat_map(|run| repeat_n(line(run[0]), run.len())).collect();
            // NIfTI's axes conventionally run upwards.
            if self.info.kind == Kind::Volume {
                lines.reverse();
            }
            lines
        };
        panels.iter().zip(SLICE_AXES).map(panel).collect()
    }
}

/// Whether it is drawn in true proportions: a volume, or a stack whose depth is calibrated.
fn has_true_sizes(info: &Info) -> bool {
    let has_depth =
        info.spatial().len() == 3 && info.space.as_ref().is_some_and(|space| space.voxel_size()[2].is_some());
    has_depth || info.kind == Kind::Volume
}

/// Along depth, height and width.
fn voxel_sizes(info: &Info) -> [f64; 3] {
    let space = info.space.as_ref().filter(|_| has_true_sizes(info));
    [2, 1, 0].map(|column| space.and_then(|space| space.voxel_size()[column]).unwrap_or(1.0))
}

/// As `voxel_sizes`, in the unit of `other`.
fn voxel_sizes_in_unit_of(info: &Info, other: &Info) -> [f64; 3] {
    let [own, wanted] = [info, other].map(|info| info.space.as_ref().and_then(|space| space.unit()));
    let factor = own.zip(wanted).and_then(|(own, wanted)| own.in_units_of(wanted));
    voxel_sizes(info).map(|size| size * factor.unwrap_or(1.0))
}

fn share(value: f32, [low, high]: [f32; 2]) -> f64 {
    if high > low { f64::from((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 }
}

/// The input's slices above the output's.
pub(super) fn comparison(slices: &[Slices; 2], labels: bool) -> Result<Drawing> {
    let ranges = [slices[0].range(), slices[1].range()];
    let draw = |side: usize| {
        let Slices { info, in_colour, .. } = &slices[side];
        let palette = info.colour.palette.as_ref();
        // One grey scale for both, unless the values were mapped to another type.
        let range = ranges[if info.dtype == slices[0].info.dtype { 0 } else { side }];
        let paint = |value: [f32; 3]| match palette.and_then(|palette| palette.get(value[0] as usize)) {
            Some(&[red, green, blue, _]) => [red, green, blue],
            None if labels && !in_colour && value[0] == 0.0 => [0; 3],
            // Steps of the golden ratio keep neighbouring labels far apart in hue.
            None if labels && !in_colour => {
                colorous::SINEBOW.eval_continuous((f64::from(value[0]) * 0.618034).rem_euclid(1.0)).as_array()
            }
            None => value.map(|channel| (share(channel, range) * 255.0 + 0.5) as u8),
        };
        let shared_zoom = slices[0].fitting_zoom().min(slices[1].fitting_zoom());
        slices[side]
            .draw(if has_true_sizes(info) { shared_zoom } else { slices[side].fitting_zoom() }, &paint)
    };
    lay_out(&[draw(0), draw(1)])
}

/// A plane is drawn sample for sample; a volume's slices are drawn in true proportions. Returns the
/// values at the map's ends too.
pub(super) fn colour_map(slices: &Slices) -> Result<(Drawing, [f64; 2])> {
    let (range, map) = match slices.range() {
        [low, high] if low < 0.0 && high > 0.0 => ([low.min(-high), high.max(-low)], colorous::RED_BLUE),
        range => (range, colorous::VIRIDIS),
    };
    let paint = |value: [f32; 3]| {
        if value[0].is_nan() { [0; 3] } else { map.eval_continuous(share(value[0], range)).as_array() }
    };
    let flat = slices.info.lengths()[0] == 1 && slices.info.kind != Kind::Volume;
    Ok((
        lay_out(&[slices.draw(if flat { 1.0 } else { slices.fitting_zoom() }, &paint)])?,
        range.map(f64::from),
    ))
}

/// An RGB picture.
pub(super) struct Drawing(Info, Buffer);

impl Drawing {
    pub(super) fn write(self, job: &Job, path: &Path) -> Result<Vec<Output>> {
        let destination = Destination::new(path, Format::png(), &self.0, usize::MAX)?;
        destination.write_data(job, Encoding::default(), Data::in_memory(self.1))
    }
}

/// Lays out rows of panels on a grid.
fn lay_out(rows: &[Vec<Panel>]) -> Result<Drawing> {
    let panels = || rows.iter().flatten();
    let [cell_height, cell_width] =
        [panels().map(Vec::len).max(), panels().map(|lines| lines[0].len()).max()]
            .map(|side| side.unwrap_or(1) + GAP);
    let (height, width) =
        (rows.len() * cell_height - GAP, rows.iter().map(Vec::len).max().unwrap_or(1) * cell_width - GAP);
    let info = Info::picture(DType::U8, [height, width], 3);
    let mut canvas = Buffer::zeroed(info.bytes())?;
    canvas.fill(BACKDROP);
    for (row, panels) in rows.iter().enumerate() {
        for (column, lines) in panels.iter().enumerate() {
            let top = row * cell_height + (cell_height - GAP - lines.len()) / 2;
            let left = column * cell_width + (cell_width - GAP - lines[0].len()) / 2;
            for (line, y) in lines.iter().zip(top..) {
                canvas[3 * (y * width + left)..][..3 * line.len()].copy_from_slice(line.as_flattened());
            }
        }
    }
    Ok(Drawing(info, canvas))
}
