//! Chooses the operator for the types of its operands.

use super::Binder;
use super::coerce::{Operand, is_textual};
use crate::error::{Error, Result, error, unsupported};
use crate::exec::{Binary, Expr, Unary};
use crate::syntax::ast::{Arithmetic, Comparison, Operator};
use crate::types::{Cast, Category, Coercion, Kind, Type};

impl Binder<'_> {
    pub fn binary(
        &mut self,
        op: Operator,
        left: Operand<'_>,
        right: Operand<'_>,
    ) -> Result<(Expr, Type)> {
        match op {
            Operator::Compare(comparison) => {
                let pair = self.comparable(comparison, left, right)?;
                Ok((Expr::Binary(Binary::Compare(comparison), pair), Kind::Bool.into()))
            }
            Operator::Arithmetic(arithmetic) => self.arithmetic(arithmetic, left, right),
            Operator::Concat => self.concat(left, right),
        }
    }

    /// Converts two operands so that their values can be compared as they are.
    pub fn comparable(
        &mut self,
        comparison: Comparison,
        left: Operand<'_>,
        right: Operand<'_>,
    ) -> Result<Box<[Expr; 2]>> {
        use Kind::*;
        let a = left.kind().or(right.kind()).unwrap_or(Text);
        let b = right.kind().unwrap_or(a);
        let kind = match (a, b) {
            (Bool, Bool) | (Name, Name) | (Char, Char) => a,
            (Bpchar, Bpchar | Varchar) | (Varchar, Bpchar) => Bpchar,
            (Timestamp, Timestamp) => Timestamp,
            (Timestamp | TimestampTz, Timestamp | TimestampTz) => TimestampTz,
            _ if is_textual(&left) && is_textual(&right) => Text,
            _ if a.is_integer() && b.is_integer() => wider(a, b),
            _ if a.category() == Category::Number && b.category() == Category::Number => Oid,
            _ => return Err(no_operator(Operator::Compare(comparison), &left, &right)),
        };
        let mut convert =
            |operand| Ok::<_, Error>(ordered(self.cast(operand, kind, Coercion::Implicit)?, kind));
        Ok(Box::new([convert(left)?, convert(right)?]))
    }

    fn arithmetic(
        &mut self,
        op: Arithmetic,
        left: Operand<'_>,
        right: Operand<'_>,
    ) -> Result<(Expr, Type)> {
        let operator = Operator::Arithmetic(op);
        let Some(a) = left.kind().or(right.kind()) else {
            return Err(ambiguous(&format!("unknown {} unknown", operator.symbol())));
        };
        let b = right.kind().unwrap_or(a);
        if a.is_integer() && b.is_integer() {
            let kind = wider(a, b);
            let left = self.cast(left, kind, Coercion::Implicit)?;
            let right = self.cast(right, kind, Coercion::Implicit)?;
            return Ok((left.binary(Binary::Arithmetic(op, kind), right), kind.into()));
        }
        let untyped = left.kind().is_none() || right.kind().is_none();
        let times = a.category() == Category::Time && b.category() == Category::Time;
        if times && (op == Arithmetic::Subtract || (op == Arithmetic::Add && untyped)) {
            return Err(unsupported!("type interval"));
        }
        Err(no_operator(operator, &left, &right))
    }

    /// One side must be a string. The other is cast to text.
    fn concat(&mut self, left: Operand<'_>, right: Operand<'_>) -> Result<(Expr, Type)> {
        if !is_textual(&left) && !is_textual(&right) {
            return Err(no_operator(Operator::Concat, &left, &right));
        } else if [&left, &right].iter().any(|operand| operand.kind() == Some(Kind::Char))
            && is_textual(&left)
            && is_textual(&right)
        {
            return Err(ambiguous(&format!("{} || {}", left.type_name(), right.type_name())));
        }
        let left = self.cast(left, Kind::Text, Coercion::Explicit)?;
        let right = self.cast(right, Kind::Text, Coercion::Explicit)?;
        Ok((left.binary(Binary::Concat, right), Kind::Text.into()))
    }

    pub fn sign(&mut self, negative: bool, operand: Operand<'_>) -> Result<(Expr, Type)> {
        let symbol = if negative { '-' } else { '+' };
        match operand.kind() {
            None if negative => Err(ambiguous("- unknown")),
            None => Err(unsupported!("type double precision")),
            Some(kind) if kind.is_integer() => {
                let expr = operand.untyped();
                Ok((if negative { expr.unary(Unary::Negate(kind)) } else { expr }, kind.into()))
            }
            Some(kind) => Err(error!(
                UNDEFINED_FUNCTION,
                "operator does not exist: {symbol} {}",
                kind.sql_name()
            )),
        }
    }
}

/// The value by which an expression of type `kind` is compared and sorted.
pub(super) fn ordered(expr: Expr, kind: Kind) -> Expr {
    if kind == Kind::Bpchar { expr.unary(Unary::Cast(Cast::Trim)) } else { expr }
}

fn wider(a: Kind, b: Kind) -> Kind {
    if a.size() >= b.size() { a } else { b }
}

fn no_operator(op: Operator, left: &Operand<'_>, right: &Operand<'_>) -> Error {
    let (left, op, right) = (left.type_name(), op.symbol(), right.type_name());
    error!(UNDEFINED_FUNCTION, "operator does not exist: {left} {op} {right}")
        .with_hint("Add an explicit cast to one of the operands.")
}

fn ambiguous(call: &str) -> Error {
    error!(AMBIGUOUS_FUNCTION, "operator is not unique: {call}")
        .with_hint("Add an explicit cast to one of the operands.")
}
