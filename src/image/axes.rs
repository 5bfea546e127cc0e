//! Named axes, in the order that users see and in the order in which samples stream.

use std::ops::Range;

use super::reorder::{Reorder, inverse_order};

/// The name of an axis that nothing has named yet.
const UNNAMED: char = '?';

/// What an axis stands for. Only spatial axes are ever resized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `D`, `H` and `W`; a volume's `i`, `j` and `k`.
    Space,
    /// `C`; and `S` for the colours of a stack that has channels too.
    Channel,
    /// `T`; a volume's `t`.
    Time,
    /// A batch, a series, or an axis whose meaning the file does not state.
    Other,
}

/// One axis of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// A letter, which gives its [`Role`].
    pub name: char,
    /// Its number of samples.
    pub len: usize,
}

impl Axis {
    pub(crate) fn new(name: char, len: usize) -> Self {
        Self { name, len }
    }

    /// What it stands for.
    pub fn role(self) -> Role {
        match self.name {
            _ if self.column().is_some() => Role::Space,
            'C' | 'S' => Role::Channel,
            'T' | 't' => Role::Time,
            _ => Role::Other,
        }
    }

    /// The place of a spatial axis in an [`Affine`](super::Affine) and in a voxel size.
    pub fn column(self) -> Option<usize> {
        ["iW", "jH", "kD"].iter().position(|names| names.contains(self.name))
    }
}

/// Samples stream as `[planes.., spatial.., channels..]`, slowest first, which is what the kernels
/// take. Users may see another order: NIfTI lists its fastest axis first, and a stack's channels
/// may lie between its depth and its rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Axes {
    stream: Vec<Axis>,
    /// Indices into `stream`, in the order that NumPy, nibabel, tifffile or Pillow shows.
    shown: Vec<usize>,
    /// The names that are not shown while their length is 1.
    implied: &'static str,
}

impl Axes {
    /// Axes that are shown as they stream. The spatial ones are next to each other.
    pub(crate) fn new(stream: Vec<Axis>) -> Self {
        Self { shown: (0..stream.len()).collect(), stream, implied: "" }
    }

    pub(crate) fn unnamed(shape: &[usize]) -> Self {
        Self::new(shape.iter().map(|&len| Axis::new(UNNAMED, len)).collect())
    }

    pub(crate) fn picture(height: usize, width: usize, channels: usize) -> Self {
        let axes = Self::new(vec![Axis::new('H', height), Axis::new('W', width), Axis::new('C', channels)]);
        Self { implied: "C", ..axes }
    }

    /// `lengths` run along i, j, k, t, u, v and w. A volume has all three spatial axes, however few are given.
    pub(crate) fn volume(lengths: &[usize], channels: usize) -> Self {
        let rank = lengths.len().max(3);
        let axis = |(n, name)| Axis::new(name, lengths.get(n).copied().unwrap_or(1));
        let mut stream: Vec<Axis> = "ijktuvw".chars().take(rank).enumerate().map(axis).collect();
        stream.reverse();
        stream.push(Axis::new('C', channels));
        Self {
            stream,
            shown: (0..rank).rev().chain([rank]).collect(),
            implied: &"ijkC"[lengths.len().min(3)..],
        }
    }

    /// Axes that are shown in any order. Those between the spatial ones stream in front of them.
    pub(crate) fn gathered(shown: &[Axis]) -> Self {
        let end = Self::spatial_range(shown).end;
        let mut order: Vec<usize> = (0..shown.len()).collect();
        order[..end].sort_by_key(|&axis| shown[axis].role() == Role::Space);
        let stream = order.iter().map(|&axis| shown[axis]).collect();
        Self { stream, shown: inverse_order(&order), implied: "" }
    }

    /// The same axes, shown in the order of `names`. Those in `implied` go unshown while their length is 1.
    pub(crate) fn shown_as(mut self, names: &str, implied: &'static str) -> Self {
        self.shown.sort_by_key(|&axis| names.find(self.stream[axis].name));
        Self { implied, ..self }
    }

    /// From the first spatial axis to the last; without any, an empty range at the end.
    fn spatial_range(axes: &[Axis]) -> Range<usize> {
        let is_spatial = |axis: &Axis| axis.role() == Role::Space;
        let start = axes.iter().position(is_spatial).unwrap_or(axes.len());
        start..axes.iter().rposition(is_spatial).map_or(start, |last| last + 1)
    }

    pub(crate) fn are_named(&self) -> bool {
        !self.spatial().is_empty()
    }

    pub(crate) fn stream(&self) -> &[Axis] {
        &self.stream
    }

    /// The axes before the spatial ones.
    pub(crate) fn outer(&self) -> &[Axis] {
        &self.stream[..Self::spatial_range(&self.stream).start]
    }

    pub(crate) fn spatial(&self) -> &[Axis] {
        &self.stream[Self::spatial_range(&self.stream)]
    }

    /// The axes after the spatial ones.
    pub(crate) fn inner(&self) -> &[Axis] {
        &self.stream[Self::spatial_range(&self.stream).end..]
    }

    pub(crate) fn shown(&self) -> Vec<Axis> {
        self.shown_places().map(|place| self.stream[place]).collect()
    }

    fn shown_places(&self) -> impl Iterator<Item = usize> {
        let is_shown = |axis: Axis| axis.len != 1 || !self.implied.contains(axis.name);
        self.shown.iter().copied().filter(move |&place| is_shown(self.stream[place]))
    }

    /// Indices into `spatial`, in the order that users see.
    pub(crate) fn spatial_as_shown(&self) -> Vec<usize> {
        let spatial = Self::spatial_range(&self.stream);
        self.shown.iter().filter(|axis| spatial.contains(axis)).map(|axis| axis - spatial.start).collect()
    }

    /// From the order that users see to the stream's.
    pub(crate) fn reorder_from_shown(&self) -> Reorder {
        let places: Vec<usize> = self.shown_places().collect();
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by_key(|&axis| places[axis]);
        Reorder::permutation(places.iter().map(|&place| self.stream[place].len).collect(), order)
    }

    /// For each axis of the stream, its place among those that users see, if they see it.
    pub(crate) fn stream_order(&self) -> Vec<Option<usize>> {
        (0..self.stream.len()).map(|axis| self.shown_places().position(|place| place == axis)).collect()
    }

    /// The places of the spatial axes in the stream.
    pub(crate) fn spatial_places(&self) -> std::ops::Range<usize> {
        Self::spatial_range(&self.stream)
    }

    /// 1 if there is no such axis.
    pub(crate) fn len_of(&self, name: char) -> usize {
        self.stream.iter().find(|axis| axis.name == name).map_or(1, |axis| axis.len)
    }

    /// `lengths` are in the stream's order.
    pub(crate) fn set_spatial(&mut self, lengths: impl IntoIterator<Item = usize>) {
        let spatial = Self::spatial_range(&self.stream);
        self.stream[spatial].iter_mut().zip(lengths).for_each(|(axis, len)| axis.len = len);
    }

    /// Sets the number of samples in a pixel of a picture or a volume.
    pub(crate) fn set_channels(&mut self, len: usize) {
        // A tensor may have several axes after its spatial ones, and never changes them.
        if self.inner().len() == 1 {
            self.stream.last_mut().into_iter().for_each(|axis| axis.len = len);
        } else if self.inner().is_empty() && len > 1 {
            let name = if self.stream.iter().any(|axis| axis.name == 'C') { 'S' } else { 'C' };
            self.shown.push(self.stream.len());
            self.stream.push(Axis::new(name, len));
        }
    }

    /// The indices of the stream's axes that are `wanted`.
    pub(super) fn select(&self, wanted: impl Fn(Axis) -> bool) -> Vec<usize> {
        (0..self.stream.len()).filter(|&axis| wanted(self.stream[axis])).collect()
    }

    /// Merges each group of the stream's axes into one, and puts those in the order given. Returns
    /// their lengths, and how samples move. Axes in no group must have length 1.
    pub(super) fn regrouped(&self, groups: &[Vec<usize>]) -> (Vec<usize>, Reorder) {
        let shape: Vec<usize> = self.stream.iter().map(|axis| axis.len).collect();
        let lengths = groups.iter().map(|group| group.iter().map(|&axis| shape[axis]).product()).collect();
        let grouped = groups.concat();
        let order = (0..shape.len()).filter(|axis| !grouped.contains(axis)).chain(groups.concat()).collect();
        (lengths, Reorder::permutation(shape, order))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(axes: &[Axis]) -> String {
        axes.iter().map(|axis| axis.name).collect()
    }

    #[test]
    fn channels_between_depth_and_rows_stream_before_both() {
        let shown: Vec<Axis> = "TDCHWS".chars().zip(2..).map(|(name, len)| Axis::new(name, len)).collect();
        let axes = Axes::gathered(&shown);
        assert_eq!([axes.outer(), axes.spatial(), axes.inner()].map(names), ["TC", "DHW", "S"]);
        assert_eq!((axes.shown(), axes.reorder_from_shown().order), (shown, vec![0, 2, 1, 3, 4, 5]));
    }

    #[test]
    fn a_flat_volume_shows_its_third_axis_once_that_grows() {
        let mut axes = Axes::volume(&[4, 5], 1);
        assert_eq!((names(axes.stream()), names(&axes.shown())), ("kjiC".into(), "ij".into()));
        axes.set_spatial([2, 5, 4]);
        assert_eq!((names(&axes.shown()), axes.spatial_as_shown()), ("ijk".into(), vec![2, 1, 0]));
    }
}
