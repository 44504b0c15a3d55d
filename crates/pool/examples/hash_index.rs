//! A concurrent, persistent hash index from `u64` to `u64`, in safe code.
//!
//! Block 0 counts the blocks in use. Each bucket is a chain of pages that starts at a fixed block.
//! An entry never moves to another page, and only the last page of a chain gains entries. So a reader
//! checks one page at a time and latches none, and a writer latches only the page that it changes.
//!
//! It has no log: its contents survive a [`HashIndex::close`], not a crash.
#![forbid(unsafe_code)]

use std::path::Path;
use std::thread;

use quietline_pool::{Error, FileId, FileStorage, HEADER_LEN, Miss, Options, Page, PageId, Pool};

const PAGE_SIZE: usize = 4096;
const BUCKETS: u32 = 256;
const FILE: FileId = FileId(0);
const ROOT: PageId = PageId::new(FILE, 0);

/// Where a page has its number of entries (the root, of blocks), its next block or zero, and its entries.
const COUNT: usize = HEADER_LEN;
const NEXT: usize = COUNT + 8;
const ENTRIES: usize = NEXT + 8;
const ENTRY_LEN: usize = 16;
const CAPACITY: usize = (PAGE_SIZE - ENTRIES) / ENTRY_LEN;

/// What one page says about a key.
enum Place {
    Here { offset: usize, value: u64 },
    Further(PageId),
    Nowhere,
}

/// Why an attempt has dropped its guards.
enum Need {
    Page(PageId),
    Frame(PageId),
}

impl From<Miss> for Need {
    fn from(Miss(page): Miss) -> Need {
        Need::Page(page)
    }
}

/// An optimistic reader may find any number there, so it is kept within the page (rule 1).
fn count(page: Page<'_>) -> usize {
    (page.u64_at(COUNT) as usize).min(CAPACITY)
}

fn offset_of(index: usize) -> usize {
    ENTRIES + index * ENTRY_LEN
}

fn search(page: Page<'_>, key: u64) -> Place {
    let found = (0..count(page)).map(offset_of).find(|&offset| page.u64_at(offset) == key);
    match (found, page.u64_at(NEXT) as u32) {
        (Some(offset), _) => Place::Here { offset, value: page.u64_at(offset + 8) },
        (None, 0) => Place::Nowhere,
        (None, next) => Place::Further(PageId::new(FILE, next)),
    }
}

fn bucket_of(key: u64) -> PageId {
    PageId::new(FILE, 1 + (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 % BUCKETS)
}

struct HashIndex {
    pool: Pool,
}

impl HashIndex {
    fn open(directory: &Path, memory: usize) -> Result<HashIndex, Box<dyn std::error::Error>> {
        let storage = FileStorage::open(directory, PAGE_SIZE)?;
        let is_new = storage.blocks(FILE)? == 0;
        let pool = Options::new().memory(memory).build(storage)?;
        if is_new {
            for block in 1..=BUCKETS {
                drop(pool.create(PageId::new(FILE, block))?);
            }
            pool.create(ROOT)?.write(COUNT, &u64::from(BUCKETS + 1).to_le_bytes());
        }
        Ok(HashIndex { pool })
    }

    fn get(&self, key: u64) -> Result<Option<u64>, Error> {
        Ok(self.locate(bucket_of(key), key)?.1)
    }

    fn put(&self, key: u64, value: u64) -> Result<(), Error> {
        let mut page = bucket_of(key);
        loop {
            (page, _) = self.locate(page, key)?;
            if self.retry(|| self.try_put(page, key, value))? {
                return Ok(());
            }
        }
    }

    /// Says whether the key was there.
    fn remove(&self, key: u64) -> Result<bool, Error> {
        let (page, Some(_)) = self.locate(bucket_of(key), key)? else { return Ok(false) };
        let mut guard = self.retry(|| Ok(self.pool.exclusive(page)?))?;
        let Place::Here { offset, .. } = search(guard.page(), key) else { return Ok(false) };
        let last = count(guard.page()) - 1;
        guard.copy_within(offset_of(last), offset, ENTRY_LEN);
        guard.write(COUNT, &(last as u64).to_le_bytes());
        Ok(true)
    }

    fn close(self) -> Result<(), Error> {
        self.pool.flush_all()?;
        self.pool.sync()
    }

    /// The page from `page` on that has the key, with its value; or else the last of the chain.
    fn locate(&self, mut page: PageId, key: u64) -> Result<(PageId, Option<u64>), Error> {
        loop {
            match self.retry(|| Ok(self.pool.read(page, |bytes| search(bytes, key))?))? {
                Place::Here { value, .. } => return Ok((page, Some(value))),
                Place::Further(next) => page = next,
                Place::Nowhere => return Ok((page, None)),
            }
        }
    }

    /// Returns `false` if the entry belongs further down the chain, which this extends if it must.
    fn try_put(&self, page: PageId, key: u64, value: u64) -> Result<bool, Need> {
        let mut guard = self.pool.exclusive(page)?;
        match (search(guard.page(), key), count(guard.page())) {
            (Place::Here { offset, .. }, _) => guard.write(offset + 8, &value.to_le_bytes()),
            (Place::Further(_), _) => return Ok(false),
            (Place::Nowhere, CAPACITY) => {
                // Always a chain's page, then the root, then the new page (rule 5).
                let mut root = self.pool.exclusive(ROOT)?;
                let block = root.page().u64_at(COUNT);
                let fresh = PageId::new(FILE, block as u32);
                drop(self.pool.try_create(fresh).ok_or(Need::Frame(fresh))?);
                root.write(COUNT, &(block + 1).to_le_bytes());
                guard.write(NEXT, &block.to_le_bytes());
                return Ok(false);
            }
            (Place::Nowhere, count) => {
                guard.write(offset_of(count), [key, value].map(u64::to_le_bytes).as_flattened());
                guard.write(COUNT, &(count as u64 + 1).to_le_bytes());
            }
        }
        Ok(true)
    }

    /// Uses storage only between attempts, when no guard is held (rule 4).
    fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, Need>) -> Result<T, Error> {
        loop {
            match attempt() {
                Ok(done) => return Ok(done),
                Err(Need::Page(page)) => self.pool.load(page)?,
                Err(Need::Frame(page)) => self.pool.make_room(page)?,
            }
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const THREADS: u64 = 4;
    const KEYS: u64 = 80_000;
    // Half of what the index grows to.
    const MEMORY: usize = 1 << 20;
    let directory = tempfile::tempdir()?;

    let index = HashIndex::open(directory.path(), MEMORY)?;
    let fill = |first: u64| -> Result<(), Error> {
        for key in (first..KEYS).step_by(THREADS as usize) {
            index.put(key, key * key)?;
            assert_eq!(index.get(key)?, Some(key * key));
            if key.is_multiple_of(11) {
                assert!(index.remove(key)?);
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|first| scope.spawn(move || fill(first))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })?;
    println!("{:#?}", index.pool.statistics());
    index.close()?;

    let index = HashIndex::open(directory.path(), MEMORY)?;
    for key in 0..KEYS {
        assert_eq!(index.get(key)?, (!key.is_multiple_of(11)).then_some(key * key));
    }
    println!("all {KEYS} keys are right after reopening");
    Ok(())
}

#[cfg(not(loom))]
#[test]
fn threads_fill_an_index_larger_than_its_pool_and_it_reopens() {
    main().unwrap();
}
