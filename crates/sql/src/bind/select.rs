//! Binds `SELECT`.

use super::coerce::{Form, Operand};
use super::operator::ordered;
use super::{Binder, COLUMN_BYTES, Clause, Effect, Query, STEP_BYTES, Source};
use crate::error::{Result, error, unsupported};
use crate::exec::{Expr, SortKey};
use crate::output::Column;
use crate::syntax::ast::{self, ExprKind, LockWait, SelectItem};
use crate::types::{Kind, Type};

/// The most columns in a result, as in PostgreSQL.
const MAX_OUTPUTS: usize = 1664;

pub(super) struct Output<'a> {
    name: String,
    origin: (u32, i16),
    pub operand: Operand<'a>,
}

impl Binder<'_> {
    pub fn select(&mut self, select: &ast::Select) -> Result<(Query, Effect)> {
        let (query, outputs) = self.query(select)?;
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for Output { name, origin, operand } in outputs {
            if operand.kind() == Some(Kind::RegClass) {
                return Err(unsupported!("regclass in a result; cast it to oid").at(operand.at));
            }
            let (value, ty) = self.settle(operand)?;
            columns.push(Column { name, ty, origin });
            values.push(value);
        }
        Ok((query, Effect::Return { columns, values }))
    }

    /// Binds a query. Its outputs may still lack types, for an `INSERT` to give them.
    pub fn query<'a>(&mut self, select: &'a ast::Select) -> Result<(Query, Vec<Output<'a>>)> {
        let ast::Select { items, from, filter, order, limit, offset, lock } = select;
        from.as_ref().map_or(Ok(()), |from| self.enter(from))?;
        self.clause = Clause::Output;
        let mut outputs = Vec::new();
        for item in items {
            self.item(item, &mut outputs)?;
            if outputs.len() > MAX_OUTPUTS {
                return Err(error!(
                    TOO_MANY_COLUMNS,
                    "target lists can have at most {MAX_OUTPUTS} entries"
                ));
            }
        }
        self.meter.claim(outputs.len() * COLUMN_BYTES + order.len() * STEP_BYTES)?;
        let filter = self.filter(filter.as_ref())?;
        self.clause = Clause::Output;
        let order =
            order.iter().map(|key| self.sort_key(key, &mut outputs)).collect::<Result<_>>()?;
        let offset = self.row_count(offset.as_ref(), "OFFSET")?;
        let limit = self.row_count(limit.as_ref(), "LIMIT")?;
        let lock = lock.as_ref().map_or(Ok(None), |lock| self.lock(lock))?;
        let aggregates = std::mem::take(&mut self.aggregates);
        self.meter.claim(aggregates.len() * STEP_BYTES)?;
        if let Some((column, at)) = self.ungrouped.take().filter(|_| !aggregates.is_empty()) {
            return Err(error!(
                GROUPING_ERROR,
                "column \"{column}\" must appear in the GROUP BY clause or be used in an aggregate function"
            )
            .at(at));
        }
        let source = std::mem::take(&mut self.scope).finish();
        Ok((Query { source, filter, aggregates, order, lock, offset, limit }, outputs))
    }

    fn item<'a>(&mut self, item: &'a SelectItem, outputs: &mut Vec<Output<'a>>) -> Result<()> {
        match item {
            SelectItem::Expr { expr, alias } => {
                let operand = self.expr(expr)?;
                let origin = match &operand.form {
                    Form::Typed(bound, ty) if is_column_as(expr, *ty) => {
                        self.scope.origin(bound, *ty)
                    }
                    _ => (0, 0),
                };
                let name = alias.as_deref().unwrap_or_else(|| default_name(expr).0).into();
                outputs.push(Output { name, origin, operand });
            }
            &SelectItem::All { ref table, at } => {
                table.as_ref().map_or(Ok(()), |table| self.scope.check_qualifier(table))?;
                match self.scope.source {
                    Source::Nothing => {
                        return Err(error!(
                            SYNTAX_ERROR,
                            "SELECT * with no tables specified is not valid"
                        )
                        .at(at));
                    }
                    Source::Catalog(_) => {
                        return Err(unsupported!("all the columns of pg_class").at(at));
                    }
                    _ => {}
                }
                for index in 0..self.scope.columns.len() {
                    let (expr, ty) = self.column_at(index, at)?;
                    let (name, origin) =
                        (self.scope.columns[index].name.clone(), self.scope.origin(&expr, ty));
                    outputs.push(Output {
                        name,
                        origin,
                        operand: Operand { form: Form::Typed(expr, ty), at },
                    });
                }
            }
        }
        Ok(())
    }

    fn sort_key(&mut self, key: &ast::OrderKey, outputs: &mut [Output<'_>]) -> Result<SortKey> {
        let chosen = output_named_by(&key.expr, outputs).map_err(|error| error.at(key.expr.at))?;
        let operand = match chosen {
            Some(index) => {
                if let Form::Typed(expr, _) = &outputs[index].operand.form {
                    self.meter.claim(2 * expr.size())?;
                }
                outputs[index].operand.clone()
            }
            None => self.expr(&key.expr)?,
        };
        let (expr, ty) = self.settle(operand)?;
        if let Some(index) = chosen {
            outputs[index].operand.form = Form::Typed(expr.clone(), ty);
        }
        let ast::OrderKey { descending, nulls_first, .. } = *key;
        Ok(SortKey { expr: ordered(expr, ty.kind), kind: ty.kind, descending, nulls_first })
    }

    fn row_count(
        &mut self,
        count: Option<&ast::Expr>,
        clause: &'static str,
    ) -> Result<Option<Expr>> {
        self.clause = Clause::Limit(clause);
        let Some(count) = count else { return Ok(None) };
        let operand = self.expr(count)?;
        self.argument(operand, Kind::Int8, clause).map(Some)
    }

    /// Returns `None` if there is no table to lock rows of.
    fn lock(&self, lock: &ast::ForUpdate) -> Result<Option<LockWait>> {
        if !self.aggregates.is_empty() {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "FOR UPDATE is not allowed with aggregate functions"
            ));
        }
        if let Some(of) = lock.of.as_ref().filter(|of| self.scope.name.as_ref() != Some(&of.name)) {
            let name = &of.name;
            return Err(error!(
                UNDEFINED_TABLE,
                "relation \"{name}\" in FOR UPDATE clause not found in FROM clause"
            )
            .at(of.at));
        }
        match self.scope.source {
            Source::Table { .. } => Ok(Some(lock.wait)),
            Source::Catalog(_) => Err(unsupported!("FOR UPDATE of a system relation")),
            _ if lock.of.is_some() => {
                Err(error!(FEATURE_NOT_SUPPORTED, "FOR UPDATE cannot be applied to a function"))
            }
            _ => Ok(None),
        }
    }
}

/// Whether an expression is a column, with no cast to any type but `ty`.
fn is_column_as(expr: &ast::Expr, ty: Type) -> bool {
    match &expr.kind {
        ExprKind::Cast(inner, to) => *to == ty && is_column_as(inner, ty),
        other => matches!(other, ExprKind::Column { .. }),
    }
}

/// In `ORDER BY`, a bare name or a number stands for an output.
fn output_named_by(expr: &ast::Expr, outputs: &[Output<'_>]) -> Result<Option<usize>> {
    match expr.kind {
        ExprKind::Column { table: None, ref name } => {
            let mut named = (0..outputs.len()).filter(|&index| outputs[index].name == *name);
            let Some(first) = named.next() else { return Ok(None) };
            let same =
                |other: usize| match (&outputs[first].operand.form, &outputs[other].operand.form) {
                    (Form::Typed(a, a_type), Form::Typed(b, b_type)) => a == b && a_type == b_type,
                    _ => false,
                };
            if !named.all(same) {
                return Err(error!(AMBIGUOUS_COLUMN, "ORDER BY \"{name}\" is ambiguous"));
            }
            Ok(Some(first))
        }
        ExprKind::Integer { digits: digits @ ..0x8000_0000, negative } => {
            if negative || !(1..=outputs.len()).contains(&(digits as usize)) {
                let sign = if negative { "-" } else { "" };
                return Err(error!(
                    INVALID_COLUMN_REFERENCE,
                    "ORDER BY position {sign}{digits} is not in select list"
                ));
            }
            Ok(Some(digits as usize - 1))
        }
        ExprKind::Integer { .. }
        | ExprKind::Numeric { .. }
        | ExprKind::String(_)
        | ExprKind::Null
        | ExprKind::Bool(_) => Err(error!(SYNTAX_ERROR, "non-integer constant in ORDER BY")),
        _ => Ok(None),
    }
}

/// The name of an output that has no alias, and whether it survives a cast or a `CASE` around it.
fn default_name(expr: &ast::Expr) -> (&str, bool) {
    let inner_or = |inner: Option<_>, name| {
        inner.map(default_name).filter(|(_, strong)| *strong).unwrap_or((name, false))
    };
    match &expr.kind {
        ExprKind::Column { name, .. } => (name, true),
        ExprKind::Call(function, _) => (&function.name, true),
        ExprKind::Coalesce(_) => ("coalesce", true),
        ExprKind::Now(ty) if ty.kind == Kind::Timestamp => ("localtimestamp", true),
        ExprKind::Now(ty) if ty.kind == Kind::Date => ("current_date", true),
        ExprKind::Now(_) => ("current_timestamp", true),
        ExprKind::Cast(inner, ty) => inner_or(Some(&**inner), ty.kind.catalog_name()),
        ExprKind::Case { otherwise, .. } => inner_or(otherwise.as_deref(), "case"),
        _ => ("?column?", false),
    }
}
