//! Sorts pairs of byte strings by the first, within a fixed amount of memory.
//!
//! Pairs gather in a batch. A full batch is sorted and written to a scratch file as a run. At the
//! end the runs are merged, a batch at a time. The methods that take a database block on files, and
//! the others never do, so that a caller can move to a worker only when it has to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use quietline::{Database, ScratchFile};

use crate::error::Result;

/// The bytes of pairs and of their index that a sort holds before it writes a run.
const MEMORY: usize = 32 << 20;
/// Files are read and written in pieces of this size. A merge holds one for each run.
const PIECE: usize = 128 << 10;
/// A pair is stored as its two lengths, in 32 bits each, and then its bytes.
const HEADER: usize = 8;

pub(crate) struct Sorter {
    batch: Batch,
    /// The next entry of the batch to give out.
    position: usize,
    /// How many pairs are wanted, if not all.
    wanted: Option<usize>,
    memory: usize,
    spill: Option<Spill>,
}

impl Sorter {
    pub fn new(wanted: Option<usize>) -> Self {
        Self { batch: Batch::default(), position: 0, wanted, memory: MEMORY, spill: None }
    }

    /// Adds a pair. Call [`Self::write_run`] first if the sorter is full.
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.batch.push(key, value);
        if let Some(wanted) = self.wanted
            && self.batch.entries.len() / 2 >= wanted.max(256)
        {
            self.batch.sort();
            let mut best = Batch::default();
            (0..wanted).map(|at| split(self.batch.pair(at))).for_each(|(k, v)| best.push(k, v));
            self.batch = best;
        }
    }

    pub fn is_full(&self) -> bool {
        self.batch.size() >= self.memory
    }

    /// Whether [`Self::finish`] is quick and needs no file.
    pub fn is_small(&self) -> bool {
        self.spill.is_none() && self.batch.entries.len() <= 2048
    }

    pub fn write_run(&mut self, db: &Database) -> Result<()> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new(db)?),
        };
        self.batch.sort();
        let start = spill.file.len();
        spill.append(&self.batch)?;
        spill.runs.push(start..spill.file.len());
        self.batch.clear();
        Ok(())
    }

    /// Ends the input. The database may be absent if the sorter is small.
    pub fn finish(&mut self, db: Option<&Database>) -> Result<()> {
        match db {
            Some(db) if self.spill.is_some() => self.write_run(db)?,
            _ => self.batch.sort(),
        }
        let Some(spill) = &mut self.spill else { return Ok(()) };
        self.batch = Batch::default();
        let fan_in = (self.memory / PIECE).max(2);
        while spill.runs.len() > fan_in {
            let start = spill.file.len();
            spill.begin_merge(fan_in)?;
            while spill.merge_into(&mut self.batch)? {
                spill.append(&self.batch)?;
            }
            spill.runs.push(start..spill.file.len());
        }
        spill.begin_merge(spill.runs.len())
    }

    /// Whether [`Self::refill`] must come before the next pair.
    pub fn is_drained(&self) -> bool {
        self.position == self.batch.entries.len()
            && self.spill.as_ref().is_some_and(|spill| !spill.merging.is_empty())
    }

    /// Merges the next batch. Blocks on the scratch file.
    pub fn refill(&mut self) -> Result<()> {
        self.position = 0;
        self.spill.as_mut().map_or(Ok(()), |spill| spill.merge_into(&mut self.batch).map(drop))
    }

    pub fn next(&mut self) -> Option<(&[u8], &[u8])> {
        (self.position < self.batch.entries.len()).then(|| {
            self.position += 1;
            split(self.batch.pair(self.position - 1))
        })
    }
}

/// The length of the stored pair that `bytes` begins with.
fn stored_len(bytes: &[u8]) -> usize {
    HEADER + length(bytes, 0) + length(bytes, 4)
}

fn length(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]) as usize
}

fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes[HEADER..stored_len(bytes)].split_at(length(bytes, 0))
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// The first twelve bytes of each key, which settle most comparisons, and the pair's offset.
    entries: Vec<(u64, u32, u32)>,
}

impl Batch {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        let mut head = [0; 16];
        head[..key.len().min(12)].copy_from_slice(&key[..key.len().min(12)]);
        let head = u128::from_be_bytes(head);
        self.entries.push(((head >> 64) as u64, (head >> 32) as u32, self.bytes.len() as u32));
        self.bytes.extend((key.len() as u32).to_le_bytes());
        self.bytes.extend((value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..])
    }

    fn pair(&self, index: usize) -> &[u8] {
        let bytes = &self.bytes[self.entries[index].2 as usize..];
        &bytes[..stored_len(bytes)]
    }

    /// Equal keys keep their order.
    fn sort(&mut self) {
        let rest = |offset: u32| (split(&self.bytes[offset as usize..]).0, offset);
        self.entries.sort_unstable_by(|a, b| {
            (a.0, a.1).cmp(&(b.0, b.1)).then_with(|| rest(a.2).cmp(&rest(b.2)))
        });
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }
}

struct Spill {
    file: ScratchFile,
    /// The sorted stretches of the file that are not being merged.
    runs: Vec<Range<u64>>,
    merging: BinaryHeap<Reverse<Run>>,
}

impl Spill {
    fn new(db: &Database) -> Result<Self> {
        Ok(Self { file: db.scratch_file()?, runs: Vec::new(), merging: BinaryHeap::new() })
    }

    fn append(&mut self, batch: &Batch) -> Result<()> {
        let mut piece = Vec::with_capacity(2 * PIECE);
        for index in 0..batch.entries.len() {
            piece.extend_from_slice(batch.pair(index));
            if piece.len() >= PIECE || index + 1 == batch.entries.len() {
                self.file.append(&piece)?;
                piece.clear();
            }
        }
        Ok(())
    }

    fn begin_merge(&mut self, runs: usize) -> Result<()> {
        for unread in self.runs.drain(..runs) {
            let mut run = Run { unread, buffer: Vec::new(), at: 0 };
            if run.load(&self.file)? {
                self.merging.push(Reverse(run));
            }
        }
        Ok(())
    }

    /// Replaces the batch with the next pairs in order. Returns whether there were any.
    fn merge_into(&mut self, batch: &mut Batch) -> Result<bool> {
        batch.clear();
        while batch.size() < 4 * PIECE
            && let Some(mut least) = self.merging.peek_mut()
        {
            let run = &mut least.0;
            let (key, value) = split(&run.buffer[run.at..]);
            batch.push(key, value);
            run.at += HEADER + key.len() + value.len();
            if !run.load(&self.file)? {
                PeekMut::pop(least);
            }
        }
        Ok(!batch.entries.is_empty())
    }
}

/// A run being read, ordered by its current key.
struct Run {
    unread: Range<u64>,
    buffer: Vec<u8>,
    at: usize,
}

impl Run {
    /// Reads until a whole pair is at `at`. Returns false at the end of the run.
    fn load(&mut self, file: &ScratchFile) -> Result<bool> {
        loop {
            let held = &self.buffer[self.at..];
            let needed = if held.len() < HEADER { HEADER } else { stored_len(held) };
            if held.len() >= needed || self.unread.is_empty() {
                return Ok(held.len() >= needed);
            }
            self.buffer.drain(..std::mem::take(&mut self.at));
            let kept = self.buffer.len();
            let more = ((needed - kept).max(PIECE) as u64).min(self.unread.end - self.unread.start);
            self.buffer.resize(kept + more as usize, 0);
            file.read_at(self.unread.start, &mut self.buffer[kept..])?;
            self.unread.start += more;
        }
    }

    fn rank(&self) -> (&[u8], u64) {
        (split(&self.buffer[self.at..]).0, self.unread.end)
    }
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for Run {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_in_memory_by_one_merge_and_by_many() {
        let db = quietline::Options::new().open_in_memory().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for (memory, wanted) in
            [(MEMORY, None), (MEMORY, Some(10)), (4 * PIECE, None), (20_000, Some(900))]
        {
            let mut sorter = Sorter { memory, ..Sorter::new(wanted) };
            let mut expected = Vec::new();
            for nth in 0..20_000 {
                let key: Vec<u8> = (0..random.usize(..20)).map(|_| random.u8(..2)).collect();
                let value = key.repeat(if nth % 5000 == 0 { PIECE / 4 } else { 2 });
                if sorter.is_full() {
                    sorter.write_run(&db).unwrap();
                }
                sorter.push(&key, &value);
                expected.push((key, value));
            }
            sorter.finish(Some(&db)).unwrap();
            let mut sorted = Vec::new();
            while sorted.len() < wanted.unwrap_or(usize::MAX) {
                if sorter.is_drained() {
                    sorter.refill().unwrap();
                }
                let Some((key, value)) = sorter.next() else { break };
                sorted.push((key.to_vec(), value.to_vec()));
            }
            expected.sort();
            assert!(sorted.is_sorted_by_key(|(key, _)| key.clone()));
            sorted.sort();
            assert!(sorted == expected[..wanted.unwrap_or(expected.len())], "{memory} {wanted:?}");
        }
    }
}
