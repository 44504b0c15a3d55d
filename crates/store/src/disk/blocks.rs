//! Memory that a device can transfer directly.

use std::ops::{Deref, DerefMut};

/// What the offset, length and address of a write must be multiples of to bypass the cache.
pub(crate) const BLOCK: usize = 4096;

/// Zeroed bytes that start on a [`BLOCK`] boundary.
pub(crate) struct BlockBuffer {
    bytes: Vec<u8>,
    start: usize,
}

impl BlockBuffer {
    pub(crate) fn new(len: usize) -> BlockBuffer {
        let mut bytes = vec![0; len + BLOCK];
        let start = bytes.as_ptr().addr().wrapping_neg() % BLOCK;
        bytes.truncate(start + len);
        BlockBuffer { bytes, start }
    }
}

impl Deref for BlockBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for BlockBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}
