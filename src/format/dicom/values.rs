//! From stored samples to real values, such as Hounsfield units, in a type that holds them.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::layout::Layout;
use crate::sample::DType::{self, F32, I8, I16, I32, U8, U16, U32};

/// A slope and an intercept.
pub(super) type Rescale = [f64; 2];

pub(super) const UNSCALED: Rescale = [1.0, 0.0];

/// The type of a volume whose frames are stored and rescaled like this, and the rescale that is left
/// for its header to state.
///
/// Whole numbers stay integers. Where only the stored ones fit in 16 bits, as a CT's may, those are
/// kept, which is exact too and takes half the room.
pub(super) fn sample_type(frames: &[(Layout, Rescale)]) -> (DType, Option<Rescale>) {
    let (layout, rescale) = frames[0];
    if !frames.iter().flat_map(|(_, rescale)| rescale).all(|number| number.fract() == 0.0) {
        return (F32, None);
    }
    let real = integer_type(frames.iter().copied(), layout.word_bytes);
    let stored = integer_type(frames.iter().map(|&(layout, _)| (layout, UNSCALED)), layout.word_bytes);
    match frames.iter().all(|frame| frame.1 == rescale) && stored.size() == 2 && real.size() > 2 {
        true => (stored, Some(rescale)),
        false => (real, None),
    }
}

/// The first type that holds whatever the frames can, and is no narrower than their words.
fn integer_type(frames: impl Iterator<Item = (Layout, Rescale)> + Clone, word_bytes: usize) -> DType {
    let ends =
        frames.flat_map(|(layout, [slope, intercept])| layout.bounds().map(|end| end * slope + intercept));
    let holds = |dtype: &DType| {
        let (lowest, highest) = dtype.bounds();
        dtype.size() >= word_bytes && ends.clone().all(|end| (lowest..=highest).contains(&end))
    };
    [U8, I8, U16, I16, U32, I32].into_iter().find(holds).unwrap_or(F32)
}

/// Sets `to` to the real values of a frame's `words`. `dtype` is what `sample_type` gave.
pub(super) fn convert(words: &[u8], layout: &Layout, rescale: Rescale, dtype: DType, to: &mut [u8]) {
    match layout.word_bytes {
        1 => convert_words::<u8>(words, layout, rescale, dtype, to),
        2 => convert_words::<u16>(cast_slice(words), layout, rescale, dtype, to),
        _ => convert_words::<u32>(cast_slice(words), layout, rescale, dtype, to),
    }
}

fn convert_words<W: Copy + Into<u32>>(
    words: &[W],
    layout: &Layout,
    rescale: Rescale,
    dtype: DType,
    to: &mut [u8],
) {
    fn map<W: Copy, T: Pod>(words: &[W], to: &mut [u8], value: impl Fn(W) -> T) {
        cast_slice_mut(to).iter_mut().zip(words).for_each(|(to, &word)| *to = value(word));
    }
    let (Layout { bits, low_bits, is_signed, .. }, [slope, intercept]) = (*layout, rescale);
    // Flipping the sign bit counts a signed sample up from its lowest value.
    let (mask, sign) = (u32::MAX >> (32 - bits), u32::from(is_signed) << (bits - 1));
    let above_lowest = |word: W| (word.into() >> low_bits & mask) ^ sign;
    let intercept = intercept + slope * layout.bounds()[0];
    // The type holds the result, so sums that wrap around give its bits, whether it is signed or not.
    let [factor, offset] = [slope, intercept].map(|number| number as i64 as u32);
    let whole = |word| above_lowest(word).wrapping_mul(factor).wrapping_add(offset);
    match dtype {
        F32 => {
            let lowest = layout.bounds()[0];
            map(words, to, |word| ((f64::from(above_lowest(word)) + lowest) * slope + rescale[1]) as f32);
        }
        U8 | I8 => map(words, to, |word| whole(word) as u8),
        U16 | I16 => map(words, to, |word| whole(word) as u16),
        _ => map(words, to, whole),
    }
}
