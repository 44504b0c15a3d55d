//! What a model pool knows about one frame, whichever table finds it.

use quietline_sync::VersionLatch;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use quietline_sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::id::PageId;
use super::page_table::LinkCell;

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Descriptor {
    pub latch: VersionLatch,
    /// The complement of the page's id, so that zero is [`PageId::NONE`].
    page: AtomicU64,
    /// The chain of the lock-free table.
    pub link: LinkCell,
    /// The chain of a partitioned table: the next frame's index plus one.
    pub next: AtomicU32,
    /// The clock's mark.
    pub used: AtomicBool,
    /// Stands for the page, when a miss does no work on one.
    pub number: AtomicU64,
}

impl Descriptor {
    #[inline]
    pub fn page(&self) -> PageId {
        // Pairs with `set_page`: who sees a new page also sees the old one's removal from the table.
        PageId(!self.page.load(Acquire))
    }

    pub fn set_page(&self, page: PageId) {
        self.page.store(!page.0, Release);
    }

    #[inline]
    pub fn touch(&self) {
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
    }
}
