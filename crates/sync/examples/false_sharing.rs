//! Finds false sharing between counters that no two threads have in common, and shows the cure.
//!
//! `cargo run -p quietline-sync --features trace --example false_sharing`

use quietline_sync::Padded;
use quietline_sync::atomic::{AtomicU64, Ordering::Relaxed};
use quietline_sync::trace::{self, Report, Sharing};

const THREADS: usize = 4;

/// Each thread counts its own requests, and never looks at another's.
fn count<'a>(counter_of: impl Fn(usize) -> &'a AtomicU64 + Sync) -> Report {
    trace::run(THREADS, 1000, |thread| {
        let counter = counter_of(thread);
        move || _ = counter.fetch_add(1, Relaxed)
    })
}

fn main() {
    // The padding is around the array, where it does no good, and not around each counter.
    let packed: Padded<[AtomicU64; THREADS]> = Padded::default();
    trace::label("requests", &*packed);
    let report = count(|thread| &packed[thread]);
    println!("Packed: {report}");
    assert_eq!(report.lines[0].sharing, Sharing::False);

    let padded: [Padded<AtomicU64>; THREADS] = Default::default();
    let report = count(|thread| &padded[thread]);
    println!("Padded: {report}");
    report.assert_quiet();
}
