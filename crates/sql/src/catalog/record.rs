//! The records of the catalog, and their encoding.
//!
//! A record is a list of attributes: a varint tag, a varint length, and a number, a string or a
//! nested list. A new feature takes a new tag. A reader refuses a tag that it does not know, since
//! ignoring a constraint or an index would damage the table.

use crate::error::{Result, unsupported};
use crate::storage::varint::{self, malformed};
use crate::types::{Kind, Type};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Table(TableDef),
    Index(IndexDef),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TableDef {
    pub oid: u32,
    pub name: String,
    /// A column's index here is its position in every row.
    pub columns: Vec<ColumnDef>,
    pub key: Option<PrimaryKey>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnDef {
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PrimaryKey {
    /// The name of the constraint and of its index.
    pub name: String,
    pub columns: Vec<usize>,
}

/// An index's claim to a name and an oid. What it covers is in its table's record.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct IndexDef {
    pub oid: u32,
    pub name: String,
    pub table: u32,
}

impl TableDef {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|candidate| candidate.name == column)
    }
}

/// One space of tags serves all levels. None is ever reused.
mod tag {
    pub const TABLE: u64 = 1;
    pub const INDEX: u64 = 2;
    pub const OID: u64 = 3;
    pub const NAME: u64 = 4;
    pub const COLUMN: u64 = 5;
    pub const TYPE: u64 = 6;
    pub const MODIFIER: u64 = 7;
    pub const NOT_NULL: u64 = 8;
    pub const PRIMARY_KEY: u64 = 9;
    pub const POSITION: u64 = 10;
    pub const OF_TABLE: u64 = 11;
}

impl Record {
    pub fn name(&self) -> &str {
        match self {
            Self::Table(table) => &table.name,
            Self::Index(index) => &index.name,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        match self {
            Self::Table(table) => out.list(tag::TABLE, |out| encode_table(table, out)),
            Self::Index(index) => out.list(tag::INDEX, |out| {
                out.number(tag::OID, index.oid);
                out.bytes(tag::NAME, index.name.as_bytes());
                out.number(tag::OF_TABLE, index.table);
            }),
        }
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut record = None;
        attributes(bytes, |tag, body| {
            record = Some(match tag {
                tag::TABLE => Self::Table(decode_table(body)?),
                tag::INDEX => Self::Index(decode_index(body)?),
                _ => return unknown(tag),
            });
            Ok(())
        })?;
        record.ok_or_else(malformed)
    }
}

fn encode_table(table: &TableDef, out: &mut Writer) {
    out.number(tag::OID, table.oid);
    out.bytes(tag::NAME, table.name.as_bytes());
    for column in &table.columns {
        out.list(tag::COLUMN, |out| {
            out.bytes(tag::NAME, column.name.as_bytes());
            out.number(tag::TYPE, column.ty.kind.oid());
            if let Some(modifier) = column.ty.modifier {
                out.number(tag::MODIFIER, modifier);
            }
            if column.not_null {
                out.bytes(tag::NOT_NULL, &[]);
            }
        });
    }
    if let Some(key) = &table.key {
        out.list(tag::PRIMARY_KEY, |out| {
            out.bytes(tag::NAME, key.name.as_bytes());
            key.columns.iter().for_each(|&position| out.number(tag::POSITION, position as u32));
        });
    }
}

fn decode_table(bytes: &[u8]) -> Result<TableDef> {
    let mut table = TableDef::default();
    attributes(bytes, |tag, body| {
        match tag {
            tag::OID => table.oid = number(body)?,
            tag::NAME => table.name = string(body)?,
            tag::COLUMN => table.columns.push(decode_column(body)?),
            tag::PRIMARY_KEY => table.key = Some(decode_key(body, table.columns.len())?),
            _ => return unknown(tag),
        }
        Ok(())
    })?;
    Ok(table)
}

fn decode_column(bytes: &[u8]) -> Result<ColumnDef> {
    let (mut name, mut oid, mut modifier, mut not_null) = (String::new(), 0, None, false);
    attributes(bytes, |tag, body| {
        match tag {
            tag::NAME => name = string(body)?,
            tag::TYPE => oid = number(body)?,
            tag::MODIFIER => modifier = Some(number(body)?),
            tag::NOT_NULL => not_null = true,
            _ => return unknown(tag),
        }
        Ok(())
    })?;
    let kind = Kind::from_oid(oid).ok_or_else(|| unsupported!("a stored column of type {oid}"))?;
    Ok(ColumnDef { name, ty: Type { kind, modifier }, not_null })
}

fn decode_key(bytes: &[u8], columns: usize) -> Result<PrimaryKey> {
    let mut key = PrimaryKey::default();
    attributes(bytes, |tag, body| {
        match tag {
            tag::NAME => key.name = string(body)?,
            tag::POSITION => key.columns.push(number(body)? as usize),
            _ => return unknown(tag),
        }
        Ok(())
    })?;
    if key.columns.iter().all(|&position| position < columns) { Ok(key) } else { Err(malformed()) }
}

fn decode_index(bytes: &[u8]) -> Result<IndexDef> {
    let mut index = IndexDef::default();
    attributes(bytes, |tag, body| {
        match tag {
            tag::OID => index.oid = number(body)?,
            tag::NAME => index.name = string(body)?,
            tag::OF_TABLE => index.table = number(body)?,
            _ => return unknown(tag),
        }
        Ok(())
    })?;
    Ok(index)
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn bytes(&mut self, tag: u64, body: &[u8]) {
        varint::put(tag, &mut self.0);
        varint::put(body.len() as u64, &mut self.0);
        self.0.extend_from_slice(body);
    }

    fn number(&mut self, tag: u64, value: u32) {
        self.list(tag, |body| varint::put(value.into(), &mut body.0));
    }

    fn list(&mut self, tag: u64, write: impl FnOnce(&mut Self)) {
        let mut body = Self::default();
        write(&mut body);
        self.bytes(tag, &body.0);
    }
}

fn attributes(mut bytes: &[u8], mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    while !bytes.is_empty() {
        let (tag, length) = (varint::take(&mut bytes)?, varint::take(&mut bytes)?);
        visit(tag, varint::take_bytes(&mut bytes, length)?)?;
    }
    Ok(())
}

fn number(mut body: &[u8]) -> Result<u32> {
    varint::take(&mut body)?.try_into().map_err(|_| malformed())
}

fn string(body: &[u8]) -> Result<String> {
    String::from_utf8(body.into()).map_err(|_| malformed())
}

fn unknown(tag: u64) -> Result<()> {
    Err(unsupported!("catalog attribute {tag}, which a newer version wrote"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_a_record_do_not_change() {
        let ty = Type { kind: Kind::Varchar, modifier: Some(9) };
        let record = Record::Table(TableDef {
            oid: 16_384,
            name: "t".into(),
            columns: vec![ColumnDef { name: "a".into(), ty, not_null: true }],
            key: Some(PrimaryKey { name: "k".into(), columns: vec![0] }),
        });
        let bytes = b"\x01\x1e\x03\x03\x80\x80\x01\x04\x01t\
                      \x05\x0c\x04\x01a\x06\x02\x93\x08\x07\x01\x09\x08\x00\
                      \x09\x06\x04\x01k\x0a\x01\x00";
        assert_eq!(record.encode(), bytes);
        assert_eq!(Record::decode(bytes).unwrap(), record);
    }

    #[test]
    fn an_unknown_attribute_is_refused() {
        assert_eq!(Record::decode(b"\x01\x02\x7f\x00").unwrap_err().code().as_str(), "0A000");
    }
}
