//! Runs blocking and bulk work away from the event loops.
//!
//! A job is a future, and each poll of it takes a thread from a pool. So a job may block on files
//! and compute for long, yet holds no thread while it waits for a lock. Dropping a job's handle
//! cancels it at its next `await`; what it owned, such as a transaction, is dropped on the pool.

use async_channel::{Receiver, Sender};
use quietline_sync::Latch;

/// The handle of a running job. Awaiting it gives the job's result.
pub(crate) type Job<T> = async_task::Task<T>;

/// Starts jobs, and knows when the last one has ended.
pub(crate) struct Workers {
    /// Each job holds a clone. Nothing is ever sent: the channel closes when the last is dropped.
    running: Latch<Option<Sender<()>>>,
    ended: Receiver<()>,
}

impl Workers {
    pub fn new() -> Self {
        let (running, ended) = async_channel::bounded(1);
        Self { running: Latch::new(Some(running)), ended }
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Job<T> {
        let running = self.running.read().clone();
        // The scheduler is dropped with the task itself, so after everything the job owned.
        let schedule = move |poll: async_task::Runnable| {
            let running = running.clone();
            blocking::unblock(move || {
                poll.run();
                drop(running);
            })
            .detach();
        };
        let (first_poll, job) =
            async_task::Builder::new().propagate_panic(true).spawn(|()| work, schedule);
        first_poll.schedule();
        job
    }

    /// Blocks until every job has ended and its handle is gone.
    pub fn join(&self) {
        self.running.write().take();
        let _closed = self.ended.recv_blocking();
    }
}
