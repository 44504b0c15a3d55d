//! Resolves the relation in `FROM` and the names of its columns.

use std::sync::Arc;

use super::{Binder, Clause, Source};
use crate::catalog::{Relation, Table, system, undefined_relation};
use crate::error::{Offset, Result, error, unsupported};
use crate::exec::{Expr, Load, Slot};
use crate::known;
use crate::syntax::ast::{Name, TableRef};
use crate::types::Type;

/// The columns that expressions can refer to.
#[derive(Default)]
pub(super) struct Scope {
    /// The relation's name or alias.
    pub name: Option<String>,
    /// The schema that may come before the name. An alias has none.
    schema: Option<&'static str>,
    /// The relation's oid, or 0.
    oid: u32,
    pub columns: Vec<ScopeColumn>,
    /// Still without the slots of its columns.
    pub source: Source,
}

pub(super) struct ScopeColumn {
    pub name: String,
    ty: Type,
    number: i16,
    /// Given at the first reference, so that only the columns in use are read.
    slot: Option<Slot>,
}

impl Scope {
    /// Closes the scope, and returns its source with the columns that were used.
    pub fn finish(self) -> Source {
        let used = self.columns.iter().enumerate().filter_map(|(at, c)| Some((at, c.ty, c.slot?)));
        match self.source {
            Source::Table { table, .. } => {
                let loads = used.map(|(position, ty, slot)| Load { position, ty, slot }).collect();
                Source::Table { table, loads }
            }
            Source::Catalog(_) => {
                Source::Catalog(used.map(|(at, _, slot)| (&system::COLUMNS[at], slot)).collect())
            }
            other => other,
        }
    }

    /// The table and the column that an expression is a plain reference to, or zeros.
    pub fn origin(&self, expr: &Expr, ty: Type) -> (u32, i16) {
        let column =
            self.columns.iter().find(|column| column.slot.map(Expr::Slot).as_ref() == Some(expr));
        column.filter(|column| column.ty == ty).map_or((0, 0), |column| (self.oid, column.number))
    }

    /// Checks the part of a reference that comes before the column's name.
    pub fn check_qualifier(&self, table: &Name) -> Result<()> {
        let schema_fits = table.schema.is_none() || table.schema.as_deref() == self.schema;
        if schema_fits && self.name.as_ref() == Some(&table.name) {
            return Ok(());
        }
        Err(error!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{}\"", table.name)
            .at(table.at))
    }
}

impl Binder<'_> {
    fn relation(&self, name: &Name) -> Result<Relation> {
        let found = self.relations.iter().find(|(at, _)| *at == name.at);
        found
            .and_then(|(_, found)| found.clone())
            .ok_or_else(|| undefined_relation(name).at(name.at))
    }

    /// A table that the statement changes.
    pub fn target(&self, name: &Name) -> Result<Arc<Table>> {
        self.relation(name)?.into_table(name)
    }

    pub fn enter(&mut self, from: &TableRef) -> Result<()> {
        let name = from.alias.as_ref().unwrap_or(&from.name.name);
        let column =
            |name: &str, ty, number| ScopeColumn { name: name.into(), ty, number, slot: None };
        let mut scope = Scope { name: Some(name.clone()), ..Scope::default() };
        if let Some(arguments) = &from.arguments {
            let (bounds, kind) =
                self.series(&from.name, arguments).map_err(|e| e.at(from.name.at))?;
            let value = self.slots.variable();
            scope.columns = vec![ScopeColumn { slot: Some(value), ..column(name, kind.into(), 0) }];
            scope.source = Source::Series { bounds, value };
        } else if let Relation::PgClass = self.relation(&from.name)? {
            if !from.column_aliases.is_empty() {
                return Err(unsupported!("column aliases for a system relation"));
            }
            scope.columns =
                system::COLUMNS.iter().map(|c| column(c.name, c.kind.into(), c.number)).collect();
            (scope.schema, scope.oid) = (Some("pg_catalog"), system::PG_CLASS);
            scope.source = Source::Catalog(Vec::new());
        } else {
            let table = self.target(&from.name)?;
            scope.columns =
                table.def.columns.iter().zip(1..).map(|(c, n)| column(&c.name, c.ty, n)).collect();
            (scope.schema, scope.oid) = (Some("public"), table.def.oid);
            scope.source = Source::Table { table, loads: Vec::new() };
        }
        scope.schema.take_if(|_| from.alias.is_some());
        let (available, given) = (scope.columns.len(), from.column_aliases.len());
        if given > available {
            return Err(error!(
                INVALID_COLUMN_REFERENCE,
                "table \"{name}\" has {available} columns available but {given} columns specified"
            ));
        }
        for (column, alias) in scope.columns.iter_mut().zip(&from.column_aliases) {
            column.name.clone_from(alias);
        }
        self.scope = scope;
        Ok(())
    }

    pub fn column(&mut self, table: Option<&Name>, name: &str, at: Offset) -> Result<(Expr, Type)> {
        table.map_or(Ok(()), |table| self.scope.check_qualifier(table))?;
        let scope = &self.scope;
        let mut found = (0..scope.columns.len()).filter(|&index| scope.columns[index].name == name);
        match (found.next(), found.next()) {
            (Some(index), None) => self.column_at(index, at),
            (Some(_), Some(_)) => {
                Err(error!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous"))
            }
            _ if scope.oid != 0 && known::is_system_column(name) => {
                Err(unsupported!("system column {name}"))
            }
            _ if scope.oid == system::PG_CLASS && system::lacks_column(name) => {
                Err(unsupported!("column {name} of pg_class"))
            }
            _ => Err(match table {
                Some(table) => {
                    error!(UNDEFINED_COLUMN, "column {}.{name} does not exist", table.name)
                }
                None if scope.name.as_deref() == Some(name) => unsupported!("whole-row references"),
                None => error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"),
            }),
        }
    }

    pub fn column_at(&mut self, index: usize, at: Offset) -> Result<(Expr, Type)> {
        let column = &mut self.scope.columns[index];
        match self.clause {
            Clause::Limit(clause) => {
                return Err(error!(
                    INVALID_COLUMN_REFERENCE,
                    "argument of {clause} must not contain variables"
                ));
            }
            Clause::Output if self.ungrouped.is_none() => {
                let table = self.scope.name.as_deref().unwrap_or_default();
                self.ungrouped = Some((format!("{table}.{}", column.name), at));
            }
            _ => {}
        }
        Ok((Expr::Slot(*column.slot.get_or_insert_with(|| self.slots.variable())), column.ty))
    }
}
