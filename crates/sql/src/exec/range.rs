//! Turns the values that a statement searches for into keys.

use std::cmp::Ordering;
use std::ops::Bound;

use super::{KeyPart, KeyRange, Slots};
use crate::error::Result;
use crate::storage::key;
use crate::types::Kind;

type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// Appends a part and returns `Equal`, or says on which side of its column's type the value lies.
/// Returns `None` for NULL.
#[inline]
fn put(part: &KeyPart, slots: &Slots, out: &mut Vec<u8>) -> Result<Option<Ordering>> {
    let value = part.value.eval(slots)?;
    let (min, max) = part.kind.bounds();
    Ok(match value.as_int() {
        _ if value.is_null() => None,
        Some(int) if int < min => Some(Ordering::Less),
        Some(int) if int > max => Some(Ordering::Greater),
        _ => {
            // What lies past the length of every key cannot change how a string compares with one.
            let length = value.as_bytes().len().min(quietline::MAX_KEY_LEN);
            // Compared as text, a value keeps its trailing spaces. Otherwise it has lost them already.
            let kind = if part.kind == Kind::Bpchar { Kind::Text } else { part.kind };
            key::put(&value.truncated(length), kind, out);
            Some(Ordering::Equal)
        }
    })
}

/// Builds a key or a prefix of keys. Returns false if no row can have it.
#[inline]
pub(super) fn whole_key(parts: &[KeyPart], slots: &Slots, out: &mut Vec<u8>) -> Result<bool> {
    out.clear();
    for part in parts {
        if put(part, slots, out)? != Some(Ordering::Equal) || out.len() > quietline::MAX_KEY_LEN {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Builds the bounds of a range in two buffers. Returns `None` if no row can be within them.
pub(super) fn bounds<'a>(
    range: &KeyRange,
    slots: &Slots,
    low: &'a mut Vec<u8>,
    high: &'a mut Vec<u8>,
) -> Result<Option<Bounds<'a>>> {
    if !whole_key(&range.prefix, slots, low)? {
        return Ok(None);
    }
    high.clone_from(low);
    if let Some((part, included)) = &range.low {
        match put(part, slots, low)? {
            Some(Ordering::Less) => {}
            Some(Ordering::Equal) if *included || key::advance(low) => {}
            _ => return Ok(None),
        }
    }
    let mut includes_high = true;
    if let Some((part, included)) = &range.high {
        match put(part, slots, high)? {
            Some(Ordering::Greater) => {}
            Some(Ordering::Equal) => includes_high = *included,
            _ => return Ok(None),
        }
    }
    if includes_high && !key::advance(high) {
        return Ok(Some((Bound::Included(low), Bound::Unbounded)));
    }
    Ok((low < high).then_some((Bound::Included(low), Bound::Excluded(high))))
}
