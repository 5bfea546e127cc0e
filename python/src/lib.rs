//! `upsamp._native`: hands NumPy arrays and keywords to a [`upsamp::job::Job`]. What users call, with its
//! types and docstrings, is in the package beside this crate.
//!
//! It installs no signal handler or allocator, unless it is run as the command.

mod arrays;
mod calls;
mod chunks;
mod description;
mod files;
mod messages;
mod plans;
mod settings;
mod threads;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `upsamp` command, and returns its exit status.
#[pyfunction]
fn command(py: Python, line: Vec<OsString>) -> u8 {
    py.detach(|| upsamp::cli::main(line))
}

/// Only the thread that forks goes on in the child. The others' pools and locks must not be used there.
#[pyfunction]
fn after_fork() {
    threads::forget_pools();
    settings::forget_jobs();
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        after_fork,
        calls::{grad, load, resize},
        chunks::Chunks,
        command,
        description::Description,
        files::{resize_file, save},
        messages::UpsampWarning,
        plans::Plan,
        settings::keywords,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
