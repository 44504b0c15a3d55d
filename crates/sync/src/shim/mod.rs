//! The switch between the real machine, the tracer's view of it, and `loom`'s model of one.

#[cfg(not(loom))]
pub mod atomic;
#[cfg(loom)]
pub use loom::sync::atomic;

#[cfg(any(loom, quietline_portable, not(target_os = "linux")))]
#[path = "portable_futex.rs"]
pub(crate) mod futex;
#[cfg(not(any(loom, quietline_portable, not(target_os = "linux"))))]
pub(crate) use crate::os::futex;

#[cfg(loom)]
pub(crate) use loom::{cell::UnsafeCell, hint::spin_loop, thread::yield_now};
#[cfg(not(loom))]
pub(crate) use std::{hint::spin_loop, thread::yield_now};

/// The futex channel mask that matches every sleeper.
pub(crate) const EVERYONE: u32 = u32::MAX;

/// `std`'s cell, with the interface of `loom`'s.
#[cfg(not(loom))]
#[repr(transparent)]
pub(crate) struct UnsafeCell<T: ?Sized>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> UnsafeCell<T> {
        UnsafeCell(std::cell::UnsafeCell::new(value))
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

#[cfg(not(loom))]
impl<T: ?Sized> UnsafeCell<T> {
    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// A `const fn`, except in a model, whose atomics cannot be constants.
macro_rules! constructor {
    ($(#[$attribute:meta])* $visibility:vis const fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(loom)]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use constructor;

/// Tells the tracer what lies at `value`. Without the tracer it is nothing.
#[inline(always)]
pub(crate) fn describe<T: ?Sized>(value: &T, name: impl FnOnce() -> &'static str) {
    #[cfg(feature = "trace")]
    crate::trace::describe_value(value, name);
    #[cfg(not(feature = "trace"))]
    let _ = (value, name);
}
