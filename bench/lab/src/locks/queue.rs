//! The queue of sleepers that both of PostgreSQL's locks have, linked through a table of threads.

use std::sync::LazyLock;

use parking_lot::Mutex;
use quietline_sync::atomic::Ordering::{Relaxed, SeqCst};
use quietline_sync::atomic::{AtomicBool, AtomicU32};
use quietline_sync::{Padded, Signal};

use super::with_spinlock;
use crate::options::MAX_THREADS;

/// Threads are numbered from one, which leaves zero to end a list.
const NOBODY: u32 = 0;
/// The workers, and as many again for the threads around them.
const THREADS: u32 = 2 * MAX_THREADS as u32;
/// In `Queue::tail`: threads were woken and have not tried again yet, so releases wake no more.
const WAKING: u32 = 1 << 31;

#[derive(Default)]
struct Waiter {
    next: AtomicU32,
    exclusive: AtomicBool,
    semaphore: Signal,
}

static WAITERS: LazyLock<Vec<Padded<Waiter>>> =
    LazyLock::new(|| (0..=THREADS).map(|_| Padded::default()).collect());
static UNUSED: LazyLock<Mutex<Vec<u32>>> = LazyLock::new(|| Mutex::new((1..=THREADS).collect()));

struct Number(u32);

impl Drop for Number {
    fn drop(&mut self) {
        UNUSED.lock().push(self.0);
    }
}

fn own_number() -> u32 {
    thread_local! {
        static OWN: Number = Number(UNUSED.lock().pop().expect("the options bound the threads"));
    }
    OWN.with(|number| number.0)
}

fn waiter(number: u32) -> &'static Waiter {
    &WAITERS[number as usize]
}

/// Sleeps until a release has taken this thread from its queue.
pub(super) fn sleep() {
    waiter(own_number()).semaphore.wait(None);
}

#[derive(Default)]
pub(super) struct Queue {
    spinlock: AtomicU32,
    head: AtomicU32,
    tail: AtomicU32,
}

/// A queue under its spinlock.
pub(super) struct Locked<'a>(&'a Queue);

/// A list of threads that were taken from a queue.
#[must_use]
pub(super) struct Chosen(u32);

impl Queue {
    #[inline]
    pub fn with<R>(&self, body: impl FnOnce(Locked) -> R) -> R {
        with_spinlock(&self.spinlock, || body(Locked(self)))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        // Pairs with the fence between joining the queue and trying the lock again.
        self.head.load(SeqCst) == NOBODY
    }
}

impl Locked<'_> {
    /// Puts this thread last.
    pub fn join(&self, exclusive: bool) {
        let (own, tail) = (own_number(), self.0.tail.load(Relaxed));
        waiter(own).exclusive.store(exclusive, Relaxed);
        waiter(own).next.store(NOBODY, Relaxed);
        self.link_after(tail & !WAKING).store(own, Relaxed);
        self.0.tail.store(own | tail & WAKING, Relaxed);
    }

    /// Takes this thread out, unless a release has done so.
    pub fn leave(&self) -> bool {
        let (own, mut previous) = (own_number(), NOBODY);
        loop {
            match self.link_after(previous).load(Relaxed) {
                NOBODY => return false,
                next if next == own => break,
                next => previous = next,
            }
        }
        let next = waiter(own).next.load(Relaxed);
        self.link_after(previous).store(next, Relaxed);
        if next == NOBODY {
            self.0.tail.store(previous | self.0.tail.load(Relaxed) & WAKING, Relaxed);
        }
        true
    }

    /// Lets releases wake threads again. A woken thread calls this before it tries the lock.
    pub fn woke(&self) {
        self.0.tail.store(self.0.tail.load(Relaxed) & !WAKING, Relaxed);
    }

    /// Takes out the first thread, and with a reader the readers right behind it.
    #[inline]
    pub fn choose(&self) -> Chosen {
        let first = self.0.head.load(Relaxed);
        if first == NOBODY || self.0.tail.load(Relaxed) & WAKING != 0 {
            return Chosen::NONE;
        }
        let reads = |number| number != NOBODY && !waiter(number).exclusive.load(Relaxed);
        let (mut last, mut rest) = (first, waiter(first).next.load(Relaxed));
        while reads(last) && reads(rest) {
            (last, rest) = (rest, waiter(rest).next.load(Relaxed));
        }
        waiter(last).next.store(NOBODY, Relaxed);
        self.0.head.store(rest, Relaxed);
        let tail = if rest == NOBODY { NOBODY } else { self.0.tail.load(Relaxed) };
        self.0.tail.store(tail | WAKING, Relaxed);
        Chosen(first)
    }

    fn link_after(&self, number: u32) -> &AtomicU32 {
        if number == NOBODY { &self.0.head } else { &waiter(number).next }
    }
}

impl Chosen {
    pub const NONE: Chosen = Chosen(NOBODY);

    #[inline]
    pub fn wake(mut self) {
        while self.0 != NOBODY {
            let woken = waiter(self.0);
            self.0 = woken.next.load(Relaxed);
            woken.semaphore.raise();
        }
    }
}
