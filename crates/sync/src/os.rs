//! Every call this crate makes into the operating system.

use std::io;
use std::ptr::NonNull;

use rustix::mm::{self, MapFlags, ProtFlags};

/// The size of a transparent huge page on x86-64, and on aarch64 with 4 KiB pages.
const HUGE_PAGE: usize = 2 << 20;

pub(crate) fn page_size() -> usize {
    rustix::param::page_size()
}

/// Zeroed memory that takes up space only once it is touched.
#[derive(Debug)]
pub(crate) struct Mapping {
    base: NonNull<u8>,
    mapped: usize,
}

// SAFETY: a mapping only hands out its address; what is stored there has its own bounds.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps at least `len` bytes from [`Mapping::start`], on huge pages where the system has them.
    pub(crate) fn new(len: usize) -> io::Result<Mapping> {
        let mapped = len.checked_add(HUGE_PAGE).ok_or(io::ErrorKind::OutOfMemory)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: with a null address the kernel picks a range that nothing else uses.
        let base =
            unsafe { mm::mmap_anonymous(std::ptr::null_mut(), mapped, access, MapFlags::PRIVATE) }?;
        #[cfg(all(target_os = "linux", not(quietline_portable)))]
        if len >= HUGE_PAGE {
            // SAFETY: the range is the mapping just made, and this advice does not change its
            // contents. A kernel without huge pages refuses, and small pages serve as well.
            let _ = unsafe { mm::madvise(base, mapped, mm::Advice::LinuxHugepage) };
        }
        let base = NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Mapping { base, mapped })
    }

    /// The first address on a huge-page boundary.
    pub(crate) fn start(&self) -> NonNull<u8> {
        let address = self.base.addr().get();
        // SAFETY: `new` mapped `HUGE_PAGE` spare bytes, and the distance is less than that.
        unsafe { self.base.add(address.next_multiple_of(HUGE_PAGE) - address) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and whoever points into it owns the mapping.
        let _ = unsafe { mm::munmap(self.base.as_ptr().cast(), self.mapped) };
    }
}

/// Sleeping on a word. The calls are not marked private, so they work in shared memory too.
#[cfg(not(any(loom, quietline_portable, not(target_os = "linux"))))]
pub(crate) mod futex {
    use std::num::NonZeroU32;
    use std::time::Instant;

    use rustix::thread::futex::{self, Flags, Timespec};

    use crate::atomic::AtomicU32;

    fn mask(channels: u32) -> NonZeroU32 {
        NonZeroU32::new(channels).unwrap_or(NonZeroU32::MAX)
    }

    /// Sleeps if `word` holds `expected`, until a wake on one of `channels`. May return early.
    pub(crate) fn wait(word: &AtomicU32, expected: u32, channels: u32, deadline: Option<Instant>) {
        // Each error means "look again": the word changed, a signal came, or the time is up.
        let _ = match deadline {
            None => futex::wait_bitset(word, Flags::empty(), expected, None, mask(channels)),
            Some(deadline) => {
                let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
                futex::wait(word, Flags::empty(), expected, left.ok().as_ref())
            }
        };
    }

    /// Wakes all who sleep on `word` and listen to one of `channels`.
    pub(crate) fn wake(word: &AtomicU32, channels: u32) {
        let _ = futex::wake_bitset(word, Flags::empty(), i32::MAX as u32, mask(channels));
    }
}
