//! Models of the latches. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use std::sync::Arc;
use std::time::Instant;

use loom::thread;
use quietline_sync::atomic::{AtomicU64, Ordering::Relaxed};
use quietline_sync::{Latch, LatchWriteGuard, Signal, VersionLatch};

/// Runs `parts` as threads over one shared value, in every order with up to `preemptions`.
fn model<T: Default + Send + Sync + 'static>(
    preemptions: usize,
    parts: &'static [fn(&T)],
    check: fn(&T),
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let shared = Arc::new(T::default());
        let spawn = |part: &'static fn(&T)| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || part(&shared))
        };
        let others: Vec<_> = parts[1..].iter().map(spawn).collect();
        parts[0](&shared);
        others.into_iter().for_each(|other| other.join().unwrap());
        check(&shared);
    });
}

fn add(latch: &Latch<u32>) {
    *latch.write() += 1;
}

fn look(latch: &Latch<u32>) {
    assert!(*latch.read() <= 3);
}

fn free_at<const N: u32>(latch: &Latch<u32>) {
    assert_eq!(*latch.try_write().expect("nothing is left behind"), N);
}

#[test]
fn writers_exclude_each_other_and_all_are_woken() {
    model(3, &[add, add, add], free_at::<3>);
}

#[test]
fn a_reader_and_two_writers_never_overlap() {
    model(3, &[add, look, add], free_at::<2>);
}

#[test]
fn a_writer_waits_for_every_reader() {
    model(3, &[look, add, look], free_at::<1>);
}

#[test]
fn no_writer_comes_between_a_write_and_its_downgrade() {
    fn downgrade(latch: &Latch<u32>) {
        let mut guard = latch.write();
        *guard += 1;
        let written = *guard;
        assert_eq!(*LatchWriteGuard::downgrade(guard), written);
    }
    model(2, &[downgrade, add, look], free_at::<2>);
}

#[test]
fn a_writer_that_gives_up_strands_nobody() {
    fn give_up(latch: &Latch<u32>) {
        drop(latch.try_write_until(Instant::now()));
    }
    model(3, &[look, give_up, add], free_at::<1>);
}

#[derive(Default)]
struct Pair {
    latch: VersionLatch,
    words: [AtomicU64; 2],
}

impl Pair {
    fn load(&self) -> [u64; 2] {
        [self.words[0].load(Relaxed), self.words[1].load(Relaxed)]
    }

    fn bump(&self) {
        let _guard = self.latch.exclusive();
        for word in &self.words {
            word.store(word.load(Relaxed) + 1, Relaxed);
        }
    }

    fn read_optimistically(&self) {
        let version = self.latch.optimistic();
        let [a, b] = self.load();
        assert!(a == b || !self.latch.validate(version));
    }

    fn read_shared(&self) {
        let _guard = self.latch.shared();
        let [a, b] = self.load();
        assert_eq!(a, b);
    }
}

#[test]
fn a_torn_optimistic_read_never_validates() {
    model(4, &[Pair::bump, Pair::read_optimistically], |pair| assert_eq!(pair.load(), [1, 1]));
}

#[test]
fn version_latch_modes_exclude_each_other_and_all_are_woken() {
    model(2, &[Pair::bump, Pair::read_shared, Pair::bump], |pair| assert_eq!(pair.load(), [2, 2]));
}

#[test]
fn a_signal_is_never_lost_and_carries_its_news() {
    type News = (Signal, AtomicU64);
    fn tell((signal, news): &News) {
        news.store(1, Relaxed);
        signal.raise();
    }
    fn hear((signal, news): &News) {
        assert!(signal.wait(None));
        assert_eq!(news.load(Relaxed), 1);
    }
    model(4, &[hear, tell], |_| {});
}
