//! The ways to name a stretch of keys.

use std::borrow::Borrow;
use std::ops::{self, Bound, RangeBounds};

use super::{EncodingError, Key};
use crate::buffer::Buffer;
use crate::tree::Span;

/// A range of keys of type `K`: `..`, `a..b`, `a..=b`, `a..`, `..b`, `..=b` or a pair of [`Bound`]s.
/// Its ends may be owned or borrowed, as in `"a".."n"`. A range that ends before it starts is empty.
pub trait KeyRange<K: Key> {
    /// The lower and the upper end.
    fn ends(&self) -> (Bound<&K::Borrowed>, Bound<&K::Borrowed>);
}

impl<K: Key> KeyRange<K> for ops::RangeFull {
    fn ends(&self) -> (Bound<&K::Borrowed>, Bound<&K::Borrowed>) {
        (Bound::Unbounded, Bound::Unbounded)
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl<K: Key, Q: Borrow<K::Borrowed>> KeyRange<K> for $range {
            fn ends(&self) -> (Bound<&K::Borrowed>, Bound<&K::Borrowed>) {
                (RangeBounds::<Q>::start_bound(self).map(Q::borrow), RangeBounds::<Q>::end_bound(self).map(Q::borrow))
            }
        }
    )*};
}

ranges!(
    ops::Range<Q>,
    ops::RangeInclusive<Q>,
    ops::RangeFrom<Q>,
    ops::RangeTo<Q>,
    ops::RangeToInclusive<Q>,
    (Bound<Q>, Bound<Q>)
);

/// The beginning of keys of type `K`: a `str` for strings, a slice for bytes, and for a tuple a
/// shorter tuple, such as `(7,)`.
pub trait KeyPrefix<K: Key> {
    /// Appends the bytes that the encodings of just those keys begin with.
    ///
    /// # Errors
    /// If the prefix has no encoding.
    fn encode_prefix(&self, out: &mut Vec<u8>) -> Result<(), EncodingError>;
}

impl KeyPrefix<String> for str {
    fn encode_prefix(&self, out: &mut Vec<u8>) -> Result<(), EncodingError> {
        self.as_bytes().encode_prefix(out)
    }
}

impl KeyPrefix<Vec<u8>> for [u8] {
    fn encode_prefix(&self, out: &mut Vec<u8>) -> Result<(), EncodingError> {
        out.extend_from_slice(self);
        Ok(())
    }
}

impl Span {
    pub(crate) fn of_range<K: Key>(range: &impl KeyRange<K>) -> Result<Span, EncodingError> {
        // A key followed by a zero byte is the least key above it.
        let encode = |key, above: bool| {
            let mut bound = Buffer::copy_of(K::encode(key, &mut Buffer::new())?);
            bound.extend(above.then_some(0));
            Ok::<Buffer, EncodingError>(bound)
        };
        let (start, end) = range.ends();
        let lower = match start {
            Bound::Included(key) => encode(key, false)?,
            Bound::Excluded(key) => encode(key, true)?,
            Bound::Unbounded => Buffer::new(),
        };
        let upper = match end {
            Bound::Included(key) => Some(encode(key, true)?),
            Bound::Excluded(key) => Some(encode(key, false)?),
            Bound::Unbounded => None,
        };
        Ok(Span { lower, upper })
    }

    pub(crate) fn of_prefix<K: Key>(
        prefix: &(impl KeyPrefix<K> + ?Sized),
    ) -> Result<Span, EncodingError> {
        let mut lower = Buffer::new();
        prefix.encode_prefix(&mut lower)?;
        let upper = lower.iter().rposition(|&byte| byte != u8::MAX).map(|last| {
            let mut upper = Buffer::copy_of(&lower[..=last]);
            upper[last] += 1;
            upper
        });
        Ok(Span { lower, upper })
    }
}
