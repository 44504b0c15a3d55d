//! The line tracer: counts writes to shared cache lines, and names the guilty ones.
//!
//! Timing shows contention only on a machine with many cores. Counting shows it on any, and gives a
//! test something exact to assert. With the feature `trace`, the atomics of [`atomic`](crate::atomic),
//! and so the latches, report each use while a [`Recording`] is on.
//!
//! Work is divided into [`operation`]s. A line of 64 bytes is **shared** if an operation writes it,
//! and another thread writes it too or reads it within an operation. So a thread's own counter is not
//! shared for being read by a monitor now and then.
//!
//! ```
//! use quietline_sync::atomic::{AtomicU64, Ordering::Relaxed};
//! use quietline_sync::{Padded, trace};
//!
//! let counters: [Padded<AtomicU64>; 4] = Default::default();
//! let report = trace::run(4, 100, |thread| {
//!     let counter = &counters[thread];
//!     move || _ = counter.fetch_add(1, Relaxed)
//! });
//! report.assert_quiet();
//! ```
//!
//! # What it cannot see
//! Only this crate's atomics report: not plain memory, the standard library's atomics and locks, the
//! counts of an `Arc`, or the allocator. And it goes by address, so memory that one thread frees and
//! another is given during a recording looks shared, as do the stacks of threads that come and go.
//! Nor does it see other processes, or that two mappings of one arena are the same memory.
//! Reads outside operations are not noted, so make an operation of all that should count as a reader.
//! A recording takes some 200 bytes for each word and place in the source that each thread uses.

mod journal;
mod report;
mod survey;

use std::sync::{Barrier, Mutex, MutexGuard};
use std::{panic, thread};

#[cfg(not(loom))]
pub(crate) use journal::note;
pub(crate) use journal::{describe_region, describe_value};
pub use report::{Place, Report, SharedLine, Sharing, Site};

use crate::waits::lock;

/// The time during which uses of atomics are noted, on all threads of the process.
#[derive(Debug)]
#[must_use = "the recording ends when it is dropped"]
pub struct Recording {
    _turn: MutexGuard<'static, ()>,
}

impl Recording {
    /// Starts recording. There is one recording at a time, so this waits for that of another thread.
    ///
    /// # Panics
    /// If this thread has a recording on already.
    pub fn start() -> Recording {
        Recording::begin(None)
    }

    /// Starts recording, and takes all that is done by threads whose names begin with `prefix` to be
    /// within an operation. It suits a server, whose clients count the operations.
    ///
    /// # Panics
    /// If this thread has a recording on already.
    pub fn with_workers(prefix: &str) -> Recording {
        Recording::begin(Some(prefix.to_owned()))
    }

    /// Ends the recording, and finds the shared lines.
    pub fn finish(self) -> Report {
        survey::report(journal::close())
    }

    fn begin(workers: Option<String>) -> Recording {
        static TURN: Mutex<()> = Mutex::new(());
        assert!(!journal::opened_here(), "this thread is recording already");
        let turn = lock(&TURN);
        journal::open(workers);
        Recording { _turn: turn }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        journal::close();
    }
}

/// Runs `work` as one operation of the [`Recording`], if one is on. One inside another is part of it.
pub fn operation<T>(work: impl FnOnce() -> T) -> T {
    let _inside = journal::Operation::begin();
    work()
}

/// Gives the memory of `value` a name in the report of this recording, or else of the next.
///
/// The regions of an arena, padded values and latches are named without this.
pub fn label<T: ?Sized>(name: &str, value: &T) {
    journal::label(name, value);
}

/// Records `operations` operations on each of `threads` threads.
///
/// Each thread passes its number to `prepare`, which returns its operation. It first runs that as
/// many times unrecorded, so that the report is of the steady state.
///
/// # Panics
/// If `prepare` or an operation does.
pub fn run<W: FnMut()>(
    threads: usize,
    operations: usize,
    prepare: impl Fn(usize) -> W + Sync,
) -> Report {
    let barrier = Barrier::new(threads + 1);
    // A thread that has panicked still meets the others at each step.
    let work = |number: usize| {
        let warm = caught(|| {
            let mut work = prepare(number);
            (0..operations).for_each(|_| work());
            work
        });
        barrier.wait();
        barrier.wait();
        let done = warm.and_then(|mut work| {
            caught(|| (0..operations).for_each(|_| operation(&mut work))).map(|()| work)
        });
        barrier.wait();
        barrier.wait();
        done.map(drop).unwrap_or_else(|panic| panic::resume_unwind(panic));
    };
    assert!(!journal::opened_here(), "this thread is recording already");
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|number| scope.spawn(move || work(number))).collect();
        barrier.wait();
        let recording = Recording::start();
        barrier.wait();
        barrier.wait();
        let report = recording.finish();
        barrier.wait();
        for worker in workers {
            worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        }
        report
    })
}

fn caught<T>(work: impl FnOnce() -> T) -> thread::Result<T> {
    panic::catch_unwind(panic::AssertUnwindSafe(work))
}
