//! The directory: a versioned tree like any other, from a table's name to its current tree.
//!
//! Creating, replacing and dropping a table are writes to it, so they commit, roll back and are seen
//! by snapshots as rows are. A row holds the table's id (8 bytes), its tree's file (4), and its types.

use std::sync::Arc;

use quietline_pool::FileId;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::atomic::{AtomicU32, AtomicU64};
use quietline_sync::{Padded, VersionLatch};

use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::fields::Fields;
use crate::files::DIRECTORY;
use crate::mvcc::view::{Target, View};
use crate::wait::Mode;
use crate::{Error, Result};

/// The number of a table's first file. A table made later under the same name has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub(crate) u64);

pub(crate) struct Listing {
    pub(crate) id: TableId,
    pub(crate) file: FileId,
    /// The names of the key and value types, as in `u64 to string`.
    pub(crate) types: String,
}

impl Listing {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&self.id.0.to_le_bytes()[..], &self.file.0.to_le_bytes(), self.types.as_bytes()].concat()
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Listing> {
        let mut fields = Fields(bytes);
        let mut parse = || {
            let (id, file) = (TableId(fields.u64()?), FileId(fields.u32()?));
            Some(Listing { id, file, types: String::from_utf8(fields.0.to_vec()).ok()? })
        };
        parse().ok_or_else(|| Error::corrupt("the directory of tables", "a row is malformed"))
    }

    pub(crate) async fn find(
        engine: &Engine,
        view: &View,
        name: &str,
        mode: Mode,
    ) -> Result<Option<Listing>> {
        let mut bytes = Buffer::new();
        let target = Target { bytes: &mut bytes, limit: usize::MAX };
        let found = view.get(engine, DIRECTORY, name.as_bytes(), target, mode).await?;
        found.then(|| Listing::parse(&bytes)).transpose()
    }
}

/// What a [`Table`](crate::Table) is, without its types.
#[derive(Debug)]
pub(crate) struct Handle {
    pub(crate) id: TableId,
    pub(crate) name: String,
    /// Tells the store that made the handle from any other.
    store: u64,
    /// The table's tree, as of the directory's change at position `stamp`.
    cache: VersionLatch,
    stamp: AtomicU64,
    file: AtomicU32,
}

/// Padded, so that cloning a table does not disturb the threads that read through it.
pub(crate) type SharedHandle = Arc<Padded<Handle>>;

/// The tree that a view reads for a table.
#[derive(Clone, Copy)]
pub(crate) struct Located {
    pub(crate) file: FileId,
    /// The table was created after the snapshot, which therefore sees none of its rows.
    pub(crate) unborn: bool,
}

impl Handle {
    pub(crate) fn new(engine: &Engine, id: TableId, name: &str) -> SharedHandle {
        let (cache, stamp, file) = Default::default();
        let store = engine.identity;
        Arc::new(Padded::new(Handle { id, name: name.to_owned(), store, cache, stamp, file }))
    }

    pub(crate) fn missing(&self) -> Error {
        Error::NoSuchTable { name: self.name.clone() }
    }

    #[inline]
    pub(crate) fn check_store(&self, engine: &Engine) -> Result<()> {
        match self.store == engine.identity {
            true => Ok(()),
            false => Err(Error::Misuse {
                reason: "the table was opened in another database, or before a reopening",
            }),
        }
    }

    #[inline]
    pub(crate) async fn locate(&self, engine: &Engine, view: &View, mode: Mode) -> Result<Located> {
        self.check_store(engine)?;
        match self.cached(engine, view) {
            Some(file) => Ok(Located { file, unborn: false }),
            None => Box::pin(self.look_up(engine, view, mode)).await,
        }
    }

    /// The position of the directory's last change, if the view sees the directory just as it is.
    #[inline]
    fn current_for(engine: &Engine, view: &View) -> Option<u64> {
        let changed = engine.marks.directory();
        (changed <= view.moment.visible && !view.own_tables).then_some(changed.0)
    }

    #[inline]
    fn cached(&self, engine: &Engine, view: &View) -> Option<FileId> {
        let current = Handle::current_for(engine, view)?;
        let version = self.cache.try_optimistic().ok()?;
        let (stamp, file) = (self.stamp.load(Relaxed), self.file.load(Relaxed));
        (self.cache.validate(version) && stamp == current).then_some(FileId(file))
    }

    async fn look_up(&self, engine: &Engine, view: &View, mode: Mode) -> Result<Located> {
        let own = |listing: Option<Listing>| {
            listing.filter(|listing| listing.id == self.id).map(|listing| listing.file)
        };
        if let Some(file) = own(Listing::find(engine, view, &self.name, mode).await?) {
            if let Some(current) = Handle::current_for(engine, view)
                && let Some(_updating) = self.cache.try_exclusive()
            {
                self.stamp.store(current, Relaxed);
                self.file.store(file.0, Relaxed);
            }
            return Ok(Located { file, unborn: false });
        }
        let now = View { moment: engine.marks.now(), ..*view };
        let file = own(Listing::find(engine, &now, &self.name, mode).await?)
            .ok_or_else(|| self.missing())?;
        Ok(Located { file, unborn: true })
    }
}
