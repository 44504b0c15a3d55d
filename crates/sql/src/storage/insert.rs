//! Adds encoded rows to a table, checking its constraints.

use quietline::{Loader, Transaction};

use super::{RowIds, key, row};
use crate::catalog::{PrimaryKey, Table, TableDef};
use crate::error::{Error, Result, error};
use crate::memory::Reservation;
use crate::syntax::quote;
use crate::types::{Kind, display, trim_padding};

/// What the store's loader holds: a batch of pages, and a node for each level.
pub(crate) const LOADER_BYTES: usize = 640 << 10;

type RowLoader = Loader<Vec<u8>, Vec<u8>>;

/// The one way into a table, for `INSERT` and `COPY`.
#[derive(Default)]
pub(crate) struct Inserter {
    key: Vec<u8>,
    /// While this is present, the calls block on files.
    loader: Option<Box<(RowLoader, Reservation)>>,
}

impl Inserter {
    /// Builds the table bottom-up from the rows that follow, if it is empty and the memory can be
    /// spared. The transaction must have created or truncated it. Blocks, and so does every call up
    /// to [`Self::end_load`].
    pub fn begin_load(
        &mut self,
        tx: &mut Transaction,
        table: &Table,
        mut memory: Reservation,
    ) -> Result<()> {
        if tx.range(&table.tree, ..).next_ref()?.is_none() && memory.resize_if_spare(LOADER_BYTES) {
            self.loader = Some(Box::new((tx.loader(&table.tree)?, memory)));
        }
        Ok(())
    }

    pub fn end_load(&mut self, tx: &mut Transaction) -> Result<()> {
        Ok(self.loader.take().map_or(Ok(()), |loader| tx.finish_load(loader.0))?)
    }

    pub fn discard_load(&mut self) {
        self.loader = None;
    }

    #[inline]
    pub async fn insert(
        &mut self,
        tx: &mut Transaction,
        table: &Table,
        ids: &mut RowIds,
        row: &[u8],
    ) -> Result<()> {
        check_not_null(&table.def, row)?;
        self.key.clear();
        match &table.def.key {
            Some(key) => row_key(&table.def, key, row, &mut self.key)?,
            None => ids.put_next(&mut self.key),
        }
        if let Some(loader) = &mut self.loader {
            match loader.0.push(&self.key[..], row) {
                // The sorted start stays, and the other rows go in one by one.
                Err(quietline::Error::OutOfOrder) => self.end_load(tx)?,
                pushed => return Ok(pushed?),
            }
        }
        match tx.insert_async(&table.tree, &self.key[..], row).await? {
            true => Ok(()),
            false => Err(duplicate_key(&table.def, row)),
        }
    }
}

/// Appends the primary key of a row that has passed [`check_not_null`].
#[inline]
pub(crate) fn row_key(
    def: &TableDef,
    key: &PrimaryKey,
    row: &[u8],
    out: &mut Vec<u8>,
) -> Result<()> {
    for &position in &key.columns {
        let kind = def.columns[position].ty.kind;
        let value = row::value(row::nth(row, position)?, kind);
        let text = value.as_bytes();
        let len = out.len() + if kind == Kind::Bpchar { trim_padding(text) } else { text }.len();
        if len > quietline::MAX_KEY_LEN {
            return Err(quietline::Error::KeyTooLong { len }.into());
        }
        key::put_column(&value, kind, out);
    }
    Ok(())
}

#[inline]
pub(crate) fn check_not_null(def: &TableDef, row: &[u8]) -> Result<()> {
    let checked = def.columns.iter().rposition(|column| column.not_null).map_or(0, |last| last + 1);
    let mut rest = row;
    for column in &def.columns[..checked] {
        if row::take(&mut rest)?.is_none() && column.not_null {
            let (table, column) = (&def.name, &column.name);
            let values = describe_values(def, 0..def.columns.len(), row);
            return Err(error!(
                NOT_NULL_VIOLATION,
                "null value in column \"{column}\" of relation \"{table}\" violates not-null constraint"
            )
            .with_detail(format!("Failing row contains ({values})."))
            .with_table(table)
            .with_column(column));
        }
    }
    Ok(())
}

#[cold]
pub(crate) fn duplicate_key(def: &TableDef, row: &[u8]) -> Error {
    let Some(key) = &def.key else {
        return error!(DATA_CORRUPTED, "a row id of table \"{}\" is already in use", def.name);
    };
    error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{}\"", key.name)
        .with_detail(format!("Key {} already exists.", describe_key(def, key, row)))
        .with_table(&def.name)
        .with_constraint(&key.name)
}

/// Gives `(a, b)=(1, 2)`.
pub(crate) fn describe_key(def: &TableDef, key: &PrimaryKey, row: &[u8]) -> String {
    let names: Vec<_> = key.columns.iter().map(|&at| quote(&def.columns[at].name)).collect();
    format!("({})=({})", names.join(", "), describe_values(def, key.columns.iter().copied(), row))
}

fn describe_values(def: &TableDef, positions: impl Iterator<Item = usize>, row: &[u8]) -> String {
    let describe = |position: usize| {
        let kind = def.columns[position].ty.kind;
        display(kind, &row::value(row::nth(row, position).unwrap_or_default(), kind))
    };
    positions.map(describe).collect::<Vec<_>>().join(", ")
}
