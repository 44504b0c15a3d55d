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
            descriptor.free_depth.store(descriptors.len() as u32 + 1 - next, Relaxed);
        }
        FreeList { head: AtomicU64::new(0) }
    }

    pub(crate) fn push(&self, descriptors: &[Descriptor], frame: FrameId) {
        // Release pairs with `pop`, and with the next `push`, which read what is stored here.
        let _ = self.head.fetch_update(Release, Acquire, |head| {
            let own = &descriptors[frame.index()];
            own.next_free.store(head as u32, Relaxed);
            own.free_depth.store(depth(descriptors, head) + 1, Relaxed);
            Some(successor(head, frame.0))
        });
    }

    pub(crate) fn pop(&self, descriptors: &[Descriptor]) -> Option<FrameId> {
        let head = self.head.fetch_update(Acquire, Acquire, |head| {
            Some(successor(head, descriptors.get(head as u32 as usize)?.next_free.load(Relaxed)))
        });
        head.ok().map(|head| FrameId(head as u32))
    }

    /// How many frames were free a moment ago.
    pub(crate) fn len(&self, descriptors: &[Descriptor]) -> usize {
        depth(descriptors, self.head.load(Acquire)) as usize
    }
}

fn depth(descriptors: &[Descriptor], head: u64) -> u32 {
    descriptors.get(head as u32 as usize).map_or(0, |first| first.free_depth.load(Relaxed))
}

fn successor(head: u64, frame: u32) -> u64 {
    ((head >> 32) + 1) << 32 | u64::from(frame)
}
