//! The compiler's threads. They end with the call that started them, and results do not depend on how
//! many there are.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Builder};

use crate::diagnostic::{Diagnostic, Place};

/// MLIR's parser and our expression graphs recurse as deeply as the input's limits allow. Only the
/// pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;
const WORKER_STACK_BYTES: usize = 32 << 20;
/// The address space that glibc's allocator reserves for each thread.
const ARENA_BYTES: usize = 64 << 20;
/// The work within one item is short, so more threads than this would take longer to start than they save.
const MOST_SHARED: usize = 4;

thread_local! {
    /// The threads that the current item of a [`try_map`] may use. There are several if the items are few.
    static SHARE: Cell<Option<NonZeroUsize>> = const { Cell::new(None) };
}

/// Runs `work` on a stack of known size, whatever the caller's.
pub(crate) fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Diagnostic> {
    thread::scope(|scope| {
        let thread = Builder::new().name("rcc".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| {
            Diagnostic::error(Place::default(), format!("cannot start a thread: {error}"))
        })?;
        Ok(thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// Maps `items` in parallel, and returns the error of the first item that fails. Each thread has its own
/// `State`, which need not be `Send`. That is why this does not use rayon.
pub(crate) fn try_map<Item: Sync, State: Default, T: Send>(
    items: &[Item],
    threads: Option<NonZeroUsize>,
    work: impl Fn(&mut State, &Item) -> Result<T, Diagnostic> + Sync,
) -> Result<Vec<T>, Diagnostic> {
    let threads = threads
        .or_else(|| thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get)
        .min(affordable_threads());
    let (next, outer_share) = (AtomicUsize::new(0), SHARE.get());
    let worker = || {
        SHARE.set(NonZeroUsize::new((threads / items.len().max(1)).min(MOST_SHARED)));
        let mut state = State::default();
        let claims =
            std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&n| n < items.len()));
        let abandon_rest = |_: &Diagnostic| next.store(items.len(), Ordering::Relaxed);
        claims.map(|n| (n, work(&mut state, &items[n]).inspect_err(abandon_rest))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // If no more threads can be started, those that are already running do the work.
        let start = |_| Builder::new().stack_size(WORKER_STACK_BYTES).spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).map_while(start).collect();
        let mut results = worker();
        results.extend(
            helpers.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))),
        );
        results
    });
    SHARE.set(outer_share);
    results.sort_by_key(|&(n, _)| n);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Maps `items` with the threads that an enclosing [`try_map`] has to spare.
pub(crate) fn map<Item: Sync, T: Send>(items: &[Item], work: impl Fn(&Item) -> T + Sync) -> Vec<T> {
    let threads = SHARE.get().unwrap_or(NonZeroUsize::MIN);
    try_map(items, Some(threads), |(), item| Ok(work(item))).expect("no item can fail")
}

/// The most threads that fit in a quarter of the address space, which `ulimit -v` may limit.
fn affordable_threads() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only fills in `limit`, and leaves it alone on failure.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    usize::try_from(limit.rlim_cur / 4).unwrap_or(usize::MAX) / (WORKER_STACK_BYTES + ARENA_BYTES)
}
