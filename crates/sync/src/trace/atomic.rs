//! The standard library's atomics, each with the same layout and methods, but reporting every use.
//!
//! A compare-and-swap that fails counts as a write, since it takes the line as one does.
#![allow(missing_docs, clippy::missing_errors_doc, reason = "the methods are those of `std`")]

use std::fmt;
use std::sync::atomic as plain;
pub use std::sync::atomic::{Ordering, fence};

use super::journal::{self, Access};

macro_rules! traced {
    ($name:ident $(<$target:ident>)?, $value:ty, [$($method:ident),*]) => {
        #[doc = concat!("[`std::sync::atomic::", stringify!($name), "`], as the tracer sees it.")]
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

            #[inline]
            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                self.noted(Access::Read).load(order)
            }

            #[inline]
            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                self.noted(Access::Write).store(value, order);
            }

            $(
                #[inline]
                #[track_caller]
                pub fn $method(&self, value: $value, order: Ordering) -> $value {
                    self.noted(Access::Write).$method(value, order)
                }
            )*

            traced!(@exchange $value, compare_exchange, compare_exchange_weak);
            traced!(@update $value, fetch_update, try_update);

            #[inline]
            #[track_caller]
            pub fn update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut change: impl FnMut($value) -> $value,
            ) -> $value {
                let (Ok(old) | Err(old)) = self.try_update(set, fetch, |old| Some(change(old)));
                old
            }

            #[inline]
            #[track_caller]
            fn noted(&self, access: Access) -> &plain::$name$(<$target>)? {
                journal::note(std::ptr::from_ref(self).addr(), stringify!($name), access);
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
        #[inline]
        #[track_caller]
        pub fn $method(
            &self,
            old: $value,
            new: $value,
            success: Ordering,
            failure: Ordering,
        ) -> Result<$value, $value> {
            self.noted(Access::Write).$method(old, new, success, failure)
        }
    )*};
    (@update $value:ty, $($method:ident),*) => {$(
        #[inline]
        #[track_caller]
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
        traced!($name, $value, [
            swap, fetch_add, fetch_sub, fetch_and, fetch_nand, fetch_or, fetch_xor, fetch_max, fetch_min
        ]);
    )*};
}

traced!(AtomicU8(u8), AtomicU16(u16), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
traced!(AtomicI8(i8), AtomicI16(i16), AtomicI32(i32), AtomicI64(i64), AtomicIsize(isize));
traced!(AtomicBool, bool, [swap, fetch_and, fetch_nand, fetch_or, fetch_xor]);
traced!(AtomicPtr<T>, *mut T, [swap]);

#[cfg(all(target_os = "linux", not(quietline_portable)))]
impl AtomicU32 {
    /// The word, for the kernel to sleep on.
    pub(crate) fn untraced(&self) -> &plain::AtomicU32 {
        &self.0
    }
}
