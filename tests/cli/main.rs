//! Tests of the real binary, each in a fresh folder.

mod argmax;
mod axis_modes;
mod batches;
mod colours;
mod damaged;
mod dicom;
mod docs;
mod golden;
mod gpu;
mod harness;
mod missing;
mod picture_folders;
mod pictures;
mod pooling;
mod recipes;
mod rotated;
mod safety;
mod sidecars;
mod simple_formats;
mod stacks;
mod tensors;
mod tiff_pixels;
mod verdicts;
mod volume_formats;
mod volumes;
mod webp;
