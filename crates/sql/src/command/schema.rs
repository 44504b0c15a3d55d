//! `CREATE TABLE`, `DROP TABLE`, `TRUNCATE` and `ALTER TABLE`.

use std::sync::Arc;

use quietline::{TableLock, Transaction};

use super::rebuild::rebuild;
use crate::catalog::{
    Catalog, ColumnDef, IndexDef, Names, Pending, PrimaryKey, Record, Relation, SearchPath, Table,
    TableDef, tree_name, undefined_relation, undefined_schema,
};
use crate::error::{Error, Level, Notice, Result, error, unsupported};
use crate::known;
use crate::memory::Account;
use crate::syntax::ast::{ColumnSpec, KeySpec, Name, SchemaChange};
use crate::syntax::second_primary_key;
use crate::types::MAX_NAME_LEN;

/// PostgreSQL's limits.
const MAX_COLUMNS: usize = 1600;
const MAX_KEY_COLUMNS: usize = 32;

/// What a session lends to a worker to change the schema.
pub(crate) struct Ddl {
    pub catalog: Arc<Catalog>,
    pub tx: Transaction,
    pub account: Account,
    pub pending: Pending,
    pub path: SearchPath,
    /// Whether the transaction reads a snapshot from before this statement.
    pub has_old_snapshot: bool,
    /// The oids of the tables that the session's open portals use.
    pub in_use: Vec<u32>,
    pub notices: Vec<Notice>,
}

impl SchemaChange {
    pub fn command(&self) -> &'static str {
        match self {
            Self::CreateTable { .. } => "CREATE TABLE",
            Self::DropTables { .. } => "DROP TABLE",
            Self::Truncate(_) => "TRUNCATE TABLE",
            Self::AddPrimaryKey { .. } => "ALTER TABLE",
        }
    }
}

impl Ddl {
    /// Blocks on files.
    pub async fn run(&mut self, change: &SchemaChange) -> Result<()> {
        match change {
            SchemaChange::CreateTable { name, if_not_exists, columns, key } => {
                self.create(name, *if_not_exists, columns, key.as_ref()).await
            }
            SchemaChange::DropTables { names, if_exists } => {
                for table in self.lock_all(names, "table", *if_exists).await? {
                    self.drop(&table).await?;
                }
                Ok(())
            }
            SchemaChange::Truncate(names) => {
                for table in self.lock_all(names, "relation", false).await? {
                    self.tx.truncate(&table.tree)?;
                    self.pending.set_fresh(table.def.oid);
                }
                Ok(())
            }
            SchemaChange::AddPrimaryKey { table, if_exists, key } => {
                match self
                    .lock_all(std::slice::from_ref(table), "relation", *if_exists)
                    .await?
                    .pop()
                {
                    Some(table) => self.add_primary_key(&table, key).await,
                    None => Ok(()),
                }
            }
        }
    }

    fn names(&self) -> Names<'_> {
        Names { catalog: &self.catalog, pending: &self.pending, path: self.path }
    }

    fn skip(&mut self, cause: Error) {
        self.notices.push(Notice { level: Level::Notice, cause });
    }

    /// Locks each table once. `noun` is what a message calls one that is missing.
    async fn lock_all(
        &mut self,
        names: &[Name],
        noun: &str,
        if_exists: bool,
    ) -> Result<Vec<Arc<Table>>> {
        let mut tables: Vec<Arc<Table>> = Vec::new();
        for name in names {
            let Some(table) = self.lock(name).await? else {
                let missing = undefined_schema(name).unwrap_or_else(|| match noun {
                    "table" => error!(UNDEFINED_TABLE, "table \"{}\" does not exist", name.name),
                    _ => undefined_relation(name),
                });
                if !if_exists {
                    return Err(missing);
                }
                self.skip(error!(SUCCESS, "{}, skipping", missing.message()));
                continue;
            };
            if self.in_use.contains(&table.def.oid) {
                return Err(error!(
                    OBJECT_IN_USE,
                    "\"{}\" is being used by active queries in this session", name.name
                ));
            } else if tables.iter().all(|other| other.def.oid != table.def.oid) {
                tables.push(table);
            }
        }
        Ok(tables)
    }

    /// The name may come to mean something else during the wait, so it is looked up again after.
    async fn lock(&mut self, name: &Name) -> Result<Option<Arc<Table>>> {
        let mut tried = None;
        loop {
            let Some(relation) = self.names().find(name).await? else { return Ok(None) };
            let table = relation.into_table(name)?;
            if let Some((oid, locked)) = tried
                && oid == table.def.oid
            {
                return Result::map(locked, |()| Some(table));
            }
            tried = match self.tx.lock_table_async(&table.tree, TableLock::Exclusive).await {
                locked @ (Ok(()) | Err(quietline::Error::NoSuchTable { .. })) => {
                    Some((table.def.oid, locked.map_err(Error::from)))
                }
                Err(error) => return Err(error.into()),
            };
        }
    }

    async fn create(
        &mut self,
        name: &Name,
        if_not_exists: bool,
        columns: &[ColumnSpec],
        key: Option<&KeySpec>,
    ) -> Result<()> {
        match name.schema.as_deref() {
            Some("public") => {}
            None if self.path != SearchPath::System => {}
            None => {
                return Err(error!(UNDEFINED_SCHEMA, "no schema has been selected to create in"));
            }
            Some("pg_temp") => return Err(unsupported!("temporary tables")),
            Some(_) => {
                let denied =
                    || error!(INSUFFICIENT_PRIVILEGE, "permission denied to create \"{name}\"");
                return Err(undefined_schema(name).unwrap_or_else(denied));
            }
        }
        let name = &name.name;
        let exists = || error!(DUPLICATE_TABLE, "relation \"{name}\" already exists, skipping");
        if if_not_exists && self.names().find_public(name).await?.is_some() {
            self.skip(exists());
            return Ok(());
        }
        let mut def =
            TableDef { oid: 0, name: name.clone(), columns: define_columns(columns)?, key: None };
        if let Some(key) = key {
            define_key(&mut def, key)?;
        }
        def.oid = self.catalog.next_oid()?;
        if !self.catalog.add(&mut self.tx, &Record::Table(def.clone())).await? {
            if !if_not_exists {
                return Err(duplicate_relation(name));
            }
            // Another transaction has just created it.
            self.skip(exists());
            return Ok(());
        }
        if let Some(key) = key {
            self.add_index(&mut def, key).await?;
        }
        let tree = self.tx.create_table(&tree_name(def.oid))?;
        self.pending.set_fresh(def.oid);
        self.pending
            .set(name, Some(Relation::Table(Arc::new(Table { def, tree, indexes: Vec::new() }))));
        Ok(())
    }

    /// Claims a name for the index of the table's new primary key, and stores both records.
    async fn add_index(&mut self, def: &mut TableDef, spec: &KeySpec) -> Result<()> {
        let mut index =
            IndexDef { oid: self.catalog.next_oid()?, name: String::new(), table: def.oid };
        for attempt in 0.. {
            index.name = spec.name.clone().unwrap_or_else(|| {
                let suffix = if attempt == 0 { "_pkey".into() } else { format!("_pkey{attempt}") };
                def.name[..def.name.floor_char_boundary(MAX_NAME_LEN - suffix.len())].to_owned()
                    + &suffix
            });
            if self.catalog.add(&mut self.tx, &Record::Index(index.clone())).await? {
                break;
            } else if spec.name.is_some() {
                return Err(duplicate_relation(&index.name));
            }
        }
        def.key.iter_mut().for_each(|key| key.name.clone_from(&index.name));
        self.pending.set(&index.name.clone(), Some(Relation::Index(index)));
        self.catalog.replace(&mut self.tx, &Record::Table(def.clone())).await
    }

    async fn drop(&mut self, table: &Table) -> Result<()> {
        for name in table.def.key.iter().map(|key| &key.name).chain([&table.def.name]) {
            self.catalog.remove(&mut self.tx, name).await?;
            self.pending.set(name, None);
        }
        Ok(self.tx.drop_table(&table.tree)?)
    }

    async fn add_primary_key(&mut self, table: &Table, spec: &KeySpec) -> Result<()> {
        let mut def = table.def.clone();
        define_key(&mut def, spec)?;
        if table.def.key.is_some() {
            return Err(second_primary_key(&def.name));
        } else if self.has_old_snapshot && !self.pending.is_fresh(def.oid, Default::default()) {
            // The rebuild would lose the rows that were committed after the snapshot.
            return Err(unsupported!(
                "adding a primary key after the first statement of a transaction above READ COMMITTED"
            ));
        }
        self.add_index(&mut def, spec).await?;
        let table = Table { indexes: Vec::new(), def, tree: table.tree.clone() };
        rebuild(&self.catalog.db, &mut self.tx, &table, &self.account).await?;
        self.pending.set(&table.def.name.clone(), Some(Relation::Table(Arc::new(table))));
        Ok(())
    }
}

fn define_columns(specs: &[ColumnSpec]) -> Result<Vec<ColumnDef>> {
    if specs.len() > MAX_COLUMNS {
        return Err(error!(TOO_MANY_COLUMNS, "tables can have at most {MAX_COLUMNS} columns"));
    }
    let define = |(index, ColumnSpec { name, ty, not_null }): (usize, &ColumnSpec)| {
        if specs[..index].iter().any(|earlier| earlier.name == *name) {
            Err(error!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once"))
        } else if known::is_system_column(name) {
            Err(error!(
                DUPLICATE_COLUMN,
                "column name \"{name}\" conflicts with a system column name"
            ))
        } else {
            Ok(ColumnDef { name: name.clone(), ty: *ty, not_null: *not_null })
        }
    };
    specs.iter().enumerate().map(define).collect()
}

/// Gives the table its primary key, as yet with no name.
fn define_key(def: &mut TableDef, spec: &KeySpec) -> Result<()> {
    let mut columns = Vec::new();
    for name in spec.columns.iter().map(|column| &column.name) {
        let position = (def.position(name)).ok_or_else(|| {
            error!(UNDEFINED_COLUMN, "column \"{name}\" named in key does not exist")
        })?;
        if columns.contains(&position) {
            return Err(error!(
                DUPLICATE_COLUMN,
                "column \"{name}\" appears twice in primary key constraint"
            ));
        }
        def.columns[position].not_null = true;
        columns.push(position);
    }
    if columns.len() > MAX_KEY_COLUMNS {
        return Err(error!(
            TOO_MANY_COLUMNS,
            "cannot use more than {MAX_KEY_COLUMNS} columns in an index"
        ));
    }
    def.key = Some(PrimaryKey { name: String::new(), columns });
    Ok(())
}

fn duplicate_relation(name: &str) -> Error {
    error!(DUPLICATE_TABLE, "relation \"{name}\" already exists")
}
