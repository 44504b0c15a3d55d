//! Storage in memory that counts, fails and stalls on demand.
#![allow(dead_code)]

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, RwLock};

use quietline_pool::{FileId, Lsn, PageId, Storage, seal};

#[derive(Default)]
pub struct State {
    pub pages: HashMap<PageId, Vec<u8>>,
    pub reads: usize,
    pub writes: usize,
    pub durable: Lsn,
    pub refuse_writes: bool,
    pub cached: bool,
}

#[derive(Clone, Default)]
pub struct Shelf {
    pub state: Arc<Mutex<State>>,
    /// Reads of the device wait while this is held for writing.
    pub gate: Arc<RwLock<()>>,
}

pub fn id(block: u32) -> PageId {
    PageId::new(FileId(7), block)
}

impl Shelf {
    /// Pages whose fourth word is their block number.
    pub fn with_pages(page_size: usize, count: u32) -> Shelf {
        let shelf = Shelf::default();
        for block in 0..count {
            let mut page = vec![0; page_size];
            page[24..28].copy_from_slice(&block.to_le_bytes());
            seal(id(block), &mut page);
            shelf.state().pages.insert(id(block), page);
        }
        shelf
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Storage for Shelf {
    fn read(&self, page: PageId, buffer: &mut [u8]) -> io::Result<()> {
        drop(self.gate.read());
        let mut state = self.state();
        state.reads += 1;
        buffer.copy_from_slice(state.pages.get(&page).ok_or(io::ErrorKind::NotFound)?);
        Ok(())
    }

    fn read_cached(&self, page: PageId, buffer: &mut [u8]) -> bool {
        let cached = self.state().cached;
        cached && self.read(page, buffer).is_ok()
    }

    fn write(&self, page: PageId, buffer: &[u8]) -> io::Result<()> {
        let mut state = self.state();
        if state.refuse_writes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let lsn = Lsn(u64::from_le_bytes(buffer[16..24].try_into().unwrap()));
        assert!(lsn <= state.durable, "a page was written before its log");
        state.writes += 1;
        state.pages.insert(page, buffer.to_vec());
        Ok(())
    }

    fn before_write(&self, lsn: Lsn) -> io::Result<()> {
        let mut state = self.state();
        state.durable = state.durable.max(lsn);
        Ok(())
    }
}
