//! Reads stored rows into slots.

use futures_lite::future::yield_now;
use quietline::{Range, Snapshot};

use super::slots::INLINE_BYTES;
use super::{KEPT_BYTES, KeyPart, Scan, Slots, range};
use crate::error::Result;
use crate::types::Value;

#[derive(Default)]
pub(super) struct Reader {
    key: Vec<u8>,
    row: Vec<u8>,
    /// Whether those are a row that the step found before it had to move to a worker.
    in_hand: bool,
    /// What has been claimed for the buffers that rows are read into, this one and a scan's own.
    claimed: usize,
}

impl Reader {
    /// Ends a statement, and returns the bytes that it had claimed.
    #[inline]
    pub fn release(&mut self) -> usize {
        if self.row.capacity() > KEPT_BYTES / 2 {
            self.row = Vec::new();
        }
        self.in_hand = false;
        std::mem::take(&mut self.claimed)
    }

    /// Reads the row with a whole key, and returns whether there is one.
    #[inline]
    pub async fn fetch(
        &mut self,
        view: &Snapshot,
        scan: &Scan,
        key: &[KeyPart],
        slots: &mut Slots,
    ) -> Result<bool> {
        self.in_hand = self.in_hand
            || (range::whole_key(key, slots, &mut self.key)?
                && view
                    .get_ref_async(&scan.table.tree, &self.key[..], &mut self.row)
                    .await?
                    .is_some());
        self.load_in_hand(scan, slots)
    }

    /// Reads the next row of a range, and returns whether there is one.
    #[inline]
    pub async fn next(
        &mut self,
        range: &mut Range<Vec<u8>, Vec<u8>>,
        backward: bool,
        scan: &Scan,
        slots: &mut Slots,
    ) -> Result<bool> {
        if self.in_hand {
            return self.load_in_hand(scan, slots);
        }
        let found = if backward {
            range.next_back_ref_async().await?
        } else {
            range.next_ref_async().await?
        };
        let Some((key, row)) = found else { return Ok(false) };
        self.cover(row.len(), slots)?;
        let loaded = load(scan, key, row, slots);
        if loaded.is_err() && slots.is_out_of_patience() {
            // The range has moved on, and will not return this row again.
            self.cover(2 * row.len(), slots).inspect_err(|_| slots.set_patience(usize::MAX))?;
            Box::pin(self.take_in_hand(key, row)).await;
        }
        loaded.map(|()| true)
    }

    async fn take_in_hand(&mut self, key: &[u8], row: &[u8]) {
        (self.key, self.row, self.in_hand) = (key.to_vec(), Vec::with_capacity(row.len()), true);
        for piece in row.chunks(INLINE_BYTES) {
            self.row.extend_from_slice(piece);
            yield_now().await;
        }
    }

    #[inline]
    fn load_in_hand(&mut self, scan: &Scan, slots: &mut Slots) -> Result<bool> {
        if self.in_hand {
            self.cover(self.row.len(), slots)?;
            load(scan, &self.key, &self.row, slots)?;
        }
        Ok(std::mem::take(&mut self.in_hand))
    }

    #[inline]
    fn cover(&mut self, bytes: usize, slots: &Slots) -> Result<()> {
        if bytes > self.claimed {
            slots.meter.claim(bytes - self.claimed)?;
            self.claimed = bytes;
        }
        Ok(())
    }
}

#[inline]
fn load(scan: &Scan, key: &[u8], row: &[u8], slots: &mut Slots) -> Result<()> {
    slots.load(&scan.loads, row)?;
    let Some(stored) = scan.stored else { return Ok(()) };
    slots.set(stored.key, &Value::bytes(key))?;
    slots.set(stored.row, &Value::bytes(row))
}
