//! Which axes of a tensor are spatial, and how tensors, pictures and volumes map onto each other.

use std::path::Path;

use anyhow::Result;

use super::destination;
use crate::format::nifti::Volume;
use crate::format::output::Output;
use crate::format::{Data, Encoding, Form, Format, Header, Picture, Pump};
use crate::pipeline::Pipeline;
use crate::problem::{refuse, shape_text};
use crate::sample::DType;

/// A permutation of axes, as `Data::reordered` takes it.
#[derive(Clone)]
pub(super) struct Reorder {
    pub shape: Vec<usize>,
    pub order: Vec<usize>,
    pub flipped: Vec<usize>,
}

impl Reorder {
    pub(super) fn apply(&self, data: Data, dtype: DType) -> Data {
        // Channels that stay last move with their pixel.
        let last = self.shape.len() - 1;
        let axes = if self.order[last] == last && !self.flipped.contains(&last) { last } else { last + 1 };
        let unit = self.shape[axes..].iter().product::<usize>() * dtype.size();
        data.reordered(&self.shape[..axes], &self.order[..axes], &self.flipped, unit)
    }

    pub(super) fn inverse(&self) -> Self {
        let place = |axis: usize| self.order.iter().position(|&from| from == axis).unwrap_or(axis);
        let (shape, order) =
            (0..self.order.len()).map(|axis| (self.shape[self.order[axis]], place(axis))).unzip();
        Self { shape, order, flipped: self.flipped.iter().map(|&place| self.order[place]).collect() }
    }

    pub(super) fn moves_data(&self) -> bool {
        !self.flipped.is_empty() || !self.order.iter().filter(|&&axis| self.shape[axis] > 1).is_sorted()
    }
}

/// Gives a tensor its layout: the named one, or the one that its rank leaves no doubt about.
pub(super) fn assign(header: &mut Header, named: Option<&str>, three_axes: bool) -> Result<()> {
    let shape = header.batch.clone();
    let text = shape_text(&shape);
    let layout = match (named, &shape[..]) {
        (Some(layout), _) if layout.len() != shape.len() => {
            refuse!("--layout {} names {} axes, but its shape {text} has {}", layout.to_lowercase(), layout.len(), shape.len(); "give one letter for each axis")
        }
        (Some(layout), _) => layout,
        (_, [_]) => "W",
        (_, [_, _]) => "HW",
        (_, [_, _, _]) if three_axes => "DHW",
        (_, [_, _, _]) => {
            refuse!("its shape {text} could be a picture, a volume or a batch of signals"; "add --layout chw, hwc, dhw or ncw")
        }
        (_, [_, (16..), (16..), 1 | 3 | 4]) => {
            refuse!("its shape {text} looks like channels last, and the default is NCHW"; "add --layout nhwc, or --layout nchw")
        }
        (_, [_, _, _, _]) => "NCHW",
        (_, [_, _, _, _, _]) => "NCDHW",
        _ => {
            refuse!("it has {} axes, and upsamp takes 1 to 5", shape.len(); "reshape it first, merging its batch axes")
        }
    };
    let (first, last) = (layout.find(['D', 'H', 'W']).unwrap_or(0), layout.find('W').unwrap_or(0));
    if shape[first..].contains(&0) || shape[0] == 0 && !layout.starts_with('N') {
        refuse!("its shape {text} has an empty axis"; "only the batch axis N may be empty");
    }
    (header.batch, header.spatial, header.channels) =
        (shape[..first].to_vec(), shape[first..=last].to_vec(), shape[last + 1..].iter().product());
    header.form = Form::Tensor { layout: layout.to_owned() };
    Ok(())
}

/// Makes a tensor a picture or a volume, as `format` needs. `written` is the output's sample type.
pub(super) fn adopt(header: &mut Header, data: Data, format: Format, written: DType) -> Result<Data> {
    let Form::Tensor { layout } = &header.form else { return Ok(data) };
    if format == Format::Npy {
        return Ok(data);
    } else if header.bytes() == 0 || header.spatial.len() < 2 {
        refuse!("{} cannot hold a tensor of {}", format.name(), header.labelled_shape(); "write .npy");
    }
    let length = |name: char| layout.find(name).map_or(1, |axis| header.shape()[axis]);
    let (items, channels, [depth, height, width]) = (length('N'), length('C'), header.lengths());
    let shape = vec![items, channels / header.channels, depth, height, width, header.channels];
    let more_than_one = |lengths: &[usize]| lengths.iter().copied().filter(|&length| length > 1).collect();
    let order = if format.is_picture() {
        // TIFF can say that a channel is not alpha, and a model's float channels seldom are.
        let has_alpha = matches!(channels, 2 | 4)
            && (format != Format::Tiff || matches!(written, DType::U8 | DType::U16));
        let mut picture = Picture { has_alpha, bands: channels > 3 && !has_alpha, ..Picture::default() };
        picture.stack.frames = Some(items).filter(|_| items > 1 && depth > 1);
        (header.batch, header.channels, header.form) =
            (more_than_one(&[items]), channels, Form::Picture(Box::new(picture)));
        vec![0, 2, 3, 4, 1, 5]
    } else {
        let lengths = std::array::from_fn(|axis| header.spatial.get(axis).copied().unwrap_or(1));
        header.form = Form::Volume(Box::new(Volume::unplaced(header.spatial.len(), lengths)));
        (header.batch, header.spatial, header.channels) =
            (more_than_one(&[channels, items]), lengths.into_iter().rev().collect(), 1);
        vec![1, 5, 0, 4, 3, 2]
    };
    Ok(Reorder { shape, order, flipped: Vec::new() }.apply(data, header.dtype))
}

/// A picture or a volume as `format` would hold it, and how its samples must move for that.
pub(super) fn express(header: &Header, format: Format) -> Result<(Header, Option<Reorder>)> {
    let mut result = header.clone();
    let ([depth, height, width], channels) = (header.lengths(), header.channels);
    let two_channels = |what: &str| -> Result<()> {
        if channels == 2 {
            refuse!("upsamp does not convert {what} to {}", format.name(); "keep the input's format");
        }
        Ok(())
    };
    let mut reorder = None;
    match &header.form {
        Form::Picture(_) if format == Format::Npy => {
            (result.batch, result.channels) = (vec![header.planes(), channels], 1);
            result.form =
                Form::Tensor { layout: if header.spatial.len() == 3 { "NCDHW" } else { "NCHW" }.to_owned() };
            reorder = Some((vec![header.planes(), depth * height * width, channels], vec![0, 2, 1]));
        }
        Form::Volume(_) if format == Format::Npy => {
            two_channels("complex voxels")?;
            let frames = header.batch.last().copied().unwrap_or(1);
            let others = header.planes() / frames;
            (result.batch, result.spatial, result.channels) =
                (vec![frames, others * channels], vec![width, height, depth], 1);
            result.form = Form::Tensor { layout: "NCDHW".to_owned() };
            reorder = Some((vec![others, frames, depth, height, width, channels], vec![1, 0, 5, 4, 3, 2]));
        }
        Form::Picture(_) if format.is_nifti() => {
            two_channels("grey with alpha")?;
            result.spatial = vec![depth, height, width];
            result.form =
                Form::Volume(Box::new(Volume::unplaced(header.spatial.len(), [width, height, depth])));
        }
        Form::Volume(_) if format.is_picture() => {
            two_channels("complex voxels")?;
            let mut picture = Picture { has_alpha: channels == 4, ..Picture::default() };
            picture.stack.frames = Some(header.planes()).filter(|&frames| frames > 1);
            if let Some(flat) = header.spatial.iter().position(|&length| length == 1) {
                result.spatial.remove(flat);
            }
            (result.batch, result.form) =
                (picture.stack.frames.into_iter().collect(), Form::Picture(Box::new(picture)));
        }
        _ => {}
    }
    Ok((result, reorder.map(|(shape, order)| Reorder { shape, order, flipped: Vec::new() })))
}

/// As `destination::write`, after `reorders`. If those move anything, the result is held whole.
pub(super) fn write_reordered<'a>(
    path: &Path,
    format: Format,
    header: &Header,
    encoding: Encoding,
    reorders: impl IntoIterator<Item = &'a Reorder>,
    pump: &mut dyn Pump,
) -> Result<Vec<Output>> {
    let mut reorders = reorders.into_iter().filter(|reorder| reorder.moves_data()).peekable();
    if reorders.peek().is_none() {
        return destination::write(path, format, header, encoding, pump);
    }
    let data = reorders.fold(Data::in_memory(pump.collect(header.bytes())?), |data, reorder| {
        reorder.apply(data, header.dtype)
    });
    destination::write(path, format, header, encoding, &mut Pipeline::copying(data, header)?)
}
