//! Process-wide settings. No temporary file is left behind when the process is stopped.

use crate::format::output::abandon_all;

#[cfg(unix)]
#[allow(unsafe_code)]
pub(super) fn clean_up_on_signals() -> std::io::Result<()> {
    use libc::{SIG_IGN, SIGHUP, SIGINT, SIGTERM, SIGXCPU, SIGXFSZ, signal};
    // SAFETY: ignoring a signal runs no code. A file size limit then fails the write instead.
    let under_nohup = unsafe {
        signal(SIGXFSZ, SIG_IGN);
        signal(SIGHUP, SIG_IGN) == SIG_IGN
    };
    let mut signals = signal_hook::iterator::Signals::new(
        [SIGINT, SIGTERM, SIGXCPU].into_iter().chain((!under_nohup).then_some(SIGHUP)),
    )?;
    std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _no_more_files = abandon_all();
            // Dying by the signal, and not with a status, stops a shell's loop too.
            drop(signal_hook::low_level::emulate_default_handler(signal));
        }
    })?;
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn clean_up_on_signals() -> std::io::Result<()> {
    Ok(())
}

/// glibc hands each file's buffers back to the kernel, and the next file then pays to fault them in.
#[allow(unsafe_code)]
pub(super) fn keep_freed_memory() {
    // SAFETY: these only set two of the allocator's thresholds.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}
