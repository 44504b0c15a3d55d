//! Parses `INSERT`, `UPDATE` and `DELETE`, each from after its first word.

use super::ast::{DataStatement, Expr, Ident, InsertSource, TableRef};
use super::cursor::Cursor;
use crate::error::Result;

impl Cursor<'_> {
    pub fn insert(&mut self) -> Result<DataStatement> {
        self.expect("into")?;
        let table = self.name()?;
        self.relations.push(table.clone());
        self.refuse("INSERT ...", &["as"])?;
        let mut columns = Vec::new();
        if self.sees("(") && !self.sees_any(&["( select", "( (", "( with", "( values (", "( table"])
        {
            columns = self.parenthesized(Self::target_column)?;
        }
        self.refuse("", &["overriding"])?;
        let source = if columns.is_empty() && self.eat("default values") {
            InsertSource::Values(vec![Vec::new()])
        } else if self.eat("values") {
            // A row at a time, so that a long list never becomes one large tree.
            let rows = self.list(|this| this.parenthesized(Self::expr_or_default))?;
            let clauses = ["order by", "limit", "offset", "fetch", "union", "intersect", "except"];
            self.refuse("VALUES ...", &clauses)?;
            InsertSource::Values(rows)
        } else if self.at_query() {
            InsertSource::Select(Box::new(self.query()?))
        } else {
            return Err(self.unexpected());
        };
        self.refuse("", &["on conflict", "returning"])?;
        Ok(DataStatement::Insert { table, columns, source })
    }

    pub fn update(&mut self) -> Result<DataStatement> {
        let table = self.target_table()?;
        self.expect("set")?;
        let assignments = self.list(|this| {
            if this.sees("(") {
                return Err(this.missing("assigning to a list of columns"));
            }
            let column = this.target_column()?;
            this.expect("=")?;
            Ok((column, this.expr_or_default()?))
        })?;
        self.refuse("UPDATE ...", &["from"])?;
        Ok(DataStatement::Update { table, assignments, filter: self.filter()? })
    }

    pub fn delete(&mut self) -> Result<DataStatement> {
        self.expect("from")?;
        let table = self.target_table()?;
        self.refuse("DELETE ...", &["using"])?;
        Ok(DataStatement::Delete { table, filter: self.filter()? })
    }

    fn target_table(&mut self) -> Result<TableRef> {
        let name = self.table_name()?;
        self.relations.push(name.clone());
        let alias = match self.eat("as") {
            true => Some(self.ident()?),
            false if self.sees("set") => None,
            false => self.ident().ok(),
        };
        let alias = alias.map(|alias| alias.name);
        Ok(TableRef { name, arguments: None, alias, column_aliases: Vec::new() })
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
            return self.expr().map(Some);
        }
        self.next += open + 1;
        (0..open).try_for_each(|_| self.expect(")")).map(|()| None)
    }

    /// The `WHERE` clause and what may follow it.
    fn filter(&mut self) -> Result<Option<Expr>> {
        self.refuse("", &["where current of"])?;
        let filter = self.eat("where").then(|| self.expr()).transpose()?;
        self.refuse("", &["returning"])?;
        Ok(filter)
    }
}
