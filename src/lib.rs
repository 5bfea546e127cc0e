//! Resizes arrays with the upsampling operators of the deep-learning frameworks, forward and
//! backward, on SIMD kernels and all cores.
//!
//! Describe a [`Resize`], make a [`Plan`] for the lengths of the axes to resize, and run it on
//! [`ndarray`] views as often as you like:
//!
//! ```
//! use ndarray::{Array4, array};
//! use upsamp::{Mode, Resize};
//!
//! // torch.nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
//! let plan = Resize::scale(&[2.0]).mode(Mode::Linear).plan(&[1, 2])?;
//! let y = plan.forward(array![[[[0.0f32, 4.0]]]].view())?;
//! assert_eq!(y, array![[[[0.0, 1.0, 3.0, 4.0], [0.0, 1.0, 3.0, 4.0]]]]);
//!
//! // Each input counts for four outputs.
//! let gradient = plan.backward(Array4::<f32>::ones((1, 1, 2, 4)).view())?;
//! assert_eq!(gradient, array![[[[4.0, 4.0]]]]);
//! # Ok::<(), upsamp::Error>(())
//! ```
//!
//! The feature `files` adds the modules `job` and `image`, which do to files what the `upsamp`
//! command does. The default feature `cli` builds that command too. A program that needs only
//! arrays can turn both off. The feature `gpu` makes [`Device::Gpu`] work, and adds `GpuArray`,
//! which keeps an array on the card between calls.

// Some of the engine's options are reached from files alone.
#![cfg_attr(not(feature = "files"), allow(dead_code))]

mod array;
#[cfg(feature = "files")]
mod cancel;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
#[cfg(feature = "files")]
mod format;
#[cfg(feature = "gpu")]
mod gpu;
#[cfg(feature = "files")]
pub mod image;
#[cfg(feature = "files")]
pub mod job;
mod kernel;
mod memory;
#[cfg(feature = "files")]
mod pipeline;
mod plan;
#[cfg(feature = "files")]
mod problem;
#[cfg(feature = "gpu")]
mod resident;
mod resize;
mod sample;
mod simd;
#[cfg(feature = "files")]
mod survey;
#[cfg(feature = "files")]
mod text;
mod threads;

pub use array::Plan;
pub use error::Error;
pub use plan::{Coords, Device, Edge, Factor, Mode};
#[cfg(feature = "gpu")]
pub use resident::GpuArray;
pub use resize::Resize;
pub use sample::{DType, Float, Sample};
pub use {half, ndarray};
