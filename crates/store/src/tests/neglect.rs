//! Faults planted in the store, to show that the crash simulator finds them.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    LogFlush,
    PageImage,
    Undo,
}

thread_local! {
    pub(super) static NEGLECTED: Cell<Option<Duty>> = const { Cell::new(None) };
}

/// Whether the store is to leave this out, on this thread.
pub(crate) fn neglects(duty: Duty) -> bool {
    NEGLECTED.get() == Some(duty)
}
