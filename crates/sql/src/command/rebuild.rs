//! Rebuilds a table in the order of its new primary key.
//!
//! Rows are often in that order already, so they are first streamed straight into a new tree. At
//! the first that is not, the tree is discarded and they go through a sort. A row's bytes do not
//! depend on its key, so they are never decoded.

use futures_lite::future::yield_now;
use quietline::{Database, Transaction};

use crate::catalog::{PrimaryKey, Table};
use crate::error::{Error, Result, error};
use crate::memory::Account;
use crate::storage::{LOADER_BYTES, Sorter, describe_key, row, row_key};

/// Rows between the points at which the job can be cancelled.
const ROWS_PER_TURN: u64 = 1 << 16;

/// The transaction holds the table's exclusive lock. Blocks on files.
pub(super) async fn rebuild(
    db: &Database,
    tx: &mut Transaction,
    table: &Table,
    account: &Account,
) -> Result<()> {
    let _loader = account.reserve(LOADER_BYTES)?;
    let key = table.def.key.as_ref().expect("the table has been given a key");
    let mut loader = tx.loader(&table.tree)?;
    let streamed = scan(tx, table, key, account, |key, row| match loader.push(key, row) {
        Err(quietline::Error::OutOfOrder) => Ok(false),
        pushed => Ok(pushed.map(|()| true)?),
    });
    if streamed.await? {
        return Ok(tx.finish_load(loader)?);
    }
    drop(loader);

    let mut sorter = Sorter::new(None, account.reservation());
    scan(tx, table, key, account, |key, row| sorter.push(key, row, Some(db))).await?;
    sorter.finish(Some(db)).await?;
    let mut loader = tx.loader(&table.tree)?;
    loop {
        if sorter.is_drained() {
            yield_now().await;
            sorter.refill()?;
        }
        let Some((encoded, row)) = sorter.peek() else { return Ok(tx.finish_load(loader)?) };
        match loader.push(encoded, row) {
            Err(quietline::Error::OutOfOrder) => return Err(duplicated(table, key, row)),
            pushed => pushed?,
        }
        sorter.advance();
    }
}

/// Visits each row with its new key, until `visit` returns false. Returns whether it saw them all.
async fn scan(
    tx: &mut Transaction,
    table: &Table,
    key: &PrimaryKey,
    account: &Account,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
) -> Result<bool> {
    let (mut rows, mut encoded, mut count) = (tx.range(&table.tree, ..), Vec::new(), 0);
    let mut longest = account.reservation();
    while let Some((_, row)) = rows.next_ref()? {
        longest.resize(row.len().max(longest.bytes()))?;
        for &position in &key.columns {
            if row::nth(row, position)?.is_none() {
                let (table, column) = (&table.def.name, &table.def.columns[position].name);
                return Err(error!(
                    NOT_NULL_VIOLATION,
                    "column \"{column}\" of relation \"{table}\" contains null values"
                )
                .with_table(table)
                .with_column(column));
            }
        }
        encoded.clear();
        row_key(&table.def, key, row, &mut encoded)?;
        if !visit(&encoded, row)? {
            return Ok(false);
        }
        count += 1;
        if count % ROWS_PER_TURN == 0 {
            yield_now().await;
        }
    }
    Ok(true)
}

fn duplicated(table: &Table, key: &PrimaryKey, row: &[u8]) -> Error {
    error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", key.name)
        .with_detail(format!("Key {} is duplicated.", describe_key(&table.def, key, row)))
        .with_table(&table.def.name)
        .with_constraint(&key.name)
}
