//! The records of the catalog, as attributes. `docs/format.md` lists them.

use super::attributes::{Reader, Writer, text};
use super::def::*;
use crate::error::{Result, unsupported};
use crate::storage::varint::malformed;
use crate::types::{Kind, Type};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Table(TableDef),
    Index(IndexName),
    Sequence(SequenceDef),
}

// One space of tags serves all levels. None is ever reused.
const TABLE: u64 = 1;
const INDEX_NAME: u64 = 2;
const OID: u64 = 3;
const NAME: u64 = 4;
const COLUMN: u64 = 5;
const TYPE: u64 = 6;
const MODIFIER: u64 = 7;
const NOT_NULL: u64 = 8;
const PRIMARY_KEY: u64 = 9;
const POSITION: u64 = 10;
const OF_TABLE: u64 = 11;
const DROPPED: u64 = 12;
const EXPRESSION: u64 = 13;
const TEXT: u64 = 14;
const OF_SEQUENCE: u64 = 15;
const IDENTITY: u64 = 16;
const MISSING: u64 = 17;
const INDEX: u64 = 18;
const UNIQUE: u64 = 19;
const CONSTRAINT: u64 = 20;
const INDEX_COLUMN: u64 = 21;
const DESCENDING: u64 = 22;
const NULLS_FIRST: u64 = 23;
const CHECK: u64 = 24;
const NOT_VALID: u64 = 25;
const FOREIGN_KEY: u64 = 26;
const PARENT_POSITION: u64 = 27;
const OF_INDEX: u64 = 28;
const ON_DELETE: u64 = 29;
const ON_UPDATE: u64 = 30;
const MATCH_FULL: u64 = 31;
const SEQUENCE: u64 = 32;
const START: u64 = 33;
const INCREMENT: u64 = 34;
const MIN: u64 = 35;
const MAX: u64 = 36;
const CYCLES: u64 = 37;
const COUNTER: u64 = 38;
const ORIGIN: u64 = 39;
const ORIGIN_USED: u64 = 40;
pub(super) const LAST_TAG: u64 = ORIGIN_USED;

impl Record {
    pub fn name(&self) -> &str {
        match self {
            Self::Table(table) => &table.name,
            Self::Index(index) => &index.name,
            Self::Sequence(sequence) => &sequence.name,
        }
    }

    pub fn oid(&self) -> u32 {
        match self {
            Self::Table(table) => table.oid,
            Self::Index(index) => index.oid,
            Self::Sequence(sequence) => sequence.oid,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        let tag = match self {
            Self::Table(_) => TABLE,
            Self::Index(_) => INDEX_NAME,
            Self::Sequence(_) => SEQUENCE,
        };
        out.list(tag, |out| {
            out.number(OID, self.oid());
            out.string(NAME, self.name());
            match self {
                Self::Table(table) => put_table(table, out),
                Self::Index(index) => out.number(OF_TABLE, index.table),
                Self::Sequence(sequence) => put_sequence(sequence, out),
            }
        });
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Reader::whole(bytes, |from| {
            let table = from.list(TABLE, table)?.map(Self::Table);
            let index = from.list(INDEX_NAME, index_name)?.map(Self::Index);
            let sequence = from.list(SEQUENCE, sequence)?.map(Self::Sequence);
            table.or(index).or(sequence).ok_or_else(malformed)
        })
    }
}

fn put_table(table: &TableDef, out: &mut Writer) {
    table.columns.iter().for_each(|column| out.list(COLUMN, |out| put_column(column, out)));
    if let Some(key) = &table.key {
        out.list(PRIMARY_KEY, |out| {
            out.string(NAME, &key.name);
            out.positions(POSITION, &key.columns);
        });
    }
    table.indexes.iter().for_each(|index| out.list(INDEX, |out| put_index(index, out)));
    for check in &table.checks {
        out.list(CHECK, |out| {
            out.string(NAME, &check.name);
            put_expression(&check.condition, out);
            out.flag(NOT_VALID, check.not_valid);
        });
    }
    table.foreign_keys.iter().for_each(|key| out.list(FOREIGN_KEY, |out| put_foreign(key, out)));
    out.numbers(OF_TABLE, table.children.iter().copied());
}

fn table(from: &mut Reader<'_>) -> Result<TableDef> {
    let table = TableDef {
        oid: from.number(OID)?,
        name: from.string(NAME)?,
        columns: from.lists(COLUMN, column)?,
        key: from.list(PRIMARY_KEY, |from| {
            Ok(PrimaryKey { name: from.string(NAME)?, columns: from.positions(POSITION)? })
        })?,
        indexes: from.lists(INDEX, index)?,
        checks: from.lists(CHECK, |from| {
            Ok(CheckDef {
                name: from.string(NAME)?,
                condition: from.list(EXPRESSION, expression)?.ok_or_else(malformed)?,
                not_valid: from.flag(NOT_VALID),
            })
        })?,
        foreign_keys: from.lists(FOREIGN_KEY, foreign)?,
        children: from.numbers(OF_TABLE)?,
    };
    let indexed = table.indexes.iter().flat_map(|index| &index.columns).map(|c| &c.position);
    let checked = table.checks.iter().flat_map(|check| &check.condition.columns);
    let referring = table.foreign_keys.iter().flat_map(|key| &key.columns);
    let last = table.key_columns().iter().chain(indexed).chain(checked).chain(referring).max();
    if last.is_some_and(|&last| last >= table.columns.len()) { Err(malformed()) } else { Ok(table) }
}

fn put_column(column: &ColumnDef, out: &mut Writer) {
    out.string(NAME, &column.name);
    out.number(TYPE, column.ty.kind.oid());
    out.numbers(MODIFIER, column.ty.modifier);
    if column.not_null {
        out.string(NOT_NULL, &column.not_null_name);
    }
    out.flag(DROPPED, column.dropped);
    column.default.iter().for_each(|default| put_expression(default, out));
    out.numbers(IDENTITY, column.identity.map(|identity| identity as u32));
    column.missing.iter().for_each(|field| out.bytes(MISSING, field));
    out.numbers(OF_SEQUENCE, column.owns.iter().copied());
}

fn column(from: &mut Reader<'_>) -> Result<ColumnDef> {
    let not_null = from.bytes(NOT_NULL);
    Ok(ColumnDef {
        name: from.string(NAME)?,
        ty: Type { kind: kind(from)?, modifier: from.optional(MODIFIER)? },
        not_null: not_null.is_some(),
        not_null_name: text(not_null.unwrap_or_default())?,
        dropped: from.flag(DROPPED),
        default: from.list(EXPRESSION, expression)?,
        identity: from.choice(IDENTITY, &[Identity::Always, Identity::ByDefault])?,
        missing: from.bytes(MISSING).map(Vec::from),
        owns: from.numbers(OF_SEQUENCE)?,
    })
}

fn kind(from: &mut Reader<'_>) -> Result<Kind> {
    let oid = from.number(TYPE)?;
    Kind::from_oid(oid).ok_or_else(|| unsupported!("a stored column of type {oid}"))
}

fn put_expression(expr: &StoredExpr, out: &mut Writer) {
    out.list(EXPRESSION, |out| {
        out.string(TEXT, &expr.text);
        out.positions(POSITION, &expr.columns);
        out.numbers(OF_SEQUENCE, expr.sequences.iter().copied());
    });
}

fn expression(from: &mut Reader<'_>) -> Result<StoredExpr> {
    Ok(StoredExpr {
        text: from.string(TEXT)?,
        columns: from.positions(POSITION)?,
        sequences: from.numbers(OF_SEQUENCE)?,
    })
}

fn put_index(index: &IndexDef, out: &mut Writer) {
    out.number(OID, index.oid);
    out.string(NAME, &index.name);
    out.flag(UNIQUE, index.unique);
    out.flag(CONSTRAINT, index.constraint);
    for column in &index.columns {
        out.list(INDEX_COLUMN, |out| {
            out.number(POSITION, column.position as u32);
            out.flag(DESCENDING, column.descending);
            out.flag(NULLS_FIRST, column.nulls_first);
        });
    }
}

fn index(from: &mut Reader<'_>) -> Result<IndexDef> {
    Ok(IndexDef {
        oid: from.number(OID)?,
        name: from.string(NAME)?,
        unique: from.flag(UNIQUE),
        constraint: from.flag(CONSTRAINT),
        columns: from.lists(INDEX_COLUMN, |from| {
            Ok(IndexColumn {
                position: from.number(POSITION)? as usize,
                descending: from.flag(DESCENDING),
                nulls_first: from.flag(NULLS_FIRST),
            })
        })?,
    })
}

fn put_foreign(key: &ForeignKey, out: &mut Writer) {
    out.number(OID, key.oid);
    out.string(NAME, &key.name);
    out.positions(POSITION, &key.columns);
    out.number(OF_TABLE, key.parent);
    out.positions(PARENT_POSITION, &key.parent_columns);
    out.numbers(OF_INDEX, key.index);
    out.number(ON_DELETE, key.on_delete as u32);
    out.number(ON_UPDATE, key.on_update as u32);
    out.flag(MATCH_FULL, key.match_full);
    out.flag(NOT_VALID, key.not_valid);
}

fn foreign(from: &mut Reader<'_>) -> Result<ForeignKey> {
    Ok(ForeignKey {
        oid: from.number(OID)?,
        name: from.string(NAME)?,
        columns: from.positions(POSITION)?,
        parent: from.number(OF_TABLE)?,
        parent_columns: from.positions(PARENT_POSITION)?,
        index: from.optional(OF_INDEX)?,
        on_delete: from.choice(ON_DELETE, &Reaction::ALL)?.unwrap_or_default(),
        on_update: from.choice(ON_UPDATE, &Reaction::ALL)?.unwrap_or_default(),
        match_full: from.flag(MATCH_FULL),
        not_valid: from.flag(NOT_VALID),
    })
}

fn index_name(from: &mut Reader<'_>) -> Result<IndexName> {
    Ok(IndexName {
        oid: from.number(OID)?,
        name: from.string(NAME)?,
        table: from.number(OF_TABLE)?,
    })
}

fn put_sequence(sequence: &SequenceDef, out: &mut Writer) {
    out.number(TYPE, sequence.kind.oid());
    out.integer(START, sequence.start);
    out.integer(INCREMENT, sequence.increment);
    out.integer(MIN, sequence.min);
    out.integer(MAX, sequence.max);
    out.flag(CYCLES, sequence.cycles);
    if let Some((table, position)) = sequence.owner {
        out.number(OF_TABLE, table);
        out.number(POSITION, position as u32);
    }
    out.number(COUNTER, sequence.counter);
    out.integer(ORIGIN, sequence.origin.value);
    out.flag(ORIGIN_USED, sequence.origin.used);
}

fn sequence(from: &mut Reader<'_>) -> Result<SequenceDef> {
    Ok(SequenceDef {
        oid: from.number(OID)?,
        name: from.string(NAME)?,
        kind: kind(from)?,
        start: from.integer(START)?,
        increment: Some(from.integer(INCREMENT)?)
            .filter(|&step| step != 0)
            .ok_or_else(malformed)?,
        min: from.integer(MIN)?,
        max: from.integer(MAX)?,
        cycles: from.flag(CYCLES),
        owner: from.optional(OF_TABLE)?.zip(from.positions(POSITION)?.pop()),
        counter: from.number(COUNTER)?,
        origin: Position { value: from.integer(ORIGIN)?, used: from.flag(ORIGIN_USED) },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn simple() -> TableDef {
        let column = ColumnDef::new("a".into(), Type { kind: Kind::Varchar, modifier: Some(9) });
        TableDef {
            oid: 16_384,
            name: "t".into(),
            columns: vec![ColumnDef { not_null: true, ..column }],
            key: Some(PrimaryKey { name: "k".into(), columns: vec![0] }),
            ..TableDef::default()
        }
    }

    #[test]
    fn the_bytes_of_a_record_do_not_change() {
        let bytes = b"\x01\x1e\x03\x03\x80\x80\x01\x04\x01t\
                      \x05\x0c\x04\x01a\x06\x02\x93\x08\x07\x01\x09\x08\x00\
                      \x09\x06\x04\x01k\x0a\x01\x00";
        assert_eq!(Record::Table(simple()).encode(), bytes);
        assert_eq!(Record::decode(bytes).unwrap(), Record::Table(simple()));
    }

    #[test]
    fn every_attribute_reads_back() {
        let (mut table, name) = (simple(), || "n".to_owned());
        let expr = StoredExpr { text: "$1".into(), columns: vec![0], sequences: vec![7, 8] };
        table.columns.push(ColumnDef {
            not_null: true,
            not_null_name: name(),
            dropped: true,
            default: Some(expr.clone()),
            identity: Some(Identity::ByDefault),
            missing: Some(Vec::new()),
            owns: vec![7],
            ..ColumnDef::new(name(), Kind::Int4.into())
        });
        let columns = vec![IndexColumn { position: 1, descending: true, nulls_first: true }];
        table.indexes =
            vec![IndexDef { oid: 2, name: name(), unique: true, constraint: true, columns }];
        table.checks = vec![CheckDef { name: name(), condition: expr, not_valid: true }];
        table.foreign_keys = vec![ForeignKey {
            oid: 3,
            name: name(),
            columns: vec![1, 0],
            parent: 4,
            parent_columns: vec![5, 6],
            index: Some(9),
            on_delete: Reaction::SetDefault,
            on_update: Reaction::Restrict,
            match_full: true,
            not_valid: true,
        }];
        table.children = vec![10, 11];
        let sequence = SequenceDef {
            min: i64::MIN,
            increment: -3,
            cycles: true,
            owner: Some((1, 2)),
            counter: 5,
            origin: Position { value: -4, used: true },
            ..SequenceDef::new(name(), Kind::Int8)
        };
        let index = IndexName { oid: 1, name: name(), table: 2 };
        for record in [Record::Table(table), Record::Sequence(sequence), Record::Index(index)] {
            assert_eq!(Record::decode(&record.encode()).unwrap(), record);
        }
    }

    #[test]
    fn an_unknown_attribute_is_refused() {
        assert_eq!(Record::decode(b"\x01\x02\x7f\x00").unwrap_err().code().as_str(), "0A000");
    }
}
