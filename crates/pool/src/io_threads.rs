//! The threads that use the disk for callers who must not block.
//!
//! They start on demand and sleep when idle. A job belongs to its thread, not to the future that
//! asked for it, so a future that is dropped or never polled again holds no frame.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};

use quietline_sync::{Latch, Padded, Signal};

use crate::Error;

/// Work that nobody waits for is refused once this many jobs are queued for each thread.
const MAX_BACKLOG: usize = 4;

type Job = Box<dyn FnOnce() + Send + Sync>;

pub(crate) struct IoThreads {
    state: Arc<Padded<Latch<State>>>,
    most: usize,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    idle: Vec<Arc<Signal>>,
    threads: Vec<JoinHandle<()>>,
    closing: bool,
}

struct Reply<T> {
    result: Option<Result<T, Error>>,
    waker: Option<Waker>,
}

impl IoThreads {
    pub(crate) fn new(most: usize) -> IoThreads {
        IoThreads {
            state: Arc::new(Padded::new(Latch::named("I/O queue", State::default()))),
            most,
        }
    }

    /// With no threads, the caller does the work.
    pub(crate) async fn run<T: Send + Sync + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + Sync + 'static,
    ) -> Result<T, Error> {
        if self.most == 0 {
            return Ok(work());
        }
        let reply = Arc::new(Latch::new(Reply { result: None, waker: None }));
        let theirs = Arc::clone(&reply);
        let job = move || {
            let result = catch_unwind(AssertUnwindSafe(work))
                .map_err(|_| Error::Thread(io::Error::other("its work panicked")));
            let waker = {
                let mut reply = theirs.write();
                reply.result = Some(result);
                reply.waker.take()
            };
            waker.into_iter().for_each(Waker::wake);
        };
        self.submit(Box::new(job), usize::MAX).map_err(Error::Thread)?;
        poll_fn(|context| {
            let mut reply = reply.write();
            reply.waker = Some(context.waker().clone());
            reply.result.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Starts work that can be left undone, and says whether it did.
    pub(crate) fn offer(&self, work: impl FnOnce() + Send + Sync + 'static) -> bool {
        self.most > 0 && self.submit(Box::new(work), self.most.saturating_mul(MAX_BACKLOG)).is_ok()
    }

    fn submit(&self, job: Job, longest_queue: usize) -> io::Result<()> {
        let mut state = self.state.write();
        if state.queue.len() >= longest_queue {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let sleeper = state.idle.pop();
        if sleeper.is_none() && state.threads.len() < self.most {
            let shared = Arc::clone(&self.state);
            match thread::Builder::new().name("quietline-io".into()).spawn(move || serve(&shared)) {
                Ok(thread) => state.threads.push(thread),
                Err(error) if state.threads.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        state.queue.push_back(job);
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.raise();
        }
        Ok(())
    }
}

fn serve(shared: &Latch<State>) {
    let signal = Arc::new(Signal::default());
    loop {
        let mut state = shared.write();
        if state.closing {
            return;
        }
        let Some(job) = state.queue.pop_front() else {
            state.idle.push(Arc::clone(&signal));
            drop(state);
            signal.wait(None);
            continue;
        };
        drop(state);
        // The panic has been reported, and the frames are as they were before the transfer.
        let _ = catch_unwind(AssertUnwindSafe(job));
    }
}

impl Drop for IoThreads {
    fn drop(&mut self) {
        let mut state = self.state.write();
        state.closing = true;
        state.idle.drain(..).for_each(|sleeper| sleeper.raise());
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        // A waker can hold the last reference to the pool, and then this runs on one of its threads.
        for other in
            threads.into_iter().filter(|other| other.thread().id() != thread::current().id())
        {
            let _ = other.join();
        }
    }
}
