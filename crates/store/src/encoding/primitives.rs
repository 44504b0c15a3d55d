//! Encodings of numbers, text and bytes. All of them keep their type's natural order.

use super::{EncodingError, Key, Value};

fn exactly<T: Value, const N: usize>(bytes: &[u8]) -> Result<[u8; N], EncodingError> {
    bytes
        .try_into()
        .map_err(|_| EncodingError::new::<T>(format_args!("{} bytes instead of {N}", bytes.len())))
}

/// A type that is its own borrowed form, with a conversion to and from a fixed number of bytes.
macro_rules! fixed {
    ($type:ty, $len:expr, $name:expr, $to:expr, $from:expr) => {
        impl Value for $type {
            type Borrowed = Self;
            type Ref<'a> = Self;
            const FIXED_LEN: Option<usize> = Some($len);

            fn type_name() -> String {
                $name.into()
            }

            #[inline]
            fn encode<'a>(
                value: &'a Self,
                scratch: &'a mut Vec<u8>,
            ) -> Result<&'a [u8], EncodingError> {
                let bytes: [u8; $len] = $to(*value);
                scratch.extend_from_slice(&bytes);
                Ok(scratch)
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self, EncodingError> {
                exactly::<Self, { $len }>(bytes).map($from)
            }

            #[inline]
            fn decode_ref(bytes: &[u8]) -> Result<Self, EncodingError> {
                Self::decode(bytes)
            }
        }

        impl Key for $type {}
    };
}

/// Big-endian, with the sign bit flipped so that negative numbers come first.
macro_rules! integers {
    ($($type:ty),*) => {$(
        fixed!(
            $type,
            size_of::<$type>(),
            stringify!($type),
            |value: $type| (value ^ <$type>::MIN).to_be_bytes(),
            |bytes| <$type>::from_be_bytes(bytes) ^ <$type>::MIN
        );
    )*};
}

integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);
fixed!(bool, 1, "bool", |value| [u8::from(value)], |[byte]| byte != 0);
fixed!((), 0, "()", |()| [], |[]| ());

impl<const N: usize> Value for [u8; N] {
    type Borrowed = Self;
    type Ref<'a> = Self;
    const FIXED_LEN: Option<usize> = Some(N);

    fn type_name() -> String {
        format!("[u8; {N}]")
    }

    #[inline]
    fn encode<'a>(value: &'a Self, _: &'a mut Vec<u8>) -> Result<&'a [u8], EncodingError> {
        Ok(value)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self, EncodingError> {
        exactly::<Self, N>(bytes)
    }

    #[inline]
    fn decode_ref(bytes: &[u8]) -> Result<Self, EncodingError> {
        Self::decode(bytes)
    }
}

impl<const N: usize> Key for [u8; N] {}

impl Value for Vec<u8> {
    type Borrowed = [u8];
    type Ref<'a> = &'a [u8];

    fn type_name() -> String {
        "bytes".into()
    }

    #[inline]
    fn encode<'a>(value: &'a [u8], _: &'a mut Vec<u8>) -> Result<&'a [u8], EncodingError> {
        Ok(value)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self, EncodingError> {
        Ok(bytes.to_vec())
    }

    #[inline]
    fn decode_ref(bytes: &[u8]) -> Result<&[u8], EncodingError> {
        Ok(bytes)
    }
}

impl Key for Vec<u8> {}

impl Value for String {
    type Borrowed = str;
    type Ref<'a> = &'a str;

    fn type_name() -> String {
        "string".into()
    }

    #[inline]
    fn encode<'a>(value: &'a str, _: &'a mut Vec<u8>) -> Result<&'a [u8], EncodingError> {
        Ok(value.as_bytes())
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self, EncodingError> {
        Self::decode_ref(bytes).map(str::to_owned)
    }

    #[inline]
    fn decode_ref(bytes: &[u8]) -> Result<&str, EncodingError> {
        std::str::from_utf8(bytes).map_err(EncodingError::new::<Self>)
    }
}

impl Key for String {}
