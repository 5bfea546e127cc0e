//! The one GPU of this process, through CUDA where that is installed and else through wgpu.

use std::sync::LazyLock;

use cubecl::cuda::CudaRuntime;
use cubecl::device::Device;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;
use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi, RuntimeOptions, WgpuDevice, WgpuRuntime, init_setup};
use cubecl::{bytes::Bytes, future::block_on};

use super::cuda;
use super::tile::{Form, PlaceLaunch, THREADS, resize_tile};
use crate::error::{Error, Result};

/// Every API allows a grid this wide.
const CUBES_ACROSS: usize = 1 << 15;
/// The kernel counts in 32 bits, and wgpu takes indices for signed.
const MOST_WORDS: usize = i32::MAX as usize;
/// A download passes through pinned memory, which is slow to get and is kept. So it goes in pieces.
const DOWNLOAD_BYTES: usize = 32 << 20;

/// Words of 32 bits on the card. A clone shares them.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    handle: Handle,
    words: usize,
}

/// The kernel's arguments. The buffers are in its order, and so are the fields of `Place`.
pub(super) struct Launch<'a> {
    pub buffers: [&'a Memory; 5],
    pub place: [usize; 13],
    pub form: Form,
    pub cubes: usize,
}

enum Client {
    Cuda(ComputeClient<CudaRuntime>),
    Wgpu(ComputeClient<WgpuRuntime>),
}

/// Evaluates `$body` on CubeCL's device thread, where a failed allocation comes back as an error
/// instead of being logged and dropped. One stream for all threads lets them share memory.
macro_rules! on_device {
    ($card:expr, $client:ident => $body:expr) => {
        StreamId { value: 0 }
            .executes(|| match &$card.client {
                Client::Cuda($client) => $client.exclusive(|| $body),
                Client::Wgpu($client) => $client.exclusive(|| $body),
            })
            .map_err(|_| Error::Gpu("it ran out of memory, or its driver stopped".to_owned()))
    };
}

pub(crate) struct Card {
    client: Client,
    pub name: String,
    /// The size of the largest buffer.
    pub(super) most_words: usize,
}

impl Card {
    pub(crate) fn get() -> Result<&'static Self> {
        static CARD: LazyLock<Result<Card>> = LazyLock::new(|| {
            std::panic::catch_unwind(Card::open)
                .map_err(|_| Error::Gpu("its driver did not open it".to_owned()))?
        });
        CARD.as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Self> {
        Self::through_cuda().or_else(|error| {
            // A software driver is no stand-in for a card whose CUDA is broken.
            let takes_software = error == Error::NoGpu;
            Self::through_wgpu(takes_software).ok_or(error)
        })
    }

    /// CUDA is chosen only once it has run a kernel.
    fn through_cuda() -> Result<Self> {
        let (client, name) = cuda::open().ok_or(Error::NoGpu)?;
        let card = Self::new(client, Client::Cuda, format!("{name} (CUDA)"));
        on_device!(card, client => cuda::launch_trial(client))?;
        card.wait().map(|()| card)
    }

    fn through_wgpu(takes_software: bool) -> Option<Self> {
        let devices = WgpuRuntime::enumerate_all_devices(&AutoGraphicsApi::backend());
        devices.into_iter().find(|&id| takes_software || WgpuDevice::from_id(id) != WgpuDevice::Cpu)?;
        let options = RuntimeOptions::default();
        let info = init_setup::<AutoGraphicsApi>(&WgpuDevice::DefaultDevice, options).adapter.get_info();
        let name = format!("{} ({:?})", info.name, info.backend);
        Some(Self::new(WgpuRuntime::client(&WgpuDevice::DefaultDevice), Client::Wgpu, name))
    }

    fn new<R: Runtime>(client: ComputeClient<R>, wrap: fn(ComputeClient<R>) -> Client, name: String) -> Self {
        let most_words = (client.properties().memory.max_page_size as usize / 4).min(MOST_WORDS);
        Self { client: wrap(client), name, most_words }
    }

    pub(super) fn require_room(&self, words: usize) -> Result<()> {
        match words <= self.most_words {
            true => Ok(()),
            false => Err(Error::TooLargeForGpu { bytes: words.saturating_mul(4), most: 4 * self.most_words }),
        }
    }

    /// An empty buffer cannot be bound, so each has at least one word.
    pub(crate) fn allocate(&self, words: usize) -> Result<Memory> {
        self.require_room(words)?;
        let reserve = || on_device!(self, client => client.empty(4 * words.max(1)));
        Ok(Memory { handle: reserve().or_else(|_| self.release().and_then(|()| reserve()))?, words })
    }

    /// Hands back to the driver the buffers that are kept for reuse.
    pub(crate) fn release(&self) -> Result<()> {
        on_device!(self, client => client.memory_cleanup())?;
        self.wait()
    }

    /// The bytes that are taken from the driver.
    #[cfg(test)]
    pub(super) fn reserved_bytes(&self) -> u64 {
        on_device!(self, client => client.memory_usage()).unwrap().unwrap().bytes_reserved
    }

    pub(crate) fn upload<T: bytemuck::Pod + Send + Sync>(&self, words: Vec<T>) -> Result<Memory> {
        let count = size_of_val(&words[..]) / 4;
        if count == 0 {
            return self.allocate(0);
        }
        self.require_room(count)?;
        let bytes = Bytes::from_elems(words);
        Ok(Memory { handle: on_device!(self, client => client.create(bytes))?, words: count })
    }

    /// Waits for the work on `memory`, and shows its bytes to `take`.
    pub(crate) fn download<T>(&self, memory: &Memory, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let bytes = on_device!(self, client => client.read_one(memory.handle.clone()))?.map_err(failure)?;
        Ok(take(&bytes[..4 * memory.words]))
    }

    /// Waits for the work on `memory`, and copies it into `output`, which has its size.
    pub(crate) fn download_into(&self, memory: &Memory, output: &mut [u8]) -> Result<()> {
        output.chunks_mut(DOWNLOAD_BYTES).enumerate().try_for_each(|(index, piece)| {
            let start = (index * DOWNLOAD_BYTES) as u64;
            let after = 4 * memory.words as u64 - start - piece.len() as u64;
            let handle = memory.handle.clone().offset_start(start).offset_end(after);
            self.download(&Memory { handle, words: piece.len() / 4 }, |bytes| piece.copy_from_slice(bytes))
        })
    }

    pub(crate) fn wait(&self) -> Result<()> {
        on_device!(self, client => block_on(client.sync()))?.map_err(failure)
    }

    /// Queues the kernel. One that does not compile fails here, and so before its result is used.
    pub(super) fn launch(&self, launch: &Launch) -> Result<()> {
        on_device!(self, client => {
            launch_on(client, launch);
            client.flush()
        })?
        .map_err(failure)
    }
}

#[allow(unsafe_code)]
fn launch_on<R: Runtime>(client: &ComputeClient<R>, launch: &Launch) {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m] = launch.place;
    let count = [launch.cubes.min(CUBES_ACROSS), launch.cubes.div_ceil(CUBES_ACROSS)];
    // SAFETY: a `Memory` knows its length. `Pass` makes tables that point within a row and a tile,
    // and the kernel keeps its rows within those that `place` says the buffers hold.
    unsafe {
        let [input, row_taps, columns, column_taps, output] =
            launch.buffers.map(|memory| ArrayArg::from_raw_parts(memory.handle.clone(), memory.words));
        resize_tile::launch_unchecked(
            client,
            CubeCount::Static(count[0] as u32, count[1] as u32, 1),
            CubeDim::new_1d(THREADS as u32),
            input,
            row_taps,
            columns,
            column_taps,
            output,
            PlaceLaunch::new(a, b, c, d, e, f, g, h, i, j, k, l, m),
            launch.form,
        );
    }
}

/// CubeCL's messages are a chain of causes, and end in the kernel's source or a backtrace.
fn failure(error: impl ToString) -> Error {
    let text = error.to_string();
    let end = ["Backtrace", "[Source]"].iter().filter_map(|mark| text.find(mark)).min().unwrap_or(text.len());
    let words = text[..end].rsplit("Caused by:").next().unwrap_or_default().split_whitespace();
    Error::Gpu(words.take(60).collect::<Vec<_>>().join(" "))
}
