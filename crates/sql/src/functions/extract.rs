//! `EXTRACT`, which gives a `numeric`, and `date_part`, which gives a float.

use super::Body::Strict;
use super::time::infinite_sign;
use super::{Call, functions};
use crate::error::{Error, Result, error};
use crate::syntax::ast::Arithmetic;
use crate::types::time::{
    self, DAY, Date, HOUR, Interval, JULIAN_EPOCH, MINUTE, SECOND, UNIX_EPOCH_MICROS, Unit,
};
use crate::types::{Kind, Value, numeric};

functions! {
    "extract"(Text, Date) -> Numeric = Strict(extract);
    "extract"(Text, Timestamp) -> Numeric = Strict(extract);
    "extract"(Text, TimestampTz) -> Numeric = Strict(extract);
    "extract"(Text, Interval) -> Numeric = Strict(extract);
    "date_part"(Text, Date) -> Float8 = Strict(extract);
    "date_part"(Text, Timestamp) -> Float8 = Strict(extract);
    "date_part"(Text, TimestampTz) -> Float8 = Strict(extract);
    "date_part"(Text, Interval) -> Float8 = Strict(extract);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Unit(Unit),
    /// A part of the zone's offset: its seconds are divided by the first, modulo the second.
    Offset(i64, i64),
    Epoch,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
}

impl Field {
    pub fn named(name: &[u8]) -> Option<Self> {
        Unit::named(name).map(Self::Unit).or_else(|| {
            Some(match &name[..name.len().min(10)].to_ascii_lowercase()[..] {
                b"timezone" => Self::Offset(1, i64::MAX),
                b"timezone_h" => Self::Offset(3600, i64::MAX),
                b"timezone_m" => Self::Offset(60, 60),
                b"epoch" => Self::Epoch,
                b"dow" => Self::Weekday,
                b"isodow" => Self::IsoWeekday,
                b"doy" => Self::DayOfYear,
                b"isoyear" => Self::IsoYear,
                b"julian" | b"jd" | b"j" => Self::Julian,
                _ => return None,
            })
        })
    }
}

/// The error for a unit that does not apply to the type, or that is not `known` at all.
pub(super) fn unsuitable(call: &Call<'_>, known: bool) -> Error {
    let (unit, kind) = (call.text(0), call.kind(1).sql_name());
    match known {
        true => error!(FEATURE_NOT_SUPPORTED, "unit \"{unit}\" not supported for type {kind}"),
        false => error!(INVALID_PARAMETER_VALUE, "unit \"{unit}\" not recognized for type {kind}"),
    }
}

/// A result, in both of the types that it may be wanted in.
struct Part(Value<'static>, f64);

impl Part {
    fn whole(number: i64) -> Self {
        Self(numeric::from_int(number), number as f64)
    }

    /// The seconds of a minute with their fraction, in a unit of a second or less.
    fn seconds(micros: i64, unit: Unit) -> Self {
        let (size, seconds) = (unit.size(), micros / SECOND);
        let float = (seconds * (SECOND / size)) as f64 + (micros % SECOND) as f64 / size as f64;
        Self(numeric::scaled(micros.into(), size.ilog10()), float)
    }
}

fn extract(call: &Call<'_>) -> Result<Value<'static>> {
    let field = Field::named(call.bytes(0)).ok_or_else(|| unsuitable(call, false))?;
    let (sign, is_float) = (infinite_sign(call, 1), call.function.result == Kind::Float8);
    // An infinite value is checked by way of a finite one.
    let finite = if sign == 0 { call.int(1) } else { 0 };
    let part = match call.kind(1) {
        Kind::Interval => of_interval(field, call.interval(1)),
        Kind::Date if !is_float => of_date(field, finite),
        Kind::Date => {
            let midnight = time::convert(finite, Kind::Date, Kind::Timestamp, call.zone(1))?;
            of_timestamp(field, midnight, (sign != 0).then_some(0))?
        }
        Kind::Timestamp => of_timestamp(field, finite, (sign != 0).then_some(0))?,
        _ => of_timestamp(field, finite, Some(call.zone(1).offset_at(finite)))?,
    };
    let Part(exact, float) = part.ok_or_else(|| unsuitable(call, true))?;
    let grows = match field {
        Field::Unit(Unit::Hour | Unit::Day) => call.kind(1) == Kind::Interval,
        Field::Unit(unit) => unit >= Unit::Year,
        Field::Epoch | Field::IsoYear | Field::Julian => true,
        _ => false,
    };
    match (sign, is_float) {
        (0, true) => Ok(Value::Float(float)),
        (0, false) => Ok(exact),
        _ if !grows => Ok(Value::Null),
        (_, true) => Ok(Value::Float(sign as f64 * f64::INFINITY)),
        (_, false) => numeric::from_float(Kind::Float8, sign as f64 * f64::INFINITY),
    }
}

fn of_date(field: Field, days: i64) -> Option<Part> {
    let date = Date::from_days(days);
    // There is no year, century or millennium zero.
    let ordinal = |year: i64, length: i64| (year - 1).div_euclid(length) + i64::from(year > 0);
    Some(Part::whole(match field {
        Field::Unit(unit) if unit < Unit::Day => return None,
        Field::Offset(..) => return None,
        Field::Unit(Unit::Day) => date.day,
        Field::Unit(Unit::Week) => date.iso_week().1,
        Field::Unit(Unit::Month) => date.month,
        Field::Unit(Unit::Quarter) => (date.month + 2) / 3,
        Field::Unit(Unit::Decade) => date.year.div_euclid(10),
        Field::Unit(unit) => ordinal(date.year, unit.size() / 12),
        Field::Epoch => (days - UNIX_EPOCH_MICROS / DAY) * (DAY / SECOND),
        Field::Weekday => date.weekday(),
        Field::IsoWeekday => date.iso_weekday(),
        Field::DayOfYear => date.day_of_year(),
        Field::IsoYear => ordinal(date.iso_week().0, 1),
        Field::Julian => days + JULIAN_EPOCH,
    }))
}

fn of_clock(unit: Unit, micros: i64) -> Part {
    match unit {
        Unit::Hour => Part::whole(micros / HOUR),
        Unit::Minute => Part::whole(micros / MINUTE % 60),
        _ => Part::seconds(micros % MINUTE, unit),
    }
}

fn of_timestamp(field: Field, time: i64, offset: Option<i64>) -> Result<Option<Part>> {
    let local = time + offset.unwrap_or(0) * SECOND;
    let (days, clock) = (local.div_euclid(DAY), local.rem_euclid(DAY));
    let quotient =
        |a: Value<'_>, b| numeric::arithmetic(Arithmetic::Divide, &a, &numeric::from_int(b));
    Ok(match field {
        Field::Unit(unit) if unit < Unit::Day => Some(of_clock(unit, clock)),
        Field::Offset(unit, limit) => offset.map(|offset| Part::whole(offset / unit % limit)),
        Field::Epoch => {
            let micros = i128::from(time) - i128::from(UNIX_EPOCH_MICROS);
            Some(Part(numeric::scaled(micros, 6), micros as f64 / 1e6))
        }
        Field::Julian => {
            let (day, fraction) = (days + JULIAN_EPOCH, quotient(numeric::from_int(clock), DAY)?);
            let seconds = (clock / SECOND) as f64 + (clock % SECOND) as f64 / 1e6;
            let exact = numeric::arithmetic(Arithmetic::Add, &numeric::from_int(day), &fraction)?;
            Some(Part(exact, day as f64 + seconds / (DAY / SECOND) as f64))
        }
        _ => of_date(field, days),
    })
}

fn of_interval(field: Field, interval: Interval) -> Option<Part> {
    let (months, days, micros) = interval.parts();
    Some(Part::whole(match field {
        Field::Unit(unit) if unit < Unit::Day => return Some(of_clock(unit, interval.micros)),
        Field::Unit(unit @ (Unit::Day | Unit::Week)) => days / unit.size(),
        Field::Unit(Unit::Month) => months % 12,
        Field::Unit(Unit::Quarter) => months % 12 / 3 + if months < 0 { -1 } else { 1 },
        Field::Unit(unit) => months / unit.size(),
        Field::Epoch => {
            // A year is 365.25 days here, and any other month is 30.
            let seconds = [months / 12 * 31_557_600, months % 12 * 30 * 86_400, days * 86_400];
            let exact = i128::from(seconds.iter().sum::<i64>()) * i128::from(SECOND) + micros;
            let float = seconds.iter().fold(micros as f64 / 1e6, |sum, &part| sum + part as f64);
            return Some(Part(numeric::scaled(exact, 6), float));
        }
        _ => return None,
    }))
}
