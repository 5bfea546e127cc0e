//! Pictures of the three middle slices, for `--preview` and for a gradient.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::destination;
use super::geometry::Geometry;
use crate::format::output::Output;
use crate::format::{Data, Encoding, Format, Header, Picture};
use crate::memory::{self, Buffer};
use crate::pipeline::Pipeline;
use crate::sample::DType;

/// The pixels that the longest side of a volume gets.
const PANEL_SIDE: f64 = 384.0;
const GAP: usize = 8;
const BACKDROP: u8 = 40;
/// The two axes that each slice shows, of depth, height and width.
const SLICE_AXES: [[usize; 2]; 3] = [[1, 2], [0, 2], [0, 1]];

type Colour = [u8; 3];

/// The middle slices of the first plane, gathered from rows as they pass.
pub(super) struct Slices {
    header: Header,
    /// The size of a sample along each axis, in any one unit.
    sizes: [f64; 3],
    /// In real values: red, green and blue, or three times the mean of other channels.
    panels: Mutex<Vec<Vec<[f32; 3]>>>,
    in_colour: bool,
}

impl Slices {
    pub(super) fn new(header: &Header, sizes: [f64; 3], in_colour: bool) -> Result<Self> {
        let lengths = header.lengths();
        let shown = &SLICE_AXES[..if lengths[0] > 1 { 3 } else { 1 }];
        let panels = shown
            .iter()
            .map(|&[down, across]| memory::zeroed(lengths[down] * lengths[across]))
            .collect::<Result<_, _>>()?;
        Ok(Self { header: header.clone(), sizes, panels: Mutex::new(panels), in_colour })
    }

    /// For the input, as the kernels see it, and for the output.
    pub(super) fn around(input: &Header, geometry: &Geometry) -> Result<[Self; 2]> {
        let after = voxel_sizes(&geometry.output);
        let (mut before, mut input) = (after, input.clone());
        input.spatial = geometry.grids.iter().map(|grid| grid.input).collect();
        if input.volume().is_some() {
            before.iter_mut().zip(&geometry.grids).for_each(|(size, grid)| *size /= grid.step);
        }
        let in_colour = !input.is_tensor() && input.channels >= 3;
        Ok([Self::new(&input, before, in_colour)?, Self::new(&geometry.output, after, in_colour)?])
    }

    pub(super) fn add(&self, first_row: usize, rows: &[u8]) {
        let ([depth, height, width], dtype) = (self.header.lengths(), self.header.dtype);
        let [slope, intercept] = self.header.scaling().unwrap_or([1.0, 0.0]);
        let has_alpha =
            self.header.picture().is_some_and(|picture| picture.has_alpha && self.header.channels == 2);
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
        for (number, row) in (first_row..depth * height).zip(rows.chunks_exact(self.header.row_bytes())) {
            let (z, y, pixels) =
                (number / height, number % height, row.chunks_exact(self.header.pixel_bytes()));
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
                    value(&row[width / 2 * self.header.pixel_bytes()..][..self.header.pixel_bytes()]);
            }
        }
    }

    /// The lowest and highest finite values shown.
    pub(super) fn range(&self) -> [f32; 2] {
        let panels = self.panels.lock().unwrap_or_else(PoisonError::into_inner);
        let values = panels.iter().flatten().flatten().filter(|value| value.is_finite());
        values.fold([f32::MAX, f32::MIN], |[low, high], &value| [low.min(value), high.max(value)])
    }

    /// The pixels per unit of size that fit the longest side into a panel.
    fn fitting_zoom(&self) -> f64 {
        PANEL_SIDE
            / self
                .header
                .lengths()
                .iter()
                .zip(self.sizes)
                .map(|(&length, size)| length as f64 * size)
                .fold(0.0, f64::max)
    }

    fn draw(&self, zoom: f64, paint: &dyn Fn([f32; 3]) -> Colour) -> Vec<Vec<Vec<Colour>>> {
        let lengths = self.header.lengths();
        let samples = |axis: usize| {
            let pixels = ((lengths[axis] as f64 * self.sizes[axis] * zoom).round() as usize).max(1);
            (0..pixels).map(move |pixel| (2 * pixel + 1) * lengths[axis] / (2 * pixels))
        };
        let panels = self.panels.lock().unwrap_or_else(PoisonError::into_inner);
        let panel = |(values, [down, across]): (&Vec<[f32; 3]>, [usize; 2])| {
            let mut lines: Vec<Vec<Colour>> = samples(down)
                .map(|y| samples(across).map(|x| paint(values[y * lengths[across] + x])).collect())
                .collect();
            // NIfTI's axes conventionally run upwards.
            if self.header.volume().is_some() {
                lines.reverse();
            }
            lines
        };
        panels.iter().zip(SLICE_AXES).map(panel).collect()
    }
}

/// Along depth, height and width.
pub(super) fn voxel_sizes(header: &Header) -> [f64; 3] {
    let [i, j, k] = header.volume().map_or([1.0; 3], |volume| volume.voxel_size());
    [k, j, i]
}

fn share(value: f32, [low, high]: [f32; 2]) -> f64 {
    if high > low { f64::from((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 }
}

/// The input's slices above the output's.
pub(super) fn write_comparison(path: &Path, slices: &[Slices; 2], labels: bool) -> Result<Vec<Output>> {
    let ranges = [slices[0].range(), slices[1].range()];
    let draw = |side: usize| {
        let Slices { header, in_colour, .. } = &slices[side];
        let palette = header.picture().and_then(|picture| picture.palette.as_ref());
        // One grey scale for both, unless the values were mapped to another type.
        let range = ranges[if header.dtype == slices[0].header.dtype { 0 } else { side }];
        let paint = |value: [f32; 3]| match palette.and_then(|palette| palette.get(value[0] as usize)) {
            Some(&[red, green, blue, _]) => [red, green, blue],
            None if labels && !in_colour && value[0] == 0.0 => [0; 3],
            // Steps of the golden ratio keep neighbouring labels far apart in hue.
            None if labels && !in_colour => {
                colorous::SINEBOW.eval_continuous((f64::from(value[0]) * 0.618034).rem_euclid(1.0)).as_array()
            }
            None => value.map(|channel| (share(channel, range) * 255.0).round() as u8),
        };
        let shared_zoom = slices[0].fitting_zoom().min(slices[1].fitting_zoom());
        slices[side]
            .draw(if header.volume().is_some() { shared_zoom } else { slices[side].fitting_zoom() }, &paint)
    };
    write_panels(path, &[draw(0), draw(1)])
}

/// A plane is drawn sample for sample; a volume's slices are drawn in true proportions.
pub(super) fn write_colour_map(path: &Path, slices: &Slices, range: [f32; 2]) -> Result<Vec<Output>> {
    let map = if range[0] < 0.0 && range[0] == -range[1] { colorous::RED_BLUE } else { colorous::VIRIDIS };
    let paint = |value: [f32; 3]| {
        if value[0].is_nan() { [0; 3] } else { map.eval_continuous(share(value[0], range)).as_array() }
    };
    let flat = slices.header.lengths()[0] == 1 && slices.header.volume().is_none();
    write_panels(path, &[slices.draw(if flat { 1.0 } else { slices.fitting_zoom() }, &paint)])
}

/// Lays out rows of panels on a grid.
fn write_panels(path: &Path, rows: &[Vec<Vec<Vec<Colour>>>]) -> Result<Vec<Output>> {
    let panels = || rows.iter().flatten();
    let [cell_height, cell_width] =
        [panels().map(Vec::len).max(), panels().map(|lines| lines[0].len()).max()]
            .map(|side| side.unwrap_or(1) + GAP);
    let (height, width) =
        (rows.len() * cell_height - GAP, rows.iter().map(Vec::len).max().unwrap_or(1) * cell_width - GAP);
    let header = Picture::default().into_header(DType::U8, vec![height, width], 3);
    let mut canvas = Buffer::zeroed(header.bytes())?;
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
    destination::write(
        path,
        Format::Png,
        &header,
        Encoding::default(),
        &mut Pipeline::copying(Data::in_memory(canvas), &header)?,
    )
}
