//! How a pool is made.

use std::sync::Arc;
use std::{fmt, io};

use crate::frames::Frames;
use crate::io_threads::IoThreads;
use crate::{Error, Lsn, Pool, Storage};

const PAGE_SIZE: usize = 8 << 10;
const MEMORY: usize = 128 << 20;
/// A solid-state disk needs a few dozen reads in flight to reach its full rate. A model has no real threads.
const IO_THREADS: usize = if cfg!(loom) { 0 } else { 32 };

pub(crate) type Hook = Arc<dyn Fn(Lsn) -> io::Result<()> + Send + Sync>;

#[derive(Clone, Copy, Debug)]
enum Size {
    Bytes(usize),
    Frames(usize),
}

/// The settings of a new [`Pool`].
#[derive(Clone)]
#[must_use]
pub struct Options {
    page_size: Option<usize>,
    size: Size,
    io_threads: usize,
    before_write: Option<Hook>,
}

impl Default for Options {
    fn default() -> Options {
        let size = Size::Bytes(MEMORY);
        Options { page_size: None, size, io_threads: IO_THREADS, before_write: None }
    }
}

impl Options {
    /// The defaults: 128 MiB, the storage's page size or else 8 KiB, up to 32 I/O threads, and no log.
    pub fn new() -> Options {
        Options::default()
    }

    /// The bytes in a page: a power of two from 4 to 64 KiB.
    pub fn page_size(self, bytes: usize) -> Options {
        Options { page_size: Some(bytes), ..self }
    }

    /// The bytes for the frames, [overhead](Pool::FRAME_OVERHEAD) included. They are taken as they are used.
    ///
    /// On top of that, each thread that transfers pages keeps a buffer of up to [`MAX_RUN`](crate::MAX_RUN) pages.
    pub fn memory(self, bytes: usize) -> Options {
        Options { size: Size::Bytes(bytes), ..self }
    }

    /// The size of the pool as a number of pages, instead of [`memory`](Options::memory).
    pub fn frames(self, frames: usize) -> Options {
        Options { size: Size::Frames(frames), ..self }
    }

    /// The most threads that the pool may start, and so the most transfers in flight for callers who await.
    ///
    /// With none, all that the pool does follows from its callers' calls, as a simulation needs:
    /// awaited calls block, prefetching stops at what is cached, and [`Pool::write_ahead`] is the only
    /// background writer.
    pub fn io_threads(self, most: usize) -> Options {
        Options { io_threads: most, ..self }
    }

    /// The log-before-page rule: no page is written until `make_durable` has succeeded for the position
    /// that [`set_lsn`](crate::Exclusive::set_lsn) last gave it, or for a higher one.
    ///
    /// It is called for every write, on any thread, and should return at once if the log is that far
    /// already. It must not use the pool, nor wait for a thread that may be asking for a frame.
    pub fn before_write(
        self,
        make_durable: impl Fn(Lsn) -> io::Result<()> + Send + Sync + 'static,
    ) -> Options {
        Options { before_write: Some(Arc::new(make_durable)), ..self }
    }

    /// Makes a pool over `storage`.
    ///
    /// # Errors
    /// [`Error::InvalidSize`], [`Error::WrongPageSize`] or [`Error::Memory`].
    pub fn build(&self, storage: impl Storage) -> Result<Pool, Error> {
        let page_size = match (self.page_size, storage.page_size()) {
            (Some(requested), Some(stored)) if requested != stored => {
                return Err(Error::WrongPageSize { stored, requested });
            }
            (requested, stored) => requested.or(stored).unwrap_or(PAGE_SIZE),
        };
        let frames = match self.size {
            Size::Bytes(bytes) => bytes / page_size.saturating_add(Pool::FRAME_OVERHEAD),
            Size::Frames(frames) => frames,
        };
        let frames = Frames::new(Box::new(storage), self.before_write.clone(), page_size, frames)?;
        Ok(Pool { frames: Arc::new(frames), io_threads: IoThreads::new(self.io_threads) })
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("page_size", &self.page_size)
            .field("size", &self.size)
            .field("io_threads", &self.io_threads)
            .finish_non_exhaustive()
    }
}
