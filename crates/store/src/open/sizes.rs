//! Dividing a store's memory.

use quietline_pool::{MAX_RUN, Pool};

use crate::log::{MAX_RING, MIN_RING};
use crate::pages::PAGE_SIZE;

/// The buffers whose size is the same in every store.
///
/// | KiB | For |
/// |---|---|
/// | 512 | the log's next write |
/// | 1,024 | the zeros of a new log segment or, before that, recovery's window on the log |
/// | 512 | the transfers and stacks of the background threads |
/// | 512 | the lock table, the certifier, and the lists of undo pages |
const FIXED: usize = 2560 << 10;
/// An I/O thread's buffer, and as much of its stack as it uses.
const PER_IO_THREAD: usize = MAX_RUN * PAGE_SIZE + (32 << 10);
/// The pool lies on huge pages, and takes the whole of its last one.
const HUGE_PAGE: usize = 2 << 20;
/// What the pool's regions lose to alignment, at most.
const ALIGNMENT: usize = 128 << 10;

/// The sizes that a store runs with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) frames: usize,
    /// With none, the store does nothing behind its callers' backs, and never pauses.
    pub(crate) io_threads: usize,
    pub(crate) log_ring: usize,
    pub(crate) max_log: u64,
}

impl Sizes {
    pub(crate) const MIN_MEMORY: usize = 8_000_000;

    /// The pool gets what the buffers leave. It also holds the undo records and the commit table.
    pub(crate) fn within(memory: usize, max_log: u64) -> Sizes {
        let log_ring = (1 << (memory / 32).ilog2()).clamp(MIN_RING, MAX_RING);
        let io_threads = (memory / 32 / PER_IO_THREAD).clamp(8, 32);
        let pool = (memory - FIXED - log_ring - io_threads * PER_IO_THREAD) / HUGE_PAGE * HUGE_PAGE;
        let frames = (pool - ALIGNMENT) / (PAGE_SIZE + Pool::FRAME_OVERHEAD);
        Sizes { frames, io_threads, log_ring, max_log }
    }
}
