//! What a transaction has done to the catalog and not yet committed.

use super::Relation;

/// An upper bound on what a change takes here and in the store, without its table.
const CHANGE_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Pending {
    /// Oldest first. `None` is a drop.
    changes: Vec<(String, Option<Relation>)>,
    /// The oids of the tables that were created or truncated, oldest first.
    fresh: Vec<u32>,
    /// Counts every change of `changes` in the session's life.
    edits: u64,
    bytes: usize,
}

/// A point that [`Pending`] can go back to. The default is the start of the transaction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    changes: usize,
    fresh: usize,
    bytes: usize,
}

impl Pending {
    /// Zero if the session sees the catalog that all others see. Otherwise a number that the
    /// session never uses for another state of it.
    #[inline]
    pub fn revision(&self) -> u64 {
        if self.changes.is_empty() { 0 } else { self.edits }
    }

    pub fn find(&self, name: &str) -> Option<Option<Relation>> {
        self.changes.iter().rfind(|(changed, _)| changed == name).map(|(_, now)| now.clone())
    }

    /// The last name that the transaction gave to a relation.
    pub fn name_of(&self, oid: u32) -> Option<&str> {
        let found =
            self.changes.iter().rfind(|(_, now)| now.as_ref().is_some_and(|r| r.oid() == oid));
        found.map(|(name, _)| name.as_str())
    }

    pub fn set(&mut self, name: &str, relation: Option<Relation>) {
        self.bytes += CHANGE_BYTES;
        if let Some(Relation::Table(table)) = &relation {
            self.bytes += table.bytes();
        }
        self.changes.push((name.into(), relation));
        self.edits += 1;
    }

    pub fn set_fresh(&mut self, oid: u32) {
        self.bytes += CHANGE_BYTES;
        self.fresh.push(oid);
    }

    /// An upper bound on its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the table was created or truncated after `since`.
    pub fn is_fresh(&self, oid: u32, since: Mark) -> bool {
        self.fresh[since.fresh..].contains(&oid)
    }

    pub fn mark(&self) -> Mark {
        Mark { changes: self.changes.len(), fresh: self.fresh.len(), bytes: self.bytes }
    }

    #[inline]
    pub fn go_back(&mut self, mark: Mark) {
        self.changes.truncate(mark.changes);
        self.fresh.truncate(mark.fresh);
        if std::mem::replace(&mut self.bytes, mark.bytes) > 0 && mark.bytes == 0 {
            (self.changes, self.fresh) = Default::default();
        }
        self.edits += 1;
    }
}
