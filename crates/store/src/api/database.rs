//! The handle of an open store.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use quietline_sync::atomic::Ordering::Acquire;
use quietline_sync::{Padded, block_on};

use crate::engine::Engine;
use crate::lease::Lease;
use crate::mvcc::view::View;
use crate::owner::{Job, Owner};
use crate::wait::Mode;
use crate::{
    Error, Isolation, Key, Options, Result, ScratchFile, Snapshot, Table, TableLock, Transaction,
    Value,
};

/// Failed tries after which [`Database::transact`] stops sharing the tables that it uses.
const OPTIMISTIC_TRIES: usize = 8;

/// An open store. Share it between threads by reference or by cloning.
///
/// The store closes cleanly when the last handle, transaction, snapshot and iterator is dropped.
#[derive(Clone)]
pub struct Database(Arc<Padded<Handle>>);

super::opaque_debug!(Database);

struct Handle(Arc<Owner>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.seats.disown();
    }
}

impl Database {
    /// Opens or creates the store in the directory `path`, with the default [`Options`].
    ///
    /// # Errors
    /// As for [`Options::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Database> {
        Options::new().open(path)
    }

    pub(crate) fn start(engine: Engine, jobs: &'static [Job]) -> Result<Database> {
        Ok(Database(Arc::new(Padded::new(Handle(Arc::new(Owner::start(engine, jobs)?))))))
    }

    /// Opens the table `name`. If it is absent, creates it in a transaction of its own.
    ///
    /// # Errors
    /// [`Error::WrongTypes`], [`Error::NameTooLong`], or a failure of the store.
    pub fn table<K: Key, V: Value>(&self, name: &str) -> Result<Table<K, V>> {
        loop {
            if let Some(table) = self.read()?.open_table(name)? {
                return Ok(table);
            }
            let mut tx = self.begin(Isolation::ReadCommitted)?;
            match tx.create_table(name) {
                Ok(table) => return tx.commit().map(|()| table),
                Err(Error::TableExists { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Takes a snapshot, which blocks nobody and which nobody blocks. This writes no shared cache line.
    ///
    /// While it is open, the old versions that it may need are kept.
    ///
    /// # Errors
    /// [`Error::Closed`].
    #[inline]
    pub fn read(&self) -> Result<Snapshot> {
        let lease = self.lease()?;
        let view = View::of(lease.engine().marks.pin(&lease.slot().pin));
        Ok(Snapshot::new(lease, view, None))
    }

    /// Begins a serializable transaction. Any number can be open at once.
    ///
    /// # Errors
    /// [`Error::Closed`].
    #[inline]
    pub fn write(&self) -> Result<Transaction> {
        self.begin(Isolation::Serializable)
    }

    /// Begins a transaction at the given level. Its snapshot is taken at its first read or write.
    ///
    /// # Errors
    /// [`Error::Closed`].
    #[inline]
    pub fn begin(&self, isolation: Isolation) -> Result<Transaction> {
        Ok(Transaction::new(self.lease()?, isolation))
    }

    /// Runs `body` in a serializable transaction and commits it, again and again if it meets a
    /// conflict or a deadlock. So `body` should have no effect but through the transaction.
    ///
    /// It does not starve: after several failures it first locks the tables that it uses.
    ///
    /// # Errors
    /// Any other error of `body` or of the commit.
    pub fn transact<T>(&self, mut body: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        let (mut contested, mut tries) = (BTreeSet::new(), 0);
        loop {
            tries += 1;
            let mut tx = self.write()?;
            let lock = |&table| {
                block_on(tx.work(Mode::Block).lock_table_by_id(table, TableLock::Exclusive))
            };
            let outcome = contested.iter().try_for_each(lock).and_then(|()| body(&mut tx));
            if tries >= OPTIMISTIC_TRIES {
                contested.extend(tx.work(Mode::Block).tables_used());
            }
            let ended = match outcome {
                Ok(value) => tx.commit().map(|()| value),
                Err(error) => tx.rollback().and(Err(error)),
            };
            if !ended.as_ref().is_err_and(Error::is_retryable) {
                return ended;
            }
        }
    }

    /// A number that changes whenever a transaction commits that created a table or locked one
    /// exclusively: after the commit is visible, and before its table locks are released.
    ///
    /// Whatever is derived from tables' definitions can be cached under it. Reading it is one load.
    #[inline]
    pub fn schema_version(&self) -> u64 {
        self.engine().schema_version.load(Acquire)
    }

    /// Writes all changes to the tables' files, so that a recovery would have no log to redo.
    /// The store does this by itself as the log grows, and when it closes.
    ///
    /// # Errors
    /// A failure of the store.
    pub fn checkpoint(&self) -> Result<()> {
        self.engine().checkpoint()
    }

    /// Makes a temporary file beside the store's own, for work that outgrows memory.
    ///
    /// # Errors
    /// A failure of the disk.
    pub fn scratch_file(&self) -> Result<ScratchFile> {
        ScratchFile::create(self.engine())
    }

    /// Closes the store now and unlocks its directory. Transactions that are still open never commit,
    /// and all other handles get [`Error::Closed`].
    ///
    /// # Errors
    /// A failure of the last checkpoint, which the last drop would keep to itself. No durable commit
    /// is lost by it.
    pub fn close(self) -> Result<()> {
        self.0.0.close()
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.0.engine
    }

    #[inline]
    fn lease(&self) -> Result<Lease> {
        self.engine().health().check_open()?;
        Ok(Lease::new(&self.0.0))
    }
}
