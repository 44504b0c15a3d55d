//! The handle of a table.

use std::fmt;
use std::marker::PhantomData;

use crate::directory::SharedHandle;

/// An ordered map from `K` to `V`, to be read and written through a snapshot or a transaction.
///
/// It stays good when the table is emptied or reloaded. Once the table is dropped it gives
/// [`Error::NoSuchTable`](crate::Error::NoSuchTable), even if another takes the name.
pub struct Table<K, V> {
    pub(crate) handle: SharedHandle,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Table<K, V> {
    pub(crate) fn new(handle: SharedHandle) -> Table<K, V> {
        Table { handle, types: PhantomData }
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        &self.handle.name
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Table<K, V> {
        Table::new(self.handle.clone())
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name()).finish()
    }
}
