//! What an `upsamp.Image` is, beside its array.

use numpy::{PyArray2, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use upsamp::DType;
use upsamp::image::{Affine, Frame, Info, Kind, Layout, Space};
use upsamp::job::{Pending, Placement};

use crate::messages;

/// A job's [`Info`]. One that was loaded also holds the file's header, palette and colour profile.
#[pyclass(frozen, module = "upsamp._native")]
pub struct Description {
    pub info: Info,
    /// Where its input lies in it, if it is the result of a resize.
    placement: Option<Placement>,
}

#[pymethods]
impl Description {
    /// A job takes the type from the array.
    #[new]
    #[pyo3(signature = (kind, shape, layout = None))]
    fn new(kind: &str, shape: Vec<usize>, layout: Option<&str>) -> PyResult<Self> {
        let parse = |text: &str| {
            text.parse::<Layout>()
                .map_err(|fix| PyValueError::new_err(format!("layout cannot be '{text}'\nfix: {fix}")))
        };
        let (layout, dtype) = (layout.map(parse).transpose()?, DType::F32);
        let info = match kind {
            "picture" => Info::of_picture(dtype, &shape, layout.as_ref()),
            "volume" => Info::of_volume(dtype, &shape),
            "tensor" => Info::of_tensor(dtype, &shape, layout.as_ref()),
            _ => {
                return Err(PyValueError::new_err(format!(
                    "kind cannot be '{kind}'\nfix: give picture, volume or tensor"
                )));
            }
        };
        info.map(|info| Self { info, placement: None }).map_err(|error| messages::exception(&error))
    }

    /// The same image at another position, given by the top three rows of its affine; or at none.
    fn placed(&self, affine: Option<[[f64; 4]; 3]>) -> Self {
        let mut info = self.info.clone();
        if affine.map(Affine) != self.anatomical_affine() {
            info.space = affine.map(Affine).map(Space::anatomical);
        }
        Self { info, placement: self.placement.clone() }
    }

    #[getter]
    fn kind(&self) -> &'static str {
        match self.info.kind() {
            Kind::Picture => "picture",
            Kind::Volume => "volume",
            Kind::Tensor => "tensor",
        }
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.info.shape()
    }

    #[getter]
    fn layout(&self) -> String {
        // A layout calls the pages of a TIFF a batch.
        self.info
            .axes()
            .iter()
            .map(|axis| if axis.name == 'P' { 'n' } else { axis.name.to_ascii_lowercase() })
            .collect()
    }

    #[getter]
    fn affine<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray2<f64>>> {
        let Affine([x, y, z]) = self.anatomical_affine()?;
        Some(PyArray2::from_owned_array(py, numpy::ndarray::arr2(&[x, y, z, [0.0, 0.0, 0.0, 1.0]])))
    }

    /// The scale and the offset.
    #[getter]
    fn placement(&self) -> Option<(&[f64], &[f64])> {
        self.placement.as_ref().map(|placement| (&*placement.scale, &*placement.offset))
    }

    /// The size of a sample along each spatial axis, in the order of the shape, and the unit.
    #[getter]
    fn spacing(&self) -> Option<(Vec<Option<f64>>, Option<&str>)> {
        let space = self.info.space.as_ref().filter(|space| space.frame() != Frame::Print)?;
        let sizes =
            self.info.axes().iter().filter_map(|axis| Some(space.voxel_size()[axis.column()?])).collect();
        Some((sizes, space.unit().map(|unit| unit.name())))
    }
}

impl Description {
    pub fn of(pending: &Pending) -> Self {
        Self { info: pending.info().clone(), placement: pending.placement().cloned() }
    }

    fn anatomical_affine(&self) -> Option<Affine> {
        self.info.space.as_ref().filter(|space| space.frame() == Frame::Anatomical).map(Space::affine)
    }
}

/// The description of what `like` is given, if that is an array or an `Image` and not a path.
pub fn reference_of(like: &Bound<PyAny>) -> PyResult<Option<Info>> {
    if like.is_instance_of::<PyString>() {
        Ok(None)
    } else if let Ok(array) = like.cast::<PyUntypedArray>() {
        Ok(Some(Description::new("tensor", array.shape().to_vec(), None)?.info))
    } else if let Some(describe) = like.getattr_opt("_described")? {
        Ok(Some(describe.call0()?.get_item(1)?.cast::<Description>()?.get().info.clone()))
    } else {
        Ok(None)
    }
}
