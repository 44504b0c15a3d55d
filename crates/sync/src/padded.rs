//! Cache lines: keeping a value on its own, and asking for one early.

use std::ops::{Deref, DerefMut};

use crate::shim;

/// The distance, in bytes, at which two values stop disturbing each other.
///
/// A line is 64 bytes, but the prefetchers of x86-64 and aarch64 pull lines in pairs.
pub const LINE: usize = align_of::<Padded<u8>>();

/// A value that shares its cache line with nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "powerpc64"),
    repr(C, align(128))
)]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "powerpc64")),
    repr(C, align(64))
)]
pub struct Padded<T>(T);

impl<T> Padded<T> {
    /// Pads `value` to a multiple of [`LINE`] bytes.
    pub const fn new(value: T) -> Padded<T> {
        Padded(value)
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Padded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        shim::describe(self, std::any::type_name::<T>);
        &self.0
    }
}

impl<T> DerefMut for Padded<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Starts loading the cache line that holds `value`, where the processor has a way to ask.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let address: *const T = value;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads nor faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
