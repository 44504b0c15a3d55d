//! Reads intervals: numbers with units, SQL's `1-2 3 4:05:06`, and ISO 8601's `P1Y2M3DT4H`.

use super::input::is_keyword;
use super::interval::DAYS_PER_MONTH;
use super::tokens::{Field, Shape, Tokens, clock, fraction, take_number};
use super::{DAY, Fault, Fields, Interval, Reading, Session, Unit};
use crate::error::unsupported;
use crate::types::IntervalStyle;

/// The bytes that PostgreSQL has for the fields of an interval.
const ROOM: usize = 256;

pub(super) fn parse(text: &str, fields: Fields, session: &Session<'_>) -> Reading<Interval> {
    let tokens = Tokens::new(text, ROOM, is_keyword);
    match tokens.and_then(|tokens| parse_fields(tokens.fields(), fields, session)) {
        Err(Fault::Syntax) => parse_iso(text),
        other => other,
    }
}

/// The parts so far. Years are apart from months, because each can overflow by itself.
#[derive(Default)]
struct Sum {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
}

impl Sum {
    /// Adds a count of a unit. A fraction of a year becomes whole months, and a fraction of
    /// anything less spills down to microseconds.
    fn add(&mut self, unit: Unit, whole: i64, fraction: f64) -> Reading<()> {
        fn grow<T: TryFrom<i128> + Into<i128> + Copy>(part: &mut T, more: i128) -> Reading<()> {
            T::try_from(more).map_err(|_| Fault::Field)?;
            T::try_from((*part).into() + more).map(|sum| *part = sum).map_err(|_| Fault::Field)
        }
        let (size, count) = (unit.size(), i128::from(whole) * i128::from(unit.size()));
        let micros = match unit {
            Unit::Quarter => return Err(Fault::Syntax),
            _ if unit >= Unit::Year => {
                grow(&mut self.years, count / 12)?;
                let months = fraction * (size / 12) as f64 * 12.0;
                return grow(&mut self.months, months.round_ties_even() as i128);
            }
            Unit::Month | Unit::Week | Unit::Day => {
                let is_month = unit == Unit::Month;
                grow(if is_month { &mut self.months } else { &mut self.days }, count)?;
                let days = fraction * if is_month { DAYS_PER_MONTH } else { size } as f64;
                grow(&mut self.days, days as i128)?;
                days.fract() * DAY as f64
            }
            _ => grow(&mut self.micros, count).map(|()| fraction * size as f64)?,
        };
        let carry = if micros.fract().abs() > 0.5 { micros.signum() } else { 0.0 };
        grow(&mut self.micros, (micros.trunc() + carry) as i128)
    }

    fn finish(self, sign: i64) -> Reading<Interval> {
        let months = sign * (i64::from(self.years) * 12 + i64::from(self.months));
        let months = months.try_into().map_err(|_| super::out_of_range("interval"))?;
        let days = self.days.checked_mul(sign as i32).ok_or(Fault::Field)?;
        Ok(Interval { months, days, micros: self.micros.checked_mul(sign).ok_or(Fault::Field)? })
    }
}

/// Reads from the right, so that each unit is known before its number.
fn parse_fields(all: &[Field<'_>], fields: Fields, session: &Session<'_>) -> Reading<Interval> {
    let bit = |unit: Unit| 1u16 << unit as u16;
    let seconds = bit(Unit::Second) | bit(Unit::Millisecond) | bit(Unit::Microsecond);
    let is_signed = |field: &Field<'_>| matches!(field.shape, Shape::Signed | Shape::SignedWord);
    let is = |field: &Field<'_>, word: &str| field.text.eq_ignore_ascii_case(word);
    // In SQL's style, a lone minus sign at the start applies to every field.
    let all_negative = match all {
        [only] if is(only, "infinity") => {
            return Ok(Interval::infinity(if only.negative { -1 } else { 1 }));
        }
        [first, rest @ ..] if first.negative && !rest.iter().any(is_signed) => {
            rest.iter().any(|field| field.shape != Shape::Word)
                && session.style().intervals == IntervalStyle::Standard
        }
        _ => false,
    };
    let (all, ago) = match all {
        [rest @ .., last] if last.shape == Shape::Word && is(last, "ago") => (rest, true),
        _ => (all, false),
    };
    let (mut sum, mut known, mut awaits_number) = (Sum::default(), 0, false);
    let mut unit = (!ago).then(|| fields.last());
    for field in all.iter().rev() {
        let sign = if field.negative || all_negative { -1 } else { 1 };
        let parts = match field.shape {
            Shape::Word if !awaits_number => {
                unit = Some(Unit::named(field.text.as_bytes()).ok_or(Fault::Syntax)?);
                awaits_number = true;
                continue;
            }
            Shape::Word | Shape::SignedWord => return Err(Fault::Syntax),
            Shape::Clock | Shape::Signed if field.text.contains(':') => {
                let in_minutes = Some(fields) == Fields::between(Unit::Minute, Unit::Second);
                let time = clock(field.text, in_minutes);
                sum.micros =
                    sign * time.map_err(|f| if is_signed(field) { Fault::Syntax } else { f })?;
                unit = Some(Unit::Day);
                seconds | bit(Unit::Minute) | bit(Unit::Hour)
            }
            _ => {
                let mut rest = field.text;
                let (mut whole, mut part) = (take_number(&mut rest, i64::MAX)?, 0.0);
                if let Some(mut months) = rest.strip_prefix('-') {
                    let extra = take_number(&mut months, 11)?;
                    months.is_empty().then_some(()).ok_or(Fault::Syntax)?;
                    whole = whole.saturating_mul(12).saturating_add(extra);
                    unit = Some(Unit::Month);
                } else {
                    part = fraction(rest)?;
                }
                let this = unit.ok_or(Fault::Syntax)?;
                sum.add(this, sign * whole, sign as f64 * part)?;
                if this == Unit::Hour {
                    unit = Some(Unit::Day);
                }
                if this == Unit::Second && part != 0.0 { seconds } else { bit(this) }
            }
        };
        if known & parts != 0 {
            return Err(Fault::Syntax);
        }
        (known, awaits_number) = (known | parts, false);
    }
    if known == 0 || awaits_number {
        Err(Fault::Syntax)
    } else {
        sum.finish(if ago { -1 } else { 1 })
    }
}

fn parse_iso(text: &str) -> Reading<Interval> {
    let mut rest = text.strip_prefix('P').filter(|rest| !rest.is_empty()).ok_or(Fault::Syntax)?;
    let (mut sum, mut in_time, mut is_first) = (Sum::default(), false, true);
    while !rest.is_empty() {
        if let Some(time) = rest.strip_prefix('T') {
            (rest, in_time, is_first) = (time, true, true);
            continue;
        }
        let digits = rest.strip_prefix('-').unwrap_or(rest);
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number: f64 = rest[..rest.len() - after.len()].parse().map_err(|_| Fault::Syntax)?;
        if number.abs() > 1e15 {
            return Err(Fault::Field);
        }
        let unit = match (after.bytes().next(), in_time) {
            (Some(b'Y'), false) => Unit::Year,
            (Some(b'M'), false) => Unit::Month,
            (Some(b'W'), false) => Unit::Week,
            (Some(b'D'), false) => Unit::Day,
            (Some(b'H'), true) => Unit::Hour,
            (Some(b'M'), true) => Unit::Minute,
            (Some(b'S'), true) => Unit::Second,
            (None | Some(b'-' | b'T'), false) | (None | Some(b':'), true) if is_first => {
                return Err(unsupported!("ISO 8601's alternative format of intervals").into());
            }
            (Some(b'e' | b'E'), _) => return Err(unsupported!("exponents in an interval").into()),
            _ => return Err(Fault::Syntax),
        };
        sum.add(unit, number as i64, number.fract())?;
        (rest, is_first) = (&after[1..], false);
    }
    sum.finish(1)
}
