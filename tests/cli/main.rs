//! Tests of the real binary, each in a fresh folder.

mod argmax;
mod axis_modes;
mod batches;
mod damaged;
mod docs;
mod golden;
mod gpu;
mod harness;
mod pictures;
mod safety;
mod tensors;
mod tiff_pixels;
mod verdicts;
mod volumes;
