//! A buffer pool whose readers write no shared cache line.
//!
//! A [`Pool`] keeps pages of a [`Storage`] in frames. A lock-free table finds a page's frame, a
//! lock-free clock picks the frames to reuse, and a guard is the only way to a page's bytes.
//!
//! # Access rules
//!
//! 1. An [`Optimistic`] guard holds nothing. The frame can change under it, even to another page.
//!    What was read through it is garbage until [`Optimistic::validate`] succeeds, so code that
//!    parses it must survive any bytes. Reads past the page's end give zeros instead of a panic.
//! 2. A [`Shared`] guard keeps writers and eviction out; an [`Exclusive`] guard keeps everyone out.
//!    There is no separate pin.
//! 3. Only an exclusive guard writes, and only from [`HEADER_LEN`] on. A write makes the page dirty.
//! 4. Asking for a guard never reads storage. On a [`Miss`], drop every guard, call
//!    [`Pool::load`] or await [`Pool::load_async`], and start the operation again.
//! 5. Hold no shared or exclusive guard across an `await`. Take several only in one fixed order.
//! 6. A dirty page is written from a copy, and only after [`Storage::before_write`] has returned
//!    for the position that [`Exclusive::set_lsn`] gave it.
//!
//! Inside the pool, a frame's write-back latch comes before its version latch, and whoever needs
//! them in the other order only tries.
//!
//! ```
//! use std::io;
//! use quietline_pool::{FileId, HEADER_LEN, PageId, Pool, Storage};
//!
//! struct Nowhere;
//! impl Storage for Nowhere {
//!     fn read(&self, _: PageId, _: &mut [u8]) -> io::Result<()> { Err(io::ErrorKind::NotFound.into()) }
//!     fn write(&self, _: PageId, _: &[u8]) -> io::Result<()> { Err(io::ErrorKind::StorageFull.into()) }
//! }
//!
//! let pool = Pool::new(Nowhere, 8192, 64)?;
//! let id = PageId::new(FileId(1), 0);
//! pool.create(id)?.write(HEADER_LEN, b"hello");
//!
//! let guard = pool.optimistic(id).expect("nothing has pushed it out");
//! let mut greeting = [0; 5];
//! guard.page().read(HEADER_LEN, &mut greeting);
//! assert!(guard.validate().is_ok() && &greeting == b"hello");
//! # Ok::<(), quietline_pool::Error>(())
//! ```
#![forbid(unsafe_code)]

mod clock;
mod descriptor;
mod error;
mod frames;
mod free_list;
mod guard;
mod id;
mod io_threads;
mod load;
mod page;
mod page_table;
mod pool;
mod seal;
mod storage;
mod write_back;

pub use error::{Damage, Error, Miss, Restart};
pub use guard::{Exclusive, Optimistic, Shared};
pub use id::{FileId, Lsn, PageId};
pub use page::Page;
pub use pool::Pool;
pub use seal::{HEADER_LEN, seal};
pub use storage::Storage;
