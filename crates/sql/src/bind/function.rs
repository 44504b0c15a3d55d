//! Binds calls of functions and aggregates.

use std::cmp::Ordering;

use super::coerce::{Operand, is_textual};
use super::{Binder, Clause};
use crate::catalog::undefined_schema;
use crate::error::{Error, Result, error, unsupported};
use crate::exec::{Aggregate, AggregateFunction, Expr, Unary};
use crate::known;
use crate::syntax::ast::{self, Name};
use crate::types::{Category, Coercion, Kind, Type};

const MAX_AGGREGATES: usize = 4096;

impl Binder<'_> {
    /// The arguments of `f(*)` are `None`.
    pub fn call(&mut self, name: &Name, arguments: Option<&[ast::Expr]>) -> Result<(Expr, Type)> {
        let function = builtin(name)?;
        if matches!(function, "count" | "sum" | "min" | "max") {
            return self.aggregate(name, arguments);
        }
        let mut operands = self.exprs(arguments.unwrap_or_default())?;
        match (function, &operands[..]) {
            ("now" | "transaction_timestamp", []) if arguments.is_none() => Err(error!(
                WRONG_OBJECT_TYPE,
                "{name}(*) specified, but {name} is not an aggregate function"
            )),
            ("now" | "transaction_timestamp", []) => Ok((self.now(), Kind::TimestampTz.into())),
            ("length" | "char_length" | "character_length", [text]) if is_textual(text) => {
                let text = self.cast(operands.remove(0), Kind::Text, Coercion::Implicit)?;
                Ok((text.unary(Unary::Length), Kind::Int4.into()))
            }
            ("abs", [number]) => match number.kind() {
                None => Err(unsupported!("type double precision")),
                Some(kind) if kind.is_integer() => {
                    Ok((operands.remove(0).untyped().unary(Unary::Abs(kind)), kind.into()))
                }
                Some(_) => Err(no_function(name, &operands)),
            },
            ("now" | "transaction_timestamp" | "char_length" | "character_length" | "abs", _)
            | ("length", [] | [_]) => Err(no_function(name, &operands)),
            ("generate_series", _) => Err(unsupported!("set-returning functions outside FROM")),
            _ => Err(missing_function(name, &operands)),
        }
    }

    fn aggregate(&mut self, name: &Name, arguments: Option<&[ast::Expr]>) -> Result<(Expr, Type)> {
        let outer = std::mem::replace(&mut self.clause, Clause::Aggregate);
        let mut operands = self.exprs(arguments.unwrap_or_default())?;
        self.clause = outer;
        let kinds: Vec<_> = operands.iter().map(Operand::kind).collect();
        let (function, argument, kind) = match (name.name.as_str(), &kinds[..]) {
            ("count", []) if arguments.is_none() => {
                (AggregateFunction::Count, Expr::int(0), Kind::Int8)
            }
            ("count", []) => {
                return Err(error!(
                    WRONG_OBJECT_TYPE,
                    "count(*) must be used to call a parameterless aggregate function"
                ));
            }
            ("count", [_]) => (AggregateFunction::Count, operands.remove(0).untyped(), Kind::Int8),
            ("sum", [Some(Kind::Int2 | Kind::Int4)]) => {
                (AggregateFunction::Sum, operands.remove(0).untyped(), Kind::Int8)
            }
            ("sum", [Some(Kind::Int8)]) => {
                return Err(unsupported!("type numeric, the result of sum(bigint)"));
            }
            ("sum", [None]) => {
                return Err(error!(AMBIGUOUS_FUNCTION, "function sum(unknown) is not unique"));
            }
            (extreme @ ("min" | "max"), &[kind]) if kind != Some(Kind::Bool) => {
                let kind = match kind {
                    None | Some(Kind::Varchar | Kind::Name | Kind::Char) => Kind::Text,
                    Some(Kind::RegClass) => Kind::Oid,
                    Some(kind) => kind,
                };
                let better = if extreme == "min" { Ordering::Less } else { Ordering::Greater };
                let function = AggregateFunction::Extreme { better, padded: kind == Kind::Bpchar };
                (function, self.cast(operands.remove(0), kind, Coercion::Implicit)?, kind)
            }
            _ => return Err(no_function(name, &operands)),
        };
        match outer {
            Clause::Output => {}
            Clause::Aggregate => {
                return Err(error!(GROUPING_ERROR, "aggregate function calls cannot be nested"));
            }
            Clause::Limit(clause) | Clause::Other(clause) => {
                return Err(error!(
                    GROUPING_ERROR,
                    "aggregate functions are not allowed in {clause}"
                ));
            }
        }
        if self.aggregates.len() == MAX_AGGREGATES {
            return Err(error!(TOO_COMPLEX, "a query has more than {MAX_AGGREGATES} aggregates"));
        }
        let same =
            self.aggregates.iter().find(|a| a.function == function && a.argument == argument);
        let slot = same.map(|aggregate| aggregate.slot).unwrap_or_else(|| {
            let slot = self.slots.variable();
            self.aggregates.push(Aggregate { function, argument, slot });
            slot
        });
        Ok((Expr::Slot(slot), kind.into()))
    }

    /// Binds a function in `FROM`, which must be `generate_series`, to its start, end and step.
    pub fn series(&mut self, name: &Name, arguments: &[ast::Expr]) -> Result<([Expr; 3], Kind)> {
        self.clause = Clause::Other("functions in FROM");
        let operands = self.exprs(arguments)?;
        if builtin(name)? != "generate_series" {
            return Err(missing_function(name, &operands));
        }
        let kinds: Vec<_> = operands.iter().filter_map(Operand::kind).collect();
        if operands.len() == 3 && kinds.iter().any(|kind| kind.category() == Category::Time) {
            return Err(unsupported!("generate_series over timestamps"));
        } else if !(2..=3).contains(&operands.len()) || !kinds.iter().all(|kind| kind.is_integer())
        {
            return Err(no_function(name, &operands));
        }
        let kind = [Kind::Int8, Kind::Int4].into_iter().find(|kind| kinds.contains(kind));
        let kind = kind.ok_or_else(|| {
            error!(AMBIGUOUS_FUNCTION, "function {} is not unique", signature(name, &operands))
        })?;
        let mut bounds = [Expr::NULL, Expr::NULL, Expr::int(1)];
        for (bound, operand) in bounds.iter_mut().zip(operands) {
            *bound = self.cast(operand, kind, Coercion::Implicit)?;
        }
        Ok((bounds, kind))
    }
}

/// The name as it is looked up among the built-in functions. In another schema, none matches.
fn builtin(name: &Name) -> Result<&str> {
    match name.schema.as_deref() {
        None | Some("pg_catalog") => Ok(&name.name),
        Some(_) => undefined_schema(name).map_or(Ok(""), Err),
    }
}

fn missing_function(name: &Name, operands: &[Operand<'_>]) -> Error {
    match builtin(name) {
        Ok(function) if known::is_function(function) || known::is_type(function) => {
            unsupported!("function {}", signature(name, operands))
        }
        _ => no_function(name, operands),
    }
}

fn no_function(name: &Name, operands: &[Operand<'_>]) -> Error {
    error!(UNDEFINED_FUNCTION, "function {} does not exist", signature(name, operands))
}

fn signature(name: &Name, operands: &[Operand<'_>]) -> String {
    format!("{name}({})", operands.iter().map(Operand::type_name).collect::<Vec<_>>().join(", "))
}
