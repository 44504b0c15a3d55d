//! The reader-writer latch.

#[cfg(not(loom))]
mod api;
#[cfg(loom)]
#[path = "model.rs"]
mod api;
mod raw;

pub use api::{Latch, LatchReadGuard, LatchWriteGuard};
pub use raw::RawLatch;
