//! What the command sets for its whole process, and a library must not: threads, signals and malloc.

use anyhow::Result;

use crate::job::Canceller;
use crate::problem::no_thread;

/// Keeps the process from exiting by itself once a signal has come.
pub(super) struct Signals(Canceller);

impl Drop for Signals {
    fn drop(&mut self) {
        while self.0.is_cancelled() {
            std::thread::park();
        }
    }
}

pub(super) fn prepare(threads: Option<u16>, canceller: Canceller) -> Result<Signals> {
    avoid_page_faults();
    cancel_on_signals(canceller.clone())?;
    // Started here, since rayon's own start would fail with a panic.
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).use_current_thread();
    pool.build_global().map_err(|error| no_thread(std::io::Error::other(error)))?;
    Ok(Signals(canceller))
}

/// So that no temporary file is left behind when the process is stopped.
#[cfg(unix)]
#[allow(unsafe_code)]
fn cancel_on_signals(canceller: Canceller) -> Result<()> {
    use libc::{SIG_IGN, SIGHUP, SIGINT, SIGTERM, SIGXCPU, SIGXFSZ, signal};
    // SAFETY: ignoring a signal runs no code. A file size limit then fails the write instead.
    let under_nohup = unsafe {
        signal(SIGXFSZ, SIG_IGN);
        signal(SIGHUP, SIG_IGN) == SIG_IGN
    };
    let stopping = [SIGINT, SIGTERM, SIGXCPU].into_iter().chain((!under_nohup).then_some(SIGHUP));
    let mut signals = signal_hook::iterator::Signals::new(stopping)?;
    let wait = move || {
        if let Some(signal) = signals.forever().next() {
            canceller.cancel();
            // Dying by the signal, and not with a status, stops a shell's loop too.
            drop(signal_hook::low_level::emulate_default_handler(signal));
        }
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(wait).map(drop).map_err(no_thread)
}

#[cfg(not(unix))]
fn cancel_on_signals(_: Canceller) -> Result<()> {
    Ok(())
}

/// glibc hands each file's buffers back to the kernel, and the next file then pays to fault them in. And
/// the first file would spend a tenth of its time on faulting in its heap, were that not on huge pages.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn avoid_page_faults() {
    use crate::memory::{HUGE_PAGE, with_capacity};
    /// Larger buffers are mapped by themselves, and given back at once.
    const LARGEST_ON_HEAP: usize = 4 << 20;
    const KEPT: usize = 16 << 20;
    // SAFETY: this only sets one of the allocator's thresholds.
    let set = |threshold, bytes: usize| unsafe { libc::mallopt(threshold, bytes as i32) };
    set(libc::M_TRIM_THRESHOLD, KEPT);
    set(libc::M_MMAP_THRESHOLD, KEPT);
    // This grows the heap, and asks for huge pages there. What lies before the first stays taken, and untouched.
    if let Ok(mut room) = with_capacity::<u8>(KEPT - 2 * HUGE_PAGE) {
        room.shrink_to(room.as_ptr().addr().wrapping_neg() % HUGE_PAGE);
        std::mem::forget(std::hint::black_box(room));
    }
    set(libc::M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn avoid_page_faults() {}
