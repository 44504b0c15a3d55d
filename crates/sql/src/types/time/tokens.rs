//! Splits the text of a date, a time or an interval into fields.

use super::{Fault, HOUR, MINUTE, Reading, SECOND};

/// The most fields in one value.
const MAX_FIELDS: usize = 25;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Digits, with at most one point.
    Number,
    /// Parts joined by punctuation: a date, or the name of a zone.
    Joined,
    /// Digits with colons.
    Clock,
    Word,
    /// A sign and digits.
    Signed,
    SignedWord,
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub shape: Shape,
    /// Without the sign.
    pub text: &'a str,
    pub negative: bool,
}

pub(super) struct Tokens<'a> {
    fields: [Field<'a>; MAX_FIELDS],
    count: usize,
}

impl<'a> Tokens<'a> {
    /// The fields, each with one byte more, may take `room`. A word for which `is_keyword` holds
    /// ends at a digit or a plus sign, where the name of a zone would go on.
    pub fn new(text: &'a str, mut room: usize, is_keyword: fn(&str) -> bool) -> Reading<Self> {
        let blank = Field { shape: Shape::Word, text: "", negative: false };
        let mut tokens = Self { fields: [blank; MAX_FIELDS], count: 0 };
        let bytes = text.as_bytes();
        let skip = |from: usize, class: fn(&u8) -> bool, also: &[u8]| {
            from + bytes[from..].iter().take_while(|b| class(b) || also.contains(b)).count()
        };
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t'..=b'\r');
        let (digit, letter, either) =
            (u8::is_ascii_digit, u8::is_ascii_alphabetic, u8::is_ascii_alphanumeric);
        let mut at = 0;
        while let Some(&first) = bytes.get(at) {
            let mut start = at;
            let (shape, end) = match first {
                b'0'..=b'9' => {
                    let end = skip(at, digit, b"");
                    match bytes[end..] {
                        [b':', ..] => (Shape::Clock, skip(end, digit, b":.")),
                        [mark @ (b'-' | b'/' | b'.'), b'0'..=b'9', ..] => {
                            match skip(end + 1, digit, b"") {
                                end if bytes.get(end) == Some(&mark) => {
                                    (Shape::Joined, skip(end, digit, &[mark]))
                                }
                                end if mark == b'.' => (Shape::Number, end),
                                end => (Shape::Joined, end),
                            }
                        }
                        [mark @ (b'-' | b'/' | b'.'), ..] => {
                            (Shape::Joined, skip(end, either, &[mark]))
                        }
                        _ => (Shape::Number, end),
                    }
                }
                b'.' => (Shape::Number, skip(at + 1, digit, b"")),
                b'a'..=b'z' | b'A'..=b'Z' => {
                    let end = skip(at, letter, b"");
                    let goes_on = match bytes.get(end) {
                        Some(b'+' | b'0'..=b'9') => !is_keyword(&text[at..end]),
                        next => matches!(next, Some(b'-' | b'/' | b'.')),
                    };
                    match goes_on {
                        true => (Shape::Joined, skip(end, either, b"+-/_.:")),
                        false => (Shape::Word, end),
                    }
                }
                b'+' | b'-' => {
                    start = skip(at + 1, is_space, b"");
                    match bytes.get(start) {
                        Some(b'0'..=b'9') => (Shape::Signed, skip(start, digit, b":.-")),
                        Some(next) if letter(next) => (Shape::SignedWord, skip(start, letter, b"")),
                        _ => return Err(Fault::Syntax),
                    }
                }
                _ if is_space(&first) || first.is_ascii_punctuation() => {
                    at += 1;
                    continue;
                }
                _ => return Err(Fault::Syntax),
            };
            room = room.checked_sub(end - start + 1).ok_or(Fault::Syntax)?;
            *tokens.fields.get_mut(tokens.count).ok_or(Fault::Syntax)? =
                Field { shape, text: &text[start..end], negative: first == b'-' };
            (tokens.count, at) = (tokens.count + 1, end);
        }
        Ok(tokens)
    }

    pub fn fields(&self) -> &[Field<'a>] {
        &self.fields[..self.count]
    }
}

/// Takes the digits at the start, which read as zero if there are none.
pub(super) fn take_number(text: &mut &str, most: i64) -> Reading<i64> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    let number = if digits.is_empty() { Ok(0) } else { digits.parse() };
    number.ok().filter(|number| *number <= most).ok_or(Fault::Field)
}

/// Reads a point and the digits after it, or nothing.
pub(super) fn fraction(text: &str) -> Reading<f64> {
    match text.as_bytes() {
        [] | [b'.'] => Ok(0.0),
        [b'.', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => {
            text.parse().map_err(|_| Fault::Syntax)
        }
        _ => Err(Fault::Syntax),
    }
}

pub(super) fn fraction_of_second(text: &str) -> Reading<i64> {
    Ok((fraction(text)? * SECOND as f64).round_ties_even() as i64)
}

/// Reads `h:m`, `h:m:s[.f]` or `m:s.f` as microseconds. `in_minutes` makes the first `m:s`.
pub(super) fn clock(mut text: &str, in_minutes: bool) -> Reading<i64> {
    let first = take_number(&mut text, i64::MAX)?;
    text = text.strip_prefix(':').ok_or(Fault::Syntax)?;
    let second = take_number(&mut text, i32::MAX.into())?;
    let (hours, minutes, seconds) = match text.strip_prefix(':') {
        Some(rest) => {
            text = rest;
            (first, second, take_number(&mut text, i32::MAX.into())?)
        }
        None if text.is_empty() && !in_minutes => (first, second, 0),
        None => (0, first, second),
    };
    let micros = fraction_of_second(text)?;
    if minutes > 59 || seconds > 60 {
        return Err(Fault::Field);
    }
    let rest = minutes * MINUTE + seconds * SECOND + micros;
    hours.checked_mul(HOUR).and_then(|time| time.checked_add(rest)).ok_or(Fault::Field)
}
