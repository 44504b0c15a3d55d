//! The rows of the library workloads: the key again, a count of updates, and random filler.

use anyhow::{Result, bail, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub(super) type Row = [u8; 100];

/// A row as it is loaded. Its filler does not compress.
pub(super) fn new(key: u64) -> Row {
    let mut row = [0; 100];
    row[..8].copy_from_slice(&key.to_le_bytes());
    SmallRng::seed_from_u64(key).fill_bytes(&mut row[16..]);
    row
}

/// Checks what a store returned for `key`.
#[inline]
pub(super) fn check(key: u64, found: Option<&[u8]>) -> Result<&Row> {
    match found.map(<&Row>::try_from) {
        Some(Ok(row)) if row[..8] == key.to_le_bytes() => Ok(row),
        _ => bail!("the row of key {key} is missing or wrong"),
    }
}

/// Checks a row, and returns it with one more update counted.
pub(super) fn updated(key: u64, found: Option<&[u8]>) -> Result<Row> {
    let mut row = *check(key, found)?;
    let updates = updates(&row) + 1;
    row[8..16].copy_from_slice(&updates.to_le_bytes());
    Ok(row)
}

#[inline]
fn updates(row: &Row) -> u64 {
    u64::from_le_bytes(row.as_chunks().0[1])
}

/// Checks that a scan returns consecutive rows, and sums their counters.
pub(super) struct Tally {
    next: u64,
    updates: u64,
}

impl Tally {
    pub fn new(first: u64) -> Self {
        Self { next: first, updates: 0 }
    }

    #[inline]
    pub fn add(&mut self, value: &[u8]) -> Result<()> {
        self.updates += updates(check(self.next, Some(value))?);
        self.next += 1;
        Ok(())
    }

    pub fn finish(self, end: u64) -> Result<u64> {
        ensure!(self.next == end, "a scan up to key {end} ended at {}", self.next);
        Ok(self.updates)
    }
}
