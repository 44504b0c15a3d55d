//! Latches, padding and aligned memory for machines with many cores.
//!
//! A program stops scaling when its cores write to the same cache line. Each piece here removes
//! one cause of that:
//!
//! | Piece | Use it for |
//! |---|---|
//! | [`Padded`] | a word that must not share a line with its neighbours |
//! | [`Arena`] | large arrays that stay aligned whatever was allocated before them |
//! | [`Latch`] | a reader-writer lock whose shared acquire is one atomic add |
//! | [`VersionLatch`] | data that readers should reach without any write |
//!
//! [`atomic`], [`Backoff`] and [`Signal`] are the shim: the only source of atomics, spinning and
//! sleeping for the engine, so that `--cfg loom` turns all of it into a model.
//!
//! ```
//! use quietline_sync::Latch;
//!
//! let names = Latch::new(vec!["ada"]);
//! names.write().push("grace");
//! assert_eq!(names.read().len(), 2);
//! ```

mod arena;
mod backoff;
mod latch;
mod os;
mod padded;
mod shim;
mod signal;
mod version_latch;

pub use arena::{Arena, ArenaError, Region, RegionInfo};
pub use backoff::Backoff;
pub use latch::{Latch, LatchReadGuard, LatchWriteGuard, RawLatch};
pub use padded::{LINE, Padded, prefetch};
pub use shim::atomic;
pub use signal::{Signal, block_on};
pub use version_latch::{Busy, Version, VersionLatch, VersionReadGuard, VersionWriteGuard};
