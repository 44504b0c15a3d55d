//! Bytes on top of a frame's atomic words.
//!
//! Byte `n` of a page is byte `n % 8` of word `n / 8`, counted from the low end, on every machine.

use std::cmp::Ordering;

use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::Relaxed;

use crate::Lsn;
use crate::seal::LSN_WORD;

/// A view of a page's bytes, from any guard. Bytes past the end read as zero.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    words: &'a [AtomicU64],
}

impl<'a> Page<'a> {
    #[inline]
    pub(crate) fn new(words: &'a [AtomicU64]) -> Page<'a> {
        Page { words }
    }

    /// The page's size in bytes, header included.
    #[inline]
    pub fn size(self) -> usize {
        self.words.len() * 8
    }

    /// The eight bytes at offset `8 * index`, as a little-endian number.
    #[inline]
    pub fn word(self, index: usize) -> u64 {
        self.words.get(index).map_or(0, |word| word.load(Relaxed))
    }

    /// The log position of the page's last change.
    #[inline]
    pub fn lsn(self) -> Lsn {
        Lsn(self.word(LSN_WORD))
    }

    /// The eight bytes at any offset, as a little-endian number.
    #[inline]
    pub fn u64_at(self, offset: usize) -> u64 {
        let (index, shift) = (offset / 8, offset % 8 * 8);
        match shift {
            0 => self.word(index),
            _ => self.word(index) >> shift | self.word(index + 1) << (64 - shift),
        }
    }

    /// Fills `out` with the bytes from `offset` on.
    #[inline]
    pub fn read(self, offset: usize, out: &mut [u8]) {
        let offset = offset.min(self.words.len() * 8);
        let (chunks, rest) = out.as_chunks_mut::<8>();
        match self.words.get(offset / 8..offset / 8 + chunks.len()) {
            Some(words) if offset.is_multiple_of(8) => {
                for (chunk, word) in chunks.iter_mut().zip(words) {
                    *chunk = word.load(Relaxed).to_le_bytes();
                }
            }
            _ => {
                for (index, chunk) in chunks.iter_mut().enumerate() {
                    *chunk = self.u64_at(offset + index * 8).to_le_bytes();
                }
            }
        }
        let last = self.u64_at(offset + chunks.len() * 8).to_le_bytes();
        rest.iter_mut().zip(last).for_each(|(byte, value)| *byte = value);
    }

    /// Compares the `len` bytes at `offset` with `other`, as slices compare.
    #[inline]
    pub fn compare(self, offset: usize, len: usize, other: &[u8]) -> Ordering {
        let offset = offset.min(self.words.len() * 8);
        let (chunks, rest) = other[..len.min(other.len())].as_chunks::<8>();
        for (index, chunk) in chunks.iter().enumerate() {
            let own = self.u64_at(offset + index * 8).swap_bytes();
            if own != u64::from_be_bytes(*chunk) {
                return own.cmp(&u64::from_be_bytes(*chunk));
            }
        }
        let last = self.u64_at(offset + chunks.len() * 8).to_le_bytes();
        let difference =
            last.iter().zip(rest).map(|(own, other)| own.cmp(other)).find(|order| order.is_ne());
        difference.unwrap_or(len.cmp(&other.len()))
    }
}

impl std::fmt::Debug for Page<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Page").field("lsn", &self.lsn()).finish_non_exhaustive()
    }
}

/// Stores `bytes` at `offset`. The caller holds the frame's exclusive latch.
#[inline]
pub(crate) fn store(words: &[AtomicU64], offset: usize, bytes: &[u8]) {
    let (head, aligned) = bytes.split_at((offset.wrapping_neg() % 8).min(bytes.len()));
    store_within_word(words, offset, head);
    let (chunks, tail) = aligned.as_chunks::<8>();
    let first = offset.div_ceil(8);
    for (word, chunk) in words[first..first + chunks.len()].iter().zip(chunks) {
        word.store(u64::from_le_bytes(*chunk), Relaxed);
    }
    store_within_word(words, (first + chunks.len()) * 8, tail);
}

#[inline]
fn store_within_word(words: &[AtomicU64], offset: usize, bytes: &[u8]) {
    if !bytes.is_empty() {
        let word = &words[offset / 8];
        let mut merged = word.load(Relaxed).to_le_bytes();
        merged[offset % 8..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
        word.store(u64::from_le_bytes(merged), Relaxed);
    }
}
