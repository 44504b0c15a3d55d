//! How a store is opened.

use std::path::Path;
use std::sync::Arc;

#[cfg(any(test, feature = "testing"))]
use crate::disk::uncached::{ReadHook, UncachedDisk};
use crate::disk::{Disk, MemoryDisk, OsDisk};
use crate::open::{self, Sizes};
use crate::owner::JOBS;
use crate::{Database, Error, Result};

const MIN_LOG: u64 = 2 << 20;
/// A store in memory never recovers, so a long log would only take up room.
const MAX_LOG_IN_MEMORY: u64 = 32 << 20;

/// The settings to open a store with. None of them is stored, so each opening can choose anew.
///
/// ```
/// # let directory = tempfile::tempdir().unwrap();
/// let db = quietline::Options::new().memory(1 << 30).open(&directory)?;
/// # Ok::<(), quietline::Error>(())
/// ```
#[derive(Clone)]
pub struct Options {
    memory: usize,
    max_log: u64,
    progress: Arc<dyn Fn(u64, u64) + Send + Sync>,
    #[cfg(any(test, feature = "testing"))]
    before_read: Option<ReadHook>,
}

super::opaque_debug!(Options);

impl Default for Options {
    fn default() -> Options {
        Options {
            memory: 256 << 20,
            max_log: 1 << 30,
            progress: Arc::new(|_, _| {}),
            #[cfg(any(test, feature = "testing"))]
            before_read: None,
        }
    }
}

impl Options {
    /// The defaults: 256 MiB of memory and 1 GiB of log.
    pub fn new() -> Options {
        Options::default()
    }

    /// The bytes for all that the store holds, 8 MB at least: pages, undo records, the commit table,
    /// and the buffers of the log, of recovery and of its threads. They are taken as they are used.
    ///
    /// A transaction can be far larger. What callers hold comes on top: their keys and values, a page
    /// for each iterator, 512 KiB for each [`Loader`](crate::Loader), and up to 1 MiB of reads for each
    /// serializable transaction.
    #[must_use]
    pub fn memory(self, bytes: usize) -> Options {
        Options { memory: bytes, ..self }
    }

    /// The most bytes of log on disk, 2 MiB at least. A higher bound makes checkpoints rarer, and
    /// recovery after a crash longer.
    #[must_use]
    pub fn max_log(self, bytes: u64) -> Options {
        Options { max_log: bytes, ..self }
    }

    /// Has `report` called now and then, with the bytes of log redone and their total, while a store
    /// recovers from a crash.
    #[must_use]
    pub fn on_recovery_progress(
        self,
        report: impl Fn(u64, u64) + Send + Sync + 'static,
    ) -> Options {
        Options { progress: Arc::new(report), ..self }
    }

    /// Imitates a slow disk, for tests: no page counts as cached by the operating system, and each read
    /// of pages first calls `delay`, on the thread that reads. It needs the feature `testing`.
    #[cfg(any(test, feature = "testing"))]
    #[must_use]
    pub fn before_device_read(self, delay: impl Fn() + Send + Sync + 'static) -> Options {
        Options { before_read: Some(Arc::new(delay)), ..self }
    }

    /// Opens the store in the directory `path`. Creates it if the directory is absent or empty, and
    /// recovers it if it was not closed.
    ///
    /// # Errors
    /// [`Error::Locked`], [`Error::NotAStore`], [`Error::NewerFormat`], [`Error::InvalidOption`],
    /// [`Error::Corrupt`], or a failure of the disk.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Database> {
        let sizes = self.sizes()?;
        self.start(Arc::new(OsDisk::lock(path.as_ref())?), sizes)
    }

    /// Opens an empty store whose files are in memory, on top of [`memory`](Options::memory), and
    /// are gone when it is dropped. It is meant for tests.
    ///
    /// # Errors
    /// [`Error::InvalidOption`].
    pub fn open_in_memory(&self) -> Result<Database> {
        let sizes = Sizes { max_log: self.max_log.min(MAX_LOG_IN_MEMORY), ..self.sizes()? };
        self.start(Arc::new(MemoryDisk::default()), sizes)
    }

    pub(crate) fn start(&self, disk: Arc<dyn Disk>, sizes: Sizes) -> Result<Database> {
        #[cfg(any(test, feature = "testing"))]
        let disk: Arc<dyn Disk> = match self.before_read.clone() {
            Some(before_read) => Arc::new(UncachedDisk { disk, before_read }),
            None => disk,
        };
        Database::start(open::open(disk, sizes, &*self.progress)?, &JOBS)
    }

    pub(crate) fn sizes(&self) -> Result<Sizes> {
        let Options { memory, max_log, .. } = *self;
        if memory < Sizes::MIN_MEMORY {
            return Err(Error::InvalidOption {
                reason: format!("{memory} bytes of memory is below the minimum of 8 MB"),
            });
        }
        if max_log < MIN_LOG {
            return Err(Error::InvalidOption {
                reason: format!("{max_log} bytes of log is below the minimum of 2 MiB"),
            });
        }
        Ok(Sizes::within(memory, max_log))
    }
}
