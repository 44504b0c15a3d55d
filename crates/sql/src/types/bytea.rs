//! The text forms of `bytea` and `uuid`.

use super::text::invalid;
use super::{Kind, Value};
use crate::error::{Result, error};

/// Where a UUID has its hyphens, in bytes.
const UUID_GROUPS: [std::ops::Range<usize>; 5] = [0..4, 4..6, 6..8, 8..10, 10..16];

pub(super) fn parse(text: &str) -> Result<Value<'_>> {
    match text.strip_prefix("\\x") {
        Some(digits) => from_hex(digits).map(Value::from),
        None if !text.contains('\\') => Ok(Value::bytes(text.as_bytes())),
        None => unescape(text).map(Value::from),
    }
}

pub(super) fn print(bytes: &[u8], escapes: bool, out: &mut Vec<u8>) {
    if escapes {
        return escape(bytes, |byte| !(b' '..=b'~').contains(&byte), out);
    }
    out.extend_from_slice(b"\\x");
    to_hex(bytes, out);
}

pub(crate) fn to_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(2 * bytes.len());
    for byte in bytes {
        out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
}

/// Reads pairs of digits, with white space allowed between them.
pub(crate) fn from_hex(text: &str) -> Result<Vec<u8>> {
    let digit = |found: Option<char>| match found {
        None => {
            Err(error!(INVALID_PARAMETER_VALUE, "invalid hexadecimal data: odd number of digits"))
        }
        Some(found) => found.to_digit(16).ok_or_else(|| {
            error!(INVALID_PARAMETER_VALUE, "invalid hexadecimal digit: \"{found}\"")
        }),
    };
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len() / 2), text.chars());
    while let Some(high) = rest.find(|found| !matches!(found, ' ' | '\t' | '\n' | '\r')) {
        bytes.push((digit(Some(high))? << 4 | digit(rest.next())?) as u8);
    }
    Ok(bytes)
}

/// Doubles each backslash, and writes the bytes that `is_escaped` picks in octal.
pub(crate) fn escape(bytes: &[u8], is_escaped: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    for &byte in bytes {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            _ if is_escaped(byte) => {
                out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]);
            }
            _ => out.push(byte),
        }
    }
}

pub(crate) fn unescape(text: &str) -> Result<Vec<u8>> {
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', ..] => return Err(invalid(Kind::Bytea, text)),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// Reads 32 digits, which may be in braces and may have a hyphen after any group of four.
pub(super) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let mut rest = text.strip_prefix('{').map_or(Some(text), |r| r.strip_suffix('}'))?.as_bytes();
    let mut uuid = [0; 16];
    for (index, byte) in uuid.iter_mut().enumerate() {
        if index > 0 && index % 2 == 0 {
            rest = rest.strip_prefix(b"-").unwrap_or(rest);
        }
        let mut digit = || char::from(*rest.split_off_first()?).to_digit(16);
        *byte = (digit()? << 4 | digit()?) as u8;
    }
    rest.is_empty().then_some(uuid)
}

pub(super) fn print_uuid(uuid: &[u8; 16], out: &mut Vec<u8>) {
    for group in UUID_GROUPS {
        out.extend((group.start > 0).then_some(b'-'));
        to_hex(&uuid[group], out);
    }
}
