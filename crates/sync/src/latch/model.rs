//! [`RawLatch`] around a cell that `loom` watches. `lock_api` needs a constant latch, which a
//! model's atomics cannot give.
#![allow(missing_docs)]

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use loom::cell::UnsafeCell;

use super::RawLatch;

#[derive(Debug, Default)]
pub struct Latch<T> {
    raw: RawLatch,
    value: UnsafeCell<T>,
}

// SAFETY: the latch hands out either one `&mut T` or several `&T`; the model fails if it does not.
unsafe impl<T: Send + Sync> Sync for Latch<T> {}

pub struct LatchReadGuard<'a, T>(&'a Latch<T>);
pub struct LatchWriteGuard<'a, T>(&'a Latch<T>);

impl<T> Latch<T> {
    pub fn new(value: T) -> Latch<T> {
        Latch { raw: RawLatch::default(), value: UnsafeCell::new(value) }
    }

    pub fn read(&self) -> LatchReadGuard<'_, T> {
        self.raw.acquire_shared(None);
        LatchReadGuard(self)
    }

    pub fn write(&self) -> LatchWriteGuard<'_, T> {
        self.raw.acquire_exclusive(None);
        LatchWriteGuard(self)
    }

    pub fn try_read(&self) -> Option<LatchReadGuard<'_, T>> {
        self.raw.try_acquire_shared().then(|| LatchReadGuard(self))
    }

    pub fn try_write(&self) -> Option<LatchWriteGuard<'_, T>> {
        self.raw.try_acquire_exclusive().then(|| LatchWriteGuard(self))
    }

    pub fn try_write_until(&self, deadline: Instant) -> Option<LatchWriteGuard<'_, T>> {
        self.raw.acquire_exclusive(Some(deadline)).then(|| LatchWriteGuard(self))
    }

    pub fn is_locked(&self) -> bool {
        self.raw.holders() != (false, 0)
    }
}

impl<'a, T> LatchWriteGuard<'a, T> {
    pub fn downgrade(guard: Self) -> LatchReadGuard<'a, T> {
        let latch = std::mem::ManuallyDrop::new(guard).0;
        latch.raw.exclusive_to_shared();
        LatchReadGuard(latch)
    }
}

impl<T> Deref for LatchReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the shared latch keeps writers out.
        self.0.value.with(|value| unsafe { &*value })
    }
}

impl<T> Deref for LatchWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the exclusive latch keeps everyone else out.
        self.0.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for LatchWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the exclusive latch keeps everyone else out.
        self.0.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for LatchReadGuard<'_, T> {
    fn drop(&mut self) {
        self.0.raw.release_shared();
    }
}

impl<T> Drop for LatchWriteGuard<'_, T> {
    fn drop(&mut self) {
        self.0.raw.release_exclusive();
    }
}
