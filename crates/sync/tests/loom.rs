//! Models of the latches. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use std::sync::Arc;
use std::time::Instant;

use loom::thread;
use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use quietline_sync::{
    Bypass, Guarded, Latch, Signal, Split, SplitLatch, VersionLatch, Whole, WriteGuard,
};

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

fn add<B: Bypass>(latch: &Guarded<B, u32>) {
    *latch.write() += 1;
}

fn look<B: Bypass>(latch: &Guarded<B, u32>) {
    assert!(*latch.read() <= 3);
}

fn give_up<B: Bypass>(latch: &Guarded<B, u32>) {
    drop(latch.try_write_until(Instant::now()));
}

fn downgrade<B: Bypass>(latch: &Guarded<B, u32>) {
    let mut guard = latch.write();
    *guard += 1;
    let written = *guard;
    assert_eq!(*WriteGuard::downgrade(guard), written);
}

fn free_at<B: Bypass, const N: u32>(latch: &Guarded<B, u32>) {
    assert_eq!(*latch.try_write().expect("nothing is left behind"), N);
}

#[test]
fn writers_exclude_each_other_and_all_are_woken() {
    model(3, &[add, add, add], free_at::<Whole, 3>);
}

#[test]
fn a_reader_and_two_writers_never_overlap() {
    model(3, &[add, look, add], free_at::<Whole, 2>);
}

#[test]
fn a_writer_waits_for_every_reader() {
    model(3, &[look, add, look], free_at::<Whole, 1>);
}

#[test]
fn no_writer_comes_between_a_write_and_its_downgrade() {
    model(2, &[downgrade, add, look], free_at::<Whole, 2>);
}

#[test]
fn a_writer_that_gives_up_strands_nobody() {
    model(3, &[look, give_up, add], free_at::<Whole, 1>);
}

#[test]
fn a_reader_that_gives_up_strands_nobody() {
    fn glance(latch: &Latch<u32>) {
        assert!(latch.try_read_until(Instant::now()).is_none_or(|value| *value <= 2));
    }
    model(2, &[add, glance, add], free_at::<Whole, 2>);
}

#[test]
fn a_watcher_is_woken_and_strands_nobody() {
    fn watch(latch: &Latch<u32>) {
        drop(latch.write_or_wait());
    }
    model(2, &[add, watch, look], free_at::<Whole, 1>);
    model(2, &[look, watch, give_up], free_at::<Whole, 0>);
}

#[test]
fn a_watcher_never_takes_an_earlier_release_for_that_of_the_present_holder() {
    type Tenures = (Latch<()>, [AtomicU64; 2]);
    /// Watches if the latch is taken; else holds it, with a count that is odd meanwhile.
    fn serve<const OWN: usize>((latch, counts): &Tenures) {
        let other = &counts[1 - OWN];
        let before = other.load(Acquire);
        let guard = latch.write_or_wait();
        assert!(before % 2 == 0 || other.load(Relaxed) > before);
        if guard.is_some() {
            (0..2).for_each(|_| _ = counts[OWN].fetch_add(1, Release));
        }
    }
    fn twice<const OWN: usize>(tenures: &Tenures) {
        (0..2).for_each(|_| serve::<OWN>(tenures));
    }
    model(3, &[twice::<0>, twice::<1>], |(latch, _)| assert!(latch.try_write().is_some()));
}

/// In a model, each read through the raw latch splits it, so the second goes through a slot.
fn look_twice(latch: &SplitLatch<u32>) {
    (0..2).for_each(|_| look(latch));
}

#[test]
fn revocation_waits_for_the_slots_and_a_new_split_shows_the_write() {
    fn look_thrice(latch: &SplitLatch<u32>) {
        (0..3).for_each(|_| look(latch));
    }
    model(4, &[look_thrice, add], free_at::<Split, 1>);
    model(2, &[look_twice, add, look], free_at::<Split, 1>);
    model(2, &[look_twice, downgrade, add], free_at::<Split, 2>);
}

#[test]
fn a_revocation_that_gives_up_leaves_the_slots_to_the_next_writer() {
    model(2, &[look_twice, give_up, add], free_at::<Split, 1>);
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
