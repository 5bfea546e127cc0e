//! Permutes and flips axes: EXIF orientation, Fortran order, and changes of layout.

use super::stream::{Data, PIECE_BYTES};
use crate::image::Reorder;
use crate::memory::Buffer;
use crate::sample::DType;

/// A tile of this many elements each way is read and written within the first-level cache.
const TILE: usize = 32;

#[derive(Clone, Copy)]
struct Walk {
    len: usize,
    /// In elements, through the input and through the output.
    from: isize,
    to: usize,
}

impl Data {
    /// Leading axes that stay in place are streamed; the rest is held whole.
    pub(crate) fn reordered(mut self, reorder: &Reorder, dtype: DType) -> Self {
        let (Reorder { shape, order, flipped }, block) = reorder.of_blocks();
        let unit = block * dtype.size();
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        let walk = |(place, &axis): (usize, &usize)| Walk {
            len: shape[axis],
            from: if flipped.contains(&place) { -stride(axis) } else { stride(axis) },
            to: order[place + 1..].iter().map(|&axis| shape[axis]).product(),
        };
        let all: Vec<Walk> = order.iter().enumerate().map(walk).filter(|walk| walk.len != 1).collect();
        let kept = all.iter().take_while(|walk| walk.from == walk.to as isize).count();
        if kept == all.len() || reorder.shape.contains(&0) {
            return self;
        }
        let mut frames: usize = all[..kept].iter().map(|walk| walk.len).product();
        let walks = all[kept..].to_vec();
        let outer = walks[0];
        let origin: isize = walks.iter().map(|walk| (walk.len as isize - 1) * (-walk.from).max(0)).sum();
        let slab = TILE.max(PIECE_BYTES / (outer.to * unit));
        let (mut frame, mut done) = (Buffer::default(), outer.len);
        Self::stream(move |piece| {
            if done == outer.len {
                if frames == 0 {
                    return self.finish().map(|()| false);
                }
                self.fill(frame.set_len(outer.len * outer.to * unit)?)?;
                (frames, done) = (frames - 1, 0);
            }
            let mut walks = walks.clone();
            walks[0].len = slab.min(outer.len - done);
            let (start, to) =
                (origin + done as isize * outer.from, piece.set_len(walks[0].len * outer.to * unit)?);
            done += walks[0].len;
            // The axis that is contiguous in the input goes second to last, to be tiled.
            let last = walks.len() - 1;
            let tiled = walks[..last].iter().position(|walk| walk.from.abs() == 1);
            let tiled = tiled.map_or(Walk { len: 1, from: 0, to: 0 }, |index| walks.remove(index));
            walks.insert(walks.len() - 1, tiled);
            match unit {
                1 => copy::<1>(&frame, start, &walks, to, 1),
                2 => copy::<2>(&frame, start, &walks, to, 2),
                3 => copy::<3>(&frame, start, &walks, to, 3),
                4 => copy::<4>(&frame, start, &walks, to, 4),
                8 => copy::<8>(&frame, start, &walks, to, 8),
                _ => copy::<0>(&frame, start, &walks, to, unit),
            }
            Ok(true)
        })
    }
}

/// `UNIT` repeats `unit` for the compiler's sake, or is 0.
fn copy<const UNIT: usize>(from: &[u8], start: isize, walks: &[Walk], to: &mut [u8], unit: usize) {
    let unit = if UNIT == 0 { unit } else { UNIT };
    let [rows, columns] = walks else {
        for index in 0..walks[0].len {
            let start = start + index as isize * walks[0].from;
            copy::<UNIT>(from, start, &walks[1..], &mut to[index * walks[0].to * unit..], unit);
        }
        return;
    };
    for first in (0..columns.len).step_by(TILE) {
        for row in 0..rows.len {
            let mut at = start + row as isize * rows.from + first as isize * columns.from;
            let to = &mut to[(row * rows.to + first) * unit..][..TILE.min(columns.len - first) * unit];
            for element in to.chunks_exact_mut(unit) {
                element.copy_from_slice(&from[at as usize * unit..][..unit]);
                at += columns.from;
            }
        }
    }
}
