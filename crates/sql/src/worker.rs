//! Runs blocking and bulk work away from the event loops.
//!
//! A job is a future, and each poll of it takes a thread from a pool. So a job may block on files
//! and compute for long, yet holds no thread while it waits for a lock. Dropping a job's handle
//! cancels it at its next `await`; what it owned, such as a transaction, is dropped on the pool.
//!
//! The pool grows to the most polls that were ever due at once. An idle thread sleeps with no
//! timer, so an idle engine never wakes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use async_task::{Runnable, ScheduleInfo, WithInfo};
use futures_lite::future::poll_once;
use quietline_sync::{Latch, Signal};

use crate::error::{Result, error};

/// There can be a thread for each so many bytes of the statements' memory, within these bounds.
/// Beyond that, jobs take turns. Most of a job's time can be spent blocked on the disk, so this is
/// not tied to the number of cores, but a thread's stack and heap come to about a megabyte.
const BYTES_PER_THREAD: usize = 1 << 20;
const LEAST_THREADS: usize = 8;
const MOST_THREADS: usize = 256;

/// The handle of a running job. Awaiting it gives the job's result.
pub(crate) type Job<T> = async_task::Task<T>;

pub(crate) struct Workers(Arc<Pool>);

struct Pool(Latch<State>);

#[derive(Default)]
struct State {
    due: VecDeque<Runnable>,
    /// The signals of the threads that sleep. The last to fall asleep has the warmest cache.
    idle: Vec<Arc<Signal>>,
    threads: Vec<JoinHandle<()>>,
    started: usize,
    most: usize,
    /// The jobs that exist. The threads end when there are none, and the pool is closed.
    jobs: usize,
    closed: bool,
}

impl Workers {
    pub fn new(memory: usize) -> Result<Self> {
        let most = (memory / BYTES_PER_THREAD).clamp(LEAST_THREADS, MOST_THREADS);
        let pool = Arc::new(Pool(Latch::new(State { most, ..State::default() })));
        pool.start_thread(&mut pool.0.write())
            .map_err(|cause| error!(OUT_OF_MEMORY, "could not start a thread: {cause}"))?;
        Ok(Self(pool))
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Job<T> {
        let member = Member::join(&self.0);
        let schedule = move |poll: Runnable, info: ScheduleInfo| match &member {
            Some(Member(pool)) => pool.queue(poll, info.woken_while_running),
            // Once the engine is closed, a job finds the store closed too, and fails at once.
            None => _ = poll.run(),
        };
        let (first_poll, job) =
            async_task::Builder::new().propagate_panic(true).spawn(|()| work, WithInfo(schedule));
        first_poll.schedule();
        job
    }

    /// Runs work that is nearly always over in one poll, and moves it to the pool if it is not.
    pub async fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let mut work = Box::pin(work);
        match poll_once(&mut work).await {
            Some(result) => result,
            None => self.spawn(work).await,
        }
    }

    /// Blocks until every job has ended and its handle is gone.
    pub fn join(&self) {
        self.0.update(|state| state.closed = true);
        loop {
            let Some(thread) = self.0.0.write().threads.pop() else { return };
            thread.join().expect("a job's panic goes to whoever awaits it");
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.update(|state| state.closed = true);
    }
}

/// Keeps the threads running for one job.
struct Member(Arc<Pool>);

impl Member {
    fn join(pool: &Arc<Pool>) -> Option<Self> {
        let mut state = pool.0.write();
        (!state.closed).then(|| {
            state.jobs += 1;
            Self(pool.clone())
        })
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.update(|state| state.jobs -= 1);
    }
}

impl State {
    fn is_over(&self) -> bool {
        self.closed && self.jobs == 0
    }
}

impl Pool {
    /// Makes a change after which the threads may have to end.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.write();
        change(&mut state);
        if state.is_over() {
            state.idle.drain(..).for_each(|signal| signal.raise());
        }
    }

    /// A job that has only `yielded` is queued by the thread that ran it, which needs no waking.
    fn queue(self: &Arc<Self>, poll: Runnable, yielded: bool) {
        let mut state = self.0.write();
        state.due.push_back(poll);
        if yielded {
            return;
        }
        if let Some(signal) = state.idle.pop() {
            drop(state);
            signal.raise();
        } else if state.started < state.most {
            // If no more threads can be had, the poll waits for one of those that there are.
            let _ = self.start_thread(&mut state);
        }
    }

    fn start_thread(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        let pool = self.clone();
        let thread = std::thread::Builder::new().name("quietline-sql".into());
        state.threads.push(thread.spawn(move || pool.work())?);
        state.started += 1;
        Ok(())
    }

    fn work(&self) {
        let signal = Arc::new(Signal::default());
        loop {
            let mut state = self.0.write();
            if let Some(poll) = state.due.pop_front() {
                drop(state);
                poll.run();
            } else if state.is_over() {
                return;
            } else {
                state.idle.push(signal.clone());
                drop(state);
                signal.wait(None);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_lite::future::{block_on, pending};

    use super::*;

    #[test]
    fn jobs_that_block_do_not_wait_for_one_another() {
        let (workers, all) = (Workers::new(0).unwrap(), Arc::new(Barrier::new(8)));
        for _ in 0..50 {
            let meet = |all: Arc<Barrier>| workers.spawn(async move { all.wait().is_leader() });
            let jobs: Vec<_> = std::iter::repeat_n(all.clone(), 8).map(meet).collect();
            assert_eq!(jobs.into_iter().map(block_on).filter(|&leader| leader).count(), 1);
        }
    }

    #[test]
    fn a_small_budget_has_few_threads() {
        let workers = Workers::new(0).unwrap();
        let nap = || async { std::thread::sleep(std::time::Duration::from_millis(2)) };
        let jobs: Vec<_> = (0..100).map(|_| workers.spawn(nap())).collect();
        jobs.into_iter().for_each(block_on);
        assert!(workers.0.0.read().started <= LEAST_THREADS);
    }

    #[test]
    fn joining_waits_until_cancelled_jobs_have_let_go() {
        let (workers, owned) = (Workers::new(0).unwrap(), Arc::new(()));
        for held in std::iter::repeat_n(owned.clone(), 1000) {
            drop(workers.spawn(async move { (pending::<()>().await, held) }));
        }
        workers.join();
        assert_eq!(Arc::strong_count(&owned), 1);
    }
}
