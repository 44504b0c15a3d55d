//! A model of PostgreSQL's lightweight lock before 2014: a spinlock guards its state, so even a
//! reader takes the spinlock twice, and waits for whoever was preempted while holding it.

use quietline_sync::atomic::AtomicU32;
use quietline_sync::atomic::Ordering::Relaxed;

use super::Lock;
use super::queue::{self, Chosen, Queue};

/// In `holders`, above the count of readers.
const EXCLUSIVE: u32 = 1 << 24;

#[derive(Default)]
pub(crate) struct SpinGuarded<T = ()> {
    queue: Queue,
    holders: AtomicU32,
    data: T,
}

impl<T> SpinGuarded<T> {
    #[inline]
    fn hold<R>(&self, weight: u32, body: impl FnOnce(&T) -> R) -> R {
        let mut woken = false;
        while !self.take_or_queue(weight, woken) {
            queue::sleep();
            woken = true;
        }
        let result = body(&self.data);
        let chosen = self.queue.with(|queue| {
            let holders = self.holders.load(Relaxed) - weight;
            self.holders.store(holders, Relaxed);
            if holders == 0 { queue.choose() } else { Chosen::NONE }
        });
        chosen.wake();
        result
    }

    #[inline]
    fn take_or_queue(&self, weight: u32, woken: bool) -> bool {
        self.queue.with(|queue| {
            if woken {
                queue.woke();
            }
            let holders = self.holders.load(Relaxed);
            let free = if weight == EXCLUSIVE { holders == 0 } else { holders < EXCLUSIVE };
            if free {
                self.holders.store(holders + weight, Relaxed);
            } else {
                queue.join(weight == EXCLUSIVE);
            }
            free
        })
    }
}

impl<T: Default + Sync + 'static> Lock<T> for SpinGuarded<T> {
    #[inline]
    fn shared<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        self.hold(1, body)
    }

    #[inline]
    fn exclusive<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        self.hold(EXCLUSIVE, body)
    }
}
