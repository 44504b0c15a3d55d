//! Adds and drops foreign keys. Both of their tables are locked, since each one's record names the other.

use super::constraint::{describe, require_room};
use super::index::{MAX_KEY_COLUMNS, position};
use super::naming::{Pattern, constraint_name};
use super::rows::Rows;
use super::{Ddl, Which};
use crate::catalog::{ForeignKey, Relation, TableDef};
use crate::error::{Result, error, unsupported};
use crate::storage::varint::malformed;
use crate::syntax::ast::ForeignKeySpec;
use crate::types::Category;
use crate::write::{Link, can_refer, violation};

fn positions(def: &TableDef, names: &[String]) -> Result<Vec<usize>> {
    if names.len() > MAX_KEY_COLUMNS {
        return Err(error!(
            TOO_MANY_COLUMNS,
            "cannot have more than {MAX_KEY_COLUMNS} keys in a foreign key"
        ));
    }
    names.iter().map(|name| position(def, name, " referenced in foreign key constraint")).collect()
}

/// The parent's columns, and the oid of their index unless they are its primary key.
fn target(parent: &TableDef, names: &[String]) -> Result<(Vec<usize>, Option<u32>)> {
    let (columns, table) = (positions(parent, names)?, &parent.name);
    if columns.is_empty() {
        let key = parent.key.as_ref().map(|key| (key.columns.clone(), None));
        return key.ok_or_else(|| {
            error!(UNDEFINED_OBJECT, "there is no primary key for referenced table \"{table}\"")
        });
    } else if (1..columns.len()).any(|at| columns[..at].contains(&columns[at])) {
        return Err(error!(
            INVALID_FOREIGN_KEY,
            "foreign key referenced-columns list must not contain duplicates"
        ));
    }
    let index = parent.unique_on(&columns).next().ok_or_else(|| {
        error!(
            INVALID_FOREIGN_KEY,
            "there is no unique constraint matching given keys for referenced table \"{table}\""
        )
    })?;
    Ok((columns, index.map(|at| parent.indexes[at].oid)))
}

fn check_types(child: &TableDef, key: &ForeignKey, parent: &TableDef) -> Result<()> {
    if key.columns.len() != key.parent_columns.len() {
        return Err(error!(
            INVALID_FOREIGN_KEY,
            "number of referencing and referenced columns for foreign key disagree"
        ));
    }
    for (&own, &theirs) in key.columns.iter().zip(&key.parent_columns) {
        let columns = [&child.columns[own], &parent.columns[theirs]];
        let kinds = columns.map(|column| column.ty.kind);
        let ([own, theirs], [from, to]) = (columns.map(|c| &c.name), kinds.map(|k| k.sql_name()));
        if can_refer(kinds[0], kinds[1]) {
            continue;
        } else if kinds.iter().all(|kind| kind.category() == Category::Time) {
            return Err(unsupported!("a foreign key from {from} to {to}"));
        }
        return Err(error!(
            DATATYPE_MISMATCH,
            "foreign key constraint \"{}\" cannot be implemented", key.name
        )
        .with_detail(format!(
            "Key columns \"{own}\" of the referencing table and \"{theirs}\" of the referenced table are of incompatible types: {from} and {to}."
        )));
    }
    Ok(())
}

impl Ddl {
    pub(super) async fn add_foreign_key(
        &mut self,
        t: Which,
        name: Option<&str>,
        spec: &ForeignKeySpec,
        not_valid: bool,
    ) -> Result<()> {
        let p = self.edit_named(&spec.parent).await?;
        let (child, parent) = (&self.drafts[t].def, &self.drafts[p].def);
        require_room(child)?;
        let columns = positions(child, &spec.columns)?;
        let (parent_columns, index) = target(parent, &spec.parent_columns)?;
        let key = ForeignKey {
            oid: self.catalog.next_oid()?,
            name: constraint_name(child, name, Pattern::new(child, &columns, "fkey"))?,
            columns,
            parent: parent.oid,
            parent_columns,
            index,
            on_delete: spec.on_delete,
            on_update: spec.on_update,
            match_full: spec.match_full,
            not_valid: true,
        };
        check_types(child, &key, parent)?;
        let (oid, at) = (child.oid, child.foreign_keys.len());
        if !parent.children.contains(&oid) {
            self.drafts[p].def.children.push(oid);
        }
        self.drafts[t].def.foreign_keys.push(key);
        if not_valid { Ok(()) } else { self.validate_foreign_key(t, at).await }
    }

    pub(super) async fn validate_foreign_key(&mut self, t: Which, at: usize) -> Result<()> {
        let key = self.drafts[t].def.foreign_keys[at].clone();
        if key.not_valid && self.has_rows(t).await? {
            let p = self.edit(key.parent).await?.ok_or_else(malformed)?;
            let [child, parent] = [t, p].map(|which| self.drafts[which].table());
            self.tx.require_unchanged_async(&parent.tree).await?;
            let link = Link::new(&child, &key, &parent).ok_or_else(malformed)?;
            let (mut rows, mut scratch) = (Rows::new(self, &child), Vec::new());
            while let Some((_, row)) = rows.next().await? {
                if !link.holds(&mut self.tx, &row, &mut scratch).await? {
                    return Err(violation::orphan(&link, &row));
                }
            }
        }
        self.drafts[t].def.foreign_keys[at].not_valid = false;
        Ok(())
    }

    pub(super) async fn drop_foreign_key(&mut self, t: Which, at: usize) -> Result<()> {
        let def = &mut self.drafts[t].def;
        let (parent, oid) = (def.foreign_keys.remove(at).parent, def.oid);
        let was_last = def.foreign_keys.iter().all(|other| other.parent != parent);
        if let Some(p) = self.edit(parent).await?.filter(|_| was_last) {
            self.drafts[p].def.children.retain(|&child| child != oid);
        }
        Ok(())
    }

    /// Drops the foreign keys to a table that `depend` on `what`, or refuses to.
    pub(super) async fn drop_references(
        &mut self,
        p: Which,
        what: &str,
        cascade: bool,
        depend: impl Fn(&ForeignKey) -> bool + Send,
    ) -> Result<()> {
        let parent = self.drafts[p].def.oid;
        for child in self.drafts[p].def.children.clone() {
            // The parent's lock keeps these keys as they are, so one that stays need not be locked.
            if self.drafted(child).is_none()
                && let Some(Relation::Table(table)) = self.names().find_oid(child).await?
                && !table.def.foreign_keys.iter().any(|key| key.parent == parent && depend(key))
            {
                continue;
            }
            let Some(t) = self.edit(child).await? else { continue };
            while let def = &self.drafts[t].def
                && let Some(at) =
                    def.foreign_keys.iter().position(|k| k.parent == parent && depend(k))
            {
                self.drop_dependant(&describe(&def.foreign_keys[at].name, def), what, cascade)?;
                self.drop_foreign_key(t, at).await?;
            }
        }
        Ok(())
    }
}
