//! Shares the parts of a result out between the calling thread and the current rayon pool.
//!
//! A parallel iterator puts its caller to sleep and waits for the pool to wake, which takes longer
//! than a small picture does. Here the caller starts at once, and waits only for threads that have
//! joined in.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, TryLockError};
use std::time::{Duration, Instant};

use crate::error::Result;

/// How long the caller looks out for the last parts to end, before it sleeps. Waking takes about as long.
const LONGEST_SPIN: Duration = Duration::from_micros(100);

/// Has `work` fill `all`, `part_len` items at a time. It gets the number of each part.
pub(crate) fn for_each_part<T: Send>(
    all: &mut [T],
    part_len: usize,
    in_parallel: bool,
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let count = all.len().div_ceil(part_len);
    let threads = if in_parallel { rayon::current_num_threads().min(count) } else { 1 };
    if threads <= 1 {
        return all.chunks_mut(part_len).enumerate().try_for_each(|(index, part)| work(index, part));
    }
    // Each thread has a run of parts, so that no two fault in the same page, or share a cache line.
    let own = count.div_ceil(threads);
    let runs = all.chunks_mut(own.saturating_mul(part_len));
    let runs: Vec<_> = runs.map(|run| Mutex::new(run.chunks_mut(part_len).enumerate())).collect();
    let outcome = Mutex::new(Ok(()));
    side_by_side(runs.len(), &|thread| {
        for run in (thread..runs.len()).chain(0..thread) {
            // Once its own are done, a thread takes the others' from their ends.
            let next = || if run == thread { lock(&runs[run]).next() } else { lock(&runs[run]).next_back() };
            if let Err(error) =
                std::iter::from_fn(next).try_for_each(|(nth, part)| work(run * own + nth, part))
            {
                return *lock(&outcome) = Err(error);
            }
        }
    });
    outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Work<'a> = &'a (dyn Fn(usize) + Sync + 'a);

/// Work that the pool's threads may join. Each holds a read lock for as long as it uses the reference.
struct Offer {
    work: RwLock<Option<Work<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Offer {
    fn join(&self, thread: usize) {
        if let Ok(offered) = self.work.try_read()
            && let Some(work) = *offered
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(thread)))
        {
            *lock(&self.panic) = Some(panic);
        }
    }

    /// Once this returns, no thread has the work or can get it.
    fn withdraw(&self) {
        let begun = Instant::now();
        let offered = loop {
            match self.work.try_write() {
                Ok(offered) => break Ok(offered),
                Err(TryLockError::WouldBlock) if begun.elapsed() < LONGEST_SPIN => std::hint::spin_loop(),
                Err(_) => break self.work.write(),
            }
        };
        *offered.unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Calls `work(0)`. Until that returns, threads of the pool may call it with the other numbers below `threads`.
#[allow(unsafe_code)]
fn side_by_side(threads: usize, work: Work) {
    // SAFETY: only `offer` has this reference, and it is withdrawn before this function returns or unwinds.
    let lent = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let offer = Arc::new(Offer { work: RwLock::new(Some(lent)), panic: Mutex::default() });
    let own = catch_unwind(AssertUnwindSafe(|| {
        for thread in 1..threads {
            let offer = offer.clone();
            rayon::spawn(move || offer.join(thread));
        }
        work(0);
    }));
    offer.withdraw();
    if let Some(panic) = own.err().or_else(|| lock(&offer.panic).take()) {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::error::Error;

    fn in_pool<T: Send>(threads: usize, run: impl FnOnce() -> T + Send) -> T {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(run)
    }

    #[test]
    fn each_part_is_filled_once_with_its_number() {
        for (threads, len) in [(1, 10), (2, 0), (2, 1), (3, 10), (5, 1000), (8, 25)] {
            let mut all = vec![0; len];
            let number = |index: usize, part: &mut [usize]| {
                part.iter_mut().for_each(|item| *item += index + 1);
                Ok(())
            };
            in_pool(threads, || for_each_part(&mut all, 3, true, number)).unwrap();
            assert_eq!(all, (0..len).map(|at| at / 3 + 1).collect::<Vec<_>>());
        }
    }

    #[test]
    fn the_error_or_panic_of_another_thread_reaches_the_caller() {
        let both = Barrier::new(2);
        let second_fails = |fail: fn() -> Result<()>| {
            let work = |index: usize, _: &mut [u8]| {
                both.wait();
                if index == 1 { fail() } else { Ok(()) }
            };
            catch_unwind(AssertUnwindSafe(|| in_pool(2, || for_each_part(&mut [0; 2], 1, true, work))))
        };
        assert_eq!(second_fails(|| Err(Error::NoGradient)).unwrap(), Err(Error::NoGradient));
        assert!(second_fails(|| panic!("in a part")).is_err());
    }
}
