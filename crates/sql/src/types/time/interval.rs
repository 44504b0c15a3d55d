//! Intervals: months, days and microseconds, kept apart because the first two vary in length.

use std::fmt;

use super::{
    DAY, SECOND, Unit, Zone, infinite_sign, infinity, join, out_of_range, split, timestamp,
};
use crate::error::Result;
use crate::types::{Kind, division_by_zero, float};

/// Where a month has to be a number of days.
pub(super) const DAYS_PER_MONTH: i64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

/// The fields that an interval's type names, as in `DAY TO SECOND`, in PostgreSQL's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fields(pub u32);

const FIELDS: [(Unit, u32, &str); 6] = [
    (Unit::Year, 1 << 2, "year"),
    (Unit::Month, 1 << 1, "month"),
    (Unit::Day, 1 << 3, "day"),
    (Unit::Hour, 1 << 10, "hour"),
    (Unit::Minute, 1 << 11, "minute"),
    (Unit::Second, 1 << 12, "second"),
];

impl Fields {
    pub const ALL: Self = Self(0x7fff);

    /// The fields from one unit down to another, if SQL allows that range.
    pub fn between(first: Unit, last: Unit) -> Option<Self> {
        let within = FIELDS.iter().filter(|(unit, ..)| (last..=first).contains(unit));
        let bits = within.map(|(_, bit, _)| bit).sum();
        (bits != 0 && (first > Unit::Day) == (last > Unit::Day)).then_some(Self(bits))
    }

    fn entries(self) -> impl Iterator<Item = (Unit, u32, &'static str)> {
        FIELDS.into_iter().filter(move |(_, bit, _)| self.0 & bit != 0)
    }

    pub(super) fn last(self) -> Unit {
        self.entries().last().map_or(Unit::Second, |(unit, ..)| unit)
    }
}

/// What follows `interval` in the name of the type.
impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = self.entries().map(|(.., name)| name).filter(|_| *self != Self::ALL);
        names.next().map_or(Ok(()), |first| write!(f, " {first}"))?;
        names.last().map_or(Ok(()), |last| write!(f, " to {last}"))
    }
}

impl Interval {
    pub fn infinity(sign: i64) -> Self {
        match sign {
            1.. => Self { months: i32::MAX, days: i32::MAX, micros: i64::MAX },
            _ => Self { months: i32::MIN, days: i32::MIN, micros: i64::MIN },
        }
    }

    /// 1 or -1 if the interval is infinite, and 0 if not.
    pub fn infinite_sign(self) -> i64 {
        i64::from(self == Self::infinity(1)) - i64::from(self == Self::infinity(-1))
    }

    /// Accepts the parts of a finite interval, if they are in range.
    pub fn new(months: i64, days: i64, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros))
                if (Self { months, days, micros }).infinite_sign() == 0 =>
            {
                Ok(Self { months, days, micros })
            }
            _ => Err(out_of_range("interval")),
        }
    }

    /// The parts, widened so that arithmetic on them cannot overflow.
    pub fn parts(self) -> (i64, i64, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    /// The microseconds by which intervals are compared.
    pub fn span(self) -> i128 {
        let (months, days, micros) = self.parts();
        i128::from(months * DAYS_PER_MONTH + days) * i128::from(DAY) + micros
    }

    /// The binary form: the microseconds, the days and the months, each big-endian.
    pub fn to_bytes(self) -> [u8; 16] {
        let (days, months) = (i128::from(self.days as u32), i128::from(self.months as u32));
        (i128::from(self.micros) << 64 | days << 32 | months).to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let all = i128::from_be_bytes(bytes);
        Self { months: all as i32, days: (all >> 32) as i32, micros: (all >> 64) as i64 }
    }

    /// Drops what is below the last of the fields, and rounds the seconds.
    pub fn fit(self, fields: Fields, digits: Option<u32>) -> Result<Self> {
        match (fields.last(), digits) {
            _ if self.infinite_sign() != 0 => Ok(self),
            (Unit::Second, None) => Ok(self),
            (Unit::Second, Some(digits)) => {
                let ((months, days, micros), unit) = (self.parts(), 10i128.pow(6 - digits.min(6)));
                Self::new(months, days, (micros + micros.signum() * (unit / 2)) / unit * unit)
            }
            (unit, _) => Ok(self.truncated(unit)),
        }
    }

    /// Drops what is below a unit other than the week.
    pub fn truncated(self, unit: Unit) -> Self {
        let size = unit.size();
        match unit {
            _ if unit < Unit::Day => Self { micros: self.micros / size * size, ..self },
            Unit::Day | Unit::Week => Self { micros: 0, ..self },
            _ => Self { months: self.months / size as i32 * size as i32, days: 0, micros: 0 },
        }
    }

    /// Adds another interval, or subtracts it if `sign` is -1.
    pub fn add(self, other: Self, sign: i64) -> Result<Self> {
        if let Some(sign) = sum_of_infinities(self.infinite_sign(), sign * other.infinite_sign()) {
            return sign.map(Self::infinity).ok_or_else(|| out_of_range("interval"));
        }
        let (a, b) = (self.parts(), other.parts());
        Self::new(a.0 + sign * b.0, a.1 + sign * b.1, a.2 + i128::from(sign) * b.2)
    }

    pub fn negated(self) -> Result<Self> {
        Self::default().add(self, -1)
    }

    pub fn multiply(self, factor: f64) -> Result<Self> {
        if self.infinite_sign() == 0 && factor.is_finite() {
            return self.scaled(|part| part * factor);
        }
        match self.span() as f64 * factor {
            product if product == 0.0 || product.is_nan() => Err(out_of_range("interval")),
            product => Ok(Self::infinity(product.signum() as i64)),
        }
    }

    pub fn divide(self, divisor: f64) -> Result<Self> {
        match self.infinite_sign() {
            _ if divisor == 0.0 => Err(division_by_zero()),
            0 => self.scaled(|part| part / divisor),
            sign if divisor.is_finite() => Ok(Self::infinity(sign * divisor.signum() as i64)),
            _ => Err(out_of_range("interval")),
        }
    }

    /// Scales each part. A fraction of a month goes to the days, and one of a day to the time.
    fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        const SECONDS_PER_DAY: f64 = (DAY / SECOND) as f64;
        let to_micros = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spare_days = to_micros(months.fract() * DAYS_PER_MONTH as f64);
        let seconds = to_micros((days.fract() + spare_days - spare_days.trunc()) * SECONDS_PER_DAY);
        let carried = (seconds / SECONDS_PER_DAY).trunc();
        let micros = scale(self.micros as f64) + (seconds - carried * SECONDS_PER_DAY) * 1e6;
        let whole_days = days.trunc() + carried + spare_days.trunc();
        match [months.trunc(), whole_days, micros].map(float::to_int) {
            [Some(months), Some(days), Some(micros)] => Self::new(months, days, micros.into()),
            _ => Err(out_of_range("interval")),
        }
    }

    /// Carries whole days out of the time, or whole months out of the days, or both. The parts
    /// that it has worked on then agree in sign.
    pub fn justified(self, hours: bool, days: bool) -> Result<Self> {
        let (months, whole_days, micros) = self.parts();
        let day = i128::from(DAY);
        match (hours, days) {
            _ if self.infinite_sign() != 0 => Ok(self),
            (true, false) => {
                let total = i128::from(whole_days) * day + micros;
                Self::new(months, (total / day) as i64, total % day)
            }
            (false, _) => {
                let total = months * DAYS_PER_MONTH + whole_days;
                Self::new(total / DAYS_PER_MONTH, total % DAYS_PER_MONTH, micros)
            }
            (true, true) => {
                let total = (self.span() / day) as i64;
                Self::new(total / DAYS_PER_MONTH, total % DAYS_PER_MONTH, self.span() % day)
            }
        }
    }

    /// One timestamp less another. `finite` works out the usual case.
    pub fn between(a: i64, b: i64, finite: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let [a, b] = [a, b].map(|time| infinite_sign(Kind::Timestamp, time));
        match sum_of_infinities(a, -b) {
            Some(sign) => sign.map(Self::infinity).ok_or_else(|| out_of_range("interval")),
            None => finite(),
        }
    }

    /// Adds the interval to a timestamp. Months and days are those of the zone's calendar.
    pub fn after(self, mut time: i64, zone: Zone) -> Result<i64> {
        let kind = Kind::Timestamp;
        if let Some(sign) = sum_of_infinities(infinite_sign(kind, time), self.infinite_sign()) {
            return sign.map(|sign| infinity(kind, sign)).ok_or_else(|| out_of_range("timestamp"));
        }
        if self.months != 0 {
            let (date, clock) = split(zone.local(time));
            let local = join(date.add_months(self.months.into()), clock);
            time = timestamp(local.map(|local| zone.instant(local)))?;
        }
        if self.days != 0 {
            let local = i128::from(zone.local(time)) + i128::from(self.days) * i128::from(DAY);
            time = timestamp(local.try_into().ok().map(|local| zone.instant(local)))?;
        }
        timestamp(time.checked_add(self.micros))
    }
}

/// Takes the signs of two infinities, with 0 for a finite term. If there is any, returns the sign
/// of their sum, which has none if they are opposite.
fn sum_of_infinities(a: i64, b: i64) -> Option<Option<i64>> {
    (a != 0 || b != 0).then(|| (a + b != 0).then(|| (a + b).signum()))
}
