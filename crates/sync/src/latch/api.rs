//! [`RawLatch`] behind the `lock_api` traits, which supply the guards.

use std::time::{Duration, Instant};

use lock_api::{RawRwLock, RawRwLockDowngrade, RawRwLockTimed};

use super::RawLatch;

/// A reader-writer lock around a `T`, with the interface of `parking_lot`'s.
///
/// With no writer about, a shared acquire is one atomic add; an uncontended exclusive acquire is
/// one compare-and-swap. Neither side starves. It is not recursive, and a panic does not poison it.
pub type Latch<T> = lock_api::RwLock<RawLatch, T>;

/// Shared access to the contents of a [`Latch`].
pub type LatchReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawLatch, T>;

/// Exclusive access to the contents of a [`Latch`].
pub type LatchWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawLatch, T>;

// SAFETY: an exclusive acquire returns only with `WRITER` set by this caller and no reader inside,
// and a shared one only if it counted itself while `WRITER` was clear. The `loom` models check it.
unsafe impl RawRwLock for RawLatch {
    const INIT: RawLatch = RawLatch::new();

    type SharedGuard = ();
    type ExclusiveGuard = ();

    #[inline]
    fn lock_shared(&self) {
        self.acquire_shared(None);
    }

    #[inline]
    fn try_lock_shared(&self) -> Option<()> {
        self.try_acquire_shared().then_some(())
    }

    #[inline]
    unsafe fn unlock_shared(&self, (): ()) {
        self.release_shared();
    }

    #[inline]
    fn lock_exclusive(&self) {
        self.acquire_exclusive(None);
    }

    #[inline]
    fn try_lock_exclusive(&self) -> Option<()> {
        self.try_acquire_exclusive().then_some(())
    }

    #[inline]
    unsafe fn unlock_exclusive(&self, (): ()) {
        self.release_exclusive();
    }

    fn is_locked(&self) -> bool {
        self.holders() != (false, 0)
    }

    fn is_locked_exclusive(&self) -> bool {
        self.holders() == (true, 0)
    }
}

// SAFETY: one atomic operation trades `WRITER` for a reader's count, so no writer comes between.
unsafe impl RawRwLockDowngrade for RawLatch {
    unsafe fn downgrade(&self, (): ()) {
        self.exclusive_to_shared();
    }
}

// SAFETY: these are the acquires above; one that gives up has undone its marks and returns `None`.
unsafe impl RawRwLockTimed for RawLatch {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_shared_for(&self, timeout: Duration) -> Option<()> {
        self.acquire_shared(Instant::now().checked_add(timeout)).then_some(())
    }

    fn try_lock_shared_until(&self, deadline: Instant) -> Option<()> {
        self.acquire_shared(Some(deadline)).then_some(())
    }

    fn try_lock_exclusive_for(&self, timeout: Duration) -> Option<()> {
        self.acquire_exclusive(Instant::now().checked_add(timeout)).then_some(())
    }

    fn try_lock_exclusive_until(&self, deadline: Instant) -> Option<()> {
        self.acquire_exclusive(Some(deadline)).then_some(())
    }
}
