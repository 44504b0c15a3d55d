//! Binds `INSERT`, `UPDATE` and `DELETE`.

use super::coerce::Operand;
use super::{Binder, Clause, Effect, Query, Source};
use crate::catalog::{ColumnDef, TableDef};
use crate::error::{Result, error};
use crate::exec::Expr;
use crate::known;
use crate::syntax::ast::{self, Ident, InsertSource, Name, TableRef};
use crate::types::Coercion;

impl Binder<'_> {
    pub fn insert(
        &mut self,
        name: &Name,
        columns: &[Ident],
        source: &InsertSource,
    ) -> Result<(Query, Effect)> {
        let table = self.target(name)?;
        let positions = target_positions(&table.def, columns)?;
        let assign_row = |binder: &mut Self, operands: Vec<Option<Operand<'_>>>| {
            if operands.len() > positions.len() {
                return Err(error!(
                    SYNTAX_ERROR,
                    "INSERT has more expressions than target columns"
                ));
            } else if let Some(column) = columns.get(operands.len()) {
                return Err(error!(
                    SYNTAX_ERROR,
                    "INSERT has more target columns than expressions"
                )
                .at(column.at));
            }
            let pairs = operands.into_iter().zip(&positions);
            pairs.map(|(operand, &at)| binder.assign(operand, &table.def.columns[at])).collect()
        };
        let mut query = Query::default();
        let given: Vec<Expr> = match source {
            InsertSource::Select(select) => {
                let outputs;
                (query, outputs) = self.query(select)?;
                assign_row(self, outputs.into_iter().map(|output| Some(output.operand)).collect())?
            }
            InsertSource::Values(lists) => {
                self.clause = Clause::Other("VALUES");
                let mut rows = Vec::with_capacity(lists.len());
                for list in lists {
                    let operands = list.iter().map(|value| self.value(value.as_ref()));
                    let operands = operands.collect::<Result<_>>()?;
                    if list.len() != lists[0].len() {
                        return Err(error!(
                            SYNTAX_ERROR,
                            "VALUES lists must all be the same length"
                        ));
                    }
                    rows.push(assign_row(self, operands)?);
                }
                if rows.len() == 1 {
                    rows.remove(0)
                } else {
                    let slots: Vec<_> = lists[0].iter().map(|_| self.slots.variable()).collect();
                    let given = slots.iter().copied().map(Expr::Slot).collect();
                    query.source = Source::Values { rows, slots };
                    given
                }
            }
        };
        let mut values = vec![Expr::NULL; table.def.columns.len()];
        for (value, position) in given.into_iter().zip(positions) {
            values[position] = value;
        }
        Ok((
            query,
            Effect::Insert { table, values, bulk: matches!(source, InsertSource::Select(_)) },
        ))
    }

    pub fn update(
        &mut self,
        target: &TableRef,
        assignments: &[(Ident, Option<ast::Expr>)],
        filter: Option<&ast::Expr>,
    ) -> Result<(Query, Effect)> {
        let table = self.target(&target.name)?;
        self.enter(target)?;
        let filter = self.filter(filter)?;
        self.clause = Clause::Other("UPDATE");
        let operands = assignments.iter().map(|(_, value)| self.value(value.as_ref()));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let mut values = vec![None; table.def.columns.len()];
        for ((column, _), operand) in assignments.iter().zip(operands) {
            if known::is_system_column(&column.name) {
                let name = &column.name;
                return Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot assign to system column \"{name}\""
                )
                .at(column.at));
            }
            let position = position(&table.def, column)?;
            let value = self.assign(operand, &table.def.columns[position])?;
            if values[position].replace(value).is_some() {
                return Err(error!(
                    SYNTAX_ERROR,
                    "multiple assignments to same column \"{}\"", column.name
                ));
            }
        }
        Ok((self.filtered(filter), Effect::Update(values)))
    }

    pub fn delete(
        &mut self,
        target: &TableRef,
        filter: Option<&ast::Expr>,
    ) -> Result<(Query, Effect)> {
        self.target(&target.name)?;
        self.enter(target)?;
        let filter = self.filter(filter)?;
        Ok((self.filtered(filter), Effect::Delete))
    }

    fn filtered(&mut self, filter: Option<Expr>) -> Query {
        Query { source: std::mem::take(&mut self.scope).finish(), filter, ..Query::default() }
    }

    fn value<'a>(&mut self, value: Option<&'a ast::Expr>) -> Result<Option<Operand<'a>>> {
        value.map(|value| self.expr(value)).transpose()
    }

    /// Converts a value for a column. `None` is the column's default, which is NULL.
    fn assign(&mut self, operand: Option<Operand<'_>>, column: &ColumnDef) -> Result<Expr> {
        let Some(operand) = operand else { return Ok(Expr::NULL) };
        let (from, at) = (operand.type_name(), operand.at);
        self.coerce(operand, column.ty, Coercion::Assignment)?.ok_or_else(|| {
            let (name, to) = (&column.name, column.ty.kind.sql_name());
            error!(
                DATATYPE_MISMATCH,
                "column \"{name}\" is of type {to} but expression is of type {from}"
            )
            .with_hint("Cast the expression.")
            .at(at)
        })
    }
}

/// The positions of the columns that are listed, or of all if none is.
pub(crate) fn target_positions(def: &TableDef, columns: &[Ident]) -> Result<Vec<usize>> {
    if columns.is_empty() {
        return Ok((0..def.columns.len()).collect());
    }
    let mut positions = Vec::new();
    for column in columns {
        let position = position(def, column)?;
        if positions.contains(&position) {
            return Err(error!(
                DUPLICATE_COLUMN,
                "column \"{}\" specified more than once", column.name
            )
            .at(column.at));
        }
        positions.push(position);
    }
    Ok(positions)
}

fn position(def: &TableDef, column: &Ident) -> Result<usize> {
    def.position(&column.name).ok_or_else(|| {
        error!(
            UNDEFINED_COLUMN,
            "column \"{}\" of relation \"{}\" does not exist", column.name, def.name
        )
        .at(column.at)
    })
}
