//! One mapping, carved into named regions that are aligned by construction.

use std::fmt;
use std::io;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::LINE;
use crate::atomic::AtomicU64;
use crate::os::{self, Mapping};

/// Memory for large shared arrays.
///
/// Every region starts on a [`LINE`] boundary, and a region of [`pages`](Arena::pages) on a page
/// of the operating system, whatever was carved before it. The arena asks for huge pages.
///
/// ```
/// use quietline_sync::atomic::AtomicU32;
/// use quietline_sync::{Arena, LINE};
///
/// let mut arena = Arena::new(Arena::footprint::<u8>(3) + Arena::footprint::<AtomicU32>(100))?;
/// let _odd = arena.region::<u8>("odd", 3)?;
/// let counters = arena.region::<AtomicU32>("counters", 100)?;
/// assert_eq!(counters.as_ptr().addr() % LINE, 0);
/// # Ok::<(), quietline_sync::ArenaError>(())
/// ```
#[derive(Debug)]
pub struct Arena {
    mapping: Arc<Mapping>,
    capacity: usize,
    layout: Vec<RegionInfo>,
}

/// Where a region lies in its arena.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionInfo {
    /// The name it was carved under.
    pub name: String,
    /// Its distance in bytes from the start of the arena.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
    /// The largest power of two that divides its address.
    pub alignment: usize,
}

/// Why an arena or a region could not be made.
#[derive(Debug)]
#[non_exhaustive]
pub enum ArenaError {
    /// The operating system refused the memory.
    Map {
        /// The bytes asked for.
        capacity: usize,
        /// The refusal.
        source: io::Error,
    },
    /// The region does not fit in what is left of the arena.
    Full {
        /// The region's name.
        name: String,
    },
    /// The arena already has a region of this name.
    Duplicate {
        /// The region's name.
        name: String,
    },
}

impl fmt::Display for ArenaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map { capacity, source } => {
                write!(f, "cannot map {capacity} bytes of memory: {source}")
            }
            Self::Full { name } => write!(f, "region {name:?} does not fit in the arena"),
            Self::Duplicate { name } => write!(f, "the arena already has a region named {name:?}"),
        }
    }
}

impl std::error::Error for ArenaError {}

impl Arena {
    /// Maps `capacity` bytes, which take up memory only as they are touched.
    ///
    /// # Errors
    /// [`ArenaError::Map`] if the operating system refuses.
    pub fn new(capacity: usize) -> Result<Arena, ArenaError> {
        let mapping =
            Mapping::new(capacity).map_err(|source| ArenaError::Map { capacity, source })?;
        Ok(Arena { mapping: Arc::new(mapping), capacity, layout: Vec::new() })
    }

    /// The capacity that is always enough for one more region of `len` values, padding included.
    pub fn footprint<T>(len: usize) -> usize {
        size_of::<T>().saturating_mul(len).saturating_add(os::page_size().max(align_of::<T>()))
    }

    /// Carves a region of `len` default values.
    ///
    /// # Errors
    /// [`ArenaError::Full`] or [`ArenaError::Duplicate`].
    pub fn region<T: Default>(&mut self, name: &str, len: usize) -> Result<Region<T>, ArenaError> {
        self.filled(name, len, LINE)
    }

    /// Carves a page-aligned region of `len` zero words, without touching them.
    ///
    /// # Errors
    /// [`ArenaError::Full`] or [`ArenaError::Duplicate`].
    pub fn pages(&mut self, name: &str, len: usize) -> Result<Region<AtomicU64>, ArenaError> {
        if cfg!(loom) {
            // A model's atomics must be constructed.
            return self.filled(name, len, os::page_size());
        }
        // The mapping is zeroed, this part of it has never been handed out, and zero is a valid word.
        let start = self.carve(name, len, os::page_size())?;
        Ok(Region { start, len, _mapping: Arc::clone(&self.mapping) })
    }

    /// The regions, in address order.
    pub fn layout(&self) -> &[RegionInfo] {
        &self.layout
    }

    fn filled<T: Default>(
        &mut self,
        name: &str,
        len: usize,
        alignment: usize,
    ) -> Result<Region<T>, ArenaError> {
        let start = self.carve::<T>(name, len, alignment)?;
        for index in 0..len {
            // SAFETY: `carve` set aside aligned room for `len` values that nothing else points to.
            unsafe { start.add(index).write(T::default()) };
        }
        Ok(Region { start, len, _mapping: Arc::clone(&self.mapping) })
    }

    fn carve<T>(
        &mut self,
        name: &str,
        len: usize,
        alignment: usize,
    ) -> Result<NonNull<T>, ArenaError> {
        let name = name.to_owned();
        if self.layout.iter().any(|region| region.name == name) {
            return Err(ArenaError::Duplicate { name });
        }
        let base = self.mapping.start();
        let used = self.layout.last().map_or(0, |last| last.offset + last.size);
        let address = (base.addr().get() + used).next_multiple_of(alignment.max(align_of::<T>()));
        let offset = address - base.addr().get();
        let size = size_of::<T>().saturating_mul(len);
        if offset.saturating_add(size) > self.capacity {
            return Err(ArenaError::Full { name });
        }
        self.layout.push(RegionInfo {
            name,
            offset,
            size,
            alignment: 1 << address.trailing_zeros(),
        });
        // SAFETY: `offset` is within `capacity`, which the mapping covers.
        Ok(unsafe { base.add(offset) }.cast())
    }
}

/// A slice in an [`Arena`]. It keeps the arena's memory mapped.
pub struct Region<T> {
    start: NonNull<T>,
    len: usize,
    _mapping: Arc<Mapping>,
}

// SAFETY: a region owns its values, as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Region<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Region<T> {}

impl<T> Deref for Region<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the arena made this region of `len` aligned, valid values that no other region
        // overlaps, and `_mapping` keeps them mapped.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Region<T> {
    fn drop(&mut self) {
        // SAFETY: the values are valid as in `deref`, and nothing can reach them after this.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len).drop_in_place() }
    }
}

impl<T> fmt::Debug for Region<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("start", &self.start).field("len", &self.len).finish()
    }
}
