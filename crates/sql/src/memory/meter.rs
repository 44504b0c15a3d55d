//! Counts many small pieces of memory under one reservation, at the cost of an add and a compare.

use std::cell::{Cell, RefCell};

use super::{Account, Reservation};
use crate::error::Result;

/// The reservation grows by multiples of this.
const GRAIN: usize = 2 << 10;

/// Its reservation follows the highest count, until it is told to [`settle`](Self::settle).
pub(crate) struct Meter {
    counted: Cell<usize>,
    covered: Cell<usize>,
    /// The part of the count that is given back at [`Self::end_passing`].
    passing: Cell<usize>,
    reservation: RefCell<Reservation>,
}

impl Meter {
    pub fn new(account: &Account) -> Self {
        Self {
            counted: 0.into(),
            covered: 0.into(),
            passing: 0.into(),
            reservation: account.reservation().into(),
        }
    }

    /// Counts bytes that are about to be allocated.
    #[inline]
    pub fn claim(&self, bytes: usize) -> Result<()> {
        let total = self.counted.get().saturating_add(bytes);
        if total > self.covered.get() {
            self.cover(total)?;
        }
        self.counted.set(total);
        Ok(())
    }

    /// Counts bytes that serve only to make something else, such as a planner's trees.
    pub fn claim_passing(&self, bytes: usize) -> Result<()> {
        self.claim(bytes).map(|()| self.passing.set(self.passing.get() + bytes))
    }

    pub fn end_passing(&self) {
        self.release(self.passing.take());
    }

    #[cold]
    fn cover(&self, total: usize) -> Result<()> {
        let covered = total.checked_next_multiple_of(GRAIN).unwrap_or(total);
        self.reservation.borrow_mut().resize(covered)?;
        self.covered.set(covered);
        Ok(())
    }

    #[inline]
    pub fn counted(&self) -> usize {
        self.counted.get()
    }

    /// Stops counting bytes that were claimed, and have been freed.
    #[inline]
    pub fn release(&self, bytes: usize) {
        self.counted.set(self.counted.get().saturating_sub(bytes));
    }

    /// Makes room for `more` items, and counts what that takes.
    #[inline]
    pub fn room<T>(&self, items: &mut Vec<T>, more: usize) -> Result<()> {
        if items.capacity() - items.len() >= more { Ok(()) } else { self.enlarge(items, more) }
    }

    #[cold]
    fn enlarge<T>(&self, items: &mut Vec<T>, more: usize) -> Result<()> {
        if items.is_empty() {
            self.release(std::mem::take(items).capacity() * size_of::<T>());
        }
        // The old items and their copy exist side by side.
        let old = items.capacity();
        let new = items.len().saturating_add(more).max(old + old / 2).max(8);
        self.claim(new.saturating_mul(size_of::<T>()))?;
        items.reserve_exact(new - items.len());
        self.release(old * size_of::<T>());
        Ok(())
    }

    /// Gives back what is reserved beyond both the count and `keep`.
    #[inline]
    pub fn settle(&self, keep: usize) {
        let covered = self.counted.get().max(keep);
        if covered < self.covered.get() {
            self.reservation.borrow_mut().shrink_to(covered);
            self.covered.set(covered);
        }
    }

    /// Another reservation on the same account.
    pub fn sibling(&self) -> Reservation {
        self.reservation.borrow().account().reservation()
    }

    /// A reservation of just what is counted.
    pub fn into_reservation(self) -> Reservation {
        self.settle(0);
        self.reservation.into_inner()
    }
}
