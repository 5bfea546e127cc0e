//! What every format says about its samples.

use super::nifti::Volume;
use super::picture::Picture;
use crate::problem::shape_text;
use crate::sample::DType;

/// Samples are laid out as `[batch.., spatial.., channels]`, slowest axis first.
#[derive(Clone)]
pub(crate) struct Header {
    pub dtype: DType,
    pub batch: Vec<usize>,
    /// One to three axes. A tensor has none until it is given a layout.
    pub spatial: Vec<usize>,
    pub channels: usize,
    pub form: Form,
}

#[derive(Clone)]
pub(crate) enum Form {
    Picture(Box<Picture>),
    /// Always has three spatial axes: k, j and i.
    Volume(Box<Volume>),
    /// One capital letter for each axis, such as `NCHW`.
    Tensor {
        layout: String,
    },
}

impl Header {
    pub(crate) fn tensor(dtype: DType, shape: Vec<usize>) -> Self {
        Self {
            dtype,
            batch: shape,
            spatial: Vec::new(),
            channels: 1,
            form: Form::Tensor { layout: String::new() },
        }
    }

    pub(crate) fn picture(&self) -> Option<&Picture> {
        if let Form::Picture(picture) = &self.form { Some(picture) } else { None }
    }

    pub(crate) fn volume(&self) -> Option<&Volume> {
        if let Form::Volume(volume) = &self.form { Some(volume) } else { None }
    }

    pub(crate) fn is_tensor(&self) -> bool {
        matches!(self.form, Form::Tensor { .. })
    }

    /// Whether the channels of a pixel make one value. A tensor's are independent.
    pub(crate) fn is_colour(&self) -> bool {
        !self.is_tensor() && self.channels <= 4
    }

    pub(crate) fn planes(&self) -> usize {
        self.batch.iter().product()
    }

    /// The spatial lengths as depth, height and width.
    pub(crate) fn lengths(&self) -> [usize; 3] {
        let mut lengths = [1; 3];
        lengths[3 - self.spatial.len()..].copy_from_slice(&self.spatial);
        lengths
    }

    pub(crate) fn pixel_bytes(&self) -> usize {
        self.channels * self.dtype.size()
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.lengths()[2] * self.pixel_bytes()
    }

    /// Saturates, so that it can be asked of a header that has not been checked yet.
    pub(crate) fn bytes(&self) -> usize {
        let lengths = self.batch.iter().chain(&self.spatial).chain([&self.channels]);
        lengths.fold(self.dtype.size(), |bytes, &length| bytes.saturating_mul(length))
    }

    /// Turns one value for each spatial axis from memory order into the order that users see, or back.
    pub(crate) fn in_user_order<T: Clone>(&self, values: &[T]) -> Vec<T> {
        match self.form {
            Form::Volume(_) => values.iter().rev().cloned().collect(),
            _ => values.to_vec(),
        }
    }

    /// The names of the spatial axes, in the order that users see.
    pub(crate) fn spatial_names(&self) -> &'static [char] {
        match self.form {
            Form::Volume(_) => &['i', 'j', 'k'],
            _ => &['D', 'H', 'W'][3 - self.spatial.len()..],
        }
    }

    /// Every axis with its name, as NumPy, nibabel or Pillow would show the shape.
    pub(crate) fn axes(&self) -> Vec<(char, usize)> {
        let (batch_names, channels_last) = match &self.form {
            Form::Volume(_) => ("tuvw", false),
            Form::Picture(_) => ("P", false),
            Form::Tensor { layout } => (layout.as_str(), layout.ends_with('C')),
        };
        let batch = batch_names.chars().chain(std::iter::repeat('?')).zip(self.in_user_order(&self.batch));
        let spatial = self.spatial_names().iter().copied().zip(self.in_user_order(&self.spatial));
        let channels = (channels_last || self.channels > 1).then_some(('C', self.channels));
        match &self.form {
            Form::Volume(volume) if self.batch.is_empty() => {
                let rank = (0..3).rev().find(|&axis| self.spatial[2 - axis] > 1).map_or(1, |axis| axis + 1);
                spatial.take(rank.max(volume.rank())).chain(channels).collect()
            }
            Form::Volume(_) => spatial.chain(batch).chain(channels).collect(),
            _ => batch.chain(spatial).chain(channels).collect(),
        }
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes().into_iter().map(|(_, length)| length).collect()
    }

    /// For example `480x640x3 (HxWxC)`.
    pub(crate) fn labelled_shape(&self) -> String {
        let (names, lengths): (Vec<_>, Vec<_>) = self.axes().into_iter().unzip();
        format!("{} ({})", shape_text(&lengths), shape_text(&names))
    }

    /// The slope and intercept that turn stored values into real ones.
    pub(crate) fn scaling(&self) -> Option<[f64; 2]> {
        self.volume().filter(|_| self.channels < 3).and_then(Volume::scaling)
    }
}
