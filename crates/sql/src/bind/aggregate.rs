//! Binds calls of aggregates.

use super::coerce::Operand;
use super::function::{builtin, no_function};
use super::{AggregateCall, Binder, Clause, STEP_BYTES};
use crate::error::{Result, error, unsupported};
use crate::exec::{Aggregate, AggregateFunction, Expr, Slot};
use crate::functions::aggregate::{Recipe, is_aggregate, resolve};
use crate::syntax::ast::{self, Name};
use crate::types::{Coercion, Kind, Type};

const MAX_AGGREGATES: usize = 4096;

impl Binder<'_> {
    /// Binds a call that has `DISTINCT` or `FILTER`.
    pub fn aggregate_only(&mut self, call: &ast::AggregateCall) -> Result<(Expr, Type)> {
        let ast::AggregateCall { name, arguments, distinct, filter } = call;
        if is_aggregate(builtin(name)?) {
            return self.aggregate(name, arguments.as_deref(), *distinct, filter.as_ref());
        }
        self.call(name, arguments.as_deref())?;
        let clause = if *distinct { "DISTINCT" } else { "FILTER" };
        Err(error!(
            WRONG_OBJECT_TYPE,
            "{clause} specified, but {name} is not an aggregate function"
        ))
    }

    pub fn aggregate(
        &mut self,
        name: &Name,
        arguments: Option<&[ast::Expr]>,
        distinct: bool,
        filter: Option<&ast::Expr>,
    ) -> Result<(Expr, Type)> {
        let outer = std::mem::replace(&mut self.clause, Clause::Aggregate);
        let mut operands = self.exprs(arguments.unwrap_or_default())?;
        self.clause = Clause::Other("FILTER");
        let mut filter = filter.map(|filter| self.condition(filter, "FILTER")).transpose()?;
        self.clause = outer;
        let kinds: Vec<_> = operands.iter().map(Operand::kind).collect();
        let (mut divide, mut compared) = (None, Kind::Int8);
        let (function, mut argument, kind) = match (name.name.as_str(), &kinds[..]) {
            ("count", []) if arguments.is_none() => {
                (AggregateFunction::Count, Expr::int(0), Kind::Int8)
            }
            ("count", []) => {
                return Err(error!(
                    WRONG_OBJECT_TYPE,
                    "count(*) must be used to call a parameterless aggregate function"
                ));
            }
            ("count", [_]) if distinct => {
                let (argument, ty) = self.settle(operands.remove(0))?;
                compared = ty.kind;
                (AggregateFunction::Count, argument, Kind::Int8)
            }
            ("count", [_]) => (AggregateFunction::Count, operands.remove(0).untyped(), Kind::Int8),
            (name, &[kind]) if let Some(recipe) = resolve(name, kind)? => {
                let Recipe { argument, result, function, .. } = recipe;
                (divide, compared) = (recipe.divide, argument);
                (function, self.cast(operands.remove(0), argument, Coercion::Implicit)?, result)
            }
            _ => return Err(no_function(name, &operands)),
        };
        let uses = |test: &dyn Fn(Slot) -> bool| {
            filter.iter().chain([&argument]).any(|expr| expr.any_slot(test))
        };
        if uses(&|slot| self.slots.is_parameter(slot))
            && !uses(&|slot| self.slots.is_variable(slot))
        {
            return Err(unsupported!("an aggregate over only the columns of an outer query"));
        }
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
        let distinct = distinct.then_some(compared);
        let Some(divide) = divide else {
            return Ok((self.accumulator(function, argument, distinct, filter)?, kind.into()));
        };
        if filter.iter().chain([&argument]).any(Expr::has_volatile) {
            // The sum and the count must be of the same values, so each row's are computed once.
            let mut once = |expr: Expr| {
                let slot = self.slots.variable();
                self.scope().aggregated.push((slot, expr));
                Expr::Slot(slot)
            };
            filter = filter.map(&mut once);
            argument = once(match &filter {
                Some(filter) => Expr::Case(vec![filter.clone(), argument, Expr::NULL]),
                None => argument,
            });
        }
        self.meter.claim(argument.size() + filter.as_ref().map_or(0, Expr::size))?;
        let count =
            self.accumulator(AggregateFunction::Count, argument.clone(), distinct, filter.clone())?;
        Ok((
            Expr::Call(
                divide,
                vec![self.accumulator(function, argument, distinct, filter)?, count],
            ),
            kind.into(),
        ))
    }

    fn accumulator(
        &mut self,
        function: AggregateFunction,
        argument: Expr,
        distinct: Option<Kind>,
        filter: Option<Expr>,
    ) -> Result<Expr> {
        let calls = &self.scope().aggregates;
        if calls.len() == MAX_AGGREGATES {
            return Err(error!(TOO_COMPLEX, "a query has more than {MAX_AGGREGATES} aggregates"));
        }
        let same = calls.iter().find(|call| {
            (call.aggregate.function, &call.aggregate.argument, call.distinct, &call.filter)
                == (function, &argument, distinct, &filter)
        });
        if let Some(call) =
            same.filter(|_| !filter.iter().chain([&argument]).any(Expr::has_volatile))
        {
            return Ok(Expr::Slot(call.aggregate.slot));
        }
        self.meter.claim(2 * STEP_BYTES)?;
        let slot = self.slots.variable();
        self.scope().aggregates.push(AggregateCall {
            aggregate: Aggregate { function, argument, slot },
            distinct,
            filter,
        });
        Ok(Expr::Slot(slot))
    }
}
