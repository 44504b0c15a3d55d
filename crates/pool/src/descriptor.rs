//! What the pool knows about one frame.

use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use quietline_sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
use quietline_sync::{Latch, VersionLatch};

use crate::PageId;
use crate::page_table::LinkCell;

/// Names the write-back latches in wait statistics.
#[derive(Debug, Default)]
pub(crate) struct WriteBack;

/// One cache line, so that work on one frame never disturbs the readers of another.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct Descriptor {
    pub(crate) latch: VersionLatch,
    /// The complement of the page's id, so that zero is [`PageId::NONE`]. It changes only under the
    /// exclusive latch, while the frame is out of the page table.
    page: AtomicU64,
    /// The next frame in the page table's chain.
    pub(crate) link: LinkCell,
    /// Held from before a dirty page is copied until the copy is in storage.
    pub(crate) write_back: Latch<WriteBack>,
    /// The next frame in the free list.
    pub(crate) next_free: AtomicU32,
    /// The length of the free list from this frame on.
    pub(crate) free_depth: AtomicU32,
    /// Odd while the frame has all of its page's bytes. It only rises, and only under the exclusive latch.
    tenure: AtomicU32,
    /// The clock's mark.
    pub(crate) used: AtomicBool,
    /// Set under the exclusive latch; cleared under the shared latch and `write_back`.
    pub(crate) dirty: AtomicBool,
    /// The holder of the exclusive latch is reading storage, so it is no use to wait here.
    pub(crate) loading: AtomicBool,
    /// The holder of `write_back` has its copy, and waits for nothing but the log and storage.
    pub(crate) writing: AtomicBool,
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Descriptor>() == 64 && align_of::<Descriptor>() == 64);

impl Descriptor {
    #[inline]
    pub(crate) fn page(&self) -> PageId {
        // Pairs with `set_page`: who sees a new page also sees the old one's removal from the table.
        PageId(!self.page.load(Acquire))
    }

    pub(crate) fn set_page(&self, page: PageId) {
        self.page.store(!page.0, Release);
    }

    /// The page's bytes are in the frame.
    pub(crate) fn begin_tenure(&self) {
        // Pairs with the first load in `during_tenure`.
        self.tenure.store(self.tenure.load(Relaxed) | 1, Release);
    }

    /// Comes before the frame leaves the page table, and so before the page can change in another.
    pub(crate) fn end_tenure(&self) {
        self.tenure.store((self.tenure.load(Relaxed) | 1).wrapping_add(1), Relaxed);
    }

    /// What `load` returns, if the frame had `page` all the while, latched or not.
    #[inline]
    pub(crate) fn during_tenure(&self, page: PageId, load: impl FnOnce() -> u64) -> Option<u64> {
        let tenure = self.tenure.load(Acquire);
        let loaded = (tenure % 2 == 1 && self.page() == page).then(load)?;
        // Pairs with the fence of the latch that the next page's bytes are stored under.
        fence(Acquire);
        (self.tenure.load(Relaxed) == tenure).then_some(loaded)
    }

    /// Sets the clock's mark. A hot page has it already, and then this writes nothing.
    #[inline]
    pub(crate) fn touch(&self) {
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
    }
}
