//! The hidden keys of tables that have no primary key.
//!
//! An id is an epoch, raised durably each time the engine opens, and a counter that starts again
//! with it. So no id is ever used twice, and handing one out needs no disk.

use std::ops::Range;
use std::sync::Arc;

use quietline_sync::Padded;
use quietline_sync::atomic::{AtomicU64, Ordering};

/// Ids in a range: many leaves' worth, so that two sessions seldom insert into the same leaf.
const RANGE_LEN: u64 = 1 << 16;

pub(crate) struct RowIdSource {
    epoch: u32,
    next: Padded<AtomicU64>,
}

impl RowIdSource {
    pub fn new(epoch: u32) -> Self {
        Self { epoch, next: Padded::new(AtomicU64::new(0)) }
    }
}

/// One session's range. Its ids ascend.
pub(crate) struct RowIds {
    source: Arc<RowIdSource>,
    range: Range<u64>,
}

impl RowIds {
    pub fn new(source: Arc<RowIdSource>) -> Self {
        Self { source, range: 0..0 }
    }

    /// Moves the range out, to lend it to a job. If it never comes back, another is taken.
    pub fn lend(&mut self) -> Self {
        Self { source: self.source.clone(), range: std::mem::take(&mut self.range) }
    }

    #[inline]
    pub fn put_next(&mut self, key: &mut Vec<u8>) {
        if self.range.is_empty() {
            let start = self.source.next.fetch_add(RANGE_LEN, Ordering::Relaxed);
            self.range = start..start + RANGE_LEN;
        }
        key.extend_from_slice(&self.source.epoch.to_be_bytes());
        key.extend_from_slice(&self.range.start.to_be_bytes());
        self.range.start += 1;
    }
}
