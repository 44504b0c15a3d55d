//! The files of pages, with a bounded number of them open.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use quietline_pool::{FileId, PageId};
use quietline_sync::Latch;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use quietline_sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::disk::{Disk, File, Name};
use crate::error::During;
use crate::health::Health;
use crate::pages::PAGE_SIZE;
use crate::{Error, Result};

/// The file of undo records.
pub(crate) const UNDO: FileId = FileId(0);
/// The tree that maps the names of tables to their trees.
pub(crate) const DIRECTORY: FileId = FileId(1);
/// Files from this number on are not logged, and are removed when the store opens.
pub(crate) const FIRST_TRANSIENT: u32 = 1 << 31;

const MAX_OPEN: usize = 128;
/// A file grows by an eighth of its size, within these bounds.
const MIN_GROWTH: u64 = 8 * PAGE_SIZE as u64;
const MAX_GROWTH: u64 = 64 << 20;

pub(crate) fn is_transient(file: FileId) -> bool {
    file.0 >= FIRST_TRANSIENT
}

pub(crate) fn offset_of(block: u32) -> u64 {
    u64::from(block) * PAGE_SIZE as u64
}

pub(crate) struct Files {
    pub(crate) disk: Arc<dyn Disk>,
    health: Arc<Health>,
    table: Latch<Table>,
    next: AtomicU32,
}

struct Table {
    existing: HashSet<FileId>,
    open: HashMap<FileId, Arc<OpenFile>>,
    closed: bool,
}

struct OpenFile {
    file: Arc<dyn File>,
    len: AtomicU64,
    /// It has writes that no sync has begun to cover.
    unsynced: AtomicBool,
    extending: Latch<()>,
}

impl Files {
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        health: Arc<Health>,
        existing: HashSet<FileId>,
        next: u32,
    ) -> Files {
        let table = Latch::new(Table { existing, open: HashMap::new(), closed: false });
        Files { disk, health, table, next: AtomicU32::new(next) }
    }

    pub(crate) fn next_number(&self) -> u32 {
        self.next.load(Relaxed)
    }

    pub(crate) fn exists(&self, id: FileId) -> bool {
        self.table.read().existing.contains(&id)
    }

    pub(crate) fn existing(&self) -> Vec<FileId> {
        let mut files: Vec<FileId> = self.table.read().existing.iter().copied().collect();
        files.sort_unstable();
        files
    }

    /// Creates a file under a number never used before, for the caller to fill past the pool.
    pub(crate) fn create(&self) -> Result<(FileId, Arc<dyn File>)> {
        self.health.check()?;
        let number = self
            .next
            .fetch_update(Relaxed, Relaxed, |next| (next < FIRST_TRANSIENT).then_some(next + 1));
        let id = FileId(number.map_err(|_| Error::Misuse {
            reason: "the store has used up its 2^31 file numbers",
        })?);
        let file = self.disk.create_file(Name::Pages(id)).inspect_err(|_| _ = self.remove(id))?;
        self.table.write().existing.insert(id);
        Ok((id, file))
    }

    /// The pool must hold no page of the file.
    pub(crate) fn remove(&self, id: FileId) -> Result<()> {
        let mut table = self.table.write();
        if table.closed {
            return Err(Error::Closed);
        }
        table.existing.remove(&id);
        let handle = table.open.remove(&id);
        drop((table, handle));
        self.disk.remove_file(Name::Pages(id))
    }

    pub(crate) fn read(&self, page: PageId, buffer: &mut [u8]) -> io::Result<()> {
        self.get(page.file()).map_err(io::Error::other)?.file.read(offset_of(page.block()), buffer)
    }

    pub(crate) fn read_cached(&self, page: PageId, buffer: &mut [u8]) -> bool {
        let open = self.table.read().open.get(&page.file()).cloned();
        open.is_some_and(|open| open.file.read_cached(offset_of(page.block()), buffer))
    }

    pub(crate) fn write(&self, page: PageId, bytes: &[u8]) -> io::Result<()> {
        let open = self.get(page.file()).map_err(io::Error::other)?;
        // An extension that writes zeros must not pass over this page.
        let _not_extending =
            (offset_of(page.block()) >= open.len.load(Relaxed)).then(|| open.extending.read());
        open.file.write(offset_of(page.block()), bytes)?;
        // Pairs with the swap in `sync_one`.
        open.unsynced.store(!is_transient(page.file()), Release);
        Ok(())
    }

    /// Sets disk space aside for the page, so that writing it later cannot fail for lack of room.
    pub(crate) fn reserve(&self, page: PageId) -> Result<()> {
        let open = self.get(page.file())?;
        let needed = offset_of(page.block()) + PAGE_SIZE as u64;
        if needed > open.len.load(Relaxed) {
            let _extending = open.extending.write();
            let ample = (needed + (needed / 8).clamp(MIN_GROWTH, MAX_GROWTH))
                .next_multiple_of(PAGE_SIZE as u64);
            let extend = |len| open.file.extend(len).map(|()| len);
            let len = extend(ample)
                .or_else(|_| extend(needed))
                .during("extend", Name::Pages(page.file()))?;
            open.len.fetch_max(len, Relaxed);
        }
        Ok(())
    }

    /// Makes every finished write durable. One caller at a time.
    pub(crate) fn sync(&self) -> Result<()> {
        let mut open: Vec<_> =
            self.table.read().open.iter().map(|(&id, open)| (id, Arc::clone(open))).collect();
        open.sort_unstable_by_key(|&(id, _)| id);
        open.iter().try_for_each(|(id, open)| self.sync_one(*id, open))?;
        // A file that was closed meanwhile was synced then, and a failure there stopped the store.
        self.health.check()
    }

    /// Refuses all further access, and waits for what is under way.
    pub(crate) fn close(&self) {
        let mut table = self.table.write();
        table.closed = true;
        let mut backoff = quietline_sync::Backoff::new();
        while table.open.values().any(|open| Arc::strong_count(open) > 1) {
            backoff.snooze();
        }
        table.open.clear();
    }

    /// The kernel may drop the pages of a failed sync and report success next time, so none is retried.
    fn sync_one(&self, id: FileId, open: &OpenFile) -> Result<()> {
        if open.unsynced.swap(false, Acquire) {
            open.file
                .sync()
                .during("flush", Name::Pages(id))
                .map_err(|error| self.health.stop(error))?;
        }
        Ok(())
    }

    fn get(&self, id: FileId) -> Result<Arc<OpenFile>> {
        if let Some(open) = self.table.read().open.get(&id) {
            return Ok(Arc::clone(open));
        }
        let mut table = self.table.write();
        if table.closed {
            return Err(Error::Closed);
        }
        if let Some(open) = table.open.get(&id) {
            return Ok(Arc::clone(open));
        }
        if table.open.len() >= MAX_OPEN {
            self.close_one(&mut table)?;
        }
        let name = Name::Pages(id);
        let file = match table.existing.contains(&id) {
            true => self.disk.open_file(name)?,
            false if is_transient(id) => self.disk.create_file(name)?,
            false => return Err(Error::corrupt("the store", format!("{name} is missing"))),
        };
        let len = AtomicU64::new(file.len().during("measure", name)?);
        let open = Arc::new(OpenFile {
            file,
            len,
            unsynced: AtomicBool::new(false),
            extending: Latch::new(()),
        });
        table.existing.insert(id);
        table.open.insert(id, Arc::clone(&open));
        Ok(open)
    }

    /// Closes a file that nobody is using, preferably one with nothing to sync.
    fn close_one(&self, table: &mut Table) -> Result<()> {
        let unused = table.open.iter().filter(|(_, open)| Arc::strong_count(open) == 1);
        let victim = unused.min_by_key(|(_, open)| open.unsynced.load(Relaxed)).map(|(&id, _)| id);
        match victim.and_then(|id| table.open.remove_entry(&id)) {
            Some((id, open)) => self.sync_one(id, &open),
            None => Ok(()),
        }
    }
}
