//! Descriptions for a caller's own arrays.

use anyhow::Result;

use super::error::Error;
use crate::image::{Axes, Info, Kind, Layout};
use crate::problem::refuse;
use crate::sample::DType;
use crate::text::shape_text;

/// NIfTI's limit.
const MOST_VOLUME_AXES: usize = 7;

impl Info {
    /// Describes a tensor, whose channels are independent numbers. Without a `layout`, a job names its
    /// axes as it does those of a `.npy` file.
    ///
    /// # Errors
    ///
    /// If the layout does not have one letter for each axis.
    pub fn of_tensor(dtype: DType, shape: &[usize], layout: Option<&Layout>) -> Result<Self, Error> {
        let named =
            |layout: &Layout| Ok(Self::new(Kind::Tensor, dtype, Axes::gathered(&layout.axes(shape)?)));
        typed(layout.map_or_else(|| Ok(Self::tensor(dtype, shape)), named))
    }

    /// Describes a picture of H×W or H×W×C, where the second or the fourth channel is alpha. Any other
    /// `layout` makes it a stack of pictures, as a TIFF holds.
    ///
    /// # Errors
    ///
    /// If the shape is no such picture's.
    pub fn of_picture(dtype: DType, shape: &[usize], layout: Option<&Layout>) -> Result<Self, Error> {
        let Some(layout) = layout else { return typed(picture(dtype, shape)) };
        let stack = Self { kind: Kind::Picture, ..Self::of_tensor(dtype, shape, Some(layout))? };
        let is_plain = ["hw", "hwc"].contains(&&*layout.to_string()) && stack.channels() <= 4;
        let is_stack = stack.spatial().len() > 1 && stack.axes.inner().len() < 2 && stack.bytes() > 0;
        if is_stack && !is_plain { Ok(stack) } else { typed(picture(dtype, shape)) }
    }

    /// Describes a volume of i×j×k, or a series of them, as nibabel orders its axes. Set its
    /// [`space`](Self::space) to place it.
    ///
    /// # Errors
    ///
    /// If the shape is no such volume's.
    pub fn of_volume(dtype: DType, shape: &[usize]) -> Result<Self, Error> {
        typed(volume(dtype, shape))
    }
}

fn typed(info: Result<Info>) -> Result<Info, Error> {
    info.map_err(|error| Error::new(&error))
}

fn picture(dtype: DType, shape: &[usize]) -> Result<Info> {
    match *shape {
        [height @ (1..), width @ (1..)] => Ok(Info::picture(dtype, [height, width], 1)),
        [height @ (1..), width @ (1..), channels @ 1..=4] => {
            let info = Info::picture(dtype, [height, width], channels);
            // A lone channel that the caller shows stays shown.
            Ok(if channels == 1 {
                Info { axes: info.axes.clone().shown_as("HWC", ""), ..info }
            } else {
                info
            })
        }
        _ => {
            refuse!("a picture is HxW, or HxWxC with up to 4 channels, and not {}", shape_text(shape); "describe it as a tensor")
        }
    }
}

fn volume(dtype: DType, shape: &[usize]) -> Result<Info> {
    if !(2..=MOST_VOLUME_AXES).contains(&shape.len()) || shape.contains(&0) {
        refuse!("a volume has 2 to {MOST_VOLUME_AXES} axes that are not empty, and not {}", shape_text(shape); "describe it as a tensor");
    }
    Ok(Info::new(Kind::Volume, dtype, Axes::volume(shape, 1)))
}
