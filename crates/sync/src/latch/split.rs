//! The slots of a [`SplitLatch`](crate::SplitLatch), after Dice and Kogan's BRAVO (2019).
//!
//! Each processor has a slot: a line of *seats*. A reader takes a seat with one compare-and-swap and
//! leaves it with a plain store, which costs half of what counting in and out would. A slot has many
//! seats because a reader that is preempted keeps its own. One that finds them all taken goes through
//! the raw latch.
//!
//! | A seat is | Who changes that | To |
//! |---|---|---|
//! | `CLOSED` | whoever opens the slots, under the raw latch | `FREE` |
//! | `FREE` | a reader; a writer, under the raw latch held exclusively | `TAKEN`; `CLOSED` |
//! | `TAKEN` | its reader | `FREE` |
//!
//! A seat's word alone decides whether a reader may enter there. So exclusion needs no fence, and
//! `open_seats` and `diverted` are only hints to readers.

use std::cell::Cell;
use std::sync::atomic::compiler_fence;
use std::time::Duration;

use super::sealed::Protocol;
use crate::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::atomic::{AtomicU32, AtomicU64, fence};
use crate::shim::{EVERYONE, futex};
use crate::waits::Wait;
use crate::{Backoff, Padded, os};

const SLOTS: usize = if cfg!(loom) { 1 } else { 64 };
/// In each slot: 128 bytes of them.
const SEATS: usize = if cfg!(loom) { 2 } else { 32 };

const CLOSED: u32 = 0;
const FREE: u32 = 1;
const TAKEN: u32 = 2;

/// The slots stay closed for this many times as long as closing them took, so writers lose at most 2%.
const REST_FACTOR: u64 = 50;
/// And at least for this many nanoseconds, since the cache misses that each change of mode causes
/// the readers are not in that time.
const MIN_REST: u64 = if cfg!(loom) { 0 } else { 200_000 };
/// One reader that holds on for a minute must not keep the slots closed for an hour.
const MAX_REST: u64 = if cfg!(loom) { 0 } else { 2_000_000_000 };
/// Once in this many reads a thread looks at the clock if the slots are closed, or else at which
/// processor it is on. It is prime, so that a thread that reads several latches in turn comes to each.
const READS_PER_LOOK: u32 = if cfg!(loom) { 1 } else { 509 };
/// The longest that a writer sleeps without looking at the seat again. See [`order_for_wake_up`].
const NAP: Duration = Duration::from_millis(10);

thread_local! {
    /// The seat that the thread last found free, in the slot of the processor that it was on.
    static SEAT: Cell<u32> = const { Cell::new(0) };
    static READS_TO_GO: Cell<u32> = const { Cell::new(READS_PER_LOOK) };
}

/// The [`Bypass`](crate::Bypass) of a [`SplitLatch`](crate::SplitLatch): its slots.
#[derive(Debug)]
#[repr(C)]
pub struct Split {
    slots: [Padded<[AtomicU32; SEATS]>; SLOTS],
    mode: Padded<Mode>,
}

#[derive(Debug, Default)]
#[repr(C)]
struct Mode {
    /// How many seats are open: a power of two, or zero. Whoever opens them sets it from the machine.
    open_seats: AtomicU32,
    /// Whether readers should pass the open seats by. If the writer that asked gives up, they clear it.
    diverted: AtomicU32,
    /// Whether the writer sleeps on a seat.
    sleeping: AtomicU32,
    /// The seats stay closed until the system's monotonic clock shows this.
    rest_until: AtomicU64,
}

#[inline]
fn is_time_to_look() -> bool {
    let reads = READS_TO_GO.get();
    READS_TO_GO.set(if reads == 1 { READS_PER_LOOK } else { reads - 1 });
    reads == 1
}

/// Stands between a reader's leaving its seat and its look at `sleeping`.
///
/// A real fence would cost as much as taking the seat. Without one, the writer misses its wake-up if
/// the reader's store is still unseen after the writer has set `sleeping`, fenced and entered the
/// kernel. Nothing forbids that, so the writer sleeps for a [`NAP`] at most. A model has no clock, and
/// gets the fence.
#[inline]
fn order_for_wake_up() {
    if cfg!(loom) { fence(SeqCst) } else { compiler_fence(SeqCst) }
}

impl Split {
    #[inline]
    #[cfg_attr(loom, allow(clippy::modulo_one, reason = "the models have one slot"))]
    fn seat(&self, index: u32) -> &AtomicU32 {
        &self.slots[index as usize / SEATS % SLOTS][index as usize % SEATS]
    }

    fn first(&self, seats: u32) -> impl Iterator<Item = &AtomicU32> {
        self.slots.iter().flat_map(|slot| slot.iter()).take(seats as usize)
    }

    /// Release passes the last writer's work on to the readers that `take` a seat.
    fn open(&self, seats: u32) {
        let closed = self.first(seats).filter(|seat| seat.load(Relaxed) == CLOSED);
        closed.for_each(|seat| seat.store(FREE, Release));
    }

    #[cold]
    fn open_if_rested(&self) {
        if self.mode.diverted.load(Relaxed) != 0 {
            self.mode.diverted.store(0, Relaxed);
        }
        let slots = if cfg!(loom) { SLOTS } else { os::hardware_threads() };
        let seats = (slots.next_power_of_two().min(SLOTS) * SEATS) as u32;
        if self.mode.open_seats.load(Relaxed) == 0
            && os::monotonic_nanos() >= self.mode.rest_until.load(Relaxed)
            && self.mode.open_seats.compare_exchange(0, seats, Relaxed, Relaxed).is_ok()
        {
            self.open(seats);
        }
    }

    #[inline]
    #[cfg_attr(feature = "trace", track_caller)]
    fn take(&self, index: u32) -> bool {
        // Pairs with `open` and `leave`.
        self.seat(index).compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok()
    }

    /// Takes any free seat of the present processor's.
    #[cold]
    fn find_seat(&self, mask: u32) -> Option<u32> {
        let first = if cfg!(loom) { 0 } else { os::processor() }.wrapping_mul(SEATS as u32);
        let is_taken_now =
            |seat: &u32| self.seat(seat & mask).load(Relaxed) == FREE && self.take(seat & mask);
        let seat = (0..SEATS as u32).map(|place| first + place).find(is_taken_now);
        SEAT.set(seat.unwrap_or(first));
        seat.map(|seat| seat & mask)
    }

    /// Closes a seat once its reader has left, and says whether it did.
    fn close_seat(&self, seat: &AtomicU32, wait: &mut Option<&mut Wait>) -> bool {
        let mut backoff = Backoff::new();
        // Pairs with `leave`.
        while seat.compare_exchange(FREE, CLOSED, Acquire, Relaxed) == Err(TAKEN) {
            let Some(wait) = wait else { return false };
            if backoff.spin() {
                continue;
            }
            if wait.is_over() {
                return false;
            }
            self.mode.sleeping.store(1, Relaxed);
            // Pairs with `order_for_wake_up`.
            fence(SeqCst);
            wait.nap(seat, TAKEN, NAP);
            self.mode.sleeping.store(0, Relaxed);
        }
        true
    }

    #[cold]
    fn wake_writer(seat: &AtomicU32) {
        futex::wake(seat, EVERYONE);
    }
}

impl Protocol for Split {
    type Pass = u32;

    #[cfg(not(loom))]
    const CLOSED: Split = Split {
        slots: [const { Padded::new([const { AtomicU32::new(CLOSED) }; SEATS]) }; SLOTS],
        mode: Padded::new(Mode {
            open_seats: AtomicU32::new(0),
            diverted: AtomicU32::new(0),
            sleeping: AtomicU32::new(0),
            rest_until: AtomicU64::new(0),
        }),
    };

    #[cfg(loom)]
    fn closed() -> Split {
        Split { slots: Default::default(), mode: Padded::default() }
    }

    #[inline]
    #[cfg_attr(feature = "trace", track_caller)]
    fn enter(&self) -> Option<u32> {
        let mask = self.mode.open_seats.load(Relaxed).checked_sub(1)?;
        if self.mode.diverted.load(Relaxed) != 0 {
            return None;
        }
        let index = SEAT.get() & mask;
        if !is_time_to_look() && self.take(index) { Some(index) } else { self.find_seat(mask) }
    }

    #[inline]
    fn leave(&self, index: u32) {
        let seat = self.seat(index);
        // Pairs with `take` and `close_seat`.
        seat.store(FREE, Release);
        order_for_wake_up();
        if self.mode.sleeping.load(Relaxed) != 0 {
            Split::wake_writer(seat);
        }
    }

    #[inline]
    fn offer(&self) {
        if is_time_to_look() {
            self.open_if_rested();
        }
    }

    #[inline]
    fn is_open(&self) -> bool {
        self.mode.open_seats.load(Relaxed) != 0
    }

    fn divert(&self) {
        if self.is_open() {
            self.mode.diverted.store(1, Relaxed);
        }
    }

    fn close(&self, mut wait: Option<&mut Wait>) -> bool {
        let (began, seats) = (os::monotonic_nanos(), self.mode.open_seats.swap(0, Relaxed));
        if !self.first(seats).all(|seat| self.close_seat(seat, &mut wait)) {
            self.mode.open_seats.store(seats, Relaxed);
            self.open(seats);
            return false;
        }
        let now = os::monotonic_nanos();
        let rest = (now - began).saturating_mul(REST_FACTOR).clamp(MIN_REST, MAX_REST);
        self.mode.rest_until.store(now + rest, Relaxed);
        true
    }

    fn has_readers(&self) -> bool {
        self.first(u32::MAX).any(|seat| seat.load(Relaxed) == TAKEN)
    }
}
