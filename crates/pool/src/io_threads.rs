//! The threads that read and write for callers who must not block.
//!
//! They start on demand and sleep when idle. A load belongs to its thread, not to the future that
//! asked for it, so a future that is dropped or never polled again holds no frame.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};

use quietline_sync::{Latch, Signal};

use crate::frames::Frames;
use crate::{Error, PageId};

/// The most reads in flight. A solid-state disk needs a few dozen to reach its full rate.
const MAX_THREADS: usize = 32;

#[derive(Clone, Copy)]
pub(crate) enum Task {
    Load(PageId),
    FreeFrame,
}

#[derive(Default)]
pub(crate) struct IoThreads {
    state: Arc<Latch<State>>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Task, Arc<Latch<Reply>>)>,
    idle: Vec<Arc<Signal>>,
    threads: Vec<JoinHandle<()>>,
    closing: bool,
}

#[derive(Default)]
struct Reply {
    result: Option<Result<(), Error>>,
    waker: Option<Waker>,
}

impl IoThreads {
    pub(crate) async fn run(&self, frames: &Arc<Frames>, task: Task) -> Result<(), Error> {
        let reply = self.submit(frames, task).map_err(Error::Thread)?;
        poll_fn(|context| {
            let mut reply = reply.write();
            reply.waker = Some(context.waker().clone());
            reply.result.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn submit(&self, frames: &Arc<Frames>, task: Task) -> io::Result<Arc<Latch<Reply>>> {
        let mut state = self.state.write();
        let sleeper = state.idle.pop();
        if sleeper.is_none() && state.threads.len() < MAX_THREADS {
            let (shared, frames) = (Arc::clone(&self.state), Arc::clone(frames));
            match thread::Builder::new()
                .name("quietline-io".into())
                .spawn(move || serve(&shared, &frames))
            {
                Ok(thread) => state.threads.push(thread),
                Err(error) if state.threads.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        let reply = Arc::<Latch<Reply>>::default();
        state.queue.push_back((task, Arc::clone(&reply)));
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.raise();
        }
        Ok(reply)
    }
}

fn serve(shared: &Latch<State>, frames: &Frames) {
    let signal = Arc::new(Signal::default());
    loop {
        let mut state = shared.write();
        if state.closing {
            return;
        }
        let Some((task, reply)) = state.queue.pop_front() else {
            state.idle.push(Arc::clone(&signal));
            drop(state);
            signal.wait(None);
            continue;
        };
        drop(state);
        let result = catch_unwind(AssertUnwindSafe(|| match task {
            Task::Load(page) => frames.load(page),
            Task::FreeFrame => frames.free_one(),
        }));
        let result =
            result.unwrap_or_else(|_| Err(Error::Thread(io::Error::other("storage panicked"))));
        let waker = {
            let mut reply = reply.write();
            reply.result = Some(result);
            reply.waker.take()
        };
        if let Some(waker) = waker {
            waker.wake();
        }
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
