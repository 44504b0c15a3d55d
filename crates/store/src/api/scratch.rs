//! Temporary files.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use quietline_sync::atomic::Ordering::Relaxed;

use crate::disk::{File, HEADER_LEN, Name};
use crate::engine::Engine;
use crate::error::During;
use crate::wait::Mode;
use crate::{Error, Result};

const WHAT: &str = "a scratch file";
/// With the files of pages and of the log, a store then needs under 1,024 file descriptors.
const MAX_OPEN: usize = 700;
/// Whoever closes a file waits while its blocks are freed, so a longer one is left to an I/O thread.
const CLOSED_IN_PLACE: u64 = 1 << 20;

/// A file to append to and read back, which is gone when it is dropped or the process ends.
/// It has no buffer: each call is a call into the operating system.
pub struct ScratchFile {
    /// Absent only while it is dropped.
    open: Option<Arc<Open>>,
    len: u64,
    /// For its I/O threads.
    engine: Arc<Engine>,
    /// The write of a dropped future may still land, on top of any later one.
    interrupted: bool,
}

super::opaque_debug!(ScratchFile);

struct Open {
    file: Arc<dyn File>,
    _counted: Arc<()>,
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        if let Some(open) = self.open.take().filter(|_| self.len > CLOSED_IN_PLACE) {
            // One poll starts the work. If no thread can be had, the file is closed here.
            let closing = pin!(self.engine.pages.pool.offload(move || drop(open)));
            let _ = closing.poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl ScratchFile {
    pub(crate) fn create(engine: Arc<Engine>) -> Result<ScratchFile> {
        engine.health().check_open()?;
        let counted = Arc::clone(&engine.open_scratch_files);
        if Arc::strong_count(&counted) - 1 > MAX_OPEN {
            let cause = format!("{MAX_OPEN} are open already, which is the limit");
            return Err(io::Error::other(cause)).during("create", WHAT);
        }
        let (disk, name) =
            (&engine.pages.files.disk, Name::Scratch(engine.scratch_files.fetch_add(1, Relaxed)));
        let file = disk.create_file(name);
        disk.remove_file(name)?;
        let open = Some(Arc::new(Open { file: file?, _counted: counted }));
        Ok(ScratchFile { open, len: 0, engine, interrupted: false })
    }

    /// Adds `bytes` at the end.
    ///
    /// # Errors
    /// [`Error::DiskFull`] or [`Error::Io`]; the length is then unchanged.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.open().file.write(self.end()?, bytes).during("write", WHAT)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// [`append`](Self::append), awaiting instead of blocking. If the future is dropped halfway, the
    /// file can still be read, but further appends fail with [`Error::Misuse`].
    pub async fn append_async(&mut self, bytes: &[u8]) -> Result<()> {
        let (open, end, copy) = (Arc::clone(self.open()), self.end()?, bytes.to_vec());
        let write = move || open.file.write(end, &copy).during("write", WHAT);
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
        self.open().file.read(self.place(offset, buffer.len())?, buffer).during("read", WHAT)
    }

    /// [`read_at`](Self::read_at), awaiting the disk instead of blocking on it.
    pub async fn read_at_async(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let place = self.place(offset, buffer.len())?;
        if !self.open().file.read_cached(place, buffer) {
            let (open, mut bytes) = (Arc::clone(self.open()), vec![0; buffer.len()]);
            let read =
                move || open.file.read(place, &mut bytes).during("read", WHAT).map(|()| bytes);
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

    fn open(&self) -> &Arc<Open> {
        self.open.as_ref().expect("the file has not been dropped")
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
