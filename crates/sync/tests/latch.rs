//! Both latches on real threads.
#![cfg(not(loom))]

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use quietline_sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use quietline_sync::{
    Bypass, Guarded, Latch, RawLatch, SplitLatch, WaitStats, WriteGuard, wait_stats,
};

const BRIEF: Duration = Duration::from_millis(5);

macro_rules! for_both_latches {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn latch() {
                super::$test::<quietline_sync::Whole>();
            }

            #[test]
            fn split_latch() {
                super::$test::<quietline_sync::Split>();
            }
        }
    )*};
}

for_both_latches!(
    every_kind_of_acquire_keeps_a_pair_equal,
    neither_side_starves,
    a_timed_acquire_gives_up_and_leaves_no_mark,
    watchers_return_once_the_holder_has_left_even_if_another_has_come,
    a_recursive_acquire_panics_in_a_debug_build,
);

/// Reads often enough that a split latch splits.
fn settle<B: Bypass, T>(latch: &Guarded<B, T>) {
    thread::sleep(BRIEF);
    (0..2000).for_each(|_| drop(latch.read()));
}

fn stats(name: &str) -> WaitStats {
    wait_stats().into_iter().find(|stats| stats.name.ends_with(name)).unwrap_or_default()
}

fn every_kind_of_acquire_keeps_a_pair_equal<B: Bypass>() {
    for (threads, reads_per_write) in [(48, 3), (8, 2000)] {
        let (latch, writes) = (Guarded::<B, _>::new((0u64, 0u64)), AtomicU64::new(0));
        let work = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..400_000 / threads {
                let (pause, patience) = (random.u32(..400) == 0, BRIEF / random.u32(1..5000));
                if random.u32(..=reads_per_write) > 0 {
                    let pair = match random.u8(..8) {
                        0 => latch.try_read(),
                        1 => latch.try_read_for(patience),
                        _ => Some(latch.read()),
                    };
                    let Some(pair) = pair else { continue };
                    let first = std::hint::black_box(pair.0);
                    pause.then(thread::yield_now);
                    assert_eq!(first, std::hint::black_box(&*pair).1);
                    continue;
                }
                let pair = match random.u8(..8) {
                    0 => latch.try_write(),
                    1 => latch.try_write_for(patience),
                    2 => latch.write_or_wait(),
                    _ => Some(latch.write()),
                };
                let Some(mut pair) = pair else { continue };
                pair.0 += 1;
                pause.then(thread::yield_now);
                pair.1 += 1;
                writes.fetch_add(1, Relaxed);
                if random.bool() {
                    let written = *pair;
                    assert_eq!(*WriteGuard::downgrade(pair), written);
                }
            }
        };
        thread::scope(|scope| (0..threads).for_each(|seed| _ = scope.spawn(move || work(seed))));
        let writes = writes.into_inner();
        assert!(writes > 0 && !latch.is_locked());
        assert_eq!(*latch.try_write().unwrap(), (writes, writes));
    }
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

fn neither_side_starves<B: Bypass>() {
    let latch = Guarded::<B, _>::new(0);
    settle(&latch);
    gets_through(|| hold(latch.read()), || *latch.write() += 1);
    gets_through(|| hold(latch.write()), || *latch.write() += 1);
    gets_through(|| hold(latch.write_or_wait()), || *latch.write() += 1);
    gets_through(|| hold(latch.write()), || assert_eq!(*latch.read(), 30));
    gets_through(|| hold(latch.write()), || drop(latch.write_or_wait()));
    gets_through(|| hold(latch.read()), || drop(latch.write_or_wait()));
}

fn a_timed_acquire_gives_up_and_leaves_no_mark<B: Bypass>() {
    let latch = Guarded::<B, _>::new(());
    settle(&latch);
    let reader = latch.read();
    for _ in 0..2 {
        assert!(latch.try_write_for(BRIEF).is_none() && latch.try_write().is_none());
        assert!(latch.try_read().is_some() && latch.is_locked());
    }
    drop(reader);
    let writer = latch.try_write_for(Duration::MAX);
    assert!(latch.try_read_for(BRIEF).is_none() && latch.try_write_for(BRIEF).is_none());
    drop(writer);
    assert!(latch.try_write().is_some());
}

fn watchers_return_once_the_holder_has_left_even_if_another_has_come<B: Bypass>() {
    let name = format!("watched {}", std::any::type_name::<B>()).leak();
    let (latch, left) = (Guarded::<B, _>::named(name, ()), AtomicBool::new(false));
    let returned = Barrier::new(5);
    thread::scope(|scope| {
        let first = latch.write_or_wait().expect("it is free");
        for _ in 0..4 {
            scope.spawn(|| {
                let seen = (latch.write_or_wait().is_none(), left.load(Relaxed));
                returned.wait();
                assert_eq!(seen, (true, true));
            });
        }
        while stats(name).contended < 4 {
            thread::yield_now();
        }
        left.store(true, Relaxed);
        drop(first);
        let _second = latch.write();
        returned.wait();
    });
}

fn a_recursive_acquire_panics_in_a_debug_build<B: Bypass>() {
    let latch = Guarded::<B, _>::named("nested", ());
    let refused = |again: &dyn Fn()| {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(again)).unwrap_err();
        assert!(panic.downcast::<String>().unwrap().contains("holds the latch \"nested\""));
    };
    if cfg!(debug_assertions) {
        settle(&latch);
        refused(&|| drop((latch.read(), latch.read())));
        refused(&|| drop((latch.read(), latch.write())));
        refused(&|| drop((latch.try_write(), latch.read())));
        refused(&|| drop((latch.write(), latch.write_or_wait())));
    }
    // What cannot wait for ever is allowed, and the panics have left nothing held.
    assert!(matches!((latch.read(), latch.try_read()), (_, Some(_))));
    assert!(latch.try_write().is_some());

    let mut latch = Guarded::<B, _>::new(1);
    std::mem::forget(latch.write());
    latch = Guarded::new(2);
    assert_eq!(*latch.read(), 2);
}

#[test]
fn waits_are_counted_by_name_or_type_and_outlive_their_threads() {
    struct Ledger;
    let (named, unnamed) = ([(); 2].map(|()| Latch::named("counted", ())), Latch::new(Ledger));
    (0..100).for_each(|_| drop(named[0].write()));
    let held = (named[0].write(), named[1].write(), unnamed.write());
    assert!(named[0].try_read().is_none());
    assert_eq!(stats("counted").contended, 0);

    thread::scope(|scope| {
        let wait = || named.iter().all(|latch| latch.try_read_for(BRIEF * 10).is_none());
        assert!(scope.spawn(wait).join().unwrap());
    });
    assert!(unnamed.try_write_for(BRIEF).is_none());
    drop(held);
    let counted = stats("counted");
    assert!(counted.contended == 2 && counted.sleeps >= 1 && counted.waited > Duration::ZERO);
    assert_eq!(stats("::Ledger").contended, 1);
}

#[test]
fn a_writer_waits_for_each_of_more_readers_than_the_slots_have_seats() {
    let latch = SplitLatch::new(());
    for last_to_leave in [0, 1, 31, 32, 2999] {
        settle(&latch);
        let mut readers: Vec<_> = (0..3000).map(|_| latch.try_read().unwrap()).collect();
        let last = readers.swap_remove(last_to_leave);
        drop(readers);
        assert!(latch.is_locked() && latch.try_write_for(BRIEF).is_none());
        drop(last);
        assert!(!latch.is_locked() && latch.try_write().is_some());
    }
}

#[test]
fn the_raw_latch_serves_lock_api() {
    let lock = lock_api::RwLock::<RawLatch, _>::new((1, 2));
    let second = lock_api::RwLockReadGuard::map(lock.read(), |pair| &pair.1);
    assert!(*second == 2 && lock.try_write_for(BRIEF).is_none());
    drop(second);
    assert!(lock.try_write().is_some() && size_of::<Latch<()>>() == 16);
}
