//! SQL's types, their values, and the conversions between them.

mod binary;
pub(crate) mod bytea;
mod cast;
pub(crate) mod float;
mod modifier;
pub(crate) mod numeric;
#[cfg(test)]
mod properties;
mod style;
mod text;
pub(crate) mod time;
mod value;

pub(crate) use binary::{receive, send};
pub(crate) use cast::{Cast, Coercion, fit, trim_padding};
pub(crate) use modifier::Type;
pub(crate) use style::{DateOrder, IntervalStyle, Style};
pub(crate) use text::{append, display, parse, parse_bool, parse_digits, parse_fixed, print, utf8};
pub(crate) use time::now;
pub(crate) use value::{Repr, Value};

use crate::error::{Error, Result, error};

/// The longest identifier and the longest `name`, in bytes.
pub(crate) const MAX_NAME_LEN: usize = 63;

/// A type without its length or precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Int2,
    Int4,
    Int8,
    Text,
    Varchar,
    /// `char(n)`: padded with spaces, which comparisons ignore.
    Bpchar,
    Timestamp,
    TimestampTz,
    Oid,
    /// An oid that is read from a relation's name.
    RegClass,
    Name,
    /// `"char"`: one byte.
    Char,
    Float4,
    Float8,
    Numeric,
    Bytea,
    Uuid,
    Date,
    Interval,
}

/// Types of one category can meet in a comparison or in the arms of a `CASE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Category {
    Bool,
    Number,
    String,
    Time,
    Span,
    /// Types that meet only themselves.
    Other,
    Internal,
}

/// A row of PostgreSQL's `pg_type`.
struct Facts {
    kind: Kind,
    oid: u32,
    size: i16,
    category: Category,
    repr: Repr,
    catalog_name: &'static str,
    sql_name: &'static str,
}

macro_rules! facts {
    ($($kind:ident $oid:literal, $size:literal, $category:ident, $repr:ident, $catalog:literal, $sql:literal;)+) => {
        [$(Facts {
            kind: Kind::$kind,
            oid: $oid,
            size: $size,
            category: Category::$category,
            repr: Repr::$repr,
            catalog_name: $catalog,
            sql_name: $sql,
        }),+]
    };
}

/// In the order of [`Kind`].
static FACTS: [Facts; 20] = facts! {
    Bool 16, 1, Bool, Int, "bool", "boolean";
    Int2 21, 2, Number, Int, "int2", "smallint";
    Int4 23, 4, Number, Int, "int4", "integer";
    Int8 20, 8, Number, Int, "int8", "bigint";
    Text 25, -1, String, Bytes, "text", "text";
    Varchar 1043, -1, String, Bytes, "varchar", "character varying";
    Bpchar 1042, -1, String, Bytes, "bpchar", "character";
    Timestamp 1114, 8, Time, Int, "timestamp", "timestamp without time zone";
    TimestampTz 1184, 8, Time, Int, "timestamptz", "timestamp with time zone";
    Oid 26, 4, Number, Int, "oid", "oid";
    RegClass 2205, 4, Number, Int, "regclass", "regclass";
    Name 19, 64, String, Bytes, "name", "name";
    Char 18, 1, Internal, Bytes, "char", "\"char\"";
    Float4 700, 4, Number, Float, "float4", "real";
    Float8 701, 8, Number, Float, "float8", "double precision";
    Numeric 1700, -1, Number, Numeric, "numeric", "numeric";
    Bytea 17, -1, Other, Bytes, "bytea", "bytea";
    Uuid 2950, 16, Other, Uuid, "uuid", "uuid";
    Date 1082, 4, Time, Int, "date", "date";
    Interval 1186, 16, Span, Interval, "interval", "interval";
};

impl Kind {
    pub fn from_oid(oid: u32) -> Option<Self> {
        FACTS.iter().find(|facts| facts.oid == oid).map(|facts| facts.kind)
    }

    pub fn from_catalog_name(name: &str) -> Option<Self> {
        FACTS.iter().find(|facts| facts.catalog_name == name).map(|facts| facts.kind)
    }

    pub fn oid(self) -> u32 {
        FACTS[self as usize].oid
    }

    pub fn size(self) -> i16 {
        FACTS[self as usize].size
    }

    pub fn category(self) -> Category {
        FACTS[self as usize].category
    }

    #[inline]
    pub fn repr(self) -> Repr {
        FACTS[self as usize].repr
    }

    pub fn catalog_name(self) -> &'static str {
        FACTS[self as usize].catalog_name
    }

    pub fn sql_name(self) -> &'static str {
        FACTS[self as usize].sql_name
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float4 | Self::Float8)
    }

    /// Whether this type wins when several of its category would do.
    pub fn is_preferred(self) -> bool {
        use Kind::*;
        matches!(self, Bool | Float8 | Oid | Text | TimestampTz | Interval)
    }

    pub fn converts_implicitly(self, to: Self) -> bool {
        self == to || matches!(Cast::between(self, to), Some((Coercion::Implicit, _)))
    }

    /// Whether a table's column can have this type.
    pub fn is_storable(self) -> bool {
        !matches!(self, Self::Oid | Self::RegClass | Self::Name | Self::Char)
    }

    /// The least and greatest value of a type whose values are [`Value::Int`].
    pub fn bounds(self) -> (i64, i64) {
        match self {
            Self::Int2 => (i16::MIN.into(), i16::MAX.into()),
            Self::Int4 | Self::Date => (i32::MIN.into(), i32::MAX.into()),
            Self::Oid | Self::RegClass => (0, u32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        }
    }

    /// Accepts the result of checked arithmetic if this type can hold it.
    #[inline]
    pub fn checked(self, value: Option<i64>) -> Result<i64> {
        let (min, max) = self.bounds();
        value
            .filter(|value| (min..=max).contains(value))
            .ok_or_else(|| error!(OUT_OF_RANGE, "{} out of range", self.sql_name()))
    }
}

#[cold]
pub(crate) fn division_by_zero() -> Error {
    error!(DIVISION_BY_ZERO, "division by zero")
}
