//! A pool with its table and its replacement left open. The rest follows the product's: a hit is a
//! hint until the descriptor confirms it, a read is optimistic, and a page is entered before it is
//! loaded.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use quietline_pool::{Storage, seal};
use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::{Arena, Region};

use super::descriptor::Descriptor;
use super::disk::{self, Disk, NUMBER_WORD, PAGE_SIZE};
use super::id::{FileId, FrameId, PageId};
use super::replacement::Replacement;
use super::tables::Table;
use super::{Cache, FIRST_STALLING_PAGE, PAGE_BYTES, Setting, stall_if};
use crate::workload::Client;

const WORDS: usize = PAGE_SIZE / 8;

pub(crate) struct Model<T, R> {
    descriptors: Region<Descriptor>,
    /// The pages' bytes, if a miss works on whole pages.
    words: Option<Region<AtomicU64>>,
    table: T,
    replacement: R,
}

impl<T: Table, R: Replacement> Model<T, R> {
    pub fn new(Setting { frames, whole_pages, .. }: Setting) -> Result<Self> {
        let words = if whole_pages { frames * WORDS } else { 0 };
        let mut arena = Arena::new(
            Arena::footprint::<Descriptor>(frames) + Arena::footprint::<AtomicU64>(words),
        )?;
        Ok(Model {
            descriptors: arena.region("descriptors", frames)?,
            words: whole_pages.then(|| arena.pages(PAGE_BYTES, words)).transpose()?,
            table: T::new(frames)?,
            replacement: R::default(),
        })
    }

    #[inline(never)]
    fn load(&self, id: PageId, client: &mut Client) -> Result<()> {
        let (frame, _latch) = self.replacement.victim(&self.descriptors, client);
        let (descriptor, page) = (&self.descriptors[frame.index()], id.block() as usize);
        if descriptor.page() != PageId::NONE {
            self.table.remove(&self.descriptors, frame);
        }
        descriptor.set_page(id);
        if !self.table.insert(&self.descriptors, frame, || stall_if(page)) {
            descriptor.set_page(PageId::NONE);
            return Ok(());
        }
        descriptor.touch();
        match &self.words {
            // A page that stalls has done so already, and the disk would make it do so again.
            Some(words) if page < FIRST_STALLING_PAGE => {
                read_page(page, &words[frame.index() * WORDS..][..WORDS])?;
            }
            _ => self.number(frame).store(page as u64, Relaxed),
        }
        Ok(())
    }

    #[inline]
    fn number(&self, frame: FrameId) -> &AtomicU64 {
        match &self.words {
            Some(words) => &words[frame.index() * WORDS + NUMBER_WORD],
            None => &self.descriptors[frame.index()].number,
        }
    }
}

/// The product's work on a page: read it into a bounce buffer, check its sum, and copy it in.
fn read_page(page: usize, frame: &[AtomicU64]) -> Result<()> {
    #[repr(align(64))]
    struct Bounce([u8; PAGE_SIZE]);
    thread_local! {
        static BOUNCE: RefCell<Bounce> = const { RefCell::new(Bounce([0; PAGE_SIZE])) };
    }
    BOUNCE.with_borrow_mut(|Bounce(buffer)| {
        Disk.read(disk::id(page), buffer)?;
        let stored = buffer.first_chunk::<16>().copied();
        seal(disk::id(page), buffer);
        ensure!(buffer.first_chunk() == stored.as_ref(), "page {page} has a wrong checksum");
        for (word, bytes) in frame.iter().zip(buffer.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        Ok(())
    })
}

impl<T: Table, R: Replacement> Cache for Model<T, R> {
    #[inline]
    fn fetch(&self, page: usize, client: &mut Client) -> Result<u64> {
        let id = PageId::new(FileId(1), page as u32);
        loop {
            let Some(frame) = self.table.find(&self.descriptors, id) else {
                client.tally.misses += 1;
                self.load(id, client)?;
                continue;
            };
            let descriptor = &self.descriptors[frame.index()];
            match descriptor.latch.try_optimistic() {
                _ if descriptor.page() != id => {}
                Ok(version) => {
                    descriptor.touch();
                    let number = self.number(frame).load(Relaxed);
                    if descriptor.latch.validate(version) {
                        return Ok(number);
                    }
                }
                Err(busy) => descriptor.latch.wait(busy),
            }
        }
    }
}
