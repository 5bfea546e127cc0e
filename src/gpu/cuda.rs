//! Finds out whether CUDA works here. Kernels are compiled at run time, which takes the toolkit's
//! compiler, NVRTC, as well as the driver.

use std::path::Path;

use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cubecl::prelude::*;
use cudarc::driver::CudaContext;

/// Where toolkits keep their libraries: NVIDIA's own, and conda's and pip's.
const LIBRARY_FOLDERS: [&str; 2] = ["lib64", "lib"];

/// The first card and its name, if the driver and the toolkit are both there.
#[allow(unsafe_code)]
pub(super) fn open() -> Option<(ComputeClient<CudaRuntime>, String)> {
    // SAFETY: this only tries to load NVIDIA's driver.
    unsafe { cudarc::driver::sys::is_culib_present() }.then_some(())?;
    let context = CudaContext::new(0).ok()?;
    load_compiler(&install::cuda_path()?);
    // SAFETY: this only tries to load NVRTC.
    unsafe { cudarc::nvrtc::sys::is_culib_present() }.then_some(())?;
    // The context is still held here, so that the client need not make it again.
    Some((CudaRuntime::client(&CudaDevice::new(0)), context.name().ok()?))
}

/// cudarc asks for NVRTC by its bare name, and a toolkit is often not on the loader's path. A library
/// that is already loaded answers to that name.
#[allow(unsafe_code)]
fn load_compiler(toolkit: &Path) {
    let files = LIBRARY_FOLDERS.iter().filter_map(|folder| toolkit.join(folder).read_dir().ok());
    for file in files.flatten().flatten() {
        let name = file.file_name();
        if ["libnvrtc.so.", "libnvrtc-builtins.so."]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            // SAFETY: these are the toolkit's own libraries. They stay loaded for good.
            std::mem::forget(unsafe { libloading::Library::new(file.path()) });
        }
    }
}

/// Queues the smallest kernel. It fails where NVRTC has dropped this card, is newer than the driver,
/// or lacks its headers.
#[allow(unsafe_code)]
pub(super) fn launch_trial<R: Runtime>(client: &ComputeClient<R>) {
    // SAFETY: one thread writes the one word of the buffer.
    unsafe {
        let word = ArrayArg::from_raw_parts(client.empty(size_of::<u32>()), 1);
        clear::launch_unchecked(client, CubeCount::new_single(), CubeDim::new_single(), word);
    }
}

#[cube(launch_unchecked)]
fn clear(word: &mut Array<u32>) {
    word[0] = 0;
}
