//! The undo pages that wait for the horizon to pass them.
//!
//! A few thousand are kept in exact order. A huge transaction or an old snapshot can leave any number
//! more, so those are kept by groups of 64 blocks, which ripen together and take three bits a page.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::TxId;
use super::undo_space::UndoPage;

/// 64 KiB of entries, for 32 MiB of undo.
const MAX_EXACT: usize = if cfg!(test) { 16 } else { 4096 };

#[derive(Default)]
pub(super) struct Retired {
    exact: BinaryHeap<Reverse<UndoPage>>,
    groups: Vec<Group>,
    in_groups: usize,
    /// The group that last had a ripe page, where the next search starts.
    cursor: usize,
    /// No group ripens before the horizon has passed this.
    earliest: TxId,
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// The highest id in any of its pages.
    last_id: TxId,
    blocks: u64,
    need_cleaning: u64,
}

impl Retired {
    pub(super) fn len(&self) -> usize {
        self.exact.len() + self.in_groups
    }

    pub(super) fn push(&mut self, page: UndoPage) {
        if self.exact.len() < MAX_EXACT {
            return self.exact.push(Reverse(page));
        }
        let (index, bit) = (page.block as usize / 64, page.block % 64);
        if index >= self.groups.len() {
            self.groups.resize(index + 1, Group::default());
        }
        let group = &mut self.groups[index];
        group.last_id = group.last_id.max(page.last_id);
        group.blocks |= 1 << bit;
        group.need_cleaning |= u64::from(page.needs_cleaning) << bit;
        self.earliest = self.earliest.min(group.last_id);
        self.in_groups += 1;
    }

    /// Takes a page that the horizon has passed.
    pub(super) fn take_ripe(&mut self, horizon: TxId) -> Option<UndoPage> {
        self.take_from_group(horizon).or_else(|| {
            self.exact.peek().filter(|Reverse(page)| page.last_id < horizon)?;
            self.exact.pop().map(|Reverse(page)| page)
        })
    }

    fn take_from_group(&mut self, horizon: TxId) -> Option<UndoPage> {
        if self.in_groups == 0 || self.earliest >= horizon {
            return None;
        }
        let around = (self.cursor..self.groups.len()).chain(0..self.cursor);
        let mut waiting = around.filter(|&index| self.groups[index].blocks != 0);
        let Some(index) = waiting.find(|&index| self.groups[index].last_id < horizon) else {
            self.earliest = horizon;
            return None;
        };
        let group = &mut self.groups[index];
        let bit = group.blocks.trailing_zeros();
        let mut page = UndoPage::closed(index as u32 * 64 + bit, group.last_id);
        page.needs_cleaning = group.need_cleaning >> bit & 1 != 0;
        group.blocks &= !(1 << bit);
        group.need_cleaning &= group.blocks;
        (self.cursor, self.in_groups) = (index, self.in_groups - 1);
        Some(page)
    }
}
