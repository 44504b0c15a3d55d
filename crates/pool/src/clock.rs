//! Replacement: a clock that any number of threads turn at once.
//!
//! A thread that finds the free list empty takes the next few frames with one atomic add. It clears
//! the marks it finds set, and frees the frames that have gone a whole turn without one.

use quietline_sync::Backoff;
use quietline_sync::atomic::Ordering::Relaxed;

use crate::frames::{Frames, Held};
use crate::id::FrameId;
use crate::{Error, PageId};

/// The most frames taken from the hand at once.
const BATCH: usize = 16;
/// Turns of the clock after which marks count for nothing, lest readers set them for ever.
const POLITE_TURNS: usize = 2;
/// Turns, with growing pauses, after which every frame is taken to be held for good.
const MAX_TURNS: usize = 2000;

impl Frames {
    /// Claims a frame, writing dirty pages if it must. A page that cannot be written is passed
    /// over, so that a full disk does not stop reads.
    pub(crate) fn claim(&self) -> Result<Held<'_>, Error> {
        let mut backoff = Backoff::new();
        let mut refusal = None;
        for turn in 0..MAX_TURNS {
            let held = self.sweep(self.descriptors.len(), |frame| {
                if !self.has_grace(frame) || turn >= POLITE_TURNS {
                    refusal = self.try_write_back(frame).err().or(refusal.take());
                    self.try_evict(frame);
                }
            });
            if let Some(held) = held {
                return Ok(held);
            }
            if turn >= POLITE_TURNS && refusal.is_some() {
                break;
            }
            backoff.snooze();
        }
        Err(refusal.unwrap_or(Error::Exhausted { frames: self.descriptors.len() }))
    }

    /// Puts a frame on the free list, writing dirty pages if it must.
    pub(crate) fn free_one(&self) -> Result<(), Error> {
        self.claim().map(|held| self.release(held))
    }

    /// Claims a frame if one can be had soon and without writing.
    pub(crate) fn claim_clean(&self) -> Option<Held<'_>> {
        self.sweep(self.descriptors.len().min(16 * BATCH), |frame| {
            if !self.has_grace(frame) {
                self.try_evict(frame);
            }
        })
    }

    /// Calls `visit` on up to `limit` frames, until the free list has one to give.
    fn sweep(&self, limit: usize, mut visit: impl FnMut(FrameId)) -> Option<Held<'_>> {
        let frames = self.descriptors.len();
        let batch = (frames / 64).clamp(1, BATCH);
        let mut visited = 0;
        loop {
            if let Some(frame) = self.free.pop(&self.descriptors) {
                return Some(Held { frame, latch: self.descriptor(frame).latch.exclusive() });
            }
            if visited >= limit {
                return None;
            }
            let start = self.hand.fetch_add(batch, Relaxed) % frames;
            (start..start + batch).for_each(|index| visit(FrameId((index % frames) as u32)));
            visited += batch;
        }
    }

    /// Whether the frame was used since the hand last passed. Clears the mark.
    fn has_grace(&self, frame: FrameId) -> bool {
        let used = &self.descriptor(frame).used;
        used.load(Relaxed) && used.swap(false, Relaxed)
    }

    /// Frees the frame if it is mapped and clean, and nobody holds it or is writing it out.
    fn try_evict(&self, frame: FrameId) {
        let descriptor = self.descriptor(frame);
        let evictable = || descriptor.page() != PageId::NONE && !descriptor.dirty.load(Relaxed);
        if evictable()
            && let Some(_no_write_back) = descriptor.write_back.try_write()
            && let Some(latch) = descriptor.latch.try_exclusive()
            && evictable()
        {
            self.unmap(Held { frame, latch });
        }
    }
}
