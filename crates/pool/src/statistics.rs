//! What a pool has done.

use crate::per_thread::{PerThread, Word};

/// Counts since the pool was made.
///
/// Each thread counts on a cache line of its own, for up to 8,192 threads alive at once, and
/// [`Pool::statistics`](crate::Pool::statistics) adds them up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Requests for a guard that found the page.
    pub hits: u64,
    /// Requests for a guard that returned a [`Miss`](crate::Miss).
    pub misses: u64,
    /// Pages brought in from storage.
    pub pages_read: u64,
    /// The calls to storage that brought them.
    pub reads: u64,
    /// Of the pages read, those that were [prefetched](crate::Pool::prefetch).
    pub prefetched: u64,
    /// Pages that lost their frame to the clock.
    pub evictions: u64,
    /// Pages that lost their frame to a [`Ring`](crate::Ring).
    pub recycled: u64,
    /// Pages handed to storage.
    pub pages_written: u64,
    /// The calls to storage that took them.
    pub writes: u64,
    /// Of the pages written, those that were [cleaned ahead](crate::Pool::write_ahead) of the clock.
    pub written_ahead: u64,
    /// Of the pages written, those that the clock found dirty while a request waited for a frame.
    pub written_for_frames: u64,
}

impl PerThread {
    pub(crate) fn statistics(&self) -> Statistics {
        Statistics {
            hits: self.total(Word::Hits),
            misses: self.total(Word::Misses),
            pages_read: self.total(Word::PagesRead),
            reads: self.total(Word::Reads),
            prefetched: self.total(Word::Prefetched),
            evictions: self.total(Word::Evictions),
            recycled: self.total(Word::Recycled),
            pages_written: self.total(Word::PagesWritten),
            writes: self.total(Word::Writes),
            written_ahead: self.total(Word::WrittenAhead),
            written_for_frames: self.total(Word::WrittenForFrames),
        }
    }
}
