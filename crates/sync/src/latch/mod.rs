//! The reader-writer latches.
//!
//! Both are a [`RawLatch`] around a value. They differ in their [`Bypass`]: whether readers have a
//! way in that avoids the raw latch's word.

#[cfg(not(loom))]
mod compat;
mod guarded;
mod guards;
mod held;
mod raw;
mod split;

pub use guarded::Guarded;
pub use guards::{ReadGuard, WriteGuard};
pub use raw::RawLatch;
pub use split::Split;

use crate::waits::Wait;

/// A reader-writer lock around a `T`, with the interface of `parking_lot`'s. Its methods are those
/// of [`Guarded`].
///
/// With no writer about, a shared acquire is one atomic add; an uncontended exclusive acquire is
/// one compare-and-swap. Neither side starves. It takes 16 bytes, and holds no pointer.
///
/// ```
/// use quietline_sync::{Latch, LatchWriteGuard};
///
/// let total = Latch::named("total", 1);
/// let mut writer = total.write();
/// *writer += 1;
/// let reader = LatchWriteGuard::downgrade(writer);
/// assert!(*reader == 2 && total.try_write().is_none());
/// ```
pub type Latch<T> = Guarded<Whole, T>;

/// Shared access to the contents of a [`Latch`].
pub type LatchReadGuard<'a, T> = ReadGuard<'a, Whole, T>;

/// Exclusive access to the contents of a [`Latch`].
pub type LatchWriteGuard<'a, T> = WriteGuard<'a, Whole, T>;

/// A [`Latch`] for data that is read all the time and seldom written. Its methods are those of
/// [`Guarded`].
///
/// While it is *split*, a reader marks only a slot that belongs to its processor. A writer revokes
/// that and waits for the slots to empty. The latch then works as a [`Latch`] for many times as long
/// as revoking took, so that splitting can cost writers only a few percent of the time.
///
/// It takes about 8 KiB, and holds no pointer. It has a slot for each hardware thread up to 64,
/// beyond which they share. A slot has room for 32 readers at once; any more read as in a [`Latch`].
///
/// ```
/// use quietline_sync::SplitLatch;
///
/// static ROUTES: SplitLatch<Vec<&str>> = SplitLatch::new(Vec::new());
/// ROUTES.write().push("/home");
/// assert_eq!(ROUTES.read().len(), 1);
/// ```
pub type SplitLatch<T> = Guarded<Split, T>;

/// Shared access to the contents of a [`SplitLatch`].
pub type SplitLatchReadGuard<'a, T> = ReadGuard<'a, Split, T>;

/// Exclusive access to the contents of a [`SplitLatch`].
pub type SplitLatchWriteGuard<'a, T> = WriteGuard<'a, Split, T>;

/// What tells a [`Latch`] from a [`SplitLatch`], for code that takes either. It is sealed.
pub trait Bypass: sealed::Protocol + Send + Sync + 'static {}

impl Bypass for Whole {}
impl Bypass for Split {}

mod sealed {
    use super::Wait;

    pub trait Protocol: Sized {
        /// What a reader that came this way needs to leave.
        type Pass: Copy + Sync;

        #[cfg(not(loom))]
        const CLOSED: Self;
        #[cfg(loom)]
        fn closed() -> Self;

        /// Lets a reader in without the raw latch, if the way is open.
        fn enter(&self) -> Option<Self::Pass>;

        fn leave(&self, pass: Self::Pass);

        /// Opens the way if it is time to. The caller holds the raw latch shared.
        fn offer(&self);

        /// Whether readers may be inside. The caller holds the raw latch exclusively.
        fn is_open(&self) -> bool;

        /// Asks readers to use the raw latch for a while, where a writer is waiting for its readers.
        /// Left to run, they would keep the processors from one of those that was preempted.
        fn divert(&self);

        /// Closes the way and waits for its readers, unless there is no `wait` or it runs out; then
        /// the way is open as before. The caller holds the raw latch exclusively.
        fn close(&self, wait: Option<&mut Wait>) -> bool;

        fn has_readers(&self) -> bool;
    }
}

/// The [`Bypass`] of a [`Latch`], which has none.
#[derive(Debug)]
#[repr(C)]
pub struct Whole(());

impl sealed::Protocol for Whole {
    type Pass = std::convert::Infallible;

    #[cfg(not(loom))]
    const CLOSED: Whole = Whole(());
    #[cfg(loom)]
    fn closed() -> Whole {
        Whole(())
    }

    #[inline(always)]
    fn enter(&self) -> Option<Self::Pass> {
        None
    }

    #[inline(always)]
    fn leave(&self, _: Self::Pass) {}

    #[inline(always)]
    fn offer(&self) {}

    #[inline(always)]
    fn is_open(&self) -> bool {
        false
    }

    fn divert(&self) {}

    fn close(&self, _: Option<&mut Wait>) -> bool {
        true
    }

    fn has_readers(&self) -> bool {
        false
    }
}
