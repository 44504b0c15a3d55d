//! Replacement: a clock that any number of threads turn at once.
//!
//! A thread takes the next few frames from the hand with one atomic add, and works through them over
//! its next misses. It clears the marks that it finds set, and takes the first frame that has gone a
//! whole turn without one. So most misses share no line but those of the frame and its two buckets.

use quietline_sync::Backoff;
use quietline_sync::atomic::Ordering::Relaxed;

use crate::frames::{Frames, Held};
use crate::id::FrameId;
use crate::per_thread::Word;
use crate::{Error, PageId};

/// The most frames taken from the hand at once.
const BATCH: usize = 32;
/// Turns of the clock after which marks count for nothing, lest readers set them for ever.
const POLITE_TURNS: usize = 2;
/// Turns with no transfer under way, and growing pauses, after which every frame is taken to be held for good.
const MAX_IDLE_TURNS: usize = 2000;
/// How far a caller who cannot write looks for a clean frame, and how many dirty ones it passes over.
/// Going further would take clean pages that are in use, to spare dirty ones that are not.
const CLEAN_REACH: usize = 512;
const MAX_PASSED_OVER: usize = 8;

impl Frames {
    /// Claims a frame, writing dirty pages if it must. A page that cannot be written is passed
    /// over, so that a full disk does not stop reads.
    pub(crate) fn claim(&self) -> Result<Held<'_>, Error> {
        let (mut backoff, mut refusal) = (Backoff::new(), None);
        let (mut turns, mut idle_turns) = (0, 0);
        while idle_turns < MAX_IDLE_TURNS && (turns <= POLITE_TURNS || refusal.is_none()) {
            let mut transfers = false;
            for _ in 0..self.descriptors.len() {
                if let Some(held) = self.take_free() {
                    return Ok(held);
                }
                let frame = self.next_frame();
                if self.has_grace(frame) && turns < POLITE_TURNS {
                    continue;
                }
                let descriptor = self.descriptor(frame);
                if descriptor.dirty.load(Relaxed) {
                    self.write_ahead.want();
                    match self.write_around(frame) {
                        Ok(pages) => self.threads.count(Word::WrittenForFrames, pages),
                        Err(error) => refusal = Some(error),
                    }
                }
                if let Some(held) = self.take_victim(frame) {
                    return Ok(held);
                }
                transfers |= descriptor.loading.load(Relaxed) || descriptor.writing.load(Relaxed);
            }
            turns += 1;
            idle_turns = if transfers { 0 } else { idle_turns + 1 };
            backoff.snooze();
        }
        Err(refusal.unwrap_or(Error::Exhausted { frames: self.descriptors.len() }))
    }

    /// Claims a frame if one can be had soon and without writing.
    pub(crate) fn claim_clean(&self) -> Option<Held<'_>> {
        if let Some(held) = self.take_free() {
            return Some(held);
        }
        let mut passed_over = 0;
        for _ in 0..CLEAN_REACH.min(self.descriptors.len()) {
            let frame = self.next_frame();
            if self.has_grace(frame) {
                continue;
            }
            if let Some(held) = self.take_victim(frame) {
                return Some(held);
            }
            if self.descriptor(frame).dirty.load(Relaxed) {
                self.write_ahead.want();
                passed_over += 1;
                if passed_over == MAX_PASSED_OVER {
                    break;
                }
            }
        }
        None
    }

    /// Takes the frame from its page if that is `chosen` and clean, and nobody holds it or is writing it out.
    pub(crate) fn try_evict(
        &self,
        frame: FrameId,
        chosen: impl Fn(PageId) -> bool,
    ) -> Option<FrameId> {
        let descriptor = self.descriptor(frame);
        let evictable = || chosen(descriptor.page()) && !descriptor.dirty.load(Relaxed);
        if evictable()
            && let Some(_no_write_back) = descriptor.write_back.try_write()
            && let Some(latch) = descriptor.latch.try_exclusive()
            && evictable()
        {
            return Some(self.take_back(Held { frame, latch }));
        }
        None
    }

    /// The frame at a position of the hand.
    pub(crate) fn frame_at(&self, position: u64) -> FrameId {
        FrameId((position % self.descriptors.len() as u64) as u32)
    }

    #[inline]
    fn take_free(&self) -> Option<Held<'_>> {
        self.free.pop(&self.descriptors).map(|frame| self.occupy(frame))
    }

    fn take_victim(&self, frame: FrameId) -> Option<Held<'_>> {
        let frame = self.try_evict(frame, |page| page != PageId::NONE)?;
        self.threads.count(Word::Evictions, 1);
        Some(self.occupy(frame))
    }

    fn next_frame(&self) -> FrameId {
        let Some(own) = self.threads.own() else { return self.frame_at(self.turn_hand(1)) };
        let mut position = own.get(Word::Hand);
        if position == own.get(Word::HandEnd) {
            let batch = (self.descriptors.len() / 64).clamp(1, BATCH) as u64;
            position = self.turn_hand(batch);
            own.set(Word::HandEnd, position + batch);
        }
        own.set(Word::Hand, position + 1);
        self.frame_at(position)
    }

    fn turn_hand(&self, frames: u64) -> u64 {
        let position = self.hand.fetch_add(frames, Relaxed);
        self.write_ahead.hand_at(position);
        position
    }

    /// Whether the frame was used since the hand last passed. Clears the mark.
    fn has_grace(&self, frame: FrameId) -> bool {
        let used = &self.descriptor(frame).used;
        let marked = used.load(Relaxed);
        if marked {
            used.store(false, Relaxed);
        }
        marked
    }
}
