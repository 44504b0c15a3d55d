//! Bringing a page into a frame.
//!
//! The frame enters the page table, exclusively latched, before storage is read. So a second thread
//! that misses the same page finds it there, and no stale read can overtake a newer write-back.

use quietline_sync::atomic::Ordering::Relaxed;

use crate::frames::{Frames, Held};
use crate::{Error, Exclusive, PageId, page, seal};

impl Frames {
    /// Returns once `page` has been in the pool, at some moment since the call.
    pub(crate) fn load(&self, page: PageId) -> Result<(), Error> {
        while self.visit(page, true).is_err() {
            let read = |buffer: &mut [u8]| match self.storage.read(page, buffer) {
                Ok(()) => Ok(true),
                Err(source) => Err(Error::Read { page, source }),
            };
            if self.fill(self.claim()?, page, read)? {
                break;
            }
        }
        Ok(())
    }

    /// Loads `page` if that needs no wait for a device, and says whether it did.
    pub(crate) fn load_cached(&self, page: PageId) -> Result<bool, Error> {
        if self.table.find(&self.descriptors, page).is_some() {
            return Ok(self.visit(page, false).is_ok());
        }
        match self.claim_clean() {
            Some(held) => {
                self.fill(held, page, |buffer| Ok(self.storage.read_cached(page, buffer)))
            }
            None => Ok(false),
        }
    }

    /// Makes `page` a dirty page of zeros, whatever it was, in a frame from `claim` if it has none.
    pub(crate) fn create<'a, E>(
        &'a self,
        page: PageId,
        claim: impl Fn() -> Result<Held<'a>, E>,
    ) -> Result<Exclusive<'a>, E> {
        let held = loop {
            if let Some(held) = self.hold(page) {
                break held;
            }
            if let Some(held) = self.map(claim()?, page) {
                break held;
            }
        };
        let mut guard = self.guard(held, page);
        guard.clear();
        Ok(guard)
    }

    /// Returns `false` if another thread got there first, or if `read` declines.
    fn fill(
        &self,
        held: Held<'_>,
        page: PageId,
        read: impl FnOnce(&mut [u8]) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let loading = &self.descriptor(held.frame).loading;
        loading.store(true, Relaxed);
        let Some(held) = self.map(held, page) else { return Ok(false) };
        let mut unfilled = Unfilled { frames: self, held: Some(held) };

        // Stale optimistic readers may be loading the frame's words, so the kernel cannot write there.
        let mut buffer = vec![0; self.page_size()];
        if !read(&mut buffer)? {
            return Ok(false);
        }
        seal::verify(page, &buffer).map_err(|damage| Error::Damaged { page, damage })?;
        if let Some(held) = unfilled.held.take() {
            page::store(self.words(held.frame), 0, &buffer);
            loading.store(false, Relaxed);
        }
        Ok(true)
    }
}

/// Unmaps a frame whose read failed, declined or panicked, so that nobody sees its old bytes.
struct Unfilled<'a> {
    frames: &'a Frames,
    held: Option<Held<'a>>,
}

impl Drop for Unfilled<'_> {
    fn drop(&mut self) {
        if let Some(held) = self.held.take() {
            self.frames.unmap(held);
        }
    }
}
