//! The pairs that a sort holds in memory.

use super::{split, stored_len};

/// The first twelve bytes of a key, which settle most comparisons, and its pair's offset.
type Entry = (u64, u32, u32);

/// It allocates only in [`Self::grow_for`].
#[derive(Default)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The bytes that it has allocated.
    pub fn size(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    /// The new capacities that one more pair needs, with 0 for a vector that has room.
    #[inline]
    fn capacities_for(&self, length: usize) -> [usize; 2] {
        let next = |len: usize, capacity: usize, more: usize, least: usize| {
            if len + more <= capacity { 0 } else { (len + more).max(2 * capacity).max(least) }
        };
        [
            next(self.bytes.len(), self.bytes.capacity(), length, 1024),
            next(self.entries.len(), self.entries.capacity(), 1, 32),
        ]
    }

    /// The bytes to allocate before a stored pair of this length fits, unless it does already.
    #[inline]
    pub fn growth_for(&self, length: usize) -> Option<usize> {
        let [bytes, entries] = self.capacities_for(length);
        Some(bytes + entries * size_of::<Entry>()).filter(|&growth| growth > 0)
    }

    pub fn grow_for(&mut self, length: usize) {
        let [bytes, entries] = self.capacities_for(length);
        self.bytes.reserve_exact(bytes.saturating_sub(self.bytes.len()));
        self.entries.reserve_exact(entries.saturating_sub(self.entries.len()));
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let mut head = [0; 16];
        head[..key.len().min(12)].copy_from_slice(&key[..key.len().min(12)]);
        let head = u128::from_be_bytes(head);
        self.entries.push(((head >> 64) as u64, (head >> 32) as u32, self.bytes.len() as u32));
        self.bytes.extend((key.len() as u32).to_le_bytes());
        self.bytes.extend((value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    /// A pair as it is stored.
    pub fn pair(&self, index: usize) -> &[u8] {
        let bytes = &self.bytes[self.entries[index].2 as usize..];
        &bytes[..stored_len(bytes)]
    }

    /// Equal keys keep their order.
    pub fn sort(&mut self) {
        let rest = |offset: u32| (split(&self.bytes[offset as usize..]).0, offset);
        self.entries.sort_unstable_by(|a, b| {
            (a.0, a.1).cmp(&(b.0, b.1)).then_with(|| rest(a.2).cmp(&rest(b.2)))
        });
    }

    /// Drops all but the `wanted` least pairs and returns true, if those are under half.
    pub fn keep_least(&mut self, wanted: usize) -> bool {
        if self.len() / 2 <= wanted {
            return false;
        }
        self.sort();
        self.entries.truncate(wanted);
        self.entries.sort_unstable_by_key(|entry| entry.2);
        let mut end = 0;
        for (_, _, offset) in &mut self.entries {
            let start = std::mem::replace(offset, end as u32) as usize;
            let length = stored_len(&self.bytes[start..]);
            self.bytes.copy_within(start..start + length, end);
            end += length;
        }
        self.bytes.truncate(end);
        true
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }
}
