//! Temporary files.

use std::sync::Arc;

use quietline_sync::atomic::Ordering::Relaxed;

use crate::disk::{File, HEADER_LEN, Name};
use crate::engine::Engine;
use crate::error::During;
use crate::wait::Mode;
use crate::{Error, Result};

const WHAT: &str = "a scratch file";

/// A file to append to and read back, which is gone when it is dropped or the process ends.
/// It has no buffer: each call is a call into the operating system.
pub struct ScratchFile {
    file: Arc<dyn File>,
    len: u64,
    /// For its I/O threads.
    engine: Arc<Engine>,
    /// The write of a dropped future may still land, on top of any later one.
    interrupted: bool,
}

super::opaque_debug!(ScratchFile);

impl ScratchFile {
    pub(crate) fn create(engine: Arc<Engine>) -> Result<ScratchFile> {
        engine.health().check_open()?;
        let (disk, name) =
            (&engine.pages.files.disk, Name::Scratch(engine.scratch_files.fetch_add(1, Relaxed)));
        let file = disk.create_file(name);
        disk.remove_file(name)?;
        Ok(ScratchFile { file: file?, len: 0, engine, interrupted: false })
    }

    /// Adds `bytes` at the end.
    ///
    /// # Errors
    /// [`Error::DiskFull`] or [`Error::Io`]; the length is then unchanged.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write(self.end()?, bytes).during("write", WHAT)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// [`append`](Self::append), awaiting instead of blocking. If the future is dropped halfway, the
    /// file can still be read, but further appends fail with [`Error::Misuse`].
    pub async fn append_async(&mut self, bytes: &[u8]) -> Result<()> {
        let (file, end, copy) = (Arc::clone(&self.file), self.end()?, bytes.to_vec());
        let write = move || file.write(end, &copy).during("write", WHAT);
        self.interrupted = true;
        let written = self.engine.pages.on_disk(Mode::Await, write).await;
        self.interrupted = false;
        written.map(|()| self.len += bytes.len() as u64)
    }

    /// Fills `buffer` with the bytes from `offset` on.
    ///
    /// # Errors
    /// [`Error::Misuse`] if the file ends first, or [`Error::Io`].
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read(self.place(offset, buffer.len())?, buffer).during("read", WHAT)
    }

    /// [`read_at`](Self::read_at), awaiting the disk instead of blocking on it.
    pub async fn read_at_async(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let place = self.place(offset, buffer.len())?;
        if !self.file.read_cached(place, buffer) {
            let (file, mut bytes) = (Arc::clone(&self.file), vec![0; buffer.len()]);
            let read = move || file.read(place, &mut bytes).during("read", WHAT).map(|()| bytes);
            buffer.copy_from_slice(&self.engine.pages.on_disk(Mode::Await, read).await?);
        }
        Ok(())
    }

    /// The bytes appended so far.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether nothing has been appended.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn end(&self) -> Result<u64> {
        match self.interrupted {
            true => {
                Err(Error::Misuse { reason: "an append to this scratch file was dropped halfway" })
            }
            false => Ok(HEADER_LEN as u64 + self.len),
        }
    }

    fn place(&self, offset: u64, len: usize) -> Result<u64> {
        match offset.saturating_add(len as u64) > self.len {
            true => Err(Error::Misuse { reason: "a read passes the end of a scratch file" }),
            false => Ok(HEADER_LEN as u64 + offset),
        }
    }
}
