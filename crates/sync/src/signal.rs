//! Putting one thread to sleep until another has news for it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use crate::atomic::AtomicU32;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::{EVERYONE, futex};

const QUIET: u32 = 0;
const RAISED: u32 = 1;
const ASLEEP: u32 = 2;

/// A wake-up for one waiting thread. One that comes before the wait is kept, not lost.
#[derive(Debug, Default)]
pub struct Signal {
    state: AtomicU32,
}

impl Signal {
    /// Ends the current wait, or the next one.
    pub fn raise(&self) {
        // Release pairs with the swap that ends `wait`.
        if self.state.swap(RAISED, Release) == ASLEEP {
            futex::wake(&self.state, EVERYONE);
        }
    }

    /// Sleeps until the signal is raised, lowers it and returns `true`; or `false` at `deadline`.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        if self.state.compare_exchange(QUIET, ASLEEP, Relaxed, Relaxed).is_ok() {
            while self.state.load(Relaxed) == ASLEEP
                && deadline.is_none_or(|end| Instant::now() < end)
            {
                futex::wait(&self.state, ASLEEP, EVERYONE, deadline);
            }
        }
        self.state.swap(QUIET, Acquire) == RAISED
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

/// Runs `future` on this thread, which sleeps whenever the future waits.
///
/// A future that is ready at once costs no allocation and no atomic operation.
#[inline]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return output;
    }
    let signal = Arc::new(Signal::default());
    let waker = Waker::from(Arc::clone(&signal));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => signal.wait(None),
        };
    }
}
