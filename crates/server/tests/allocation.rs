//! A point query allocates nothing, from socket to socket.
//!
//! This is a program of its own, since it counts every allocation outside the test's thread.

#![allow(
    clippy::disallowed_types,
    reason = "the traced atomics allocate, so an allocator has std's"
)]

#[path = "protocol/client.rs"]
mod client;
#[path = "protocol/fixture.rs"]
mod fixture;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::client::*;
use crate::fixture::Fixture;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_CLIENT: Cell<bool> = const { Cell::new(false) };
}

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(usize::from(!IS_CLIENT.get()), Ordering::Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_point_query_allocates_nothing() {
    IS_CLIENT.set(true);
    let server = Fixture::start();
    let mut client = server.connect();
    client.ask(&[parse("s", "SELECT name FROM t WHERE id = $1", &[]), sync()]);
    let prepared = [bind("", "s", &["2"]), describe('P', ""), execute("", 0), sync()].concat();
    for request in [prepared, query("SELECT name FROM t WHERE id = 2")] {
        let mut round = || {
            let before = ALLOCATIONS.load(Ordering::Relaxed);
            for _ in 0..200 {
                let answer = client.ask(std::slice::from_ref(&request));
                assert!(answer.ends_with("D(two) C(SELECT 1) Z(I)"), "{answer}");
            }
            ALLOCATIONS.load(Ordering::Relaxed) - before
        };
        // The first round fills caches, and the store's own threads may still be tidying up.
        let counts: Vec<usize> = (0..10).map(|_| round()).collect();
        assert!(counts.contains(&0), "{}: {counts:?}", request.escape_ascii());
    }
}
