//! Tuples, which sort by their first part, then their second, and so on.
//!
//! A part of fixed length is stored as it is, and so is the last. Any other has each zero byte
//! followed by 255, and ends with two zeros, so that it sorts before all that it is a prefix of.

use super::{EncodingError, Key, KeyPrefix, Value};
use crate::buffer::Buffer;

fn push_part<T: Value>(part: &T, last: bool, out: &mut Vec<u8>) -> Result<(), EncodingError> {
    let mut scratch = Buffer::new();
    let bytes = T::encode(part.borrow(), &mut scratch)?;
    match T::FIXED_LEN {
        Some(len) if len != bytes.len() => {
            return Err(EncodingError::new::<T>("its length is not the fixed one"));
        }
        None if !last => {
            for run in bytes.split_inclusive(|&byte| byte == 0) {
                out.extend_from_slice(run);
                out.extend(run.ends_with(&[0]).then_some(255));
            }
            out.extend([0, 0]);
        }
        _ => out.extend_from_slice(bytes),
    }
    Ok(())
}

fn take_part<T: Value>(bytes: &mut &[u8], last: bool) -> Result<T, EncodingError> {
    let short = || EncodingError::new::<T>("a tuple ends too soon");
    if last {
        return T::decode(bytes);
    }
    if let Some(len) = T::FIXED_LEN {
        return T::decode(bytes.split_off(..len).ok_or_else(short)?);
    }
    let mut part = Buffer::new();
    loop {
        let zero = bytes.iter().position(|&byte| byte == 0).ok_or_else(short)?;
        let run = bytes.split_off(..zero + 2).ok_or_else(short)?;
        let ended = run[zero + 1] == 0;
        part.extend_from_slice(&run[..zero + usize::from(!ended)]);
        if ended {
            return T::decode(&part);
        }
    }
}

const fn total(lens: &[Option<usize>]) -> Option<usize> {
    match lens {
        [] => Some(0),
        [Some(first), rest @ ..] => match total(rest) {
            Some(rest) => Some(*first + rest),
            None => None,
        },
        [None, ..] => None,
    }
}

macro_rules! tuple {
    ($($part:ident $index:tt),+; $last:tt) => {
        impl<$($part: Value),+> Value for ($($part,)+) {
            type Borrowed = Self;
            type Ref<'a> = Self;
            const FIXED_LEN: Option<usize> = total(&[$($part::FIXED_LEN),+]);

            fn type_name() -> String {
                format!("({})", [$($part::type_name()),+].join(", "))
            }

            fn encode<'a>(value: &'a Self, scratch: &'a mut Vec<u8>) -> Result<&'a [u8], EncodingError> {
                $(push_part(&value.$index, $index == $last, scratch)?;)+
                Ok(scratch)
            }

            fn decode(mut bytes: &[u8]) -> Result<Self, EncodingError> {
                Ok(($(take_part::<$part>(&mut bytes, $index == $last)?,)+))
            }

            fn decode_ref(bytes: &[u8]) -> Result<Self, EncodingError> {
                Self::decode(bytes)
            }
        }

        impl<$($part: Key),+> Key for ($($part,)+) {}
    };
}

tuple!(A 0, B 1; 1);
tuple!(A 0, B 1, C 2; 2);
tuple!(A 0, B 1, C 2, D 3; 3);
tuple!(A 0, B 1, C 2, D 3, E 4; 4);

/// The leading parts of a key, as a shorter tuple.
macro_rules! prefixes {
    ($(($($part:ident $index:tt),+ | $($rest:ident),+))*) => {$(
        impl<$($part: Key,)+ $($rest: Key),+> KeyPrefix<($($part,)+ $($rest),+)> for ($($part,)+) {
            fn encode_prefix(&self, out: &mut Vec<u8>) -> Result<(), EncodingError> {
                $(push_part(&self.$index, false, out)?;)+
                Ok(())
            }
        }
    )*};
}

prefixes! {
    (A 0 | B) (A 0 | B, C) (A 0 | B, C, D) (A 0 | B, C, D, E)
    (A 0, B 1 | C) (A 0, B 1 | C, D) (A 0, B 1 | C, D, E)
    (A 0, B 1, C 2 | D) (A 0, B 1, C 2 | D, E)
    (A 0, B 1, C 2, D 3 | E)
}
