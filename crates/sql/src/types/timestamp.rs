//! Timestamps: microseconds from 2000-01-01 UTC, in the proleptic Gregorian calendar.
//!
//! The calendar arithmetic is here because PostgreSQL's range, 4714 BC to 294276 AD, is wider than
//! that of the date libraries.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Kind;
use crate::error::{Error, Result, error, unsupported};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const UNIX_EPOCH_MICROS: i64 = -10_957 * DAY;
const INFINITY: i64 = i64::MAX;
const MINUS_INFINITY: i64 = i64::MIN;
/// From 4714-11-24 BC up to 294277-01-01.
const RANGE: std::ops::Range<i64> = -2_451_545 * DAY..106_751_983 * DAY;
/// The calendar repeats every 400 years.
const DAYS_PER_ERA: i64 = 146_097;

pub(crate) fn now() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    UNIX_EPOCH_MICROS + elapsed.as_micros() as i64
}

pub(super) fn checked(value: i64) -> Result<i64> {
    if RANGE.contains(&value) || value == INFINITY || value == MINUS_INFINITY {
        Ok(value)
    } else {
        Err(error!(DATETIME_OVERFLOW, "timestamp out of range"))
    }
}

/// Rounds to `digits` after the point, halves away from the year 2000.
pub(super) fn round(value: i64, digits: u32) -> i64 {
    if value == INFINITY || value == MINUS_INFINITY {
        return value;
    }
    let unit = 10i64.pow(6 - digits.min(6));
    value.signum() * ((value.abs() + unit / 2) / unit * unit)
}

/// Days from 2000-01-01. Counting years from March puts the leap day last.
fn days_from_date(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 { (year - 2000, month - 3) } else { (year - 2001, month + 9) };
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + (153 * month + 2) / 5 + day + 59
}

fn date_from_days(days: i64) -> (i64, i64, i64) {
    let (era, day) = ((days - 60).div_euclid(DAYS_PER_ERA), (days - 60).rem_euclid(DAYS_PER_ERA));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (year * 365 + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let (year, day) = (2000 + era * 400 + year, day - (153 * month + 2) / 5 + 1);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

pub(super) fn print(kind: Kind, value: i64, out: &mut Vec<u8>) {
    match value {
        INFINITY => return out.extend_from_slice(b"infinity"),
        MINUS_INFINITY => return out.extend_from_slice(b"-infinity"),
        _ => {}
    }
    let (year, month, day) = date_from_days(value.div_euclid(DAY));
    let (seconds, micros) = (value.rem_euclid(DAY) / SECOND, value.rem_euclid(SECOND));
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let shown = if year > 0 { year } else { 1 - year };
    write!(out, "{shown:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}")
        .expect("a vector takes any write");
    while out.pop_if(|byte| *byte == b'0').is_some() {}
    out.pop_if(|byte| *byte == b'.');
    if kind == Kind::TimestampTz {
        out.extend_from_slice(b"+00");
    }
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

pub(super) fn parse(kind: Kind, text: &str) -> Result<i64> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    if is("infinity") || is("+infinity") {
        return Ok(INFINITY);
    } else if is("-infinity") {
        return Ok(MINUS_INFINITY);
    } else if is("epoch") {
        return Ok(UNIX_EPOCH_MICROS);
    }
    let fields = Fields::read(&mut Reader(text)).ok_or_else(|| not_iso(kind, text))?;
    let Fields { year, month, day, hour, minute, second, micros, zone, before_christ } = fields;
    let date = (if before_christ { 1 - year } else { year }, month, day);
    let days = days_from_date(date.0, month, day);
    let time = ((hour * 60 + minute) * 60 + second) * SECOND + micros;
    if year == 0 || date_from_days(days) != date || minute > 59 || second > 60 || time > DAY {
        return Err(error!(DATETIME_OVERFLOW, "date/time field value out of range: \"{text}\""));
    }
    let Some(zone) = zone else {
        return Err(error!(INVALID_ZONE_OFFSET, "time zone displacement out of range: \"{text}\""));
    };
    let shift = if kind == Kind::TimestampTz { zone * SECOND } else { 0 };
    days.checked_mul(DAY)
        .and_then(|midnight| midnight.checked_add(time - shift))
        .filter(|value| RANGE.contains(value))
        .ok_or_else(|| error!(DATETIME_OVERFLOW, "timestamp out of range: \"{text}\""))
}

/// PostgreSQL reads many other styles. All have several digits, or a word for a relative time.
fn not_iso(kind: Kind, text: &str) -> Error {
    let lower = text.to_ascii_lowercase();
    if text.bytes().filter(u8::is_ascii_digit).count() > 2
        || ["now", "today", "tomorrow", "yesterday"].iter().any(|word| lower.contains(word))
    {
        unsupported!("timestamp input other than ISO 8601: \"{text}\"")
    } else {
        error!(INVALID_DATETIME, "invalid input syntax for type {}: \"{text}\"", kind.sql_name())
    }
}

#[derive(Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    minute: i64,
    second: i64,
    micros: i64,
    /// Seconds east of UTC, or `None` if that is out of range.
    zone: Option<i64>,
    before_christ: bool,
}

impl Fields {
    /// Reads `year-month-day [hour:minute[:second[.fraction]]] [zone] [era] [zone]`.
    fn read(text: &mut Reader<'_>) -> Option<Self> {
        let mut fields = Self { year: text.number(4, 9)?, zone: Some(0), ..Self::default() };
        fields.month = text.eat("-").then(|| text.number(1, 2))??;
        fields.day = text.eat("-").then(|| text.number(1, 2))??;
        let spaced = text.spaces();
        if text.eat("t") || (spaced && text.0.starts_with(|c: char| c.is_ascii_digit())) {
            fields.hour = text.number(1, 2)?;
            fields.minute = text.eat(":").then(|| text.number(1, 2))??;
            if text.eat(":") {
                fields.second = text.number(1, 2)?;
                if text.0.starts_with('.') {
                    let length = 1 + text.0[1..].bytes().take_while(u8::is_ascii_digit).count();
                    let fraction: f64 = text.take(length).parse().ok()?;
                    fields.micros = (fraction * 1e6).round_ties_even() as i64;
                }
            }
        } else if !spaced && text.0.starts_with('-') {
            return None;
        }
        let zoned = fields.read_zone(text)?;
        fields.before_christ = !text.eat("ad") && text.eat("bc");
        if !zoned {
            fields.read_zone(text)?;
        }
        text.0.is_empty().then_some(fields)
    }

    /// Returns whether there was a zone.
    fn read_zone(&mut self, text: &mut Reader<'_>) -> Option<bool> {
        text.spaces();
        let east = text.eat("+");
        let found = if east || text.eat("-") {
            let (hours, minutes, seconds) = match text.number(3, 4) {
                Some(both) => (both / 100, both % 100, 0),
                None => (text.number(1, 2)?, text.next_part()?, text.next_part()?),
            };
            let offset = (hours * 60 + minutes) * 60 + seconds;
            let valid = hours < 16 && minutes < 60 && seconds < 60;
            self.zone = valid.then_some(if east { offset } else { -offset });
            true
        } else if text.eat("z") || text.eat("utc") || text.eat("gmt") {
            (text.0.is_empty() || text.spaces()).then_some(true)?
        } else {
            false
        };
        text.spaces();
        Some(found)
    }
}

struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word));
        found && !self.take(word.len()).is_empty()
    }

    fn spaces(&mut self) -> bool {
        !self.take(self.0.bytes().take_while(|&byte| byte == b' ').count()).is_empty()
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let length = self.0.bytes().take_while(u8::is_ascii_digit).count();
        (least..=most).contains(&length).then(|| self.take(length).parse().ok())?
    }

    /// Reads `:nn`, which may be absent.
    fn next_part(&mut self) -> Option<i64> {
        if self.eat(":") { self.number(1, 2) } else { Some(0) }
    }
}
