//! Runs blocking and bulk work away from the event loops.
//!
//! A job is a future, and each poll of it takes a thread from a pool. So a job may block on files
//! and compute for long, yet holds no thread while it waits for a lock. Dropping a job's handle
//! cancels it at its next `await`; what it owned, such as a transaction, is dropped on the pool.
//!
//! The pool grows to the most polls that were ever due at once. An idle thread sleeps with no
//! timer, so an idle engine never wakes.

use std::sync::Arc;
use std::thread::JoinHandle;

use async_channel::{Receiver, Sender};
use async_task::Runnable;
use quietline_sync::Latch;
use quietline_sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Result, error};

/// Beyond this many, jobs take turns. Most of a job's time can be spent blocked on the disk, so
/// this is not tied to the number of cores.
const MAX_THREADS: usize = 256;

/// The handle of a running job. Awaiting it gives the job's result.
pub(crate) type Job<T> = async_task::Task<T>;

pub(crate) struct Workers {
    /// Each job has a clone for as long as it lives. The threads end when the last is dropped.
    queue: Latch<Option<Sender<Runnable>>>,
    pool: Arc<Pool>,
}

struct Pool {
    queue: Receiver<Runnable>,
    /// The polls that are queued or running.
    due: AtomicUsize,
    threads: Latch<Vec<JoinHandle<()>>>,
}

impl Workers {
    pub fn new() -> Result<Self> {
        let (sender, queue) = async_channel::unbounded();
        let pool =
            Arc::new(Pool { queue, due: AtomicUsize::new(0), threads: Latch::new(Vec::new()) });
        pool.grow_to(1)
            .map_err(|cause| error!(OUT_OF_MEMORY, "could not start a thread: {cause}"))?;
        Ok(Self { queue: Latch::new(Some(sender)), pool })
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Job<T> {
        let (queue, pool) = (self.queue.read().clone(), self.pool.clone());
        let schedule = move |poll: Runnable| {
            // Once the engine is closed, a job finds the store closed too, and fails at once.
            let Some(queue) = &queue else {
                poll.run();
                return;
            };
            // If no more threads can be had, the poll waits for one of those that there are.
            let _ = pool.grow_to(pool.due.fetch_add(1, Ordering::Relaxed) + 1);
            queue.try_send(poll).expect("the queue is unbounded, and the pool keeps it open");
        };
        let (first_poll, job) =
            async_task::Builder::new().propagate_panic(true).spawn(|()| work, schedule);
        first_poll.schedule();
        job
    }

    /// Blocks until every job has ended and its handle is gone.
    pub fn join(&self) {
        self.queue.write().take();
        loop {
            let Some(thread) = self.pool.threads.write().pop() else { return };
            thread.join().expect("a job's panic goes to whoever awaits it");
        }
    }
}

impl Pool {
    fn grow_to(self: &Arc<Self>, wanted: usize) -> std::io::Result<()> {
        let mut threads = self.threads.write();
        while threads.len() < wanted.min(MAX_THREADS) {
            let pool = self.clone();
            threads.push(std::thread::Builder::new().name("quietline-sql".into()).spawn(
                move || {
                    while let Ok(poll) = pool.queue.recv_blocking() {
                        poll.run();
                        pool.due.fetch_sub(1, Ordering::Relaxed);
                    }
                },
            )?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_lite::future::{block_on, pending};

    use super::*;

    #[test]
    fn jobs_that_block_do_not_wait_for_one_another() {
        let (workers, all) = (Workers::new().unwrap(), Arc::new(Barrier::new(8)));
        for _ in 0..50 {
            let meet = |all: Arc<Barrier>| workers.spawn(async move { all.wait().is_leader() });
            let jobs: Vec<_> = std::iter::repeat_n(all.clone(), 8).map(meet).collect();
            assert_eq!(jobs.into_iter().map(block_on).filter(|&leader| leader).count(), 1);
        }
    }

    #[test]
    fn joining_waits_until_cancelled_jobs_have_let_go() {
        let (workers, owned) = (Workers::new().unwrap(), Arc::new(()));
        for held in std::iter::repeat_n(owned.clone(), 1000) {
            drop(workers.spawn(async move { (pending::<()>().await, held) }));
        }
        workers.join();
        assert_eq!(Arc::strong_count(&owned), 1);
    }
}
