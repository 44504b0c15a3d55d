//! The encoding that catalog records are made of.
//!
//! An attribute is a varint tag, a varint length, and a number, a string or more attributes. A new
//! feature takes a new tag. A reader refuses a tag that it does not know, since ignoring a
//! constraint or an index would damage the table.

use crate::error::{Result, unsupported};
use crate::storage::varint::{self, malformed};

#[derive(Default)]
pub(super) struct Writer(pub Vec<u8>);

impl Writer {
    pub fn bytes(&mut self, tag: u64, body: &[u8]) {
        varint::put(tag, &mut self.0);
        varint::put(body.len() as u64, &mut self.0);
        self.0.extend_from_slice(body);
    }

    pub fn string(&mut self, tag: u64, text: &str) {
        self.bytes(tag, text.as_bytes());
    }

    /// Present, and empty, if it is set.
    pub fn flag(&mut self, tag: u64, set: bool) {
        if set {
            self.bytes(tag, &[]);
        }
    }

    pub fn number(&mut self, tag: u64, value: u32) {
        self.list(tag, |body| varint::put(value.into(), &mut body.0));
    }

    pub fn numbers(&mut self, tag: u64, values: impl IntoIterator<Item = u32>) {
        values.into_iter().for_each(|value| self.number(tag, value));
    }

    pub fn positions(&mut self, tag: u64, positions: &[usize]) {
        self.numbers(tag, positions.iter().map(|&position| position as u32));
    }

    pub fn integer(&mut self, tag: u64, value: i64) {
        self.bytes(tag, &value.to_le_bytes());
    }

    pub fn list(&mut self, tag: u64, write: impl FnOnce(&mut Self)) {
        let mut body = Self::default();
        write(&mut body);
        self.bytes(tag, &body.0);
    }
}

/// Takes attributes out of a list by their tags.
pub(super) struct Reader<'a>(Vec<(u64, &'a [u8])>);

impl<'a> Reader<'a> {
    /// Reads a list, all of which `read` must take.
    pub fn whole<T>(mut bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut reader = Self(Vec::new());
        while !bytes.is_empty() {
            let (tag, length) = (varint::take(&mut bytes)?, varint::take(&mut bytes)?);
            reader.0.push((tag, varint::take_bytes(&mut bytes, length)?));
        }
        let result = read(&mut reader);
        match reader.0.iter().find(|(tag, _)| result.is_ok() || *tag > super::record::LAST_TAG) {
            Some((tag, _)) => {
                Err(unsupported!("catalog attribute {tag}, which a newer version wrote"))
            }
            None => result,
        }
    }

    pub fn bytes(&mut self, tag: u64) -> Option<&'a [u8]> {
        self.0.iter().position(|(found, _)| *found == tag).map(|at| self.0.remove(at).1)
    }

    fn each<T>(&mut self, tag: u64, read: impl Fn(&'a [u8]) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::with_capacity(self.0.iter().filter(|(found, _)| *found == tag).count());
        for (_, body) in self.0.extract_if(.., |(found, _)| *found == tag) {
            all.push(read(body)?);
        }
        Ok(all)
    }

    pub fn flag(&mut self, tag: u64) -> bool {
        self.bytes(tag).is_some()
    }

    pub fn string(&mut self, tag: u64) -> Result<String> {
        text(self.bytes(tag).ok_or_else(malformed)?)
    }

    pub fn optional(&mut self, tag: u64) -> Result<Option<u32>> {
        self.bytes(tag).map(number).transpose()
    }

    pub fn number(&mut self, tag: u64) -> Result<u32> {
        self.optional(tag)?.ok_or_else(malformed)
    }

    /// The one of `choices` that a number stands for.
    pub fn choice<T: Copy>(&mut self, tag: u64, choices: &[T]) -> Result<Option<T>> {
        let choose = |at: u32| choices.get(at as usize).copied().ok_or_else(malformed);
        self.optional(tag)?.map(choose).transpose()
    }

    pub fn numbers(&mut self, tag: u64) -> Result<Vec<u32>> {
        self.each(tag, number)
    }

    pub fn positions(&mut self, tag: u64) -> Result<Vec<usize>> {
        self.each(tag, |body| number(body).map(|position| position as usize))
    }

    pub fn integer(&mut self, tag: u64) -> Result<i64> {
        let bytes = self.bytes(tag).and_then(|body| body.try_into().ok());
        bytes.map(i64::from_le_bytes).ok_or_else(malformed)
    }

    pub fn list<T>(&mut self, tag: u64, read: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.bytes(tag).map(|body| Self::whole(body, read)).transpose()
    }

    pub fn lists<T>(&mut self, tag: u64, read: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.each(tag, |body| Self::whole(body, read))
    }
}

fn number(mut body: &[u8]) -> Result<u32> {
    varint::take(&mut body)?.try_into().map_err(|_| malformed())
}

pub(super) fn text(body: &[u8]) -> Result<String> {
    String::from_utf8(body.into()).map_err(|_| malformed())
}
