//! Serde types as values.

use std::borrow::Borrow;
use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{EncodingError, Value};

/// A table's value that is any serde type `T`, stored as MessagePack with its field names.
///
/// A table does not remember `T`. So a struct can be renamed, reordered and given new fields that
/// are optional or have a default, and its old rows still read.
///
/// ```
/// use quietline::Serde;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct User { name: String, email: Option<String> }
///
/// let db = quietline::Options::new().open_in_memory()?;
/// let users = db.table::<u64, Serde<User>>("users")?;
/// db.transact(|tx| tx.put(&users, &1, &User { name: "Ada".into(), email: None }))?;
/// assert_eq!(db.read()?.get(&users, &1)?.unwrap().name, "Ada");
/// # Ok::<(), quietline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Serde<T>(pub T);

impl<T: Serialize + DeserializeOwned + 'static> Value for Serde<T> {
    type Borrowed = T;
    type Ref<'a> = T;

    fn type_name() -> String {
        "msgpack".into()
    }

    fn encode<'a>(value: &'a T, scratch: &'a mut Vec<u8>) -> Result<&'a [u8], EncodingError> {
        rmp_serde::encode::write_named(scratch, value).map_err(EncodingError::new::<Self>)?;
        Ok(scratch)
    }

    fn decode(bytes: &[u8]) -> Result<Self, EncodingError> {
        Self::decode_ref(bytes).map(Serde)
    }

    fn decode_ref(bytes: &[u8]) -> Result<T, EncodingError> {
        rmp_serde::from_slice(bytes).map_err(EncodingError::new::<Self>)
    }
}

impl<T> Borrow<T> for Serde<T> {
    fn borrow(&self) -> &T {
        &self.0
    }
}

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
