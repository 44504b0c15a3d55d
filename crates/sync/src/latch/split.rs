//! The slots of a [`SplitLatch`](crate::SplitLatch), after Dice and Kogan's BRAVO (2019).
//!
//! A slot's word alone decides whether a reader may enter there, and a writer closes each with an
//! atomic operation. So neither side needs a fence, and `width` is only a hint to readers.
//!
//! The slots are opened under the raw latch held shared, and closed under it held exclusively.

use std::cell::Cell;

use super::sealed::Protocol;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64};
use crate::shim::{EVERYONE, futex};
use crate::waits::Wait;
use crate::{Backoff, Padded, os};

const SLOTS: usize = if cfg!(loom) { 2 } else { 64 };

/// Readers may enter through this slot.
const OPEN: u32 = 1;
/// The writer sleeps until the count is zero.
const DRAINING: u32 = 1 << 1;
/// The unit of the count of readers: those inside, and those about to back out.
const READER: u32 = 1 << 2;
const READERS: u32 = !(READER - 1);
/// The top bit of the count. Only leaked guards can reach it; then readers take the raw latch.
const OVERFLOW: u32 = 1 << 31;

/// The slots stay closed for this many times as long as closing them took, so writers lose at most 2%.
const REST_FACTOR: u64 = 50;
/// And at least for this many nanoseconds, since the cache misses that each change of mode causes
/// the readers are not in that time.
const MIN_REST: u64 = if cfg!(loom) { 0 } else { 200_000 };
/// One reader that holds on for a minute must not keep the slots closed for an hour.
const MAX_REST: u64 = if cfg!(loom) { 0 } else { 2_000_000_000 };
/// A thread looks at the clock once in this many reads through the raw latch. It is prime, so that
/// a thread that reads several latches in turn comes to each.
const READS_PER_LOOK: u32 = if cfg!(loom) { 1 } else { 509 };

thread_local! {
    /// The processor that the thread last found itself on. It looks again when it meets another reader.
    static PROCESSOR: Cell<u32> = const { Cell::new(0) };
    static READS_TO_GO: Cell<u32> = const { Cell::new(READS_PER_LOOK) };
}

/// The [`Bypass`](crate::Bypass) of a [`SplitLatch`](crate::SplitLatch): its slots.
#[derive(Debug)]
#[repr(C)]
pub struct Split {
    slots: [Padded<AtomicU32>; SLOTS],
    mode: Padded<Mode>,
}

#[derive(Debug, Default)]
#[repr(C)]
struct Mode {
    /// How many slots are open: a power of two, or zero. Whoever opens them sets it from the machine.
    width: AtomicU32,
    /// They stay closed until the system's monotonic clock shows this.
    rest_until: AtomicU64,
}

impl Split {
    fn first(&self, width: u32) -> &[Padded<AtomicU32>] {
        &self.slots[..SLOTS.min(width as usize)]
    }

    /// Release passes the last writer's work on to the readers that `enter`.
    fn open(&self, width: u32) {
        self.first(width).iter().for_each(|slot| _ = slot.fetch_or(OPEN, Release));
    }

    #[cold]
    fn open_if_rested(&self) {
        READS_TO_GO.set(READS_PER_LOOK);
        let width = if cfg!(loom) { SLOTS } else { os::hardware_threads() };
        let width = width.next_power_of_two().min(SLOTS) as u32;
        if self.mode.width.load(Relaxed) == 0
            && os::monotonic_nanos() >= self.mode.rest_until.load(Relaxed)
            && self.mode.width.compare_exchange(0, width, Relaxed, Relaxed).is_ok()
        {
            self.open(width);
        }
    }

    /// Decides about a reader that found its slot closed or in use.
    #[cold]
    fn enter_slowly(&self, index: usize, before: u32) -> Option<usize> {
        PROCESSOR.set(if cfg!(loom) { 0 } else { os::processor() });
        if before & (OPEN | OVERFLOW) == OPEN {
            return Some(index);
        }
        self.leave(index);
        None
    }

    #[cold]
    fn after_reader(slot: &AtomicU32, before: u32) {
        if before & READERS == READER {
            slot.fetch_and(!DRAINING, Relaxed);
            futex::wake(slot, EVERYONE);
        }
    }

    /// Waits until a closed slot is empty, and says whether it is.
    fn drain(slot: &AtomicU32, wait: &mut Option<&mut Wait>) -> bool {
        let mut backoff = Backoff::new();
        // Pairs with `leave`.
        while slot.load(Acquire) & READERS != 0 {
            let Some(wait) = wait else { return false };
            if backoff.spin() {
                continue;
            }
            if wait.is_over() {
                return false;
            }
            let flagged = |word| (word & READERS != 0).then_some(word | DRAINING);
            if let Ok(word) = slot.fetch_update(Relaxed, Relaxed, flagged) {
                wait.sleep(slot, word | DRAINING, EVERYONE);
            }
        }
        true
    }
}

impl Protocol for Split {
    type Pass = usize;

    #[cfg(not(loom))]
    const CLOSED: Split = Split {
        slots: [const { Padded::new(AtomicU32::new(0)) }; SLOTS],
        mode: Padded::new(Mode { width: AtomicU32::new(0), rest_until: AtomicU64::new(0) }),
    };

    #[cfg(loom)]
    fn closed() -> Split {
        Split { slots: Default::default(), mode: Padded::default() }
    }

    #[inline]
    #[cfg_attr(feature = "trace", track_caller)]
    fn enter(&self) -> Option<usize> {
        let mask = self.mode.width.load(Relaxed).checked_sub(1)?;
        let index = (PROCESSOR.get() & mask) as usize % SLOTS;
        // Pairs with `open`.
        match self.slots[index].fetch_add(READER, Acquire) {
            OPEN => Some(index),
            before => self.enter_slowly(index, before),
        }
    }

    #[inline]
    fn leave(&self, index: usize) {
        let slot = &self.slots[index % SLOTS];
        let before = slot.fetch_sub(READER, Release);
        if before & DRAINING != 0 {
            Split::after_reader(slot, before);
        }
    }

    #[inline]
    fn offer(&self) {
        match READS_TO_GO.get() {
            1 => self.open_if_rested(),
            reads => READS_TO_GO.set(reads - 1),
        }
    }

    #[inline]
    fn is_open(&self) -> bool {
        self.mode.width.load(Relaxed) != 0
    }

    fn close(&self, mut wait: Option<&mut Wait>) -> bool {
        let (began, width) = (os::monotonic_nanos(), self.mode.width.swap(0, Relaxed));
        let slots = self.first(width);
        slots.iter().for_each(|slot| _ = slot.fetch_and(!OPEN, Relaxed));
        if !slots.iter().all(|slot| Split::drain(slot, &mut wait)) {
            self.mode.width.store(width, Relaxed);
            self.open(width);
            return false;
        }
        let now = os::monotonic_nanos();
        let rest = (now - began).saturating_mul(REST_FACTOR).clamp(MIN_REST, MAX_REST);
        self.mode.rest_until.store(now + rest, Relaxed);
        true
    }

    fn has_readers(&self) -> bool {
        self.slots.iter().any(|slot| slot.load(Relaxed) & READERS != 0)
    }
}
