//! Sample types, known at run time (`DType`) or at compile time (`Sample`).

use std::fmt;

use half::f16;

/// The type of one sample. Booleans are bytes that hold 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the Rust type of its name")]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` naming the Rust type that stores `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!(@arms $dtype, $T, $body; Bool u8, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32,
            I32 i32, U64 u64, I64 i64, F16 half::f16, F32 f32, F64 f64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::sample::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_type;

/// Evaluates `$body` with the constant `$N` set to `$bytes`, the size of a label of one to four samples.
/// None for any other size.
macro_rules! with_label_size {
    ($bytes:expr, $N:ident => $body:expr) => {
        with_label_size!(@arms $bytes, $N, $body; 1 2 3 4 6 8 12 16 24 32)
    };
    (@arms $bytes:expr, $N:ident, $body:expr; $($size:literal)*) => {
        match $bytes {
            $($size => {
                const $N: usize = $size;
                Some($body)
            })*
            _ => None,
        }
    };
}
pub(crate) use with_label_size;

impl DType {
    pub(crate) const ALL: [Self; 12] = {
        use DType::*;
        [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64]
    };

    /// The bytes of one sample.
    #[inline]
    pub fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether f32 cannot hold every value of this type.
    #[inline]
    pub(crate) fn needs_f64(self) -> bool {
        self.size() >= 4 && self != Self::F32
    }

    /// The lowest and highest finite values.
    pub(crate) fn bounds(self) -> (f64, f64) {
        match self {
            Self::Bool => (0.0, 1.0),
            _ => with_type!(self, T => (T::MIN.as_f64(), T::MAX.as_f64())),
        }
    }

    /// The value of the sample at the start of `bytes`.
    #[inline]
    pub(crate) fn value(self, bytes: &[u8]) -> f64 {
        with_type!(self, T => bytemuck::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]).as_f64())
    }

    /// The value of the sample nearest to `value`.
    pub(crate) fn nearest(self, value: f64) -> f64 {
        with_type!(self, T => T::nearest(value).as_f64())
    }

    /// The bytes of the sample nearest to `value`.
    pub(crate) fn bytes_of(self, value: f64) -> Vec<u8> {
        with_type!(self, T => bytemuck::bytes_of(&T::nearest(value)).to_vec())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The crate's own view of a sample type. Unnameable from outside, which seals `Sample`.
pub trait Number: bytemuck::Pod + PartialOrd + fmt::Display + Send + Sync {
    const DTYPE: DType;
    fn as_f64(self) -> f64;
    /// Rounds half to even, and saturates.
    fn nearest(value: f64) -> Self;
}

/// A type that can be resized: the 8- to 64-bit integers, [`half::f16`], `f32` and `f64`.
pub trait Sample: Number {}

/// A type that can hold a gradient: [`half::f16`], `f32` and `f64`.
pub trait Float: Sample {}

macro_rules! numbers {
    ($($type:ty: $dtype:ident, $widen:expr, $narrow:expr;)*) => {$(
        impl Number for $type {
            const DTYPE: DType = DType::$dtype;
            #[inline(always)]
            fn as_f64(self) -> f64 {
                $widen(self)
            }
            #[inline(always)]
            fn nearest(value: f64) -> Self {
                $narrow(value)
            }
        }
        impl Sample for $type {}
    )*};
    ($($type:ty: $dtype:ident),*) => {
        numbers!($($type: $dtype, |n| n as f64, |x: f64| x.round_ties_even() as $type;)*);
    };
}
numbers!(u8: U8, i8: I8, u16: U16, i16: I16, u32: U32, i32: I32, u64: U64, i64: I64);
numbers! {
    f16: F16, f16::to_f64, f16::from_f64;
    f32: F32, f64::from, |x| x as f32;
    f64: F64, |x| x, |x| x;
}

impl Float for f16 {}
impl Float for f32 {}
impl Float for f64 {}
