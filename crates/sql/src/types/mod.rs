//! SQL's types, their values, and the conversions between them.

mod binary;
mod cast;
mod text;
mod timestamp;
mod value;

pub(crate) use binary::{receive, send};
pub(crate) use cast::{Cast, Coercion, fit, trim_padding};
pub(crate) use text::{display, parse, parse_bool, parse_digits, print, utf8};
pub(crate) use timestamp::now;
pub(crate) use value::Value;

use crate::error::{Result, error, unsupported};
use crate::known;

/// The longest identifier and the longest `name`, in bytes.
pub(crate) const MAX_NAME_LEN: usize = 63;

/// The largest `n` of `char(n)` and `varchar(n)`.
const MAX_STRING_MODIFIER: i64 = 10_485_760;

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
}

/// Types of one category can meet in a comparison or in the arms of a `CASE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Category {
    Bool,
    Number,
    String,
    Time,
    Internal,
}

/// A row of PostgreSQL's `pg_type`.
struct Facts {
    kind: Kind,
    oid: u32,
    size: i16,
    category: Category,
    catalog_name: &'static str,
    sql_name: &'static str,
}

macro_rules! facts {
    ($($kind:ident $oid:literal, $size:literal, $category:ident, $catalog:literal, $sql:literal;)+) => {
        [$(Facts {
            kind: Kind::$kind,
            oid: $oid,
            size: $size,
            category: Category::$category,
            catalog_name: $catalog,
            sql_name: $sql,
        }),+]
    };
}

/// In the order of [`Kind`].
static FACTS: [Facts; 13] = facts! {
    Bool 16, 1, Bool, "bool", "boolean";
    Int2 21, 2, Number, "int2", "smallint";
    Int4 23, 4, Number, "int4", "integer";
    Int8 20, 8, Number, "int8", "bigint";
    Text 25, -1, String, "text", "text";
    Varchar 1043, -1, String, "varchar", "character varying";
    Bpchar 1042, -1, String, "bpchar", "character";
    Timestamp 1114, 8, Time, "timestamp", "timestamp without time zone";
    TimestampTz 1184, 8, Time, "timestamptz", "timestamp with time zone";
    Oid 26, 4, Number, "oid", "oid";
    RegClass 2205, 4, Number, "regclass", "regclass";
    Name 19, 64, String, "name", "name";
    Char 18, 1, Internal, "char", "\"char\"";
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

    pub fn catalog_name(self) -> &'static str {
        FACTS[self as usize].catalog_name
    }

    pub fn sql_name(self) -> &'static str {
        FACTS[self as usize].sql_name
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    /// Whether a table's column can have this type.
    pub fn is_storable(self) -> bool {
        !matches!(self, Self::Oid | Self::RegClass | Self::Name | Self::Char)
    }

    /// The least and greatest value of a type whose values are [`Value::Int`].
    pub fn bounds(self) -> (i64, i64) {
        match self {
            Self::Int2 => (i16::MIN.into(), i16::MAX.into()),
            Self::Int4 => (i32::MIN.into(), i32::MAX.into()),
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

/// A type with its modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub kind: Kind,
    /// The length of a string in characters, or the digits of a timestamp after the point.
    pub modifier: Option<u32>,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self { kind, modifier: None }
    }
}

impl Type {
    /// Looks a type up by its name in `pg_type`.
    pub fn named(name: &str, modifier: Option<i64>) -> Result<Self> {
        let Some(kind) = Kind::from_catalog_name(name) else {
            let serial = name.contains("serial") && {
                let size = name.replacen("serial", "", 1);
                matches!(size.as_str(), "" | "small" | "big" | "2" | "4" | "8")
            };
            return Err(if serial || known::is_type(name) || known::is_relation(name) {
                unsupported!("type {name}")
            } else {
                error!(UNDEFINED_OBJECT, "type \"{name}\" does not exist")
            });
        };
        let modifier = match (kind, modifier) {
            (_, None) => None,
            (Kind::Varchar | Kind::Bpchar, Some(n @ 1..=MAX_STRING_MODIFIER)) => Some(n as u32),
            (Kind::Timestamp | Kind::TimestampTz, Some(n @ 0..)) => Some(n.min(6) as u32),
            (Kind::Varchar | Kind::Bpchar, Some(_)) => {
                return Err(error!(
                    INVALID_PARAMETER_VALUE,
                    "length for type {name} must be between 1 and {MAX_STRING_MODIFIER}"
                ));
            }
            (_, Some(_)) => {
                return Err(error!(
                    SYNTAX_ERROR,
                    "type modifier is not allowed for type \"{name}\""
                ));
            }
        };
        Ok(Self { kind, modifier })
    }

    /// PostgreSQL's `atttypmod`, which for strings counts a four-byte header.
    pub fn wire_modifier(self) -> i32 {
        match (self.modifier, self.kind.category()) {
            (None, _) => -1,
            (Some(length), Category::String) => length as i32 + 4,
            (Some(precision), _) => precision as i32,
        }
    }
}
