//! The one call of this crate that not every system has.

use std::fs::File;

/// Fills `buffer` from `offset` on if the operating system has all of those bytes in memory, and says
/// whether it did. It is what a [`Storage`](crate::Storage) over files needs for `read_cached`.
///
/// Only Linux can tell. Elsewhere this always declines, which sends the read to an I/O thread.
#[inline]
pub fn read_cached(file: &File, offset: u64, buffer: &mut [u8]) -> bool {
    #[cfg(all(target_os = "linux", not(quietline_portable)))]
    {
        use rustix::io::{ReadWriteFlags, preadv2};
        let len = buffer.len();
        preadv2(file, &mut [std::io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT)
            == Ok(len)
    }
    #[cfg(not(all(target_os = "linux", not(quietline_portable))))]
    {
        let _ = (file, offset, buffer);
        false
    }
}
