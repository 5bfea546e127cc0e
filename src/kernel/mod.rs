//! Slices in, slices out. No I/O.
//!
//! Data is `[planes, depth, height, width, channels]`, seen as a sequence of rows. A `Resampler`
//! makes any range of output rows from the input rows that it asks for, and gives the same bytes
//! however the ranges are cut.

mod across;
#[cfg(feature = "files")]
pub(crate) mod argmax;
mod blend;
mod blocks;
mod cpu;
mod cuts;
mod device;
mod gathers;
mod interface;
mod kept;
mod lanes;
mod mend;
#[cfg(feature = "gpu")]
mod offload;
mod patterns;
mod permute;
mod pick;
mod pieces;
#[cfg(feature = "files")]
pub(crate) mod pool;
mod resampler;
mod rows;
mod runs;
mod scan;
mod srgb;
mod sum;
mod tally;
#[cfg(test)]
mod tests;
mod treat;
mod vote;
#[cfg(feature = "files")]
mod warp;
mod widen;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use device::device_name;
pub(crate) use interface::{Samples, Scratch};
pub(crate) use kept::Kept;
pub(crate) use resampler::Resampler;
pub(crate) use rows::Rows;
pub(crate) use treat::Treatment;
#[cfg(feature = "files")]
pub(crate) use {
    device::check_device, lanes::prefetch, scan::has_non_finite, srgb::Srgb, treat::Missing, warp::Warper,
    widen::Widening,
};
