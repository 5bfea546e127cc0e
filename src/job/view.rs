//! A caller's array, whose sample type is known only at run time.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{
    ArrayBase, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Axis, Dimension, IxDyn, RawData,
    ShapeBuilder, StrideShape,
};

use crate::array::copy;
use crate::sample::{DType, Sample};

/// Evaluates `$body` with `$T` naming an integer as large as `$dtype`, for code that only moves samples.
macro_rules! with_word {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_word!(@arms $dtype, $T, $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr; $($size:tt $type:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(super) use with_word;

/// An array to read, of any sample type and strides. It is made `from` an [`ArrayView`].
#[derive(Clone, Debug)]
pub struct View<'a>(pub(super) Strided, PhantomData<&'a [u8]>);

/// An array to write, of any sample type and strides. It is made `from` an [`ArrayViewMut`].
#[derive(Debug)]
pub struct ViewMut<'a>(pub(super) Strided, PhantomData<&'a mut [u8]>);

/// Where an array's samples are. The view that holds it vouches for them.
#[derive(Clone, Debug)]
pub(super) struct Strided {
    first: *mut u8,
    pub dtype: DType,
    shape: IxDyn,
    /// In samples. They are signed, and are kept as `ndarray` keeps them.
    strides: IxDyn,
}

// SAFETY: it gives no access to the samples, and the views that do are like references to them.
#[allow(unsafe_code)]
unsafe impl Send for Strided {}
#[allow(unsafe_code)]
unsafe impl Sync for Strided {}

impl Strided {
    fn new(first: *mut u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Self {
        assert_eq!(shape.len(), strides.len(), "each axis has a stride");
        Self { first, dtype, shape: IxDyn(shape), strides: IxDyn(bytemuck::cast_slice(strides)) }
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    pub(super) fn strides(&self) -> &[isize] {
        bytemuck::cast_slice(self.strides.slice())
    }

    pub(super) fn bytes(&self) -> usize {
        self.shape.size() * self.dtype.size()
    }

    /// Whether the samples lie one after the other, in C order.
    pub(super) fn is_contiguous(&self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides()).rev().filter(|&(&len, _)| len != 1);
        let fits =
            |step: usize, (&len, &stride): (&usize, &isize)| (stride == step as isize).then(|| step * len);
        self.bytes() == 0 || axes.try_fold(1, fits).is_some()
    }

    /// Axis `n` of the result is axis `order[n]`, or a new one of length 1. No axis may come twice.
    fn arranged(&self, order: &[Option<usize>]) -> Self {
        let (mut shape, mut strides) = (IxDyn::zeros(order.len()), IxDyn::zeros(order.len()));
        for (place, axis) in order.iter().enumerate() {
            (shape[place], strides[place]) =
                axis.map_or((1, 0), |axis| (self.shape[axis], self.strides[axis]));
        }
        Self { shape, strides, ..*self }
    }

    fn sliced(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.shape[axis] = range.len();
        let skipped = range.start as isize * self.strides()[axis];
        part.first = self.first.wrapping_offset(skipped * self.dtype.size() as isize);
        part
    }

    /// Cuts the samples with these numbers in C order into a few boxes, and visits those in order.
    fn for_each_box(&self, axis: usize, mut samples: Range<usize>, visit: &mut dyn FnMut(Self)) {
        let step: usize = self.shape()[axis + 1..].iter().product();
        while !samples.is_empty() {
            let (index, within) = (samples.start / step, samples.start % step);
            if within == 0 && samples.len() >= step {
                visit(self.sliced(axis, index..samples.end / step));
                samples.start = samples.end / step * step;
            } else {
                let len = samples.len().min(step - within);
                self.sliced(axis, index..index + 1).for_each_box(axis + 1, within..within + len, visit);
                samples.start += len;
            }
        }
    }

    fn flipped_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.ndim()).filter(|&axis| self.strides()[axis] < 0)
    }

    /// Has `view` make an `ndarray` of these samples, of which there is at least one. That takes no negative
    /// strides, so such an axis is given from its other end and then flipped.
    fn as_ndarray<T: Sample, S: RawData>(
        &self,
        view: impl FnOnce(StrideShape<IxDyn>, *mut T) -> ArrayBase<S, IxDyn>,
    ) -> ArrayBase<S, IxDyn> {
        assert_eq!(size_of::<T>(), self.dtype.size(), "the type is as large as a sample");
        let mut upright = self.clone();
        for axis in self.flipped_axes() {
            upright.first = upright.sliced(axis, self.shape[axis] - 1..self.shape[axis]).first;
            upright.strides[axis] = self.strides()[axis].unsigned_abs();
        }
        let mut array = view(upright.shape.strides(upright.strides), upright.first.cast());
        self.flipped_axes().for_each(|axis| array.invert_axis(Axis(axis)));
        array
    }
}

#[allow(unsafe_code)]
impl<'a> View<'a> {
    /// An array of another language. `strides` count samples. Any byte but 0 is a true boolean.
    ///
    /// # Safety
    ///
    /// Every sample that `shape` and `strides` reach from `first` is aligned, lies in one allocation,
    /// and is neither changed nor freed during `'a`.
    pub unsafe fn from_raw(first: *const u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Self {
        Self(Strided::new(first.cast_mut(), dtype, shape, strides), PhantomData)
    }

    /// The lengths of its axes.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The type of its samples.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The size of its samples.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    pub(super) fn arranged(&self, order: &[Option<usize>]) -> Self {
        Self(self.0.arranged(order), PhantomData)
    }

    /// None unless it is contiguous.
    pub(super) fn as_bytes(&self) -> Option<&'a [u8]> {
        // SAFETY: contiguous samples are all that lies there.
        self.0.is_contiguous().then(|| unsafe { std::slice::from_raw_parts(self.0.first, self.0.bytes()) })
    }

    pub(super) fn typed<T: Sample>(&self) -> ArrayViewD<'a, T> {
        // SAFETY: it is borrowed for `'a`, and any bytes are a `T`.
        self.0.as_ndarray(|shape, first: *mut T| unsafe { ArrayView::from_shape_ptr(shape, first) })
    }

    /// Copies what it would hold from byte `position` on, if it were contiguous.
    pub(super) fn read_at(&self, position: usize, to: &mut [u8]) {
        if let Some(bytes) = self.as_bytes() {
            return to.copy_from_slice(&bytes[position..][..to.len()]);
        }
        with_word!(self.dtype(), T => {
            let (start, mut rest) = (position / size_of::<T>(), bytemuck::cast_slice_mut::<u8, T>(to));
            assert!(start + rest.len() <= self.0.shape.size(), "the range lies in the array");
            self.0.for_each_box(0, start..start + rest.len(), &mut |part| {
                let from = Self(part, PhantomData).typed::<T>().insert_axis(Axis(0));
                let to = rest.split_off_mut(..from.len()).expect("the boxes make up the range");
                copy(from.view(), ArrayViewMutD::from_shape(from.shape(), to).expect("it has that length"));
            });
        });
    }
}

#[allow(unsafe_code)]
impl ViewMut<'_> {
    /// As [`View::from_raw`].
    ///
    /// # Safety
    ///
    /// Beside that, no two indices reach the same sample, and nothing else reads one during `'a`.
    pub unsafe fn from_raw(first: *mut u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Self {
        Self(Strided::new(first, dtype, shape, strides), PhantomData)
    }

    /// The size of its samples.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    pub(super) fn arranged(self, order: &[Option<usize>]) -> Self {
        Self(self.0.arranged(order), PhantomData)
    }

    /// None unless it is contiguous.
    pub(super) fn as_bytes(&mut self) -> Option<&mut [u8]> {
        // SAFETY: contiguous samples are all that lies there.
        self.0
            .is_contiguous()
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.0.first, self.0.bytes()) })
    }

    pub(super) fn typed<T: Sample>(&mut self) -> ArrayViewMutD<'_, T> {
        // SAFETY: it is borrowed uniquely, and any bytes are a `T`.
        self.0.as_ndarray(|shape, first| unsafe { ArrayViewMut::from_shape_ptr(shape, first) })
    }

    /// The reverse of `View::read_at`.
    pub(super) fn write_at(&mut self, position: usize, from: &[u8]) {
        with_word!(self.0.dtype, T => {
            let (start, mut rest) = (position / size_of::<T>(), bytemuck::cast_slice::<u8, T>(from));
            assert!(start + rest.len() <= self.0.shape.size(), "the range lies in the array");
            self.0.for_each_box(0, start..start + rest.len(), &mut |part| {
                let mut part = Self(part, PhantomData);
                let to = part.typed::<T>().insert_axis(Axis(0));
                let from = rest.split_off(..to.len()).expect("the boxes make up the range");
                copy(ArrayViewD::from_shape(to.raw_dim(), from).expect("it has that length"), to);
            });
        });
    }
}

impl<'a, T: Sample, D: Dimension> From<ArrayView<'a, T, D>> for View<'a> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        Self(
            Strided::new(array.as_ptr().cast_mut().cast(), T::DTYPE, array.shape(), array.strides()),
            PhantomData,
        )
    }
}

impl<'a, T: Sample, D: Dimension> From<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
    fn from(mut array: ArrayViewMut<'a, T, D>) -> Self {
        Self(Strided::new(array.as_mut_ptr().cast(), T::DTYPE, array.shape(), array.strides()), PhantomData)
    }
}
