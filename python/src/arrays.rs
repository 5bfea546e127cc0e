//! NumPy's arrays as a job's views, and new ones for its results.

use std::ops::Range;
use std::ptr::null_mut;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, npy_intp};
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use upsamp::DType;
use upsamp::job::{Pending, View, ViewMut};

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// An array whose samples are aligned and in this CPU's byte order.
pub struct Native<'py> {
    pub array: Array<'py>,
    dtype: DType,
}

impl<'py> Native<'py> {
    /// Only an array that is not such is copied.
    pub fn of(array: &Array<'py>) -> PyResult<Self> {
        let (own, dtype) = (array.dtype(), dtype_of(array)?);
        if array.is_aligned() && own.is_native_byteorder() != Some(false) {
            return Ok(Self { array: array.clone(), dtype });
        }
        Ok(Self {
            array: array.call_method1("astype", (descriptor(array.py(), dtype)?,))?.cast_into()?,
            dtype,
        })
    }

    /// Room for a result, not cleared.
    pub fn for_result(py: Python<'py>, pending: &Pending) -> PyResult<Self> {
        let (shape, dtype) = (pending.shape(), pending.info().dtype);
        let (mut strides, mut step) = (vec![0; shape.len()], dtype.size());
        for axis in pending.memory_order().into_iter().rev() {
            strides[axis] = step as npy_intp;
            step *= shape[axis].max(1);
        }
        // SAFETY: NumPy only reads the lengths, and the strides are those of a contiguous array.
        let array = unsafe {
            let created = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                descriptor(py, dtype)?.into_dtype_ptr(),
                shape.len() as i32,
                shape.as_ptr().cast_mut().cast(),
                strides.as_mut_ptr(),
                null_mut(),
                0,
                null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, created)?.cast_into_unchecked()
        };
        Ok(Self { array, dtype })
    }

    /// The caller's `out` if a job can write straight into it while it reads `input`, or else one like it.
    fn for_out(out: &Array<'py>, input: Option<&Self>) -> PyResult<Self> {
        // SAFETY: it is an array.
        if unsafe { (*out.as_array_ptr()).fields.flags } & NPY_ARRAY_WRITEABLE == 0 {
            return Err(PyValueError::new_err("out is read-only"));
        }
        let native = Self::of(out)?;
        let overlap =
            |(ours, theirs): (Range<isize>, Range<isize>)| ours.start < theirs.end && theirs.start < ours.end;
        if native.repeats_samples() || input.is_some_and(|input| overlap((native.extent(), input.extent()))) {
            return Ok(Self { array: native.array.call_method0("copy")?.cast_into()?, ..native });
        }
        Ok(native)
    }

    /// Has `work` fill `out` while it reads `input`, through a copy if `out` cannot be written directly.
    pub fn write_into<T>(
        out: &Array<'py>,
        input: Option<&Self>,
        work: impl FnOnce(ViewMut) -> PyResult<T>,
    ) -> PyResult<T> {
        let mut room = Self::for_out(out, input)?;
        let done = work(room.view_mut())?;
        if !out.is(&room.array) {
            out.set_item(out.py().Ellipsis(), &room.array)?;
        }
        Ok(done)
    }

    fn first(&self) -> *mut u8 {
        // SAFETY: it is an array.
        unsafe { (*self.array.as_array_ptr()).fields.data.cast() }
    }

    /// The addresses from its lowest byte to its highest.
    fn extent(&self) -> Range<isize> {
        let first = self.first().addr() as isize;
        let reaches = self
            .array
            .shape()
            .iter()
            .zip(self.array.strides())
            .map(|(&len, stride)| (len as isize - 1) * stride);
        reaches.fold(first..first + self.dtype.size() as isize, |all, reach| {
            all.start + reach.min(0)..all.end + reach.max(0)
        })
    }

    /// Whether two indices may reach one sample, as `as_strided` can arrange.
    fn repeats_samples(&self) -> bool {
        if self.array.is_contiguous() {
            return false;
        }
        let axes = self.array.strides().iter().map(|stride| stride.unsigned_abs()).zip(self.array.shape());
        let mut axes: Vec<_> = axes.filter(|&(_, &len)| len > 1).collect();
        axes.sort();
        let span = |inner: usize, (stride, len): (usize, &usize)| {
            (stride >= inner).then(|| inner + stride * (len - 1))
        };
        axes.into_iter().try_fold(self.dtype.size(), span).is_none()
    }

    fn strides(&self) -> Vec<isize> {
        self.array.strides().iter().map(|stride| stride >> self.dtype.size().ilog2()).collect()
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: our reference keeps the samples in place. As with NumPy's own functions, it is up to
        // the caller that no other thread changes them meanwhile.
        unsafe { View::from_raw(self.first(), self.dtype, self.array.shape(), &self.strides()) }
    }

    /// For one that comes from `for_result` or `for_out`.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        // SAFETY: as for `view`; and those two give an array that shares no sample with itself or the input.
        unsafe { ViewMut::from_raw(self.first(), self.dtype, self.array.shape(), &self.strides()) }
    }
}

pub fn dtype_of(array: &Array) -> PyResult<DType> {
    use DType::*;
    let own = array.dtype();
    // Other packages' types, such as float8, may claim one of NumPy's kinds.
    let is_numpys = own.num() < npyffi::NPY_TYPES::NPY_USERDEF as i32;
    Ok(match (if is_numpys { own.kind() } else { 0 }, own.itemsize()) {
        (b'b', 1) => Bool,
        (b'u', 1) => U8,
        (b'i', 1) => I8,
        (b'u', 2) => U16,
        (b'i', 2) => I16,
        (b'u', 4) => U32,
        (b'i', 4) => I32,
        (b'u', 8) => U64,
        (b'i', 8) => I64,
        (b'f', 2) => F16,
        (b'f', 4) => F32,
        (b'f', 8) => F64,
        (kind, _) => {
            let fix = if kind == b'c' {
                "resize .real and .imag apart"
            } else {
                "convert it, as with .astype('float32')"
            };
            return Err(PyTypeError::new_err(format!(
                "the array holds {own}, and upsamp takes booleans, integers and floats of up to 64 bits\nfix: {fix}"
            )));
        }
    })
}

pub fn descriptor(py: Python, of: DType) -> PyResult<Bound<PyArrayDescr>> {
    use DType::*;
    Ok(match of {
        Bool => dtype::<bool>(py),
        U8 => dtype::<u8>(py),
        I8 => dtype::<i8>(py),
        U16 => dtype::<u16>(py),
        I16 => dtype::<i16>(py),
        U32 => dtype::<u32>(py),
        I32 => dtype::<i32>(py),
        U64 => dtype::<u64>(py),
        I64 => dtype::<i64>(py),
        F16 => PyArrayDescr::new(py, "float16")?,
        F32 => dtype::<f32>(py),
        F64 => dtype::<f64>(py),
        other => return Err(PyTypeError::new_err(format!("NumPy has no type for {other}"))),
    })
}
