//! Typed expressions, and their evaluation.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::{Slot, Slots, check_size};
use crate::error::{Result, error};
use crate::syntax::ast::{Arithmetic, Comparison};
use crate::types::{Cast, Kind, Value};

/// An expression whose names and types are settled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    Const(Value<'static>),
    Slot(Slot),
    /// NULL if the operand is.
    Unary(Unary, Box<Expr>),
    /// NULL if either operand is.
    Binary(Binary, Box<[Expr; 2]>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    IsNull(Box<Expr>),
    IsDistinct(Box<[Expr; 2]>),
    /// Each condition and then its result, and last the result if none holds.
    Case(Vec<Expr>),
    Coalesce(Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    Not,
    Negate(Kind),
    Abs(Kind),
    Length,
    Cast(Cast),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Compare(Comparison),
    Arithmetic(Arithmetic, Kind),
    Concat,
}

impl Expr {
    pub const NULL: Self = Self::Const(Value::Null);

    pub fn int(value: i64) -> Self {
        Self::Const(Value::Int(value))
    }

    pub fn unary(self, op: Unary) -> Self {
        Self::Unary(op, Box::new(self))
    }

    pub fn binary(self, op: Binary, right: Self) -> Self {
        Self::Binary(op, Box::new([self, right]))
    }

    /// The operands, in the order that they are evaluated.
    pub fn operands(&self) -> &[Self] {
        match self {
            Self::Const(_) | Self::Slot(_) => &[],
            Self::Unary(_, only) | Self::IsNull(only) => std::slice::from_ref(only),
            Self::Binary(_, pair) | Self::IsDistinct(pair) => &pair[..],
            Self::And(all) | Self::Or(all) | Self::Case(all) | Self::Coalesce(all) => all,
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Const(_) | Self::Slot(_) => &mut [],
            Self::Unary(_, only) | Self::IsNull(only) => std::slice::from_mut(only),
            Self::Binary(_, pair) | Self::IsDistinct(pair) => &mut pair[..],
            Self::And(all) | Self::Or(all) | Self::Case(all) | Self::Coalesce(all) => all,
        }
    }

    /// The bytes that a copy takes.
    pub fn size(&self) -> usize {
        let text = if let Self::Const(value) = self { value.as_bytes().len() } else { 0 };
        size_of::<Self>() + text + self.operands().iter().map(Self::size).sum::<usize>()
    }

    #[inline]
    pub fn eval<'a>(&'a self, slots: &'a Slots) -> Result<Value<'a>> {
        match self {
            Self::Slot(slot) => Ok(slots.get(*slot)),
            Self::Const(value) => Ok(value.borrowed()),
            _ => slots.scoped(|| self.eval_operator(slots)),
        }
    }

    /// Whether a condition is true, rather than false or NULL.
    #[inline]
    pub fn holds(&self, slots: &Slots) -> Result<bool> {
        Ok(self.eval(slots)?.as_bool() == Some(true))
    }

    /// Evaluates the operand of an operator whose time grows with the length of a string.
    #[inline]
    pub fn operand<'a>(&'a self, slots: &'a Slots) -> Result<Value<'a>> {
        let value = self.eval(slots)?;
        slots.touch(value.as_bytes().len()).map(|()| value)
    }

    fn eval_operator<'a>(&'a self, slots: &'a Slots) -> Result<Value<'a>> {
        match self {
            Self::Const(_) | Self::Slot(_) => unreachable!("`eval` handles the leaves"),
            Self::Unary(op, operand) => match operand.operand(slots)? {
                Value::Null => Ok(Value::Null),
                value => op.apply(value, slots),
            },
            Self::Binary(op, pair) => match (pair[0].operand(slots)?, pair[1].operand(slots)?) {
                (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
                (left, right) => op.apply(left, &right, slots),
            },
            Self::And(operands) => junction(operands, false, slots),
            Self::Or(operands) => junction(operands, true, slots),
            Self::IsNull(operand) => Ok(Value::bool(operand.eval(slots)?.is_null())),
            Self::IsDistinct(pair) => {
                Ok(Value::bool(pair[0].operand(slots)? != pair[1].operand(slots)?))
            }
            Self::Case(parts) => {
                let mut rest = &parts[..];
                while let [condition, result, others @ ..] = rest {
                    if condition.holds(slots)? {
                        return result.eval(slots);
                    }
                    rest = others;
                }
                rest[0].eval(slots)
            }
            Self::Coalesce(operands) => {
                let mut values = operands.iter().map(|operand| operand.eval(slots));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
        }
    }
}

/// `AND` if false is `decisive`, and `OR` if true is.
fn junction(operands: &[Expr], decisive: bool, slots: &Slots) -> Result<Value<'static>> {
    let mut result = Value::bool(!decisive);
    for operand in operands {
        match operand.eval(slots)?.as_bool() {
            None => result = Value::Null,
            Some(value) if value == decisive => return Ok(Value::bool(decisive)),
            Some(_) => {}
        }
    }
    Ok(result)
}

impl Unary {
    #[inline(never)]
    fn apply<'a>(self, value: Value<'a>, slots: &Slots) -> Result<Value<'a>> {
        let int = value.as_int().unwrap_or_default();
        Ok(match self {
            Self::Not => Value::bool(int == 0),
            Self::Negate(kind) => Value::Int(kind.checked(int.checked_neg())?),
            Self::Abs(kind) => Value::Int(kind.checked(int.checked_abs())?),
            Self::Length => Value::Int(
                value.as_bytes().iter().filter(|&byte| byte & 0xc0 != 0x80).count() as i64,
            ),
            Self::Cast(cast) => {
                slots.make(cast.most_bytes(&value))?;
                cast.apply(value)?
            }
        })
    }
}

impl Binary {
    #[inline]
    fn apply(self, left: Value<'_>, right: &Value<'_>, slots: &Slots) -> Result<Value<'static>> {
        match self {
            Self::Compare(comparison) => {
                Ok(Value::bool(left.compare(right).is_some_and(|order| comparison.accepts(order))))
            }
            Self::Arithmetic(op, kind) => {
                let [a, b] = [&left, right].map(|value| value.as_int().unwrap_or_default());
                let result = match op {
                    Arithmetic::Add => a.checked_add(b),
                    Arithmetic::Subtract => a.checked_sub(b),
                    Arithmetic::Multiply => a.checked_mul(b),
                    _ if b == 0 => return Err(error!(DIVISION_BY_ZERO, "division by zero")),
                    Arithmetic::Divide => a.checked_div(b),
                    Arithmetic::Remainder => Some(a.wrapping_rem(b)),
                };
                kind.checked(result).map(Value::Int)
            }
            Self::Concat => {
                let right = right.as_bytes();
                let length = left.as_bytes().len() + right.len();
                check_size("a string", length, quietline::MAX_VALUE_LEN)?;
                Ok(Value::Bytes(Cow::Owned(match left {
                    // A chain appends to one buffer, so it takes linear time.
                    Value::Bytes(Cow::Owned(mut joined)) => {
                        if length > joined.capacity() {
                            let capacity = length.max(joined.capacity() / 2 * 3);
                            slots.make(capacity)?;
                            joined.reserve_exact(capacity - joined.len());
                        }
                        joined.extend_from_slice(right);
                        joined
                    }
                    left => slots.make(length).map(|()| [left.as_bytes(), right].concat())?,
                })))
            }
        }
    }
}

impl Comparison {
    #[inline]
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::NotEq => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::LtEq => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::GtEq => order.is_ge(),
        }
    }
}
