//! The row encoding: one field for each column that the table had when the row was written.
//!
//! A field is a varint, 0 for NULL or else its length plus one, and then its bytes. Since a field
//! can be skipped without knowing its type, and a row may end early, columns can be dropped and
//! added with no rewrite.

use super::varint;
use crate::error::Result;
use crate::types::time::Interval;
use crate::types::{Kind, Repr, Type, Value, numeric, trim_padding};

/// The bytes of a field, or `None` for NULL.
pub(crate) type Field<'a> = Option<&'a [u8]>;

/// Appends a value that already fits `ty`. A `char(n)` is stored without its padding.
#[inline]
pub(crate) fn put(value: &Value<'_>, ty: Type, out: &mut Vec<u8>) {
    match value {
        Value::Bytes(text) if padded_length(ty).is_some() => {
            put_field(Some(trim_padding(text)), out)
        }
        _ => put_value(value, out),
    }
}

/// Appends a value as it is. An integer takes the fewest little-endian bytes that keep its sign.
#[inline]
pub(crate) fn put_value(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(0),
        Value::Int(0) => out.push(1),
        Value::Int(value) => {
            let length = (72 - (value ^ (value >> 63)).leading_zeros() as usize) / 8;
            out.push(length as u8 + 1);
            out.extend_from_slice(&value.to_le_bytes());
            out.truncate(out.len() - 8 + length);
        }
        Value::Bytes(bytes) => put_field(Some(bytes), out),
        Value::Decimal(decimal) => {
            let (bytes, length) = decimal.stored();
            out.push(length as u8 + 1);
            out.extend_from_slice(&bytes);
            out.truncate(out.len() - bytes.len() + length);
        }
        Value::Numeric(bytes) => put_field(Some(bytes), out),
        Value::Float(float) if f64::from(*float as f32).to_bits() == float.to_bits() => {
            put_field(Some(&(*float as f32).to_le_bytes()), out);
        }
        Value::Float(float) => put_field(Some(&float.to_le_bytes()), out),
        Value::Interval(interval) => put_field(Some(&interval.to_bytes()), out),
        Value::Uuid(uuid) => put_field(Some(uuid), out),
    }
}

/// Appends a value after a byte that says how to read it, for [`take_tagged`]. This is for
/// temporary data, and is not a lasting format.
#[inline]
pub(crate) fn put_tagged(value: &Value<'_>, out: &mut Vec<u8>) {
    out.push(match value {
        Value::Null | Value::Int(_) => Repr::Int,
        Value::Bytes(_) => Repr::Bytes,
        Value::Float(_) => Repr::Float,
        Value::Decimal(_) | Value::Numeric(_) => Repr::Numeric,
        Value::Interval(_) => Repr::Interval,
        Value::Uuid(_) => Repr::Uuid,
    } as u8);
    put_value(value, out);
}

#[inline]
pub(crate) fn take_tagged<'a>(saved: &mut &'a [u8]) -> Result<Value<'a>> {
    use Repr::*;
    let tag = varint::take(saved)? as usize;
    let repr = [Int, Bytes, Float, Numeric, Interval, Uuid].get(tag).ok_or_else(varint::malformed);
    Ok(decode(take(saved)?, *repr?))
}

#[inline]
pub(crate) fn put_field(field: Field<'_>, out: &mut Vec<u8>) {
    varint::put(field.map_or(0, |bytes| bytes.len() as u64 + 1), out);
    out.extend_from_slice(field.unwrap_or_default());
}

/// Takes the next field. Past the end of the row, every field is NULL.
#[inline]
pub(crate) fn take<'a>(row: &mut &'a [u8]) -> Result<Field<'a>> {
    if row.is_empty() {
        return Ok(None);
    }
    varint::take(row)?.checked_sub(1).map(|length| varint::take_bytes(row, length)).transpose()
}

#[inline]
pub(crate) fn nth(mut row: &[u8], position: usize) -> Result<Field<'_>> {
    for _ in 0..position {
        take(&mut row)?;
    }
    take(&mut row)
}

/// The value of a field. A `char(n)` still lacks its padding.
#[inline]
pub(crate) fn value(field: Field<'_>, kind: Kind) -> Value<'_> {
    decode(field, kind.repr())
}

#[inline]
fn decode(field: Field<'_>, repr: Repr) -> Value<'_> {
    let Some(bytes) = field else { return Value::Null };
    match repr {
        Repr::Int => Value::Int(integer(bytes)),
        Repr::Bytes => Value::bytes(bytes),
        Repr::Numeric => numeric::from_stored(bytes),
        Repr::Float => Value::Float(match bytes.try_into() {
            Ok(single) => f32::from_le_bytes(single).into(),
            Err(_) => f64::from_le_bytes(bytes.try_into().unwrap_or_default()),
        }),
        Repr::Interval => {
            Value::Interval(Interval::from_bytes(bytes.try_into().unwrap_or_default()))
        }
        Repr::Uuid => Value::Uuid(bytes.try_into().unwrap_or_default()),
    }
}

#[inline]
fn integer(bytes: &[u8]) -> i64 {
    let sign = bytes.last().map_or(0, |&last| i64::from(last as i8) >> 63);
    bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte))
}

/// The `n` of a `char(n)`.
#[inline]
pub(crate) fn padded_length(ty: Type) -> Option<u32> {
    ty.modifier.filter(|_| ty.kind == Kind::Bpchar)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_a_row_do_not_change() {
        let mut row = Vec::new();
        for int in [0, 1, -1, 128, -129] {
            put(&Value::Int(int), Kind::Int8.into(), &mut row);
        }
        put(&Value::Null, Kind::Text.into(), &mut row);
        put(&Value::bytes(b"a "), Kind::Text.into(), &mut row);
        put(&Value::bytes(b"a "), Type { kind: Kind::Bpchar, modifier: Some(2) }, &mut row);
        assert_eq!(row, b"\x01\x02\x01\x02\xff\x03\x80\x00\x03\x7f\xff\x00\x03a \x02a");
        assert_eq!(nth(&row, 8).unwrap(), None, "a column added later is NULL");
    }

    #[test]
    fn integers_of_every_width_read_back() {
        for int in (0..64)
            .flat_map(|bit| [1i64 << bit, (1i64 << bit).wrapping_sub(1), !(1 << bit), -1 << bit])
        {
            let mut row = Vec::new();
            put_value(&Value::Int(int), &mut row);
            assert_eq!(value(nth(&row, 0).unwrap(), Kind::Int8), Value::Int(int));
        }
    }
}
