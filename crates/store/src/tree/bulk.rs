//! Building a tree bottom-up from sorted entries, straight into its file: no pool and no log.
//!
//! A node's prefix, and so its size, depends on its upper fence, which is known only when the next
//! entry comes. So each level keeps this invariant: all its waiting entries but the last fit in one
//! node that ends before the last. When a new entry would break that, those are written out.

use std::sync::Arc;

use quietline_pool::{FileId, PageId, seal};

use super::draft::{Draft, Fences};
use super::node::Header;
use super::overflow::{self, Overflow};
use super::{Chain, ROOT_BLOCK, SPACE_BLOCK, space};
use crate::Result;
use crate::disk::{File, Name};
use crate::error::During;
use crate::files::offset_of;
use crate::pages::{KIND_OFFSET, PAGE_SIZE};

/// Pages in one write.
const BATCH: usize = 64;
/// Pages after which the operating system is told to start writing them.
const SYNC_STRIDE: u32 = 1024;

pub(crate) struct Builder {
    output: Output,
    /// From the leaves up.
    levels: Vec<Level>,
}

struct Level {
    draft: Draft,
    /// The size of the first `measured` entries, for a node with this `prefix`.
    size: usize,
    measured: usize,
    prefix: u16,
}

impl Level {
    fn new(level: usize) -> Level {
        Level { draft: Draft::new(level as u8), size: 0, measured: 0, prefix: 0 }
    }

    /// Whether the entries before the last fit in a node that ends before the last.
    fn holds_invariant(&mut self) -> bool {
        let (draft, count) = (&self.draft, self.draft.len() - 1);
        let header = Header::empty(draft.level, &draft.lower, Some(draft.boundary(count)));
        if self.prefix != header.prefix || self.measured == 0 {
            (self.size, self.measured, self.prefix) = (0, 0, header.prefix);
        }
        self.size += (self.measured..count)
            .map(|index| draft.entry_size(index, 0, self.prefix.into()))
            .sum::<usize>();
        self.measured = count;
        self.size <= header.gap()
    }
}

impl Builder {
    pub(crate) fn new(id: FileId, file: Arc<dyn File>) -> Builder {
        let output = Output { id, file, batch: Vec::new(), next: ROOT_BLOCK + 1, hinted: 0 };
        Builder { output, levels: vec![Level::new(0)] }
    }

    pub(crate) fn last_key(&self) -> Option<&[u8]> {
        let leaves = &self.levels[0].draft;
        leaves.len().checked_sub(1).map(|last| leaves.key(last))
    }

    /// Adds an entry whose payload is the concatenation of `payload`. Its key must be the highest yet.
    pub(crate) fn push(&mut self, key: &[u8], payload: &[&[u8]]) -> Result<()> {
        self.push_at(0, key, payload)
    }

    /// Whether the next entry, with a value of `len` bytes, is sure to be added without a write.
    pub(crate) fn has_room_for(&self, len: usize) -> bool {
        let pages = self.levels.len() + len.div_ceil(overflow::PIECE);
        self.output.batch.len() / PAGE_SIZE + pages <= BATCH
    }

    /// Writes the pages that are finished.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.output.write_batch()
    }

    pub(crate) fn push_overflow(&mut self, value: &[u8]) -> Result<Overflow> {
        let first = self.output.next;
        let mut last = first;
        let mut pieces = value.chunks(overflow::PIECE).peekable();
        while let Some(piece) = pieces.next() {
            let next = if pieces.peek().is_some() { self.output.next.wrapping_add(1) } else { 0 };
            last = self.output.append(|page| {
                page[KIND_OFFSET..][..8].copy_from_slice(&space::link_to(next).to_le_bytes());
                page[overflow::DATA_OFFSET..][..piece.len()].copy_from_slice(piece);
            })?;
        }
        Ok(Overflow { chain: Chain { first, last }, len: value.len() })
    }

    /// Writes what is left, the root and the space page, and makes the file's contents durable.
    pub(crate) fn finish(mut self) -> Result<()> {
        let mut level = 0;
        let root = loop {
            let draft = &self.levels[level].draft;
            if draft.spare(0..draft.len(), draft.fences()).is_none() {
                self.close(level, draft.len() - 1)?;
            }
            let draft = &self.levels[level].draft;
            if level + 1 == self.levels.len() {
                break draft.image(0..draft.len(), draft.fences());
            }
            self.close(level, draft.len())?;
            level += 1;
        };
        self.output.write_batch()?;

        let mut pages = vec![0; PAGE_SIZE];
        let words = space::space_words(self.output.next, 0).map(u64::to_le_bytes);
        pages[KIND_OFFSET..][..16].copy_from_slice(words.as_flattened());
        pages.extend_from_slice(&root);
        self.output.write(SPACE_BLOCK, &mut pages)?;
        self.output.file.sync().during("flush", Name::Pages(self.output.id))
    }

    fn push_at(&mut self, level: usize, key: &[u8], payload: &[&[u8]]) -> Result<()> {
        if level == self.levels.len() {
            self.levels.push(Level::new(level));
        }
        let waiting = &mut self.levels[level];
        waiting.draft.push(key, payload);
        match waiting.draft.len() {
            len if len > 2 && !waiting.holds_invariant() => self.close(level, len - 2),
            _ => Ok(()),
        }
    }

    /// Writes the first `count` waiting entries of a level as a node, and enters it in the level above.
    fn close(&mut self, level: usize, count: usize) -> Result<()> {
        let waiting = &mut self.levels[level];
        let draft = &mut waiting.draft;
        let upper = (count < draft.len()).then(|| draft.boundary(count).to_vec());
        let fences = Fences { lower: &draft.lower, upper: upper.as_deref() };
        let block = self.output.append(|page| draft.lay_out(0..count, fences, page))?;
        let lower = std::mem::take(&mut draft.lower);
        draft.keep_from(count, &upper.unwrap_or_default());
        waiting.measured = 0;
        self.push_at(level + 1, &lower, &[&block.to_le_bytes()])
    }
}

/// The file, filled from the front.
struct Output {
    id: FileId,
    file: Arc<dyn File>,
    /// The pages just before `next`, not yet written.
    batch: Vec<u8>,
    next: u32,
    hinted: u32,
}

impl Output {
    fn append(&mut self, fill: impl FnOnce(&mut [u8])) -> Result<u32> {
        if self.batch.len() == BATCH * PAGE_SIZE {
            self.write_batch()?;
        }
        let (block, start) = (self.next, self.batch.len());
        self.next = block.checked_add(1).ok_or_else(space::file_too_large)?;
        self.batch.resize(start + PAGE_SIZE, 0);
        fill(&mut self.batch[start..]);
        Ok(block)
    }

    fn write_batch(&mut self) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        self.write(self.next - (batch.len() / PAGE_SIZE) as u32, &mut batch)?;
        batch.clear();
        self.batch = batch;
        if self.next - self.hinted >= SYNC_STRIDE {
            self.file.start_sync(offset_of(self.hinted), offset_of(self.next - self.hinted));
            self.hinted = self.next;
        }
        Ok(())
    }

    fn write(&self, first: u32, pages: &mut [u8]) -> Result<()> {
        for (page, block) in pages.chunks_mut(PAGE_SIZE).zip(first..) {
            seal(PageId::new(self.id, block), page);
        }
        self.file.write(offset_of(first), pages).during("write", Name::Pages(self.id))
    }
}
