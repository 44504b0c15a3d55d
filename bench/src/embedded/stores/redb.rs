//! redb, which has one writer at a time.

use std::ops::Range;

use anyhow::Result;
use redb::{Database, Durability, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Setup, Store, crate_version};
use crate::embedded::row::{self, Tally};

const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("rows");

struct Redb {
    db: Database,
    durability: Durability,
}

pub(super) fn load(setup: &Setup) -> Result<Box<dyn Store>> {
    let db = Database::builder().set_cache_size(setup.memory).create(setup.dir.join("redb"))?;
    let tx = db.begin_write()?;
    let mut table = tx.open_table(TABLE)?;
    for key in 0..setup.rows {
        table.insert(key, &row::new(key)[..])?;
    }
    drop(table);
    tx.commit()?;
    Ok(Box::new(Redb { db, durability: Durability::Immediate }))
}

impl Store for Redb {
    fn version(&self) -> String {
        crate_version("redb")
    }

    fn get(&self, key: u64, _: &mut Vec<u8>) -> Result<()> {
        let table = self.db.begin_read()?.open_table(TABLE)?;
        let found = table.get(key)?;
        row::check(key, found.as_ref().map(|value| value.value())).map(drop)
    }

    fn scan(&self, keys: Range<u64>, tally: &mut Tally) -> Result<()> {
        let table = self.db.begin_read()?.open_table(TABLE)?;
        table.range(keys)?.try_for_each(|row| tally.add(row?.1.value()))
    }

    fn update(&self, key: u64) -> Result<u64> {
        let mut tx = self.db.begin_write()?;
        tx.set_durability(self.durability)?;
        let mut table = tx.open_table(TABLE)?;
        let new = row::updated(key, table.get(key)?.as_ref().map(|value| value.value()))?;
        table.insert(key, &new[..])?;
        drop(table);
        tx.commit()?;
        Ok(0)
    }

    fn set_durable(&mut self, durable: bool) -> Result<()> {
        self.durability = if durable { Durability::Immediate } else { Durability::None };
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.begin_write()?.commit()?)
    }
}
