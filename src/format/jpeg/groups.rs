//! Where the coefficients of sixteen MCUs lie between their bits and their samples.

use super::dct::{BLOCKS, Group};
use super::frame::{Component, Frame};

/// The blocks of an MCU that there is room for. A power of two makes `Groups::at` cheap.
pub(super) const MOST_BLOCKS: usize = 8;
pub(super) const MOST_SLOTS: usize = MOST_BLOCKS * BLOCKS;

/// Sixteen MCUs side by side fill one group for each block of an MCU. The groups are in the order
/// of the components, and then of the picture.
#[repr(align(64))]
pub(super) struct Groups(pub [Group; MOST_BLOCKS]);

impl Groups {
    pub(super) fn new() -> Self {
        Self([[[0; _]; _]; _])
    }

    /// A block's coefficients are `BLOCKS` apart, from `start_of` it on.
    #[inline(always)]
    pub(super) fn at(&mut self, index: usize) -> &mut i16 {
        let all = self.0.as_flattened_mut().as_flattened_mut();
        &mut all[index % all.len()]
    }
}

/// Where a block lies in `Groups`, and what it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// Its number in the order of `Groups`.
    pub block: u8,
    pub component: u8,
}

/// The index of a block's first coefficient in `Groups`.
#[inline(always)]
pub(super) fn start_of(block: u8) -> u16 {
    u16::from(block / BLOCKS as u8) * (64 * BLOCKS) as u16 + u16::from(block % BLOCKS as u8)
}

/// The blocks of sixteen MCUs, in the order of the file.
pub(super) fn slots(frame: &Frame) -> Vec<Slot> {
    let mut slots = Vec::new();
    for mcu in 0..BLOCKS {
        let mut first_group = 0;
        for (component, &Component { sampling: [across, down], .. }) in (0..).zip(&frame.components) {
            slots.extend((0..across * down).map(|block| {
                let nth = (block / across * BLOCKS + mcu) * across + block % across;
                Slot { block: (first_group * BLOCKS + nth) as u8, component }
            }));
            first_group += across * down;
        }
    }
    slots
}
