//! Temporary files.

use std::sync::Arc;

use quietline_sync::atomic::Ordering::Relaxed;

use crate::disk::{File, HEADER_LEN, Name};
use crate::engine::Engine;
use crate::error::During;
use crate::{Error, Result};

/// A file to append to and read back, which is gone when it is dropped or the process ends.
/// It has no buffer: each call is a call into the operating system.
pub struct ScratchFile {
    file: Arc<dyn File>,
    len: u64,
}

super::opaque_debug!(ScratchFile);

impl ScratchFile {
    pub(crate) fn create(engine: &Engine) -> Result<ScratchFile> {
        engine.health().check_open()?;
        let (disk, name) =
            (&engine.pages.files.disk, Name::Scratch(engine.scratch_files.fetch_add(1, Relaxed)));
        let file = disk.create_file(name);
        disk.remove_file(name)?;
        Ok(ScratchFile { file: file?, len: 0 })
    }

    /// Adds `bytes` at the end.
    ///
    /// # Errors
    /// [`Error::DiskFull`] or [`Error::Io`]; the length is then unchanged.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write(HEADER_LEN as u64 + self.len, bytes).during("write", "a scratch file")?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// Fills `buffer` with the bytes from `offset` on.
    ///
    /// # Errors
    /// [`Error::Misuse`] if the file ends first, or [`Error::Io`].
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.len {
            return Err(Error::Misuse { reason: "a read passes the end of a scratch file" });
        }
        self.file.read(HEADER_LEN as u64 + offset, buffer).during("read", "a scratch file")
    }

    /// The bytes appended so far.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether nothing has been appended.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}
