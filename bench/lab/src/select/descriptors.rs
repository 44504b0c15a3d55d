//! Models of PostgreSQL's buffer descriptor: 64 bytes, of which a pin writes the middle.
//!
//! | Bytes | Field | A pin |
//! |---|---|---|
//! | 0 | the page's tag | reads it |
//! | 24 | the reference count | writes it |
//! | 32 | the spinlock | writes it |
//! | 56 | the content lock's place | reads it |
//!
//! Off a line's start, a descriptor shares lines with both neighbours. At 32 bytes off, the two
//! words that a pin writes are on different lines too.

use std::ops::Deref;

use anyhow::{Result, ensure};
use quietline_sync::atomic::AtomicU32;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::{Arena, Region};

use super::PAGES;
use crate::locks::with_spinlock;

const WORDS: usize = 16;
const TAG: usize = 0;
const REFERENCES: usize = 6;
const SPINLOCK: usize = 8;
const CONTENT_LOCK: usize = 14;

pub(crate) trait Descriptors: Sync {
    fn words(&self, buffer: usize) -> &[AtomicU32];

    /// Adds `change` to the reference count, and returns what that was before.
    fn count(words: &[AtomicU32], change: i32) -> u32;

    fn assign(&self, buffer: usize, page: u32, content_lock: u32) {
        self.words(buffer)[TAG].store(page, Relaxed);
        self.words(buffer)[CONTENT_LOCK].store(content_lock, Relaxed);
    }

    /// Pins the buffer, and returns its content lock if it holds `page`.
    #[inline]
    fn pin(&self, buffer: usize, page: u32) -> Option<u32> {
        let words = self.words(buffer);
        Self::count(words, 1);
        (words[TAG].load(Relaxed) == page).then(|| words[CONTENT_LOCK].load(Relaxed))
    }

    #[inline]
    fn unpin(&self, buffer: usize) -> Result<()> {
        ensure!(Self::count(self.words(buffer), -1) > 0, "buffer {buffer} lost a pin");
        Ok(())
    }
}

/// Descriptors as they were in 2014, whose spinlock guards the count.
pub(crate) struct Spinlocked<M> {
    memory: M,
    first: usize,
}

impl Spinlocked<Vec<AtomicU32>> {
    /// An array that starts `offset` bytes into a line, as an earlier allocation may leave it.
    pub fn at(offset: usize) -> Self {
        let memory: Vec<_> = (0..(PAGES + 3) * WORDS).map(|_| AtomicU32::new(0)).collect();
        let first = (memory.as_ptr().addr().wrapping_neg() % 128 + offset) / size_of::<u32>();
        Spinlocked { memory, first }
    }
}

impl Spinlocked<Region<AtomicU32>> {
    /// An array in the product's arena, after a region that would leave it 32 bytes off.
    pub fn in_arena() -> Result<Self> {
        let mut arena =
            Arena::new(Arena::footprint::<u8>(32) + Arena::footprint::<AtomicU32>(PAGES * WORDS))?;
        arena.region::<u8>("connections", 32)?;
        Ok(Spinlocked { memory: arena.region("descriptors", PAGES * WORDS)?, first: 0 })
    }
}

impl<M: Deref<Target = [AtomicU32]> + Sync> Descriptors for Spinlocked<M> {
    #[inline]
    fn words(&self, buffer: usize) -> &[AtomicU32] {
        &self.memory[self.first + buffer * WORDS..][..WORDS]
    }

    #[inline]
    fn count(words: &[AtomicU32], change: i32) -> u32 {
        with_spinlock(&words[SPINLOCK], || {
            let before = words[REFERENCES].load(Relaxed);
            words[REFERENCES].store(before.wrapping_add_signed(change), Relaxed);
            before
        })
    }
}

/// Aligned descriptors whose pin is one atomic add, for experiments that are about something else.
pub(crate) struct Counted(Spinlocked<Vec<AtomicU32>>);

impl Default for Counted {
    fn default() -> Counted {
        Counted(Spinlocked::at(0))
    }
}

impl Descriptors for Counted {
    #[inline]
    fn words(&self, buffer: usize) -> &[AtomicU32] {
        self.0.words(buffer)
    }

    #[inline]
    fn count(words: &[AtomicU32], change: i32) -> u32 {
        words[REFERENCES].fetch_add(change.cast_unsigned(), Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_lie_where_their_variant_says() {
        for offset in (0..64).step_by(8) {
            assert_eq!(Spinlocked::at(offset).words(PAGES - 1).as_ptr().addr() % 64, offset);
        }
        assert_eq!(Spinlocked::in_arena().unwrap().words(0).as_ptr().addr() % 64, 0);
    }
}
