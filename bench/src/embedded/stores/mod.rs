//! The embedded stores, each used as its own documentation advises.

#[cfg(feature = "fjall")]
mod fjall;
#[cfg(feature = "lmdb")]
mod lmdb;
mod quietline;
#[cfg(feature = "redb")]
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;

use std::ops::Range;
use std::path::Path;

use anyhow::Result;

use super::row::Tally;
use crate::options::System;

/// Makes a store that holds the rows `0..rows`, on disk.
type Load = fn(&Setup) -> Result<Box<dyn Store>>;

/// The stores that this build has.
pub(super) const STORES: &[(System, Load)] = &[
    (System::Quietline, quietline::load),
    #[cfg(feature = "lmdb")]
    (System::Lmdb, lmdb::load),
    #[cfg(feature = "redb")]
    (System::Redb, redb::load),
    #[cfg(feature = "fjall")]
    (System::Fjall, fjall::load),
    #[cfg(feature = "rocksdb")]
    (System::Rocksdb, rocksdb::load),
];

pub(super) struct Setup<'a> {
    /// An empty directory.
    pub dir: &'a Path,
    /// The size of the cache, in bytes.
    pub memory: usize,
    pub rows: u64,
}

/// Every call is a transaction of its own, and checks the rows that it reads.
pub(super) trait Store: Sync {
    fn version(&self) -> String;

    /// Takes a snapshot and reads one row, into `buffer` if the store cannot lend it.
    fn get(&self, key: u64, buffer: &mut Vec<u8>) -> Result<()>;

    /// Takes a snapshot and reads the rows in order.
    fn scan(&self, keys: Range<u64>, tally: &mut Tally) -> Result<()>;

    /// Reads a row and writes it back with its counter raised. Returns the number of retries.
    fn update(&self, key: u64) -> Result<u64>;

    /// Sets whether updates wait for the disk.
    fn set_durable(&mut self, durable: bool) -> Result<()>;

    /// Makes all updates so far durable.
    fn flush(&self) -> Result<()>;
}

/// A crate's name and version, from the lock file.
fn crate_version(name: &str) -> String {
    let heading = format!("name = \"{name}\"\nversion = \"");
    let rest =
        include_str!("../../../Cargo.lock").split_once(&heading).map_or("", |(_, rest)| rest);
    format!("{name} {}", rest.split('"').next().unwrap_or_default())
}
