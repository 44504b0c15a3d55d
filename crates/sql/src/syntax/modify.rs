//! Parses `INSERT`, `UPDATE` and `DELETE`.

use super::ast::{
    Alias, ConflictTarget, Expr, Ident, InsertSource, Modification, Modify, OnConflict, Overriding,
    With,
};
use super::cursor::Cursor;
use crate::error::{Result, error};

impl Cursor<'_> {
    /// Parses from the first word after any `WITH`.
    pub fn modify(&mut self, with: With) -> Result<Modify> {
        let verb = self.label()?.name;
        match verb.as_str() {
            "insert" => self.expect("into")?,
            "delete" => self.expect("from")?,
            _ => {}
        }
        let table = if verb == "insert" { self.name()? } else { self.table_name()? };
        self.relations.push(table.clone());
        let alias = match self.eat("as") {
            true => Some(self.ident()?),
            false if verb == "insert" || self.sees("set") => None,
            false => self.ident().ok(),
        };
        let alias = alias.map(|name| Alias { name, columns: Vec::new() });
        let change = match verb.as_str() {
            "insert" => self.insert()?,
            "update" => Modification::Update {
                assignments: self.assignments()?,
                from: self.sources_after("from")?,
                filter: self.filter()?,
            },
            _ => {
                Modification::Delete { using: self.sources_after("using")?, filter: self.filter()? }
            }
        };
        let removes = match &change {
            Modification::Insert { conflict, .. } => conflict.iter().any(|c| c.update.is_some()),
            Modification::Update { .. } | Modification::Delete { .. } => true,
        };
        self.targets.push((table.at, removes));
        self.refuse("", &["returning with"])?;
        let returning =
            if self.eat("returning") { self.list(Self::select_item)? } else { Vec::new() };
        Ok(Modify { with, table, alias, change, returning })
    }

    fn insert(&mut self) -> Result<Modification> {
        let mut columns = Vec::new();
        if self.sees("(") && !self.opens_query(self.next) {
            columns = self.parenthesized(Self::target_column)?;
        }
        let overriding = match self.eat("overriding system value") {
            true => Some(Overriding::System),
            false => self.eat("overriding user value").then_some(Overriding::User),
        };
        let source = if columns.is_empty() && overriding.is_none() && self.eat("default values") {
            InsertSource::Values(vec![Vec::new()])
        } else if self.at_plain_values() {
            self.next += 1;
            InsertSource::Values(self.list(|this| this.parenthesized(Self::expr_or_default))?)
        } else {
            InsertSource::Select(Box::new(self.query()?))
        };
        let conflict = self.eat("on conflict").then(|| self.on_conflict()).transpose()?;
        Ok(Modification::Insert { columns, overriding, source, conflict })
    }

    fn on_conflict(&mut self) -> Result<Box<OnConflict>> {
        let target = if self.eat("on constraint") {
            ConflictTarget::Constraint(self.ident()?)
        } else if self.sees("(") {
            let columns = self.parenthesized(|this| match this.spelling(this.next + 1) {
                "," | ")" | "" => this.ident(),
                _ => Err(this.missing("anything but columns as the target of ON CONFLICT")),
            })?;
            ConflictTarget::Columns(columns, self.filter()?)
        } else {
            ConflictTarget::Any
        };
        if self.eat("do nothing") {
            return Ok(Box::new(OnConflict { target, update: None }));
        }
        self.expect("do update")?;
        if matches!(target, ConflictTarget::Any) {
            return Err(error!(
                SYNTAX_ERROR,
                "ON CONFLICT DO UPDATE requires inference specification or constraint name"
            )
            .with_hint("For example, ON CONFLICT (column_name)."));
        }
        Ok(Box::new(OnConflict { target, update: Some((self.assignments()?, self.filter()?)) }))
    }

    /// With any clause after it, `VALUES` is a query like another, which has types of its own.
    fn at_plain_values(&self) -> bool {
        let mut at = self.next;
        while self.spells(at, if at == self.next { "values (" } else { ", (" }) {
            at = self.closing(at + 2) + 1;
        }
        let clauses = ["order", "limit", "offset", "fetch", "for", "union", "intersect", "except"];
        at > self.next && !clauses.iter().any(|clause| self.spells(at, clause))
    }

    /// Parses from `SET`.
    fn assignments(&mut self) -> Result<Vec<(Ident, Option<Expr>)>> {
        self.expect("set")?;
        let groups = self.list(|this| {
            if !this.sees("(") {
                let column = this.target_column()?;
                this.expect("=")?;
                return Ok(vec![(column, this.expr_or_default()?)]);
            }
            let columns = this.parenthesized(Self::target_column)?;
            this.expect("=")?;
            if !this.eat("row") && (columns.len() == 1 || this.opens_query(this.next)) {
                return Err(this.missing("assigning anything but a row to a list of columns"));
            }
            let values = this.parenthesized(Self::expr_or_default)?;
            if values.len() != columns.len() {
                return Err(error!(
                    SYNTAX_ERROR,
                    "number of columns does not match number of values"
                ));
            }
            Ok(columns.into_iter().zip(values).collect())
        })?;
        Ok(groups.into_iter().flatten().collect())
    }

    fn target_column(&mut self) -> Result<Ident> {
        let column = self.ident()?;
        if self.sees_any(&[".", "["]) {
            return Err(self.missing("assigning to a field or an element of a column"));
        }
        Ok(column)
    }

    fn expr_or_default(&mut self) -> Result<Option<Expr>> {
        let open = (self.next..).take_while(|&at| self.spelling(at) == "(").count();
        if !self.spells(self.next + open, "default") {
            return self.listed_expr().map(Some);
        }
        self.next += open + 1;
        (0..open).try_for_each(|_| self.expect(")")).map(|()| None)
    }

    fn filter(&mut self) -> Result<Option<Expr>> {
        self.refuse("", &["where current of"])?;
        self.eat("where").then(|| self.expr()).transpose()
    }
}
