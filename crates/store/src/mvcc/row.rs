//! The header of a row version, in a leaf or in an undo record.
//!
//! The first word is the writer's id. The second holds, from the low end, the undo pointer
//! (42 bits), the length of what follows the header (11), and flags (11, of which 8 are spare).
//! In a leaf the payload may be longer than header and value: a row keeps its room until its writer
//! ends, so a rollback never needs space.

use super::TxId;
use super::undo::UndoPtr;
use crate::tree::overflow::Overflow;
use crate::tree::{Bytes, MAX_ENTRY};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) writer: TxId,
    /// The record that holds the version before. A bulk-loaded row has none.
    pub(crate) undo: UndoPtr,
    pub(crate) len: u16,
    pub(crate) flags: u16,
}

impl Row {
    pub(crate) const LEN: usize = 16;

    /// The row does not exist in this version.
    pub(crate) const DELETED: u16 = 1;
    /// This version only locks the row: it repeats the one before.
    pub(crate) const LOCKED: u16 = 1 << 1;
    /// What follows the header is an [`Overflow`].
    pub(crate) const OVERFLOW: u16 = 1 << 2;

    /// The version before a row's first.
    pub(crate) const ABSENT: Row =
        Row { writer: TxId::NONE, undo: UndoPtr::NULL, len: 0, flags: Row::DELETED };

    /// `offset` is a multiple of eight.
    #[inline]
    pub(crate) fn read(bytes: impl Bytes, offset: usize) -> Row {
        let word = bytes.word(offset / 8 + 1);
        Row {
            writer: TxId(bytes.word(offset / 8)),
            undo: UndoPtr::from_bits(word),
            len: (word >> UndoPtr::BITS) as u16 & 0x7ff,
            flags: (word >> (UndoPtr::BITS + 11)) as u16,
        }
    }

    /// Reads the header, and replaces the contents of `value` with what follows it.
    #[inline]
    pub(crate) fn read_with(bytes: impl Bytes, offset: usize, value: &mut Vec<u8>) -> Row {
        let row = Row::read(bytes, offset);
        value.clear();
        bytes.append(offset + Row::LEN, row.len.into(), value);
        row
    }

    pub(crate) fn to_bytes(self) -> [u8; Row::LEN] {
        let rest = u64::from(self.len) | u64::from(self.flags) << 11;
        (u128::from(self.writer.0) | u128::from(self.undo.bits() | rest << UndoPtr::BITS) << 64)
            .to_le_bytes()
    }

    #[inline]
    pub(crate) fn is(self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// The large value that `stored`, the bytes after this header, refer to.
    #[inline]
    pub(crate) fn overflow(self, stored: &[u8]) -> Option<Overflow> {
        self.is(Row::OVERFLOW).then(|| Overflow::from_bytes(stored))
    }

    /// Whether the value can stay in the leaf.
    pub(crate) fn fits_inline(key: &[u8], value: &[u8]) -> bool {
        key.len() + Row::LEN + value.len() <= MAX_ENTRY
    }
}

const _: () = assert!(crate::MAX_KEY_LEN + Row::LEN + Overflow::LEN <= MAX_ENTRY);
