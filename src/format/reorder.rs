//! Permutes and flips axes: EXIF orientation, Fortran order, and changes of layout.
//!
//! Leading axes that stay in place count *frames*. Samples move only within a frame, so one is held at a time.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Simd, SimdBase, dispatch, u8x16, u16x8, u32x4, u64x2};

use super::pump::{Band, Deliver, Encode, Pump};
use super::stream::{Data, PIECE_BYTES, ReadAt};
use crate::image::Reorder;
use crate::kernel::prefetch;
use crate::memory::{Buffer, CACHE_LINE, Spares};
use crate::sample::DType;

/// A tile of this many elements each way is read and written within the first-level cache.
const TILE: usize = 32;
/// Frames up to this size are moved whole, by any thread. A larger one is moved in slabs.
const SMALL_FRAME_BYTES: usize = 4 << 20;
/// Squares of samples are transposed in vectors of this size, which every CPU has.
const VECTOR_BYTES: usize = 16;

#[derive(Clone, Copy)]
struct Walk {
    len: usize,
    /// In elements, through the input and through the output.
    from: isize,
    to: usize,
}

/// Carries out a `Reorder`, a frame at a time.
pub(crate) struct Mover {
    pub frames: usize,
    /// The axes of a frame, in the output's order.
    walks: Vec<Walk>,
    /// The bytes of an element: what lies along the last axes, where those stay as they are.
    unit: usize,
    /// The element that comes first in the output.
    origin: isize,
}

impl Mover {
    /// None if nothing moves.
    pub(crate) fn new(reorder: &Reorder, dtype: DType) -> Option<Self> {
        let (Reorder { shape, order, flipped }, block) = reorder.of_blocks();
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        let walk = |(place, &axis): (usize, &usize)| Walk {
            len: shape[axis],
            from: if flipped.contains(&place) { -stride(axis) } else { stride(axis) },
            to: order[place + 1..].iter().map(|&axis| shape[axis]).product(),
        };
        let mut walks: Vec<Walk> = order.iter().enumerate().map(walk).filter(|walk| walk.len != 1).collect();
        let kept = walks.iter().take_while(|walk| walk.from == walk.to as isize).count();
        if kept == walks.len() || reorder.shape.contains(&0) {
            return None;
        }
        let frames = walks.drain(..kept).map(|walk| walk.len).product();
        let origin = walks.iter().map(|walk| (walk.len as isize - 1) * (-walk.from).max(0)).sum();
        Some(Self { frames, walks, unit: block * dtype.size(), origin })
    }

    fn frame_bytes(&self) -> usize {
        self.walks[0].len * self.step_bytes()
    }

    /// The output of one step along a frame's first axis.
    fn step_bytes(&self) -> usize {
        self.walks[0].to * self.unit
    }

    /// Whether steps along the first axis read neighbouring elements, and so gain from being made together.
    fn is_tiled(&self) -> bool {
        let Walk { len, from, .. } = self.walks[0];
        from.abs() == 1 && len * self.unit >= VECTOR_BYTES
    }

    /// The steps to make at once. Where they are tiled, they use up whole cache lines.
    fn slab_steps(&self) -> usize {
        let granule = if self.is_tiled() { TILE.max(CACHE_LINE / self.unit) } else { 1 };
        PIECE_BYTES.div_ceil(self.step_bytes()).next_multiple_of(granule)
    }

    /// Fills `to` with the output from the step `first` on.
    fn fill(&self, frame: &[u8], first: usize, to: &mut [u8]) {
        let mut walks = self.walks.clone();
        walks[0].len = to.len() / self.step_bytes();
        self.copy(frame, self.origin + first as isize * walks[0].from, walks, to);
    }

    /// Fills `to` with the output of `walks` from the byte `position` on. They begin at the element `start`.
    fn read_at(&self, frame: &[u8], start: isize, walks: &[Walk], mut position: usize, mut to: &mut [u8]) {
        let Some((&first, inner)) = walks.split_first() else {
            return to.copy_from_slice(&frame[start as usize * self.unit + position..][..to.len()]);
        };
        let step_bytes = first.to * self.unit;
        while !to.is_empty() {
            let (start, within) =
                (start + (position / step_bytes) as isize * first.from, position % step_bytes);
            let steps = if within == 0 { to.len() / step_bytes } else { 0 };
            let len = if steps > 0 { steps * step_bytes } else { to.len().min(step_bytes - within) };
            let (part, rest) = to.split_at_mut(len);
            match steps {
                0 => self.read_at(frame, start, inner, within, part),
                _ => self.copy(frame, start, [&[Walk { len: steps, ..first }], inner].concat(), part),
            }
            (position, to) = (position + len, rest);
        }
    }

    /// Moves any number of whole frames.
    fn fill_frames(&self, from: &[u8], to: &mut [u8]) {
        let elements = self.frame_bytes() / self.unit;
        let frames = Walk { len: from.len() / self.frame_bytes(), from: elements as isize, to: elements };
        self.copy(from, self.origin, [&[frames], &self.walks[..]].concat(), to);
    }

    fn copy(&self, from: &[u8], start: isize, mut walks: Vec<Walk>, to: &mut [u8]) {
        // The axis that is contiguous in the input goes second to last, to be tiled.
        let last = walks.len() - 1;
        let tiled = walks[..last].iter().position(|walk| walk.from.abs() == 1);
        let tiled = tiled.map_or(Walk { len: 1, from: 0, to: 0 }, |index| walks.remove(index));
        walks.insert(walks.len() - 1, tiled);
        copy(from, start, &walks, to, self.unit);
    }

    /// For small frames that can be read in any order.
    fn in_slices(self, read_at: ReadAt) -> Data {
        let (total, spares) = (self.frames * self.frame_bytes(), Spares::default());
        let slice_bytes = PIECE_BYTES.next_multiple_of(self.frame_bytes()).min(total);
        Data::in_slices(total.div_ceil(slice_bytes), slice_bytes, move |index, to| {
            spares.lend(slice_bytes.min(total - index * slice_bytes), |from| {
                read_at(index * slice_bytes, from).map(|()| self.fill_frames(from, to))
            })
        })
    }

    /// The output in slabs. `load` sets its buffer to the next frame, if there is one.
    fn stream(self, mut load: impl FnMut(&mut Buffer) -> Result<bool> + Send + 'static) -> Data {
        let (steps, slab_steps) = (self.walks[0].len, self.slab_steps());
        let (mut frame, mut done) = (Buffer::default(), steps);
        Data::stream(move |piece| {
            if done == steps {
                if !load(&mut frame)? {
                    return Ok(false);
                }
                done = 0;
            }
            let count = slab_steps.min(steps - done);
            self.fill(&frame, done, piece.set_len(count * self.step_bytes())?);
            done += count;
            Ok(true)
        })
    }

    /// The output for one `frame` that is in memory already. Any thread can move a slab of it.
    pub(crate) fn of_frame(self, frame: Buffer) -> Data {
        // Without tiles there is no call for slabs, which for a picture would be whole channels.
        if !self.is_tiled() && self.walks[1..].iter().all(|walk| walk.from.abs() != 1) {
            return Data::stored(move |position, to| {
                self.read_at(&frame, self.origin, &self.walks, position, to);
                Ok(())
            });
        }
        let (steps, slab_steps) = (self.walks[0].len, self.slab_steps().min(self.walks[0].len));
        Data::in_slices(steps.div_ceil(slab_steps), slab_steps * self.step_bytes(), move |index, to| {
            let first = index * slab_steps;
            self.fill(&frame, first, &mut to[..slab_steps.min(steps - first) * self.step_bytes()]);
            Ok(())
        })
    }

    /// The output for what `pump` makes, for a writer that only copies. A frame counts as a row.
    pub(crate) fn after(self, pump: &mut dyn Pump) -> impl Pump {
        FrameByFrame { mover: self, pump }
    }
}

impl Data {
    /// It holds one large frame at a time, or a few small ones.
    pub(crate) fn reordered(mut self, reorder: &Reorder, dtype: DType) -> Self {
        let Some(mover) = Mover::new(reorder, dtype) else { return self };
        let (mut frames, frame_bytes) = (0..mover.frames, mover.frame_bytes());
        match self {
            _ if mover.frames == 1 || frame_bytes > SMALL_FRAME_BYTES => {
                mover.stream(move |frame| match frames.next() {
                    Some(_) => self.fill_on_threads(frame.set_len(frame_bytes)?).map(|()| true),
                    None => self.finish().map(|()| false),
                })
            }
            Self::Stored { read_at, .. } => mover.in_slices(read_at),
            Self::Stream { .. } => self.mapped(mover.frames, frame_bytes, frame_bytes, move |from, to| {
                mover.fill_frames(from, to);
                Ok(())
            }),
        }
    }
}

struct FrameByFrame<'a> {
    mover: Mover,
    pump: &'a mut dyn Pump,
}

impl Pump for FrameByFrame<'_> {
    fn pump(&mut self, granule: usize, encode: Encode, deliver: Deliver) -> Result<()> {
        let (mover, frame_bytes) = (&self.mover, self.mover.frame_bytes());
        assert_eq!(granule, 1, "each frame is a band");
        let (mut frame, mut filled, mut moved) = (Buffer::zeroed(frame_bytes)?, 0, Band::default());
        self.pump.pump(1, &|_| Ok(()), &mut |band| {
            let mut samples = &band.samples[..];
            while !samples.is_empty() {
                filled += std::io::Read::read(&mut samples, &mut frame[filled..])?;
                if filled == frame_bytes {
                    (filled, moved.rows) = (0, moved.rows.end..moved.rows.end + 1);
                    mover.fill_frames(&frame, moved.samples.set_len(frame_bytes)?);
                    encode(&mut moved)?;
                    deliver(&moved)?;
                }
            }
            Ok(())
        })
    }
}

fn copy(from: &[u8], start: isize, walks: &[Walk], to: &mut [u8], unit: usize) {
    let &[rows, columns] = walks else {
        for index in 0..walks[0].len {
            let start = start + index as isize * walks[0].from;
            copy(from, start, &walks[1..], &mut to[index * walks[0].to * unit..], unit);
        }
        return;
    };
    let plane = Plane { from, start, rows, columns };
    if matches!(unit, 1 | 2 | 4 | 8)
        && rows.from.abs() == 1
        && rows.len.min(columns.len) * unit >= VECTOR_BYTES
    {
        return dispatch!(crate::simd::level(), simd => plane.transpose(simd, to, unit));
    }
    match unit {
        1 => plane.gather::<1>(to, unit),
        2 => plane.gather::<2>(to, unit),
        3 => plane.gather::<3>(to, unit),
        4 => plane.gather::<4>(to, unit),
        8 => plane.gather::<8>(to, unit),
        _ => plane.gather::<0>(to, unit),
    }
}

/// The last two axes of a copy. Columns are next to each other in the output.
struct Plane<'a> {
    from: &'a [u8],
    start: isize,
    rows: Walk,
    columns: Walk,
}

impl Plane<'_> {
    #[inline(always)]
    fn source(&self, row: usize, column: usize) -> usize {
        (self.start + row as isize * self.rows.from + column as isize * self.columns.from) as usize
    }

    /// Asks for `rows` of the `columns` one tile further on. Each is a short run far from the last, which
    /// the hardware does not foresee.
    #[inline(always)]
    fn prefetch(&self, rows: Range<usize>, columns: Range<usize>, unit: usize) {
        let lowest = if self.rows.from < 0 { rows.end - 1 } else { rows.start };
        for column in columns.start + TILE..self.columns.len.min(columns.end + TILE) {
            let start = self.source(lowest, column) * unit;
            let skipped = (self.from.as_ptr().addr() + start) % CACHE_LINE;
            prefetch(self.from, start.saturating_sub(skipped), skipped + rows.len() * unit);
        }
    }

    /// An element at a time. `UNIT` repeats `unit` for the compiler's sake, or is 0.
    fn gather<const UNIT: usize>(&self, to: &mut [u8], unit: usize) {
        let (unit, Self { rows, columns, .. }) = (if UNIT == 0 { unit } else { UNIT }, self);
        let tile = if rows.len == 1 { columns.len } else { TILE };
        for first in (0..columns.len).step_by(tile) {
            for row in 0..rows.len {
                let to = &mut to[(row * rows.to + first) * unit..][..tile.min(columns.len - first) * unit];
                for (element, column) in to.chunks_exact_mut(unit).zip(first..) {
                    element.copy_from_slice(&self.from[self.source(row, column) * unit..][..unit]);
                }
            }
        }
    }

    /// For rows that are next to each other in the input.
    #[inline(always)]
    fn transpose<S: Simd>(&self, simd: S, to: &mut [u8], unit: usize) {
        match unit {
            1 => self.in_squares::<S, u8x16<S>, 16>(simd, to),
            2 => self.in_squares::<S, u16x8<S>, 8>(simd, to),
            4 => self.in_squares::<S, u32x4<S>, 4>(simd, to),
            _ => self.in_squares::<S, u64x2<S>, 2>(simd, to),
        }
    }

    /// The last square along each side steps back over the one before it.
    #[inline(always)]
    fn in_squares<S: Simd, V: SimdBase<S, Element: bytemuck::Pod>, const SIDE: usize>(
        &self,
        simd: S,
        to: &mut [u8],
    ) {
        let (from, to) = (bytemuck::cast_slice(self.from), bytemuck::cast_slice_mut(to));
        let (Self { rows, columns, .. }, is_flipped) = (self, self.rows.from < 0);
        for tile in (0..rows.len).step_by(2 * TILE) {
            for left in (0..columns.len).step_by(SIDE).map(|left| left.min(columns.len - SIDE)) {
                let tiled = tile..rows.len.min(tile + 2 * TILE);
                self.prefetch(tiled.clone(), left..left + SIDE, size_of::<V::Element>());
                for top in tiled.step_by(SIDE).map(|top| top.min(rows.len - SIDE)) {
                    let row = |lane: usize| top + if is_flipped { SIDE - 1 - lane } else { lane };
                    let mut square = [V::from_slice(simd, &from[..SIDE]); SIDE];
                    for (nth, vector) in square.iter_mut().enumerate() {
                        *vector = V::from_slice(simd, &from[self.source(row(0), left + nth)..][..SIDE]);
                    }
                    // Each round rotates the bits of an element's (row, column) address by one place.
                    for _ in 0..SIDE.ilog2() {
                        let before = square;
                        for nth in 0..SIDE / 2 {
                            (square[2 * nth], square[2 * nth + 1]) =
                                before[nth].interleave(before[nth + SIDE / 2]);
                        }
                    }
                    for (lane, vector) in square.iter().enumerate() {
                        vector.store_slice(&mut to[row(lane) * rows.to + left..][..SIDE]);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, Axis};

    use super::*;

    #[test]
    fn samples_move_as_ndarray_moves_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let dtype = [DType::U8, DType::U16, DType::F32, DType::F64][round % 4];
            let rank = random.usize(1..5);
            let longest = [300, 150, 40, 18][rank - 1];
            let shape: Vec<usize> = (0..rank).map(|_| random.usize(1..longest)).collect();
            let mut order: Vec<usize> = (0..rank).collect();
            random.shuffle(&mut order);
            let flipped: Vec<usize> = (0..rank).filter(|_| random.bool()).collect();

            // The bytes of a sample are one more axis, which stays last.
            let bytes =
                ArrayD::from_shape_simple_fn([&shape[..], &[dtype.size()]].concat(), || random.u8(..));
            let mut expected = bytes.view().permuted_axes([&order[..], &[rank]].concat());
            flipped.iter().for_each(|&place| expected.invert_axis(Axis(place)));
            let reorder = Reorder { shape, order, flipped };
            let data = match random.bool() {
                true => Data::in_memory(Buffer::copy_of(bytes.as_slice().unwrap()).unwrap()),
                false => Data::from_reader(
                    std::io::Cursor::new(Vec::from_iter(bytes.iter().copied())),
                    bytes.len(),
                    1,
                ),
            };
            if let Some(mover) = Mover::new(&reorder, dtype).filter(|mover| mover.frames == 1) {
                let mut data = mover.of_frame(Buffer::copy_of(bytes.as_slice().unwrap()).unwrap());
                let mut moved = Buffer::zeroed(bytes.len()).unwrap();
                moved
                    .chunks_mut(dtype.size() * random.usize(1..500))
                    .for_each(|piece| data.fill(piece).unwrap());
                assert!(moved.iter().eq(expected.view()), "{reorder:?} of {dtype}, in pieces");
            }
            let moved = data.reordered(&reorder, dtype).read_all(bytes.len()).unwrap();
            assert!(moved.iter().eq(expected), "{reorder:?} of {dtype}");
        }
    }
}
