//! The start of a run.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crate::workload::End;

/// Holds threads back until all are on their CPUs. They stay runnable: a thread that woke them could
/// be preempted by the first few, and leave a CPU idle for most of a run.
pub(crate) struct Gate {
    absent: AtomicUsize,
    length: Duration,
    run: OnceLock<(Instant, End)>,
}

impl Gate {
    pub fn new(threads: usize, length: Duration) -> Gate {
        Gate { absent: AtomicUsize::new(threads), length, run: OnceLock::new() }
    }

    fn open(&self) -> &End {
        let begin = || {
            let start = Instant::now();
            (start, End::at(start + self.length))
        };
        &self.run.get_or_init(begin).1
    }

    pub fn pass(&self) -> &End {
        if self.absent.fetch_sub(1, Relaxed) > 1 {
            while self.run.get().is_none() {
                thread::yield_now();
            }
        }
        self.open()
    }

    pub fn give_up(&self) {
        self.open().reach();
    }

    /// Ends the run when it is due, unless a worker has, and returns its length.
    pub fn time_the_run(&self) -> Duration {
        let (start, end) = self.run.wait();
        thread::sleep(self.length.saturating_sub(start.elapsed()));
        end.reach() - *start
    }
}
