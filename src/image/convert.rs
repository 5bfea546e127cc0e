//! How pictures, volumes and tensors map onto each other. docs/formats.md has the table.

use anyhow::Result;

use super::affine::Affine;
use super::axes::{Axes, Axis, Role};
use super::colour::Colour;
use super::info::{Info, Kind};
use super::reorder::Reorder;
use crate::problem::refuse;

/// Some axes of the stream, by their indices, that are to be merged into one.
type Group = Vec<usize>;

impl Info {
    /// The same samples as another kind, and how they must move for that. `alpha` says whether the
    /// second or fourth of a tensor's channels is to be taken for alpha.
    pub(crate) fn converted(&self, kind: Kind, alpha: bool) -> Result<(Self, Reorder)> {
        if kind != self.kind {
            self.check_convertible(kind)?;
        }
        let mut info = Self { kind, ..self.clone() };
        let reorder;
        (info.axes, reorder) = match (self.kind, kind) {
            // A tensor's file holds its axes in the order that they are shown.
            (Kind::Tensor, Kind::Tensor) => {
                (Axes::new(self.axes()), self.axes.reorder_from_shown().inverse())
            }
            (Kind::Picture, Kind::Picture) | (Kind::Volume, Kind::Volume) => (info.axes, Reorder::default()),
            (Kind::Picture, Kind::Tensor) => self.picture_as_tensor(),
            (Kind::Volume, Kind::Tensor) => self.volume_as_tensor(),
            (Kind::Picture, Kind::Volume) => {
                info.values.scaling = self.values.scaling.or(self.values.calibration);
                self.picture_as_volume()
            }
            (Kind::Tensor, Kind::Volume) => {
                info.regrid([], Affine::along(self.columns_as_volume(), [1.0; 3], [0.0; 3]));
                self.tensor_as_volume()
            }
            (Kind::Volume, Kind::Picture) => {
                info.colour = Colour { has_alpha: self.channels() == 4, ..Colour::default() };
                info.regrid([], Affine::along(self.columns_as_picture(), [1.0; 3], [0.0; 3]));
                self.volume_as_picture()
            }
            (Kind::Tensor, Kind::Picture) => {
                let channels = self.axes.len_of('C') * self.axes.len_of('S');
                let has_alpha = alpha && matches!(channels, 2 | 4);
                info.colour = Colour {
                    has_alpha,
                    bands: channels > 3 && !has_alpha,
                    from_tensor: true,
                    ..Colour::default()
                };
                self.tensor_as_picture()
            }
        };
        if kind == Kind::Tensor && self.kind != Kind::Tensor {
            (info.space, info.colour) = Default::default();
        }
        Ok((info, reorder))
    }

    fn check_convertible(&self, kind: Kind) -> Result<()> {
        if self.is_complex() {
            refuse!("only NIfTI holds complex voxels"; "keep the input's format");
        } else if kind == Kind::Volume && self.colour.has_alpha && self.channels() == 2 {
            refuse!("a volume cannot hold grey with alpha"; "keep the input's format");
        } else if self.kind == Kind::Tensor && (self.bytes() == 0 || self.spatial().len() < 2) {
            refuse!("a picture or a volume cannot hold a tensor of {}", self.labelled_shape(); "write .npy");
        }
        Ok(())
    }

    fn named(&self, names: &str) -> Group {
        self.axes.select(|axis| names.contains(axis.name))
    }

    fn channel_axes(&self) -> Group {
        self.axes.select(|axis| axis.role() == Role::Channel)
    }

    /// Time, and whatever else is neither space nor channels.
    fn batch_axes(&self) -> Group {
        self.axes.select(|axis| matches!(axis.role(), Role::Time | Role::Other))
    }

    /// Each spatial axis as a group of its own, slowest first.
    fn each_spatial_axis(&self) -> Vec<Group> {
        self.axes.select(|axis| axis.role() == Role::Space).into_iter().map(|axis| vec![axis]).collect()
    }

    /// As `each_spatial_axis`, but k, j, i where a tensor's axes have NIfTI's names.
    fn spatial_by_column(&self) -> Vec<Group> {
        let mut groups = self.each_spatial_axis();
        groups.sort_by_key(|group| std::cmp::Reverse(self.axes.stream()[group[0]].column()));
        groups
    }

    fn len(&self, group: &Group) -> usize {
        group.iter().map(|&axis| self.axes.stream()[axis].len).product()
    }

    /// Axes that stream in this order.
    fn streaming(&self, groups: Vec<(char, Group)>) -> (Axes, Reorder) {
        let (names, groups): (Vec<char>, Vec<Group>) = groups.into_iter().unzip();
        let (lengths, reorder) = self.axes.regrouped(&groups);
        (Axes::new(names.into_iter().zip(lengths).map(|(name, len)| Axis::new(name, len)).collect()), reorder)
    }

    /// `groups` become i, j, k, t and u, as far as they go.
    fn as_volume(&self, mut groups: Vec<Group>, colours: Group) -> (Axes, Reorder) {
        let lengths: Vec<usize> = groups.iter().map(|group| self.len(group)).collect();
        let axes = Axes::volume(&lengths, self.len(&colours));
        groups.reverse();
        groups.push(colours);
        (axes, self.axes.regrouped(&groups).1)
    }

    fn picture_as_tensor(&self) -> (Axes, Reorder) {
        let leading = [('N', self.batch_axes()), ('C', self.channel_axes())];
        self.streaming(leading.into_iter().chain(with_spatial_names(self.each_spatial_axis())).collect())
    }

    fn volume_as_tensor(&self) -> (Axes, Reorder) {
        let groups = [('N', "t"), ('C', "wvuC"), ('D', "i"), ('H', "j"), ('W', "k")];
        self.streaming(groups.map(|(name, from)| (name, self.named(from))).into())
    }

    /// Channels that are not colours go to the fifth axis, where NIfTI keeps the parts of a vector.
    fn picture_as_volume(&self) -> (Axes, Reorder) {
        let (mut channels, has_colours) = (self.channel_axes(), self.channels() > 2 && !self.colour.bands);
        let colours = Vec::from_iter(has_colours.then(|| channels.pop()).flatten());
        let mut groups = vec![self.named("W"), self.named("H"), self.named("D"), self.batch_axes(), channels];
        let rank = groups.iter().rposition(|group| self.len(group) > 1).map_or(0, |last| last + 1);
        groups.truncate(rank.max(self.spatial().len()));
        self.as_volume(groups, colours)
    }

    /// Which of a tensor's columns become i, j and k. It lists i first, unless its axes have NIfTI's names.
    fn columns_as_volume(&self) -> [usize; 3] {
        match self.axes.spatial()[0].name {
            'D' => [2, 1, 0],
            'H' => [1, 0, 2],
            _ => [0, 1, 2],
        }
    }

    fn tensor_as_volume(&self) -> (Axes, Reorder) {
        let columns = self.columns_as_volume().into_iter().take(self.spatial().len());
        let mut groups: Vec<Group> =
            columns.map(|column| self.axes.select(|axis| axis.column() == Some(column))).collect();
        for frames in [self.batch_axes(), self.channel_axes()] {
            if self.len(&frames) > 1 {
                groups.resize(groups.len().max(3), Group::new());
                groups.push(frames);
            }
        }
        self.as_volume(groups, Group::new())
    }

    /// Which of i, j and k become the width, the height and the depth. A volume that is flat along
    /// any axis is one picture.
    fn columns_as_picture(&self) -> [usize; 3] {
        match self.lengths() {
            [1, _, _] => [0, 1, 2],
            [_, 1, _] => [0, 2, 1],
            [_, _, 1] => [1, 2, 0],
            _ => [0, 1, 2],
        }
    }

    fn volume_as_picture(&self) -> (Axes, Reorder) {
        let [width, height, depth] =
            self.columns_as_picture().map(|column| self.named(&"ijk"[column..=column]));
        let (frames, channels) = (self.named("t"), self.named("wvu"));
        let colours = if self.len(&channels) > 1 { 'S' } else { 'C' };
        let groups = [
            ('C', channels),
            ('T', frames),
            ('D', depth),
            ('H', height),
            ('W', width),
            (colours, self.named("C")),
        ];
        let needed = |(name, group): &(char, Group)| "HW".contains(*name) || self.len(group) > 1;
        let (axes, reorder) = self.streaming(groups.into_iter().filter(needed).collect());
        // ImageJ's order.
        (axes.shown_as(if colours == 'S' { "TDCHWS" } else { "TDHWC" }, ""), reorder)
    }

    fn tensor_as_picture(&self) -> (Axes, Reorder) {
        let is_series = self.lengths()[0] > 1 || !self.named("T").is_empty();
        let pages = [(if is_series { 'T' } else { 'P' }, self.batch_axes())];
        let groups = pages.into_iter().chain(with_spatial_names(self.spatial_by_column()));
        let (axes, reorder) = self.streaming(groups.chain([('C', self.channel_axes())]).collect());
        (axes.shown_as("TPDHWC", "TPC"), reorder)
    }
}

fn with_spatial_names(groups: Vec<Group>) -> impl Iterator<Item = (char, Group)> {
    "DHW".chars().skip(3 - groups.len()).zip(groups)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::layout::Layout;
    use crate::sample::DType;

    fn image(kind: Kind, names: &str, shape: &[usize]) -> Info {
        Info::new(kind, DType::U8, Axes::gathered(&Layout::of(names).axes(shape).unwrap()))
    }

    #[test]
    fn each_kind_gets_the_shape_that_the_manual_states() {
        let series = Info::new(Kind::Volume, DType::U8, Axes::volume(&[4, 5, 6, 2, 3], 1));
        let sagittal = Info::new(Kind::Volume, DType::U8, Axes::volume(&[1, 5, 6], 3));
        for (info, kind, expected) in [
            (image(Kind::Picture, "DCHW", &[6, 2, 5, 4]), Kind::Tensor, "1x2x6x5x4 (NxCxDxHxW)"),
            (image(Kind::Picture, "DCHW", &[6, 2, 5, 4]), Kind::Volume, "4x5x6x1x2 (ixjxkxtxu)"),
            (image(Kind::Picture, "HWC", &[5, 4, 3]), Kind::Volume, "4x5x3 (ixjxC)"),
            (image(Kind::Tensor, "CDHW", &[3, 4, 5, 6]), Kind::Volume, "4x5x6x3 (ixjxkxt)"),
            (image(Kind::Tensor, "kji", &[6, 5, 4]), Kind::Volume, "4x5x6 (ixjxk)"),
            (image(Kind::Tensor, "NCHW", &[1, 3, 5, 4]), Kind::Picture, "5x4x3 (HxWxC)"),
            (series.clone(), Kind::Tensor, "2x3x4x5x6 (NxCxDxHxW)"),
            (series, Kind::Picture, "2x6x3x5x4 (TxDxCxHxW)"),
            (sagittal, Kind::Picture, "6x5x3 (HxWxC)"),
        ] {
            assert_eq!(info.converted(kind, true).unwrap().0.labelled_shape(), expected);
        }
    }

    #[test]
    fn only_a_tensor_in_nibabels_order_is_transposed_into_a_volume() {
        let moves = |names| {
            image(Kind::Tensor, names, &[4, 5, 6]).converted(Kind::Volume, true).unwrap().1.moves_data()
        };
        assert_eq!(["DHW", "ijk", "kji"].map(moves), [true, true, false]);
    }
}
