//! Atomics and fences, with the layout and the methods of the standard library's.
//!
//! They compile to just those. With the feature `trace` they also report each use, and under
//! `--cfg loom` they are those of `loom`. They are types of their own in every build, so that turning
//! the tracer on breaks no program, and a lint can tell them from the standard library's.
#![allow(missing_docs, clippy::missing_errors_doc, reason = "the methods are those of `std`")]

use std::fmt;
use std::sync::atomic as plain;
pub use std::sync::atomic::{Ordering, fence};

/// A compare-and-swap that fails is a write, since it takes the line as one does.
const WRITE: bool = true;
const READ: bool = false;

macro_rules! wrap {
    ($name:ident $(<$target:ident>)?, $value:ty, [$($method:ident),*]) => {
        #[doc = concat!("[`std::sync::atomic::", stringify!($name), "`], where the tracer can see it.")]
        #[repr(transparent)]
        pub struct $name$(<$target>)?(plain::$name$(<$target>)?);

        impl$(<$target>)? $name$(<$target>)? {
            pub const fn new(value: $value) -> Self {
                Self(plain::$name::new(value))
            }

            pub fn get_mut(&mut self) -> &mut $value {
                self.0.get_mut()
            }

            pub const fn into_inner(self) -> $value {
                self.0.into_inner()
            }

            pub const fn as_ptr(&self) -> *mut $value {
                self.0.as_ptr()
            }

            #[inline(always)]
            #[cfg_attr(feature = "trace", track_caller)]
            pub fn load(&self, order: Ordering) -> $value {
                self.noted(READ).load(order)
            }

            #[inline(always)]
            #[cfg_attr(feature = "trace", track_caller)]
            pub fn store(&self, value: $value, order: Ordering) {
                self.noted(WRITE).store(value, order);
            }

            $(
                #[inline(always)]
                #[cfg_attr(feature = "trace", track_caller)]
                pub fn $method(&self, value: $value, order: Ordering) -> $value {
                    self.noted(WRITE).$method(value, order)
                }
            )*

            wrap!(@exchange $value, compare_exchange, compare_exchange_weak);
            wrap!(@update $value, fetch_update, try_update);

            #[inline(always)]
            #[cfg_attr(feature = "trace", track_caller)]
            pub fn update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut change: impl FnMut($value) -> $value,
            ) -> $value {
                let (Ok(old) | Err(old)) = self.try_update(set, fetch, |old| Some(change(old)));
                old
            }

            #[inline(always)]
            #[cfg_attr(feature = "trace", track_caller)]
            fn noted(&self, writes: bool) -> &plain::$name$(<$target>)? {
                #[cfg(feature = "trace")]
                crate::trace::note(std::ptr::from_ref(self).addr(), stringify!($name), writes);
                let _ = writes;
                &self.0
            }
        }

        impl$(<$target>)? Default for $name$(<$target>)? {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl$(<$target>)? From<$value> for $name$(<$target>)? {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$target>)? fmt::Debug for $name$(<$target>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
    (@exchange $value:ty, $($method:ident),*) => {$(
        #[inline(always)]
        #[cfg_attr(feature = "trace", track_caller)]
        pub fn $method(
            &self,
            old: $value,
            new: $value,
            success: Ordering,
            failure: Ordering,
        ) -> Result<$value, $value> {
            self.noted(WRITE).$method(old, new, success, failure)
        }
    )*};
    (@update $value:ty, $($method:ident),*) => {$(
        #[inline(always)]
        #[cfg_attr(feature = "trace", track_caller)]
        pub fn $method(
            &self,
            set: Ordering,
            fetch: Ordering,
            mut change: impl FnMut($value) -> Option<$value>,
        ) -> Result<$value, $value> {
            let mut old = self.load(fetch);
            while let Some(new) = change(old) {
                match self.compare_exchange_weak(old, new, set, fetch) {
                    Ok(old) => return Ok(old),
                    Err(now) => old = now,
                }
            }
            Err(old)
        }
    )*};
    ($($name:ident($value:ty)),*) => {$(
        wrap!($name, $value, [
            swap, fetch_add, fetch_sub, fetch_and, fetch_nand, fetch_or, fetch_xor, fetch_max, fetch_min
        ]);
    )*};
}

wrap!(AtomicU8(u8), AtomicU16(u16), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
wrap!(AtomicI8(i8), AtomicI16(i16), AtomicI32(i32), AtomicI64(i64), AtomicIsize(isize));
wrap!(AtomicBool, bool, [swap, fetch_and, fetch_nand, fetch_or, fetch_xor]);
wrap!(AtomicPtr<T>, *mut T, [swap]);

#[cfg(all(target_os = "linux", not(quietline_portable)))]
impl AtomicU32 {
    /// The word, for the kernel to sleep on.
    pub(crate) fn untraced(&self) -> &plain::AtomicU32 {
        &self.0
    }
}
