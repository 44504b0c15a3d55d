//! The catalog: which relations exist, kept in a table of the store so that DDL is transactional.
//!
//! A statement binds to the newest committed catalog, whatever its snapshot, with its own
//! transaction's changes on top.

mod pending;
mod record;
pub(crate) mod system;

use std::sync::Arc;

use quietline::{Database, Isolation, Transaction};

pub(crate) use pending::{Mark, Pending};
pub(crate) use record::{ColumnDef, IndexDef, PrimaryKey, Record, TableDef};

use crate::error::{Error, Result, error, unsupported};
use crate::known;
use crate::storage::{Tree, varint};
use crate::syntax::{ast::Name, literal};
use crate::types::{self, Kind, Style};

/// The version of the catalog's records, and of the row and key encodings.
const FORMAT: u32 = 1;

/// The oids of the one database and of its one schema, which are PostgreSQL's.
const DATABASE: u32 = 5;
pub(crate) const PUBLIC: u32 = 2200;
/// Oids below this are for built-in objects.
const FIRST_OID: u32 = 16_384;

/// A table, ready to be read and written.
pub(crate) struct Table {
    pub def: TableDef,
    pub tree: Tree,
    pub indexes: Vec<Index>,
}

pub(crate) struct Index {
    pub name: String,
    pub tree: Tree,
    pub unique: bool,
    pub columns: Vec<IndexColumn>,
}

#[derive(Clone, Copy)]
pub(crate) struct IndexColumn {
    pub position: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

/// What a name stands for.
#[derive(Clone)]
pub(crate) enum Relation {
    Table(Arc<Table>),
    Index(IndexDef),
    /// `pg_catalog.pg_class`.
    PgClass,
}

impl Relation {
    pub fn oid(&self) -> u32 {
        match self {
            Self::Table(table) => table.def.oid,
            Self::Index(index) => index.oid,
            Self::PgClass => system::PG_CLASS,
        }
    }

    /// The table, for a statement that needs an ordinary one.
    pub fn into_table(self, name: &Name) -> Result<Arc<Table>> {
        let name = &name.name;
        match self {
            Self::Table(table) => Ok(table),
            Self::Index(_) => Err(error!(WRONG_OBJECT_TYPE, "\"{name}\" is not a table")),
            Self::PgClass => Err(error!(
                INSUFFICIENT_PRIVILEGE,
                "permission denied: \"{name}\" is a system catalog"
            )),
        }
    }
}

/// Where a name with no schema is looked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SearchPath {
    #[default]
    SystemThenPublic,
    PublicThenSystem,
    System,
}

pub(crate) struct Catalog {
    pub db: Database,
    pub records: Tree,
    counters: Tree,
}

impl Catalog {
    pub fn open(db: Database) -> Result<Self> {
        let (records, counters) = (db.table("sql.catalog")?, db.table("sql.counters")?);
        let catalog = Self { db, records, counters };
        match catalog.update_counter("format", true, |format| format.or(Some(FORMAT)))? {
            FORMAT => Ok(catalog),
            newer => {
                Err(unsupported!("SQL data in format {newer}; this version reads format {FORMAT}"))
            }
        }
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
        Ok(tx
            .insert_async(&self.records, &relation_key(record.name())[..], &record.encode()[..])
            .await?)
    }

    pub async fn replace(&self, tx: &mut Transaction, record: &Record) -> Result<()> {
        Ok(tx
            .put_async(&self.records, &relation_key(record.name())[..], &record.encode()[..])
            .await?)
    }

    pub async fn remove(&self, tx: &mut Transaction, name: &str) -> Result<()> {
        Ok(tx.delete_async(&self.records, &relation_key(name)[..]).await.map(drop)?)
    }
}

/// The name of the store's table that holds a table's rows.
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

/// The catalog as one session sees it.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub catalog: &'a Catalog,
    pub pending: &'a Pending,
    pub path: SearchPath,
}

impl Names<'_> {
    pub async fn find(self, name: &Name) -> Result<Option<Relation>> {
        let (system, public) = match name.schema.as_deref() {
            None => (true, self.path != SearchPath::System),
            Some("information_schema") => {
                return Err(unsupported!("information_schema").at(name.at));
            }
            Some(schema) => (schema == "pg_catalog", schema == "public"),
        };
        let system = system && known::is_relation(&name.name);
        if public
            && (!system || self.path == SearchPath::PublicThenSystem)
            && let Some(relation) = self.find_public(&name.name).await?
        {
            return Ok(Some(relation));
        }
        match name.name.as_str() {
            _ if !system => Ok(None),
            "pg_class" => Ok(Some(Relation::PgClass)),
            other => Err(unsupported!("system relation {other}").at(name.at)),
        }
    }

    pub async fn find_public(self, name: &str) -> Result<Option<Relation>> {
        if let Some(changed) = self.pending.find(name) {
            return Ok(changed);
        }
        let view = self.catalog.db.read()?;
        let stored = view.get_async(&self.catalog.records, &relation_key(name)[..]).await?;
        Ok(match stored.map(|bytes| Record::decode(&bytes)).transpose()? {
            None => None,
            Some(Record::Index(index)) => Some(Relation::Index(index)),
            Some(Record::Table(def)) => {
                let tree = view.open_table_async(&tree_name(def.oid)).await?;
                tree.map(|tree| Relation::Table(Arc::new(Table { def, tree, indexes: Vec::new() })))
            }
        })
    }

    /// Finds a relation that a utility statement needs.
    pub async fn get(self, name: &Name) -> Result<Relation> {
        let missing = || undefined_schema(name).unwrap_or_else(|| undefined_relation(name));
        self.find(name).await?.ok_or_else(missing)
    }

    /// Reads the text form of a `regclass`: a name or an oid.
    pub async fn oid_of(self, text: &str) -> Result<u32> {
        if text == "-" {
            return Ok(0);
        } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            let oid = types::parse(Kind::Oid, text, &Style::DEFAULT)?;
            return Ok(oid.as_int().unwrap_or_default() as u32);
        }
        let mut parts = literal::identifiers(text, '.').unwrap_or_default();
        let name = parts.pop().ok_or_else(|| error!(INVALID_NAME, "invalid name syntax"))?;
        if parts.len() > 1 {
            return Err(unsupported!("names that include a database"));
        }
        Ok(self.get(&Name { schema: parts.pop(), name, at: 0 }).await?.oid())
    }
}

pub(crate) fn undefined_relation(name: &Name) -> Error {
    error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")
}

/// The error for the schema of a name, if it has one that does not exist.
pub(crate) fn undefined_schema(name: &Name) -> Option<Error> {
    let exists = |schema: &&str| matches!(*schema, "public" | "pg_catalog" | "information_schema");
    let schema = name.schema.as_deref().filter(|schema| !exists(schema))?;
    Some(error!(UNDEFINED_SCHEMA, "schema \"{schema}\" does not exist"))
}
