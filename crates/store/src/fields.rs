//! Reading little-endian fields from bytes that may be too short.

/// The bytes not yet read. Each method gives `None` if too few are left.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    pub(crate) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub(crate) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A count, then that many words.
    pub(crate) fn words(&mut self) -> Option<Vec<u64>> {
        let len = usize::try_from(self.u64()?).ok()?.checked_mul(8)?;
        Some(self.bytes(len)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }
}
