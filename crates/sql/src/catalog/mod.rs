//! The catalog: which relations exist, kept in a table of the store so that DDL is transactional.
//!
//! A statement binds to the newest committed catalog, whatever its snapshot, with its own
//! transaction's changes on top. A record changes only under its relation's exclusive lock.

mod attributes;
mod def;
mod names;
mod pending;
mod record;
mod relation;
pub(crate) mod system;

use std::sync::Arc;

use quietline::{Database, Found, Isolation, Transaction};

pub(crate) use def::*;
pub(crate) use names::{
    Names, Related, SearchPath, missing_relation, undefined_relation, undefined_schema,
};
pub(crate) use pending::{Mark, Pending};
pub(crate) use record::Record;
pub(crate) use relation::{Index, Relation, Sequence, Table, not_a};

use crate::error::{Result, error, unsupported};
use crate::sequence::Counters;
use crate::storage::{Tree, varint};

/// The version of the catalog's records, and of the row and key encodings.
const FORMAT: u32 = 1;

/// The oids of the one database and of its one schema, which are PostgreSQL's.
const DATABASE: u32 = 5;
pub(crate) const PUBLIC: u32 = 2200;
/// Oids below this are for built-in objects.
const FIRST_OID: u32 = 16_384;

pub(crate) struct Catalog {
    pub db: Database,
    pub records: Tree,
    pub sequences: Counters,
    counters: Tree,
}

impl Catalog {
    pub fn open(db: Database) -> Result<Self> {
        let (records, counters) = (db.table("sql.catalog")?, db.table("sql.counters")?);
        let sequences = Counters::new(db.clone(), db.table("sql.sequences")?);
        let catalog = Self { db, records, sequences, counters };
        match catalog.update_counter("format", true, |format| format.or(Some(FORMAT)))? {
            FORMAT => catalog.sweep_sequences().map(|()| catalog),
            newer => {
                Err(unsupported!("SQL data in format {newer}; this version reads format {FORMAT}"))
            }
        }
    }

    fn sweep_sequences(&self) -> Result<()> {
        let mut live = foldhash::HashSet::default();
        let mut records = self.db.read()?.prefix(&self.records, &relations_prefix()[..]);
        while let Some((_, bytes)) = records.next_ref()? {
            if let Record::Sequence(def) = Record::decode(bytes)? {
                live.insert(def.counter);
            }
        }
        self.sequences.sweep(|counter| live.contains(&counter))
    }

    pub fn sequence(&self, def: SequenceDef, tree: Tree) -> Arc<Sequence> {
        Arc::new(Sequence { counter: self.sequences.get(def.counter), def, tree })
    }

    /// A number that no earlier opening of the store has had. Blocks.
    pub fn next_epoch(&self) -> Result<u32> {
        self.update_counter("epoch", true, |last| last.unwrap_or(0).checked_add(1))
    }

    /// An oid that was never used. Blocks.
    pub fn next_oid(&self) -> Result<u32> {
        // Whatever uses the oid commits later in the log, so this needs no flush of its own.
        self.update_counter("oid", false, |last| {
            last.map_or(Some(FIRST_OID), |oid| oid.checked_add(1))
        })
    }

    /// Changes a counter in a transaction of its own, so that nobody waits for the caller's.
    fn update_counter(
        &self,
        name: &str,
        durable: bool,
        next: impl FnOnce(Option<u32>) -> Option<u32>,
    ) -> Result<u32> {
        let mut tx = self.db.begin(Isolation::ReadCommitted)?;
        tx.set_durable(durable);
        // An absent key cannot be locked, so an empty value stands for "never set".
        tx.insert(&self.counters, name.as_bytes(), &[][..])?;
        let stored = tx.get_for_update(&self.counters, name.as_bytes())?.filter(|v| !v.is_empty());
        let last =
            stored.map(|bytes| bytes.try_into().map_err(|_| varint::malformed())).transpose()?;
        let value = next(last.map(u32::from_be_bytes))
            .ok_or_else(|| error!(LIMIT_EXCEEDED, "the {name} counter is exhausted"))?;
        tx.put(&self.counters, name.as_bytes(), &value.to_be_bytes()[..])?;
        tx.commit()?;
        Ok(value)
    }

    /// Adds a record. Waits for a transaction that is using the name, and returns false if it is taken.
    pub async fn add(&self, tx: &mut Transaction, record: &Record) -> Result<bool> {
        let (name, bytes) = (record.name(), record.encode());
        let added = tx.insert_async(&self.records, &relation_key(name)[..], &bytes[..]).await?;
        if added && !matches!(record, Record::Index(_)) {
            self.set(tx, &oid_key(record.oid()), Some(name.as_bytes())).await?;
        }
        Ok(added)
    }

    pub async fn replace(&self, tx: &mut Transaction, record: &Record) -> Result<()> {
        self.set(tx, &relation_key(record.name()), Some(&record.encode())).await
    }

    /// Frees a name. `oid` is that of a table or a sequence that goes with it.
    pub async fn remove(&self, tx: &mut Transaction, name: &str, oid: Option<u32>) -> Result<()> {
        if let Some(oid) = oid {
            self.set(tx, &oid_key(oid), None).await?;
        }
        self.set(tx, &relation_key(name), None).await
    }

    /// Notes whether a default of a table draws from a sequence.
    pub async fn set_use(
        &self,
        tx: &mut Transaction,
        sequence: u32,
        table: u32,
        used: bool,
    ) -> Result<()> {
        let key = [&uses_prefix(sequence), &table.to_be_bytes()[..]].concat();
        self.set(tx, &key, used.then_some(&[])).await
    }

    /// The tables that draw from a sequence.
    pub async fn users(&self, tx: &mut Transaction, sequence: u32) -> Result<Vec<u32>> {
        'afresh: loop {
            let mut search = tx.search_async(&self.records, &uses_prefix(sequence)[..]).await?;
            let mut users = Vec::new();
            loop {
                match tx.search_next_async(&mut search, u64::MAX, |_| true).await? {
                    Found::Row => users.extend(search.row()?.0.last_chunk().copied()),
                    Found::End => return Ok(users.into_iter().map(u32::from_be_bytes).collect()),
                    Found::Unsettled => continue 'afresh,
                }
            }
        }
    }

    async fn set(&self, tx: &mut Transaction, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Ok(tx.set_entry_async(&self.records, key, value).await?)
    }
}

/// The name of the store's table for a relation.
pub(crate) fn tree_name(oid: u32) -> String {
    format!("sql.{oid}")
}

/// What the keys of all the database's relations begin with.
pub(crate) fn relations_prefix() -> Vec<u8> {
    [&b"r"[..], &DATABASE.to_be_bytes()].concat()
}

fn relation_key(name: &str) -> Vec<u8> {
    [&relations_prefix(), &PUBLIC.to_be_bytes()[..], name.as_bytes()].concat()
}

fn oid_key(oid: u32) -> Vec<u8> {
    [&b"o"[..], &oid.to_be_bytes()].concat()
}

fn uses_prefix(sequence: u32) -> Vec<u8> {
    [&b"u"[..], &sequence.to_be_bytes()].concat()
}
