//! The choice between the CPU and the GPU. Nothing falls back from one to the other.

use fearless_simd::Level;

use super::cpu;
use super::interface::{Kernel, Samples};
use super::treat::Treatment;
use crate::error::{Error, Result};
use crate::plan::{Device, Method, Operator};

/// Fails where the device is missing, or cannot do this.
pub(crate) fn check_device(operator: &Operator, samples: Samples) -> Result<()> {
    match operator.device {
        Device::Cpu => Ok(()),
        Device::Gpu if operator.method == Method::Vote => Err(Error::NotOnGpu("label mode")),
        Device::Gpu if samples.from.needs_f64() || samples.to.needs_f64() => {
            Err(Error::NotOnGpu("f64, nor 32- or 64-bit integers, which are computed in f64"))
        }
        Device::Gpu => device_name(Device::Gpu).map(drop),
    }
}

/// Opens the device.
pub(crate) fn device_name(device: Device) -> Result<&'static str> {
    match device {
        Device::Cpu => Ok("the CPU"),
        #[cfg(feature = "gpu")]
        Device::Gpu => Ok(&crate::gpu::Card::get()?.name),
        #[cfg(not(feature = "gpu"))]
        Device::Gpu => Err(Error::BuiltWithoutGpu),
    }
}

/// The kernel that applies the operator's weights on its device.
pub(super) fn filter(
    level: Level,
    operator: &Operator,
    samples: Samples,
    treatment: Treatment,
) -> Result<Box<dyn Kernel>> {
    match operator.device {
        Device::Cpu => cpu::blender(level, operator, samples, treatment),
        #[cfg(feature = "gpu")]
        Device::Gpu => Ok(Box::new(super::offload::Offload::new(level, operator, samples, &treatment)?)),
        #[cfg(not(feature = "gpu"))]
        Device::Gpu => Err(Error::BuiltWithoutGpu),
    }
}
