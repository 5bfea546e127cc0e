//! Shortcuts for AVX2 and AVX-512 that the portable vectors cannot express. Each says whether it applied.

use std::arch::x86_64::*;

use fearless_simd::{Level, kernel, prelude::*};

use crate::sample::DType;

/// The same bits as one of the CPU's own types.
#[inline(always)]
fn native<S: Simd, V: SimdBase<S>, T: bytemuck::Pod>(vector: V) -> T {
    bytemuck::pod_read_unaligned(vector.to_bytes().as_slice())
}

/// AVX2 cannot move bytes between its halves in one step, but it can move lanes.
#[inline(always)]
pub(super) fn permute<S: Simd, V: SimdFloat<S>>(simd: S, vector: V, bytes: V::ByteVector) -> Option<V> {
    let Level::Avx2(avx2) = simd.level() else { return None };
    let moved = permute_words(avx2, native(vector), native(bytes));
    Some(V::from_bytes(V::ByteVector::from_slice(simd, bytemuck::bytes_of(&moved))))
}

kernel!(
    #[inline(always)]
    fn permute_words(_avx2: Avx2, words: __m256i, bytes: __m256i) -> __m256i {
        _mm256_permutevar8x32_epi32(words, _mm256_srli_epi32::<2>(bytes))
    }
);

/// AVX2 interleaves within its halves. Exchanging those once, at the start, saves doing so in each round.
#[inline(always)]
pub(super) fn transpose<S: Simd, V: SimdFloat<S>>(simd: S, square: &mut [V]) -> bool {
    let (Level::Avx2(avx2), 8) = (simd.level(), V::LEN) else { return false };
    let mut rows = [native(square[0]); 8];
    for (row, vector) in rows.iter_mut().zip(&*square) {
        *row = native(*vector);
    }
    for (vector, row) in square.iter_mut().zip(&transpose_words(avx2, rows)) {
        *vector = V::from_bytes(V::ByteVector::from_slice(simd, bytemuck::bytes_of(row)));
    }
    true
}

kernel!(
    #[inline(always)]
    fn transpose_words(_avx2: Avx2, rows: [__m256; 8]) -> [__m256; 8] {
        let mut square = rows;
        for row in 0..4 {
            square[row] = _mm256_permute2f128_ps::<0x20>(rows[row], rows[row + 4]);
            square[row + 4] = _mm256_permute2f128_ps::<0x31>(rows[row], rows[row + 4]);
        }
        for _ in 0..2 {
            let before = square;
            for (pair, row) in [0, 1, 4, 5].into_iter().enumerate() {
                square[2 * pair] = _mm256_unpacklo_ps(before[row], before[row + 2]);
                square[2 * pair + 1] = _mm256_unpackhi_ps(before[row], before[row + 2]);
            }
        }
        square
    }
);

/// One instruction rounds, others clamp to unsigned types too, and a single permute undoes the
/// order in which they pack. That is half of the portable count.
#[inline(always)]
pub(super) fn store_packed<S: Simd, V: SimdFloat<S>>(
    simd: S,
    vectors: [V; 4],
    dtype: DType,
    to: &mut [u8],
) -> bool {
    let [a, b, c, d] = vectors;
    match simd.level() {
        Level::Avx512(avx512) => pack_512(avx512, [native(a), native(b), native(c), native(d)], dtype, to),
        Level::Avx2(avx2) => pack_256(avx2, [native(a), native(b), native(c), native(d)], dtype, to),
        _ => return false,
    }
    true
}

macro_rules! packer {
    ($name:ident, $level:ident, $floats:ty, $round:ident, [$to_i16:ident, $to_u16:ident, $to_i8:ident, $to_u8:ident], $order_16:expr, $order_8:expr) => {
        kernel!(
            #[inline(always)]
            fn $name(_level: $level, floats: [$floats; 4], dtype: DType, to: &mut [u8]) {
                let [a, b, c, d] =
                    [$round(floats[0]), $round(floats[1]), $round(floats[2]), $round(floats[3])];
                let halves = if matches!(dtype, DType::U16) {
                    [$to_u16(a, b), $to_u16(c, d)]
                } else {
                    [$to_i16(a, b), $to_i16(c, d)]
                };
                match dtype {
                    DType::U8 => {
                        to.copy_from_slice(bytemuck::bytes_of(&$order_8($to_u8(halves[0], halves[1]))))
                    }
                    DType::I8 => {
                        to.copy_from_slice(bytemuck::bytes_of(&$order_8($to_i8(halves[0], halves[1]))))
                    }
                    _ => {
                        to.copy_from_slice(bytemuck::bytes_of(&[$order_16(halves[0]), $order_16(halves[1])]))
                    }
                }
            }
        );
    };
}

packer!(
    pack_512,
    Avx512,
    __m512,
    _mm512_cvtps_epi32,
    [_mm512_packs_epi32, _mm512_packus_epi32, _mm512_packs_epi16, _mm512_packus_epi16],
    |packed| _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed),
    |packed| _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
        packed
    )
);
packer!(
    pack_256,
    Avx2,
    __m256,
    _mm256_cvtps_epi32,
    [_mm256_packs_epi32, _mm256_packus_epi32, _mm256_packs_epi16, _mm256_packus_epi16],
    _mm256_permute4x64_epi64::<0b11_01_10_00>,
    |packed| _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
);
