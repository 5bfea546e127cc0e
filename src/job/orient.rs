//! Flips and permutes a volume, which moves its samples without blending them. No I/O.

use anyhow::Result;

use crate::image::{Affine, Info, Kind, Orientation, Reorder, Space};
use crate::problem::refuse;

/// A volume whose axis `n` is the `input`'s axis `order[n]`, reversed if `flipped[n]`.
pub(super) fn volume_reorder(input: &Info, order: [usize; 3], flipped: [bool; 3]) -> Reorder {
    // Axis n of a volume is axis 3 - n of [planes, k, j, i, channels].
    Reorder {
        shape: [&[input.planes()][..], &input.lengths(), &[input.channels()]].concat(),
        order: [0].into_iter().chain(order.iter().rev().map(|axis| 3 - axis)).chain([4]).collect(),
        flipped: (0..3).filter(|&n| flipped[n]).map(|n| 3 - n).collect(),
    }
}

/// `input` with its axes flipped and permuted into the `wanted` orientation, and how its samples move.
pub(super) fn oriented(input: &Info, wanted: Option<Orientation>) -> Result<(Info, Reorder)> {
    let Some(wanted) = wanted else { return Ok((input.clone(), Reorder::default())) };
    let Some(own) = input.space.as_ref().and_then(Space::orientation).filter(|_| input.kind == Kind::Volume)
    else {
        refuse!("`orient` needs a volume with a position in space, and this has none"; "leave it out");
    };
    let (order, flipped) = own.turn_to(wanted);
    let lengths = order.map(|axis| input.volume_lengths()[axis]);
    let steps = flipped.map(|is_flipped| if is_flipped { -1.0 } else { 1.0 });
    let starts = [0, 1, 2].map(|n| if flipped[n] { lengths[n] as f64 - 1.0 } else { 0.0 });
    let mut output = input.clone();
    output.regrid(lengths.into_iter().rev(), Affine::along(order, steps, starts));
    Ok((output, volume_reorder(input, order, flipped)))
}
