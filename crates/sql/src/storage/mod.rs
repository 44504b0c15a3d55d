//! How rows and keys lie in the store, and how they are sorted.
//!
//! The encodings here are lasting formats. `docs/format.md` describes them.

pub(crate) mod key;
pub(crate) mod row;
mod row_id;
mod sort;
pub(crate) mod varint;

pub(crate) use row_id::{RowIdSource, RowIds};
pub(crate) use sort::{Found, HashTable, Probe, Sorter};

/// A table of the store, used as a map from bytes to bytes.
pub(crate) type Tree = quietline::Table<Vec<u8>, Vec<u8>>;
