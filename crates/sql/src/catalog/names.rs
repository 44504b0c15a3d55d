//! Finds relations by name or by oid, as one session sees them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use quietline::Snapshot;

use super::{
    Catalog, Pending, Record, Relation, Sequence, Table, attributes, oid_key, relation_key,
    tree_name,
};
use crate::error::{Error, Result, error, unsupported};
use crate::known;
use crate::memory::Reservation;
use crate::storage::varint::malformed;
use crate::syntax::{ast::Name, literal};

/// Where a name with no schema is looked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SearchPath {
    #[default]
    SystemThenPublic,
    PublicThenSystem,
    System,
}

#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub catalog: &'a Catalog,
    pub pending: &'a Pending,
    pub path: SearchPath,
}

/// The relations that a statement's writes may reach without naming them, by oid.
///
/// One that is absent has just been dropped. That takes a lock on the table which refers to it, and
/// so the plan is found stale before it runs.
#[derive(Default)]
pub(crate) struct Related {
    pub tables: HashMap<u32, Arc<Table>>,
    pub sequences: HashMap<u32, Arc<Sequence>>,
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
        match self.pending.find(name) {
            Some(changed) => Ok(changed),
            None => self.open(&self.catalog.db.read()?, name).await,
        }
    }

    /// Finds a table or a sequence.
    pub async fn find_oid(self, oid: u32) -> Result<Option<Relation>> {
        let found = match self.pending.name_of(oid) {
            Some(name) => self.pending.find(name).flatten(),
            None => {
                let view = self.catalog.db.read()?;
                let name = view.get_async(&self.catalog.records, &oid_key(oid)[..]).await?;
                let Some(name) = name else { return Ok(None) };
                let name = attributes::text(&name)?;
                match self.pending.find(&name) {
                    Some(changed) => changed,
                    None => self.open(&view, &name).await?,
                }
            }
        };
        Ok(found.filter(|relation| relation.oid() == oid))
    }

    async fn open(self, view: &Snapshot, name: &str) -> Result<Option<Relation>> {
        let stored = view.get_async(&self.catalog.records, &relation_key(name)[..]).await?;
        let Some(record) = stored.map(|bytes| Record::decode(&bytes)).transpose()? else {
            return Ok(None);
        };
        Ok(Some(match record {
            Record::Index(index) => Relation::Index(index),
            Record::Sequence(def) => {
                let tree = open_tree(view, def.oid).await?;
                Relation::Sequence(self.catalog.sequence(def, tree))
            }
            Record::Table(def) => {
                let (tree, mut trees) = (open_tree(view, def.oid).await?, Vec::new());
                for index in &def.indexes {
                    trees.push(open_tree(view, index.oid).await?);
                }
                Relation::Table(Arc::new(Table::new(def, tree, trees)))
            }
        }))
    }

    /// Finds a relation that a utility statement needs.
    pub async fn get(self, name: &Name) -> Result<Relation> {
        self.find(name).await?.ok_or_else(|| missing_relation(name))
    }

    /// Reads the text form of a `regclass`: a name or an oid.
    pub async fn oid_of(self, text: &str) -> Result<u32> {
        if text == "-" {
            return Ok(0);
        } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            let style = crate::types::Style::DEFAULT;
            let oid = crate::types::parse(crate::types::Kind::Oid, text, &style)?;
            return Ok(oid.as_int().unwrap_or_default() as u32);
        }
        Ok(self.get(&literal::relation_name(text, 0)?).await?.oid())
    }

    /// Looks up what a write to `table` may reach. `removes` says that it may remove keys.
    pub async fn relate(
        self,
        table: &Arc<Table>,
        removes: bool,
        related: &mut Related,
        memory: &mut Reservation,
    ) -> Result<()> {
        related.tables.entry(table.def.oid).or_insert_with(|| table.clone());
        let (mut written, mut seen) = (vec![table.clone()], HashSet::default());
        while let Some(table) = written.pop() {
            let def = &table.def;
            let children = if removes { &def.children[..] } else { &[] };
            let mut oids: Vec<u32> = def.foreign_keys.iter().map(|key| key.parent).collect();
            oids.extend(
                def.columns
                    .iter()
                    .flat_map(|c| c.draws_from().iter().chain(&c.owns))
                    .chain(children),
            );
            for oid in oids {
                if related.tables.contains_key(&oid) || related.sequences.contains_key(&oid) {
                    continue;
                }
                memory.grow(1024)?;
                match self.find_oid(oid).await? {
                    Some(Relation::Table(table)) => {
                        memory.grow(table.bytes())?;
                        related.tables.insert(oid, table);
                    }
                    Some(Relation::Sequence(found)) => drop(related.sequences.insert(oid, found)),
                    _ => {}
                }
            }
            for child in children.iter().filter_map(|oid| related.tables.get(oid)) {
                let mut keys = child.def.foreign_keys.iter().filter(|key| key.parent == def.oid);
                if keys.any(|key| key.on_delete.changes_rows() || key.on_update.changes_rows())
                    && seen.insert(child.def.oid)
                {
                    written.push(child.clone());
                }
            }
        }
        Ok(())
    }
}

async fn open_tree(view: &Snapshot, oid: u32) -> Result<crate::storage::Tree> {
    view.open_table_async(&tree_name(oid)).await?.ok_or_else(malformed)
}

pub(crate) fn undefined_relation(name: &Name) -> Error {
    error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")
}

/// As [`undefined_relation`], unless it is the schema that is missing.
pub(crate) fn missing_relation(name: &Name) -> Error {
    undefined_schema(name).unwrap_or_else(|| undefined_relation(name))
}

/// The error for the schema of a name, if it has one that does not exist.
pub(crate) fn undefined_schema(name: &Name) -> Option<Error> {
    let exists = |schema: &&str| matches!(*schema, "public" | "pg_catalog" | "information_schema");
    let schema = name.schema.as_deref().filter(|schema| !exists(schema))?;
    Some(error!(UNDEFINED_SCHEMA, "schema \"{schema}\" does not exist"))
}
