//! fjall, with its optimistic transactions.

use std::ops::Range;

use anyhow::Result;
use fjall::{
    KeyspaceCreateOptions, OptimisticTxDatabase, OptimisticTxKeyspace, PersistMode, Readable,
};

use super::{Setup, Store, crate_version};
use crate::embedded::row::{self, Tally};

struct Fjall {
    db: OptimisticTxDatabase,
    table: OptimisticTxKeyspace,
    persist: PersistMode,
}

pub(super) fn load(setup: &Setup) -> Result<Box<dyn Store>> {
    let db = OptimisticTxDatabase::builder(setup.dir).cache_size(setup.memory as u64).open()?;
    let table = db.keyspace("rows", KeyspaceCreateOptions::default)?;
    let mut ingestion = table.inner().start_ingestion()?;
    for key in 0..setup.rows {
        ingestion.write(key.to_be_bytes(), row::new(key))?;
    }
    ingestion.finish()?;
    Ok(Box::new(Fjall { db, table, persist: PersistMode::SyncData }))
}

impl Store for Fjall {
    fn version(&self) -> String {
        crate_version("fjall")
    }

    fn get(&self, key: u64, _: &mut Vec<u8>) -> Result<()> {
        row::check(key, self.db.read_tx().get(&self.table, key.to_be_bytes())?.as_deref()).map(drop)
    }

    fn scan(&self, keys: Range<u64>, tally: &mut Tally) -> Result<()> {
        let keys = keys.start.to_be_bytes()..keys.end.to_be_bytes();
        self.db.read_tx().range(&self.table, keys).try_for_each(|row| tally.add(&row.value()?))
    }

    fn update(&self, key: u64) -> Result<u64> {
        let mut retries = 0;
        loop {
            let mut tx = self.db.write_tx()?.durability(Some(self.persist));
            let new = row::updated(key, tx.get(&self.table, key.to_be_bytes())?.as_deref())?;
            tx.insert(&self.table, key.to_be_bytes(), new);
            match tx.commit()? {
                Ok(()) => return Ok(retries),
                Err(fjall::Conflict) => retries += 1,
            }
        }
    }

    fn set_durable(&mut self, durable: bool) -> Result<()> {
        self.persist = if durable { PersistMode::SyncData } else { PersistMode::Buffer };
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.persist(PersistMode::SyncData)?)
    }
}
