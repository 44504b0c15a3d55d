//! PostgreSQL's spinlock: test and set, spin a thousand times, then sleep for a millisecond.

use std::time::Duration;
use std::{hint, thread};

use quietline_sync::atomic::AtomicU32;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};

const SPINS_PER_DELAY: usize = 1000;
const DELAY: Duration = Duration::from_millis(1);

#[inline]
pub(crate) fn with_spinlock<R>(word: &AtomicU32, body: impl FnOnce() -> R) -> R {
    // Acquire pairs with the release below.
    if word.swap(1, Acquire) != 0 {
        contend(word);
    }
    let result = body();
    word.store(0, Release);
    result
}

#[cold]
fn contend(word: &AtomicU32) {
    loop {
        for _ in 0..SPINS_PER_DELAY {
            if word.load(Relaxed) == 0 && word.swap(1, Acquire) == 0 {
                return;
            }
            hint::spin_loop();
        }
        thread::sleep(DELAY);
    }
}
