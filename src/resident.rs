//! Arrays that stay on the GPU from one resize to the next.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use ndarray::{Array, ArrayView, Dimension};

use crate::array::{Plan, zeros};
use crate::error::Error;
use crate::gpu::{Card, Memory};
use crate::plan::{Device, Operator};

/// An array of `f32` in the GPU's memory. It needs the feature `gpu`.
///
/// Resizing one only queues the work. It never changes, so a clone shares its memory. The memory of
/// a dropped array is kept for the next one, and goes back to the driver with the last array.
///
/// ```
/// use ndarray::array;
/// use upsamp::{GpuArray, Mode, Resize};
///
/// let plan = Resize::scale(&[2.0]).mode(Mode::Linear).plan(&[2])?;
/// let y = GpuArray::upload(array![0.0, 4.0].view())?.forward(&plan)?;
/// assert_eq!(y.download()?, array![0.0, 1.0, 3.0, 4.0]);
/// assert_eq!(y.backward(&plan)?.download()?, array![1.5, 6.5]);
/// # Ok::<(), upsamp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GpuArray<D> {
    memory: Memory,
    shape: D,
    /// After `memory`, which is thus free by the time that this is dropped.
    lease: Arc<Lease>,
}

/// Shared by all arrays. The card's buffers are kept for reuse while it lives.
#[derive(Debug)]
struct Lease;

impl Lease {
    fn share() -> Arc<Self> {
        static CURRENT: Mutex<Weak<Lease>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        let lease = current.upgrade().unwrap_or_else(|| Arc::new(Self));
        *current = Arc::downgrade(&lease);
        lease
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A card that has failed holds nothing that could be handed back.
        Card::get().and_then(Card::release).ok();
    }
}

impl<D: Dimension> GpuArray<D> {
    /// Copies `array` to the GPU, which is opened on first use.
    ///
    /// # Errors
    ///
    /// If there is no GPU, or the array does not fit in one of its buffers.
    pub fn upload(array: ArrayView<f32, D>) -> Result<Self, Error> {
        let mut copy = zeros(array.raw_dim())?;
        copy.assign(&array);
        let memory = Card::get()?.upload(copy.into_raw_vec_and_offset().0)?;
        Ok(Self { memory, shape: array.raw_dim(), lease: Lease::share() })
    }

    /// Waits for the array, and copies it back.
    ///
    /// # Errors
    ///
    /// If the GPU failed, or memory runs out.
    pub fn download(&self) -> Result<Array<f32, D>, Error> {
        let mut array = zeros::<f32, D>(self.shape.clone())?;
        let samples = array.as_slice_mut().unwrap_or_default();
        Card::get()?.download_into(&self.memory, bytemuck::cast_slice_mut(samples))?;
        Ok(array)
    }

    /// Waits until the GPU has done all the work that is queued.
    ///
    /// # Errors
    ///
    /// If the GPU failed.
    pub fn wait(&self) -> Result<(), Error> {
        Card::get()?.wait()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// As [`Plan::forward`], on the GPU whatever the plan's device.
    ///
    /// # Errors
    ///
    /// If the shape does not fit the plan, the mode is `Label`, or the result does not fit the GPU.
    pub fn forward(&self, plan: &Plan) -> Result<Self, Error> {
        self.run(plan, plan.operator)
    }

    /// As [`Plan::backward`], with this array as the gradient with respect to the output.
    ///
    /// # Errors
    ///
    /// As for [`forward`](Self::forward).
    pub fn backward(&self, plan: &Plan) -> Result<Self, Error> {
        self.run(plan, plan.operator.transposed()?)
    }

    fn run(&self, plan: &Plan, operator: Operator) -> Result<Self, Error> {
        let (shape, samples) = plan.result_of::<f32, D>(&operator, self.shape.clone())?;
        if self.shape.size() == 0 {
            return Ok(Self { shape, ..self.clone() });
        }
        let resampler = plan.resampler(&Operator { device: Device::Gpu, ..operator }, samples)?;
        let chain = resampler.chain().ok_or(Error::NoGpu)?;
        Ok(Self {
            memory: chain.run_resident(&self.memory, samples.planes)?,
            shape,
            lease: self.lease.clone(),
        })
    }
}
