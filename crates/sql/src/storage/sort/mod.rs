//! Sorts pairs of byte strings by the first, in whatever memory the budget can spare.
//!
//! Pairs gather in a batch. When that may not grow, it is sorted and written to a scratch file as a
//! run, and at the end the runs are merged. Equal keys keep their order. Only the methods that are
//! given a database, and [`Sorter::refill`], block on files, so that a caller moves to a worker only
//! when it has to.

mod batch;
mod runs;
mod table;

use quietline::Database;

use crate::error::Result;
use crate::memory::Reservation;
use batch::Batch;
use runs::{Merge, Runs};
pub(crate) use table::{Found, HashTable, Probe};

/// What a sort takes even when nothing is spare. It is within a session's allowance.
const LEAST_MEMORY: usize = 32 << 10;
/// More would make one run take seconds to sort, in which its statement cannot be cancelled.
const MOST_MEMORY: usize = 256 << 20;

/// The bounds on the pieces in which files are read and written.
const LEAST_PIECE: usize = 4 << 10;
const MOST_PIECE: usize = 128 << 10;

/// A pair is stored as its two lengths, in 32 bits each, and then its bytes.
const HEADER: usize = 8;

pub(crate) struct Sorter {
    state: State,
    /// How many pairs are wanted, if not all.
    wanted: Option<usize>,
    /// The length of the longest stored pair.
    longest: usize,
    memory: Reservation,
}

enum State {
    Gathering(Batch, Option<Runs>),
    /// With the index of the next pair to give out.
    Sorted(Batch, usize),
    /// With a stretch of the merged pairs, and the offset of the next.
    Merging(Merge, Vec<u8>, usize),
}

impl Sorter {
    pub fn new(wanted: Option<usize>, memory: Reservation) -> Self {
        Self { state: State::Gathering(Batch::default(), None), wanted, longest: 0, memory }
    }

    /// Adds a pair. Returns false, without it, if that needs a file and there is no database.
    pub fn push(&mut self, key: &[u8], value: &[u8], db: Option<&Database>) -> Result<bool> {
        let State::Gathering(batch, runs) = &mut self.state else {
            unreachable!("a sort takes pairs only until it is finished")
        };
        let length = HEADER + key.len() + value.len();
        while let Some(growth) = batch.growth_for(length) {
            let peak = with_piece(batch.size() + growth);
            if batch.is_empty() || peak <= LEAST_MEMORY {
                self.memory.resize(peak)?;
            } else if peak > MOST_MEMORY || !self.memory.resize_if_spare(peak) {
                if !self.wanted.is_some_and(|wanted| batch.keep_least(wanted)) {
                    let Some(db) = db else { return Ok(false) };
                    write_run(batch, runs, self.wanted, db)?;
                    if self.memory.is_over_its_share() || batch.growth_for(length).is_some() {
                        *batch = Batch::default();
                        self.memory.shrink_to(0);
                    }
                }
                continue;
            }
            batch.grow_for(length);
            self.memory.shrink_to(with_piece(batch.size()));
        }
        batch.push(key, value);
        self.longest = self.longest.max(length);
        if let Some(wanted) = self.wanted.filter(|_| batch.len() >= 512) {
            batch.keep_least(wanted);
        }
        Ok(true)
    }

    /// Whether [`Self::finish`] is quick and needs no file.
    pub fn is_small(&self) -> bool {
        matches!(&self.state, State::Gathering(batch, None) if batch.len() <= 2048 && batch.size() <= 1 << 20)
    }

    /// Ends the input. The database may be absent if the sorter is small.
    pub async fn finish(&mut self, db: Option<&Database>) -> Result<()> {
        let State::Gathering(mut batch, mut runs) =
            std::mem::replace(&mut self.state, State::Sorted(Batch::default(), 0))
        else {
            unreachable!("a sort is finished once")
        };
        let Some(db) = db.filter(|_| runs.is_some()) else {
            batch.sort();
            self.state = State::Sorted(batch, 0);
            return Ok(());
        };
        write_run(&mut batch, &mut runs, self.wanted, db)?;
        drop(batch);
        let mut runs = runs.expect("a run has just been written");
        loop {
            let (piece, fan_in) = self.reserve_for_merge(runs.len())?;
            if runs.len() <= fan_in {
                self.state = State::Merging(runs.merge(piece)?, Vec::with_capacity(piece), 0);
                return Ok(());
            }
            runs = runs.merge_pass(db, piece, fan_in).await?;
        }
    }

    /// Returns the size of a piece, and how many runs can be merged at once. Each takes a piece, and
    /// so does the output.
    fn reserve_for_merge(&mut self, runs: usize) -> Result<(usize, usize)> {
        self.memory.shrink_to(0);
        let mut memory = ((runs + 1) * MOST_PIECE.max(self.longest)).min(MOST_MEMORY);
        while memory > LEAST_MEMORY && !self.memory.resize_if_spare(memory) {
            memory = (memory / 2).max(LEAST_MEMORY);
        }
        let piece = (memory / (runs + 1)).clamp(LEAST_PIECE, MOST_PIECE).max(self.longest);
        let fan_in = (memory / piece).saturating_sub(1).min(runs).max(2);
        self.memory.resize((fan_in + 1) * (piece + Merge::BYTES_PER_RUN))?;
        Ok((piece, fan_in))
    }

    /// Whether [`Self::refill`] must come before the next pair.
    pub fn is_drained(&self) -> bool {
        matches!(&self.state, State::Merging(merge, pairs, at) if *at == pairs.len() && !merge.is_done())
    }

    /// Merges the next piece. Blocks on the scratch file.
    pub fn refill(&mut self) -> Result<()> {
        let State::Merging(merge, pairs, at) = &mut self.state else { return Ok(()) };
        *at = 0;
        merge.fill(pairs)
    }

    /// The next pair in order, once the sort is finished.
    pub fn peek(&self) -> Option<(&[u8], &[u8])> {
        match &self.state {
            State::Sorted(batch, index) if *index < batch.len() => Some(split(batch.pair(*index))),
            State::Merging(_, pairs, at) if *at < pairs.len() => Some(split(&pairs[*at..])),
            _ => None,
        }
    }

    /// Moves past the pair that [`Self::peek`] has returned.
    pub fn advance(&mut self) {
        match &mut self.state {
            State::Sorted(_, index) => *index += 1,
            State::Merging(_, pairs, at) => *at += stored_len(&pairs[*at..]),
            State::Gathering(..) => {}
        }
    }
}

/// The piece through which a batch of this size is written.
fn piece_for(size: usize) -> usize {
    (size / 8).clamp(LEAST_PIECE, MOST_PIECE)
}

fn with_piece(size: usize) -> usize {
    size + piece_for(size)
}

/// Empties the batch into a new run.
fn write_run(
    batch: &mut Batch,
    runs: &mut Option<Runs>,
    wanted: Option<usize>,
    db: &Database,
) -> Result<()> {
    let runs = match runs {
        Some(runs) => runs,
        none => none.insert(Runs::new(db)?),
    };
    batch.sort();
    let pairs = (0..batch.len().min(wanted.unwrap_or(usize::MAX))).map(|at| batch.pair(at));
    runs.add(pairs, piece_for(batch.size()))?;
    batch.clear();
    Ok(())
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

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::*;
    use crate::memory::{Account, Work};

    #[test]
    fn sorts_stably_in_memory_by_one_merge_and_by_many() {
        let db = quietline::Options::new().open_in_memory().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for (memory, longest) in [(64 << 20, 300_000), (2 << 20, 300_000), (0, 5000)] {
            for wanted in [None, Some(0), Some(10), Some(900)] {
                let account = Account::new(&Work::new(memory), 40 << 10);
                let mut sorter = Sorter::new(wanted, account.reservation());
                let mut expected = Vec::new();
                for nth in 0..20_000_u32 {
                    let key: Vec<u8> = (0..random.usize(..20)).map(|_| random.u8(..2)).collect();
                    let value =
                        nth.to_be_bytes().repeat(if nth % 5000 == 7 { longest / 4 } else { 5 });
                    if !sorter.push(&key, &value, None).unwrap() {
                        assert!(memory < 64 << 20 && sorter.push(&key, &value, Some(&db)).unwrap());
                    }
                    expected.push((key, value));
                }
                block_on(sorter.finish(Some(&db))).unwrap();
                expected.sort();
                expected.truncate(wanted.unwrap_or(usize::MAX));
                for (key, value) in &expected {
                    if sorter.is_drained() {
                        sorter.refill().unwrap();
                    }
                    assert!(sorter.peek() == Some((key, value)), "{memory} {wanted:?}");
                    sorter.advance();
                }
                assert!(wanted.is_some() || (!sorter.is_drained() && sorter.peek().is_none()));
            }
        }
    }
}
