//! The latch's protocol.
//!
//! A reader adds itself to the count and looks at what was there. A writer sets `WRITER`, which
//! turns new readers away, and waits for the count to drain. Whoever is turned away spins briefly,
//! then joins a ticket queue. Only the head of the queue competes with newcomers, so a release
//! wakes one thread, and running threads keep the latch busy instead of handing it to sleeping
//! ones. A head that has lost for [`PATIENCE`] sets `RESERVED` and is next for certain.
//!
//! A ticket cannot be given back, so a waiter with a deadline skips the queue and acts as a head.

use std::time::{Duration, Instant};

use crate::Backoff;
use crate::atomic::AtomicU32;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::futex;

/// A writer holds the latch, or will as soon as the readers have left.
const WRITER: u32 = 1;
/// A waiter has run out of patience; nobody else may enter.
const RESERVED: u32 = 1 << 1;
/// Somebody sleeps until `WRITER` or `RESERVED` is cleared.
const PARKED: u32 = 1 << 2;
/// The writer sleeps until the count is zero.
const DRAINING: u32 = 1 << 3;
/// The unit of the count of readers: those inside, and those about to back out.
const READER: u32 = 1 << 4;
const READERS: u32 = !(READER - 1);
/// The top bit of the count. Only leaked guards can reach it.
const OVERFLOW: u32 = 1 << 31;

/// The unit of the queue's upper half, the next ticket; the lower half is the ticket being served.
const TICKET: u32 = 1 << 16;

/// How long newcomers may overtake the head of the queue. Each forced hand-off idles the latch
/// for a wake-up of some 10 µs, which at this rate costs about 2%.
const PATIENCE: Duration = if cfg!(loom) { Duration::ZERO } else { Duration::from_micros(500) };

/// The state of a [`Latch`](crate::Latch): eight bytes, with no pointer and no inner lock.
#[derive(Debug, Default)]
#[repr(C)]
pub struct RawLatch {
    state: AtomicU32,
    queue: AtomicU32,
}

impl RawLatch {
    #[cfg(not(loom))]
    pub(super) const fn new() -> RawLatch {
        RawLatch { state: AtomicU32::new(0), queue: AtomicU32::new(0) }
    }

    // Every acquire is `Acquire` and pairs with the `Release` of the releases and the downgrade.

    #[inline]
    pub(super) fn acquire_shared(&self, deadline: Option<Instant>) -> bool {
        let before = self.state.fetch_add(READER, Acquire);
        before & (WRITER | RESERVED | OVERFLOW) == 0 || self.acquire_shared_slowly(before, deadline)
    }

    #[inline]
    pub(super) fn acquire_exclusive(&self, deadline: Option<Instant>) -> bool {
        self.state.compare_exchange(0, WRITER, Acquire, Relaxed).is_ok()
            || self.acquire_exclusive_slowly(deadline)
    }

    #[inline]
    pub(super) fn try_acquire_shared(&self) -> bool {
        self.enter(READER, WRITER | RESERVED | OVERFLOW)
    }

    #[inline]
    pub(super) fn try_acquire_exclusive(&self) -> bool {
        self.enter(WRITER, WRITER | RESERVED | READERS)
    }

    #[inline]
    pub(super) fn release_shared(&self) {
        if self.state.fetch_sub(READER, Release) & (READERS | DRAINING) == READER | DRAINING {
            self.wake(DRAINING);
        }
    }

    #[inline]
    pub(super) fn release_exclusive(&self) {
        if self.state.fetch_sub(WRITER, Release) & PARKED != 0 {
            self.wake(PARKED);
        }
    }

    pub(super) fn exclusive_to_shared(&self) {
        if self.state.fetch_add(READER - WRITER, Release) & PARKED != 0 {
            self.wake(PARKED);
        }
    }

    /// Whether a writer is in, and how many readers are.
    pub(super) fn holders(&self) -> (bool, u32) {
        let state = self.state.load(Relaxed);
        (state & WRITER != 0, state / READER)
    }

    /// Adds `mark` to the state unless one of the `barriers` is set.
    #[inline]
    fn enter(&self, mark: u32, barriers: u32) -> bool {
        self.state
            .fetch_update(Acquire, Relaxed, |state| (state & barriers == 0).then(|| state + mark))
            .is_ok()
    }

    #[cold]
    fn acquire_shared_slowly(&self, before: u32, deadline: Option<Instant>) -> bool {
        self.release_shared();
        assert!(before & OVERFLOW == 0, "too many shared guards of one latch");
        self.contend(READER, deadline)
    }

    #[cold]
    fn acquire_exclusive_slowly(&self, deadline: Option<Instant>) -> bool {
        if !self.contend(WRITER, deadline) {
            return false;
        }
        let mut backoff = Backoff::new();
        while self.state.load(Acquire) & READERS != 0 {
            if !backoff.spin() && !self.sleep(READERS, DRAINING, deadline) {
                self.release_exclusive();
                return false;
            }
        }
        true
    }

    /// Adds `mark` once no writer and no reservation is in the way.
    fn contend(&self, mark: u32, deadline: Option<Instant>) -> bool {
        let mut backoff = Backoff::new();
        while !self.enter(mark, WRITER | RESERVED) {
            if backoff.spin() {
                continue;
            }
            if deadline.is_some() {
                return self.compete(mark, deadline);
            }
            self.join_queue();
            self.compete(mark, None);
            self.leave_queue();
            break;
        }
        true
    }

    fn compete(&self, mark: u32, deadline: Option<Instant>) -> bool {
        let began = Instant::now();
        let mut reserved = false;
        let entered = loop {
            let barriers = if reserved { WRITER } else { WRITER | RESERVED };
            if self.enter(mark, barriers) {
                break true;
            }
            if !reserved
                && began.elapsed() >= PATIENCE
                && self.state.fetch_or(RESERVED, Relaxed) & RESERVED == 0
            {
                reserved = true;
            } else if !self.sleep(barriers, PARKED, deadline) {
                break false;
            }
        };
        if reserved && self.state.fetch_sub(RESERVED, Relaxed) & PARKED != 0 {
            self.wake(PARKED);
        }
        entered
    }

    /// Sleeps under `flag` if any of `barriers` is set. Returns `false` if the deadline has passed.
    fn sleep(&self, barriers: u32, flag: u32, deadline: Option<Instant>) -> bool {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return false;
        }
        let flagged = |state| (state & barriers != 0).then_some(state | flag);
        if let Ok(state) = self.state.fetch_update(Relaxed, Relaxed, flagged) {
            futex::wait(&self.state, state | flag, flag, deadline);
        }
        true
    }

    #[cold]
    fn wake(&self, flag: u32) {
        self.state.fetch_and(!flag, Relaxed);
        futex::wake(&self.state, flag);
    }

    /// Returns at the head of the queue. Tickets are 16 bits, so at most 65,535 threads may wait.
    fn join_queue(&self) {
        let mut queue = self.queue.fetch_add(TICKET, Relaxed).wrapping_add(TICKET);
        let ticket = ((queue >> 16) as u16).wrapping_sub(1);
        while queue as u16 != ticket {
            futex::wait(&self.queue, queue, channel(ticket), None);
            queue = self.queue.load(Relaxed);
        }
    }

    fn leave_queue(&self) {
        let serve_next =
            |queue: u32| queue & !(TICKET - 1) | u32::from((queue as u16).wrapping_add(1));
        let (Ok(before) | Err(before)) =
            self.queue.fetch_update(Relaxed, Relaxed, |queue| Some(serve_next(queue)));
        let next = serve_next(before) as u16;
        if next != (before >> 16) as u16 {
            futex::wake(&self.queue, channel(next));
        }
    }
}

/// The futex channel of a ticket, so that serving it wakes one sleeper in 32 and not all.
fn channel(ticket: u16) -> u32 {
    1 << (ticket % 32)
}
