//! A model of PostgreSQL's buffer manager with every page in memory.

use anyhow::{Context, Result};
use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::{Arena, Padded, Region};

use super::descriptors::Descriptors;
use super::{Contents, PAGES, Pages};
use crate::locks::Lock;

const PARTITIONS: usize = 16;

#[derive(Default)]
struct Page {
    number: AtomicU64,
    updates: AtomicU64,
}

pub(crate) struct Buffers<L, D> {
    /// One array, as in PostgreSQL: the page table's partitions, then each buffer's content lock.
    locks: Region<L>,
    /// Each page's buffer. It never changes, so its lookups need no hashing to be faithful in what
    /// they write.
    table: Vec<usize>,
    descriptors: D,
    pages: Vec<Padded<Page>>,
    /// Whether readers too take every lock exclusively.
    exclusive: bool,
}

impl<L: Lock, D: Descriptors> Buffers<L, D> {
    pub fn new(descriptors: D) -> Result<Self> {
        let locks = PARTITIONS + PAGES;
        let locks = Arena::new(Arena::footprint::<L>(locks))?.region("locks", locks)?;
        // Buffers are handed out in the order of first use, so the hot upper pages are neighbours.
        let table: Vec<usize> = (0..PAGES).collect();
        let pages: Vec<Padded<Page>> = (0..PAGES).map(|_| Padded::default()).collect();
        for (page, &buffer) in table.iter().enumerate() {
            pages[buffer].number.store(page as u64, Relaxed);
            descriptors.assign(buffer, page as u32, (PARTITIONS + buffer) as u32);
        }
        Ok(Buffers { locks, table, descriptors, pages, exclusive: false })
    }

    pub fn exclusive(self, exclusive: bool) -> Self {
        Buffers { exclusive, ..self }
    }
}

impl<L: Lock, D: Descriptors> Pages for Buffers<L, D> {
    #[inline]
    fn visit(&self, page: usize, update: bool) -> Result<Contents> {
        let (buffer, lock) = self.locks[page % PARTITIONS].either(self.exclusive, |()| {
            let buffer = self.table[page];
            (buffer, self.descriptors.pin(buffer, page as u32))
        });
        let lock = lock.with_context(|| format!("buffer {buffer} does not hold page {page}"))?;
        let contents = self.locks[lock as usize].either(self.exclusive || update, |()| {
            let Page { number, updates } = &*self.pages[buffer];
            let contents =
                Contents { number: number.load(Relaxed), updates: updates.load(Relaxed) };
            if update {
                updates.store(contents.updates + 1, Relaxed);
            }
            contents
        });
        self.descriptors.unpin(buffer)?;
        Ok(contents)
    }
}
