//! Binds calls of functions.

use super::aggregate::is_aggregate;
use super::coerce::{Operand, is_textual};
use super::{Binder, Clause};
use crate::catalog::undefined_schema;
use crate::error::{Error, Result, error, unsupported};
use crate::exec::{Expr, Unary};
use crate::known;
use crate::syntax::ast::{self, Name};
use crate::types::{Category, Coercion, Kind, Type};

impl Binder<'_> {
    /// The arguments of `f(*)` are `None`.
    pub fn call(&mut self, name: &Name, arguments: Option<&[ast::Expr]>) -> Result<(Expr, Type)> {
        let function = builtin(name)?;
        if is_aggregate(function) {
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

pub(super) fn no_function(name: &Name, operands: &[Operand<'_>]) -> Error {
    error!(UNDEFINED_FUNCTION, "function {} does not exist", signature(name, operands))
}

fn signature(name: &Name, operands: &[Operand<'_>]) -> String {
    format!("{name}({})", operands.iter().map(Operand::type_name).collect::<Vec<_>>().join(", "))
}
