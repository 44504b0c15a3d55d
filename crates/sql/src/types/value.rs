//! Values as the executor sees them.

use std::borrow::Cow;
use std::cmp::Ordering;

/// A value without its type, which the binder has settled and built into the operations.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    /// Integers, oids, booleans (0 and 1) and timestamps (microseconds from 2000-01-01 UTC).
    Int(i64),
    /// Strings, as valid UTF-8 with no zero byte. Their byte order is their code point order.
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self::Bytes(Cow::Borrowed(bytes))
    }

    #[inline]
    pub fn bool(value: bool) -> Self {
        Self::Int(value.into())
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            _ => None,
        }
    }

    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        self.as_int().map(|value| value != 0)
    }

    /// The bytes of a string, and none for any other value.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            _ => &[],
        }
    }

    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Int(value) => Value::Int(*value),
            Self::Bytes(bytes) => Value::bytes(bytes),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Int(value) => Value::Int(value),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
        }
    }

    /// Keeps the first `length` bytes of a string.
    #[inline]
    pub fn truncated(self, length: usize) -> Self {
        match self {
            Self::Bytes(Cow::Borrowed(bytes)) => Self::bytes(&bytes[..length]),
            Self::Bytes(Cow::Owned(mut bytes)) => {
                bytes.truncate(length);
                Self::Bytes(bytes.into())
            }
            other => other,
        }
    }

    /// Orders two values of one type. There is no order if either is NULL.
    #[inline]
    pub fn compare(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Value::Int(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Value::Bytes(b)) => Some(a[..].cmp(b)),
            _ => None,
        }
    }
}
