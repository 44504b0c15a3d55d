//! [`RawLatch`] behind the `lock_api` traits, for code that is generic over locks.

use std::time::{Duration, Instant};

use lock_api::{RawRwLock, RawRwLockDowngrade, RawRwLockTimed};

use super::RawLatch;
use crate::waits::{Name, NameId, Wait};

impl RawLatch {
    #[inline]
    fn acquire_shared(&self, deadline: Option<Instant>) -> Option<()> {
        let slowly = || {
            self.back_out();
            self.wait_shared(&mut wait(deadline))
        };
        (self.add_reader() || slowly()).then_some(())
    }

    #[inline]
    fn acquire_exclusive(&self, deadline: Option<Instant>) -> Option<()> {
        (self.claim() || self.wait_exclusive(&mut wait(deadline), || ())).then_some(())
    }
}

#[cold]
fn wait(deadline: Option<Instant>) -> Wait {
    Wait::begin(Name::new::<RawLatch>(NameId::NONE), deadline)
}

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
        self.holders().0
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
        self.acquire_shared(Instant::now().checked_add(timeout))
    }

    fn try_lock_shared_until(&self, deadline: Instant) -> Option<()> {
        self.acquire_shared(Some(deadline))
    }

    fn try_lock_exclusive_for(&self, timeout: Duration) -> Option<()> {
        self.acquire_exclusive(Instant::now().checked_add(timeout))
    }

    fn try_lock_exclusive_until(&self, deadline: Instant) -> Option<()> {
        self.acquire_exclusive(Some(deadline))
    }
}
