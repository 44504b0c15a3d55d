//! Getting dirty pages to storage, and getting rid of pages that nobody wants there.

use quietline_sync::VersionReadGuard;
use quietline_sync::atomic::Ordering::Relaxed;

use crate::frames::Frames;
use crate::id::FrameId;
use crate::{Error, Page, PageId, seal};

impl Frames {
    /// Writes the frame's page if it is dirty and no wait for a latch is needed.
    pub(crate) fn try_write_back(&self, frame: FrameId) -> Result<(), Error> {
        let descriptor = self.descriptor(frame);
        if descriptor.dirty.load(Relaxed)
            && let Some(_writing) = descriptor.write_back.try_write()
            && let Ok(version) = descriptor.latch.try_optimistic()
            && let Some(shared) = descriptor.latch.share(version)
        {
            return self.write_copy(frame, shared);
        }
        Ok(())
    }

    /// Writes every chosen page that is dirty, in file order, and waits for writes under way.
    pub(crate) fn flush(&self, chosen: impl Fn(PageId) -> bool) -> Result<(), Error> {
        let mut pages = Vec::new();
        for (frame, page) in self.mapped().filter(|&(_, page)| chosen(page)) {
            let descriptor = self.descriptor(frame);
            // The mark is down while another thread writes the page, and up again if that fails.
            let _no_write_back = descriptor.write_back.read();
            if descriptor.dirty.load(Relaxed) {
                pages.push((page, frame));
            }
        }
        pages.sort_unstable_by_key(|&(page, _)| page);
        pages.into_iter().try_for_each(|(page, frame)| {
            let descriptor = self.descriptor(frame);
            let _writing = descriptor.write_back.write();
            let shared = descriptor.latch.shared();
            if descriptor.page() == page { self.write_copy(frame, shared) } else { Ok(()) }
        })
    }

    /// Forgets `page` without writing it. No write of it is under way on return.
    pub(crate) fn discard(&self, page: PageId) {
        while let Some(frame) = self.table.find(&self.descriptors, page) {
            let _no_write_back = self.descriptor(frame).write_back.write();
            if let Some(held) = self.hold(page).filter(|held| held.frame == frame) {
                return self.unmap(held);
            }
        }
    }

    pub(crate) fn mapped(&self) -> impl Iterator<Item = (FrameId, PageId)> {
        let frames = self.descriptors.iter().zip(0..);
        frames
            .map(|(descriptor, index)| (FrameId(index), descriptor.page()))
            .filter(|&(_, page)| page != PageId::NONE)
    }

    /// The caller holds the frame's write-back latch. Writers wait only while the copy is made.
    fn write_copy(&self, frame: FrameId, shared: VersionReadGuard<'_>) -> Result<(), Error> {
        let descriptor = self.descriptor(frame);
        if !descriptor.dirty.swap(false, Relaxed) {
            return Ok(());
        }
        let (page, contents) = (descriptor.page(), Page::new(self.words(frame)));
        let lsn = contents.lsn();
        let mut copy = vec![0; self.page_size()];
        contents.read(0, &mut copy);
        drop(shared);

        seal(page, &mut copy);
        self.storage.before_write(lsn).and_then(|()| self.storage.write(page, &copy)).map_err(
            |source| {
                descriptor.dirty.store(true, Relaxed);
                Error::Write { page, source }
            },
        )
    }
}
