//! The tracer finds what is shared, tells true from false, and reports nothing else.
#![cfg(not(loom))]

use std::thread;

use quietline_sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use quietline_sync::trace::{self, Place, Recording, Sharing};
use quietline_sync::{Arena, Latch, Padded, VersionLatch};

fn on_another_thread(name: &str, work: impl FnOnce() + Send) {
    thread::scope(|scope| _ = thread::Builder::new().name(name.into()).spawn_scoped(scope, work));
}

#[test]
fn one_counter_is_truly_shared_and_its_source_is_named() {
    let counter = Padded::new(AtomicU64::new(0));
    let report = trace::run(8, 50, |_| || (0..2).for_each(|_| _ = counter.fetch_add(1, Relaxed)));
    let [line] = &report.lines[..] else { panic!("{report}") };
    assert_eq!((report.operations, line.writers, line.sharing), (400, 8, Sharing::True));
    assert_eq!((line.writes_per_operation, line.share_of_operations), (2.0, 1.0));
    assert_eq!(line.sites[0].location.file(), file!());
    assert!(line.place.to_string().ends_with("AtomicU64 + 0") && line.to_pad().is_empty());
    assert!(std::panic::catch_unwind(|| report.assert_quiet()).is_err());
}

#[test]
fn neighbours_in_a_region_are_falsely_shared_and_the_report_says_what_to_pad() {
    let counters = Arena::new(8192).unwrap().region::<AtomicU32>("counters", 32).unwrap();
    let counters = &counters;
    let report =
        trace::run(3, 10, |thread| move || _ = counters[15 + thread].fetch_add(1, Relaxed));
    let at = |offset| Place::Region { name: "counters".into(), offset };
    let [line] = &report.lines[..] else { panic!("{report}") };
    assert_eq!((line.sharing, line.to_pad()), (Sharing::False, vec![&at(64), &at(68)]));
    assert!(report.to_string().contains("wrap in `Padded`: region \"counters\" + 64;"));
}

#[test]
fn a_setting_beside_a_counter_is_falsely_shared_and_only_the_counter_must_move() {
    let pair = Padded::new([AtomicU64::new(0), AtomicU64::new(0)]);
    let recording = Recording::start();
    trace::label("pair", &*pair);
    trace::operation(|| pair[1].store(1, Relaxed));
    on_another_thread("reader", || _ = trace::operation(|| pair[0].load(Relaxed)));
    let report = recording.finish();
    assert_eq!(report.lines[0].sharing, Sharing::False);
    assert_eq!(report.lines[0].to_pad(), [&Place::Value { name: "pair".into(), offset: 8 }]);
}

#[test]
fn a_background_thread_shares_a_line_by_writing_it_and_not_by_looking() {
    let slot = Padded::new(AtomicU64::new(0));
    for (writes, quiet) in [(false, true), (true, false)] {
        let recording = Recording::start();
        trace::operation(|| slot.store(1, Relaxed));
        on_another_thread("cleaner", || match writes {
            true => slot.store(0, Relaxed),
            false => _ = slot.load(Relaxed),
        });
        assert_eq!(recording.finish().is_quiet(), quiet);
    }
}

#[test]
fn workers_are_within_an_operation_without_saying_so() {
    let counter = Padded::new(AtomicU64::new(0));
    for (prefix, writes) in [("loop", 2.0), ("other", 0.0)] {
        let recording = Recording::with_workers(prefix);
        trace::operation(|| {
            on_another_thread("loop-0", || _ = counter.fetch_add(1, Relaxed));
            on_another_thread("loop-1", || _ = counter.compare_exchange(9, 0, Relaxed, Relaxed));
        });
        assert_eq!(recording.finish().writes_per_operation(), writes);
    }
}

#[test]
fn a_shared_latch_is_loud_under_its_name_and_an_optimistic_one_is_quiet() {
    let latch = Padded::new(Latch::named("catalog", 0));
    let report = trace::run(4, 10, |_| || drop(latch.read()));
    assert_eq!(report.lines[0].place, Place::Value { name: "catalog".into(), offset: 0 });
    assert_eq!(report.writes_per_operation(), 2.0);
    assert!(report.lines[0].sites.iter().any(|site| site.location.file() == file!()));

    let latch = VersionLatch::default();
    trace::run(4, 10, |_| || assert!(latch.validate(latch.optimistic()))).assert_quiet();
}

#[test]
fn a_panic_in_an_operation_ends_the_run_and_its_recording() {
    for calls_before in [0, 15] {
        let run = || {
            trace::run(3, 10, |thread| {
                let mut calls = 0..calls_before;
                move || assert!(thread != 1 || calls.next().is_some())
            })
        };
        assert!(std::panic::catch_unwind(run).is_err());
    }
    assert_eq!(trace::run(2, 3, |_| || ()).operations, 6);
}

#[test]
#[should_panic = "no operation was recorded"]
fn an_empty_recording_proves_nothing() {
    Recording::start().finish().assert_quiet();
}

#[test]
#[should_panic = "no operation used an atomic"]
fn a_recording_that_misses_its_workers_proves_nothing() {
    let (counter, recording) = (AtomicU64::new(0), Recording::with_workers("misspelt"));
    let count = || on_another_thread("loop", || _ = counter.fetch_add(1, Relaxed));
    trace::operation(|| (count(), count()));
    recording.finish().assert_quiet();
}
