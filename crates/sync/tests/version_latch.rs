//! The version latch on real threads.
#![cfg(not(loom))]

use std::thread;
use std::time::Duration;

use quietline_sync::VersionLatch;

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
        thread::sleep(Duration::from_micros(200));
        drop(guards);
    });
    assert!(latch.validate(version) && latch.try_exclusive().is_some());
}
