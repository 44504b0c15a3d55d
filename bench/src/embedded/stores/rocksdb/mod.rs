//! RocksDB's `TransactionDB`, which locks rows, with a Bloom filter and no compression.

mod ffi;

use std::ffi::CString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use anyhow::Result;

use self::ffi::*;
use super::{Setup, Store};
use crate::embedded::row::{self, Row, Tally};

const LOAD_BATCH: u64 = 1000;

struct Rocksdb {
    db: Owned,
    read: Owned,
    write: Owned,
    transaction: Owned,
    version: String,
}

// SAFETY: a `TransactionDB` is made to be shared, and the options change only under `&mut self`.
unsafe impl Sync for Rocksdb {}

pub(super) fn load(setup: &Setup) -> Result<Box<dyn Store>> {
    let path = CString::new(setup.dir.as_os_str().as_bytes())?;
    // SAFETY: each object is paired with its own destructor. RocksDB copies the options that it is
    // given, shares the cache, and takes over the filter policy.
    let mut store = unsafe {
        let cache = Owned::new(rocksdb_cache_create_lru(setup.memory), rocksdb_cache_destroy);
        let table =
            Owned::new(rocksdb_block_based_options_create(), rocksdb_block_based_options_destroy);
        rocksdb_block_based_options_set_block_cache(table.0, cache.0);
        rocksdb_block_based_options_set_filter_policy(
            table.0,
            rocksdb_filterpolicy_create_bloom_full(10.0),
        );
        let options = Owned::new(rocksdb_options_create(), rocksdb_options_destroy);
        rocksdb_options_set_create_if_missing(options.0, 1);
        rocksdb_options_increase_parallelism(
            options.0,
            bench_common::hardware_threads().try_into()?,
        );
        rocksdb_options_set_compression(options.0, 0);
        rocksdb_options_set_block_based_table_factory(options.0, table.0);
        let locking = Owned::new(
            rocksdb_transactiondb_options_create(),
            rocksdb_transactiondb_options_destroy,
        );
        let db = checked(|failure| {
            rocksdb_transactiondb_open(options.0, locking.0, path.as_ptr(), failure)
        })?;

        let transaction =
            Owned::new(rocksdb_transaction_options_create(), rocksdb_transaction_options_destroy);
        // Its default of a second can fail a wait for a hot row.
        rocksdb_transaction_options_set_lock_timeout(transaction.0, 60_000);
        Rocksdb {
            db: Owned::new(db, rocksdb_transactiondb_close),
            read: Owned::new(rocksdb_readoptions_create(), rocksdb_readoptions_destroy),
            write: Owned::new(rocksdb_writeoptions_create(), rocksdb_writeoptions_destroy),
            transaction,
            version: String::new(),
        }
    };
    // The C API has no call for the version, but the log opens with it.
    let log = std::fs::read_to_string(setup.dir.join("LOG"))?;
    let version = log.split_once("RocksDB version: ").and_then(|(_, rest)| rest.lines().next());
    store.version = format!("RocksDB {}", version.unwrap_or_default());

    for first in (0..setup.rows).step_by(LOAD_BATCH as usize) {
        let tx = store.begin();
        (first..setup.rows.min(first + LOAD_BATCH))
            .try_for_each(|key| tx.put(key, &row::new(key)))?;
        tx.commit()?;
    }
    // SAFETY: the database is open, and the options are of the right kind.
    unsafe {
        let flush = Owned::new(rocksdb_flushoptions_create(), rocksdb_flushoptions_destroy);
        checked(|failure| rocksdb_transactiondb_flush(store.db.0, flush.0, failure))?;
    }
    Ok(Box::new(store))
}

impl Rocksdb {
    fn begin(&self) -> Transaction<'_> {
        // SAFETY: the handles are live, and the transaction borrows their owner.
        let handle = unsafe {
            let handle = rocksdb_transaction_begin(
                self.db.0,
                self.write.0,
                self.transaction.0,
                ptr::null_mut(),
            );
            Owned::new(handle, rocksdb_transaction_destroy)
        };
        Transaction { handle, store: self }
    }
}

impl Store for Rocksdb {
    fn version(&self) -> String {
        self.version.clone()
    }

    fn get(&self, key: u64, _: &mut Vec<u8>) -> Result<()> {
        let name = key.to_be_bytes();
        // SAFETY: the snapshot outlives the read that names it, and the key has the length given.
        unsafe {
            let read = Owned::new(rocksdb_readoptions_create(), rocksdb_readoptions_destroy);
            let snapshot = rocksdb_transactiondb_create_snapshot(self.db.0);
            rocksdb_readoptions_set_snapshot(read.0, snapshot);
            let found = checked(|failure| {
                rocksdb_transactiondb_get_pinned(
                    self.db.0,
                    read.0,
                    name.as_ptr(),
                    name.len(),
                    failure,
                )
            });
            rocksdb_transactiondb_release_snapshot(self.db.0, snapshot);
            let found = Owned::new(found?, rocksdb_pinnableslice_destroy);
            row::check(key, bytes(&found, rocksdb_pinnableslice_value)).map(drop)
        }
    }

    /// An iterator is a snapshot by itself. One that fails stops early, which the tally notices.
    fn scan(&self, keys: Range<u64>, tally: &mut Tally) -> Result<()> {
        let first = keys.start.to_be_bytes();
        // SAFETY: a value is read only from a valid iterator, and is done with before that moves.
        unsafe {
            let rows = Owned::new(
                rocksdb_transactiondb_create_iterator(self.db.0, self.read.0),
                rocksdb_iter_destroy,
            );
            rocksdb_iter_seek(rows.0, first.as_ptr(), first.len());
            for _ in keys.take_while(|_| rocksdb_iter_valid(rows.0) != 0) {
                tally.add(bytes(&rows, rocksdb_iter_value).unwrap_or_default())?;
                rocksdb_iter_next(rows.0);
            }
        }
        Ok(())
    }

    fn update(&self, key: u64) -> Result<u64> {
        let tx = self.begin();
        tx.put(key, &tx.updated(key)?)?;
        tx.commit().map(|()| 0)
    }

    fn set_durable(&mut self, durable: bool) -> Result<()> {
        // SAFETY: `&mut self` shows that no other thread is reading the options.
        unsafe { rocksdb_writeoptions_set_sync(self.write.0, durable.into()) };
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        // SAFETY: the database is open.
        unsafe { checked(|failure| rocksdb_transactiondb_flush_wal(self.db.0, 1, failure)) }
    }
}

struct Transaction<'a> {
    handle: Owned,
    store: &'a Rocksdb,
}

impl Transaction<'_> {
    /// Locks a row, and returns it as it is to be written back.
    fn updated(&self, key: u64) -> Result<Row> {
        let (tx, read, name) = (self.handle.0, self.store.read.0, key.to_be_bytes());
        // SAFETY: the transaction is live, and the key has the length given.
        unsafe {
            let found = checked(|failure| {
                rocksdb_transaction_get_pinned_for_update(
                    tx,
                    read,
                    name.as_ptr(),
                    name.len(),
                    1,
                    failure,
                )
            })?;
            row::updated(
                key,
                bytes(
                    &Owned::new(found, rocksdb_pinnableslice_destroy),
                    rocksdb_pinnableslice_value,
                ),
            )
        }
    }

    fn put(&self, key: u64, row: &Row) -> Result<()> {
        let (tx, name) = (self.handle.0, key.to_be_bytes());
        // SAFETY: the transaction is live, and the key and the row have the lengths given.
        unsafe {
            checked(|failure| {
                rocksdb_transaction_put(
                    tx,
                    name.as_ptr(),
                    name.len(),
                    row.as_ptr(),
                    row.len(),
                    failure,
                )
            })
        }
    }

    fn commit(self) -> Result<()> {
        // SAFETY: the transaction is live.
        unsafe { checked(|failure| rocksdb_transaction_commit(self.handle.0, failure)) }
    }
}
