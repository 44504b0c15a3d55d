//! Binds calls of aggregates.

use std::cmp::Ordering;

use super::coerce::Operand;
use super::function::no_function;
use super::{Binder, Clause};
use crate::error::{Result, error, unsupported};
use crate::exec::{Aggregate, AggregateFunction, Expr};
use crate::syntax::ast::{self, Name};
use crate::types::{Coercion, Kind, Type};

const MAX_AGGREGATES: usize = 4096;

pub(super) fn is_aggregate(function: &str) -> bool {
    matches!(function, "count" | "sum" | "min" | "max")
}

impl Binder<'_> {
    pub fn aggregate(
        &mut self,
        name: &Name,
        arguments: Option<&[ast::Expr]>,
    ) -> Result<(Expr, Type)> {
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
}
