//! Copies between views whose axes lie in different orders in memory.
//!
//! `assign` follows one view's order, and so fetches a cache line of the other for every sample.

use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Axis, Ix3, Zip};

use crate::sample::Sample;

/// The side of a tile: a cache line of f32.
const TILE: usize = 16;

/// The axis along which samples are closest, of those that have more than one.
pub(super) fn fastest_axis<T>(view: &ArrayViewD<T>) -> usize {
    (0..view.ndim()).min_by_key(|&axis| distance(view, axis)).unwrap_or(0)
}

fn distance<T>(view: &ArrayViewD<T>, axis: usize) -> usize {
    if view.shape()[axis] > 1 { view.strides()[axis].unsigned_abs() } else { usize::MAX }
}

/// The views have the same shape, with at least two axes.
pub(crate) fn copy<T: Sample>(mut from: ArrayViewD<T>, mut to: ArrayViewMutD<T>) {
    // Neighbouring axes that are one run in both views make one longer loop.
    for axis in 1..from.ndim() {
        let (outer, inner) = (Axis(axis - 1), Axis(axis));
        if from.view().merge_axes(outer, inner) && to.view().merge_axes(outer, inner) {
            from.merge_axes(outer, inner);
            to.merge_axes(outer, inner);
        }
    }
    // The two inner loops run along each view's closest samples.
    let (mut order, written) = ((0..from.ndim()).collect::<Vec<_>>(), fastest_axis(&to.view()));
    order.sort_by_key(|&axis| (axis == written, std::cmp::Reverse(distance(&from, axis))));
    copy_planes(
        from.permuted_axes(&order[..]).insert_axis(Axis(0)),
        to.permuted_axes(&order[..]).insert_axis(Axis(0)),
    );
}

fn copy_planes<T: Sample>(from: ArrayViewD<T>, mut to: ArrayViewMutD<T>) {
    match (from.view().into_dimensionality::<Ix3>(), to.view_mut().into_dimensionality::<Ix3>()) {
        (Ok(from), Ok(mut to)) => Zip::from(from.outer_iter()).and(to.outer_iter_mut()).for_each(copy_plane),
        _ => from.outer_iter().zip(to.outer_iter_mut()).for_each(|(from, to)| copy_planes(from, to)),
    }
}

/// The samples of `to` are closest along its rows.
fn copy_plane<T: Sample>(from: ArrayView2<T>, mut to: ArrayViewMut2<T>) {
    let (rows, columns) = from.dim();
    if from.strides()[0] != 1 || to.strides()[1] != 1 || rows.min(columns) < TILE {
        let along = Axis(usize::from(columns >= rows.min(TILE)));
        return Zip::from(from.lanes(along))
            .and(to.lanes_mut(along))
            .for_each(|from, mut to| to.assign(&from));
    }
    // The last tile along each side steps back over the one before it.
    let starts = |len: usize| (0..len).step_by(TILE).map(move |start| start.min(len - TILE));
    for left in starts(columns) {
        let sources: [&[T]; TILE] =
            std::array::from_fn(|x| from.column(left + x).to_slice().unwrap_or_default());
        for top in starts(rows) {
            let tile: [[T; TILE]; TILE] =
                sources.map(|column| std::array::from_fn(|y| column[top..top + TILE][y]));
            for y in 0..TILE {
                let row = &mut to.row_mut(top + y).into_slice().unwrap_or_default()[left..left + TILE];
                row.iter_mut().zip(&tile).for_each(|(sample, column)| *sample = column[y]);
            }
        }
    }
}
