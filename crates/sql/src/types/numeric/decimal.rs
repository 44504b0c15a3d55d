//! The fast form of `numeric`: up to 35 digits in two words.
//!
//! Each operation returns `None` if its result, or a step towards it, does not fit.

use std::cmp::Ordering;

use super::{Leading, Rounding};
use crate::syntax::ast::Arithmetic;

/// The next value marks the wide form in storage.
const MAX_SCALE: u32 = 254;

static POWERS_OF_TEN: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

#[inline]
pub(super) fn ten_to(exponent: u32) -> Option<i128> {
    POWERS_OF_TEN.get(exponent as usize).copied()
}

/// A count of units in the high 120 bits, and in the low 8 the digits after the point. It is not
/// an `i128`, whose alignment would make every value larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    low: u64,
    high: i64,
}

impl Decimal {
    #[inline]
    pub fn new(units: i128, scale: u32) -> Option<Self> {
        let packed = units << 8 | i128::from(scale as u8);
        let fits = packed >> 8 == units && scale <= MAX_SCALE;
        fits.then_some(Self { low: packed as u64, high: (packed >> 64) as i64 })
    }

    #[inline]
    pub fn units(self) -> i128 {
        (i128::from(self.high) << 64 | i128::from(self.low)) >> 8
    }

    #[inline]
    pub fn scale(self) -> u32 {
        (self.low as u8).into()
    }

    /// Both counts at the larger scale, and that scale.
    #[inline]
    fn aligned(self, other: Self) -> Option<(i128, i128, u32)> {
        let scale = self.scale().max(other.scale());
        Some((self.units_at(scale)?, other.units_at(scale)?, scale))
    }

    #[inline]
    fn units_at(self, scale: u32) -> Option<i128> {
        match scale - self.scale() {
            0 => Some(self.units()),
            more => self.units().checked_mul(ten_to(more)?),
        }
    }

    #[inline]
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        self.aligned(other).map(|(a, b, _)| a.cmp(&b))
    }

    #[inline]
    pub(super) fn arithmetic(self, op: Arithmetic, other: Self) -> Option<Self> {
        let exact = |op: fn(i128, i128) -> Option<i128>| {
            self.aligned(other).and_then(|(a, b, scale)| Self::new(op(a, b)?, scale))
        };
        match op {
            Arithmetic::Add => exact(i128::checked_add),
            Arithmetic::Subtract => exact(i128::checked_sub),
            Arithmetic::Remainder => exact(i128::checked_rem),
            Arithmetic::Multiply => {
                Self::new(self.units().checked_mul(other.units())?, self.scale() + other.scale())
            }
            Arithmetic::Divide if other.units() == 0 => None,
            Arithmetic::Divide => {
                let scale = self.leading().quotient_scale(&other.leading());
                let dividend = self.units_at(scale + other.scale())?;
                Self::new(divide(dividend, other.units(), Rounding::Nearest), scale)
            }
        }
    }

    fn leading(self) -> Leading {
        Leading::new(itoa::Buffer::new().format(self.units().unsigned_abs()), self.scale())
    }

    /// Keeps `scale` digits after the point, or zeroes digits before it if that is negative.
    #[inline]
    pub(super) fn round(self, scale: i32, rounding: Rounding) -> Option<Self> {
        if scale >= self.scale() as i32 {
            return Self::new(self.units_at(scale as u32)?, scale as u32);
        }
        let units = divide(self.units(), ten_to((self.scale() as i32 - scale) as u32)?, rounding);
        Self::new(units.checked_mul(ten_to(scale.min(0).unsigned_abs())?)?, scale.max(0) as u32)
    }
}

fn divide(a: i128, b: i128, rounding: Rounding) -> i128 {
    let (dividend, divisor) = (a.unsigned_abs(), b.unsigned_abs());
    // The processor divides one word much faster than the library divides two.
    let quotient = match (u64::try_from(dividend), u64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => (dividend / divisor).into(),
        _ => dividend / divisor,
    };
    let (rest, negative) = (dividend - quotient * divisor, (a < 0) != (b < 0));
    let away = rest != 0 && rounding.goes_away(negative, rest >= divisor - rest);
    let size = (quotient + u128::from(away)) as i128;
    if negative { size.wrapping_neg() } else { size }
}
