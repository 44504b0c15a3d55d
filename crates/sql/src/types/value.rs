//! Values as the executor sees them.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::numeric::{self, Decimal};
use super::time::Interval;

/// A value without its type, which the binder has settled and built into the operations.
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    /// Integers, oids, booleans (0 and 1), dates (days from 2000-01-01) and timestamps
    /// (microseconds from then).
    Int(i64),
    /// `bytea`, and strings as valid UTF-8 with no zero byte, whose byte order is code point order.
    Bytes(Cow<'a, [u8]>),
    /// A `real` is held as the `double precision` that equals it.
    Float(f64),
    /// Every `numeric` that fits.
    Decimal(Decimal),
    /// Every other `numeric`, in its stored form.
    Numeric(Box<[u8]>),
    Interval(Interval),
    Uuid([u8; 16]),
}

const _: () = assert!(size_of::<Value<'_>>() == 3 * size_of::<u64>());

/// Which variants of [`Value`] a type uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repr {
    Int,
    Bytes,
    Float,
    Numeric,
    Interval,
    Uuid,
}

/// Whether two values are the same in every respect. To SQL, `1.0` also equals `1.00`.
impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Decimal(a), Self::Decimal(b)) => a == b,
            (Self::Numeric(a), Self::Numeric(b)) => a == b,
            (Self::Interval(a), Self::Interval(b)) => a == b,
            (Self::Uuid(a), Self::Uuid(b)) => a == b,
            _ => false,
        }
    }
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

    /// The number in a float, and zero for any other value.
    #[inline]
    pub fn as_float(&self) -> f64 {
        if let Self::Float(value) = self { *value } else { 0.0 }
    }

    /// The span in an interval, and an empty one for any other value.
    pub fn as_interval(&self) -> Interval {
        if let Self::Interval(value) = self { *value } else { Interval::default() }
    }

    /// The bytes of a value whose length varies, and none for any other.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Numeric(bytes) => bytes,
            _ => &[],
        }
    }

    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Int(value) => Value::Int(*value),
            Self::Bytes(bytes) => Value::bytes(bytes),
            other => other.clone(),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Int(value) => Value::Int(value),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Numeric(value) => Value::Numeric(value),
            Self::Interval(value) => Value::Interval(value),
            Self::Uuid(value) => Value::Uuid(value),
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
            _ => self.compare_others(other),
        }
    }

    #[inline(never)]
    fn compare_others(&self, other: &Value<'_>) -> Option<Ordering> {
        Some(match (self, other) {
            // NaN equals itself, and is above every number.
            (Self::Float(a), Value::Float(b)) => {
                a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Decimal(_) | Self::Numeric(_), Value::Decimal(_) | Value::Numeric(_)) => {
                numeric::compare(self, other)
            }
            (Self::Interval(a), Value::Interval(b)) => a.span().cmp(&b.span()),
            (Self::Uuid(a), Value::Uuid(b)) => a.cmp(b),
            _ => return None,
        })
    }

    /// SQL's `IS DISTINCT FROM`.
    #[inline]
    pub fn is_distinct(&self, other: &Value<'_>) -> bool {
        self.compare(other).map_or(self.is_null() != other.is_null(), Ordering::is_ne)
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}
