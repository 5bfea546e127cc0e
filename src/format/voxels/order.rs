//! The order of a file's axes. Headers list them fastest first, and so do the lists here.
//!
//! The parts of a vector may run fastest in a file. A volume keeps only colours and complex numbers
//! together, so any other axis in front of i is moved, and that takes the whole volume in memory.

use crate::image::{Axes, Axis, Info, Reorder, Role};

const NAMES: &str = "ijktuvw";

/// The axes of the volume whose file has the `listed` ones, and how the file's samples must move.
pub(in crate::format) fn volume_of(listed: &[Axis]) -> (Axes, Reorder) {
    let len_of = |name: char| listed.iter().find(|axis| axis.name == name).map_or(1, |axis| axis.len);
    let rank = listed.iter().filter_map(|axis| NAMES.find(axis.name)).max().map_or(0, |last| last + 1);
    let axes = Axes::volume(&NAMES.chars().take(rank).map(len_of).collect::<Vec<_>>(), len_of('C'));
    let place = |axis: &Axis| listed.iter().rev().position(|other| other.name == axis.name);
    let order = axes.stream().iter().filter_map(place).collect();
    (axes, Reorder::permutation(listed.iter().rev().map(|axis| axis.len).collect(), order))
}

/// The axes to list for `info`, with `rank` spatial ones. `input` is the list of an input of the same
/// format, whose order stays. Otherwise colours come first, or else the parts of a vector, as ITK has them.
pub(in crate::format) fn listed(info: &Info, rank: usize, input: Option<&[Axis]>) -> Vec<Axis> {
    let leads = |axis: &Axis| match input {
        _ if axis.name == 'C' => true,
        Some(input) => input.iter().take_while(|old| old.name != 'i').any(|old| old.name == axis.name),
        None => axis.name == 'u' && info.channels() == 1,
    };
    let shown = info.axes();
    // A series of one volume is still a series.
    let is_needed = |axis: &&Axis| axis.role() != Role::Space && (axis.len > 1 || shown.last() == Some(axis));
    let (mut leading, trailing): (Vec<Axis>, Vec<Axis>) =
        shown.iter().filter(is_needed).partition(|axis| leads(axis));
    leading.sort_by_key(|axis| axis.name != 'C');
    let spatial = NAMES.chars().take(rank).map(|name| Axis::new(name, info.axes.len_of(name)));
    leading.into_iter().chain(spatial).chain(trailing).collect()
}

/// How many spatial axes `info` needs. A slice with a vector in each pixel shows a k that its `input` lacked.
pub(in crate::format) fn spatial_rank(info: &Info, input: Option<&[Axis]>) -> usize {
    let rank = |axes: &[Axis]| axes.iter().filter_map(|axis| axis.column()).max().map_or(1, |last| last + 1);
    let long: Vec<Axis> = info.axes().into_iter().filter(|axis| axis.len > 1).collect();
    input.map_or_else(|| rank(&info.axes()), |input| rank(input).max(rank(&long)))
}

/// The lengths of i, j and k among these axes.
pub(in crate::format) fn lengths(axes: &[Axis]) -> [usize; 3] {
    ['i', 'j', 'k'].map(|name| axes.iter().find(|axis| axis.name == name).map_or(1, |axis| axis.len))
}
