//! Runs a call without the GIL, on the threads that it may use, in a way that Ctrl-C can stop.
//!
//! Handing a job to another thread takes longer than a small resize, so a brief one stays on the caller's.
//! A long one is handed over, which leaves the caller free to look for signals.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{Scope, ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use upsamp::job::{Error, Job};

use crate::messages;

/// Less work than this is over before anybody would press Ctrl-C.
const LONG_BYTES: usize = 64 << 20;
/// Less work than this does not repay being handed to a pool.
const SHARED_BYTES: usize = 2 << 20;
const BETWEEN_LOOKS_FOR_SIGNALS: Duration = Duration::from_millis(20);
/// As for the command.
const MOST_THREADS: usize = 1024;
const MOST_IDLE_POOLS: usize = 8;

/// Rayon's global pool does not survive a fork, and cannot be made again.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
/// Pools that no call is using. It is locked only under the GIL, so a fork never finds it locked.
static IDLE: Mutex<Vec<(Threads, ThreadPool)>> = Mutex::new(Vec::new());

fn idle() -> MutexGuard<'static, Vec<(Threads, ThreadPool)>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn forget_pools() {
    IS_FORKED.store(true, Relaxed);
    // Dropping a pool would wake its threads, through locks that they may have held.
    std::mem::forget(std::mem::take(&mut *idle()));
}

/// The most threads that a call may use; by default, one for each core.
#[derive(Clone, Copy, PartialEq)]
pub struct Threads(Option<usize>);

impl FromPyObject<'_, '_> for Threads {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match given.extract::<Option<i64>>()? {
            Some(count) if !(1..=MOST_THREADS as i64).contains(&count) => Err(PyValueError::new_err(
                format!("threads cannot be {count}; give 1 to {MOST_THREADS}, or None"),
            )),
            count => Ok(Self(count.map(|count| count as usize))),
        }
    }
}

impl Threads {
    /// Runs `work`, which takes about as long as it does to resize so many `bytes` in memory.
    pub fn run<T: Send>(
        self,
        py: Python,
        job: &Job,
        bytes: usize,
        work: impl FnOnce(&Job) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let has_global_pool = self.0.is_none() && !IS_FORKED.load(Relaxed);
        let result = if has_global_pool && bytes < LONG_BYTES {
            py.detach(|| work(job))
        } else if has_global_pool {
            py.detach(|| rayon::in_place_scope(|scope| watched(scope, job.clone(), work)))?
        } else if bytes < if self.0 == Some(1) { LONG_BYTES } else { SHARED_BYTES } {
            py.detach(|| alone(|| work(job)))?
        } else {
            self.with_pool(|pool| {
                py.detach(|| pool.in_place_scope(|scope| watched(scope, job.clone(), work)))
            })?
        };
        result.map_err(|error| messages::exception(&error))
    }

    /// Calls that run side by side each have a pool of their own, so that `threads=1` does not queue them.
    fn with_pool<T>(self, work: impl FnOnce(&ThreadPool) -> PyResult<T>) -> PyResult<T> {
        let kept = idle().extract_if(.., |(threads, _)| *threads == self).next();
        let new = || ThreadPoolBuilder::new().num_threads(self.0.unwrap_or(0)).build().map_err(no_threads);
        let pool = kept.map_or_else(new, |(_, pool)| Ok(pool))?;
        let result = work(&pool);
        let mut idle = idle();
        idle.insert(0, (self, pool));
        idle.truncate(MOST_IDLE_POOLS);
        result
    }
}

fn no_threads(error: ThreadPoolBuildError) -> PyErr {
    PyOSError::new_err(format!("cannot start a thread: {error}; use fewer threads"))
}

fn unfinished() -> PyErr {
    PyRuntimeError::new_err("a thread of upsamp ended without a result; report this as a fault in upsamp")
}

/// Has a thread of `scope` do `work`, and cancels `job` if a signal's handler raises meanwhile.
fn watched<'scope, T: Send + 'scope>(
    scope: &Scope<'scope>,
    job: Job,
    work: impl FnOnce(&Job) -> T + Send + 'scope,
) -> PyResult<T> {
    let (canceller, (sender, receiver)) = (job.canceller(), mpsc::sync_channel(1));
    scope.spawn(move |_| drop(sender.send(work(&job))));
    loop {
        match receiver.recv_timeout(BETWEEN_LOOKS_FOR_SIGNALS) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Disconnected) => return Err(unfinished()),
            Err(RecvTimeoutError::Timeout) => {
                Python::try_attach(|py| py.check_signals())
                    .transpose()
                    .inspect_err(|_| canceller.cancel())?;
            }
        }
    }
}

/// Runs `work` here, as the only thread of a pool that lasts just as long. No thread is started.
fn alone<T: Send>(work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let (mut worker, mut result) = (None, None);
    let builder = ThreadPoolBuilder::new().num_threads(1).panic_handler(drop).spawn_handler(|thread| {
        worker = Some(thread);
        Ok(())
    });
    let pool = builder.build().map_err(no_threads)?;
    let task: Box<dyn FnOnce() + Send + '_> = Box::new(|| result = Some(work()));
    // SAFETY: only `worker` can run the task, and its `run` returns once the dropped pool has none left.
    pool.spawn(unsafe {
        std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(task)
    });
    drop(pool);
    worker.ok_or_else(unfinished)?.run();
    result.ok_or_else(unfinished)
}
