//! The frames that hold no page: a lock-free stack, threaded through their descriptors.

use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::descriptor::Descriptor;
use crate::id::FrameId;

/// The head's upper half is a tag that changes with each store; the lower half is a frame.
pub(crate) struct FreeList {
    head: AtomicU64,
}

impl FreeList {
    /// Lists every frame, lowest first, so that a small store touches little memory.
    /// An index past the last frame ends the list.
    pub(crate) fn new(descriptors: &[Descriptor]) -> FreeList {
        for (descriptor, next) in descriptors.iter().zip(1..) {
            descriptor.next_free.store(next, Relaxed);
        }
        FreeList { head: AtomicU64::new(0) }
    }

    pub(crate) fn push(&self, descriptors: &[Descriptor], frame: FrameId) {
        // Release pairs with `pop`, which reads the link stored here.
        let _ = self.head.fetch_update(Release, Relaxed, |head| {
            descriptors[frame.index()].next_free.store(head as u32, Relaxed);
            Some(successor(head, frame.0))
        });
    }

    pub(crate) fn pop(&self, descriptors: &[Descriptor]) -> Option<FrameId> {
        let head = self.head.fetch_update(Acquire, Acquire, |head| {
            Some(successor(head, descriptors.get(head as u32 as usize)?.next_free.load(Relaxed)))
        });
        head.ok().map(|head| FrameId(head as u32))
    }
}

fn successor(head: u64, frame: u32) -> u64 {
    ((head >> 32) + 1) << 32 | u64::from(frame)
}
