//! Sorted runs in a scratch file, and their merging. Everything here blocks on files.
//!
//! A run is its length in 64 bits and then its pairs, so any number of them takes no memory. A pass
//! merges one file into the next, so a sort takes at most twice its size on disk.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use futures_lite::future::yield_now;
use quietline::{Database, ScratchFile};

use super::{HEADER, split, stored_len};
use crate::error::Result;

pub(super) struct Runs {
    file: ScratchFile,
    /// Where the first run that has not been merged begins, and how many there are from there.
    next: u64,
    count: usize,
}

impl Runs {
    pub fn new(db: &Database) -> Result<Self> {
        Ok(Self { file: db.scratch_file()?, next: 0, count: 0 })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// Appends a run of stored pairs, through a buffer of `piece` bytes.
    pub fn add<'a>(
        &mut self,
        pairs: impl Iterator<Item = &'a [u8]> + Clone,
        piece: usize,
    ) -> Result<()> {
        let length: usize = pairs.clone().map(<[u8]>::len).sum();
        let mut buffer = Vec::with_capacity(piece);
        buffer.extend((length as u64).to_le_bytes());
        for pair in pairs {
            if buffer.len() + pair.len() > piece {
                self.file.append(&buffer)?;
                buffer.clear();
            }
            if pair.len() > piece { self.file.append(pair)? } else { buffer.extend(pair) }
        }
        self.count += 1;
        Ok(self.file.append(&buffer)?)
    }

    /// Starts to merge all the runs. No pair may be longer than `piece`.
    pub fn merge(self, piece: usize) -> Result<Merge> {
        let (count, mut merge) = (self.count, Merge { runs: self, heads: BinaryHeap::new() });
        merge.open(count, piece).map(|_| merge)
    }

    /// Merges each `fan_in` runs into one, in a new file.
    pub async fn merge_pass(self, db: &Database, piece: usize, fan_in: usize) -> Result<Self> {
        let (mut merge, mut merged) =
            (Merge { runs: self, heads: BinaryHeap::new() }, Self::new(db)?);
        let mut pairs = Vec::with_capacity(piece);
        while merge.runs.count > 0 {
            merged.file.append(&merge.open(fan_in.min(merge.runs.count), piece)?.to_le_bytes())?;
            merged.count += 1;
            while !merge.is_done() {
                merge.fill(&mut pairs)?;
                merged.file.append(&pairs)?;
                // The job can be cancelled here.
                yield_now().await;
            }
        }
        Ok(merged)
    }
}

pub(super) struct Merge {
    runs: Runs,
    heads: BinaryHeap<Reverse<Head>>,
}

impl Merge {
    /// What a run takes beside its piece.
    pub const BYTES_PER_RUN: usize = size_of::<Head>();

    /// Takes up the next `count` runs, and returns the bytes of their pairs.
    fn open(&mut self, count: usize, piece: usize) -> Result<u64> {
        let (runs, mut total) = (&mut self.runs, 0);
        self.heads.reserve_exact(count);
        for _ in 0..count {
            let mut length = [0; 8];
            runs.file.read_at(runs.next, &mut length)?;
            let (start, length) = (runs.next + 8, u64::from_le_bytes(length));
            (runs.next, runs.count, total) = (start + length, runs.count - 1, total + length);
            let mut head =
                Head { unread: start..runs.next, buffer: Vec::with_capacity(piece), at: 0 };
            if head.load(&runs.file)? {
                self.heads.push(Reverse(head));
            }
        }
        Ok(total)
    }

    pub fn is_done(&self) -> bool {
        self.heads.is_empty()
    }

    /// Replaces `pairs` with as many of the next ones as its capacity holds.
    pub fn fill(&mut self, pairs: &mut Vec<u8>) -> Result<()> {
        pairs.clear();
        while let Some(mut least) = self.heads.peek_mut() {
            let length = stored_len(least.0.rest());
            if pairs.len() + length > pairs.capacity() {
                break;
            }
            pairs.extend_from_slice(&least.0.rest()[..length]);
            least.0.at += length;
            if !least.0.load(&self.runs.file)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}

/// A run being read, ordered by its current key and then by its place in the file.
struct Head {
    unread: Range<u64>,
    buffer: Vec<u8>,
    at: usize,
}

impl Head {
    fn rest(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// Makes sure that a whole pair is at `at`. Returns false at the end of the run.
    fn load(&mut self, file: &ScratchFile) -> Result<bool> {
        let has_pair = |rest: &[u8]| rest.len() >= HEADER && rest.len() >= stored_len(rest);
        if !has_pair(self.rest()) && !self.unread.is_empty() {
            self.buffer.drain(..std::mem::take(&mut self.at));
            let kept = self.buffer.len();
            let more =
                ((self.buffer.capacity() - kept) as u64).min(self.unread.end - self.unread.start);
            self.buffer.resize(kept + more as usize, 0);
            file.read_at(self.unread.start, &mut self.buffer[kept..])?;
            self.unread.start += more;
        }
        Ok(has_pair(self.rest()))
    }

    fn rank(&self) -> (&[u8], u64) {
        (split(self.rest()).0, self.unread.end)
    }
}

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for Head {}
