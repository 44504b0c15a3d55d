//! The buffer between a frame and storage.
//!
//! Stale optimistic readers may be loading a frame's words at any time, so the kernel cannot write
//! there. Each thread keeps its buffer, so that a transfer allocates nothing and zeroes nothing.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

/// Copies run fastest from the start of a cache line.
const ALIGNMENT: usize = 64;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Bytes that hold whatever the thread's last transfer left.
pub(crate) struct Bounce {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
}

impl Bounce {
    #[inline]
    pub(crate) fn new(len: usize) -> Bounce {
        let mut bytes = SPARE.try_with(Cell::take).unwrap_or_default();
        if bytes.len() < len + ALIGNMENT {
            bytes = vec![0; len + ALIGNMENT];
        }
        Bounce { start: bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT, bytes, len }
    }
}

impl Drop for Bounce {
    #[inline]
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.bytes)));
    }
}

impl Deref for Bounce {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..][..self.len]
    }
}

impl DerefMut for Bounce {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..self.len]
    }
}
