//! LMDB, through `heed`. Its cache is the operating system's, and it has one writer at a time.

use std::ops::Range;

use anyhow::Result;
use heed::byteorder::BigEndian;
use heed::types::{Bytes, U64};
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, FlagSetMode, PutFlags};

use super::{Setup, Store, crate_version};
use crate::embedded::row::{self, Tally};

struct Lmdb {
    env: Env,
    table: Database<'static, U64<BigEndian>, Bytes>,
}

pub(super) fn load(setup: &Setup) -> Result<Box<dyn Store>> {
    // SAFETY: the directory is new and private, so nothing else changes the mapped file.
    let env = unsafe { EnvOpenOptions::new().map_size(1 << 40).max_readers(4096).open(setup.dir)? };
    let created = env.create_databases_and_commit(env.write_txn()?, |opener, tx| {
        opener
            .create_database::<U64<BigEndian>, Bytes>(tx, None)
            .map(CommitOrAbort::<_, ()>::Commit)
    })?;
    let table = created.unwrap_commit();
    let mut tx = env.write_txn()?;
    for key in 0..setup.rows {
        table.put_with_flags(&mut tx, PutFlags::APPEND, &key, &row::new(key))?;
    }
    tx.commit()?;
    Ok(Box::new(Lmdb { env, table }))
}

impl Store for Lmdb {
    fn version(&self) -> String {
        let version = heed::lmdb_version();
        format!(
            "LMDB {}.{}.{} by {}",
            version.major,
            version.minor,
            version.patch,
            crate_version("heed")
        )
    }

    fn get(&self, key: u64, _: &mut Vec<u8>) -> Result<()> {
        let tx = self.env.read_txn()?;
        row::check(key, self.table.get(&tx, &key)?).map(drop)
    }

    fn scan(&self, keys: Range<u64>, tally: &mut Tally) -> Result<()> {
        let tx = self.env.read_txn()?;
        self.table.range(&tx, &keys)?.try_for_each(|row| tally.add(row?.1))
    }

    fn update(&self, key: u64) -> Result<u64> {
        let mut tx = self.env.write_txn()?;
        let new = row::updated(key, self.table.get(&tx, &key)?)?;
        self.table.put(&mut tx, &key, &new)?;
        tx.commit()?;
        Ok(0)
    }

    fn set_durable(&mut self, durable: bool) -> Result<()> {
        let mode = if durable { FlagSetMode::Disable } else { FlagSetMode::Enable };
        // SAFETY: `&mut self` shows that no other thread is using the environment.
        Ok(unsafe { self.env.set_flags(EnvFlags::NO_SYNC, mode) }?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.env.force_sync()?)
    }
}
