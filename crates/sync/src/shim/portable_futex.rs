//! A futex made of mutexes and condition variables, for systems without one and for `loom`.
//!
//! It ignores channels and wakes every sleeper in a bucket, which callers must tolerate anyway.

use std::sync::PoisonError;
use std::time::Instant;

#[cfg(loom)]
use loom::sync::{Condvar, Mutex};
#[cfg(not(loom))]
use std::sync::{Condvar, Mutex};

use super::atomic::{AtomicU32, Ordering::Relaxed};

type Bucket = (Mutex<()>, Condvar);

#[cfg(not(loom))]
fn bucket(word: &AtomicU32) -> &'static Bucket {
    static BUCKETS: [Bucket; 61] = [const { (Mutex::new(()), Condvar::new()) }; 61];
    &BUCKETS[std::ptr::from_ref(word).addr() / 4 % BUCKETS.len()]
}

/// A bucket per word: a wake-up meant for another word would hide a lost one from the model.
#[cfg(loom)]
fn bucket(word: &AtomicU32) -> &'static Bucket {
    loom::lazy_static! {
        static ref BUCKETS: [Bucket; 6] = Default::default();
        static ref WORDS: std::sync::Mutex<Vec<usize>> = Default::default();
    }
    let buckets = &*BUCKETS;
    let address = std::ptr::from_ref(word).addr();
    let mut words = WORDS.lock().unwrap_or_else(PoisonError::into_inner);
    let index = words.iter().position(|&known| known == address);
    &buckets[index.unwrap_or_else(|| {
        words.push(address);
        words.len() - 1
    })]
}

pub(crate) fn wait(word: &AtomicU32, expected: u32, _channels: u32, deadline: Option<Instant>) {
    let (mutex, condvar) = bucket(word);
    let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
    if word.load(Relaxed) != expected {
        return;
    }
    match deadline {
        None => drop(condvar.wait(guard)),
        Some(deadline) => {
            drop(condvar.wait_timeout(guard, deadline.saturating_duration_since(Instant::now())));
        }
    }
}

pub(crate) fn wake(word: &AtomicU32, _channels: u32) {
    let (mutex, condvar) = bucket(word);
    // A sleeper holds the mutex from its check of the word until it sleeps.
    drop(mutex.lock());
    condvar.notify_all();
}
