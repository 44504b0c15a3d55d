//! In debug builds, the latches that each thread holds, so that it cannot wait for itself.

use std::cell::RefCell;

use super::RawLatch;

/// The threads of a model share one real thread, and the model finds deadlocks by itself.
const CHECKED: bool = cfg!(all(debug_assertions, not(loom)));

thread_local! {
    static HELD: RefCell<Vec<*const RawLatch>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
fn with_list<T: Default>(visit: impl FnOnce(&mut Vec<*const RawLatch>) -> T) -> T {
    if !CHECKED {
        return T::default();
    }
    HELD.try_with(|held| visit(&mut held.borrow_mut())).unwrap_or_default()
}

#[inline(always)]
pub(super) fn add(latch: &RawLatch) {
    with_list(|held| held.push(latch));
}

#[inline(always)]
pub(super) fn remove(latch: &RawLatch) {
    with_list(|held| {
        let index = held.iter().rposition(|&other| std::ptr::eq(other, latch));
        index.map(|index| held.swap_remove(index))
    });
}

/// Whether this thread holds the latch. A forgotten guard leaves an entry that outlives its latch,
/// so an entry counts only while the latch at that address `is_locked`.
#[inline(always)]
pub(super) fn contains(latch: &RawLatch, is_locked: impl FnOnce() -> bool) -> bool {
    with_list(|held| {
        let latch: *const RawLatch = latch;
        let (listed, mut locked) = (held.contains(&latch), false);
        if listed {
            locked = is_locked();
            held.retain(|&other| locked || other != latch);
        }
        locked
    })
}
