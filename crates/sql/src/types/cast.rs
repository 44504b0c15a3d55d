//! Which types convert to which, and how.

use super::{Category, Kind, MAX_NAME_LEN, Type, Value, parse, print, timestamp, utf8};
use crate::error::{Result, error};

/// Where a conversion happens. Each allows all that the ones before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coercion {
    /// Among the operands of an operator or a function.
    Implicit,
    /// Into a table's column.
    Assignment,
    /// In `CAST` or `::`.
    Explicit,
}

/// One step of a conversion, applied to a value that is not NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cast {
    /// Checks that an integer is in a type's range.
    Narrow(Kind),
    /// Keeps the low 32 bits, unsigned.
    ToUnsigned,
    /// Keeps the low 32 bits, signed.
    ToSigned,
    ToBool,
    /// Writes `true` or `false` in full.
    SpellBool,
    Print(Kind),
    Parse(Kind),
    /// Drops the padding of a `char(n)`.
    Trim,
    /// Applies a length or a precision; see [`fit`].
    Fit(Type, Coercion),
}

impl Cast {
    /// The steps from one type to another, and the first place that allows them.
    pub fn between(from: Kind, to: Kind) -> Option<(Coercion, Vec<Self>)> {
        use Coercion::{Assignment, Explicit, Implicit};
        use Kind::*;
        Some(match (from, to) {
            _ if from == to => (Implicit, vec![]),
            (Int2, Int4 | Int8) | (Int4, Int8) => (Implicit, vec![]),
            (Int4 | Int8, Int2 | Int4) => (Assignment, vec![Self::Narrow(to)]),
            (Int2 | Int4, Oid | RegClass) => (Implicit, vec![Self::ToUnsigned]),
            (Int8, Oid | RegClass) => (Implicit, vec![Self::Narrow(Oid)]),
            (Oid, RegClass) | (RegClass, Oid) => (Implicit, vec![]),
            (Oid | RegClass, Int4) => (Assignment, vec![Self::ToSigned]),
            (Oid | RegClass, Int8) => (Assignment, vec![]),
            (Int4, Bool) => (Explicit, vec![Self::ToBool]),
            (Bool, Int4) => (Explicit, vec![]),
            (Bool, Text | Varchar | Bpchar) => (Assignment, vec![Self::SpellBool]),
            // The session's time zone is UTC, so the two kinds of timestamp are the same number.
            (Timestamp, TimestampTz) => (Implicit, vec![]),
            (TimestampTz, Timestamp) => (Assignment, vec![]),
            (Text | Varchar, Text | Varchar | Bpchar) | (Name | Char, Text) => (Implicit, vec![]),
            (Name | Char, Varchar | Bpchar) | (Char, Name) => (Assignment, vec![]),
            (Bpchar, Text | Varchar) => (Implicit, vec![Self::Trim]),
            (Text | Varchar, Name) => (Implicit, vec![Self::Parse(Name)]),
            (Bpchar, Name) => (Implicit, vec![Self::Trim, Self::Parse(Name)]),
            (Text | Varchar | Bpchar, Char) => (Assignment, vec![Self::Parse(Char)]),
            _ if to.category() == Category::String => (Assignment, vec![Self::Print(from)]),
            _ if from.category() == Category::String => (Explicit, vec![Self::Parse(to)]),
            _ => return None,
        })
    }

    /// The most that [`Self::apply`] allocates.
    pub fn most_bytes(self, value: &Value<'_>) -> usize {
        match self {
            Self::Print(_) | Self::Parse(_) => 2 * MAX_NAME_LEN,
            Self::Fit(Type { kind: Kind::Bpchar, modifier: Some(length) }, Coercion::Explicit) => {
                value.as_bytes().len() + length as usize
            }
            _ => 0,
        }
    }

    pub fn apply(self, value: Value<'_>) -> Result<Value<'_>> {
        let int = value.as_int().unwrap_or_default();
        Ok(match self {
            Self::Narrow(kind) => Value::Int(kind.checked(Some(int))?),
            Self::ToUnsigned => Value::Int((int as u32).into()),
            Self::ToSigned => Value::Int((int as i32).into()),
            Self::ToBool => Value::bool(int != 0),
            Self::SpellBool => Value::bytes(if int == 0 { b"false" } else { b"true" }),
            Self::Print(kind) => {
                let mut text = Vec::new();
                print(kind, &value, &mut text);
                Value::Bytes(text.into())
            }
            Self::Parse(kind) => parse(kind, utf8(value.as_bytes())?)?.into_owned(),
            Self::Trim => {
                let length = trim_padding(value.as_bytes()).len();
                value.truncated(length)
            }
            Self::Fit(ty, coercion) => fit(value, ty, coercion)?,
        })
    }
}

#[inline]
pub(crate) fn trim_padding(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// Gives a value the length or precision of `ty`.
///
/// A cast cuts a long string and pads a short `char(n)`. An assignment cuts only spaces, and does
/// not pad, because rows store no padding.
#[inline]
pub(crate) fn fit(value: Value<'_>, ty: Type, coercion: Coercion) -> Result<Value<'_>> {
    let Some(modifier) = ty.modifier else { return Ok(value) };
    let (text, length) = match &value {
        Value::Null => return Ok(value),
        Value::Int(micros) => return Ok(Value::Int(timestamp::round(*micros, modifier))),
        Value::Bytes(text) => (text, modifier as usize),
    };
    let explicit = coercion == Coercion::Explicit;
    if text.len() <= length && !explicit {
        return Ok(value);
    }
    let starts = || (0..text.len()).filter(|&at| text[at] & 0xc0 != 0x80);
    match starts().nth(length) {
        Some(end) if explicit || trim_padding(text).len() <= end => Ok(value.truncated(end)),
        Some(_) => {
            Err(error!(STRING_TOO_LONG, "value too long for type {}({length})", ty.kind.sql_name()))
        }
        None if explicit && ty.kind == Kind::Bpchar => {
            let mut padded = vec![b' '; text.len() + length - starts().count()];
            padded[..text.len()].copy_from_slice(text);
            Ok(Value::Bytes(padded.into()))
        }
        None => Ok(value),
    }
}
