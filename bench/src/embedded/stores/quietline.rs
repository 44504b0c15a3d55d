//! Quietline, through its typed API and at its default isolation level.

use std::ops::Range;

use anyhow::Result;
use quietline::{Database, Options, Table};

use super::{Setup, Store, crate_version};
use crate::embedded::row::{self, Tally};
use crate::options::MAX_LOG_GB;

struct Quietline {
    db: Database,
    table: Table<u64, Vec<u8>>,
    durable: bool,
}

pub(super) fn load(setup: &Setup) -> Result<Box<dyn Store>> {
    let db = Options::new().memory(setup.memory).max_log(MAX_LOG_GB << 30).open(setup.dir)?;
    let table = db.table::<u64, Vec<u8>>("rows")?;
    let mut tx = db.write()?;
    let mut loader = tx.loader(&table)?;
    for key in 0..setup.rows {
        loader.push(&key, &row::new(key)[..])?;
    }
    tx.finish_load(loader)?;
    tx.commit()?;
    // A scan may leave pages out of the pool, so they are read by key.
    let store = Quietline { db, table, durable: true };
    let mut buffer = Vec::new();
    (0..setup.rows).step_by(16).try_for_each(|key| store.get(key, &mut buffer))?;
    Ok(Box::new(store))
}

impl Store for Quietline {
    fn version(&self) -> String {
        format!("{} {}", crate_version("quietline"), crate::servers::revision())
    }

    fn get(&self, key: u64, buffer: &mut Vec<u8>) -> Result<()> {
        row::check(key, self.db.read()?.get_ref(&self.table, &key, buffer)?).map(drop)
    }

    fn scan(&self, keys: Range<u64>, tally: &mut Tally) -> Result<()> {
        let mut rows = self.db.read()?.range(&self.table, keys);
        while let Some((_, value)) = rows.next_ref()? {
            tally.add(value)?;
        }
        Ok(())
    }

    fn update(&self, key: u64) -> Result<u64> {
        let mut attempts = 0;
        self.db.transact(|tx| {
            attempts += 1;
            tx.set_durable(self.durable);
            match row::updated(key, tx.get_for_update(&self.table, &key)?.as_deref()) {
                Ok(new) => tx.put(&self.table, &key, &new[..]).map(Ok),
                Err(wrong_row) => Ok(Err(wrong_row)),
            }
        })??;
        Ok(attempts - 1)
    }

    fn set_durable(&mut self, durable: bool) -> Result<()> {
        self.durable = durable;
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        // A durable commit covers all before it. A checkpoint would do more than the rivals' flushes.
        Ok(self.db.transact(|tx| tx.put(&self.table, &u64::MAX, &[][..]))?)
    }
}
