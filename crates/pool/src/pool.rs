//! The pool as its users see it.

use std::fmt;
use std::sync::Arc;

use quietline_sync::RegionInfo;

use crate::frames::Frames;
use crate::io_threads::{IoThreads, Task};
use crate::{Error, Exclusive, Miss, Optimistic, PageId, Shared, Storage};

/// A fixed number of frames over a [`Storage`]. See the [access rules](crate#access-rules).
///
/// Dropping the pool loses the pages that were not [flushed](Pool::flush).
pub struct Pool {
    frames: Arc<Frames>,
    io_threads: IoThreads,
}

impl Pool {
    /// The bytes that a frame takes beyond its page: its descriptor and its share of the page table.
    pub const FRAME_OVERHEAD: usize = 80;

    /// Makes a pool of `frames` pages of `page_size` bytes. Frames take memory once they are used.
    ///
    /// # Errors
    /// [`Error::InvalidSize`] or [`Error::Memory`].
    pub fn new(storage: impl Storage, page_size: usize, frames: usize) -> Result<Pool, Error> {
        let frames = Arc::new(Frames::new(Box::new(storage), page_size, frames)?);
        Ok(Pool { frames, io_threads: IoThreads::default() })
    }

    /// Starts an optimistic read, once no writer holds the page. Writes no shared cache line,
    /// except to set the clock's mark if the hand has just cleared it.
    ///
    /// # Errors
    /// [`Miss`] if the page is not in the pool, or not yet.
    #[inline]
    pub fn optimistic(&self, page: PageId) -> Result<Optimistic<'_>, Miss> {
        self.frames.visit(page, false).map(|(_, guard)| guard)
    }

    /// Asks the processor for the first `len` bytes of the frame that probably holds the page, so that
    /// they arrive while a guard is being made. It is only a hint, and never reads storage.
    #[inline]
    pub fn warm(&self, page: PageId, len: usize) {
        if let Some(frame) = self.frames.table.guess(page) {
            let words = self.frames.words(frame);
            words.iter().take(len / 8).step_by(8).for_each(quietline_sync::prefetch);
        }
    }

    /// Latches the page shared.
    ///
    /// # Errors
    /// [`Miss`] if the page is not in the pool, or not yet.
    pub fn shared(&self, page: PageId) -> Result<Shared<'_>, Miss> {
        loop {
            if let Ok(guard) = self.optimistic(page)?.share() {
                return Ok(guard);
            }
        }
    }

    /// Latches the page exclusively.
    ///
    /// # Errors
    /// [`Miss`] if the page is not in the pool, or not yet.
    #[inline]
    pub fn exclusive(&self, page: PageId) -> Result<Exclusive<'_>, Miss> {
        loop {
            if let Ok(guard) = self.optimistic(page)?.upgrade() {
                return Ok(guard);
            }
        }
    }

    /// Brings the page into the pool. Nothing keeps it there, so asking for it may miss again.
    ///
    /// # Errors
    /// [`Error::Read`] or [`Error::Damaged`] for this page; [`Error::Write`] or
    /// [`Error::Exhausted`] if no frame could be freed for it.
    pub fn load(&self, page: PageId) -> Result<(), Error> {
        self.frames.load(page)
    }

    /// [`load`](Pool::load) without blocking on a device, for any async runtime.
    ///
    /// A page that [`Storage::read_cached`] can supply is read in place; any other by an I/O thread.
    ///
    /// # Errors
    /// As for [`load`](Pool::load), or [`Error::Thread`].
    pub async fn load_async(&self, page: PageId) -> Result<(), Error> {
        if self.frames.load_cached(page)? {
            return Ok(());
        }
        self.io_threads.run(&self.frames, Task::Load(page)).await
    }

    /// Makes `page` a dirty page of zeros without reading it. May write another page to make room.
    ///
    /// # Errors
    /// [`Error::Write`] or [`Error::Exhausted`] if no frame could be freed for it.
    pub fn create(&self, page: PageId) -> Result<Exclusive<'_>, Error> {
        self.frames.create(page, || self.frames.claim())
    }

    /// [`create`](Pool::create), unless that needs a write. On `None`, drop every guard, call
    /// [`make_room`](Pool::make_room) or await [`make_room_async`](Pool::make_room_async), and start again.
    pub fn try_create(&self, page: PageId) -> Option<Exclusive<'_>> {
        self.frames.create(page, || self.frames.claim_clean().ok_or(())).ok()
    }

    /// Frees a frame, writing a page if it must. Nothing keeps the frame for the caller.
    ///
    /// # Errors
    /// [`Error::Write`] or [`Error::Exhausted`].
    pub fn make_room(&self) -> Result<(), Error> {
        self.frames.free_one()
    }

    /// [`make_room`](Pool::make_room) on an I/O thread, for any async runtime.
    ///
    /// # Errors
    /// As for [`make_room`](Pool::make_room), or [`Error::Thread`].
    pub async fn make_room_async(&self) -> Result<(), Error> {
        self.io_threads.run(&self.frames, Task::FreeFrame).await
    }

    /// Forgets the page without writing it. The caller must hold no guard.
    pub fn discard(&self, page: PageId) {
        self.frames.discard(page);
    }

    /// [Discards](Pool::discard) every page that is `chosen`.
    pub fn discard_all(&self, chosen: impl Fn(PageId) -> bool) {
        self.frames
            .mapped()
            .filter(|&(_, page)| chosen(page))
            .for_each(|(_, page)| self.discard(page));
    }

    /// Writes each `chosen` page that was dirty before the call. The caller must hold no guard.
    ///
    /// # Errors
    /// [`Error::Write`] for the first page that storage refuses.
    pub fn flush(&self, chosen: impl Fn(PageId) -> bool) -> Result<(), Error> {
        self.frames.flush(chosen)
    }

    /// Where the descriptors, the page table and the frames lie in the pool's arena.
    pub fn layout(&self) -> &[RegionInfo] {
        &self.frames.layout
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (frames, page_size) = (self.frames.descriptors.len(), self.frames.page_size());
        f.debug_struct("Pool").field("frames", &frames).field("page_size", &page_size).finish()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io;

    use quietline_sync::LINE;

    use super::*;
    use crate::id::FrameId;

    struct Nowhere;

    impl Storage for Nowhere {
        fn read(&self, _: PageId, _: &mut [u8]) -> io::Result<()> {
            Err(io::ErrorKind::NotFound.into())
        }

        fn write(&self, _: PageId, _: &[u8]) -> io::Result<()> {
            Err(io::ErrorKind::StorageFull.into())
        }
    }

    #[test]
    fn every_region_descriptor_and_frame_is_aligned_at_every_size() {
        for page_size in (12..=16).map(|bits| 1 << bits) {
            for frames in (1..=130).chain([1023, 1024, 1025, 4099]) {
                let pool = Pool::new(Nowhere, page_size, frames).unwrap();
                assert!(pool.layout().iter().all(|region| region.alignment >= LINE));
                let total: usize = pool.layout().iter().map(|region| region.size).sum();
                assert_eq!(total, frames * (page_size + Pool::FRAME_OVERHEAD) + 512);
                for frame in (0..frames as u32).map(FrameId) {
                    assert_eq!(std::ptr::from_ref(pool.frames.descriptor(frame)).addr() % 64, 0);
                    assert_eq!(pool.frames.words(frame).as_ptr().addr() % 4096, 0);
                }
            }
        }
    }
}
