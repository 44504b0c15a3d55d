//! The work that foreign keys leave for the end of a statement, first in and first out.
//!
//! It holds two blocks in memory, and those between them in a scratch file.

use quietline::{Database, ScratchFile};

use super::RuleId;
use crate::error::Result;
use crate::memory::Reservation;
use crate::storage::{row, varint};

/// Two of these are within a session's allowance.
const BLOCK_BYTES: usize = 12 << 10;

/// Its rows have only the columns that the foreign keys use.
pub(super) enum Task<'a> {
    /// The row with this key had no parent when it was written.
    Orphan { rule: RuleId, link: usize, key: &'a [u8], row: &'a [u8] },
    /// A row that may have children was deleted or changed, after `since` other writes.
    Removal { rule: RuleId, since: u64, old: &'a [u8], new: Option<&'a [u8]> },
}

pub(super) struct Backlog {
    newest: Vec<u8>,
    file: Option<ScratchFile>,
    /// How much of the file has been read.
    read: u64,
    /// For `newest` and its copy on the way to the file, and for the block that was taken last.
    writing: Reservation,
    reading: Reservation,
}

impl Backlog {
    pub fn new(writing: Reservation) -> Self {
        let reading = writing.account().reservation();
        Self { newest: Vec::new(), file: None, read: 0, writing, reading }
    }

    pub async fn push(&mut self, task: Task<'_>, db: &Database) -> Result<()> {
        let (kind, RuleId(rule), number, first, second) = match task {
            Task::Orphan { rule, link, key, row } => (0, rule, link as u64, key, Some(row)),
            Task::Removal { rule, since, old, new } => (1, rule, since, old, new),
        };
        let most = 48 + first.len() + second.map_or(0, <[u8]>::len);
        if !self.newest.is_empty() && self.newest.len() + most > BLOCK_BYTES {
            Box::pin(self.spill(db)).await?;
        }
        let wanted = (self.newest.len() + most).next_power_of_two().min(BLOCK_BYTES).max(most);
        if wanted > self.newest.capacity() {
            self.writing.resize(2 * wanted)?;
            self.newest.reserve_exact(wanted - self.newest.len());
        }
        [kind, rule as u64, number].into_iter().for_each(|n| varint::put(n, &mut self.newest));
        row::put_field(Some(first), &mut self.newest);
        row::put_field(second, &mut self.newest);
        Ok(())
    }

    async fn spill(&mut self, db: &Database) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(db.scratch_file_async().await?),
        };
        file.append_async(&(self.newest.len() as u64).to_le_bytes()).await?;
        file.append_async(&self.newest).await?;
        self.newest.clear();
        Ok(())
    }

    /// Takes the oldest tasks, for [`Task::take`]. The block is empty if there are none.
    pub async fn next_block(&mut self) -> Result<Vec<u8>> {
        let Some(file) = self.file.as_ref().filter(|file| self.read < file.len()) else {
            self.writing.shrink_to(0);
            self.reading.resize(self.newest.capacity())?;
            return Ok(std::mem::take(&mut self.newest));
        };
        let mut length = [0; 8];
        file.read_at_async(self.read, &mut length).await?;
        let length = u64::from_le_bytes(length);
        self.reading.resize(length as usize)?;
        let mut block = vec![0; length as usize];
        file.read_at_async(self.read + 8, &mut block).await?;
        self.read += 8 + length;
        Ok(block)
    }
}

impl<'a> Task<'a> {
    pub fn take(block: &mut &'a [u8]) -> Result<Self> {
        let (kind, rule) = (varint::take(block)?, RuleId(varint::take(block)? as usize));
        let number = varint::take(block)?;
        let (first, second) = (row::take(block)?.unwrap_or_default(), row::take(block)?);
        Ok(match (kind, second) {
            (0, Some(row)) => Self::Orphan { rule, link: number as usize, key: first, row },
            _ => Self::Removal { rule, since: number, old: first, new: second },
        })
    }
}
