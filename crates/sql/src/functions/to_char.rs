//! `to_char` of a timestamp.

use super::Body::{Missing, Strict};
use super::string::character_length;
use super::time::infinite_sign;
use super::{Call, functions};
use crate::error::{Result, unsupported};
use crate::types::time::{self, Date, HOUR, JULIAN_EPOCH, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::types::{Kind, Value, append};

/// No pattern prints more than this for each of its letters.
const GROWTH: usize = 9;

functions! {
    "to_char"(Timestamp, Text) -> Text = Strict(to_char);
    "to_char"(TimestampTz, Text) -> Text = Strict(to_char);
    "to_char"(Interval, Text) -> Text = Missing;
    "to_char"(Numeric, Text) -> Text = Missing;
    "to_char"(Float8, Text) -> Text = Missing;
}

/// Where one begins with another, the longer is first. All can be written in lower case, and the
/// names of months and days also with a capital.
const PATTERNS: &str = "A.D. A.M. AD AM B.C. BC CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 FX HH24 \
    HH12 HH IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS OF P.M. PM Q RM SSSSS SSSS SS TZH TZM TZ \
    US WW W Y,YYY YYYY YYY YY Y";

enum Piece {
    /// With the digits that it is padded to.
    Number(i64, usize),
    /// Padded even after `FM`.
    Fraction(i64, usize),
    /// With the length that it is padded to. It takes its case from the pattern.
    Word(String, usize),
    Plain(String),
}

fn to_char(call: &Call<'_>) -> Result<Value<'static>> {
    let mut format = call.bytes(1);
    if format.is_empty() || infinite_sign(call, 0) != 0 {
        return Ok(Value::Null);
    }
    let mut out = call.buffer(GROWTH * format.len())?;
    while !format.is_empty() {
        let is_bare = take(&mut format, "FM");
        if !is_bare && take(&mut format, "TM") {
            return Err(unsupported!("the prefix TM in to_char"));
        }
        let is_lower = format.first().is_some_and(u8::is_ascii_lowercase);
        let is_capital = !is_lower && format.get(1).is_some_and(u8::is_ascii_lowercase);
        let Some(pattern) = PATTERNS.split(' ').find(|pattern| take(&mut format, pattern)) else {
            copy_literal(&mut format, &mut out);
            continue;
        };
        let ordinal = format.starts_with(b"TH");
        let ordinal = take(&mut format, "TH").then_some(ordinal);
        match piece(call, pattern, is_bare)? {
            Piece::Number(number, width) => {
                let width = if is_bare { 0 } else { width + usize::from(number < 0) };
                append!(&mut out, "{number:0width$}");
                out.extend(
                    ordinal.map(|upper| ordinal_suffix(number, upper)).into_iter().flatten(),
                );
            }
            Piece::Fraction(number, width) => {
                append!(&mut out, "{number:0width$}");
                out.extend(
                    ordinal.map(|upper| ordinal_suffix(number, upper)).into_iter().flatten(),
                );
            }
            Piece::Word(word, width) => {
                let word = match (is_lower, is_capital) {
                    (true, _) => word.to_ascii_lowercase(),
                    (_, true) => word,
                    _ => word.to_ascii_uppercase(),
                };
                append!(&mut out, "{word:0$}", if is_bare { 0 } else { width });
            }
            Piece::Plain(text) => out.extend_from_slice(text.as_bytes()),
        }
    }
    Ok(out.into())
}

/// Moves past a pattern in any of the cases that it can have.
pub(super) fn take(format: &mut &[u8], pattern: &str) -> bool {
    let Some((head, rest)) = format.split_at_checked(pattern.len()) else { return false };
    let is_lower = |letters: &[u8]| !letters.iter().any(u8::is_ascii_uppercase);
    let is_name = matches!(pattern, "DAY" | "DY" | "MONTH" | "MON");
    let found = head == pattern.as_bytes()
        || (head.eq_ignore_ascii_case(pattern.as_bytes()) && is_lower(&head[is_name.into()..]));
    if found {
        *format = rest;
    }
    found
}

/// Copies one character, or a quoted run of them.
fn copy_literal(format: &mut &[u8], out: &mut Vec<u8>) {
    let mut is_quoted = false;
    loop {
        let skipped = match *format {
            [] => return,
            [b'"', rest @ ..] => {
                (*format, is_quoted) = (rest, !is_quoted);
                if is_quoted { continue } else { return }
            }
            [b'\\', next, ..] => usize::from(is_quoted || *next == b'"'),
            _ => 0,
        };
        let end = skipped + character_length(format[skipped]);
        out.extend_from_slice(&format[skipped..end]);
        *format = &format[end..];
        if !is_quoted {
            return;
        }
    }
}

fn ordinal_suffix(number: i64, upper: bool) -> [u8; 2] {
    let suffix = match (number.abs() / 10 % 10, number.abs() % 10) {
        (1, _) | (_, 0 | 4..) => *b"th",
        (_, 1) => *b"st",
        (_, 2) => *b"nd",
        _ => *b"rd",
    };
    if upper { suffix.map(|letter| letter.to_ascii_uppercase()) } else { suffix }
}

fn piece(call: &Call<'_>, pattern: &str, is_bare: bool) -> Result<Piece> {
    use Piece::{Fraction, Number, Plain, Word};
    let (zone, instant) = (call.zone(0), call.int(0));
    let (offset, (date, clock)) = (zone.offset_at(instant), time::split(zone.local(instant)));
    let (iso_year, iso_week) = date.iso_week();
    let (year, iso_year) = (date.year_of_era(), Date::first_of(iso_year, 1).year_of_era());
    let (month, weekday) = (MONTHS[date.month as usize - 1], WEEKDAYS[date.weekday() as usize]);
    let last_digits = |year: i64| Number(year % 10i64.pow(pattern.len() as u32), pattern.len());
    let either = |words: [&str; 2], second: bool| Word(words[usize::from(second)].into(), 0);
    let hours = |width: usize| {
        format!("{}{:0width$}", if offset < 0 { '-' } else { '+' }, offset.abs() / 3600)
    };
    let minutes = offset.abs() / 60 % 60;
    Ok(match pattern {
        "HH24" => Number(clock / HOUR, 2),
        "HH12" | "HH" => Number((clock / HOUR + 11) % 12 + 1, 2),
        "MI" => Number(clock / MINUTE % 60, 2),
        "SS" => Number(clock / SECOND % 60, 2),
        "SSSSS" | "SSSS" => Number(clock / SECOND, 0),
        "MS" => Fraction(clock % SECOND / 1000, 3),
        "US" => Fraction(clock % SECOND, 6),
        "AM" | "PM" => either(["AM", "PM"], clock >= 12 * HOUR),
        "A.M." | "P.M." => either(["A.M.", "P.M."], clock >= 12 * HOUR),
        "AD" | "BC" => either(["AD", "BC"], date.year <= 0),
        "A.D." | "B.C." => either(["A.D.", "B.C."], date.year <= 0),
        "YYYY" => Number(year, 4),
        "YYY" | "YY" | "Y" => last_digits(year),
        "IYYY" => Number(iso_year, 4),
        "IYY" | "IY" | "I" => last_digits(iso_year),
        "CC" => Number((date.year - 1).div_euclid(100) + i64::from(date.year > 0), 2),
        "Q" => Number((date.month + 2) / 3, 0),
        "MONTH" => Word(month.into(), 9),
        "MON" => Word(month[..3].into(), 0),
        "MM" => Number(date.month, 2),
        "WW" => Number((date.day_of_year() + 6) / 7, 2),
        "W" => Number((date.day + 6) / 7, 0),
        "IW" => Number(iso_week, 2),
        "DAY" => Word(weekday.into(), 9),
        "DY" => Word(weekday[..3].into(), 0),
        "DDD" => Number(date.day_of_year(), 3),
        "IDDD" => Number((iso_week - 1) * 7 + date.iso_weekday(), 3),
        "DD" => Number(date.day, 2),
        "D" => Number(date.weekday() + 1, 0),
        "ID" => Number(date.iso_weekday(), 0),
        "J" => Number(date.days() + JULIAN_EPOCH, 0),
        "TZH" => Plain(hours(2)),
        "TZM" => Plain(format!("{minutes:02}")),
        "OF" if offset % 3600 == 0 => Plain(hours(if is_bare { 0 } else { 2 })),
        "OF" => Plain(format!("{}:{minutes:02}", hours(if is_bare { 0 } else { 2 }))),
        "TZ" if call.kind(0) == Kind::Timestamp => Plain(String::new()),
        "TZ" if let Some(name) = zone.abbreviation_at(instant) => Word(name, 0),
        "FX" => Plain(String::new()),
        _ if let Some(Ok(digits)) = pattern.strip_prefix("FF").map(str::parse::<u32>) => {
            Fraction(clock % SECOND / 10i64.pow(6 - digits), digits as usize)
        }
        _ => return Err(unsupported!("the pattern {pattern} in to_char")),
    })
}
