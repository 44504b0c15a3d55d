//! Keeping long, one-time work from pushing everyone else's pages out.

use std::collections::VecDeque;

use quietline_sync::atomic::Ordering::Relaxed;

use crate::frames::Frames;
use crate::per_thread::Word;
use crate::{PageId, Pool};

/// A ring takes this share of the pool, and leaves as much again to the clock before it starts.
const SHARE: usize = 64;
/// The dirty pages of a ring share a flush of the log, so it is not made smaller than it must be.
const MIN_FRAMES: usize = 32;
const MAX_FRAMES: usize = 256;

/// The latest pages of a scan or a bulk change, which give their frames to its next ones.
///
/// [`add`](Ring::add) each page that the work is about to bring into the pool, call
/// [`recycle`](Ring::recycle), and then load, prefetch or create the page as usual. Leave out the
/// pages that are [there already](Pool::contains), since others may need them. An operation that
/// needs several pages at once recycles only before the first, lest it free one to load the next.
///
/// Work that brings in under a 64th of the pool is not held to a ring, and neither is any while the
/// pool has frames to spare. A ring holds no frame and no latch: it can be kept for any time, and
/// the clock takes care of the pages that a dropped one leaves. Use it with one pool only.
///
/// ```
/// # use quietline_pool::{FileId, FileStorage, Options, PageId, Ring};
/// # let directory = tempfile::tempdir()?;
/// let pool = Options::new().frames(256).build(FileStorage::open(&directory, 4096)?)?;
/// let precious = PageId::new(FileId(0), 0);
/// drop(pool.create(precious)?);
///
/// let mut ring = Ring::new();
/// for page in (0..2000).map(|block| PageId::new(FileId(1), block)) {
///     ring.add(&pool, page);
///     ring.recycle(&pool);
///     pool.create(page)?.write(100, b"loaded");
/// }
/// assert!(pool.contains(precious));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Ring {
    /// Oldest first.
    pages: VecDeque<PageId>,
    /// The pages that were left to the clock.
    spared: u32,
    /// How many of the oldest pages an I/O thread has been offered to write.
    offered: u32,
}

impl Ring {
    /// An empty ring, which allocates nothing until the work has grown large.
    pub const fn new() -> Ring {
        Ring { pages: VecDeque::new(), spared: 0, offered: 0 }
    }

    /// The pages that a ring keeps in this pool. Read no further ahead than a quarter of them.
    pub fn capacity(pool: &Pool) -> usize {
        let frames = pool.frames();
        (frames / SHARE).clamp((frames / 8).clamp(1, MIN_FRAMES), MAX_FRAMES)
    }

    /// Makes `page` the ring's newest.
    pub fn add(&mut self, pool: &Pool, page: PageId) {
        if (self.spared as usize) < pool.frames() / SHARE {
            self.spared += 1;
        } else {
            self.pages.push_back(page);
        }
    }

    /// Frees the frames of the oldest pages that are over the ring's capacity, writing them if it must.
    /// One that is held, or cannot be written, is left to the clock. The caller must hold no guard.
    pub fn recycle(&mut self, pool: &Pool) {
        while let Some(dirty) = self.recycle_clean(pool) {
            let _ = pool.frames.flush(&dirty, drop);
            self.pop(&pool.frames);
        }
    }

    /// [`recycle`](Ring::recycle), leaving any writes to an I/O thread.
    pub async fn recycle_async(&mut self, pool: &Pool) {
        while let Some(dirty) = self.recycle_clean(pool) {
            let _ = pool.with_io_thread(move |frames| frames.flush(&dirty, drop)).await;
            self.pop(&pool.frames);
        }
    }

    /// Returns the pages to write if it has to stop at a dirty one.
    fn recycle_clean(&mut self, pool: &Pool) -> Option<Vec<PageId>> {
        let (frames, capacity) = (&*pool.frames, Ring::capacity(pool));
        if self.pages.len() <= capacity {
            return None;
        }
        if frames.free.len(&frames.descriptors) > capacity {
            self.pages.drain(..self.pages.len() - capacity);
            self.offered = 0;
            return None;
        }
        let older_half = capacity.div_ceil(2);
        while self.pages.len() > capacity {
            if frames.is_unwritten(self.pages[0]) {
                self.offered = older_half as u32;
                return Some(self.unwritten(frames, 0..older_half));
            }
            self.pop(frames);
        }
        // Pages are written from the middle of the ring, so that they are clean when they reach its end.
        if self.offered as usize <= older_half / 2 {
            let dirty = self.unwritten(frames, self.offered as usize..older_half);
            self.offered = older_half as u32;
            if !dirty.is_empty() {
                pool.offer_io_thread(move |frames| _ = frames.flush(&dirty, drop));
            }
        }
        None
    }

    fn unwritten(&self, frames: &Frames, part: std::ops::Range<usize>) -> Vec<PageId> {
        let pages = self.pages.range(part).copied();
        let mut pages: Vec<_> = pages.filter(|&page| frames.is_unwritten(page)).collect();
        pages.sort_unstable();
        pages
    }

    fn pop(&mut self, frames: &Frames) {
        self.offered = self.offered.saturating_sub(1);
        if let Some(page) = self.pages.pop_front()
            && let Some(frame) = frames.find(page)
            && let Some(frame) = frames.try_evict(frame, |found| found == page)
        {
            frames.free.push(&frames.descriptors, frame);
            frames.threads.count(Word::Recycled, 1);
        }
    }
}

impl Frames {
    fn is_unwritten(&self, page: PageId) -> bool {
        self.find(page).map(|frame| self.descriptor(frame)).is_some_and(|descriptor| {
            descriptor.dirty.load(Relaxed) || descriptor.writing.load(Relaxed)
        })
    }
}
