//! The switch between the real machine and `loom`'s model of one.

/// Atomics and fences: those of `std`, or those of `loom` under `--cfg loom`.
pub mod atomic {
    #[cfg(loom)]
    use loom::sync::atomic as source;
    #[cfg(not(loom))]
    use std::sync::atomic as source;

    pub use source::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};
}

#[cfg(any(loom, quietline_portable, not(target_os = "linux")))]
#[path = "portable_futex.rs"]
pub(crate) mod futex;
#[cfg(not(any(loom, quietline_portable, not(target_os = "linux"))))]
pub(crate) use crate::os::futex;

#[cfg(loom)]
pub(crate) use loom::{hint::spin_loop, thread::yield_now};
#[cfg(not(loom))]
pub(crate) use std::{hint::spin_loop, thread::yield_now};

/// The futex channel mask that matches every sleeper.
pub(crate) const EVERYONE: u32 = u32::MAX;
