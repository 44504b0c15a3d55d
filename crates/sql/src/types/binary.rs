//! The binary form of each type: big-endian integers, and strings as they are.

use super::{Kind, MAX_NAME_LEN, Value, parse, timestamp, utf8};
use crate::error::{Result, error};

/// Reads a value that fills `bytes`.
#[inline]
pub(crate) fn receive(kind: Kind, bytes: &[u8]) -> Result<Value<'_>> {
    Ok(Value::Int(match kind {
        Kind::Bool => (exactly(bytes)? != [0]).into(),
        Kind::Int2 => i16::from_be_bytes(exactly(bytes)?).into(),
        Kind::Int4 => i32::from_be_bytes(exactly(bytes)?).into(),
        Kind::Int8 => i64::from_be_bytes(exactly(bytes)?),
        Kind::Oid | Kind::RegClass => u32::from_be_bytes(exactly(bytes)?).into(),
        Kind::Timestamp | Kind::TimestampTz => {
            timestamp::checked(i64::from_be_bytes(exactly(bytes)?))?
        }
        Kind::Char if exactly(bytes)? == [0] => return Ok(Value::bytes(&[])),
        Kind::Name if bytes.len() > MAX_NAME_LEN => {
            return Err(error!(NAME_TOO_LONG, "identifier too long"));
        }
        Kind::Text | Kind::Varchar | Kind::Bpchar | Kind::Name | Kind::Char => {
            return parse(kind, utf8(bytes)?);
        }
    }))
}

/// Appends a value that is not NULL.
#[inline]
pub(crate) fn send(kind: Kind, value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => {}
        Value::Int(value) => {
            out.extend_from_slice(&value.to_be_bytes()[8 - kind.size() as usize..])
        }
        Value::Bytes(bytes) if kind == Kind::Char && bytes.is_empty() => out.push(0),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
    }
}

#[inline]
fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| {
        if bytes.len() < N {
            error!(PROTOCOL_VIOLATION, "insufficient data left in message")
        } else {
            error!(INVALID_BINARY, "incorrect binary data format")
        }
    })
}
