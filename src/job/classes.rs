//! Finds the axis of classes in an image of scores, and describes the mask of their winners. No I/O.

use anyhow::Result;

use super::fill::Fill;
use super::spec::Spec;
use crate::format::Capabilities;
use crate::image::{Axes, Axis, Colour, Info, Kind, Meaning, Role};
use crate::plan::{Device, Mode};
use crate::problem::refuse;
use crate::sample::DType;

impl Spec {
    /// Refuses the settings that mean nothing beside `argmax`.
    pub(super) fn validate_argmax(&self) -> Result<()> {
        if !self.argmax {
            return Ok(());
        }
        let given = [
            ("range", self.range.is_some()),
            ("clamp", self.clamp.is_some()),
            ("skip_nan", self.skip_nan),
            ("nodata", self.nodata.is_some()),
            ("alpha", self.alpha.is_some()),
            ("background", self.background.is_some()),
            ("channels", self.channels.is_some()),
            ("srgb", self.srgb),
            ("linear_light", self.linear_light),
            ("preview", self.preview.is_some()),
            ("quality", self.quality.is_some()),
        ];
        if let Some((setting, _)) = given.into_iter().find(|&(_, is_given)| is_given) {
            refuse!(Settings: "`{setting}` does not go with `argmax`"; "leave out `{setting}`");
        } else if self.device == Device::Gpu {
            refuse!(Settings: "`argmax` runs on the CPU only"; "leave out `device=gpu`");
        } else if self.mode == Mode::Label {
            refuse!(Settings: "`argmax` resizes scores, and `mode=label` is for masks"; "choose another mode, such as linear");
        } else if let Some(dtype) = self.dtype.filter(|dtype| dtype.is_float()) {
            refuse!(Settings: "`argmax` writes whole numbers, and `dtype={dtype}` is a float"; "name an integer type, or leave out `dtype`");
        } else if let Some(fill) =
            self.fill.filter(|fill| !matches!(fill, Fill::Value(class) if class.fract() == 0.0))
        {
            refuse!(Settings: "`argmax` writes whole numbers, and `fill={fill}` is not one"; "give the class of the positions outside");
        }
        Ok(())
    }
}

/// The place of the classes among the stream's axes: the channels, or else a volume's last axis.
pub(super) fn class_axis(scores: &Info) -> Result<usize> {
    let (stream, shape) = (scores.axes.stream(), scores.labelled_shape());
    let long = |is_wanted: fn(Axis) -> bool| -> Vec<usize> {
        (0..stream.len()).filter(|&place| stream[place].len > 1 && is_wanted(stream[place])).collect()
    };
    let (channels, others) =
        (long(|axis| axis.role() == Role::Channel), long(|axis| axis.role() != Role::Space));
    match (scores.kind, &channels[..]) {
        _ if scores.is_complex() => {
            refuse!("`argmax` compares scores, and its voxels are complex"; "leave it out")
        }
        (_, &[place]) => Ok(place),
        (Kind::Volume, []) if !others.is_empty() => Ok(others[0]),
        (Kind::Volume, []) => {
            refuse!("`argmax` needs a fourth axis of classes, and it is {shape}"; "leave it out to resize a mask, or stack the classes' scores in one file")
        }
        (_, []) => {
            refuse!("`argmax` needs an axis C of two or more classes, and it is {shape}";
                "name a tensor's or a stack's axes with `layout` (cdhw, hwc, cyx, ...), or leave out `argmax`")
        }
        _ => {
            refuse!("`argmax` needs one axis of classes, and {shape} has two of channels"; "name just one of them c with `layout`")
        }
    }
}

/// The winners of `scores`, on the same grid. The classes lie along the stream's axis `place`.
pub(super) fn mask_of(scores: &Info, place: usize, spec: &Spec, holds: &Capabilities) -> Result<Info> {
    let classes = scores.axes.stream()[place];
    Ok(Info {
        dtype: index_type(classes.len, spec, holds)?,
        axes: without_classes(scores, place),
        values: Meaning { labels: true, ..Meaning::remapped() },
        colour: Colour::default(),
        channel_names: Vec::new(),
        time_step: scores.time_step.filter(|_| classes.role() != Role::Time),
        ..scores.clone()
    })
}

/// A tensor keeps the axis with a length of 1, and other kinds lose it.
fn without_classes(scores: &Info, place: usize) -> Axes {
    let mut stream = scores.axes.stream().to_vec();
    match scores.kind {
        Kind::Tensor => stream[place].len = 1,
        Kind::Picture => _ = stream.remove(place),
        Kind::Volume => {
            stream[place].len = 1;
            let axes = stream.iter().rev().filter(|axis| axis.role() != Role::Channel);
            let lengths: Vec<usize> = axes.map(|axis| axis.len).collect();
            let rank = lengths.iter().rposition(|&len| len > 1).map_or(0, |last| last + 1);
            return Axes::volume(&lengths[..rank.max(3)], 1);
        }
    }
    let shown: String = scores.axes().iter().map(|axis| axis.name).collect();
    Axes::new(stream).shown_as(&shown, "")
}

fn index_type(classes: usize, spec: &Spec, holds: &Capabilities) -> Result<DType> {
    let counts_to = |dtype: DType, value: f64| (dtype.bounds().0..=dtype.bounds().1).contains(&value);
    let last = (classes - 1) as f64;
    let fill = if let Some(Fill::Value(class)) = spec.fill { class } else { 0.0 };
    let smallest = [DType::U8, DType::U16, DType::U32].into_iter().find(|&dtype| counts_to(dtype, last));
    let dtype = spec.dtype.or(smallest).unwrap_or(DType::U64);
    if !counts_to(dtype, last) {
        refuse!("{dtype} cannot number its {classes} classes"; "choose a wider `dtype`, or leave it out");
    } else if !counts_to(dtype, fill) {
        refuse!("the output's type, {dtype}, cannot hold `fill={fill}`"; "choose another value, or add `dtype=i32`");
    } else if holds.always_lossy || !holds.holds(dtype) {
        refuse!("the output's format would change the {dtype} numbers of classes"; "write .tif, .npy or .nii.gz");
    }
    Ok(dtype)
}
