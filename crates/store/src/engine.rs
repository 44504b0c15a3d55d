//! The parts of an open store, and the two waits that most of them share.

use std::sync::Arc;

use quietline_pool::{FileId, Lsn};
use quietline_sync::Padded;
use quietline_sync::atomic::AtomicU64;

use crate::Result;
use crate::checkpoint::Checkpointer;
use crate::cleaner::Cleaner;
use crate::health::Health;
use crate::locks::Locks;
use crate::log::Log;
use crate::mvcc::commit_table::CommitTable;
use crate::mvcc::marks::Marks;
use crate::mvcc::slots::Slots;
use crate::mvcc::undo_space::UndoSpace;
use crate::pages::Pages;
use crate::room::Room;
use crate::serializable::Certifier;
use crate::tree::Tree;
use crate::wait::{Attempt, Mode};

/// Whatever changes in here is padded, so that readers find the rest in their own caches.
pub(crate) struct Engine {
    pub(crate) pages: Pages,
    pub(crate) marks: Marks,
    pub(crate) commits: CommitTable,
    pub(crate) undo: UndoSpace,
    pub(crate) slots: Slots,
    pub(crate) locks: Locks,
    pub(crate) certifier: Padded<Certifier>,
    pub(crate) cleaner: Cleaner,
    pub(crate) checkpointer: Checkpointer,
    pub(crate) room: Padded<Room>,
    pub(crate) schema_version: Padded<AtomicU64>,
    /// Numbers the scratch files.
    pub(crate) scratch_files: Padded<AtomicU64>,
    /// Each scratch file holds a clone until it is closed.
    pub(crate) open_scratch_files: Arc<()>,
    /// A random number that tells this store's table handles from any other's.
    pub(crate) identity: u64,
}

impl Engine {
    #[inline]
    pub(crate) fn log(&self) -> &Log {
        &self.pages.log
    }

    #[inline]
    pub(crate) fn health(&self) -> &Health {
        &self.pages.log.health
    }

    #[inline]
    pub(crate) fn tree(&self, file: FileId) -> Tree<'_> {
        Tree { pages: &self.pages, file }
    }

    /// Waits until the log can take an edit. Comes before every latch that the edit needs.
    #[inline]
    pub(crate) async fn admit(&self, mode: Mode) -> Result<()> {
        self.health().check()?;
        if self.log().has_room() { Ok(()) } else { Box::pin(self.wait_for_room(mode)).await }
    }

    /// Runs an attempt that logs until it finishes, waiting for room in the log before each try.
    #[inline]
    pub(crate) async fn edit<T>(
        &self,
        mode: Mode,
        mut attempt: impl FnMut() -> Attempt<T>,
    ) -> Result<T> {
        loop {
            self.admit(mode).await?;
            let stall = match attempt() {
                Ok(done) => return Ok(done),
                Err(stall) => stall,
            };
            self.pages.resolve(stall, mode).await?;
        }
    }

    /// Returns once new snapshots see the commit at `position`.
    ///
    /// They may as soon as the log is filled up to it, and every commit up to it that asked to be
    /// durable is. Anyone who needs the commit can do this, so nobody waits for its owner.
    pub(crate) async fn make_visible(&self, position: Lsn, mode: Mode) -> Result<()> {
        if self.marks.visible() >= position {
            return Ok(());
        }
        if self.marks.promised() < position {
            self.log().wait_filled(position)?;
        }
        self.log().flush(self.marks.promised().min(position), mode).await?;
        self.marks.reveal(position.max(self.log().durable()));
        Ok(())
    }
}
