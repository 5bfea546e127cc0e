//! Tests of the real binary, each in a fresh folder.

mod batches;
mod damaged;
mod dicom;
mod docs;
mod golden;
mod gpu;
mod harness;
mod picture_folders;
mod pictures;
mod safety;
mod tensors;
mod tiff_pixels;
mod verdicts;
mod volumes;
