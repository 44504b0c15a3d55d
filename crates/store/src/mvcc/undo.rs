//! Undo records: what each write replaced, and what it leaves to clean up.
//!
//! Records fill a page from the front, each on a multiple of eight, until a zero word.
//!
//! | Word | From the low end |
//! |---|---|
//! | 0 | the transaction's id |
//! | 1 | its record before this one (48 bits); flags (16) |
//! | 2 | the tree's file (32); the lengths of the key (16) and of the payload (16) |
//! | 3 | the number of the write in its transaction (48); the length of the new key (16) |
//!
//! The payload, the key and the new key follow. The payload is the old version, header and all.

use quietline_pool::{Exclusive, FileId, PageId};

use super::TxId;
use super::row::Row;
use crate::edit::{Edit, Pen};
use crate::files::UNDO;
use crate::pages::{KIND_OFFSET, KIND_WORD, Kind, PAGE_SIZE, Pages, damaged};
use crate::tree::{Bytes, Chain, part};
use crate::wait::Attempt;

pub(crate) const FIRST_OFFSET: usize = KIND_OFFSET + 8;
const HEADER_LEN: usize = 32;

/// A block of the undo file (32 bits) and an offset in words (10 bits).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct UndoPtr(u64);

impl UndoPtr {
    pub(crate) const NULL: UndoPtr = UndoPtr(0);
    pub(super) const BITS: u32 = 42;

    pub(crate) fn new(block: u32, offset: usize) -> UndoPtr {
        UndoPtr(u64::from(block) | (offset as u64 / 8) << 32)
    }

    #[inline]
    pub(super) fn from_bits(word: u64) -> UndoPtr {
        UndoPtr(word & ((1 << UndoPtr::BITS) - 1))
    }

    pub(super) fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn page(self) -> PageId {
        PageId::new(UNDO, self.0 as u32)
    }

    fn offset(self) -> usize {
        (self.0 >> 32) as usize * 8
    }
}

/// The header of an undo record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Undo {
    pub(crate) at: UndoPtr,
    pub(crate) tx: TxId,
    pub(crate) before: UndoPtr,
    pub(crate) flags: u16,
    pub(crate) file: FileId,
    /// Counts the transaction's records from 1. Views and savepoints are positions in this count.
    pub(crate) number: u64,
    key_len: u16,
    payload_len: u16,
    new_key_len: u16,
}

/// What follows a record's header.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contents<'a> {
    pub(crate) payload: [&'a [u8]; 2],
    pub(crate) key: &'a [u8],
    pub(crate) new_key: &'a [u8],
}

impl Contents<'_> {
    pub(crate) fn record_len(&self) -> usize {
        let len =
            self.payload[0].len() + self.payload[1].len() + self.key.len() + self.new_key.len();
        (HEADER_LEN + len).next_multiple_of(8)
    }
}

impl Undo {
    /// The record is not a row's: its payload is the [`Chain`] of a large value being written.
    pub(crate) const CHAIN: u16 = 1;
    /// The write left a tombstone.
    pub(crate) const TOMBSTONE: u16 = 1 << 1;
    /// The write made the old version's large value obsolete.
    pub(crate) const OBSOLETES: u16 = 1 << 2;
    /// The write deleted the row in order to give it the new key.
    pub(crate) const MOVED: u16 = 1 << 3;
    /// The write has been rolled back.
    pub(crate) const UNDONE: u16 = 1 << 4;
    /// The cleaner has freed the record's large value.
    pub(crate) const FREED: u16 = 1 << 5;

    pub(crate) fn new(
        at: UndoPtr,
        tx: TxId,
        before: UndoPtr,
        number: u64,
        file: FileId,
        flags: u16,
    ) -> Undo {
        Undo { at, tx, before, flags, file, number, key_len: 0, payload_len: 0, new_key_len: 0 }
    }

    pub(crate) fn is(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Survives any bytes.
    #[inline]
    pub(crate) fn read(page: impl Bytes, at: UndoPtr) -> Undo {
        let [tx, link, target, place] =
            [0, 1, 2, 3].map(|index| page.word(at.offset() / 8 + index));
        Undo {
            at,
            tx: TxId(tx),
            before: UndoPtr::from_bits(link),
            flags: (link >> 48) as u16,
            file: FileId(target as u32),
            key_len: (target >> 32) as u16 & 0x7ff,
            payload_len: (target >> 48) as u16 & 0x7ff,
            number: place & ((1 << 48) - 1),
            new_key_len: (place >> 48) as u16 & 0x7ff,
        }
    }

    /// What `read` makes of the record at `at`, which `tx` must have written.
    #[inline]
    pub(crate) fn fetch<T>(
        pages: &Pages,
        tx: TxId,
        at: UndoPtr,
        mut read: impl FnMut(&Undo, quietline_pool::Page<'_>) -> T,
    ) -> Attempt<(Undo, T)> {
        let (undo, result, kind) = pages.read(at.page(), |page| {
            let undo = Undo::read(page, at);
            (undo, read(&undo, page), page.word(KIND_WORD))
        })?;
        if kind != Kind::Undo as u64 || undo.tx != tx {
            return Err(damaged(at.page(), "an undo record that a row refers to is not there"));
        }
        Ok((undo, result))
    }

    /// The records of a copy of a page.
    pub(crate) fn all(page: &[u8], block: u32) -> impl Iterator<Item = Undo> {
        let at = move |offset| {
            (offset + HEADER_LEN <= PAGE_SIZE)
                .then(|| Undo::read(page, UndoPtr::new(block, offset)))
        };
        let next = move |undo: &Undo| {
            at((undo.new_key_offset() + usize::from(undo.new_key_len)).next_multiple_of(8))
        };
        std::iter::successors(at(FIRST_OFFSET), next).take_while(|undo| undo.tx != TxId::NONE)
    }

    pub(crate) fn payload_offset(&self) -> usize {
        self.at.offset() + HEADER_LEN
    }

    fn key_offset(&self) -> usize {
        self.payload_offset() + usize::from(self.payload_len)
    }

    fn new_key_offset(&self) -> usize {
        self.key_offset() + usize::from(self.key_len)
    }

    pub(crate) fn old_row(&self, page: impl Bytes) -> Row {
        Row::read(page, self.payload_offset())
    }

    pub(crate) fn payload<'p>(&self, page: &'p [u8]) -> &'p [u8] {
        part(page, self.payload_offset(), self.payload_len.into())
    }

    pub(crate) fn key<'p>(&self, page: &'p [u8]) -> &'p [u8] {
        part(page, self.key_offset(), self.key_len.into())
    }

    /// Replaces the contents of `out` with the payload followed by the key; returns where they meet.
    pub(crate) fn copy_contents(&self, page: impl Bytes, out: &mut Vec<u8>) -> usize {
        out.clear();
        page.append(self.payload_offset(), usize::from(self.payload_len + self.key_len), out);
        self.payload_len.into()
    }

    pub(crate) fn new_key(&self, page: impl Bytes) -> Vec<u8> {
        let mut key = Vec::new();
        page.append(self.new_key_offset(), self.new_key_len.into(), &mut key);
        key
    }

    /// Writes the record at `self.at`. `scratch` is any buffer.
    pub(crate) fn write(
        &self,
        pen: &mut Pen<'_, '_>,
        contents: Contents<'_>,
        scratch: &mut Vec<u8>,
    ) {
        let Contents { payload, key, new_key } = contents;
        let payload_len = (payload[0].len() + payload[1].len()) as u64;
        let words = [
            self.tx.0,
            self.link_word(),
            u64::from(self.file.0) | (key.len() as u64) << 32 | payload_len << 48,
            self.number | (new_key.len() as u64) << 48,
        ];
        scratch.clear();
        scratch.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        [payload[0], payload[1], key, new_key]
            .iter()
            .for_each(|part| scratch.extend_from_slice(part));
        pen.write(self.at.offset(), scratch);
    }

    /// Adds a flag to the stored record, whose page `guard` latches.
    pub(crate) fn mark<'a>(&self, edit: &mut Edit<'a>, guard: Exclusive<'a>, flag: u16) {
        let marked = Undo { flags: self.flags | flag, ..*self };
        edit.page(guard).set_word(self.at.offset() / 8 + 1, marked.link_word());
    }

    /// Replaces the payload of a [`Undo::CHAIN`] record, whose page `guard` latches.
    pub(crate) fn set_chain<'a>(&self, edit: &mut Edit<'a>, guard: Exclusive<'a>, chain: Chain) {
        edit.page(guard).set_word(self.payload_offset() / 8, chain.to_word());
    }

    fn link_word(&self) -> u64 {
        self.before.bits() | u64::from(self.flags) << 48
    }
}
