//! Changes to the schema.
//!
//! A statement locks each table that it changes exclusively, works on a *draft* of its definition,
//! and stores the drafts when it ends. Names are claimed at once, since that may have to wait.

mod alter;
mod column;
mod constraint;
mod create;
mod drop;
mod foreign;
mod index;
mod naming;
mod rows;
mod sequence;

use std::sync::Arc;

use quietline::{TableLock, Transaction};

use crate::catalog::{
    Catalog, Names, Pending, Record, Relation, SearchPath, Table, TableDef, missing_relation,
};
use crate::error::{Error, Level, Notice, Result, SqlState, error};
use crate::memory::Account;
use crate::sequence::History;
use crate::storage::{RowIds, Tree};
use crate::syntax::ast::{Name, Object, SchemaChange};
use crate::types::Style;

/// What a session lends to a worker to change the schema.
pub(crate) struct Ddl {
    pub catalog: Arc<Catalog>,
    pub tx: Transaction,
    pub account: Account,
    pub pending: Pending,
    pub path: SearchPath,
    /// With the time at which the transaction began.
    pub style: Style,
    pub history: History,
    pub row_ids: RowIds,
    /// The oids of the relations that the session's open portals use.
    pub in_use: Vec<u32>,
    pub notices: Vec<Notice>,
    pub drafts: Vec<Draft>,
}

/// A table that the statement has locked, as it is so far.
pub(crate) struct Draft {
    def: TableDef,
    tree: Tree,
    /// One for each index.
    trees: Vec<Tree>,
    /// The sequences that its defaults drew from before.
    drew_from: Vec<u32>,
    /// How many columns it had before.
    old_columns: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The statement has created it, so it has no rows.
    New,
    Existing,
    Dropped,
}

/// The place of a draft.
type Which = usize;

impl Draft {
    fn of(table: &Table, state: State) -> Self {
        let trees = table.indexes.iter().map(|index| index.tree.clone()).collect();
        let (def, tree) = (table.def.clone(), table.tree.clone());
        Self {
            drew_from: draws_from(&def),
            old_columns: def.columns.len(),
            def,
            tree,
            trees,
            state,
        }
    }

    fn table(&self) -> Arc<Table> {
        Arc::new(Table::new(self.def.clone(), self.tree.clone(), self.trees.clone()))
    }

    fn position(&self, column: &str) -> Result<usize> {
        let table = &self.def.name;
        self.def.position(column).ok_or_else(|| match crate::known::is_system_column(column) {
            true => error!(FEATURE_NOT_SUPPORTED, "cannot alter system column \"{column}\""),
            false => error!(
                UNDEFINED_COLUMN,
                "column \"{column}\" of relation \"{table}\" does not exist"
            ),
        })
    }
}

fn draws_from(def: &TableDef) -> Vec<u32> {
    def.columns.iter().flat_map(|column| column.draws_from()).copied().collect()
}

impl SchemaChange {
    pub fn command(&self) -> &'static str {
        match self {
            Self::CreateTable { .. } => "CREATE TABLE",
            Self::CreateIndex { .. } => "CREATE INDEX",
            Self::CreateSequence { .. } => "CREATE SEQUENCE",
            Self::AlterTable { .. } | Self::Rename { object: Object::Table, .. } => "ALTER TABLE",
            Self::Rename { object: Object::Index, .. } => "ALTER INDEX",
            Self::AlterSequence { .. } | Self::Rename { .. } => "ALTER SEQUENCE",
            Self::Drop { object: Object::Table, .. } => "DROP TABLE",
            Self::Drop { object: Object::Index, .. } => "DROP INDEX",
            Self::Drop { object: Object::Sequence, .. } => "DROP SEQUENCE",
            Self::Truncate { .. } => "TRUNCATE TABLE",
        }
    }
}

impl Ddl {
    /// Blocks on files.
    pub async fn run(&mut self, change: &SchemaChange) -> Result<()> {
        match change {
            SchemaChange::CreateTable { name, if_not_exists, columns, constraints } => {
                self.create_table(name, *if_not_exists, columns, constraints).await?
            }
            SchemaChange::CreateIndex { table, name, if_not_exists, unique, columns } => {
                let t = self.edit_named(table).await?;
                self.create_index(t, name.as_deref(), *if_not_exists, *unique, columns).await?
            }
            SchemaChange::CreateSequence { name, if_not_exists, options } => {
                self.create_sequence(name, *if_not_exists, options).await?
            }
            SchemaChange::AlterTable { name, if_exists, actions } => {
                if let Some(relation) = self.lock_or_skip(name, *if_exists).await? {
                    let t = self.draft(&*relation.into_table(name)?);
                    self.alter_table(t, actions).await?;
                }
            }
            SchemaChange::AlterSequence { name, if_exists, options } => {
                if let Some(relation) = self.lock_or_skip(name, *if_exists).await? {
                    self.alter_sequence(&*sequence::expect(relation, name)?, options).await?;
                }
            }
            SchemaChange::Rename { object, name, if_exists, to } => {
                if let Some(relation) = self.lock_or_skip(name, *if_exists).await? {
                    self.rename(*object, relation, name, to).await?;
                }
            }
            SchemaChange::Drop { object, names, if_exists, cascade } => {
                self.drop_relations(*object, names, *if_exists, *cascade).await?
            }
            SchemaChange::Truncate { names, restart, cascade } => {
                return self.truncate(names, *restart, *cascade).await;
            }
        }
        self.store_drafts().await
    }

    async fn store_drafts(&mut self) -> Result<()> {
        for draft in std::mem::take(&mut self.drafts) {
            let (def, live) = (&draft.def, draft.state != State::Dropped);
            let draws_from = if live { draws_from(def) } else { Vec::new() };
            for (from, to, used) in
                [(&draft.drew_from, &draws_from, false), (&draws_from, &draft.drew_from, true)]
            {
                for &sequence in from.iter().filter(|oid| !to.contains(oid)) {
                    self.catalog.set_use(&mut self.tx, sequence, def.oid, used).await?;
                }
            }
            if live {
                self.catalog.replace(&mut self.tx, &Record::Table(def.clone())).await?;
                self.pending.set(&def.name, Some(Relation::Table(draft.table())));
            }
        }
        Ok(())
    }

    fn names(&self) -> Names<'_> {
        Names { catalog: &self.catalog, pending: &self.pending, path: self.path }
    }

    fn notify(&mut self, cause: Error) {
        self.notices.push(Notice { level: Level::Notice, cause });
    }

    /// Fails, unless the statement has `IF EXISTS` or `IF NOT EXISTS` to `allow` for this.
    fn skip(&mut self, cause: Error, allow: bool) -> Result<()> {
        if !allow {
            return Err(cause);
        }
        let is_duplicate =
            matches!(cause.code(), SqlState::DUPLICATE_TABLE | SqlState::DUPLICATE_COLUMN);
        let code = if is_duplicate { cause.code() } else { SqlState::SUCCESS };
        self.notify(Error::new(code, format!("{}, skipping", cause.message())));
        Ok(())
    }

    /// The draft of a table that has been locked.
    fn draft(&mut self, table: &Table) -> Which {
        self.drafted(table.def.oid).unwrap_or_else(|| {
            self.drafts.push(Draft::of(table, State::Existing));
            self.drafts.len() - 1
        })
    }

    fn drafted(&self, oid: u32) -> Option<Which> {
        self.drafts.iter().position(|draft| draft.def.oid == oid)
    }

    /// Locks a table and returns its draft, unless it has been dropped.
    async fn edit(&mut self, oid: u32) -> Result<Option<Which>> {
        if let Some(t) = self.drafted(oid) {
            return Ok(Some(t).filter(|_| self.drafts[t].state != State::Dropped));
        }
        Ok(match self.lock_oid(oid).await? {
            Some(Relation::Table(table)) => Some(self.draft(&table)),
            _ => None,
        })
    }

    async fn edit_named(&mut self, name: &Name) -> Result<Which> {
        let relation = self.lock(name).await?.ok_or_else(|| missing_relation(name))?;
        Ok(self.draft(&*relation.into_table(name)?))
    }

    async fn lock_or_skip(&mut self, name: &Name, if_exists: bool) -> Result<Option<Relation>> {
        let found = self.lock(name).await?;
        if found.is_none() {
            self.skip(missing_relation(name), if_exists)?;
        }
        Ok(found)
    }

    /// Locks a relation, or the table of an index. The name may come to mean something else during
    /// the wait, so it is looked up again after.
    async fn lock(&mut self, name: &Name) -> Result<Option<Relation>> {
        let mut locked = None;
        loop {
            let found = self.names().find(name).await?;
            let oid = match &found {
                None | Some(Relation::PgClass) => return Ok(found),
                Some(Relation::Index(index)) => index.table,
                Some(relation) => relation.oid(),
            };
            if locked.replace(oid) == Some(oid) {
                return Ok(found);
            }
            self.lock_oid(oid).await?;
        }
    }

    async fn lock_oid(&mut self, oid: u32) -> Result<Option<Relation>> {
        let found = self.names().find_oid(oid).await?;
        let (name, tree) = match &found {
            Some(Relation::Table(table)) => (&table.def.name, &table.tree),
            Some(Relation::Sequence(sequence)) => (&sequence.def.name, &sequence.tree),
            _ => return Ok(None),
        };
        if self.in_use.contains(&oid) {
            return Err(error!(
                OBJECT_IN_USE,
                "\"{name}\" is being used by active queries in this session"
            ));
        }
        self.tx.lock_table_async(tree, TableLock::Exclusive).await?;
        self.names().find_oid(oid).await
    }
}
