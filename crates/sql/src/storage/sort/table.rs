//! A hash table that is built once and then only searched, in whatever memory can be spared.
//!
//! It is a sort whose keys begin with their hash. In memory, a directory leads from a hash's first
//! bits to its pairs. If the sort has spilled, the pairs lie in order in a scratch file, and a sparse
//! index leads to a piece of that. Either way, pairs of one key keep the order that they came in.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use futures_lite::future::yield_now;
use quietline::{Database, ScratchFile};

use super::{Batch, HEADER, LEAST_PIECE, Sorter, State, split, stored_len};
use crate::error::Result;
use crate::memory::Reservation;

/// What comes before a key: its hash, big-endian.
const HASH: usize = 8;

/// The entries that the index of a file has even when no memory is spare.
const LEAST_INDEX: usize = 256;

pub(crate) struct HashTable {
    pairs: Pairs,
    _memory: [Reservation; 2],
}

enum Pairs {
    /// With the index of the first pair of each bucket, and of the end. The buckets are a power of two.
    Memory(Batch, Vec<u32>),
    /// With the hash and the offset of some pairs, and the size of a read.
    File(ScratchFile, Vec<(u64, u64)>, usize),
}

/// A search in progress. It finds nothing until it is given to [`HashTable::seek`].
pub(crate) struct Probe {
    /// `None` matches every key.
    key: Option<Vec<u8>>,
    /// The index or the offset of the next pair, and of the one after it.
    at: u64,
    after: u64,
    /// The bytes of the file from `start` on.
    buffer: Vec<u8>,
    start: u64,
    memory: Reservation,
}

pub(crate) enum Found<'a> {
    Value(&'a [u8]),
    Nothing,
    /// The file must be read, which the caller did not allow.
    WouldBlock,
}

impl Probe {
    pub fn new(memory: Reservation) -> Self {
        Self { key: None, at: u64::MAX, after: u64::MAX, buffer: Vec::new(), start: 0, memory }
    }

    /// Moves past the value last found.
    pub fn advance(&mut self) {
        self.at = self.after;
    }

    fn order(&self, key: &[u8]) -> Ordering {
        self.key.as_ref().map_or(Ordering::Equal, |wanted| key.cmp(wanted))
    }
}

impl HashTable {
    /// Puts the hash of a key before it. Every key that is added or sought has been through here.
    pub fn add_hash(key: &mut Vec<u8>) {
        let hash = foldhash::quality::FixedState::default().hash_one(&key[..]);
        key.extend(hash.to_be_bytes());
        key.rotate_right(HASH);
    }

    /// Takes over a sort that is finished. The database may be absent unless that has spilled.
    pub async fn new(mut sorter: Sorter, db: Option<&Database>) -> Result<Self> {
        let mut memory = sorter.memory.account().reservation();
        if let State::Sorted(batch, _) = sorter.state {
            let mut buckets = (batch.len() / 2).next_power_of_two();
            while buckets > 1 && !memory.resize_if_spare((buckets + 1) * size_of::<u32>()) {
                buckets /= 2;
            }
            let mut starts = Vec::with_capacity(buckets + 1);
            for index in 0..batch.len() {
                starts.resize(bucket(split(batch.pair(index)).0, buckets) + 1, index as u32);
            }
            starts.resize(buckets + 1, batch.len() as u32);
            return Ok(Self {
                pairs: Pairs::Memory(batch, starts),
                _memory: [memory, sorter.memory],
            });
        }
        let mut file =
            db.expect("a sort that has spilled is finished on a worker").scratch_file()?;
        let entry = size_of::<(u64, u64)>();
        memory.resize(LEAST_INDEX * entry)?;
        let (mut index, mut gap) =
            (Vec::<(u64, u64)>::with_capacity(LEAST_INDEX), LEAST_PIECE as u64 / 2);
        while sorter.is_drained() {
            sorter.refill()?;
            let State::Merging(_, pairs, at) = &mut sorter.state else {
                unreachable!("it was drained")
            };
            while *at < pairs.len() {
                let offset = file.len() + *at as u64;
                if index.last().is_none_or(|&(_, last)| offset - last >= gap) {
                    if index.len() == index.capacity()
                        && memory.resize_if_spare(3 * index.len() * entry)
                    {
                        index.reserve_exact(index.len());
                        memory.shrink_to(index.capacity() * entry);
                    } else if index.len() == index.capacity() {
                        let mut nth = 0;
                        index.retain(|_| (nth += 1, nth % 2 == 1).1);
                        gap *= 2;
                    }
                    index.push((hash_of(split(&pairs[*at..]).0), offset));
                }
                *at += stored_len(&pairs[*at..]);
            }
            file.append(pairs)?;
            // The job can be cancelled here.
            yield_now().await;
        }
        let (piece, unused) = (sorter.longest.max(LEAST_PIECE), memory.account().reservation());
        Ok(Self { pairs: Pairs::File(file, index, piece), _memory: [memory, unused] })
    }

    /// Starts a search for a key, or for all.
    pub fn seek(&self, probe: &mut Probe, key: Option<&[u8]>) -> Result<()> {
        // The last search may have been of another table.
        probe.buffer.clear();
        let mut kept = probe.key.take().unwrap_or_default();
        let Some(key) = key else {
            probe.at = 0;
            return Ok(());
        };
        if key.len() > kept.capacity() {
            probe.memory.grow(key.len().max(64))?;
            kept = Vec::with_capacity(key.len().max(64));
        }
        key.clone_into(&mut kept);
        probe.key = Some(kept);
        probe.at = match &self.pairs {
            Pairs::Memory(batch, starts) => {
                let bucket = bucket(key, starts.len() - 1);
                let (mut low, mut high) = (starts[bucket] as usize, starts[bucket + 1] as usize);
                while low < high {
                    let middle = low.midpoint(high);
                    if split(batch.pair(middle)).0 < key { low = middle + 1 } else { high = middle }
                }
                low as u64
            }
            Pairs::File(_, index, _) => {
                let lesser = index.partition_point(|&(hash, _)| hash < hash_of(key));
                lesser.checked_sub(1).map_or(0, |last| index[last].1)
            }
        };
        Ok(())
    }

    /// The next value of a search. It is found again until [`Probe::advance`] is called.
    pub fn peek<'a>(&'a self, probe: &'a mut Probe, may_block: bool) -> Result<Found<'a>> {
        let (file, piece) = match &self.pairs {
            Pairs::File(file, _, piece) => (file, *piece),
            Pairs::Memory(batch, _) => {
                let pair =
                    (probe.at < batch.len() as u64).then(|| split(batch.pair(probe.at as usize)));
                probe.after = probe.at.saturating_add(1);
                let pair = pair.filter(|(key, _)| probe.order(key).is_eq());
                return Ok(pair.map_or(Found::Nothing, |(_, value)| Found::Value(value)));
            }
        };
        while probe.at < file.len() {
            let within =
                probe.at.checked_sub(probe.start).and_then(|at| probe.buffer.get(at as usize..));
            let Some(rest) =
                within.filter(|rest| rest.len() >= HEADER && rest.len() >= stored_len(rest))
            else {
                if !may_block {
                    return Ok(Found::WouldBlock);
                } else if probe.buffer.capacity() < piece {
                    probe.memory.grow(piece)?;
                    probe.buffer = Vec::with_capacity(piece);
                }
                probe.buffer.resize((file.len() - probe.at).min(piece as u64) as usize, 0);
                probe.start = probe.at;
                file.read_at(probe.at, &mut probe.buffer)?;
                continue;
            };
            probe.after = probe.at + stored_len(rest) as u64;
            match probe.order(split(rest).0) {
                Ordering::Less => probe.advance(),
                Ordering::Equal => {
                    return Ok(Found::Value(
                        split(&probe.buffer[(probe.at - probe.start) as usize..]).1,
                    ));
                }
                Ordering::Greater => break,
            }
        }
        Ok(Found::Nothing)
    }
}

fn hash_of(key: &[u8]) -> u64 {
    u64::from_be_bytes(*key.first_chunk().expect("a key begins with its hash"))
}

fn bucket(key: &[u8], buckets: usize) -> usize {
    ((u128::from(hash_of(key)) * buckets as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::*;
    use crate::memory::{Account, Work};

    #[test]
    fn finds_the_values_of_each_key_in_order_in_memory_and_in_a_file() {
        let db = quietline::Options::new().open_in_memory().unwrap();
        let key = |number: u32| {
            let mut key = number.to_be_bytes().to_vec();
            HashTable::add_hash(&mut key);
            key
        };
        for memory in [64 << 20, 256 << 10, 0] {
            let account = Account::new(&Work::new(memory), 64 << 10);
            let (mut sorter, mut expected) =
                (Sorter::new(None, account.reservation()), vec![Vec::new(); 4000]);
            let mut random = fastrand::Rng::with_seed(1);
            for nth in 0..20_000_u32 {
                let number = if nth % 4 == 0 { 7 } else { random.u32(..3000) };
                let value = nth.to_be_bytes().repeat(if nth % 5000 == 1 { 1500 } else { 10 });
                assert!(sorter.push(&key(number), &value, Some(&db)).unwrap());
                expected[number as usize].push(value);
            }
            block_on(sorter.finish(Some(&db))).unwrap();
            let table = block_on(HashTable::new(sorter, Some(&db))).unwrap();
            assert_eq!(matches!(table.pairs, Pairs::Memory(..)), memory == 64 << 20);
            let mut probe = Probe::new(account.reservation());
            let mut find = |key: Option<&[u8]>| {
                table.seek(&mut probe, key).unwrap();
                let mut values = Vec::new();
                while let Found::Value(value) = table.peek(&mut probe, true).unwrap() {
                    values.push(value.to_vec());
                    probe.advance();
                }
                values
            };
            for (number, values) in (0..).zip(&expected) {
                assert!(find(Some(&key(number))) == *values, "{memory} {number}");
            }
            assert_eq!(find(None).len(), 20_000);
        }
    }
}
