//! The general form of `numeric`: any number of digits, NaN and the infinities.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};

use super::{Decimal, Leading, MAX_SCALE, MAX_WHOLE_DIGITS, Rounding, overflow};
use crate::error::Result;
use crate::syntax::ast::Arithmetic;
use crate::types::{Value, division_by_zero};

/// The stored form is this byte, the scale in two little-endian bytes, and the units likewise.
pub(super) const MARK: u8 = 0xff;
/// In place of a scale.
pub(super) const NAN: u16 = 0xffff;
pub(super) const INFINITY: u16 = 0xfffe;
pub(super) const MINUS_INFINITY: u16 = 0xfffd;

pub(super) fn big_ten_to(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

/// `units` divided by ten to the `scale`.
#[derive(Clone, Debug)]
pub(super) struct Big {
    pub units: BigInt,
    pub scale: u32,
}

/// A `numeric` taken apart.
pub(super) enum Number {
    Finite(Big),
    /// NaN or an infinity. These behave as the floats do.
    Special(f64),
}

impl Number {
    pub fn of(value: &Value<'_>) -> Self {
        let (units, scale) = match (value, value.as_bytes()) {
            (Value::Decimal(small), _) => (small.units().into(), small.scale()),
            (_, [MARK, low, high, units @ ..]) => match u16::from_le_bytes([*low, *high]) {
                NAN => return Self::Special(f64::NAN),
                INFINITY => return Self::Special(f64::INFINITY),
                MINUS_INFINITY => return Self::Special(f64::NEG_INFINITY),
                scale => (BigInt::from_signed_bytes_le(units), scale.into()),
            },
            _ => unreachable!("the binder passes only numerics here"),
        };
        Self::Finite(Big { units, scale })
    }

    /// The number itself if it is special, and else -1, 0 or 1.
    pub fn outline(&self) -> f64 {
        match self {
            Self::Finite(big) => big.signum().into(),
            Self::Special(special) => *special,
        }
    }
}

pub(super) fn special(value: f64) -> Value<'static> {
    let code = match value {
        f64::INFINITY => INFINITY,
        f64::NEG_INFINITY => MINUS_INFINITY,
        _ => NAN,
    };
    Value::Numeric([MARK, code as u8, (code >> 8) as u8].into())
}

#[cold]
pub(super) fn arithmetic(op: Arithmetic, a: &Value<'_>, b: &Value<'_>) -> Result<Value<'static>> {
    use Arithmetic::*;
    let (x, y) = (Number::of(a), Number::of(b));
    let (p, q) = (x.outline(), y.outline());
    if matches!(op, Divide | Remainder) && q == 0.0 && !p.is_nan() {
        return Err(division_by_zero());
    }
    let (Number::Finite(x), Number::Finite(y)) = (x, y) else {
        return Ok(match op {
            Divide if p.is_finite() && q.is_infinite() => super::from_int(0),
            Remainder if p.is_finite() && q.is_infinite() => a.clone().into_owned(),
            Add => special(p + q),
            Subtract => special(p - q),
            Multiply => special(p * q),
            Divide => special(p / q),
            Remainder => special(f64::NAN),
        });
    };
    let scale = x.scale.max(y.scale);
    match op {
        Add => Big { units: x.units_at(scale) + y.units_at(scale), scale },
        Subtract => Big { units: x.units_at(scale) - y.units_at(scale), scale },
        Remainder => Big { units: x.units_at(scale) % y.units_at(scale), scale },
        Multiply => {
            let product = Big { units: x.units * y.units, scale: x.scale + y.scale };
            product.round(product.scale.min(MAX_SCALE) as i32, Rounding::Nearest)
        }
        Divide => x.divide(&y, x.leading().quotient_scale(&y.leading()), Rounding::Nearest),
    }
    .into_value()
}

impl Big {
    pub fn whole(units: impl Into<BigInt>) -> Self {
        Self { units: units.into(), scale: 0 }
    }

    /// Checks the limits of the type, and picks the form.
    pub fn into_value(self) -> Result<Value<'static>> {
        let small = i128::try_from(&self.units).ok();
        if let Some(small) = small.and_then(|units| Decimal::new(units, self.scale)) {
            return Ok(Value::Decimal(small));
        } else if self.scale > MAX_SCALE || !self.has_at_most(MAX_WHOLE_DIGITS + self.scale) {
            return Err(overflow());
        }
        let head = [MARK, self.scale as u8, (self.scale >> 8) as u8];
        Ok(Value::Numeric([&head[..], &self.units.to_signed_bytes_le()].concat().into()))
    }

    /// Whether the units have no more digits than this.
    pub fn has_at_most(&self, digits: u32) -> bool {
        // A digit is worth more than three bits.
        self.units.bits() <= 3 * u64::from(digits)
            || self.units.magnitude() < big_ten_to(digits).magnitude()
    }

    pub fn signum(&self) -> i8 {
        match self.units.sign() {
            Sign::Minus => -1,
            Sign::NoSign => 0,
            Sign::Plus => 1,
        }
    }

    /// The units at a scale that is no smaller.
    pub fn units_at(&self, scale: u32) -> BigInt {
        &self.units * big_ten_to(scale - self.scale)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.units_at(scale).cmp(&other.units_at(scale))
    }

    pub fn leading(&self) -> Leading {
        Leading::new(&self.units.magnitude().to_string(), self.scale)
    }

    pub fn divide(&self, divisor: &Self, scale: u32, rounding: Rounding) -> Self {
        let dividend = &self.units * big_ten_to(scale + divisor.scale);
        let divisor = &divisor.units * big_ten_to(self.scale);
        Self { units: divide(&dividend, &divisor, rounding), scale }
    }

    pub fn round(&self, scale: i32, rounding: Rounding) -> Self {
        if scale >= self.scale as i32 {
            return Self { units: self.units_at(scale as u32), scale: scale as u32 };
        }
        let units = divide(&self.units, &big_ten_to((self.scale as i32 - scale) as u32), rounding);
        Self { units: units * big_ten_to(scale.min(0).unsigned_abs()), scale: scale.max(0) as u32 }
    }
}

fn divide(a: &BigInt, b: &BigInt, rounding: Rounding) -> BigInt {
    let quotient = a / b;
    let rest: BigInt = (a - &quotient * b) * 2;
    let (negative, half) = (a.sign() != b.sign(), rest.magnitude() >= b.magnitude());
    match rest.sign() != Sign::NoSign && rounding.goes_away(negative, half) {
        true => quotient + if negative { -1 } else { 1 },
        false => quotient,
    }
}
