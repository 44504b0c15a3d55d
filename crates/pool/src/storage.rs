//! Where pages live when they are not in the pool.

use std::io;

use crate::{Lsn, PageId};

/// The home of a pool's pages. Every buffer is one page long.
pub trait Storage: Send + Sync + 'static {
    /// Fills `buffer` with the page.
    ///
    /// # Errors
    /// Whatever stops the read. A page that does not exist is an error.
    fn read(&self, page: PageId, buffer: &mut [u8]) -> io::Result<()>;

    /// Fills `buffer` with the page if that needs no wait for a device, and says whether it did.
    fn read_cached(&self, page: PageId, buffer: &mut [u8]) -> bool {
        let _ = (page, buffer);
        false
    }

    /// Stores the page. Making it durable is the user's business.
    ///
    /// # Errors
    /// Whatever stops the write; the page then stays dirty.
    fn write(&self, page: PageId, buffer: &[u8]) -> io::Result<()>;

    /// Makes the log durable up to `lsn`, before a page that was last changed there is written.
    ///
    /// # Errors
    /// Whatever stops that; the page is then not written.
    fn before_write(&self, lsn: Lsn) -> io::Result<()> {
        let _ = lsn;
        Ok(())
    }
}
