//! The names of files, pages, frames and log positions.

use std::fmt;

/// The number of a file of pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u32);

/// The name of a page: its file, and its block in that file. The highest of all names is
/// [reserved](crate::Error::Reserved).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageId(pub(crate) u64);

impl PageId {
    /// What a frame holds when it holds no page.
    pub(crate) const NONE: PageId = PageId(u64::MAX);

    /// Names block `block` of `file`.
    #[inline]
    pub const fn new(file: FileId, block: u32) -> PageId {
        PageId((file.0 as u64) << 32 | block as u64)
    }

    /// The file that the page is in.
    #[inline]
    pub const fn file(self) -> FileId {
        FileId((self.0 >> 32) as u32)
    }

    /// The page's place in its file, counted in pages.
    #[inline]
    pub const fn block(self) -> u32 {
        self.0 as u32
    }

    /// The page that many blocks further on, if a file can have one.
    #[inline]
    pub fn offset(self, blocks: i32) -> Option<PageId> {
        Some(PageId::new(self.file(), self.block().checked_add_signed(blocks)?))
    }
}

impl fmt::Display for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {} of file {}", self.block(), self.file().0)
    }
}

impl fmt::Debug for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PageId({}:{})", self.file().0, self.block())
    }
}

/// A position in the user's log. The pool only stores it and hands it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lsn(pub u64);

/// The index of a frame and of its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameId(pub(crate) u32);

impl FrameId {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}
