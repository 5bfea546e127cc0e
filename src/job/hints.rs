//! Remarks on settings that are valid, but often not what was meant. No I/O.

use super::geometry::Geometry;
use super::report::Remark;
use super::spec::Spec;
use super::target::Target;
use crate::image::{Info, Kind};
use crate::plan::Mode;

/// Beyond this step linear interpolation passes over some inputs altogether.
const WIDEST_PLAIN_STEP: f64 = 2.0;

pub(super) fn hints(spec: &Spec, input: &Info, geometry: &Geometry) -> impl Iterator<Item = Remark> {
    swapped_size(spec, input).into_iter().chain(aliasing(spec, geometry))
}

/// Most picture tools take the width first, so `--size 300x200` may be a slip.
fn swapped_size(spec: &Spec, input: &Info) -> Option<Remark> {
    let Target::Size(size) = &spec.target else { return None };
    let (&[first, second], [_, height, width]) = (&size[..], input.lengths()) else { return None };
    // Either side may have been worked out from the other, and rounded either way.
    let is_in_proportion = |rows: usize, columns: usize| {
        (rows as f64 * width as f64 - columns as f64 * height as f64).abs() < height.max(width) as f64
    };
    let is_slip = !is_in_proportion(first, second) && is_in_proportion(second, first);
    (input.kind == Kind::Picture && !spec.cover && is_slip).then_some(Remark::SwappedSize([second, first]))
}

fn aliasing(spec: &Spec, geometry: &Geometry) -> Option<Remark> {
    let steps =
        geometry.steps_with_modes(spec.mode).filter(|(_, mode)| matches!(mode, Mode::Linear | Mode::Cubic));
    let widest = steps.map(|(step, _)| step).fold(0.0, f64::max);
    (widest > WIDEST_PLAIN_STEP && !spec.antialias).then_some(Remark::Aliased(widest))
}
