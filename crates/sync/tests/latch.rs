//! The latches on real threads.
#![cfg(not(loom))]

use std::thread;
use std::time::Duration;

use quietline_sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use quietline_sync::{Latch, VersionLatch};

#[test]
fn many_threads_keep_a_pair_equal() {
    let latch = Latch::new((0u64, 0u64));
    thread::scope(|scope| {
        for _ in 0..48 {
            scope.spawn(|| {
                for round in 0..4000 {
                    if round % 4 == 0 {
                        let mut pair = latch.write();
                        pair.0 += 1;
                        if round % 400 == 0 {
                            thread::yield_now();
                        }
                        pair.1 += 1;
                    } else {
                        let pair = latch.read();
                        assert_eq!(pair.0, pair.1);
                    }
                }
            });
        }
    });
    assert_eq!(*latch.read(), (48_000, 48_000));
}

/// Returns only if `victim` gets through while four threads do nothing but `flood`.
fn gets_through(flood: impl Fn() + Sync, victim: impl Fn()) {
    let (done, floods) = (AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    flood();
                    floods.fetch_add(1, Relaxed);
                }
            });
        }
        while floods.load(Relaxed) < 8 {
            thread::yield_now();
        }
        (0..10).for_each(|_| victim());
        done.store(true, Relaxed);
    });
}

fn hold<G>(_guard: G) {
    thread::sleep(Duration::from_micros(200));
}

#[test]
fn neither_side_starves() {
    let latch = Latch::new(0);
    gets_through(|| hold(latch.read()), || *latch.write() += 1);
    gets_through(|| hold(latch.write()), || *latch.write() += 1);
    gets_through(|| hold(latch.write()), || assert_eq!(*latch.read(), 20));
}

#[test]
fn a_timed_acquire_gives_up_and_leaves_no_mark() {
    let latch = Latch::new(());
    let brief = Duration::from_millis(5);
    let reader = latch.read();
    assert!(latch.try_write_for(brief).is_none());
    assert!(latch.try_read().is_some());
    drop(reader);
    let writer = latch.write();
    assert!(latch.try_read_for(brief).is_none() && latch.try_write_for(brief).is_none());
    drop(writer);
    assert!(latch.try_write().is_some());
}

#[test]
fn only_a_writer_ends_a_version() {
    let latch = VersionLatch::default();
    let version = latch.optimistic();
    let shared = latch.shared();
    assert!(latch.validate(version) && latch.try_exclusive().is_none());
    drop(shared);
    let exclusive = latch.upgrade(version).unwrap();
    assert!(!latch.validate(version) && latch.try_optimistic().is_err());
    drop(exclusive);
    assert!(!latch.validate(version));
    assert!(latch.upgrade(version).is_none() && latch.share(version).is_none());
}

#[test]
fn shared_guards_past_the_limit_wait_their_turn() {
    let latch = VersionLatch::default();
    let version = latch.optimistic();
    let guards: Vec<_> = (0..255).map(|_| latch.shared()).collect();
    thread::scope(|scope| {
        scope.spawn(|| drop(latch.shared()));
        hold(guards);
    });
    assert!(latch.validate(version) && latch.try_exclusive().is_some());
}
