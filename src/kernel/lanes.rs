//! The thin layer between sample types and vectors. Kernels are written once on top of it.

use bytemuck::Pod;
use fearless_simd::{Level, f32x4, f32x16, f64x4, f64x8, prelude::*};
use half::{f16, slice::HalfFloatSliceExt};

use crate::sample::Number;

/// The most lanes that any vector of a `Real` has.
pub(super) const MOST_LANES: usize = 16;

/// A type that arithmetic is done in.
pub(super) trait Real: SimdFloatElement + Lanes {
    /// Adding this leaves the nearest integer, ties to even, in the low bits.
    const ROUNDER: Self;
    /// 512 bits on every CPU, so that a vector always holds whole pixels of 2 or 4 channels.
    type Pixels<S: Simd>: SimdFloat<S, Element = Self>;
    /// Four lanes on every CPU, for one pixel of a colour picture.
    type Short<S: Simd>: SimdFloat<S, Element = Self>;

    fn low_bits(self) -> u32;
}

impl Real for f32 {
    // 1.5 × 2²³: floats near it, on either side, are whole numbers 1 apart.
    const ROUNDER: Self = (3 << 22) as f32;
    type Pixels<S: Simd> = f32x16<S>;
    type Short<S: Simd> = f32x4<S>;

    #[inline(always)]
    fn low_bits(self) -> u32 {
        self.to_bits()
    }
}

impl Real for f64 {
    const ROUNDER: Self = (3u64 << 51) as f64;
    type Pixels<S: Simd> = f64x8<S>;
    type Short<S: Simd> = f64x4<S>;

    #[inline(always)]
    fn low_bits(self) -> u32 {
        self.to_bits() as u32
    }
}

pub(super) type Vector<F, S> = <F as SimdFloatElement>::Native<S>;

/// How a sample type enters and leaves vectors. Slices hold at least one vector's worth.
pub(super) trait Lanes: Number {
    #[inline(always)]
    fn load<S: Simd, F: Real>(simd: S, from: &[Self]) -> Vector<F, S> {
        let from = &from[..Vector::<F, S>::LEN];
        Vector::<F, S>::from_fn(
            simd,
            #[inline(always)]
            |lane| F::nearest(from[lane].as_f64()),
        )
    }

    #[inline(always)]
    fn store<S: Simd, F: Real>(vector: Vector<F, S>, to: &mut [Self]) {
        for lane in 0..Vector::<F, S>::LEN {
            to[lane] = Self::nearest(vector[lane].as_f64());
        }
    }

    #[inline(always)]
    fn store_four<S: Simd, F: Real>(_: S, vectors: [Vector<F, S>; 4], to: &mut [Self]) {
        store_each::<S, F, Self>(vectors, to);
    }
}

#[inline(always)]
fn store_each<S: Simd, F: Real, T: Lanes>(vectors: [Vector<F, S>; 4], to: &mut [T]) {
    for (index, vector) in vectors.into_iter().enumerate() {
        T::store::<S, F>(vector, &mut to[index * Vector::<F, S>::LEN..]);
    }
}

/// Rounds f32 vectors and packs them into short integers. The saturating packs clamp for free;
/// they are signed, so unsigned types are shifted down first and back up after.
#[inline(always)]
fn store_packed<S: Simd, F: Real, T: Lanes>(simd: S, vectors: [Vector<F, S>; 4], shift: i32, to: &mut [T]) {
    #[cfg(target_arch = "x86_64")]
    if super::x86::store_packed(simd, vectors, T::DTYPE, bytemuck::cast_slice_mut(to)) {
        return;
    }
    let mut whole = [S::i32s::splat(simd, 0); 4];
    for (whole, vector) in whole.iter_mut().zip(vectors) {
        *whole = recast::<S, _, S::i32s>(simd, vector + F::ROUNDER) - (F::ROUNDER.low_bits() as i32 + shift);
    }
    let halves = [whole[0].saturating_narrow(whole[1]), whole[2].saturating_narrow(whole[3])];
    let to: &mut [u8] = bytemuck::cast_slice_mut(to);
    if size_of::<T>() == 1 {
        (halves[0].saturating_narrow(halves[1]) ^ shift as i8).to_bytes().store_slice(to);
    } else {
        let (first, second) = to.split_at_mut(S::u8s::LEN);
        (halves[0] ^ shift as i16).to_bytes().store_slice(first);
        (halves[1] ^ shift as i16).to_bytes().store_slice(second);
    }
}

impl Lanes for f32 {}
impl Lanes for f64 {}
impl Lanes for u64 {}
impl Lanes for i64 {}

macro_rules! short_integers {
    ($($type:ty),*) => {$(
        impl Lanes for $type {
            #[inline(always)]
            fn store<S: Simd, F: Real>(vector: Vector<F, S>, to: &mut [Self]) {
                let (low, high) = (F::nearest(Self::MIN.into()), F::nearest(Self::MAX.into()));
                let rounded = vector.max(low).min(high) + F::ROUNDER;
                for lane in 0..Vector::<F, S>::LEN {
                    to[lane] = rounded[lane].low_bits() as Self;
                }
            }

            #[inline(always)]
            fn store_four<S: Simd, F: Real>(simd: S, vectors: [Vector<F, S>; 4], to: &mut [Self]) {
                if size_of::<F>() == 4 && size_of::<Self>() <= 2 {
                    let shift = if Self::MIN == 0 { 1 << (Self::BITS - 1) } else { 0 };
                    store_packed::<S, F, Self>(simd, vectors, shift, to);
                } else {
                    store_each::<S, F, Self>(vectors, to);
                }
            }
        }
    )*};
}
short_integers!(u8, i8, u16, i16, u32, i32);

impl Lanes for f16 {
    #[inline(always)]
    fn load<S: Simd, F: Real>(simd: S, from: &[Self]) -> Vector<F, S> {
        let singles = &mut [0.0; MOST_LANES][..Vector::<F, S>::LEN];
        from[..singles.len()].convert_to_f32_slice(singles);
        f32::load::<S, F>(simd, singles)
    }

    #[inline(always)]
    fn store<S: Simd, F: Real>(vector: Vector<F, S>, to: &mut [Self]) {
        let singles = &mut [0.0; MOST_LANES][..Vector::<F, S>::LEN];
        f32::store::<S, F>(vector, singles);
        to[..singles.len()].convert_from_f32_slice(singles);
    }
}

/// Copies what there is of `from`, for the last vector of a buffer.
#[cold]
pub(super) fn padded<T: Pod, const N: usize>(from: &[T]) -> [T; N] {
    let mut padded = [T::zeroed(); N];
    let len = from.len().min(N);
    padded[..len].copy_from_slice(&from[..len]);
    padded
}

/// Rearranges whole lanes. `bytes` gives the source of each byte, as for `swizzle_dyn`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn permute<S: Simd, V: SimdFloat<S>>(simd: S, vector: V, bytes: V::ByteVector) -> V {
    #[cfg(target_arch = "x86_64")]
    if let Some(moved) = super::x86::permute(simd, vector, bytes) {
        return moved;
    }
    vector.swizzle_dyn(bytes)
}

/// Transposes a square with a vector on each side.
#[inline(always)]
pub(super) fn transpose<S: Simd, F: Real>(
    simd: S,
    from: &[F],
    from_stride: usize,
    to: &mut [F],
    to_stride: usize,
) {
    let lanes = Vector::<F, S>::LEN;
    let mut square = [Vector::<F, S>::splat(simd, F::default()); MOST_LANES];
    let square = &mut square[..lanes];
    // Strides that are known to be short, and slices that end with the square, spare each row a bounds check.
    let [from_stride, to_stride] = [from_stride as u32 as usize, to_stride as u32 as usize];
    let (from, to) = (&from[..(lanes - 1) * from_stride + lanes], &mut to[..(lanes - 1) * to_stride + lanes]);
    for (row, vector) in square.iter_mut().enumerate() {
        *vector = Vector::<F, S>::from_slice(simd, &from[row * from_stride..row * from_stride + lanes]);
    }
    transpose_vectors(simd, square);
    for (row, vector) in square.iter().enumerate() {
        vector.store_slice(&mut to[row * to_stride..row * to_stride + lanes]);
    }
}

#[inline(always)]
fn transpose_vectors<S: Simd, V: SimdFloat<S>>(simd: S, square: &mut [V]) {
    #[cfg(target_arch = "x86_64")]
    if super::x86::transpose(simd, square) {
        return;
    }
    let mut before = [V::from_slice(simd, square[0].as_slice()); MOST_LANES];
    // Each round rotates the bits of an element's (row, column) address by one place.
    for _ in 0..V::LEN.ilog2() {
        before[..V::LEN].copy_from_slice(square);
        for row in 0..V::LEN / 2 {
            (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + V::LEN / 2]);
        }
    }
}

/// Asks for the cache lines of `len` samples that start `ahead` bytes past `samples`. They need not exist.
#[inline(always)]
pub(crate) fn prefetch<T>(samples: &[T], ahead: usize, len: usize) {
    for line in (0..len * size_of::<T>()).step_by(crate::memory::CACHE_LINE) {
        prefetch_line(samples, ahead + line);
    }
}

/// As `prefetch`, for the first line alone.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
#[allow(unsafe_code)]
pub(super) fn prefetch_line<T>(samples: &[T], ahead: usize) {
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(samples.as_ptr().cast::<i8>().wrapping_add(ahead));
    }
}

/// Whether CPUs of this level are still made. Those before AVX2 do without the extra copies of a loop,
/// which would only lengthen the build.
pub(super) const fn is_current<S: Simd>() -> bool {
    !cfg!(target_arch = "x86_64") || S::u8s::LEN > 16
}

/// The number of bytes in a vector.
pub(super) fn vector_bytes(level: Level) -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    fearless_simd::dispatch!(level, simd => of(simd))
}

/// The same bits as another native vector type, which the type system cannot tell are as wide.
#[inline(always)]
pub(super) fn recast<S: Simd, From: SimdBase<S>, To: SimdBase<S>>(simd: S, vector: From) -> To {
    To::from_bytes(To::ByteVector::from_slice(simd, vector.to_bytes().as_slice()))
}
