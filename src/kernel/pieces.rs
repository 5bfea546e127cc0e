//! Keeps a vote from erasing, cutting or joining connected pieces, where no axis shrinks.
//!
//! `nearest-exact` then gives every input voxel an output, and so keeps every piece. A *block* is
//! 2×2×2 voxels of one label, or 1 along an axis that is not blended. The outputs between a block's
//! centres hold its label whatever the vote does, and those of overlapping blocks touch. So a voxel
//! may give up outputs if a chain of blocks links it to each neighbour that has its label. The label
//! that takes them must be one piece around the voxel already.
//!
//! Voxels touch by a face, an edge or a corner. All is judged on the 5×5×5 input voxels around the
//! nearest one, so bands cannot change a result.

use std::ops::Range;

use super::rows::Rows;
use super::tally::unsign_zeros;
use crate::error::Result;
use crate::plan::Table;
use crate::sample::DType;

/// A neighbour's blocks end this far from the voxel.
const RADIUS: usize = crate::plan::VOTE_RADIUS;
const SIDE: usize = 2 * RADIUS + 1;

/// Some voxels of the cube, a bit for each, in the order of memory.
type Voxels = u128;

/// How many bits apart neighbours are, along depth, height and width.
const STRIDES: [usize; 3] = [SIDE * SIDE, SIDE, 1];
const CENTRE: Voxels = 1 << (SIDE * SIDE * SIDE / 2);
const NEIGHBOURS: Voxels = grow(CENTRE);
/// For each axis, the voxels that are not the last along it.
const HAS_NEXT: [Voxels; 3] = [before(0, SIDE - 1), before(1, SIDE - 1), before(2, SIDE - 1)];
/// The voxels left of each column.
const LEFT_OF: [Voxels; SIDE + 1] = [0, before(2, 1), before(2, 2), before(2, 3), before(2, 4), before(2, 5)];

/// The voxels whose place along `axis` is less than `end`.
const fn before(axis: usize, end: usize) -> Voxels {
    let (mut voxels, mut bit) = (0, 0);
    while bit < SIDE * SIDE * SIDE {
        voxels |= ((bit / STRIDES[axis] % SIDE < end) as Voxels) << bit;
        bit += 1;
    }
    voxels
}

/// These voxels and all that touch them.
#[inline(always)]
const fn grow(mut voxels: Voxels) -> Voxels {
    let mut axis = 0;
    while axis < 3 {
        voxels |= (voxels & HAS_NEXT[axis]) << STRIDES[axis] | (voxels >> STRIDES[axis]) & HAS_NEXT[axis];
        axis += 1;
    }
    voxels
}

/// Spreads from `reached` through `within`, until it `is_enough` or can go no further.
#[inline(always)]
fn spreads(mut reached: Voxels, within: Voxels, is_enough: impl Fn(Voxels) -> bool) -> bool {
    while !is_enough(reached) {
        let further = grow(reached) & within;
        if further == reached {
            return false;
        }
        reached = further;
    }
    true
}

/// Whether blocks link the centre to each of its neighbours in `own`, the voxels with its label.
fn is_held_by_blocks(own: Voxels, blended: [bool; 3]) -> bool {
    // A block goes by its first voxel.
    let axes = || (0..3).filter(|&axis| blended[axis]);
    let blocks = axes().fold(own, |blocks, axis| blocks & (blocks >> STRIDES[axis]) & HAS_NEXT[axis]);
    let over_centre = axes().fold(CENTRE, |blocks, axis| blocks | blocks >> STRIDES[axis]);
    let voxels_of = |blocks| axes().fold(blocks, |voxels: Voxels, axis| voxels | voxels << STRIDES[axis]);
    spreads(blocks & over_centre, blocks, |linked| own & NEIGHBOURS & !voxels_of(linked) == 0)
}

/// Whether the centre has neighbours in `rival`, and they are connected with each other.
fn is_one_piece(rival: Voxels) -> bool {
    let near = rival & NEIGHBOURS;
    near != 0 && spreads(1 << near.trailing_zeros(), rival, |reached| near & !reached == 0)
}

pub(super) struct Guard {
    /// The slices and the rows of each output's cube.
    pub tables: [Table; 2],
    /// The inputs that are some output's nearest. A crop leaves the others out, so they link nothing.
    shown: [Range<usize>; 3],
    blended: [bool; 3],
    dtype: DType,
}

/// The rows around one input row. Those that are not shown are empty.
pub(super) struct Surroundings<'a> {
    guard: &'a Guard,
    rows: [&'a [u8]; SIDE * SIDE],
    /// The voxels of the other rows.
    shown: Voxels,
}

impl Guard {
    pub(super) fn new(nearest: &[Table; 3], linear: &[Table; 3], dtype: DType) -> Result<Self> {
        Ok(Self {
            tables: [nearest[0].widened(RADIUS)?, nearest[1].widened(RADIUS)?],
            shown: nearest.each_ref().map(Table::reach_of_whole),
            blended: linear.each_ref().map(|table| table.whole().span() > 1),
            dtype,
        })
    }

    /// Around row `y` of slice `z`, in the plane that starts at `first_slice`.
    pub(super) fn around<'a>(
        &'a self,
        input: &Rows<'a>,
        first_slice: usize,
        [z, y]: [usize; 2],
    ) -> Surroundings<'a> {
        let mut around = Surroundings { guard: self, rows: [&[]; SIDE * SIDE], shown: 0 };
        for slice in self.places(0, z) {
            let base = (first_slice + z + slice - RADIUS) * self.tables[1].inputs();
            for row in self.places(1, y) {
                around.rows[slice * SIDE + row] = input.row(base + y + row - RADIUS);
                around.shown |= ((1 << SIDE) - 1) << (slice * STRIDES[0] + row * STRIDES[1]);
            }
        }
        around
    }

    /// The places along `axis` that are shown, in the cube around `centre`.
    #[inline(always)]
    fn places(&self, axis: usize, centre: usize) -> Range<usize> {
        let Range { start, end } = self.shown[axis];
        (start + RADIUS).saturating_sub(centre)..(end + RADIUS - centre).min(SIDE)
    }
}

impl Surroundings<'_> {
    /// Whether the label at `column`, in `channel` of `channels`, may give outputs to `rival`.
    pub(super) fn allows<const N: usize>(
        &self,
        column: usize,
        [channel, channels]: [usize; 2],
        mut rival: [u8; N],
    ) -> bool {
        let places = self.guard.places(2, column);
        let mut cube = [[0; N]; Voxels::BITS as usize];
        for (to, row) in cube.as_chunks_mut::<SIDE>().0.iter_mut().zip(self.rows) {
            let labels = row.as_chunks::<N>().0;
            if channels == 1
                && let Some(run) = labels.get(column.wrapping_sub(RADIUS)..column + RADIUS + 1)
            {
                to.copy_from_slice(run);
            } else if !labels.is_empty() {
                places.clone().for_each(|x| to[x] = labels[(column + x - RADIUS) * channels + channel]);
            }
        }
        unsign_zeros(self.guard.dtype, cube.as_flattened_mut());
        unsign_zeros(self.guard.dtype, &mut rival);
        let shown = self.shown & LEFT_OF[places.end] & !LEFT_OF[places.start];
        let own = cube[CENTRE.trailing_zeros() as usize];
        is_held_by_blocks(holding(&cube, own) & shown, self.guard.blended)
            && is_one_piece(holding(&cube, rival) & shown)
    }
}

/// The voxels that hold `label`.
fn holding<const N: usize>(cube: &[[u8; N]; Voxels::BITS as usize], label: [u8; N]) -> Voxels {
    /// Multiplying by this moves the lowest bit of each byte into the top byte.
    const GATHER_BITS: u64 = 0x0102_0408_1020_4080;
    let mut matches = [0; Voxels::BITS as usize];
    matches.iter_mut().zip(cube).for_each(|(matches, voxel)| *matches = u8::from(*voxel == label));
    let eights = matches.as_chunks::<8>().0;
    let pack = |nth: usize| (u64::from_le_bytes(eights[nth]).wrapping_mul(GATHER_BITS) >> 56) as u8;
    Voxels::from_le_bytes(std::array::from_fn(pack))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The voxels from `start` up to `end` on every axis.
    fn cube(start: usize, end: usize) -> Voxels {
        (0..3).fold(!0, |voxels, axis| voxels & before(axis, end) & !before(axis, start))
    }

    #[test]
    fn the_corner_of_a_block_may_go_unless_something_hangs_on_it() {
        assert!(is_held_by_blocks(cube(0, 3), [true; 3]));
        assert!(!is_held_by_blocks(CENTRE, [true; 3]));
        assert!(!is_held_by_blocks(cube(0, 3) | cube(3, 4), [true; 3]));
        assert!(!is_held_by_blocks(cube(0, 3) | cube(3, 5), [true; 3]));
    }

    #[test]
    fn a_label_on_both_sides_may_not_take_the_gap() {
        assert!(is_one_piece(cube(0, 5) & !cube(0, 3)));
        assert!(!is_one_piece(cube(0, 2) | cube(3, 5)));
    }
}
