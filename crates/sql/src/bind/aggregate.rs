//! Binds calls of aggregates.

use super::coerce::Operand;
use super::function::no_function;
use super::{Binder, Clause};
use crate::error::{Result, error};
use crate::exec::{Aggregate, AggregateFunction, Expr};
use crate::functions::aggregate::{Recipe, resolve};
use crate::syntax::ast::{self, Name};
use crate::types::{Coercion, Kind, Type};

const MAX_AGGREGATES: usize = 4096;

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
        let mut divide = None;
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
            (name, &[kind]) if let Some(recipe) = resolve(name, kind)? => {
                let Recipe { argument, result, function, .. } = recipe;
                divide = recipe.divide;
                (function, self.cast(operands.remove(0), argument, Coercion::Implicit)?, result)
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
        let Some(divide) = divide else {
            return Ok((self.accumulator(function, argument)?, kind.into()));
        };
        self.meter.claim(argument.size())?;
        let count = self.accumulator(AggregateFunction::Count, argument.clone())?;
        Ok((Expr::Call(divide, vec![self.accumulator(function, argument)?, count]), kind.into()))
    }

    fn accumulator(&mut self, function: AggregateFunction, argument: Expr) -> Result<Expr> {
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
        Ok(Expr::Slot(slot))
    }
}
