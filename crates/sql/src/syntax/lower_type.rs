//! Turns `sqlparser`'s type names into ours.

use sqlparser::ast::{CharacterLength, DataType, TimezoneInfo};

use super::cursor::{Cursor, qualified};
use crate::error::{Result, error, unsupported};
use crate::types::Type;

impl Cursor<'_> {
    pub fn lower_type(&self, ty: &DataType) -> Result<Type> {
        let number = |digits: u64| i64::try_from(digits).unwrap_or(i64::MAX);
        let length = |length: &Option<CharacterLength>| match length {
            None => Ok(None),
            Some(CharacterLength::IntegerLength { length, unit: None }) => {
                Ok(Some(number(*length)))
            }
            Some(_) => Err(error!(SYNTAX_ERROR, "syntax error in the length of a type")),
        };
        match ty {
            DataType::Boolean | DataType::Bool => Type::named("bool", None),
            DataType::SmallInt(n) | DataType::Int2(n) => Type::named("int2", n.map(number)),
            DataType::Int(n) | DataType::Integer(n) | DataType::Int4(n) => {
                Type::named("int4", n.map(number))
            }
            DataType::BigInt(n) | DataType::Int8(n) => Type::named("int8", n.map(number)),
            DataType::Text => Type::named("text", None),
            DataType::Regclass => Type::named("regclass", None),
            DataType::Char(n) | DataType::Character(n) => {
                Type::named("bpchar", length(n)?.or(Some(1)))
            }
            DataType::Varchar(n) | DataType::CharVarying(n) | DataType::CharacterVarying(n) => {
                Type::named("varchar", length(n)?)
            }
            DataType::Timestamp(n, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                Type::named("timestamp", n.map(number))
            }
            DataType::Timestamp(n, _) => Type::named("timestamptz", n.map(number)),
            DataType::Custom(name, modifiers) => {
                let first = name.0.first().and_then(|part| part.as_ident());
                if first.is_some_and(|word| matches!(&*word.value, "nchar" | "national")) {
                    return Err(unsupported!("national character types"));
                }
                let name = qualified(self.lower_name(name)?)?;
                if name.schema.as_deref().is_some_and(|schema| schema != "pg_catalog") {
                    return Err(error!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"));
                }
                let plain = Type::named(&name.name, None)?;
                match &modifiers[..] {
                    [] => Ok(plain),
                    [only] if let Ok(n) = only.to_string().parse() => {
                        Type::named(&name.name, Some(n))
                    }
                    _ => Err(error!(INVALID_PARAMETER_VALUE, "invalid type modifier")),
                }
            }
            other => Err(unsupported!("type {}", other.to_string().to_lowercase())),
        }
    }
}
