//! A model of the lock proposed for PostgreSQL in 2014. A shared acquire is one atomic add. The
//! price is the slow path: queue under the spinlock, try again, and after a sleep take the spinlock
//! once more for the wake-up flag.

use quietline_sync::atomic::Ordering::SeqCst;
use quietline_sync::atomic::{AtomicU32, fence};

use super::Lock;
use super::queue::{self, Queue};

/// In `holders`, above the count of readers and of those who are about to back out.
const EXCLUSIVE: u32 = 1 << 24;

/// A waiter queues and then reads `holders`; a release changes `holders` and then reads the queue.
/// All four are sequentially consistent, so one of the two sees the other.
#[derive(Default)]
pub(crate) struct WaitFree<T = ()> {
    queue: Queue,
    holders: AtomicU32,
    data: T,
}

impl<T> WaitFree<T> {
    #[inline]
    fn hold<R>(&self, weight: u32, body: impl FnOnce(&T) -> R) -> R {
        if !self.attempt(weight) {
            self.queue_and_retry(weight);
        }
        let result = body(&self.data);
        self.release(weight);
        result
    }

    #[inline]
    fn attempt(&self, weight: u32) -> bool {
        if weight == EXCLUSIVE {
            return self.holders.compare_exchange(0, EXCLUSIVE, SeqCst, SeqCst).is_ok();
        }
        let free = self.holders.fetch_add(1, SeqCst) < EXCLUSIVE;
        if !free {
            self.release(1);
        }
        free
    }

    #[cold]
    fn queue_and_retry(&self, weight: u32) {
        loop {
            self.queue.with(|queue| queue.join(weight == EXCLUSIVE));
            fence(SeqCst);
            let held = self.attempt(weight);
            if held && self.queue.with(|queue| queue.leave()) {
                return;
            }
            // Even a holder takes the wake-up that is on its way, lest it end a later sleep.
            queue::sleep();
            self.queue.with(|queue| queue.woke());
            if held || self.attempt(weight) {
                return;
            }
        }
    }

    #[inline]
    fn release(&self, weight: u32) {
        let last = self.holders.fetch_sub(weight, SeqCst) == weight;
        if (last || weight == EXCLUSIVE) && !self.queue.is_empty() {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        self.queue.with(|queue| queue.choose()).wake();
    }
}

impl<T: Default + Sync + 'static> Lock<T> for WaitFree<T> {
    #[inline]
    fn shared<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        self.hold(1, body)
    }

    #[inline]
    fn exclusive<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        self.hold(EXCLUSIVE, body)
    }
}
