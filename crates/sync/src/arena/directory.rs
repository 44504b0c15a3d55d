//! The header of a shared arena's file, which lists its regions.
//!
//! The file begins with 256 records of 256 bytes, and the regions follow. Numbers are little-endian
//! words of 8 bytes, and a text is a byte of length and then UTF-8.
//!
//! | Record | At 0 | 8 | 16 | 24 | 32 | 96 |
//! |---|---|---|---|---|---|---|
//! | the first | magic | version | capacity | | | |
//! | a region | checksum | offset | size | fingerprint of its shape | name | the start of its shape |
//!
//! It is read and written only under the file's lock, which the system takes from a process that
//! dies. A record is written in one call, after its region is filled, so it is whole or absent.
//! The capacity is [`UNFINISHED`] until the file has its full length.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::{LINE, os};

const MAGIC: u64 = u64::from_le_bytes(*b"QLARENA\0");
/// It covers the layout and the protocol of the latches too.
const VERSION: u64 = 1;
const UNFINISHED: u64 = u64::MAX;

const RECORD: usize = 256;
const NAME: usize = 32;
const SHAPE: usize = 96;
pub(super) const MAX_REGIONS: usize = 255;
pub(super) const MAX_NAME_LEN: usize = SHAPE - NAME - 1;
/// The bytes before the first region: a multiple of every system's page size.
pub(super) const HEADER_LEN: usize = (MAX_REGIONS + 1) * RECORD;

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) fingerprint: u64,
    /// The type and the number of the values, perhaps cut short.
    pub(super) shape: String,
}

/// The directory, while this process has the file locked.
pub(super) struct Directory<'a>(&'a File);

impl<'a> Directory<'a> {
    pub(super) fn lock(file: &'a File) -> io::Result<Directory<'a>> {
        loop {
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map(|()| Directory(file)),
            }
        }
    }

    /// The capacity of the arena, unless the file is empty or its maker died.
    pub(super) fn capacity(&self) -> io::Result<Option<usize>> {
        let (mut record, len) = ([0; RECORD], self.0.metadata()?.len());
        match len {
            0 => return Ok(None),
            len if len >= RECORD as u64 => self.0.read_exact_at(&mut record, 0)?,
            _ => {}
        }
        match [0, 1, 2].map(|index| word(&record, index)) {
            [MAGIC, VERSION, UNFINISHED] => Ok(None),
            [MAGIC, VERSION, capacity] => match (size(capacity)? + HEADER_LEN) as u64 {
                whole if whole == len => size(capacity).map(Some),
                whole => Err(invalid(format!("it is damaged: it has {len} bytes, not {whole}"))),
            },
            [MAGIC, version, _] => {
                Err(invalid(format!("it has format {version}, and this build knows {VERSION}")))
            }
            _ => Err(invalid("it holds something else".into())),
        }
    }

    pub(super) fn create(&self, capacity: usize) -> io::Result<()> {
        let begin_with = |capacity| self.0.write_all_at(&record([MAGIC, VERSION, capacity, 0]), 0);
        self.0.set_len(0)?;
        begin_with(UNFINISHED)?;
        // A failure can leave part of the space taken.
        os::reserve(self.0, (HEADER_LEN + capacity) as u64)
            .inspect_err(|_| _ = self.0.set_len(0))?;
        begin_with(capacity as u64)
    }

    /// The regions. They are in address order, aligned, and within `capacity`.
    pub(super) fn entries(&self, capacity: usize) -> io::Result<Vec<Entry>> {
        let mut header = vec![0; HEADER_LEN];
        self.0.read_exact_at(&mut header, 0)?;
        let records = &header.as_chunks::<RECORD>().0[1..];
        let count =
            records.iter().rposition(|record| *record != [0; RECORD]).map_or(0, |at| at + 1);
        let mut used = 0;
        let parse = |record: &[u8; RECORD]| {
            let (offset, size) = (size(word(record, 1))?, size(word(record, 2))?);
            let is_placed = offset >= used && offset % LINE == 0 && offset + size <= capacity;
            if !is_placed || word(record, 0) != fingerprint(&record[8..]) {
                return Err(damaged());
            }
            used = offset + size;
            let (name, shape) = (text(&record[NAME..SHAPE])?, text(&record[SHAPE..])?);
            Ok(Entry { name, offset, size, fingerprint: word(record, 3), shape })
        };
        records[..count].iter().map(parse).collect()
    }

    /// Makes `entry` the region after the first `index`.
    pub(super) fn add(&self, index: usize, entry: &Entry) -> io::Result<()> {
        let mut record = record([0, entry.offset as u64, entry.size as u64, entry.fingerprint]);
        put_text(&mut record[NAME..SHAPE], &entry.name);
        put_text(&mut record[SHAPE..], &entry.shape);
        let checksum = fingerprint(&record[8..]);
        record[..8].copy_from_slice(&checksum.to_le_bytes());
        self.0.write_all_at(&record, ((index + 1) * RECORD) as u64)
    }
}

impl Drop for Directory<'_> {
    fn drop(&mut self) {
        // Closing the file unlocks it in any case.
        let _ = self.0.unlock();
    }
}

/// FNV-1a, which unlike the standard library's hash is the same in every build.
pub(crate) fn fingerprint(bytes: impl AsRef<[u8]>) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

fn record(words: [u64; 4]) -> [u8; RECORD] {
    let mut record = [0; RECORD];
    record[..NAME].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    record
}

fn word(record: &[u8; RECORD], index: usize) -> u64 {
    u64::from_le_bytes(record.as_chunks().0[index])
}

/// Two sizes can be added without overflow.
fn size(word: u64) -> io::Result<usize> {
    isize::try_from(word).map(isize::cast_unsigned).map_err(|_| damaged())
}

fn text(field: &[u8]) -> io::Result<String> {
    let bytes = field[1..].get(..field[0].into()).ok_or_else(damaged)?;
    String::from_utf8(bytes.to_vec()).map_err(|_| damaged())
}

fn put_text(field: &mut [u8], text: &str) {
    let len = text.floor_char_boundary(field.len() - 1);
    field[0] = len as u8;
    field[1..=len].copy_from_slice(&text.as_bytes()[..len]);
}

fn damaged() -> io::Error {
    invalid("its list of regions is damaged".into())
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
