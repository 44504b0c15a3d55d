//! The guards of both latches.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use super::{Bypass, Guarded, held};

/// Keeps a guard on its thread, and so out of any future that may move between threads.
type NotSend = PhantomData<std::sync::MutexGuard<'static, ()>>;

/// Shared access to the contents of a latch, which is released when this is dropped.
#[must_use = "the latch is released when the guard is dropped"]
pub struct ReadGuard<'a, B: Bypass, T: ?Sized> {
    latch: &'a Guarded<B, T>,
    /// `None` if the reader is counted in the raw latch.
    pass: Option<B::Pass>,
    _thread: NotSend,
}

/// Exclusive access to the contents of a latch, which is released when this is dropped.
#[must_use = "the latch is released when the guard is dropped"]
pub struct WriteGuard<'a, B: Bypass, T: ?Sized> {
    latch: &'a Guarded<B, T>,
    _thread: NotSend,
}

impl<'a, B: Bypass, T: ?Sized> ReadGuard<'a, B, T> {
    /// The caller has entered the latch as a reader.
    #[inline]
    pub(super) fn new(latch: &'a Guarded<B, T>, pass: Option<B::Pass>) -> Self {
        held::add(&latch.raw);
        ReadGuard { latch, pass, _thread: PhantomData }
    }
}

impl<'a, B: Bypass, T: ?Sized> WriteGuard<'a, B, T> {
    /// The caller holds the raw latch exclusively, and the bypass is closed.
    #[inline]
    pub(super) fn new(latch: &'a Guarded<B, T>) -> Self {
        held::add(&latch.raw);
        WriteGuard { latch, _thread: PhantomData }
    }

    /// Becomes a reader, and lets no writer in between.
    pub fn downgrade(guard: Self) -> ReadGuard<'a, B, T> {
        let latch = ManuallyDrop::new(guard).latch;
        latch.raw.exclusive_to_shared();
        ReadGuard { latch, pass: None, _thread: PhantomData }
    }
}

impl<B: Bypass, T: ?Sized> Deref for ReadGuard<'_, B, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a reader keeps writers out, whichever way it came in.
        self.latch.value.with(|value| unsafe { &*value })
    }
}

impl<B: Bypass, T: ?Sized> Deref for WriteGuard<'_, B, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a writer keeps everyone else out.
        self.latch.value.with(|value| unsafe { &*value })
    }
}

impl<B: Bypass, T: ?Sized> DerefMut for WriteGuard<'_, B, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a writer keeps everyone else out, and the guard is borrowed mutably.
        self.latch.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<B: Bypass, T: ?Sized> Drop for ReadGuard<'_, B, T> {
    #[inline]
    fn drop(&mut self) {
        held::remove(&self.latch.raw);
        match self.pass {
            Some(pass) => self.latch.bypass.leave(pass),
            None => self.latch.raw.release_shared(),
        }
    }
}

impl<B: Bypass, T: ?Sized> Drop for WriteGuard<'_, B, T> {
    #[inline]
    fn drop(&mut self) {
        held::remove(&self.latch.raw);
        self.latch.raw.release_exclusive();
    }
}

macro_rules! format_as_contents {
    ($($guard:ident: $format:ident),*) => {$(
        impl<B: Bypass, T: ?Sized + fmt::$format> fmt::$format for $guard<'_, B, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }
    )*};
}
format_as_contents!(ReadGuard: Debug, ReadGuard: Display, WriteGuard: Debug, WriteGuard: Display);
