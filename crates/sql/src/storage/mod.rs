//! How rows and keys lie in the store, and how they get there in bulk.
//!
//! The encodings here are lasting formats. `docs/sql.md` describes them.

mod insert;
pub(crate) mod key;
pub(crate) mod row;
mod row_id;
mod sort;
pub(crate) mod varint;

pub(crate) use insert::{
    Inserter, LOADER_BYTES, check_not_null, describe_key, duplicate_key, row_key,
};
pub(crate) use row_id::{RowIdSource, RowIds};
pub(crate) use sort::{Found, HashTable, Probe, Sorter};

/// A table of the store, used as a map from bytes to bytes.
pub(crate) type Tree = quietline::Table<Vec<u8>, Vec<u8>>;
