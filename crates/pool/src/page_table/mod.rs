//! The lock-free hash table from page to frame.
//!
//! Each bucket heads a chain of descriptors, as in Michael's hash table (2002). Frames are reused
//! the moment they leave a chain, so every link carries a tag that changes with each store.
//!
//! - A frame is inserted only at the head. If the head is unchanged since a search that found
//!   nothing, nobody has inserted the same page meanwhile.
//! - A frame is removed by marking its own link, which freezes that link, and then swinging the
//!   link before it. Any remover may do that second step for another, so none waits for another.
//! - A search steps over marked frames and writes nothing. It remembers the last unmarked link it
//!   passed: while that is unchanged, every frame from there to the current one is still in the chain.
//!
//! A removed frame leaves no trace, so churn does not lengthen chains.

use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::{AcqRel, Acquire, Release};
use quietline_sync::{Arena, ArenaError, Region};

use crate::PageId;
use crate::descriptor::Descriptor;
use crate::id::FrameId;

/// The blocks that hash as one.
const RUN: u64 = if cfg!(loom) { 1 } else { 64 };

/// Bits 0 to 30: the frame's index plus one, or zero at the end. Bit 31: the mark. Above: the tag.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Link(u64);

impl Link {
    const MARK: u64 = 1 << 31;
    const TAG: u64 = 1 << 32;

    #[inline]
    fn target(self) -> Option<FrameId> {
        ((self.0 & (Link::MARK - 1)) as u32).checked_sub(1).map(FrameId)
    }

    #[inline]
    fn is_marked(self) -> bool {
        self.0 & Link::MARK != 0
    }

    /// The unmarked link that succeeds this one in the same cell.
    fn pointed_at(self, target: Option<FrameId>) -> Link {
        let tag = (self.0 & !(Link::TAG - 1)).wrapping_add(Link::TAG);
        Link(tag | target.map_or(0, |frame| u64::from(frame.0) + 1))
    }
}

/// A bucket or a descriptor's link. Its stores are releases, which its loads pair with.
#[derive(Debug, Default)]
pub(crate) struct LinkCell(AtomicU64);

impl LinkCell {
    #[inline]
    fn load(&self) -> Link {
        Link(self.0.load(Acquire))
    }

    fn swing(&self, seen: Link, target: Option<FrameId>) -> bool {
        self.0.compare_exchange(seen.0, seen.pointed_at(target).0, AcqRel, Acquire).is_ok()
    }
}

pub(crate) struct PageTable {
    buckets: Region<LinkCell>,
}

impl PageTable {
    /// Two buckets per frame leave four pages in five at the head of their chain.
    fn buckets_for(frames: usize) -> usize {
        // The models are about chains, so they get few.
        if cfg!(loom) { 2 } else { frames * 2 + RUN as usize }
    }

    pub(crate) fn footprint(frames: usize) -> usize {
        Arena::footprint::<LinkCell>(PageTable::buckets_for(frames))
    }

    pub(crate) fn new(arena: &mut Arena, frames: usize) -> Result<PageTable, ArenaError> {
        Ok(PageTable { buckets: arena.region("page table", PageTable::buckets_for(frames))? })
    }

    /// Each run of consecutive blocks gets consecutive buckets, so that a file's share of the table
    /// is dense and stays in the processor's cache. Fibonacci hashing spreads the runs evenly.
    #[inline]
    fn bucket(&self, page: PageId) -> &LinkCell {
        let hash = (page.0 / RUN).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let starts = self.buckets.len() as u64 + 1 - RUN;
        &self.buckets[((u128::from(hash) * u128::from(starts)) >> 64) as usize
            + page.0.rem_euclid(RUN) as usize]
    }

    /// The frame that held `page` a moment ago. Its version and page id must confirm that.
    #[inline]
    pub(crate) fn find(&self, descriptors: &[Descriptor], page: PageId) -> Option<FrameId> {
        search(self.bucket(page), descriptors, page).ok()
    }

    /// The frame at the head of the page's chain, which is usually the page's.
    #[inline]
    pub(crate) fn guess(&self, page: PageId) -> Option<FrameId> {
        self.bucket(page).load().target()
    }

    /// Enters `frame` under its descriptor's page, unless another frame has that page.
    /// The caller holds the frame's exclusive latch.
    pub(crate) fn insert(&self, descriptors: &[Descriptor], frame: FrameId) -> bool {
        let own = &descriptors[frame.index()];
        let bucket = self.bucket(own.page());
        while let Err(head) = search(bucket, descriptors, own.page()) {
            own.link.0.store(own.link.load().pointed_at(head.target()).0, Release);
            if bucket.swing(head, Some(frame)) {
                return true;
            }
        }
        false
    }

    /// Takes `frame` out of its chain. The caller holds the frame's exclusive latch.
    pub(crate) fn remove(&self, descriptors: &[Descriptor], frame: FrameId) {
        let own = &descriptors[frame.index()];
        let bucket = self.bucket(own.page());
        own.link.0.fetch_or(Link::MARK, AcqRel);
        'chain: loop {
            let (mut anchor, mut seen) = (bucket, bucket.load());
            while let Some(current) = seen.target() {
                let cell = &descriptors[current.index()].link;
                let next = cell.load();
                if next.is_marked() {
                    if anchor.swing(seen, next.target()) && current == frame {
                        return;
                    }
                    continue 'chain;
                }
                if anchor.load() != seen {
                    continue 'chain;
                }
                (anchor, seen) = (cell, next);
            }
            // Another remover has swung the link for us.
            return;
        }
    }
}

/// The frame with `page`, or else the head of the chain as it was when the chain lacked that page.
#[inline]
fn search(bucket: &LinkCell, descriptors: &[Descriptor], page: PageId) -> Result<FrameId, Link> {
    'chain: loop {
        let head = bucket.load();
        let (mut anchor, mut seen, mut next) = (bucket, head, head);
        while let Some(frame) = next.target() {
            let descriptor = &descriptors[frame.index()];
            let holds = descriptor.page();
            next = descriptor.link.load();
            if anchor.load() != seen {
                continue 'chain;
            }
            if !next.is_marked() {
                if holds == page {
                    return Ok(frame);
                }
                (anchor, seen) = (&descriptor.link, next);
            }
        }
        return Err(head);
    }
}

#[cfg(all(test, loom))]
mod models;
